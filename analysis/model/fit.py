"""The behaviours that account for what was observed.

A trial's traffic is played through the engine under many guesses, which differential evolution moves towards the
trial's own timeline. Every guess that comes nearly as close as the best is plausible, and an interval spans them all.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.sample import WORK, Sample
from analysis.model.simulation import run_engine
from analysis.model.throughput import Throughput
from analysis.model.traffic import NEGLIGIBLE, Traffic
from analysis.result import Fitted
from experiment import limits
from experiment.arrays import Floats, Integers
from experiment.behaviours import SCALER_TICK_S

EMPTY = 0.05  # below this share of its peak, a backlog has not begun, or is over
_SCALES, _MAX_SCALE = 10**9, 10**4  # how many factors are tried on a poller's two rates, and the largest
_FULL = 0.99  # a batch counts as full from this share of the batch size
_RANDOM = 0.8  # if messages are overtaken by this share of their wait, the queue's order is taken to be random

# What is tried: a poller's throughput up to this ratio beyond its plain bounds, and these ramps, lags and steps.
_EPS_MARGIN, _RAMPS, _MAX_LAG_S, _STEPS_S = 1.6, (10, 1000), 60, (0, 60)
_SUDDEN_RAMP = 500  # pollers a minute. So fast a ramp looks like a step, and the wait for it like a lag.
_GUESSES, _ROUNDS, _ROAMING_ROUNDS = 10, 30, 8  # for each kind of poller and scaler
_FRESH, _JITTER = 0.1, 0.02  # the chance that a move starts afresh, and how far a roaming guess strays
_HOPELESS = 3  # times the least error. From a third of the rounds on, a kind that does no better is given up.
_PLAUSIBLE = 2  # times the least error. The true behaviours may be this far off by luck alone.
_UNSEEN = 0.2  # plausible values may reach this share of their span beyond the few guesses that found them
_RESOLUTION = 0.03  # a difference below this share of a figure means nothing
_MAX_SPAN, _MAX_LAG_SPAN_S = 2, 15  # no figure is given if its plausible values span more than this ratio or time
_SMOOTH_S = 3  # a rate of work is the mean over this long, or over an invocation if that is longer


def with_throughput(consumer: Consumer, eps: float, fill: float | None = None) -> Consumer:
    """The consumer with pollers that each deliver `eps` messages a second, in batches with a mean of `fill`.

    One figure cannot tell which of a poller's three limits differs from AWS's guide, so all of them are scaled.
    """

    def pollers(of: Consumer) -> Throughput:
        return Throughput(of.with_scaling(limits.MIN_POLLERS))

    if fill and not consumer.mapping.batch_window_s and fill < _FULL * pollers(consumer).fill:
        consumer = consumer.assuming(fill=max(1, round(fill)))
    behaviours, documented = consumer.behaviours, pollers(consumer).eps_per_unit
    slots = math.ceil(round(behaviours.slots * eps / documented, 6))

    def scaled(step: int) -> Consumer:
        factor = _MAX_SCALE ** (2 * step / _SCALES - 1)
        return consumer.assuming(slots=slots, polls=behaviours.polls * factor, bandwidth=behaviours.bandwidth * factor)

    return scaled(bisect_left(range(_SCALES), eps, key=lambda step: pollers(scaled(step)).eps_per_unit))


@lru_cache(maxsize=512)
def _with_pollers(consumer: Consumer, eps: float, by_slots: bool) -> Consumer:
    """The consumer with each poller held to about `eps`: by its slots alone, or by its rates with slots to spare."""
    behaviours, pollers = consumer.behaviours, Throughput(consumer.with_scaling(limits.MIN_POLLERS))
    if not by_slots:
        held = with_throughput(consumer, eps)
        return held.assuming(slots=max(held.behaviours.slots, behaviours.slots))
    slots = max(1, round(eps / pollers.eps_per_slot))
    factor = max(1, slots * pollers.eps_per_slot / pollers.intake)
    return consumer.assuming(slots=slots, polls=behaviours.polls * factor, bandwidth=behaviours.bandwidth * factor)


def refitted(consumer: Consumer, fitted: Fitted) -> Consumer:
    if fitted.eps_per_poller:
        consumer = _with_pollers(consumer, fitted.eps_per_poller, fitted.by_slots)
    disorder = math.inf if (fitted.randomness or 0) >= _RANDOM else fitted.disorder_s
    found = {"ramp": fitted.ramp, "scale_lag": fitted.lag_s, "scale_every": fitted.step_s, "disorder": disorder}
    return consumer.assuming(**{key: value for key, value in found.items() if value is not None})


@dataclass(frozen=True)
class Timeline:
    """A provisioned mapping, second by second from its first message."""

    consumer: Consumer
    arriving: tuple[int, ...]
    backlog: tuple[int, ...]
    processed: tuple[int, ...]
    pollers: tuple[int, ...]  # ProvisionedPollers in that minute; 0 if it is not known

    def error(self, guess: Fitted, step_at_s: float) -> float:
        """The root mean square of a guess's relative errors in the rate of work, the backlog and the most pollers."""
        seconds, sample = len(self.arriving), replace(self._sample, worst_s=step_at_s) if step_at_s else self._sample
        consumer = replace(refitted(self.consumer, guess), retention_s=seconds)  # so that the run ends soon after
        engine: Any = run_engine(consumer, sample, seed=0, unlucky=bool(step_at_s))
        ends = np.minimum(engine.sent + engine.ages, seconds).astype(int)
        apart = np.bincount(ends, minlength=seconds)[:seconds] / sample.share - self.processed
        most = engine.seconds["pollers"][np.flatnonzero(self.pollers)].max(initial=1)
        errors = [
            np.mean((self._smoothed(apart) / self._rates.clip(self._rates.max() / 4))[self._behind] ** 2),
            np.mean((apart.cumsum()[self._behind] / max(self.backlog)) ** 2),
            math.log(most / max(1, *self.pollers)) ** 2,
        ]
        return math.sqrt(sum(errors) / len(errors))

    @cached_property
    def eps_range(self) -> tuple[float, float]:
        """The throughputs per poller that are worth trying.

        The highest rate took no more than the most pollers, and a backlog's usual rate no fewer than the minimum.
        """
        pollers, rates = self.documented, self._rates
        most = max(self.pollers) if self.pollers[rates.argmax()] else pollers.max_units
        ends = rates.max() / most, np.median(rates[self._behind]) / pollers.min_units
        return min(ends) / _EPS_MARGIN, max(ends) * _EPS_MARGIN

    @cached_property
    def _behind(self) -> Integers:
        """The seconds in which work that was taken from a backlog ends."""
        seconds = np.flatnonzero(np.array(self.backlog) > EMPTY * max(self.backlog)) + round(self.documented.slot_s)
        return seconds.clip(max=len(self.backlog) - 1)

    @cached_property
    def _rates(self) -> Floats:
        return self._smoothed(np.array(self.processed, float)).clip(NEGLIGIBLE)

    @cached_property
    def documented(self) -> Throughput:
        return Throughput(self.consumer)

    def _smoothed(self, counts: Floats) -> Floats:
        width = max(_SMOOTH_S, round(self.documented.slot_s))
        return np.convolve(counts, np.ones(width) / width)[: len(counts)]

    @cached_property
    def _sample(self) -> Sample:
        seconds, waiting = len(self.arriving), self.consumer.workload.backlog
        traffic = Traffic(np.ones(seconds), np.array(self.arriving, float))
        share = min(1, max(WORK / 2 / (traffic.total + waiting), 1 / self.documented.min_units))
        return Sample(0, traffic, waiting, np.arange(seconds), WORK, 0, seconds, share=share)


