"""What a change of setting leaves unproven. Lambda says when a mapping last changed, but not from what."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.audit.consumer import consumer_of
from analysis.audit.metrics import HOUR_S, MINUTE_S, Metrics, known, peak
from analysis.live import LiveDeployment

WEEK_HOURS = 7 * 24  # the cycle of most traffic
_MORE = 1.1  # a figure must be so many times another to count as more


@dataclass(frozen=True)
class SettingChange:
    at: float  # epoch seconds
    lowered: bool  # the metrics before the change show more than today's setting allows
    raised: bool  # within the last week, the metrics show fewer pollers than today's minimum

    def first_minute(self, minutes: Metrics) -> int:
        return min(len(minutes), math.ceil((self.at - minutes.start) / MINUTE_S))

    def untested(self, minutes: Metrics) -> bool:
        """Whether the busiest traffic came before the change."""
        first = self.first_minute(minutes)
        return peak(minutes.sent[:first]) > _MORE * peak(minutes.sent[first:])


def last_change(hours: Metrics, deployment: LiveDeployment) -> SettingChange | None:
    """The last change, or None if all the metrics are from today's setting or from one that allowed no more."""
    mapping, ends = deployment.mapping, hours.start + HOUR_S * np.arange(1, len(hours) + 1)
    # A reservation has no date, but it was not there while the function ran above it.
    unreserved_until = peak(ends[hours.concurrency > _MORE * (deployment.reserved or math.inf)].astype(float))
    at = max(deployment.modified_at or 0, unreserved_until)
    if at <= hours.start:
        return None
    before = hours.part(0, math.ceil((at - hours.start) / HOUR_S))
    minimum, maximum = mapping.poller_range or (0, 0)
    lowered = bool(
        unreserved_until
        or peak(before.pollers) > _MORE * maximum
        or (known(before.pollers) and np.nanmedian(before.pollers) > _MORE * minimum + 1)
        or peak(before.concurrency) > _MORE * (mapping.max_concurrency or math.inf)
        or peak(np.fmin(before.deleted, before.sent) / np.maximum(1, before.invocations)) > _MORE * mapping.batch
    )
    # A lower minimum may not show, as AWS does not say whether idle pollers are counted.
    if not (lowered or minimum or (mapping.max_concurrency and not known(before.concurrency))):
        return None
    # Lambda keeps only the date of the last change, so the minimum may have been raised at any time before it.
    last_week = np.nan_to_num(before.pollers[max(0, len(hours) - WEEK_HOURS) :])  # default mode publishes none
    return SettingChange(at, lowered, raised=bool(np.any(_MORE * last_week < minimum)))


def window_may_be_too_long(hours: Metrics, deployment: LiveDeployment, limit_s: float) -> bool:
    """Whether a batching window that may be new outlasts the limit, and some hour would not fill a batch in time."""
    if deployment.mapping.batch_window_s < limit_s or (deployment.modified_at or 0) <= hours.start:
        return False
    in_time = hours.sent[hours.sent > 0] * limit_s / HOUR_S
    return bool(np.any(in_time < consumer_of(deployment, hours).max_batch))
