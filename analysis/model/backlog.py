"""The backlog in closed form: messages as a fluid, served by a capacity that grows while they wait.

It takes any length of traffic at once, so it picks what is worth simulating and prices a month. It gives no age.

While a backlog stands, capacity grows in a straight line up to its ceiling. AWS does not say how fast it shrinks, so
the model assumes the worst: the moment the queue is empty, capacity falls to what the traffic then needs, or to its
floor. Traffic is constant within a step, so each step has a closed form and no result depends on a time grid.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.model.traffic import NEGLIGIBLE, Traffic
from experiment.arrays import Floats

SETTLE_S = 10  # how long a warm-up holds the baseline before the traffic
_MAX_CLIMB_S = 6 * 3600  # the longest climb to the baseline: half of the longest trial
_AT_ONCE_S, _TIGHT = 1, 0.9  # a ramp too short to explain a miss, and a share of the ceiling that can explain one


@dataclass(frozen=True)
class Scaler:
    """A mapping's capacity, in messages a second. `growth` is what it gains each second."""

    floor: float
    ceiling: float
    growth: float

    def grown(self, capacity: Floats, seconds: Floats) -> Floats:
        return np.minimum(self.ceiling, capacity + self.growth * seconds)

    def served(self, capacity: Floats, seconds: Floats) -> Floats:
        """The area under the capacity: a rectangle at its final height, less the triangle that it spent growing."""
        final = self.grown(capacity, seconds)
        return final * seconds - (final - capacity) ** 2 / (2 * self.growth)

    def time_to_clear(self, backlog: Floats, capacity: Floats, rate: Floats | float = 0) -> Floats:
        """The time to clear `backlog` while `rate` keeps arriving: a quadratic while capacity grows, then a line."""
        spare, max_spare = capacity - rate, self.ceiling - rate
        final_spare = np.sqrt(spare**2 + 2 * self.growth * backlog)
        owed = backlog + (self.ceiling - capacity) ** 2 / (2 * self.growth)
        at_ceiling = np.divide(owed, max_spare, out=np.full_like(owed, np.inf), where=max_spare > 0)
        return np.where(final_spare <= max_spare, (final_spare - spare) / self.growth, at_ceiling)

    def warm_up(self, rate: float, settle_s: float = SETTLE_S) -> list[tuple[float, float, float]]:
        """Profile segments that bring a new mapping to `rate`, at half its scaling rate so that no message waits."""
        climb_s = min(math.ceil(2 * max(0, min(rate, self.ceiling) - self.floor) / self.growth), _MAX_CLIMB_S)
        return [(climb_s, self.floor, rate), (settle_s, rate, rate)] if rate else []


