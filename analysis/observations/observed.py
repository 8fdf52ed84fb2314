"""One attempt's raw tables, and the plain facts that every finding starts from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from analysis.result import Messages
from experiment.arrays import Floats, Integers
from experiment.plan.trial import Trial
from experiment.store import tables
from experiment.store.folder import AttemptRecord

Span = tuple[float, float]  # a start and an end

CLOCK_ERROR_S = 1  # how far the times in an attempt's record may be off
MAX_NUMBER = 2**28  # beyond any trial's count; it bounds the memory that a stray message can take


@dataclass
class Observed:
    """Times are epoch seconds on AWS's clocks. Arrays over invocations are in order of start."""

    record: AttemptRecord
    invocations: pl.DataFrame = field(default_factory=tables.INVOCATIONS.schema.to_frame)
    metrics: pl.DataFrame = field(default_factory=tables.METRICS.schema.to_frame)
    dead_letters: pl.DataFrame = field(default_factory=tables.DEAD_LETTERS.schema.to_frame)
    sends: pl.DataFrame = field(default_factory=tables.SENDS.schema.to_frame)
    damaged: tuple[str, ...] = ()  # the files that could not be trusted, whose tables are left empty here

    def __post_init__(self) -> None:
        self.invocations = tables.INVOCATIONS.whole(self.invocations)
        if not self.invocations["start"].is_sorted():
            self.invocations = self.invocations.sort("start")

    @classmethod
    def read(cls, folder: Path, record: AttemptRecord) -> "Observed":
        frames, damaged = {}, []
        for table in (tables.INVOCATIONS, tables.METRICS, tables.DEAD_LETTERS, tables.SENDS):
            try:
                frames[table.name] = table.read(folder)
            except tables.DamagedTable:
                damaged.append(table.path(folder).name)
        return cls(record, **frames, damaged=tuple(damaged))

    @cached_property
    def starts(self) -> Floats:
        return self.invocations["start"].to_numpy()

    @cached_property
    def ends(self) -> Floats:
        return self.invocations["end"].to_numpy()

    @cached_property
    def fills(self) -> Integers:
        """The messages in each invocation."""
        return self.invocations["numbers"].list.len().cast(pl.Int64).to_numpy()

    @cached_property
    def fresh(self) -> Integers:
        """The messages in each invocation that succeeded for the first time: a duplicate counts once."""
        return self.fills - self._by_invocation(self._skipped)

    @cached_property
    def returned(self) -> Integers:
        """The messages in each invocation that went back to the queue."""
        return self._by_invocation(self._failed)

    @property
    def successes(self) -> int:
        """Deliveries that did not fail, duplicates included."""
        return int(self.fills.sum()) - len(self._failed)

    @property
    def planned_errors(self) -> int:
        """The invocations that logged that they were about to fail as a whole, as the workload asks."""
        return self.invocations["error"].count()

    @property
    def unplanned_errors(self) -> int:
        """The count in Lambda's Errors metric beyond the planned errors. These invocations log no line."""
        return max(0, (self.total("Errors") or 0) - self.planned_errors)

    @property
    def as_delivered(self) -> "Observed":
        """These tables as if nothing had failed, so that `fresh` and `first` describe each message's first delivery."""
        return self._without_failures if len(self._failed) else self

    @property
    def was_loaded(self) -> bool:
        """Whether the function can have run at all."""
        return None not in (self.record.enabled_at, self.record.sending_at) or not self.invocations.is_empty()

    def loaded_span(self, trial: Trial) -> Span:
        """When the pollers had work that counts, as far as that is known before anything is measured."""
        return trial.measured_span(self.starts[0], self.ends.max()) if len(self.starts) else (-np.inf, np.inf)

    @cached_property
    def running(self) -> Integers:
        """The concurrency just after each start."""
        return self.running_at(self.starts)

    def running_at(self, times: Floats) -> Integers:
        return np.searchsorted(self.starts, times, "right") - np.searchsorted(self._sorted_ends, times, "right")

    def first(self, column: str) -> pl.Series:
        """A list column's value at each message's first success, in order of delivery."""
        values = self._flat(column)
        if not len(self._skipped):
            return values
        return values.filter(pl.repeat(True, len(values), eager=True).scatter(self._skipped, False))

    def backlog_at(self, times: Floats, delay_s: int = 0) -> Integers:
        """Messages past the queue's delay and not yet delivered: a lower bound."""
        seen = self.as_delivered
        delivered = np.concatenate([[0], seen.fresh.cumsum()])[np.searchsorted(self.starts, times, "right")]
        backlog: Integers = np.maximum(seen._sent_by(times - delay_s) - delivered, 0)
        return backlog

    @cached_property
    def messages(self) -> Messages:
        """The message counts. Any message that was sent and not seen again counts as `missing` here."""
        processed = int(self.fresh.sum())
        dead = self.dead_letters["number"].unique()
        dead_lettered = len(dead) - int(self.first("numbers").is_in(dead.implode()).sum()) if len(dead) else 0
        acknowledged = self.record.sending.sent if self.record.sending else int(self.sends["sent"].sum())
        # A message can arrive although its acknowledgement did not, or the run died before writing it down.
        sent = max(self.record.backlog + acknowledged, processed + dead_lettered)
        return Messages(
            sent=sent,
            processed=processed,
            duplicated=self.successes - processed,
            dead_lettered=dead_lettered,
            missing=sent - processed - dead_lettered,
        )

    @property
    def unprocessed(self) -> int:
        return self.messages.sent - self.messages.processed

    def series(self, metric: str) -> pl.DataFrame:
        return self.metrics.filter(pl.col("metric") == metric).sort("minute")

    def total(self, metric: str) -> int | None:
        """The metric's sum, or None for an empty series, which means unknown."""
        values = self.series(metric)["value"]
        return round(values.sum()) if len(values) else None

    def pollers_between(self, start: float, end: float) -> list[int]:
        """ProvisionedPollers in each minute that overlaps the span."""
        overlaps = pl.col("minute").is_between(start - 60, end, closed="none")
        return [round(value) for value in self.series("ProvisionedPollers").filter(overlaps)["value"]]

    def _sent_by(self, times: Floats) -> Integers:
        """SentTimestamp is exact, but known only once delivered; the sends table knows all, to about a second."""
        stamped = np.searchsorted(np.sort(self.first("sent_ms").to_numpy()), times * 1000, "right")
        if self.record.sending_at is None:
            return stamped
        sends = self.sends.sort("second")
        began = self.record.sending_at + sends["second"].to_numpy()
        is_fill = began < (self.record.enabled_at or 0)  # a fill precedes any delivery, whatever the clocks say
        surely_by = np.where(is_fill, 0, began + 1 + CLOCK_ERROR_S)
        counted = np.concatenate([[0], sends["sent"].to_numpy().cumsum()])[np.searchsorted(surely_by, times, "right")]
        counted += self.record.backlog
        return np.where(stamped > counted, stamped, counted)

    def _by_invocation(self, places: Integers) -> Integers:
        return np.bincount(np.searchsorted(self.fills.cumsum(), places, side="right"), minlength=len(self.fills))

    def _flat(self, column: str) -> pl.Series:
        return self.invocations[column].explode(empty_as_null=False)

    @cached_property
    def _without_failures(self) -> "Observed":
        return replace(self, invocations=self.invocations.drop("returned", "error"))

    @cached_property
    def _failed(self) -> Integers:
        """The indices, among all deliveries, of those that went back to the queue."""
        whole = pl.when(pl.col("error").is_not_null()).then(pl.int_ranges("fill"))
        return (
            self.invocations.select("returned", "error", fill=self.fills, before=self.fills.cumsum() - self.fills)
            .filter(pl.any_horizontal(pl.col("returned", "error").is_not_null()))
            .select(pl.col("before") + whole.otherwise(pl.col("returned").cast(pl.List(pl.Int64))))
            .to_series()
            .explode(empty_as_null=False)
            .to_numpy()
        )

    @cached_property
    def _skipped(self) -> Integers:
        """The indices, among all deliveries, of those that were not a message's first success."""
        numbers = self._flat("numbers").clip(upper_bound=MAX_NUMBER).to_numpy()
        if not len(self._failed):
            return _repeats(numbers)
        succeeded = np.delete(np.arange(len(numbers)), self._failed)
        return np.concatenate([self._failed, succeeded[_repeats(numbers[succeeded])]])

    @cached_property
    def _sorted_ends(self) -> Floats:
        return np.sort(self.ends)


def _repeats(numbers: Integers) -> Integers:
    """The indices of repeated numbers. Numbers count up from 0, so an array does a hash table's work, far faster."""
    present = np.zeros(int(numbers.max(initial=0)) + 1, bool)
    present[numbers] = True
    if np.count_nonzero(present) == len(numbers):
        return np.zeros(0, np.int64)
    places = np.arange(len(numbers), dtype=np.uint32)
    first_place = np.full(len(present), len(numbers), np.uint32)
    np.minimum.at(first_place, numbers, places)
    return np.flatnonzero(first_place[numbers] != places)