class Fit(NamedTuple):
    known: Fitted  # only the figures that the timeline pins down
    likeliest: Fitted  # every figure of the best guess, for further guessing


@lru_cache(maxsize=8)
def fit(timeline: Timeline) -> Fit:
    guesses = _evolved(timeline)
    least, best = min(guesses, key=lambda guess: guess[0])
    plausible = [guess for error, guess in guesses if error <= _plausible(least)]
    eps, ramps, lags_s, steps_s = np.array([[g.eps_per_poller, g.ramp, g.lag_s or 0, g.step_s] for g in plausible]).T
    intervals = {}
    for name, values, tried in (
        ("eps_per_poller", eps, timeline.eps_range),
        ("ramp", ramps, (_RAMPS[0], _SUDDEN_RAMP)),
    ):
        low, high = values.min(), values.max()
        beyond = (1 + _RESOLUTION) * (high / low) ** _UNSEEN
        if high <= _MAX_SPAN * low and tried[0] < low / beyond and high * beyond < tried[1]:
            intervals[name] = round(low / beyond, 3), round(high * beyond, 3)
    # The wait for a step is a matter of when the spike came, and hides any lag. A timeline tells a lag to the second.
    if "ramp" in intervals and not steps_s.any() and np.ptp(lags_s) <= _MAX_LAG_SPAN_S:
        intervals["lag_s"] = max(0, math.floor(lags_s.min() - 0.5)), math.ceil(lags_s.max() + 0.5)
    figures = {name: round(getattr(best, name), 3) for name in intervals}
    step_s = best.step_s if "ramp" in intervals and not np.ptp(steps_s) else None
    return Fit(Fitted(**figures, intervals=intervals, by_slots=best.by_slots, step_s=step_s), best)


