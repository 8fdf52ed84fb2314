"""A search's load: a spike whose logs are read as it runs, and which stops once its outcome is certain."""

import itertools
import logging
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.observations.observed import Observed
from analysis.reports.wording import bare
from analysis.search.spending import MAX_DELAY_S
from analysis.spike.certainty import AgesSoFar, EarlyStop
from experiment.errors import AwsError
from experiment.plan.trial import Spike
from experiment.store.folder import AttemptRecord
from experiment.store.sending import SendSecond
from loadgen.accounting.ledger import SendReport
from loadgen.target import Target
from pollerbench.lifecycle.context import RunningAttempt
from pollerbench.lifecycle.loads import SpikeLoad
from pollerbench.seams import Generator, Interrupted

log = logging.getLogger(__name__)

_READ_EVERY_S = 4
_OVERLAP_S = 3
# Each log stream is delivered by itself, so now and then a read goes back for lines that came after newer ones.
_LOOK_BACK_EVERY, _MAX_LOOK_BACK_S = 8, 600


class Terms(NamedTuple):
    max_s: float  # the most seconds of the profile that the budget can pay for
    whole: bool  # the whole profile is sent, unless the trial misses the SLO
    earlier: Sequence[AttemptRecord]  # the earlier attempts with the same setting


class ShortenedLoad(SpikeLoad):
    def __init__(self, attempt: RunningAttempt, trial: Spike, generator: Generator, terms: Terms) -> None:
        super().__init__(attempt, trial, generator)
        self._terms = terms
        early_stop = EarlyStop(trial)
        self._tally, self._whole = AgesSoFar(early_stop), terms.whole or early_stop.is_chancy
        self._enough = threading.Event()  # stops the generator, as the run's own `stop` must too
        self._settled = False
        self._ages = ""

    def _enable(self) -> None:
        if self.trial.backlog:  # the pollers start on a backlog at once, so the wait must come before enabling
            self._wait_for_another_moment()
        super()._enable()

    def _play(self, target: Target) -> SendReport:
        attempt, load = self.attempt, self.trial.load
        if not self.trial.backlog:
            self._wait_for_another_moment()
        affordable = load.until(self._terms.max_s)
        watching = attempt.clock.start(self._watch)
        try:
            report = self.generator.play(target, affordable, self._enough, self._note_second, self._note_start)
        finally:
            self._enough.set()
        if watching.wait(0):
            watching.result()
        if report.summary.planned < load.total:
            attempt.record.sent_s = min(report.summary.seconds, load.time_of(report.summary.planned))
            attempt.record.unsettled = not self._settled
        return report

    def _note_second(self, second: SendSecond) -> None:
        super()._note_second(second)
        if self.attempt.run.stop.is_set():  # the watcher may be in a slow call
            self._enough.set()

    def _status(self, second: SendSecond) -> str:
        return super()._status(second) + self._ages

    def _wait_for_another_moment(self) -> None:
        """Wait, so that this spike meets the scaler at another point in its cycle than earlier attempts did.

        The scaler's steps may be timed from the clock's minute or from the mapping's enabling, so both offsets must
        differ.
        """
        attempt, enabled_at = self.attempt, self.attempt.record.enabled_at
        used = []
        for earlier in self._terms.earlier:
            if earlier.sending_at and earlier.enabled_at:
                used.append(earlier.sending_at)
                used += [enabled_at + earlier.sending_at - earlier.enabled_at] if enabled_at else []
        if used:
            now = attempt.clock.now()
            delay = max(range(MAX_DELAY_S), key=lambda wait: min(abs((now + wait - at + 30) % 60 - 30) for at in used))
            attempt.say(f"waiting {delay} s, so that this repeat starts at another point in the minute")
            if attempt.clock.sleep(delay, attempt.run.stop):
                raise Interrupted

    def _watch(self) -> None:
        """Read the logs until the outcome is certain. However this job ends, it stops the sending."""
        attempt, tally = self.attempt, self._tally
        try:
            for reading in itertools.count(1):
                if attempt.clock.sleep(_READ_EVERY_S, attempt.run.stop) or self._enough.is_set():
                    return
                try:
                    self._read(look_back=reading % _LOOK_BACK_EVERY == 0)
                except AwsError:
                    log.warning("%s: the logs could not be read, so it sends on", attempt.record.id, exc_info=True)
                if tally.has_missed or (not self._whole and tally.has_passed(len(self._played))):
                    log.info("%s: the outcome is certain after %d s", attempt.record.id, len(self._played))
                    self._settled = True
                    return
        finally:
            self._enough.set()

    def _read(self, *, look_back: bool) -> None:
        attempt, tally = self.attempt, self._tally
        since = tally.newest - _OVERLAP_S
        if look_back:
            since = min(since, max(tally.oldest_unknown, since - _MAX_LOOK_BACK_S))
        lines = attempt.cloud.read_invocations(attempt.resources, max(0, since))
        ages = tally.read(Observed(attempt.record, lines))
        if len(ages):
            self._ages = (
                f"; age now {bare(float(np.median(ages)))} s, at most {bare(ages.max())} s; {tally.late:,} late"
            )
