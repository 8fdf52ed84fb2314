"""The state of a run and of each attempt in it, and how that reaches the disk."""

import errno
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

import polars as pl

from analysis.budget.demand import CONFIRM_S, FIRST_DELIVERY_S
from experiment.errors import Exit
from experiment.plan.trial import Trial
from experiment.problem import Problem
from experiment.store import tables
from experiment.store.folder import AttemptRecord, Evidence, Phase, Resources, RunFolder
from experiment.store.sending import SendSecond, SendSummary
from pollerbench.seams import Clock, Cloud, tries

log = logging.getLogger(__name__)

DISK_TIMEOUT_S = 30


@dataclass(frozen=True)
class Timeouts:
    """How long a run waits for each thing that may never come."""

    new_role_s: float = 60  # IAM is eventually consistent, so the expiry's role may be refused at first
    first_delivery_s: float = FIRST_DELIVERY_S
    confirm_s: float = CONFIRM_S  # a metric that shows the enabled mapping's pollers, or its first poll
    queue_counts_s: float = 70  # SQS's approximate counts may be a minute old

    @classmethod
    def of(cls, evidence: Evidence) -> "Timeouts":
        if evidence == "aws":
            return cls()
        return cls(new_role_s=5, first_delivery_s=30, confirm_s=6, queue_counts_s=10)


class Progress:
    """Receives a run's progress, from several threads. This default only logs it."""

    def update(self, name: str, phase: str, detail: str) -> None:
        log.debug("%s: %s %s", name, phase, detail)

    def warn(self, text: str) -> None:
        log.warning("%s", text)


@dataclass
class Run:
    clock: Clock
    cloud: Cloud
    folder: RunFolder
    wait_s: float  # for late logs and metrics, once a mapping is deleted
    last_chance: bool  # no `resume` will follow, so what is still late after the wait is lost
    progress: Progress = field(default_factory=Progress)
    stop: threading.Event = field(default_factory=threading.Event)
    errors: dict[str, Exit] = field(default_factory=dict)  # by message, so that each is shown only once

    def write(self, job: Callable[[], None], timeout_s: float = DISK_TIMEOUT_S) -> None:
        """Run a job that writes to disk. Raises OSError if the disk fails, or does not answer in time."""
        writing = self.clock.start(job)
        if not writing.wait(timeout_s):
            raise OSError(errno.ETIMEDOUT, f"no answer in {timeout_s:g} s", str(self.folder.path))
        writing.result()

    def attempts(self) -> "list[RunningAttempt]":
        pairs = zip(self.folder.plan.attempts, self.folder.record.trials, strict=True)
        return [RunningAttempt(self, attempt.trial, record) for attempt, record in pairs]


class InvalidTrial(Exception):
    """Ends a trial that cannot be valid, before it costs more. If `problem` is None, the record shows the cause."""

    def __init__(self, problem: Problem | None = None) -> None:
        self.problem = problem


class RunningAttempt:
    def __init__(self, run: Run, trial: Trial, record: AttemptRecord) -> None:
        self.run, self.trial, self.record = run, trial, record
        self.clock, self.cloud = run.clock, run.cloud
        self.timeouts = Timeouts.of(run.folder.record.evidence)
        self.path = run.folder.trial_folder(record.id)
        self.sends: list[SendSecond] = []
        self._saved_sends = self.sends
        self._writing = threading.Lock()

    @property
    def resources(self) -> Resources:
        assert self.record.resources, "only deployed trials have resources"
        return self.record.resources

    def tries(self, timeout: float, *, max_pause: float = 5) -> Iterator[None]:
        """`seams.tries` on this run's clock. It raises Interrupted if the run is stopped."""
        return tries(self.clock, timeout, self.run.stop, max_pause=max_pause)

    def enter(self, phase: Phase, detail: str = "") -> None:
        self.record.phase = phase
        self.say(detail)
        log.info("%s: %s %s", self.record.name, phase, detail)
        if phase in ("teardown", "done"):
            self.try_save()  # a full disk must never hold up the teardown
        else:
            self.save()  # nothing new is started that could not be recorded

    def say(self, detail: str) -> None:
        self.run.progress.update(self.record.name, self.record.phase, detail)

    def keep_sends(self, summary: SendSummary, seconds: list[SendSecond]) -> None:
        self.record.sending, self.sends = summary, list(seconds)
        self.save_soon()

    def save(self, timeout_s: float = DISK_TIMEOUT_S) -> None:
        self.run.write(self._write, timeout_s)

    def try_save(self, timeout_s: float = DISK_TIMEOUT_S) -> bool:
        try:
            self.save(timeout_s)
        except OSError as error:
            log.warning("%s: the run folder could not be saved: %s", self.record.name, error)
            return False
        return True

    def save_soon(self) -> None:
        """Save in the background, so the disk cannot delay or spoil a load. A later save makes up for a failure."""
        if not self._writing.locked():
            self.clock.start(self._write)

    def _write(self) -> None:
        try:
            with self._writing:
                if (sends := self.sends) and sends is not self._saved_sends:
                    rows = [asdict(second) for second in sends]
                    tables.SENDS.write(self.path, pl.DataFrame(rows, schema=tables.SENDS.schema))
                    self._saved_sends = sends
                self.run.folder.save()
        except Exception as error:
            log.warning("%s: the run folder could not be written: %r", self.record.name, error)
            raise
