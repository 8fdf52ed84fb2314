"""What a mapping's setting costs, and what it should be. Production outranks the model wherever they differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from analysis.audit.bursts import bursty_traffic, even_traffic, outgrew_minimum
from analysis.audit.changes import SettingChange
from analysis.audit.consumer import consumer_of
from analysis.audit.gaps import traffic_uncounted
from analysis.audit.metrics import Metrics, known, peak, total, weighted_mean
from analysis.audit.result import Delivered, Incident, LowCap, Remark
from analysis.audit.scan import Scan
from analysis.audit.slowdown import mean_invocation
from analysis.budget.demand import floor_usd_month, pollers_usd_month
from analysis.live import LiveDeployment
from analysis.model.consumer import Consumer
from analysis.model.fit import with_throughput
from analysis.model.prediction import Goal, Prediction, predict
from analysis.model.traffic import Traffic
from analysis.result import Setting
from analysis.sizing.margins import can_take_the_account, contained
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.options import RankedSettings, place_of
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.plan.distribution import Durations
from experiment.plan.mapping import MappingSetting

_WORTH_USD = 5  # a saving is worth a change from this much a month...
_WORTH_SHARE = 0.1  # ...and this share of the cost
_RAMP_MINUTES = 3  # of growth, to hold a whole one between the first and the last


@dataclass(frozen=True)
class Recommendation:
    cost_usd_month: float
    recommended: Setting | None = None
    saving_usd_month: float | None = None
    remark: Remark | None = None
    would_miss: bool = False  # today's setting, on traffic that came before it
    reserved_concurrency: int | None = None  # which the recommended setting needs
    low_caps: tuple[LowCap, ...] = ()  # which are why there is no recommended setting


def advise_idle(scan: Scan) -> Recommendation:
    cost, cap = floor_usd_month(scan.deployment.mapping), _cap(scan.deployment) or math.inf
    kept = int(min(cap, limits.MAX_CONCURRENCY_LIMIT)) if cap < limits.DEFAULT_MODE_CEILING else None
    default = consumer_of(scan.deployment, scan.hours).with_scaling(max_concurrency=kept)
    return Recommendation(cost, Setting.of(default.mapping), cost, Remark.IDLE)


def advise(
    scan: Scan, minutes: Metrics, incidents: list[Incident], eps: Delivered | None, assumed: Mapping[str, float]
) -> Recommendation:
    deployment, mapping = scan.deployment, scan.deployment.mapping
    floor, causes = floor_usd_month(mapping), {incident.cause for incident in incidents}
    untested = scan.change if not incidents and scan.change and scan.change.untested(minutes) else None
    if not (incidents or untested or mapping.poller_range):  # nothing is cheaper
        return _kept(scan, 0)
    if deployment.filtered or deployment.shared_function:
        return Recommendation(floor, remark=Remark.UNTESTED if untested else None)
    if "slow_function" in causes or (incidents and not causes & {"ramp", "ceiling"}):
        return Recommendation(floor)
    if not (scenario := _scenario(scan, minutes, incidents, eps, assumed)):
        return Recommendation(floor, remark=Remark.NO_WORKLOAD)
    # No saving is promised beyond the bill, had each hour's most pollers run all through it.
    seen = pollers_usd_month(float(np.nanmean(scan.hours.pollers))) if known(scan.hours.pollers) else math.inf
    cost = min(_pollers_usd(scenario, scenario.consumer), max(seen, floor))
    doubt = untested and _on_earlier_traffic(scan, minutes, scenario, untested)
    if doubt == Remark.UNTESTED:
        return Recommendation(cost, remark=doubt)
    if incidents or doubt:
        return replace(_to_keep_up(scan, scenario, incidents, cost), would_miss=bool(doubt))
    if untested and untested.lowered:  # a further saving can wait until it has met that traffic
        return _kept(scan, cost)
    return _to_save(scan, minutes, scenario, cost)


def _on_earlier_traffic(scan: Scan, minutes: Metrics, scenario: Scenario, change: SettingChange) -> Remark | None:
    """How today's setting would fare on the busiest traffic, which it has not met. None if it would keep up."""

    def meets(traffic: Traffic) -> bool:
        return predict(scenario.consumer, traffic, scenario.slo).reaches(Goal.CAUTIOUS)

    if meets(scenario.traffic):
        return None if meets(bursty_traffic(scan.hours, minutes)) else Remark.UNTESTED
    since = minutes.part(change.first_minute(minutes), len(minutes))
    refuted = total(since.sent) and not meets(even_traffic(since))  # the model misses where production kept up
    return Remark.WOULD_MISS if change.lowered and not refuted else Remark.UNTESTED