def _plausible(least: float) -> float:
    return _PLAUSIBLE * max(least, _RESOLUTION / 2)


def _evolved(timeline: Timeline) -> list[tuple[float, Fitted]]:
    """Every guess, with its error. Guesses first move only to do better, and then roam over all that is plausible."""
    draws, guesses, kinds = np.random.default_rng(0), [], list(product(_STEPS_S, (True, False)))
    points = draws.random((len(kinds), _GUESSES, 3))
    points[:, 0] = [_first_guess(timeline, step_s) for step_s, _ in kinds]
    errors = np.full(points.shape[:2], np.inf)
    for done, ((step_s, by_slots), own, own_errors) in product(range(_ROUNDS), zip(kinds, points, errors, strict=True)):
        roams = done >= _ROUNDS - _ROAMING_ROUNDS
        if done >= _ROUNDS // 3 and own_errors.min() > _HOPELESS * errors.min():
            continue
        for at, point in enumerate(own):
            best, (one, other) = own_errors.argmin(), own[draws.choice(_GUESSES, 2, replace=False)]
            moved = (point if roams else own[best]) + draws.uniform(0.5, 1.5 if roams else 1) * (one - other)
            moved = np.where(draws.random(3) < _FRESH, draws.random(3), moved + draws.normal(0, _JITTER, 3) * roams)
            moved = np.where((draws.random(3) < 0.5) | (np.arange(3) == done % 3), 1 - abs(1 - moved % 2), point)
            moved = moved if done else point
            guess = _guess(timeline, moved, step_s, by_slots)
            guesses.append((error := timeline.error(guess, step_s * moved[2]), guess))
            if error <= max(own_errors[at], _plausible(errors.min()) if roams and at != best else 0):
                own[at], own_errors[at] = moved, error
    return guesses


def _first_guess(timeline: Timeline, step_s: float) -> Floats:
    """A starting point: a smooth scaler added its pollers while the backlog stood, and a stepping one at its peak."""
    backlog, (low, high) = np.array(timeline.backlog), np.log(timeline.eps_range)
    added = max(timeline.pollers) - timeline.documented.min_units
    ramp = 60 * max(1, added) / (step_s or np.count_nonzero(backlog > EMPTY * backlog.max()))
    inset = math.log(_EPS_MARGIN) / (high - low)
    when = (backlog.argmax() / step_s) % 1 if step_s else 0
    return np.array([1 - inset if step_s else inset, np.interp(math.log(ramp), np.log(_RAMPS), (0, 1)), when])


def _guess(timeline: Timeline, point: Floats, step_s: float, by_slots: bool) -> Fitted:
    """A point of the unit cube stands for a poller's throughput, the ramp, and when the scaler reacts."""
    (low, high), eps_per_slot = timeline.eps_range, timeline.documented.eps_per_slot
    eps = math.exp(round(math.log(low * (high / low) ** point[0]), 2))
    eps = max(1, round(eps / eps_per_slot)) * eps_per_slot if by_slots else eps
    ramp, lag_s = _RAMPS[0] * (_RAMPS[1] / _RAMPS[0]) ** point[1], _MAX_LAG_S * point[2] ** 2 + SCALER_TICK_S
    lag_s = timeline.consumer.behaviours.scale_lag if step_s else lag_s
    return Fitted(eps_per_poller=eps, ramp=ramp, lag_s=lag_s, step_s=step_s, by_slots=by_slots)
