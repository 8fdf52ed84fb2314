"""The preflight and strategy of `calibrate`: one round of fixed trials, and one that is sized from their findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from analysis.budget.estimate import Allowance, TooCostly
from analysis.budget.wording import refusal_text
from analysis.calibration.prediction import predictions
from analysis.calibration.trials import DEFAULT_CLIMB, TEST, Design
from analysis.run.findings import analyse
from experiment.behaviours import Behaviours
from experiment.errors import InputError
from experiment.plan.plans import Attempt, Plan
from experiment.plan.trial import Spike
from experiment.store.folder import CalibrationRecord, RunFolder
from pollerbench.lifecycle.context import RunningAttempt
from pollerbench.lifecycle.loads import Load, SpikeLoad
from pollerbench.lifecycle.preflight import Preflight
from pollerbench.lifecycle.run import FixedPlan
from pollerbench.seams import Cloud, Generator

_MAX_FILLS_S = 1800  # the longest that a spike waits for other trials' uploads; its own stack costs nothing meanwhile


@dataclass(frozen=True)
class CalibrationPreflight(Preflight):
    """Its last wave is the second round as it would be if AWS behaved as documented. The real round costs no more."""

    short: bool

    @classmethod
    def of(cls, plan: Plan, cloud: Cloud, *, share: float, **fields: Any) -> Self:
        first = super().of(plan, cloud, share=share, **fields)
        return replace(first, waves=[*first.waves, first.second_round(plan, Behaviours())])

    @staticmethod
    def allowance_of(unreserved: int, share: float, others: int) -> Allowance:
        return Allowance(unreserved, share, others, mixes_loads=True)

    def require_affordable(self, max_cost: float) -> None:
        """Refuse a calibration that costs too much. No smaller run is suggested, as no part is of use by itself."""
        if (total := self.costs["total"]) > max_cost:
            raise InputError(refusal_text(TooCostly(total, max_cost, None)))

    def second_round(self, first: Plan, found: Behaviours, fewer_pollers: int = 0) -> list[Attempt]:
        design, room = Design.of(short=self.short), min(self.allowance.allowed, self.allowance.reservable)
        trials = design.second_round(found, min(room, design.concurrency), design.test_pollers - fewer_pollers)
        return replace(first, trials=(*first.trials, *trials)).attempts[len(first.attempts) :]

    @property
    def planned(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.name not in (DEFAULT_CLIMB, TEST)]

    @property
    def calibration(self) -> CalibrationRecord:
        return CalibrationRecord(short=self.short)


class CalibrationStrategy(FixedPlan):
    def __init__(self, preflight: CalibrationPreflight) -> None:
        super().__init__(preflight.waves[:-1])
        self._preflight = preflight
        self._filling: list[str] = []  # the ids of the wave's attempts that begin with an upload

    def next_attempts(self, folder: RunFolder) -> Sequence[Attempt]:
        attempts = super().next_attempts(folder) or self._second_round(folder)
        self._filling = [one.id for one in attempts if not one.trial.paced or one.trial.backlog]
        return attempts

    def load_of(self, attempt: RunningAttempt, generator: Generator) -> Load[Any]:
        if attempt.trial.kind == "spike" and attempt.record.id not in self._filling:
            return _AfterFills(attempt, attempt.trial, generator, self._filling)
        return super().load_of(attempt, generator)

    def _second_round(self, folder: RunFolder) -> list[Attempt]:
        """The second round's attempts. The prediction is saved with them, and so before any of their load is sent."""
        preflight, record = self._preflight, folder.record.calibration
        assert record
        if record.predicted or not (calibration := analyse(folder).result.calibrated):
            return []
        for fewer_pollers in range(Design.of(short=record.short).test_pollers):
            attempts = preflight.second_round(folder.plan, Behaviours(**calibration.likely), fewer_pollers)
            if replace(preflight, waves=[*preflight.waves[:-1], attempts]).costs["total"] <= preflight.costs["total"]:
                test = attempts[-1].trial
                assert test.kind == "spike"
                record.predicted = predictions(calibration, test)
                return attempts
        record.out_of_budget = True
        return []


class _AfterFills(SpikeLoad):
    """A spike that waits for other trials' backlogs to be uploaded, since they fill the link and would make it late."""

    def __init__(self, attempt: RunningAttempt, trial: Spike, generator: Generator, filling: list[str]) -> None:
        super().__init__(attempt, trial, generator)
        self._others = [record for record in attempt.run.folder.record.trials if record.id in filling]

    def _apply(self) -> None:
        for _ in self.attempt.tries(_MAX_FILLS_S, max_pause=2):
            if all(other.enabled_at or other.stopped_at for other in self._others):
                break
            self.attempt.say("waiting for the other trials' uploads")
        super()._apply()
