"""A whole run: its folder, then whichever attempts its strategy asks for."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import groupby
from typing import Any, Protocol

from experiment import limits
from experiment.errors import Exit, UserError
from experiment.plan.plans import Attempt
from experiment.problem import Code, Problem
from experiment.store.folder import AttemptRecord, RunFolder, RunRecord
from pollerbench.lifecycle.attempt import CUT_OFF, describe_failure, finish_attempt, run_attempt
from pollerbench.lifecycle.context import Run, RunningAttempt
from pollerbench.lifecycle.loads import LOADS, Load
from pollerbench.lifecycle.preflight import Preflight
from pollerbench.seams import Clock, Generator, side_by_side

_HELD_BACK = Problem(Code.NOT_RUN, "Not deployed, because an earlier trial's mapping may still be there. Run it again.")


class Strategy(Protocol):
    def next_attempts(self, folder: RunFolder) -> Sequence[Attempt]:
        """The attempts to run side by side next, once all earlier ones have ended. An empty answer ends the run.

        Each is either planned in the folder already, or comes from `folder.attempts_for`, and is then added to it.
        """

    def load_of(self, attempt: RunningAttempt, generator: Generator) -> Load[Any]:
        return LOADS[attempt.trial.kind](attempt, attempt.trial, generator)


class FixedPlan(Strategy):
    """Runs the waves of attempts that preflight planned, whatever their results."""

    def __init__(self, waves: Iterable[Sequence[Attempt]]) -> None:
        self._waves = iter(waves)

    def next_attempts(self, folder: RunFolder) -> Sequence[Attempt]:
        return next(self._waves, [])


def new_record(run_id: str, clock: Clock, preflight: Preflight, *, local: bool) -> RunRecord:
    return RunRecord(
        run_id=run_id,
        tool_version=version("pollerbench"),
        evidence=preflight.account.evidence,
        started=datetime.fromtimestamp(clock.now(), UTC).isoformat(timespec="seconds"),
        account=preflight.account.id,
        region=preflight.account.region,
        runtime=limits.RUNTIME,
        command=sys.argv[1:],
        local=local,
        unreserved_concurrency=preflight.account.unreserved,
        estimate=None if preflight.search else preflight.usage,
        search=preflight.search,
        calibration=preflight.calibration,
        trials=[AttemptRecord.planned(run_id, attempt) for attempt in preflight.planned],
    )


def run_attempts(run: Run, strategy: Strategy, generator: Generator, expiry_s: float) -> None:
    """Nothing more is deployed once the run is stopped, or while an earlier mapping may still be there."""
    folder, load_of = run.folder, partial(strategy.load_of, generator=generator)
    while not run.stop.is_set() and not folder.record.may_be_billing:
        attempts = strategy.next_attempts(folder)
        if not attempts or not _add_new(run, attempts):
            break
        side_by_side(run.clock, partial(run_attempt, run, load_of=load_of, expiry_s=expiry_s), attempts)
    unstarted = [attempt for attempt in run.attempts() if attempt.record.phase == "planned"]
    for attempt in unstarted:
        attempt.record.failure = _HELD_BACK if folder.record.may_be_billing else CUT_OFF
    side_by_side(run.clock, finish_attempt, unstarted)


def _add_new(run: Run, attempts: Sequence[Attempt]) -> bool:
    """Add any new attempts to the run folder, and return whether that worked. If not, the run ends with what it has."""
    known = {record.id for record in run.folder.record.trials}
    try:
        for _, group in groupby((new for new in attempts if new.id not in known), lambda new: new.trial):
            repeats = list(group)
            run.write(partial(run.folder.add, repeats, run.cloud.prepare(repeats, run.folder.plan.aws)))
    except (OSError, UserError) as error:
        run.errors[describe_failure(error).message] = Exit.AWS_FAILED
        return False
    return True
