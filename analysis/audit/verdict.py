"""One mapping's findings, from its scan and the minutes that were read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.audit.advice import Adviser, Recommendation, advise_idle, untested_change
from analysis.audit.ages import allowed_failing
from analysis.audit.changes import WEEK_HOURS, window_may_be_too_long
from analysis.audit.gaps import ages_missing, failures_may_hide, mostly_undeleted, undeleted
from analysis.audit.incidents import History, history_of
from analysis.audit.inputs import Asked, live_mapping_of, scenario_of, traffic_of
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total, weighted_mean
from analysis.audit.prevention import MAX_REPLAYS, Reproduced, replay_each
from analysis.audit.result import Delivered, Incident, MappingAudit, Remark, Status
from analysis.audit.scan import Scan
from analysis.audit.throughput import delivered
from analysis.budget.demand import floor_usd_month
from analysis.live import LiveMapping
from analysis.model.fit import with_throughput
from analysis.result import Setting
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.plan.mapping import MappingSetting


class Judged(NamedTuple):
    audit: MappingAudit
    live: LiveMapping
    scenario: Scenario | None  # None: the mapping cannot be sized
    advised: MappingSetting | None


def judge(scan: Scan, minutes: Metrics, asked: Asked) -> Judged:
    deployment, hours = scan.deployment, scan.hours
    history = history_of(hours, minutes, deployment, scan.slo)
    incidents, eps = history.incidents, delivered(minutes, deployment, weighted_mean(hours.size, hours.sent))
    live, reproduced = _replayed(scan, minutes, history, eps, asked)
    scenario = scenario_of(scan, live, asked)
    adviser = Adviser(scan, minutes, history, scenario, reproduced) if scenario else None
    status, advice = _conclude(scan, minutes, incidents, adviser)
    ages, cost = np.append(hours.age, [incident.max_age_s for incident in incidents]), adviser.cost if adviser else None
    audit = MappingAudit(
        uuid=deployment.uuid,
        queue=deployment.queue,
        function=deployment.function,
        status=status,
        setting=Setting.of(deployment.mapping),
        slo=str(scan.stated),
        slo_source=scan.slo_source,
        slo_s=scan.stated.seconds,
        delay_s=deployment.delay_s,
        age_limit_s=scan.slo.seconds,
        max_age_s=peak(ages) if known(ages) else None,
        slowdown=history.slowdown and str(history.slowdown),
        cost_usd_month=cost.likely if cost else floor_usd_month(deployment.mapping),
        usd_month=cost,
        recommended=advice.setting and Setting.of(advice.setting),
        recommended_usd_month=advice.usd_month,
        recommended_reserved_concurrency=advice.reserved_concurrency,
        low_caps=advice.low_caps,
        saving_usd_month=advice.saving_usd_month,
        eps_per_poller=eps,
        incidents=incidents,
        remarks=_remarks(scan, incidents, status, advice, calibrated=bool(asked.measured)),
    )
    return Judged(audit, live, scenario, advice.setting)


def _is_alone(scan: Scan) -> bool:
    """Whether the queue's traffic and the function's metrics are this mapping's own."""
    deployment = scan.deployment
    return not (deployment.filtered or deployment.shared_function or deployment.shared_queue)


def _replayed(
    scan: Scan, minutes: Metrics, history: History, eps: Delivered | None, asked: Asked
) -> tuple[LiveMapping, list[Reproduced]]:
    """The mapping with what its backlogs showed: how its pollers behave, and how sudden its traffic was."""
    live = live_mapping_of(scan, minutes, history, asked.evidence)
    scenario = scenario_of(scan, live, asked) if _is_alone(scan) and (history.incidents or eps) else None
    if not scenario:
        return live, []
    deployed = scenario.today.applied_to(scenario.consumer) if scenario.today else scenario.consumer
    consumer = deployed.unmeasured({}).with_workload(delay=0)
    reproduced = replay_each(scan, history, consumer, scenario.assumed)
    behaviours = {key: value for one in reversed(reproduced) for key, value in one.fit.reading.behaviours.items()}
    if eps and not any(one.fit.reading.pollers for one in reproduced) and not history.slowdown:
        measured = with_throughput(consumer, eps.low).known
        behaviours |= {key: value for key, value in measured.items() if consumer.known.get(key) != value}
    delay_s = round(live.delay_s / MINUTE_S) * MINUTE_S  # an incident's minutes have the messages as they appeared
    sudden = {one.incident.minutes.start - delay_s: one.scene.traffic for one in reproduced if one.fit.reading.burst_s}
    return replace(live, behaviours=behaviours, traffic=traffic_of(minutes, sudden)), reproduced


