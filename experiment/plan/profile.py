"""A load profile: messages a second as a pure function of elapsed time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

MAX_RATE = 1e9  # messages a second, in any traffic that is read


class Segment(NamedTuple):
    """The rate moves in a straight line from `start_rate` to `end_rate`."""

    seconds: float
    start_rate: float
    end_rate: float


class Profile:
    def __init__(self, segments: Iterable[tuple[float, float, float]]) -> None:
        self.segments = tuple(Segment(*segment) for segment in segments if segment[0] > 0)
        # The time and the messages due at each segment's start, and then at the profile's end.
        self.times = [0.0, *accumulate(s.seconds for s in self.segments)]
        self.dues = [0.0, *accumulate(s.seconds * (s.start_rate + s.end_rate) / 2 for s in self.segments)]

    @classmethod
    def hold(cls, rate: float, seconds: float) -> "Profile":
        return cls([(seconds, rate, rate)])

    @property
    def duration(self) -> float:
        return self.times[-1]

    @property
    def total(self) -> int:
        return self.count(self.duration)

    @property
    def peak(self) -> float:
        return max((max(s.start_rate, s.end_rate) for s in self.segments), default=0.0)

    def rate(self, elapsed: float) -> float:
        if not 0 <= elapsed < self.duration:
            return 0.0
        index = bisect_right(self.times, elapsed) - 1
        seconds, start, end = self.segments[index]
        return start + (end - start) * (elapsed - self.times[index]) / seconds

    def due(self, elapsed: float) -> float:
        """The integral of the rate up to `elapsed`."""
        if not 0 < elapsed < self.duration:
            return 0.0 if elapsed <= 0 else self.dues[-1]
        index = bisect_right(self.times, elapsed) - 1
        seconds, start, end = self.segments[index]
        into = elapsed - self.times[index]
        return self.dues[index] + into * (start + (end - start) * into / seconds / 2)

    def count(self, elapsed: float) -> int:
        """Whole messages due by `elapsed`. The margin keeps 0.29 x 100 from flooring to 28."""
        return math.floor(self.due(elapsed) + 1e-6)

    def until(self, elapsed: float) -> "Profile":
        """The profile's first `elapsed` seconds."""
        if elapsed >= self.duration:
            return self
        index = bisect_right(self.times, elapsed) - 1
        last = (elapsed - self.times[index], self.segments[index].start_rate, self.rate(elapsed))
        return Profile([*self.segments[:index], last])

    def time_of(self, number: int) -> float:
        """When message `number` (from 0) falls due: the moment at which `count` passes it."""
        wanted = min(number + 1, self.dues[-1])
        index = max(bisect_left(self.dues, wanted - 1e-6), 1) - 1
        seconds, start, end = self.segments[index]
        left = wanted - self.dues[index]
        # start * t + slope * t^2 / 2 = left, solved in the form that stays exact as the slope goes to zero.
        root = math.sqrt(max(0.0, start * start + 2 * (end - start) / seconds * left))
        return self.times[index] + min(seconds, 2 * left / (start + root))
