"""The setting with the lowest total for a month, among those that pass.

Each mode's designs are tried in order of promise. A design displaces the best so far only if it saves money, so only
its highest minimum that still saves has to be simulated, and most designs take one run or none. Then the simplest
design within a few percent of the best takes its place. Only that design gets all the runs of a cautious age. If it
does not pass them as hoped, the designs are gone through again.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import NamedTuple

from analysis.model.prediction import Goal, Prediction
from analysis.model.sample import WORK
from analysis.sizing.designs import Design, Designs
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.options import RankedSettings, place_of
from analysis.sizing.scenario import Scenario

WORTHWHILE = 0.97  # of the best total: a smaller saving is not worth a setting that is less simple
_WORTH_A_CAP_USD = 1  # a month. A lower maximum gives up the room for a larger peak, which is not done for cents.
_GAIN = 0.985  # another design displaces the best only if it costs less than this share of the best total
# So that no input keeps the user waiting, each mode has a limit on the designs that are judged by all their runs, and
# on the work of single runs. Work is counted in simulations of the largest size, which take about 20 ms. It is not
# counted in time, so that the answer is the same on every machine.
_MAX_JUDGED, _MAX_WORK = 4, 50
_FOR_SIMPLER = 0.25  # the share of `_MAX_WORK` that looking for a simpler design may add
_SETTING_UP, _STRETCHES = 0.15, 2  # the work of any run besides its messages; and the runs that long traffic takes
_NEXT_FEW = 3  # if one run passed, all the runs usually pass within this many minimums, plus a tenth
_MAX_MOVES = 3  # the most moves from a design to a better one near it
# A miss tells how long a wait in the queue is too long only if that wait was at least this share of the SLO.
_TELLING = 0.1
_DOUBT = 1.3  # the factor by which ages may differ from what such a miss suggests


class Found(NamedTuple):
    design: Design
    prediction: Prediction
    usd: float


class _Miss(NamedTuple):
    """What a setting that missed says about others."""

    bearable_s: float  # the longest wait in the queue, by the closed form, with which it might have passed
    unqueued_s: float


class Search:
    def __init__(self, scenario: Scenario, on_try: Callable[[], object] = lambda: None) -> None:
        """`on_try` is called for each setting that is simulated."""
        self.scenario = scenario

        @cache
        def ranking(design: Design) -> RankedSettings | None:
            changed = design.applied_to(scenario)
            return RankedSettings(changed, on_try) if changed else None

        self._ranking = ranking
        self._default, self._provisioned = (_Mode(scenario, ranking, provisioned=on) for on in (False, True))

    @cached_property
    def _found(self) -> Found | None:
        """The best of both modes. Default mode is simpler, so provisioned mode has to be clearly cheaper."""
        default = self._default.best()
        return self._provisioned.best(WORTHWHILE * default.usd if default else math.inf) or default

    @property
    def cheapest(self) -> Prediction | None:
        return self._found and self._found.prediction

    def best_in(self, *, provisioned: bool) -> Prediction | None:
        if self.cheapest is None or self.cheapest.consumer.provisioned == provisioned:
            return self.cheapest
        found = (self._provisioned if provisioned else self._default).best()
        return found and found.prediction

    def ranking(self, *, chosen: bool) -> RankedSettings:
        """The ranking with the cheapest setting's batching if `chosen`, or else with the batching that was given."""
        design = self._found.design._replace(cap=None) if chosen and self._found else Design.of(self.scenario.consumer)
        ranking = self._ranking(design)
        assert ranking
        return ranking

    @property
    def tried(self) -> list[Prediction]:
        return list({one.consumer: one for one in (*self._default.tried, *self._provisioned.tried)}.values())


