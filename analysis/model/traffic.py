"""Traffic as steps of constant rate."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from experiment.arrays import Floats
from experiment.plan.profile import Profile

NEGLIGIBLE = 1e-6  # messages, or messages a second: below this is rounding
_STAIR_S = 0.25  # a ramp becomes stairs of this length...
_MAX_STAIRS = 20_000  # ...or longer ones, if a profile's ramps would make more than this many
_MAX_STEPS = 30_000  # longer traffic is condensed...
_BLOCKS = 3000  # ...to this many steps, each at its mean rate...
_KEPT_STEPS = 1800  # ...except for this many steps on either side of its hardest moments


@dataclass(frozen=True, eq=False)
class Traffic:
    """`before` is the earlier rate, which has kept capacity warm. The rate `after` lasts while the backlog drains."""

    seconds: Floats
    rates: Floats
    before: float = 0
    after: float = 0

    @classmethod
    def of(cls, profile: Profile, *, before: float = 0, after: float = 0) -> "Traffic":
        seconds, start, end = np.array(profile.segments, dtype=float).T
        ramps = np.where(start == end, 0, seconds)
        stairs = np.maximum(1, np.ceil(ramps / max(_STAIR_S, ramps.sum() / _MAX_STAIRS))).astype(int)
        segment = np.repeat(np.arange(len(stairs)), stairs)
        middle = (np.arange(len(segment)) - (np.cumsum(stairs) - stairs)[segment] + 0.5) / stairs[segment]
        return cls((seconds / stairs)[segment], start[segment] + (end - start)[segment] * middle, before, after)

    @cached_property
    def times(self) -> Floats:
        """When each step starts, and then when the last ends."""
        return np.concatenate(([0], np.cumsum(self.seconds)))

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    @cached_property
    def peak(self) -> float:
        return float(self.rates.max())

    @cached_property
    def total(self) -> float:
        return float(self.sent[-1])

    @cached_property
    def sent(self) -> Floats:
        """The messages so far, at each of `times`."""
        return np.concatenate(([0], np.cumsum(self.seconds * self.rates)))

    def is_sparse(self, seconds: float) -> bool:
        """Whether messages ever arrive more than `seconds` apart."""
        return bool(((self.rates > 0) & (self.rates * seconds < 1)).any())

    def sent_by(self, times: Floats) -> Floats:
        return np.asarray(np.interp(times, self.times, self.sent))

    def between(self, start_s: float, end_s: float) -> "Traffic":
        """The part between two times, with capacity warm from what came just before."""
        first, last = np.searchsorted(self.times, start_s, side="right") - 1, np.searchsorted(self.times, end_s)
        edges = np.clip(self.times[first : last + 1], start_s, end_s)
        before = self.rates[np.searchsorted(self.times, start_s) - 1] if start_s else self.before
        return Traffic(np.diff(edges), self.rates[first:last], float(before))

    @cached_property
    def condensed(self) -> "Traffic":
        """The same messages in few enough steps to loop over. The hardest parts stay exact, as they decide an SLO."""
        count = len(self.rates)
        if count <= _MAX_STEPS:
            return self
        kept = np.zeros(count + 1, bool)
        kept[:: math.ceil(count / _BLOCKS)] = kept[-1] = True
        for step in self._hardest():
            kept[max(0, step - _KEPT_STEPS) : step + _KEPT_STEPS] = True
        edges = np.flatnonzero(kept)
        seconds = np.add.reduceat(self.seconds, edges[:-1])
        return replace(self, seconds=seconds, rates=np.add.reduceat(self.seconds * self.rates, edges[:-1]) / seconds)

    def _hardest(self) -> list[int]:
        """The steps with the highest rates and steepest rises, over one step and over many, and the roughest stretch.

        A rise of d to a rate r makes messages wait in proportion to d² / r.
        """
        found = []
        for span in (1, 8, 64, _KEPT_STEPS):
            means = (self.sent[span:] - self.sent[:-span]) / (self.times[span:] - self.times[:-span])
            waits = np.maximum(0, means[span:] - means[:-span]) ** 2 / np.maximum(means[span:], NEGLIGIBLE)
            found += [int(means.argmax()) + span // 2, int(waits.argmax()) + span]
            if span == 1:
                so_far = np.cumsum(waits)
                found.append(int((so_far[2 * _KEPT_STEPS :] - so_far[: -2 * _KEPT_STEPS]).argmax()) + _KEPT_STEPS)
        return found
