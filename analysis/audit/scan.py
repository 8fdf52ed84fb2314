"""What the hourly metrics settle: whose they are, the limit to judge by, and which minutes are worth reading."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from analysis.audit.ages import allowed_failing, with_one_retry
from analysis.audit.changes import SettingChange, last_change
from analysis.audit.gaps import gap_hours
from analysis.audit.incidents import MARGIN_MINUTES, only_stragglers
from analysis.audit.metrics import HOUR_MINUTES, MINUTE_S, OF_FUNCTION, Metrics, exceeds, known
from analysis.audit.result import LimitSource
from analysis.audit.throughput import backlog_stands, measurable
from analysis.live import LiveDeployment
from experiment.arrays import runs
from experiment.plan.slo import Slo

_MAX_EPS_HOURS = 12  # the most hours that are read by the minute only to measure EPS per poller
_MAX_GAP_HOURS = 12  # the most hours that are read in search of a gap in the metrics, the busiest first


class AgeAlarm(NamedTuple):
    threshold_s: float
    lasting_s: int  # for how long the age must stay above it


@dataclass(frozen=True)
class Scan:
    deployment: LiveDeployment
    hours: Metrics
    all_hours: Metrics  # with the function's metrics, even if it has other callers
    slo: Slo  # on SQS's age metric, which leaves the queue's delay out
    stated: Slo
    slo_source: LimitSource
    change: SettingChange | None

    @classmethod
    def of(cls, deployment: LiveDeployment, hours: Metrics, slo: Slo | None, alarm: AgeAlarm | None) -> "Scan":
        deployment, all_hours = _with_other_users(deployment, hours), hours
        hours = hours.without(OF_FUNCTION) if deployment.shared_function else hours
        limit, source = _limit(deployment, hours, alarm)
        if slo and slo.seconds > deployment.delay_s:  # an SLO counts from the send
            limit = replace(slo, seconds=slo.seconds - deployment.delay_s)
        change = last_change(hours, deployment)
        hours = with_one_retry(hours, deployment, limit)
        return cls(deployment, hours, all_hours, limit, slo or limit, "option" if slo else source, change)

    @property
    def delay_breaks_slo(self) -> bool:
        return self.slo_source == "option" and self.deployment.delay_s >= self.stated.seconds

    @property
    def late_hours(self) -> list[int]:
        """The hours with more than a few late messages. These may have failed in the hour before, so it counts too."""
        return [
            hour
            for hour in np.flatnonzero(self.hours.age > self.slo.seconds).tolist()
            if not only_stragglers(self.hours.part(hour - 1, hour + 1), self.deployment, self.slo)
        ]

    def spans(self, minutes: int) -> list[tuple[int, int]]:
        """Which of the period's minutes to read: of hours that were or may have been late, and the most saturated."""
        hours, chosen = self.hours, self.late_hours
        ageless = np.isnan(hours.age) & (hours.backlog > 0)
        chosen += np.flatnonzero(ageless | (hours.failing > allowed_failing(self.slo))).tolist()
        gaps = np.flatnonzero(gap_hours(hours, self.deployment, minutes)).tolist()
        chosen += sorted(gaps, key=lambda hour: -hours.attempts[hour])[:_MAX_GAP_HOURS]
        if measurable(self.deployment) and known(hours.deleted):
            saturated = np.flatnonzero(backlog_stands(hours.backlog, hours.age, self.deployment))
            chosen += sorted(saturated.tolist(), key=lambda hour: -hours.age[hour])[:_MAX_EPS_HOURS]
        wanted = np.zeros(len(hours) * HOUR_MINUTES, dtype=bool)
        for hour in chosen:
            before = math.ceil(np.nan_to_num(hours.age[hour]) / MINUTE_S) + MARGIN_MINUTES
            wanted[max(0, hour * HOUR_MINUTES - before) : (hour + 1) * HOUR_MINUTES + MARGIN_MINUTES] = True
        return runs(wanted, max_gap=HOUR_MINUTES)


def _limit(deployment: LiveDeployment, hours: Metrics, alarm: AgeAlarm | None) -> tuple[Slo, LimitSource]:
    if alarm and not deployment.foreign_queue:  # an alarm that waits before it fires lets a few messages run late
        return Slo(99 if alarm.lasting_s > MINUTE_S else 100, alarm.threshold_s), "alarm"
    unavoidable_s = deployment.mapping.batch_window_s + 2 * (hours.duration_s or 0)
    return Slo(99, MINUTE_S * (1 + math.floor(unavoidable_s / MINUTE_S + 0.5))), "assumed"


def _with_other_users(deployment: LiveDeployment, hours: Metrics) -> LiveDeployment:
    """Other callers and readers show only in counts: more invocations than events, or deletes not by this mapping."""
    succeeded = hours.invocations - np.nan_to_num(hours.errors)
    events = hours.invoked if known(hours.invoked) else hours.sent + np.nan_to_num(hours.backlog)
    return replace(
        deployment,
        shared_function=deployment.shared_function or exceeds(succeeded, events),
        shared_queue=deployment.shared_queue
        or (not deployment.filtered and exceeds(hours.queue_deleted, hours.deleted)),
    )
