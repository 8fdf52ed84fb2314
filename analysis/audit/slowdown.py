"""How long the function takes: with fuller batches, at a higher concurrency, and while a backlog built.

A backlog fills the batches and raises the concurrency together, and a slow function raises its own concurrency. So a
duration that rose with the concurrency proves nothing until the other two explanations have been tried.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from analysis.audit.metrics import HOUR_MINUTES, Metrics, known, peak, total, weighted_mean
from experiment.arrays import Flags, Floats
from experiment.plan.slowdown import MAX_POINTS, Slowdown

SlowedBy = Literal["load", "other", "unclear"]

# Assumptions: by how much a mean duration must grow to be more than the usual scatter, and to be named as the cause.
NOTICEABLE = 1.2
SLOW = 1.5
_ALIKE = 1.1  # two durations, batches or concurrencies within this ratio count as one
_SAME = 1.03  # a smaller slowdown is left out of the curve
_MIN_INVOCATIONS = 30  # the mean of fewer says more about their messages than about the function
_MIN_PERIODS = 3  # for a median, or a straight line with an error
_LASTING = 2 / 3  # the quantile that a third of the minutes reach
_SIGMAS = 3
_RECOVERED = 0.25  # a function that keeps less than this share of its extra time has its speed back


class Periods(NamedTuple):
    """Hours and minutes side by side, with the means of each."""

    duration_s: Floats
    messages: Floats  # messages in an invocation
    invocations: Floats
    concurrency: Floats
    per_s: Floats  # invocations a second
    is_steady: Floats  # 1 if the mean concurrency was near the highest, and no neighbour was much slower

    @classmethod
    def of(cls, batch: int, *parts: Metrics) -> "Periods":
        def columns(part: Metrics) -> "Periods":
            count, running = part.invocations, part.mean_concurrency
            beside = np.pad(np.nan_to_num(part.duration_ms), 1)
            is_level = NOTICEABLE * part.duration_ms >= np.maximum(beside[:-2], beside[2:])
            is_steady = ((NOTICEABLE * running >= part.concurrency) & is_level).astype(float)
            return cls(part.duration_ms / 1000, part.batch_fill(batch), count, running, count / part.period, is_steady)

        every = cls._make(map(np.concatenate, zip(*map(columns, parts), strict=True)))
        return every.only((every.duration_s > 0) & (every.invocations > 0))

    def only(self, chosen: Flags) -> "Periods":
        return Periods(*(column[chosen] for column in self))

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.invocations))


class Slowed(NamedTuple):
    usual_s: float
    during_s: float
    by: SlowedBy | None  # None: it was as fast as usual, or fuller batches explain it
    is_cause: bool  # the function was far slower than fuller batches can explain


@dataclass(frozen=True)
class Timing:
    calm: tuple[Metrics, Metrics]  # the hours and the minutes in which the mapping kept up; none is in both
    batch: int

    @classmethod
    def of(cls, hours: Metrics, minutes: Metrics, behind: Flags, limit_s: float, batch: int) -> "Timing":
        """`behind` marks the minutes of the incidents."""
        is_read = ~np.isnan(minutes.invocations)
        has_minutes = np.logical_or.reduceat(is_read, np.arange(0, len(minutes), HOUR_MINUTES))
        return cls((hours.only(~has_minutes & ~(hours.age > limit_s)), minutes.only(is_read & ~behind)), batch)

    @cached_property
    def periods(self) -> Periods:
        return Periods.of(self.batch, *self.calm)

    @cached_property
    def usual(self) -> tuple[float, float] | None:
        """The duration and the messages of an invocation, in the busiest periods in which the mapping kept up."""
        rates = self.periods.per_s * self.periods.messages
        busy = self.periods.only(rates >= peak(rates) / 2)
        if total(busy.invocations) < _MIN_INVOCATIONS:
            return None
        return busy.mean(busy.duration_s), busy.mean(busy.messages)

    @cached_property
    def per_message_s(self) -> tuple[float, float]:
        """The least and the most that one more message adds, by a straight line through the calm periods.

        The two counts behind a batch's size are stamped at different moments. That noise flattens the line, by the
        share of the sizes' variance that it makes up. No message adds more than its part of the whole duration.
        """
        calm = self.periods
        if not self.usual:
            return 0, 0
        most = self.usual[0] / self.usual[1]
        sizes, times = calm.messages - calm.mean(calm.messages), calm.duration_s - calm.mean(calm.duration_s)
        variance = calm.mean(sizes**2)
        noise = calm.mean(2 * np.maximum(1, calm.concurrency) * (calm.messages / calm.invocations) ** 2)
        if len(sizes) <= _MIN_PERIODS or variance <= 2 * noise:
            return 0, most
        slope = calm.mean(sizes * times) / variance
        error = _SIGMAS * math.sqrt(calm.mean((times - slope * sizes) ** 2) / variance / (len(sizes) - 2))
        high = float(np.clip((slope + error) / (1 - noise / variance), 0, most))
        return float(np.clip(slope - error, 0, high)), high

    def slowed(self, building: Metrics, around: Metrics) -> Slowed | None:
        """Whether and why the function slowed during `building`. `around` is the whole incident, with its margins."""
        during, near = Periods.of(self.batch, building), Periods.of(self.batch, around)
        if not self.usual or total(during.invocations) < _MIN_INVOCATIONS:
            return None
        (usual_s, usual_messages), during_s = self.usual, float(np.quantile(during.duration_s, _LASTING))
        slow = during.only(during.duration_s >= during_s)
        messages, near = slow.mean(slow.messages), near.only(near.invocations >= _MIN_INVOCATIONS)
        least_s, most_s = (usual_s + each_s * max(0, messages - usual_messages) for each_s in self.per_message_s)
        as_full_s = near.duration_s[near.messages * _ALIKE >= messages].min(initial=math.inf)
        most_s = min(most_s, max(usual_s, float(as_full_s)))
        if during_s < NOTICEABLE * usual_s or least_s / NOTICEABLE < during_s < least_s * NOTICEABLE:
            return Slowed(usual_s, during_s, None, False)
        if during_s < NOTICEABLE * most_s:
            return Slowed(usual_s, during_s, "unclear", False)
        # Load is not the cause if the function was fast at the same concurrency, or bears more traffic at other times.
        as_busy_s = near.duration_s[near.concurrency * _ALIKE >= slow.mean(slow.concurrency)].min(initial=math.inf)
        recovered = as_busy_s - most_s < _RECOVERED * (during_s - most_s)
        borne = peak(self.periods.per_s * self.periods.messages)
        unloaded = known(building.sent) and SLOW * peak(building.sent) / building.period < borne
        return Slowed(usual_s, during_s, "other" if recovered or unloaded else "load", during_s >= SLOW * most_s)

    def under_load(self, loaded: Metrics, *, slowed: bool) -> tuple[float, Slowdown | None] | None:
        """The time of the fullest batches at a low concurrency, and how it grows with the concurrency.

        `loaded` holds the incidents' minutes, less those of a function that was slow for another reason. The calm
        periods are grouped by their traffic, so that a slow hour is outvoted by others like it. No concurrency is
        taken to be slower than a higher one was seen to be.
        """
        calm, busy = self.periods, Periods.of(self.batch, loaded)
        busy = busy.only(busy.invocations >= _MIN_INVOCATIONS)
        # One fast period shows what the function can do. A slow one in which the concurrency moved may mix two states.
        usual_s = self.usual[0] if self.usual else 0
        fast = [one.only(one.duration_s <= _ALIKE * usual_s) for one in (calm, busy)]
        busy = busy.only(busy.is_steady > 0) if busy.is_steady.any() else busy
        points = np.array(
            [
                *_medians(calm, calm.per_s, _MIN_PERIODS),
                *(point for one in (busy, *fast) for point in _medians(one, one.concurrency, 1)),
            ]
        )
        if not len(points):
            return None
        concurrency, seconds, messages = points[np.argsort(points[:, 0])].T
        seconds = seconds + self.per_message_s[1] * np.maximum(0, messages.max() / _ALIKE - messages)
        fastest = np.minimum.accumulate(seconds[::-1])[::-1]
        base_s = float(np.median(np.minimum(seconds, _ALIKE * fastest[0])[fastest <= _ALIKE * fastest[0]]))
        is_flat = fastest <= _SAME * base_s
        if fastest[-1] < (NOTICEABLE if slowed else SLOW) * base_s:
            return float(fastest[-1]), None
        factors = {max(1, round(concurrency[is_flat][-1])): 1.0}
        for count, factor in zip(concurrency[~is_flat].tolist(), (fastest[~is_flat] / base_s).tolist(), strict=True):
            factors.setdefault(max(2, round(count)), round(max(1, factor), 2))
        curve = list(factors.items())
        curve = [curve[0], *(point for before, point in pairwise(curve) if point[1] > before[1])][-MAX_POINTS:]
        return base_s, Slowdown(tuple(curve)) if len(curve) > 1 else None

    def spread(self, hours: Metrics) -> dict[float, float]:
        """Each Duration percentile that CloudWatch gave, as a multiple of the mean. The key 100 holds the maximum."""
        parts = [part for part in self.calm if known(part.max_ms)] or [hours]
        invocations, means = (np.concatenate([getattr(part, name) for part in parts]) for name in _MEAN)
        multiples = {
            point: np.concatenate([getattr(part, name) for part in parts]) / np.where(means > 0, means, np.nan)
            for point, name in _PERCENTILES.items()
        }
        found = {point: weighted_mean(values, invocations) for point, values in multiples.items()}
        return {point: value for point, value in (found | {100: peak(multiples[100])}).items() if value}


_MEAN = ("invocations", "duration_ms")
_PERCENTILES: dict[float, str] = {50: "p50_ms", 90: "p90_ms", 99: "p99_ms", 100: "max_ms"}


def _medians(periods: Periods, values: Floats, fewest: int) -> list[Floats]:
    """The concurrency, the duration and the batch, in each group of periods whose values are alike."""
    groups, columns = np.log(values) // math.log(_ALIKE), (periods.concurrency, periods.duration_s, periods.messages)
    rows, members = np.column_stack(columns), (groups == group for group in np.unique(groups))
    enough = (one for one in members if one.sum() >= fewest and total(periods.invocations[one]) >= _MIN_INVOCATIONS)
    return [np.median(rows[one], axis=0) for one in enough]
