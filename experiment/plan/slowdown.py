"""How much longer an invocation takes as more of them run at once."""

import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from experiment.errors import InputError
from experiment.plan.units import parse_count, parse_decimal

if TYPE_CHECKING:
    from experiment.arrays import Floats, Integers

MAX_POINTS = 50
_MAX_CONCURRENCY, MAX_FACTOR = 1_000_000, 1000
_FAR = 10**9  # beyond any concurrency
_POINT = re.compile(r"\s*([^=]+?)\s*=\s*([^=x\u00d7]+?)\s*[x\u00d7]\s*(?:[,;]|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Slowdown:
    """Straight lines join the points. An invocation that runs alone takes its stated time, unless a point says more.

    The last line goes on beyond the last point. To level off there would promise that a database which is overloaded
    delivers more again under a still greater load.
    """

    points: tuple[tuple[int, float], ...]  # a concurrency, and the factor on the function's time there

    @classmethod
    def parse(cls, text: str) -> "Slowdown":
        found: list[tuple[int, float]] = []
        at = 0
        while len(found) <= MAX_POINTS and (match := _POINT.match(text[: 40 * MAX_POINTS], at)):
            found.append((parse_count(match[1]), parse_decimal(match[2], signed=False)))
            at = match.end()
        if len(found) > MAX_POINTS:
            raise InputError(f"give at most {MAX_POINTS} points")
        if not found or text[at:].strip():
            raise InputError(
                f"{text[:60]!r} is not a list of concurrencies, each with how much longer an invocation takes there:"
                ' write it like "200=1x,400=2x,800=6x"'
            )
        found.sort()
        if not all(1 <= count <= _MAX_CONCURRENCY and 1 <= factor <= MAX_FACTOR for count, factor in found):
            raise InputError(
                f"each concurrency must be from 1 to {_MAX_CONCURRENCY:,}, and each factor from 1x to {MAX_FACTOR}x;"
                " give the function's shortest time as its duration"
            )
        for (count, factor), (higher, then) in pairwise(found):
            if count == higher:
                raise InputError(f"a concurrency of {count:,} is given twice")
            if then < factor:
                raise InputError(
                    f"the factor falls between a concurrency of {count:,} and {higher:,}; it may only rise"
                )
        return cls(tuple(found))

    def __str__(self) -> str:
        return ",".join(f"{count}={factor:.10g}x" for count, factor in self.points)

    @cached_property
    def line(self) -> tuple[tuple[int, float], ...]:
        """The points, extended back to a concurrency of 0."""
        first, factor = self.points[0]
        return ((0, factor), *self.points) if first == 1 else ((0, 1), (1, 1), *self.points)

    def at(self, concurrency: float) -> float:
        place = bisect_left(self.line, (concurrency,), 1, len(self.line) - 1)
        (low, before), (high, after) = self.line[place - 1 : place + 1]
        return before + (after - before) * (concurrency - low) / (high - low)

    def at_each(self, concurrencies: "Floats | Integers") -> "Floats":
        import numpy as np  # reading a plan does not need it

        counts = [*(count for count, _ in self.line), _FAR]
        return np.asarray(np.interp(concurrencies, counts, list(map(self.at, counts))))

    @property
    def worst(self) -> float:
        """The highest factor that is spelled out."""
        return self.points[-1][1]

    @cached_property
    def best(self) -> int | None:
        """The lowest concurrency that gives the most invocations a second, or None if more always gives more.

        That rate is c / at(c). It is monotonic between two points, and beyond the last it tends to 1 / slope.
        """
        count, factor = max(self.line, key=lambda point: round(point[0] / point[1], 9))
        slope = self.at(self.points[-1][0] + 1) - self.worst
        return count if count / factor * slope >= 1 or math.isclose(count * slope, factor) else None