def _conclude(
    scan: Scan, minutes: Metrics, incidents: list[Incident], adviser: Adviser | None
) -> tuple[Status, Recommendation]:
    deployment = scan.deployment
    if deployment.foreign_queue or deployment.shared_queue:
        return "unknown", Recommendation()
    if scan.delay_breaks_slo:
        return "at_risk", Recommendation(remark=Remark.DELAY_BREAKS_SLO)
    if not incidents and mostly_undeleted(scan.hours, minutes, deployment):
        return "at_risk", Recommendation(remark=Remark.UNDELETED)
    if deployment.managed_instances:
        return "at_risk" if incidents else "unknown", Recommendation()
    idle = not incidents and _idle(scan)
    advice = advise_idle(scan) if idle else _advice(scan, minutes, incidents, adviser)
    if incidents or advice.would_miss:
        return "at_risk", advice
    if not idle and (doubt := _doubt(scan, minutes)):
        return "unknown", Recommendation(remark=doubt)
    if advice.saving_usd_month and scan.change and scan.change.raised:
        return "unknown", Recommendation(remark=Remark.JUST_RAISED)
    return "unknown" if not advice.setting else "wasteful" if advice.saving_usd_month else "ok", advice


def _advice(scan: Scan, minutes: Metrics, incidents: list[Incident], adviser: Adviser | None) -> Recommendation:
    if adviser and _is_alone(scan):
        return adviser.advice()
    mapping, untested = scan.deployment.mapping, not incidents and untested_change(scan, minutes)
    if not (incidents or untested or mapping.poller_range):  # nothing is cheaper than default mode
        return Recommendation(mapping, adviser.cost if adviser else None, 0)
    return Recommendation(remark=Remark.NO_WORKLOAD if _is_alone(scan) else Remark.UNTESTED if untested else None)


def _doubt(scan: Scan, minutes: Metrics) -> Remark | None:
    """Why finding no incident does not show that the mapping kept up."""
    deployment, hours = scan.deployment, scan.hours
    doubts = {
        Remark.NO_DATA: not known(minutes.age if scan.late_hours else hours.age),
        Remark.AGES_MISSING: ages_missing(hours, minutes),
        Remark.FAILING: failures_may_hide(hours, deployment, scan.slo),
        Remark.UNDELETED: undeleted(hours, minutes, deployment, allowed_failing(scan.slo)),
        Remark.PAUSED: not deployment.enabled or deployment.reserved == 0,
        Remark.LONG_WINDOW: window_may_be_too_long(hours, deployment, scan.slo.seconds),
    }
    return next((remark for remark, holds in doubts.items() if holds), None)


def _idle(scan: Scan) -> bool:
    """SQS publishes nothing for an inactive queue, so no data means idle, but only if the mapping already existed."""
    hours = scan.hours
    heard = any(known(series) for series in (hours.sent, hours.age, hours.pollers))
    was_there = (scan.deployment.modified_at or np.inf) <= hours.start
    busy = any(total(series) for series in (hours.sent, hours.age, hours.backlog, hours.invoked, hours.invocations))
    return (heard or was_there) and not busy


def _seen_hours(scan: Scan) -> int:
    """The number of hours from the first data point on. A mapping with no data point counts the whole period."""
    hours = scan.hours
    return len(hours) - int(np.argmax(~np.isnan(np.fmax(hours.sent, hours.pollers))))


def _remarks(
    scan: Scan, incidents: list[Incident], status: Status, advice: Recommendation, *, calibrated: bool
) -> list[Remark]:
    """The mapping's remarks, each once, with the advice's own remark first."""
    deployment, hours = scan.deployment, scan.hours
    provisioned = bool(deployment.mapping.poller_range)
    to_default = provisioned and advice.setting is not None and not advice.setting.poller_range
    to_pollers = not provisioned and bool(advice.setting and advice.setting.poller_range)
    gathers = deployment.mapping.batch > limits.MESSAGES_PER_POLL or deployment.mapping.batch_window_s > 0
    applies = {
        Remark.AGES_INFERRED: any(one.is_inferred for one in incidents),
        Remark.NOT_REPLAYED: sum(bool(one.replay) for one in incidents) == MAX_REPLAYS < len(incidents),
        Remark.UNSEEN_POLLERS: to_pollers and not known(hours.pollers) and not calibrated,
        Remark.WOULD_MISS: advice.would_miss,
        Remark.SLOWER_UNDER_LOAD: any(one.metrics.slowed_by and one.cause != "slow_function" for one in incidents),
        Remark.MANAGED_INSTANCES: deployment.managed_instances,
        Remark.STRAGGLERS: status in ("ok", "wasteful") and peak(hours.age) > scan.slo.seconds,
        Remark.SHORT_HISTORY: status == "wasteful" and _seen_hours(scan) < WEEK_HOURS,
        Remark.FAILING: not incidents and peak(hours.failing) > scan.slo.late_share,
        Remark.CHANGED: any((deployment.modified_at or 0) > incident.start.timestamp() for incident in incidents),
        Remark.DISABLED: not deployment.enabled,
        Remark.FOREIGN_QUEUE: deployment.foreign_queue,
        Remark.SHARED_QUEUE: deployment.shared_queue,
        Remark.SHARED_FUNCTION: deployment.shared_function,
        Remark.FILTER: deployment.filtered,
        Remark.FIFO: deployment.fifo and provisioned,
        Remark.FIFO_BATCHING: deployment.fifo and to_default and gathers,
        Remark.NO_EVENT_COUNTS: provisioned and bool(total(hours.sent)) and not known(hours.deleted),
    }
    remarks = [advice.remark, *(remark for remark, holds in applies.items() if holds)]
    return list(dict.fromkeys(filter(None, remarks)))