class _Mode:
    def __init__(
        self, scenario: Scenario, ranking: Callable[[Design], RankedSettings | None], *, provisioned: bool
    ) -> None:
        self._scenario, self.ranking, self._provisioned = scenario, ranking, provisioned
        self._designs = Designs(scenario, provisioned=provisioned)
        self._simulated: dict[Design, RankedSettings] = {}
        self._judged: dict[Design, Found | None] = {}  # by all their runs
        self._hoped: dict[Design, Found] = {}  # by one run of each minimum
        self._too_few: dict[Design, int] = {}  # the highest place that missed, if none has passed
        self._misses: list[_Miss] = []
        self._work = 0.0
        self._best: dict[float, Found | None] = {}

    @property
    def tried(self) -> list[Prediction]:
        each = (one for ranking in self._simulated.values() for one in ranking.simulated)
        return [one for one in each if one.consumer.provisioned == self._provisioned]

    def best(self, below_usd: float = math.inf) -> Found | None:
        while below_usd not in self._best:
            found = self._hoped_for(below_usd)
            if found and found.design not in self._judged:
                self._judge(found.design, found.prediction)
            else:
                self._best[below_usd] = found
        return self._best[below_usd]

    @cached_property
    def _coarse(self) -> list[Design]:
        return self._designs.coarse()

    def _hoped_for(self, below_usd: float) -> Found | None:
        best = self._cheaper([self._coarse[0], *self._judged], None, below_usd)
        best = self._cheaper(self._by_promise(self._coarse, best, below_usd), best, below_usd)
        for _ in range(_MAX_MOVES):
            if not (start := best):
                return None
            best = self._cheaper(self._by_promise(self._designs.near(start.design), start, below_usd), start, below_usd)
            if best is start:
                break
        return best and self._with_lower_maximum(self._simplest(best, below_usd))

    def _cheaper(self, designs: Iterable[Design], best: Found | None, below_usd: float) -> Found | None:
        for design in designs:
            best = self._within(design, _GAIN * best.usd if best else below_usd) or best
        return best

    def _simplest(self, best: Found, below_usd: float) -> Found:
        """The simplest design that costs nearly as little as `best`. It may go on after the work limit is used up."""
        usd, work = min(below_usd, best.usd / WORTHWHILE), self._work
        self._work = min(work, _MAX_WORK * (1 - _FOR_SIMPLER))
        simpler = (self._within(one, usd) for one in self._coarse if self._designs.is_simpler(one, best.design))
        found = next(filter(None, simpler), best)
        self._work = max(work, self._work)
        return found

    def _by_promise(self, designs: list[Design], like: Found | None, below_usd: float) -> list[Design]:
        """Sorts designs by their totals with as much capacity ready as `like` has, and drops those that cost more."""

        def usd(design: Design) -> float:
            if not (ranking := self.ranking(design)) or not (places := self._places(ranking)):
                return math.inf
            floor = like.prediction.backlog.scaler.floor if like else 0
            pollers = math.floor(floor / ranking.scenario.provisioned.eps_per_unit)
            return ranking.usd(min(max(places[0], pollers - 1), places[-1]))

        if len(designs) == 1 or self._work >= _MAX_WORK:
            return [design for design in designs if design in self._hoped]
        most_usd = like.usd / WORTHWHILE if like else below_usd
        return sorted((design for design in designs if usd(design) < most_usd), key=usd)

    def _with_lower_maximum(self, best: Found) -> Found:
        """Tries lower maximums, which can fill batches, or spare a function that slows under load.

        Usually not even the lowest maximum saves a cent, so that one is priced first.
        """
        consumer = best.prediction.consumer
        may_fill = self._scenario.slo and self._scenario.timed_fill is None
        designs = self._designs.capped(best.design, consumer) if may_fill else []
        lowest = self.ranking(designs[-1]) if designs else None
        if lowest and lowest.usd(place_of(consumer)) < best.usd - _WORTH_A_CAP_USD:
            for design in designs:
                best = self._within(design, min(WORTHWHILE * best.usd, best.usd - _WORTH_A_CAP_USD)) or best
        return best

    def _places(self, ranking: RankedSettings) -> range:
        return range(1, len(ranking)) if self._provisioned else range(ranking.places.start, 1)

    def _within(self, design: Design, usd: float) -> Found | None:
        """The design's lowest minimum that may pass, if that costs less than `usd`."""
        is_open = len(self._judged) < _MAX_JUDGED or design == self._coarse[0]
        if is_open and design not in self._judged and design not in self._hoped:
            self._try(design, usd)
        found = self._judged.get(design, self._hoped.get(design) if is_open else None)
        return found if found and found.usd < usd else None

    def _try(self, design: Design, usd: float) -> None:
        """Looks for the design's lowest minimum that may pass. The simplest design is never skipped on a guess."""
        is_first = design == self._coarse[0]
        if (self._work >= _MAX_WORK and not is_first) or not (ranking := self.ranking(design)):
            return
        places = self._places(ranking)
        places = range(self._too_few.get(design, places.start - 1) + 1, places.stop)
        if not places or (math.isfinite(usd) and ranking.usd(places[0]) >= usd):
            return
        if is_first and len(self._coarse) == 1:
            self._judge(design)
            return
        if math.isfinite(usd):
            places = places[: bisect_left(places, usd, 1, key=ranking.usd)]
        if not is_first:
            if self._is_hopeless(ranking.unsimulated(places[-1])):
                return
            too_few = bisect_left(places, True, key=lambda place: not self._waits_too_long(ranking.unsimulated(place)))
            places = places[too_few:]
        self._simulated[design], before = ranking, len(ranking.simulated)
        if found := self._found(design, ranking.first(among=places, at_a_glance=True)):
            self._hoped[design] = found
        self._too_few[design] = places[-1]
        for tried in ranking.simulated[before:]:
            self._learn_from(tried)

    def _learn_from(self, tried: Prediction) -> None:
        slo, run, wait_s = self._scenario.slo, tried.glance, tried.backlog.max_wait_s
        self._work += (_SETTING_UP + run.sample.scaled_work / WORK) * (_STRETCHES if self._scenario.is_long else 1)
        if slo and run.age_s >= max(slo.seconds, wait_s) and wait_s > _TELLING * slo.seconds:
            bearable_s = max(wait_s * slo.seconds / run.age_s, min(wait_s, slo.seconds / 2))
            self._misses.append(_Miss(bearable_s, _unqueued_s(tried)))

    def _judge(self, design: Design, hoped: Prediction | None = None) -> None:
        ranking = self.ranking(design)
        assert ranking
        self._simulated[design], places = ranking, self._places(ranking)
        found = hoped if hoped and hoped.reaches(Goal.UNTHROTTLED) else None
        if not found:
            places = range(place_of(hoped.consumer), places.stop) if hoped else places
            few = places[: _NEXT_FEW + places.start // 10] if hoped else range(0)
            found = ranking.first(among=few) or ranking.first(among=places[len(few) :])
        self._judged[design] = self._found(design, found)

    def _found(self, design: Design, prediction: Prediction | None) -> Found | None:
        return Found(design, prediction, monthly_cost(self._scenario, prediction).likely) if prediction else None

    def _is_hopeless(self, prediction: Prediction) -> bool:
        slo = self._scenario.slo
        if not prediction.backlog.drains or self._waits_too_long(prediction):
            return True
        return bool(slo and max(prediction.own_age_s, prediction.rare_age_s) >= slo.seconds)

    def _waits_too_long(self, prediction: Prediction) -> bool:
        """Whether, by the closed form, messages queue clearly longer than an earlier miss showed to be bearable.

        A shorter batching window or a quicker batch leaves that much more time to wait.
        """
        wait_s = prediction.backlog.max_wait_s / _DOUBT
        misses = [miss for miss in self._misses if wait_s > miss.bearable_s]
        return any(wait_s > miss.bearable_s + miss.unqueued_s - _unqueued_s(prediction) for miss in misses)


def _unqueued_s(prediction: Prediction) -> float:
    """The part of an age that is not spent in the queue."""
    return prediction.consumer.mapping.batch_window_s + prediction.rare_age_s
