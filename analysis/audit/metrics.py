"""A mapping's metrics on one grid of time."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from experiment.arrays import Flags, Floats

MINUTE_S = 60
HOUR_S = 3600
HOUR_MINUTES = 60
_EXCESS = 1.1  # counts that should agree may differ by this factor, as they are stamped at different moments


@dataclass(frozen=True)
class Metrics:
    """One value for each period. NaN is unknown: CloudWatch had no data, or it was not asked."""

    start: int  # epoch seconds
    period: int
    # The queue's metrics.
    age: Floats  # of the oldest message, in seconds, without the queue's delay
    age_samples: Floats
    backlog: Floats  # the most visible messages in the period
    min_backlog: Floats
    sent: Floats
    size: Floats
    min_size: Floats
    max_size: Floats
    queue_deleted: Floats  # by any consumer
    # The event source mapping's metrics. All but `pollers` need its EventCount metrics to be enabled.
    pollers: Floats
    polled: Floats
    filtered_out: Floats
    invoked: Floats
    failed: Floats
    deleted: Floats
    # The function's metrics.
    invocations: Floats
    errors: Floats
    throttles: Floats
    concurrency: Floats
    duration_ms: Floats
    p50_ms: Floats
    p90_ms: Floats
    p99_ms: Floats
    max_ms: Floats

    @classmethod
    def unknown(cls, start: int, end: int, period: int) -> Self:
        length = -((start - end) // period)
        return cls(start, period, **{name: np.full(length, np.nan) for name in NAMES})

    def __len__(self) -> int:
        return len(self.age)

    def part(self, first: int, end: int) -> Self:
        first = max(0, first)
        return type(self)(self.time(first), self.period, *(getattr(self, name)[first:end] for name in NAMES))

    def only(self, chosen: Flags) -> Self:
        """The chosen periods. They no longer follow one another, so use them only for totals and means."""
        return replace(self, **{name: getattr(self, name)[chosen] for name in NAMES})

    def without(self, names: tuple[str, ...]) -> Self:
        return replace(self, **{name: np.full(len(self), np.nan) for name in names})  # type: ignore[arg-type]

    def time(self, index: int) -> int:
        return self.start + index * self.period

    @property
    def duration_s(self) -> float | None:
        """The mean duration of an invocation."""
        milliseconds = weighted_mean(self.duration_ms, self.invocations)
        return milliseconds and milliseconds / 1000

    @property
    def mean_concurrency(self) -> Floats:
        """The mean by Little's law. ConcurrentExecutions gives a period's highest, which may have lasted a moment."""
        return np.minimum(self.invocations * self.duration_ms / 1000 / self.period, np.fmin(self.concurrency, np.inf))

    def batch_fill(self, batch: int) -> Floats:
        """Messages in an invocation. If no count shows it, a backlog's batches are taken to be full."""
        succeeded = np.maximum(1, self.invocations - np.nan_to_num(self.errors))
        fill = np.where(self.throttles > 0, np.nan, self.invoked) / np.maximum(1, self.invocations)
        for events in (self.deleted, self.queue_deleted, np.where(self.backlog > batch, np.nan, self.sent)):
            fill = np.where(np.isnan(fill), events / succeeded, fill)
        return np.asarray(np.clip(np.nan_to_num(fill, nan=batch), 1, batch))

    @property
    def attempts(self) -> Floats:
        """The function's invocations or, if it has other callers, the events with which this mapping invoked it."""
        return self.invocations if known(self.invocations) else self.invoked

    @property
    def failing(self) -> Floats:
        """The share of each period's work that failed. Only event counts see records that a function reports."""
        whole = self.errors / np.maximum(self.invocations, 1)
        records = self.failed / np.maximum(self.invoked, 1)  # which counts throttled events too
        return np.fmax(whole, np.where(self.throttles > 0, np.nan, records))


NAMES = tuple(field.name for field in fields(Metrics))[2:]
OF_QUEUE, OF_FUNCTION = NAMES[: NAMES.index("pollers")], NAMES[NAMES.index("invocations") :]


def known(values: Floats) -> bool:
    return not np.isnan(values).all()


def peak(values: Floats) -> float:
    """The highest value, or zero if none is known."""
    return float(np.fmax.reduce(values, initial=0))


def total(values: Floats) -> float:
    return float(np.add.reduce(values, axis=None, where=~np.isnan(values)))  # np.nansum first makes a copy


def exceeds(counts: Floats, others: Floats) -> bool:
    both = ~np.isnan(counts + others)
    return total(counts[both]) > _EXCESS * total(others[both]) + 10


def weighted_mean(means: Floats, counts: Floats) -> float | None:
    weight = total(counts[~np.isnan(means)])
    return total(means * counts) / weight if weight else None
