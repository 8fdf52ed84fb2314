"""The settings that a workload allows, from the cheapest up, and how the traffic fares under each."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction, lowest_that_passes
from analysis.model.sample import WORK
from analysis.model.throughput import Limit
from analysis.result import Setting
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.result import Option
from analysis.sizing.scenario import Scenario
from analysis.sizing.trials import deciding
from experiment import limits

_LOW_MINIMUMS = (1, 3, 9, 27, 81)  # low minimums to probe, as places in the ranking
# The fields of `Option` that come from a simulation.
_SIMULATED = ("age_s", "age_random_s", "peak_backlog", "max_wait_s", "drain_s", "outlives_retention")
_TIE_S = 1e-6  # sets apart minimums that have the same wait
# One run's age is usually within this share of the cautious age, and so many more pollers usually make that up.
_ROOM, _STEPS_UP = 0.93, 3
_FAR = 2  # an age of this many times the SLO's limit is a miss that further runs would not change
_LOWER_MAXIMUM = 0.8  # each maximum that is tried is this share of the one before


class RankedSettings:
    """Settings by their place: 0 is default mode, and then comes each MinimumPollers in turn.

    Each costs more than the one before, and is simulated when first asked for.
    """

    def __init__(self, scenario: Scenario, on_try: Callable[[], object] = lambda: None) -> None:
        """`on_try` is called the first time that each setting is asked for."""
        self.scenario, self._on_try = scenario, on_try
        by_cap = limits.MAX_POLLERS_LIMIT if scenario.cap is None else scenario.cap // scenario.slots
        self._most_pollers = min(by_cap, scenario.provisioned.best_units or by_cap)
        self._tried: dict[int, Prediction] = {}
        self._unsimulated: dict[int, Prediction] = {}
        self._usd: dict[int, float] = {}

    def __len__(self) -> int:
        return 1 + len(range(limits.MIN_POLLERS, min(self._most_pollers, limits.MIN_POLLERS_LIMIT) + 1))

    def __getitem__(self, place: int) -> Prediction:
        place = range(len(self))[place]
        if place not in self._tried:
            self._on_try()
            self._tried[place] = self._unthrottled(self.scenario.predict(self.consumer(place)))
        return self._tried[place]

    def unsimulated(self, place: int) -> Prediction:
        """A prediction of which only the closed forms are wanted. It does not count as a setting that was tried."""
        if place not in self._unsimulated:
            self._unsimulated[place] = Prediction(self.consumer(place), self.scenario.traffic, self.scenario.slo)
        return self._unsimulated[place]

    def usd(self, place: int) -> float:
        """A month's likely total."""
        if place not in self._usd:
            self._usd[place] = monthly_cost(self.scenario, self.unsimulated(place)).likely
        return self._usd[place]

    @property
    def simulated(self) -> list[Prediction]:
        """The settings that were tried, and that no closed form ruled out."""
        limit_s = self.scenario.slo.seconds if self.scenario.slo else math.inf
        return [one for one in list(self._tried.values()) if one.backlog.drains and one.rare_age_s < limit_s]

    @property
    def places(self) -> range:
        """The places to search, without default mode if the user gave a FIFO queue a batching that it refuses."""
        asked, allowed = (one.mapping.resolved() for one in (self.scenario.consumer, self.consumer(0)))
        return range(any(asked[key] != allowed[key] for key in self.scenario.fixed), len(self))

    def put(self, prediction: Prediction) -> None:
        """Stores the prediction in place of the one with the same minimum."""
        self._tried[place_of(prediction.consumer)] = prediction

    def consumer(self, place: int) -> Consumer:
        """The consumer at that place. A function that slows under load is held where it delivers most."""
        consumer = self.scenario.consumer
        if place:
            minimum = limits.MIN_POLLERS + place - 1
            return consumer.with_scaling(minimum, max(minimum, self._max_pollers(minimum)))
        cap = min(filter(None, (self.scenario.cap, self.scenario.default.best_units)), default=None)
        if cap is None or cap >= consumer.default_mode_ceiling:
            return consumer.with_scaling()
        cap = min(cap, consumer.reserved_concurrency or cap, limits.MAX_CONCURRENCY_LIMIT)  # or it could be throttled
        return consumer.with_scaling(max_concurrency=max(cap, limits.MIN_CONCURRENCY_CAP))

    def first(
        self, goal: Goal = Goal.UNTHROTTLED, among: range | None = None, *, at_a_glance: bool = False
    ) -> Prediction | None:
        """The first setting in `among` to reach the goal, found by bisecting below the first probe that may reach it.

        `at_a_glance` judges each setting by one run, and so may return a setting that more runs would show to miss.
        """
        among = range(len(self)) if among is None else among
        low = among.start
        for probe in sorted({min(place, among[-1]) for place in self._probes() if place >= low} if among else ()):
            places = range(low, probe + 1)
            if not at_a_glance and (found := lowest_that_passes(places, self.__getitem__, goal)) is not None:
                return self[found]
            if at_a_glance and self[probe].may_reach(goal):
                return self[places[bisect_left(places, True, key=lambda place: self[place].may_reach(goal))]]
            if probe <= 1 and (held := self._with_fewer_cold_starts(probe, goal)):
                return held
            low = probe + 1
        return None

    def enough(self, among: range) -> Prediction | None:
        """A setting in `among` that passes, at most a few percent above the lowest. It takes far fewer runs.

        On long traffic, where all the runs take seconds, a setting passes if a single run has room to spare.
        """
        slo, found = self.scenario.slo, self.first(among=among, at_a_glance=True)
        if not (found and slo):
            return found and self.first(among=among)
        start = place_of(found.consumer)
        for place in range(start, min(among.stop, start + _STEPS_UP * (1 + start // 50))):
            if found.glance.age_s < _ROOM * slo.seconds and (self.scenario.is_long or found.reaches(Goal.UNTHROTTLED)):
                return found
            found = self[min(place + 1, among[-1])]
        return self.first(among=range(start, among.stop))

    def first_never_behind(self) -> Prediction | None:
        """The cheapest setting under which no backlog ever stands, by the closed form."""

        def keeps_up(place: int) -> bool:
            return self.scenario.predict(self.consumer(place)).backlog.never_stands

        place = 0 if keeps_up(0) else bisect_left(range(len(self)), True, lo=1, key=keeps_up)
        return self[place] if place < len(self) else None

    def probed(self) -> Iterator[Prediction]:
        """The settings that are probed first. If none of them passes, no setting will."""
        return (self[place] for place in self._probes())

    def any_passing(self) -> Prediction | None:
        return next((one for one in self.probed() if one.reaches(Goal.UNTHROTTLED)), None)

    def _probes(self) -> list[int]:
        """The places of default mode, of the minimum that covers the peak, and of the highest minimum.

        More pollers gather thinner batches for longer, and cause more cold starts. So with a batching window or a slow
        cold start, low minimums are probed too: they may pass where the others fail.
        """
        consumer = self.scenario.consumer
        low = _LOW_MINIMUMS if consumer.mapping.batch_window_s else (1,) if consumer.workload.init else ()
        covering = max(1, self.scenario.pollers_at_peak - limits.MIN_POLLERS + 1)
        return sorted({min(place, len(self) - 1) for place in (0, *low, covering, len(self))})

    def _with_fewer_cold_starts(self, place: int, goal: Goal) -> Prediction | None:
        """A late cold start can outlast the wait for a warm execution environment, so a lower maximum may pass."""
        roomy, slo = self[place], self.scenario.slo
        if not (slo and roomy.consumer.workload.init > roomy.throughput.slot_s):
            return None
        consumer, throughput = roomy.consumer, roomy.throughput
        least = max(limits.MIN_CONCURRENCY_CAP, throughput.units_for(self.scenario.traffic.before))
        most = min(throughput.max_units, roomy.cautious.first.peak_concurrency // (self.scenario.slots if place else 1))
        best_s = math.inf
        while (most := min(math.floor(most * _LOWER_MAXIMUM), limits.MAX_CONCURRENCY_LIMIT)) >= least:
            held = self.scenario.predict(consumer.with_mapping(**{"max_pollers" if place else "max_concurrency": most}))
            if held.reaches(goal):
                return held
            if (age_s := held.glance.age_s) > best_s:
                break
            best_s = age_s
        return None

    def _max_pollers(self, minimum: int) -> int:
        """The MaximumPollers for a minimum: twice what the peak needs, which clears the backlog of any ramp.

        The maximum also allows for a backlog at the start, which is gone when the area under the capacity equals it.
        """
        consumer, pollers = self.scenario.consumer, self.scenario.provisioned
        needed = 2 * self.scenario.pollers_at_peak
        if waiting := consumer.workload.backlog:
            needed += math.ceil(
                math.sqrt(minimum**2 + 2 * consumer.behaviours.ramp / 60 * waiting / pollers.eps_per_unit)
            )
        usable = min(pollers.outer_limits[limit] for limit in (Limit.IN_FLIGHT, Limit.ACCOUNT, Limit.INVOCATION_RATE))
        usable_pollers = math.floor(round(usable / pollers.eps_per_unit, 6))
        return min(needed, usable_pollers, self._most_pollers, limits.MAX_POLLERS_LIMIT)

    def _unthrottled(self, prediction: Prediction) -> Prediction:
        """Lowers the mapping's maximum if it would scale into the function's concurrency limit, which it cannot see."""
        consumer, limit = prediction.consumer, prediction.consumer.concurrency_limit
        if consumer.max_concurrency <= limit:
            return prediction
        if pollers := consumer.mapping.poller_range:
            held = consumer.with_mapping(max_pollers=max(pollers[0], limit // self.scenario.slots))
        else:
            held = consumer.with_mapping(
                max_concurrency=max(limits.MIN_CONCURRENCY_CAP, min(limit, limits.MAX_CONCURRENCY_LIMIT))
            )
        return self.scenario.predict(held) if prediction.takes_all_concurrency else prediction

    def options(self, shown: Sequence[Option], *, every_minimum: bool) -> list[Option]:
        """The `shown` options by cost or, with `every_minimum`, an option for every place.

        Figures that were not simulated are interpolated against the closed form's longest wait, with which the ages and
        the backlog rise nearly in step.
        """
        known = {place_of(option.consumer): option for option in shown}
        if not every_minimum:
            return [known[place] for place in sorted(known)]
        figures = {place: [getattr(option, name) or 0 for name in _SIMULATED] for place, option in known.items()}
        # The minimum below the first that passes is simulated too, so that interpolation does not pass it by mistake.
        passing = min((place for place, option in known.items() if option.meets_slo), default=0)
        if passing > 1 and passing - 1 not in known:
            figures[passing - 1] = _figures(self[passing - 1])
        below = {place - 1 for place, option in known.items() if place > 1 and option.meets_slo}
        for place in {*below, min(1, len(self) - 1), len(self) - 1} - figures.keys():
            figures[place] = _figures(self[place], roughly=is_far_miss(self[place]) or self.scenario.is_long)
        scenario, places, every = self.scenario, sorted(figures), np.arange(len(self))
        predictions = [self._tried.get(place) or self.unsimulated(place) for place in range(len(self))]
        waits = np.minimum([math.inf, *(one.backlog.max_wait_s for one in predictions[1:])], limits.MAX_RETENTION_S)
        along = every * _TIE_S - np.minimum.accumulate(waits)
        columns = np.array([figures[place] for place in places], float).T
        lines = np.array([np.interp(along, along[places], column) for column in columns]).T
        return [
            known.get(place) or _option(scenario, predictions[place], line)
            for place, line in enumerate(np.where(np.isnan(lines), np.inf, lines).tolist())
        ]


def place_of(consumer: Consumer) -> int:
    pollers = consumer.mapping.poller_range
    return pollers[0] - limits.MIN_POLLERS + 1 if pollers else 0


def _is_large(prediction: Prediction) -> bool:
    """Whether runs take so long that a figure which decides nothing is taken from a single run."""
    return prediction.longest_wait.sample.scaled_work > WORK / 2


def is_far_miss(prediction: Prediction) -> bool:
    slo = prediction.slo
    return bool(slo and prediction.glance.age_s > _FAR * slo.seconds and _is_large(prediction))


def cautious_age_s(prediction: Prediction, *, roughly: bool) -> float:
    return max(prediction.glance.age_s, prediction.rare_age_s) if roughly else prediction.cautious_age_s


def _figures(prediction: Prediction, *, roughly: bool = False) -> list[float]:
    """The prediction's simulated figures, in the order of `_SIMULATED`."""
    run = prediction.longest_wait
    age_s = prediction.first_run(Goal.LIKELY).age_s if roughly else prediction.age_s
    backlog = run.peak_backlog if run.drain_s or not prediction.backlog.never_stands else 0
    cautious_s = max(age_s, cautious_age_s(prediction, roughly=roughly))
    return [age_s, cautious_s, backlog, run.max_wait_s, run.drain_s, prediction.expires]


def aside(scenario: Scenario, prediction: Prediction) -> Option:
    """An option that is only shown, and that no answer rests on. On long traffic, its ages are those of one run."""
    if not scenario.is_long:
        return option_of(scenario, prediction)
    return _option(scenario, prediction, _figures(prediction, roughly=True))


def option_of(scenario: Scenario, prediction: Prediction, *, exactly: bool = False) -> Option:
    """Unless `exactly`, large traffic that misses the SLO by far gets its cautious age from one run."""
    if exactly or not is_far_miss(prediction):
        return _option(scenario, prediction, _figures(prediction))
    age_s, cautious_s, *others = _figures(prediction, roughly=True)
    if prediction.slo and age_s < prediction.slo.seconds * _FAR:
        age_s = prediction.age_s
    return _option(scenario, prediction, [age_s, max(age_s, cautious_s), *others])


def _option(scenario: Scenario, prediction: Prediction, figures: Sequence[float]) -> Option:
    age_s, cautious_s, peak_backlog, max_wait_s, drain_s, expires = figures
    backlog, slo, loses = prediction.backlog, scenario.slo, bool(expires)
    cost, tried = monthly_cost(scenario, prediction), deciding(scenario.tried, prediction.consumer.mapping)
    if slo and tried:
        age_s, cautious_s = (one if (one < slo.seconds) == tried.met else tried.age_s for one in (age_s, cautious_s))
        age_s = min(age_s, cautious_s)
    return Option(
        **dict(Setting.of(prediction.consumer.mapping)),
        ceiling_eps=round(backlog.scaler.ceiling, 2),
        ceiling_limit=binding_limit(prediction, scenario.cap),
        ramp_s=None if backlog.ramp_s is None else round(backlog.ramp_s, 2),
        peak_backlog=round(peak_backlog),
        max_wait_s=round(max_wait_s, 2),
        drain_s=round(drain_s, 2) if backlog.drains else None,
        outlives_retention=loses,
        age_s=round(age_s, 2),
        age_random_s=round(cautious_s, 2),
        meets_slo=(not loses and cautious_s < slo.seconds) if slo else None,
        meets_slo_oldest_first=(not loses and age_s < slo.seconds) if slo else None,
        floor_usd_month=cost.poller_floor,
        usd_month=cost,
        consumer=prediction.consumer,
    )


def binding_limit(prediction: Prediction, cap: int | None = None) -> Limit:
    """The limit that sets the throughput's ceiling.

    MaximumPollers is chosen to fit within the other limits, so a limit that one more poller would exceed is named
    instead.
    """
    consumer, rates = prediction.consumer, prediction.throughput.ceilings
    if pollers := consumer.mapping.poller_range:
        one_more = pollers[1] + 1
        if cap and one_more * consumer.behaviours.slots > cap >= consumer.max_concurrency:
            rates[Limit.CAP] = rates[Limit.POLLERS]
        rates[Limit.POLLERS] = one_more * prediction.throughput.eps_per_unit
    elif consumer.mapping.max_concurrency == consumer.concurrency_limit != cap:
        del rates[Limit.CAP]
    return min(rates, key=rates.__getitem__)