class Backlog:
    """The backlog that the traffic builds under one scaler. Each array has an entry per step in which messages wait.

    A spell is a run of such steps: it lasts from an empty queue to the next.
    """

    def __init__(self, traffic: Traffic, scaler: Scaler, queued: Floats, capacity: Floats) -> None:
        self.traffic, self.scaler = traffic, scaler
        # A queue that cannot drain is modelled as if the traffic stopped, so that its figures stay finite.
        spare = scaler.ceiling - traffic.after
        self.drains = spare > NEGLIGIBLE or (spare > -NEGLIGIBLE and not queued[-1])
        rates = np.append(traffic.rates, traffic.after if self.drains else 0)
        busy = np.flatnonzero((queued > 0) | (rates > capacity + NEGLIGIBLE))
        self.start, self.rate = traffic.times[busy], rates[busy]
        self.queued, self.capacity = queued[busy], capacity[busy]  # as the step starts
        clearing = scaler.time_to_clear(self.queued, self.capacity, self.rate)
        self.seconds = np.minimum(np.append(traffic.seconds, np.inf)[busy], clearing)
        # The first step of each spell. Over a long step, even a negligible shortfall leaves a queue for the next.
        self.spells = np.flatnonzero((self.queued == 0) | (np.diff(busy, prepend=-2) > 1))

    @property
    def ramp_s(self) -> float | None:
        """The longest that capacity needs to catch up with the rate, or None if the ceiling is below the peak."""
        if self.scaler.ceiling < self.traffic.peak - NEGLIGIBLE:
            return None
        return float((self.rate - self.capacity).max(initial=0)) / self.scaler.growth

    @property
    def never_stands(self) -> bool:
        return self.ramp_s is not None and not round(self.ramp_s, 2) and not round(self.peak)

    @property
    def is_tight(self) -> bool:
        """Whether capacity reaches the peak at once, but with so little to spare that a chance queue lingers."""
        return (self.ramp_s or 0) < _AT_ONCE_S and self.traffic.peak > _TIGHT * self.scaler.ceiling

    @property
    def reaches_ceiling(self) -> bool:
        return bool(self.scaler.grown(self.capacity, self.seconds).max(initial=0) >= self.scaler.ceiling)

    @property
    def peak(self) -> float:
        """Within a step, the backlog is highest when capacity reaches the rate."""
        into = self._until_caught_up((self.rate - self.capacity) / self.scaler.growth)
        return float((self.queued + self.rate * into - self.scaler.served(self.capacity, into)).max(initial=0))

    @cached_property
    def waits(self) -> Floats:
        """Each step's longest wait, oldest first: that of the message served just as capacity reaches the rate."""
        served_by_then = (self.rate**2 - self.capacity**2) / (2 * self.scaler.growth)
        into = self._until_caught_up((served_by_then - self.queued) / np.maximum(self.rate, NEGLIGIBLE))
        return self.scaler.time_to_clear(self.queued + self.rate * into, self.capacity) - into

    @cached_property
    def spell_waits(self) -> Floats:
        return np.maximum.reduceat(self.waits, self.spells)

    @cached_property
    def spell_seconds(self) -> Floats:
        return np.add.reduceat(self.seconds, self.spells)

    @property
    def max_wait_s(self) -> float:
        return float(self.spell_waits.max(initial=0))

    @property
    def end_s(self) -> float:
        """When the traffic is over and the queue is empty."""
        return float((self.start + self.seconds).max(initial=self.traffic.duration))

    def _until_caught_up(self, seconds: Floats) -> Floats:
        return np.where(self.rate > self.scaler.ceiling, self.seconds, np.clip(seconds, 0, self.seconds))


def backlog_of(traffic: Traffic, scaler: Scaler, waiting: float = 0) -> Backlog:
    """The traffic's backlog. If `waiting` messages are there from the start, no baseline has warmed the mapping.

    Every step is first worked out as if it began with an empty queue. Only those that follow a backlog need a loop.
    """
    traffic = traffic.condensed
    ceiling, growth = scaler.ceiling, scaler.growth
    capacity = np.clip(np.append(0 if waiting else traffic.before, traffic.rates), scaler.floor, ceiling)
    left = traffic.rates * traffic.seconds - scaler.served(capacity[:-1], traffic.seconds)
    left[0] += waiting
    queued = np.zeros_like(capacity)  # like `capacity`, as each step starts, and then as the traffic ends
    queued[0], step = waiting, 0
    overflowing = np.flatnonzero(left > NEGLIGIBLE).tolist()
    steps = list(zip(traffic.seconds.tolist(), traffic.rates.tolist(), strict=True)) if overflowing else []
    for first in overflowing:
        if first < step:
            continue
        step, held, reached = first, queued.item(first), capacity.item(first)
        while step < len(steps):
            seconds, rate = steps[step]
            step += 1
            final = min(ceiling, reached + growth * seconds)
            held += (rate - final) * seconds + (final - reached) ** 2 / (2 * growth)
            if held <= NEGLIGIBLE:
                break
            queued[step], capacity[step], reached = held, final, final
    return Backlog(traffic, scaler, queued, capacity)
