"""The preflight and strategy of `prove`: one trial at a time, each chosen from those before it, within one budget."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from analysis.budget.estimate import Estimate
from analysis.budget.wording import search_refusal_text, search_text
from analysis.observations.observed import Observed
from analysis.run.findings import analyse_attempt
from analysis.search.fit import Seen
from analysis.search.outcome import SearchState
from analysis.search.space import Space
from analysis.search.spending import Budget
from experiment.errors import InputError
from experiment.plan.plans import Attempt
from experiment.store.folder import RunFolder, SearchRecord
from experiment.store.runner import Build
from pollerbench.lifecycle.context import RunningAttempt
from pollerbench.lifecycle.loads import Load
from pollerbench.lifecycle.preflight import Preflight
from pollerbench.lifecycle.run import Strategy
from pollerbench.lifecycle.shortened import ShortenedLoad, Terms
from pollerbench.seams import Generator

log = logging.getLogger(__name__)

USUAL_TRIALS = 6
_BACKLOG_S = 60  # near the answer, a backlog stands for about this long before a trial can pass
_RUNNER_TRIALS = 12  # a runner's timeout allows for this many trials, even if each waits as long as it may
_RUNNER_SHARE = 1 / 3  # the most of the budget that a runner may cost; its timeout is shortened to fit


@dataclass(frozen=True)
class SearchPreflight(Preflight):
    """The first trial must fit the account and the budget. What follows cannot be known yet.

    Its only attempt is the first trial, which is also `space.trial`. Its time and upload are those of a usual search.
    """

    space: Space

    @property
    def search(self) -> SearchRecord:
        return self.space.record

    @property
    def budget(self) -> Budget:
        """The budget for the trials, after the runner's own cost is taken off."""
        max_usd = math.inf if self.search.max_usd is None else self.search.max_usd
        return Budget(max_usd - self._runner_usd, self.expiry_s, self.wait_s)

    def _usual(self, trials: int = USUAL_TRIALS) -> Estimate:
        shortened = self.space.trial.until(min(self.space.trial.load.duration, self.space.min_pass_s + _BACKLOG_S))
        sent = [shortened] * (trials - 1) + [self.space.trial if self.search.full else shortened]
        waves = [[replace(self.attempts[0], id=f"t{at}", trial=trial)] for at, trial in enumerate(sent)]
        return Estimate(waves, self.expiry_s, self.wait_s, in_region=self.in_region)

    @property
    def seconds(self) -> float:
        return self._usual().seconds

    @property
    def upload_bytes(self) -> int:
        return self._usual().upload_bytes

    @property
    def build(self) -> Build | None:
        max_usd = _RUNNER_SHARE * (self.search.max_usd or math.inf)
        for trials in range(_RUNNER_TRIALS, 0, -1):
            if (build := self._usual(trials).build) is None or build.max_usd <= max_usd:
                break
        return build

    @property
    def _runner_usd(self) -> float:
        return float(build.max_usd) if (build := self.build) else 0

    @cached_property
    def _min_usd(self) -> float:
        """The least budget that lets the first trial pass, and with --full, be sent whole."""
        seconds = self.space.trial.load.duration if self.search.full else self.space.min_pass_s
        return self.budget.max_costs(self.space.trial, seconds)["total"] + self._runner_usd

    def require_affordable(self, max_cost: float) -> None:
        if self._min_usd > max_cost:
            raise InputError(search_refusal_text(self._min_usd, max_cost, full=self.search.full))

    def document(self) -> dict[str, Any]:
        return super().document() | {"cost_usd": {"total": self.search.max_usd}, "min_budget_usd": self._min_usd}

    def text(self) -> str:
        return search_text(self, self.account, USUAL_TRIALS, self.search.max_usd)


class SearchStrategy(Strategy):
    def __init__(self, preflight: SearchPreflight) -> None:
        self._preflight, self._space, self._budget = preflight, preflight.space, preflight.budget
        self._state = SearchState(self._space)
        self._spent_usd = 0.0
        self._terms = Terms(self._budget.affordable_s(self._space.trial, 0), whole=False, earlier=[])

    def next_attempts(self, folder: RunFolder) -> Sequence[Attempt]:
        if folder.record.trials[-1].phase == "planned":
            return self._preflight.attempts
        self._take_in(folder)
        bracket = self._state.bracket
        minimum = bracket.next(self._state.guess)
        if minimum is None:
            return []
        earlier = [folder.record.trials[at] for at, one in enumerate(bracket.tried) if one.minimum == minimum]
        trial = self._space.trial_at(minimum, len(earlier) + 1)
        whole = self._space.record.full and minimum == bracket.lowest_passed and not bracket.passed_whole(minimum)
        max_s = self._budget.affordable_s(trial, self._spent_usd)
        needed_s = trial.load.duration if whole else self._space.min_pass_s
        last = self._state.trials[-1].result
        if not last.valid and last.shortened and last.shortened.sent_s >= self._terms.max_s - 1:
            needed_s = max(needed_s, self._terms.max_s + 1)  # the last trial needed more time than the budget gave it
        log.info("spent $%.4f; %r can be given %.0f s, and needs %.0f", self._spent_usd, trial.name, max_s, needed_s)
        if max_s < min(needed_s, trial.load.duration):
            assert folder.record.search
            folder.record.search.out_of_budget = True
            return []
        self._terms = Terms(max_s, whole, earlier)
        # A trial that stops early seldom takes the concurrency that its whole profile would, so none is refused.
        return [self._preflight.allowance.guarded(attempt) for attempt in folder.attempts_for(trial)]

    def load_of(self, attempt: RunningAttempt, generator: Generator) -> Load[Any]:
        assert attempt.trial.kind == "spike"
        return ShortenedLoad(attempt, attempt.trial, generator, self._terms)

    def _take_in(self, folder: RunFolder) -> None:
        trial, record = folder.plan.trials[-1], folder.record.trials[-1]
        observed = Observed.read(folder.trial_folder(record.id), record)
        result, timeline = analyse_attempt(trial, observed)
        assert trial.kind == "spike" and result.kind == "spike"
        self._state = self._state.after(Seen(trial, result, timeline), observed)
        self._spent_usd += self._budget.spent(trial, record, result)
