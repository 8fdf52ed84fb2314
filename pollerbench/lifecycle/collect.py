"""Bring a trial's logs, metrics and dead letters into the run folder, waiting for those that are late."""

import logging
import math

import polars as pl

from analysis.budget.demand import COLLECT_PAUSE_S
from analysis.observations.observed import Observed
from analysis.validity.completeness import lacks_poller_count, lost_logs, outstanding
from experiment.store import tables
from experiment.store.log_line import merged
from pollerbench.lifecycle.context import RunningAttempt
from pollerbench.seams import wait_until

ALL_METRICS = (*tables.MAPPING_METRICS, *tables.FUNCTION_METRICS)
_MIN_OVERLAP_S = 5
_AFTER_STOP_S = 8  # someone who has pressed Ctrl-C is waiting; `resume` can fetch the rest

log = logging.getLogger(__name__)


def collect(attempt: RunningAttempt) -> None:
    """Collect the data, and set `record.collected` unless something is still late and `resume` could get it."""
    trial, record, run = attempt.trial, attempt.record, attempt.run
    try:
        collector = _Collector(attempt)
    except tables.DamagedTable:
        # Dead letters have left their queue, so they cannot be fetched again, and the trial is invalid without them.
        record.collected = True
        return
    if not record.drained:
        # Until an invocation ends, neither the logs nor the metrics know of it, and so they would seem to agree.
        attempt.say("waiting for the last invocations to end")
        last_end = (record.deleted_at or 0) + trial.max_invocation_s + trial.init
        run.clock.sleep(max(0, last_end - run.clock.now()), run.stop)
    timeout = run.wait_s
    if run.stop.is_set():
        wait_until(run.clock, collector.read_on, min(_AFTER_STOP_S, timeout))
        record.collected = collector.has_enough
    else:
        wait_until(run.clock, collector.read_on, timeout, run.stop, max_pause=COLLECT_PAUSE_S)
        collector.look_behind_cursor()
        record.collected = collector.has_enough or run.last_chance
    late = outstanding(collector.seen)
    log.info("%s: has %d log lines. %s", record.id, collector.seen.invocations.height, late.message if late else "")


class _Collector:
    """Reads an attempt's logs, metrics and dead letters, and writes them to the run folder at once."""

    def __init__(self, attempt: RunningAttempt) -> None:
        self.has_enough = False  # whether the trial can be judged on what has been read
        self._attempt = attempt
        self._logs = _LogReader(attempt)
        self._metrics = tables.METRICS.schema.to_frame()
        self._dead_letters = tables.DEAD_LETTERS.read(attempt.path)
        self._last_totals: dict[str, float] | None = None

    @property
    def seen(self) -> Observed:
        return Observed(self._attempt.record, self._logs.invocations, self._metrics, self._dead_letters)

    def read_on(self) -> bool:
        """Read what has arrived, and return whether nothing is left to wait for."""
        attempt, record = self._attempt, self._attempt.record
        names = (*ALL_METRICS, *(tables.OWN_FUNCTION_METRICS if attempt.resources.own_function else ()))
        self._metrics = attempt.cloud.read_metrics(attempt.resources, record.enabled_at or 0, names)
        tables.METRICS.write(attempt.path, self._metrics)
        seen, totals = self.seen, _totals(self._metrics)
        if self._last_totals is None or outstanding(seen):
            attempt.cloud.take_dead_letters(attempt.resources, self._keep_dead_letters)
            self._logs.read_on(lines_missing=lost_logs(seen) is not None)
            seen = self._keep_logs()
        late = outstanding(seen)
        attempt.say(f"{seen.invocations.height:,} log lines" + (", waiting for late logs or metrics" if late else ""))
        # Two things may never come, and so get only a short wait: the poller count, and any sign of a failed trial.
        overdue = attempt.clock.now() >= (record.deleted_at or 0) + attempt.timeouts.confirm_s
        never_ran = overdue and record.failure is not None and seen.invocations.is_empty() and not totals
        # Logs and metrics could agree only because they are equally late, so the totals must also match the last read.
        self.has_enough = never_ran or (not late and totals == self._last_totals)
        self._last_totals = totals
        return self.has_enough and (overdue or not lacks_poller_count(attempt.trial, seen))

    def look_behind_cursor(self) -> None:
        """If lines seem to be lost, read the whole log group once more before saying so."""
        if lost_logs(self.seen):
            self._logs.read_all()
            self.has_enough = not outstanding(self._keep_logs())

    def _keep_logs(self) -> Observed:
        tables.INVOCATIONS.write(self._attempt.path, self._logs.invocations)
        return self.seen

    def _keep_dead_letters(self, numbers: list[int]) -> None:
        found = pl.DataFrame({"number": numbers}, schema=tables.DEAD_LETTERS.schema)
        self._dead_letters = pl.concat([self._dead_letters, found]).unique()
        tables.DEAD_LETTERS.write(self._attempt.path, self._dead_letters)


def _totals(metrics: pl.DataFrame) -> dict[str, float]:
    """The counts that a finding rests on. Gauges go on gaining points after the mapping is gone."""
    counts = metrics.filter(pl.col("metric").is_in(["Invocations", "Errors", "Throttles"]))
    return dict(counts.group_by("metric").agg(pl.sum("value")).filter(pl.col("value") > 0).iter_rows())


class _LogReader:
    """Reads a log group incrementally, from the newest line that it has.

    Each stream is delivered by itself, so a line may arrive after newer ones. While lines are known to be missing, each
    read that finds nothing makes the next go further back, until one has covered the whole group.
    """

    def __init__(self, attempt: RunningAttempt) -> None:
        self.invocations = tables.INVOCATIONS.schema.to_frame()
        self._cloud, self._resources = attempt.cloud, attempt.resources
        self._overlap_s = _MIN_OVERLAP_S

    def read_on(self, *, lines_missing: bool) -> None:
        ends, known = self.invocations["end"].to_numpy(), self.invocations.height
        since = ends.max(initial=0) - self._overlap_s
        if since <= ends.min(initial=math.inf):
            self.read_all()
            return
        self._read(since)
        if lines_missing and self.invocations.height == known:
            self._overlap_s *= 4

    def read_all(self) -> None:
        self._read(0)
        self._overlap_s = _MIN_OVERLAP_S

    def _read(self, since: float) -> None:
        found = self._cloud.read_invocations(self._resources, since)
        self.invocations = merged(self.invocations, found)
        log.debug(
            "%s: read %d lines from %.0f, and holds %d",
            self._resources.log_group,
            len(found),
            since,
            len(self.invocations),
        )
