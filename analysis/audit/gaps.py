"""Where the metrics are missing, or their counts do not add up. Neither is a sign of health."""

from dataclasses import replace

import numpy as np

from analysis.audit.ages import allowed_failing, failures_until_late
from analysis.audit.metrics import HOUR_MINUTES, MINUTE_S, Metrics, peak
from analysis.live import LiveDeployment
from experiment import limits
from experiment.arrays import Flags, Floats, Integers, runs
from experiment.plan.slo import Slo

_LATE_MINUTES = 15  # by which SQS's metrics can reportedly lag, at the period's end and when a queue wakes
_GAP_MINUTES = 3  # without an age, that count as a gap; a shorter backlog can pass unseen anyway
_HIDDEN_AFTER = 3  # receives, after which SQS leaves a message out of its age metric
_TOLERANCE, _FEW = 0.02, 10  # the share and the number of messages that may be counted twice


def gap_hours(hours: Metrics, deployment: LiveDeployment, minutes: int) -> Flags:
    """The hours whose minutes may show a gap in SQS's metrics: too few ages, or more deletes than sends."""
    due = np.clip(minutes - _LATE_MINUTES - HOUR_MINUTES * np.arange(len(hours)), 0, HOUR_MINUTES)
    awake = np.append(True, ~np.isnan(hours.age[:-1]))
    thin = awake & (hours.age_samples <= due - _GAP_MINUTES)
    too_many = _deleted(hours, deployment) > (1 + _TOLERANCE) * np.nan_to_num(hours.sent) + _FEW
    return np.asarray((hours.attempts > 0) & (thin | too_many))


def ages_missing(hours: Metrics, minutes: Metrics) -> bool:
    """Whether messages came, waited or were processed while SQS gave no age."""
    settled = len(minutes) - _LATE_MINUTES
    active = np.fmax.reduce([hours.sent, hours.backlog, hours.attempts]) > 0
    if np.any(active & np.isnan(hours.age) & (HOUR_MINUTES * np.arange(len(hours)) < settled)):
        return True
    blind = (np.fmax(minutes.backlog, minutes.attempts) > 0) & np.isnan(minutes.age)
    return any(min(end, settled) - first >= _GAP_MINUTES for first, end in runs(blind))


def traffic_uncounted(hours: Metrics, minutes: Metrics, deployment: LiveDeployment) -> bool:
    """Whether the queue had messages that SQS did not count as sent, because of a redrive or a gap in the metric."""
    # An active queue publishes zeros, so silence straight after messages is a gap. Event counts would see through it.
    cut_off = np.append(False, (minutes.sent[:-1] > 0) & np.isnan(minutes.sent[1:]))
    cut_off[max(0, len(minutes) - _LATE_MINUTES) :] = False
    unseen = np.logical_or.reduceat(cut_off, HOUR_MINUTES * np.arange(len(hours))) & np.isnan(hours.deleted)
    under_way = _under_way(hours, deployment)
    under_way = np.maximum(under_way, np.append(0, under_way[:-1]))  # the last of a backlog may leave as an hour begins
    return bool(
        np.any(unseen)
        or _deletes_outran_sends(_deleted(hours, deployment), under_way, HOUR_MINUTES, minutes)
        or _deletes_outran_sends(_deleted(minutes, deployment), under_way.repeat(HOUR_MINUTES), 1, minutes)
    )


def _deletes_outran_sends(deleted: Floats, under_way: Integers, period_minutes: int, minutes: Metrics) -> bool:
    """Whether some run of periods has more deletes than the sends that could have led to them.

    One period is not enough to look at: a backlog that stands as it ends would hide any smaller redrive.
    """
    sums, starts = _sent_before(minutes), period_minutes * np.arange(len(deleted))
    first, ends = starts - under_way[: len(deleted)], np.minimum(starts + period_minutes, len(minutes))
    sent_before = sums[np.maximum(0, first)] + np.minimum(0, first) * peak(minutes.sent[:HOUR_MINUTES])
    unreported = np.isnan(minutes.sent[-_LATE_MINUTES:]).sum() * peak(minutes.sent[-HOUR_MINUTES:])
    sent_by_end = sums[np.minimum(ends + 1, len(minutes))] + unreported * (ends > len(minutes) - _LATE_MINUTES)
    # The excess of a run of periods is the difference of these two, at its last period and at its first.
    deleted = np.nan_to_num(deleted)
    at_last = np.cumsum(deleted) - (1 + _TOLERANCE) * sent_by_end
    at_first = np.cumsum(deleted) - deleted - (1 + _TOLERANCE) * sent_before
    return bool(np.any(at_last - np.minimum.accumulate(at_first) > _FEW))


def undeleted(hours: Metrics, minutes: Metrics, deployment: LiveDeployment, share: float) -> bool:
    """Whether more than `share` of the messages sent in some run of hours were not deleted by the end of it."""
    sums, starts = _sent_before(minutes), HOUR_MINUTES * np.arange(len(hours))
    ends = np.minimum(starts + HOUR_MINUTES, len(minutes) - _LATE_MINUTES) - _under_way(hours, deployment)
    deleted, kept = _deleted(hours, deployment), 1 - share - _TOLERANCE
    deleted = np.where(np.isnan(deleted), np.nan_to_num(hours.sent), deleted)
    # The shortfall of a run of hours is the difference of these two, at its last hour and at its first.
    at_last = kept * sums[np.maximum(0, ends)] - np.cumsum(deleted)
    at_first = kept * sums[starts] - (np.cumsum(deleted) - deleted)
    return bool(np.any(at_last - np.minimum.accumulate(at_first) > _FEW))


def mostly_undeleted(hours: Metrics, minutes: Metrics, deployment: LiveDeployment) -> bool:
    """Whether half went undeleted, even allowing for message timers. A FIFO queue may drop any number as duplicates."""
    return not deployment.fifo and undeleted(hours, minutes, replace(deployment, delay_s=limits.MAX_DELAY_S), share=0.5)


def failures_may_hide(hours: Metrics, deployment: LiveDeployment, slo: Slo) -> bool:
    """Whether too many messages were late, or left out of the age metric, if it was the same ones that kept failing."""
    times = min(_HIDDEN_AFTER, failures_until_late(deployment, slo))
    return bool(np.any((hours.failing > times * allowed_failing(slo)) & (hours.failing * hours.attempts >= times)))


def _sent_before(minutes: Metrics) -> Floats:
    return np.append(0, np.cumsum(np.nan_to_num(minutes.sent)))


def _under_way(hours: Metrics, deployment: LiveDeployment) -> Integers:
    """The most minutes from a send to its delete, around each hour. The two counts are stamped up to a minute apart."""
    age_s = np.nan_to_num(np.fmax(hours.age, np.append(hours.age[1:], np.nan)))
    return np.asarray(np.ceil((deployment.delay_s + age_s) / MINUTE_S) + 1, np.int64)


def _deleted(metrics: Metrics, deployment: LiveDeployment) -> Floats:
    """The messages deleted in each period. The mapping's own count leaves out those that its filter drops."""
    return metrics.queue_deleted if deployment.filtered else np.fmax(metrics.queue_deleted, metrics.deleted)