def _to_keep_up(scan: Scan, scenario: Scenario, incidents: list[Incident], cost: float) -> Recommendation:
    today, ranking, slowed = scenario.predict(scenario.consumer), RankedSettings(scenario), _slowed_at(incidents)
    if incidents and today.reaches(Goal.CAUTIOUS):
        if (scan.deployment.modified_at or 0) <= incidents[-1].start.timestamp():
            return Recommendation(cost, remark=Remark.MODEL_DISAGREES)
        return Recommendation(cost) if slowed else _kept(scan, cost)  # it has been mended since
    choice, place = ranking.first(), place_of(today.consumer)
    if choice and place_of(choice.consumer) < place:  # it fell behind for its maximum; a saving can wait
        choice = ranking[place] if place < len(ranking) and ranking[place].reaches(Goal.UNTHROTTLED) else None
    if not choice:  # a function that slowed down is never told to take more
        return Recommendation(cost, remark=Remark.NO_SETTING, low_caps=() if slowed else _low_caps(scenario))
    at_ceiling = any(one.cause == "ceiling" for one in incidents)
    return _changed(scan, scenario, choice if slowed else _with_todays_maximum(scenario, choice, at_ceiling), cost)


def _low_caps(scenario: Scenario) -> tuple[LowCap, ...]:
    """Of today's caps that the advice keeps, those below the busiest minute."""
    mapping, reserved, rate = scenario.consumer.mapping, scenario.consumer.reserved_concurrency, scenario.traffic.peak
    running = scenario.default.concurrency_for(rate)
    by_rate = math.ceil(rate / scenario.default.fill / limits.INVOCATIONS_PER_S_PER_CONCURRENCY)
    caps = (
        ("MaximumConcurrency", scenario.cap and mapping.max_concurrency, running),
        ("MaximumPollers", scenario.cap and mapping.max_pollers, scenario.pollers_at_peak),
        ("ReservedConcurrentExecutions", reserved, max(running, by_rate)),
    )
    return tuple(LowCap(name=name, value=value, needed=need) for name, value, need in caps if value and value < need)


def _to_save(scan: Scan, minutes: Metrics, scenario: Scenario, cost: float) -> Recommendation:
    """With the cheapest setting that would do however the messages came within their minutes."""

    def is_worthwhile(choice: Prediction) -> bool:
        return round(cost - _pollers_usd(scenario, choice.consumer), 2) >= max(_WORTH_USD, _WORTH_SHARE * cost)

    if cost < _WORTH_USD or not (even := RankedSettings(scenario).first()) or not is_worthwhile(even):
        return _kept(scan, cost)
    if traffic_uncounted(scan.hours, minutes, scan.deployment):
        return Recommendation(cost, remark=Remark.UNCOUNTED_TRAFFIC)
    if outgrew_minimum(scan.hours, minutes, scan.deployment, scenario.provisioned.eps_per_unit):
        return Recommendation(cost, remark=Remark.OUTGREW_MINIMUM)
    bursty = replace(scenario, traffic=bursty_traffic(scan.hours, minutes))
    safe = RankedSettings(bursty).first()
    if not safe or place_of(safe.consumer) > place_of(scenario.consumer):
        return Recommendation(cost, remark=Remark.HIDDEN_BURSTS)
    safe = _with_todays_maximum(bursty, safe)
    advice = _changed(scan, scenario, safe, cost) if is_worthwhile(safe) else _kept(scan, cost)
    for_bursts = Remark.SIZED_FOR_BURSTS if place_of(safe.consumer) > place_of(even.consumer) else None
    return replace(advice, remark=advice.remark or for_bursts)


def _with_todays_maximum(scenario: Scenario, choice: Prediction, at_ceiling: bool = False) -> Prediction:
    """MaximumPollers is raised only if it is too low. It costs nothing, so only throttles are a reason to lower it."""
    chosen, today = choice.consumer.mapping.poller_range, scenario.consumer.mapping.poller_range
    if not (chosen and today) or chosen[0] > today[1]:
        return choice
    kept = scenario.predict(choice.consumer.with_mapping(max_pollers=today[1]))
    if today[1] < chosen[1]:
        return kept if not at_ceiling and kept.reaches(Goal.UNTHROTTLED) else choice
    is_safe = kept.consumer.max_concurrency <= kept.consumer.concurrency_limit or kept.may_reach(Goal.UNTHROTTLED)
    return kept if is_safe else choice


