"""Where a search stands, from its run folder alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from analysis.model.throughput import Limit, Throughput
from analysis.observations.observed import Observed
from analysis.result import Ending
from analysis.search.bracket import Bracket, Tried
from analysis.search.fit import Seen, fitted_to
from analysis.search.forecast import Forecast
from analysis.search.space import Space, minimum_of
from analysis.spike import chance
from analysis.spike.certainty import EarlyStop
from experiment import limits
from experiment.problem import Code


class Bound(Enum):
    """What made the highest setting miss, where no ceiling did."""

    NO_BACKLOG = auto()  # the function's own time, or its retries
    RAMP = auto()
    CHANCE = auto()  # passes and misses come whatever the pollers


@dataclass
class SearchState:
    space: Space
    trials: Sequence[Seen] = ()
    tried: Sequence[Tried] = ()

    def after(self, one: Seen, observed: Observed) -> "SearchState":
        return SearchState(self.space, [*self.trials, one], [*self.tried, _tried(self.space, one, observed)])

    @cached_property
    def bracket(self) -> Bracket:
        space, trial = self.space, self.space.trial
        # What a plan declares about the user's own function is only a guess.
        least = 0.0
        if not trial.own_function:
            least = max(chance.without_waiting(trial, EarlyStop(trial).due), chance.in_the_baseline(trial))
        return Bracket(self.tried, space.minimums, space.has_default_mode, space.record.full, least)

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(self.space, fitted_to(self.trials).known)

    def guess(self, minimums: range) -> int:
        return Forecast(self.space, fitted_to(self.trials).likeliest).lowest_passing(minimums)

    @property
    def ending(self) -> Ending:
        if self.bracket.winner is not None:
            return "proved"
        if self.bracket.none_passes:
            return "none_passes"
        if self.space.record.out_of_budget:
            return "budget"
        return "invalid" if self.bracket.is_stuck else "cut_off"

    def trials_of(self, minimum: int | None, *, met: bool | None) -> list[Seen]:
        return [one for one in self.trials if minimum_of(one.trial) == minimum and one.result.slo_met is met]

    @property
    def bound(self) -> Limit | Bound:
        """What held the highest setting back, for a search in which nothing passes."""
        highest = max(one.minimum for one in self.tried if one.met is not None)
        if self.bracket.chance_decides or self.bracket.met(highest):
            return Bound.CHANCE
        trial, result, _ = self.trials_of(highest, met=False)[-1]
        if (hot := trial.hot_groups) and trial.load.peak * hot.share / hot.count * trial.invocation_s > trial.batch:
            return Limit.GROUPS  # a hot group's backlog may be too small to count as a standing backlog
        if result.recovery_s == 0:
            return Bound.NO_BACKLOG
        ceilings = Throughput(replace(self.forecast.consumer, mapping=trial.mapping)).ceilings
        if trial.min_pollers != trial.max_pollers and min(ceilings.values()) > trial.load.peak:
            return Bound.RAMP
        # If another limit held the mapping down, the fitted ceiling of the pollers merely equals that limit.
        others = {limit: rate for limit, rate in ceilings.items() if limit != Limit.POLLERS}
        limit = min(others, key=others.__getitem__)
        return limit if others[limit] < 1.1 * ceilings.get(Limit.POLLERS, others[limit]) else Limit.POLLERS


def _tried(space: Space, one: Seen, observed: Observed) -> Tried:
    trial, result, _ = one
    minimum, guard = minimum_of(trial), observed.record.guard_concurrency or 0
    if result.slo_met is None:
        can_rise = minimum in space.minimums[:-1] and minimum * limits.POLLER_CONCURRENCY < guard
        return Tried(minimum, None, overshot=can_rise and result.problems[0].code == Code.THROTTLED)
    calm_s = result.shortened.calm_s if result.shortened else None
    return Tried(
        minimum,
        result.slo_met,
        whole=not result.shortened,
        spare_s=space.slo.seconds - (result.slo_age_s or 0),
        miss_chance=chance.with_its_waits(trial, EarlyStop(trial).due, observed, calm_s) if result.slo_met else 0,
        calm=result.recovery_s == 0,
    )