def _kept(scan: Scan, cost: float) -> Recommendation:
    return Recommendation(cost, Setting.of(scan.deployment.mapping), 0)


def _changed(scan: Scan, scenario: Scenario, choice: Prediction, cost: float) -> Recommendation:
    """A new maximum must leave other functions some of the account's concurrency."""
    deployment, reserved = scan.deployment, None
    if not choice.consumer.provisioned or _maximum(choice.consumer.mapping) != _maximum(deployment.mapping):
        choice, reserved, _ = contained(replace(scenario, traffic=choice.traffic), choice)
        if not reserved and can_take_the_account(choice.consumer):
            return Recommendation(cost, remark=Remark.NEEDS_THE_ACCOUNT)
    chosen = choice.consumer.mapping
    # The model's batches are only as full as production's were, which is no reason to change the batch size.
    live = consumer_of(deployment, scan.hours).with_scaling(
        chosen.min_pollers, chosen.max_pollers, chosen.max_concurrency
    )
    lifted = (_maximum(chosen) or limits.DEFAULT_MODE_CEILING) > (_cap(deployment) or math.inf)
    saving, remark = round(cost - _pollers_usd(scenario, choice.consumer), 2), Remark.RAISES_CAP if lifted else None
    return Recommendation(cost, Setting.of(live.mapping), saving, remark, reserved_concurrency=reserved)


def _pollers_usd(scenario: Scenario, consumer: Consumer) -> float:
    return monthly_cost(scenario, scenario.predict(consumer)).pollers


def _maximum(mapping: MappingSetting) -> int | None:
    """Of concurrent invocations, as AWS documents it."""
    return mapping.poller_range[1] * limits.POLLER_CONCURRENCY if mapping.poller_range else mapping.max_concurrency


def _cap(deployment: LiveDeployment) -> int | None:
    """Today's maximum, which may protect a database, unless it allows the whole account."""
    cap = _maximum(deployment.mapping)
    return cap if cap and (deployment.reserved or cap < deployment.concurrency) else None


def _slowed_at(incidents: list[Incident]) -> int | None:
    """The highest concurrency in the incidents in which the function slowed down."""
    peaks = [max(one.metrics.concurrency or [0]) for one in incidents if one.metrics.slowed]
    return max(limits.MIN_CONCURRENCY_CAP, *peaks) if peaks else None


def _scenario(
    scan: Scan, minutes: Metrics, incidents: list[Incident], eps: Delivered | None, assumed: Mapping[str, float]
) -> Scenario | None:
    """Its consumer has today's setting. What was assumed outranks what was measured."""
    deployment, hours, batch = scan.deployment, scan.hours, scan.deployment.mapping.batch
    late = (minutes.age > scan.slo.seconds) & ~(minutes.failing > 0.01)
    busy = minutes.only(late) if incidents else hours.only(hours.sent >= peak(hours.sent) / 2)
    if not ((work := mean_invocation(busy)) and weighted_mean(hours.size, hours.sent) and total(minutes.sent)):
        return None
    # Fuller batches may take longer, so none is assumed. Under a backlog, what was sent is not what was invoked.
    if known(busy.invoked) or not incidents:
        batch = min(batch, round(work.messages))
    # The model is given the mean duration, so the tail comes off the limit.
    tail_s = max(0, (weighted_mean(hours.p99_ms, hours.invocations) or 0) / 1000 - work.duration_s)
    consumer = consumer_of(deployment, hours).with_workload(duration=Durations(work.duration_s, work.duration_s))
    consumer = consumer.with_mapping(batch=batch).assuming(**{**_measured_ramp(incidents), **assumed})
    # Today's cap stays unless it was the cause, and the function bore the load without slowing.
    cap = _cap(deployment)
    if slowed := _slowed_at(incidents):
        cap = min(cap or slowed, slowed)
    elif any(one.cause == "ceiling" for one in incidents):
        cap = None
    return Scenario(
        consumer=with_throughput(consumer, eps.low).assuming(**assumed) if eps else consumer,
        traffic=even_traffic(minutes),
        slo=replace(scan.slo, seconds=scan.slo.seconds - tail_s),
        cap=cap,
    )


def _measured_ramp(incidents: list[Incident]) -> dict[str, float]:
    """Pollers added a minute, if the mapping kept growing for minutes and never as fast as documented."""
    steps = [np.diff(incident.minutes.pollers) for incident in incidents if incident.cause == "ramp"]
    fastest = max((peak(step) for step in steps if np.sum(step > 0) >= _RAMP_MINUTES), default=math.inf)
    return {"ramp": fastest} if fastest < limits.POLLERS_PER_MINUTE else {}
