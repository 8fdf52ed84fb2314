"""How a duration or a size varies: not at all, evenly over a range, or through given percentiles.

Between two percentiles, the logarithm of the value is a straight line in the standard normal quantile, and the outer
lines run on into the tails. So two percentiles give a lognormal, and more are each met exactly. A bound moves the
values beyond it onto itself, which leaves the percentiles where they are.
"""

import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import NormalDist
from typing import ClassVar, NamedTuple, Self

from experiment import limits
from experiment.body import NUMBER_DIGITS
from experiment.errors import InputError
from experiment.plan import units

RARE = 1e-6  # the share of an uncut tail that lies beyond its `high`
MAX_PERCENTILES = 12

_NORMAL = NormalDist()
_MAX_SIGMA = 20  # beyond it, two percentiles are in effect a step, and moments overflow
_NAME = r"(?:max|p\s?\d{1,3}(?:\.\d{1,4})?)"


class Piece(NamedTuple):
    """Up to the standard normal quantile `end`, the value is exp(mu + sigma * quantile)."""

    end: float
    mu: float
    sigma: float


@dataclass(frozen=True)
class Distribution:
    """A distribution through percentiles or, without any, a uniform one. Equal bounds make a fixed value."""

    low: float
    limit: float  # no value is higher; infinite for an uncut tail
    percentiles: tuple[tuple[float, float], ...] = ()  # like (99, 1.4), rising

    natural_bounds: ClassVar[tuple[float, float]]  # the bounds when percentiles are given without `max=`
    example: ClassVar[str]

    @staticmethod
    def read(text: str) -> float:
        raise NotImplementedError

    @staticmethod
    def spell(value: float, /) -> str:
        raise NotImplementedError

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.search(_NAME, text.lower()):
            return cls._parse_percentiles(text.strip().lower())
        first, dots, last = text.partition("..")
        even = cls(cls.read(first), cls.read(last if dots else first))
        if even.low > even.limit:
            raise InputError(f"{text!r} runs backwards: put the smaller value first")
        return even

    @classmethod
    def _parse_percentiles(cls, text: str) -> Self:
        before, *parts = re.split(rf"({_NAME})\s*[=:]", text, maxsplit=MAX_PERCENTILES + 2)
        names = [100.0 if name == "max" else float(name[1:]) for name in parts[::2]]
        points = [name for name in names if name != 100]
        if before or not 2 <= len(points) <= MAX_PERCENTILES:
            raise InputError(f'{text[:40]!r} needs 2 to {MAX_PERCENTILES} percentiles: write it like "{cls.example}"')
        if len(set(names)) < len(names) or not all(0 < point < 100 for point in points):
            raise InputError(f"{text[:40]!r}: give each percentile once, above p0 and below p100")
        values = dict(sorted(zip(names, [cls.read(part.strip().rstrip(",;")) for part in parts[1::2]], strict=True)))
        if min(values.values()) <= 0 or list(values.values()) != sorted(values.values()):
            raise InputError(f"{text[:40]!r}: each percentile must be above zero and no less than the one below it")
        low, limit = cls.natural_bounds
        limit = values.pop(100, limit)
        found = cls(low, limit, tuple(values.items()))
        if any(piece.sigma > _MAX_SIGMA for piece in found.pieces):
            raise InputError(f"{text[:40]!r} rises too steeply: give percentiles that are further apart")
        return found

    @property
    def fixed(self) -> bool:
        return self.low == self.limit

    @property
    def uncut(self) -> bool:
        return self.limit == math.inf

    @cached_property
    def high(self) -> float:
        """The highest value to plan for: the limit, or what all but a `RARE` share stay under."""
        return max(self.quantile(1 - RARE), self.percentiles[-1][1]) if self.percentiles else self.limit

    @property
    def named(self) -> list[float]:
        """The values that its text spells out, rising."""
        if not self.percentiles:
            return [self.low, self.limit]
        cut = [] if self.limit == self.natural_bounds[1] else [self.limit]
        return [value for _, value in self.percentiles] + cut

    @cached_property
    def pieces(self) -> list[Piece]:
        knots = [(_NORMAL.inv_cdf(percentile / 100), math.log(value)) for percentile, value in self.percentiles]
        pieces = []
        for (z0, y0), (z1, y1) in pairwise(knots):
            sigma = (y1 - y0) / (z1 - z0)
            pieces.append(Piece(z1 if z1 < knots[-1][0] else math.inf, y0 - sigma * z0, sigma))
        return pieces

    def quantile(self, share: float) -> float:
        """The value that this share of the draws stay under. With percentiles, the share is above 0 and below 1."""
        if not self.percentiles:
            return self.low + share * (self.limit - self.low)
        z = _NORMAL.inv_cdf(share)
        _, mu, sigma = self.pieces[bisect_left(self.pieces, (z,))]
        return min(max(math.exp(mu + sigma * z), self.low), self.limit)

    def share_above(self, value: float) -> float:
        if not self.low <= value < self.limit:
            return float(value < self.low)
        if not self.percentiles:
            return (self.limit - value) / (self.limit - self.low)
        return _NORMAL.cdf(-self._z_of(value))

    @cached_property
    def mean(self) -> float:
        return self._moment(1) if self.percentiles else (self.low + self.limit) / 2

    @cached_property
    def variance(self) -> float:
        return max(0, self._moment(2) - self.mean**2) if self.percentiles else (self.limit - self.low) ** 2 / 12

    def _z_of(self, value: float) -> float:
        """The highest standard normal quantile at which the pieces give no more than this value."""
        if value in (0, math.inf):
            return math.inf if value else -math.inf
        start, y = -math.inf, math.log(value)
        for end, mu, sigma in self.pieces:
            if (mu + sigma * end if sigma else mu) > y:
                return max(start, (y - mu) / sigma) if sigma else start
            start = end
        return math.inf

    def _moment(self, power: int) -> float:
        """From a to b, exp(m + s z) times the normal density integrates to exp(m + s^2/2) (Phi(b-s) - Phi(a-s))."""
        start, stop = self._z_of(self.low), self._z_of(self.limit)
        total = self.low**power * _below(start) + (0 if self.uncut else self.limit**power * _below(-stop))
        for end, mu, sigma in self.pieces:
            end, shift = min(end, stop), power * sigma
            if end > start:
                if (mass := _below(end - shift) - _below(start - shift)) > 0:
                    total += math.exp(min(700, power * mu + shift**2 / 2 + math.log(mass)))
                start = end
        return total

    def __str__(self) -> str:
        values = [self.spell(value) for value in self.named]
        if not self.percentiles:
            return "..".join(dict.fromkeys(values))
        names = [*(f"p{percentile:.9g}" for percentile, _ in self.percentiles), "max"]
        return ",".join(f"{name}={value}" for name, value in zip(names, values, strict=False))


def _below(z: float) -> float:
    """The standard normal distribution function, exact far into its lower tail."""
    return math.erfc(-z / math.sqrt(2)) / 2


class Durations(Distribution):
    """Seconds."""

    natural_bounds = (0, math.inf)
    example = "p50=180ms,p99=1.4s"
    read = staticmethod(units.parse_duration)
    spell = staticmethod(units.format_duration)

    def times(self, factor: float) -> "Durations":
        percentiles = tuple((percentile, factor * value) for percentile, value in self.percentiles)
        return Durations(factor * self.low, factor * self.limit, percentiles)


class Sizes(Distribution):
    """Sizes in bytes. A tail ends at SQS's limit, and every body is long enough to hold its message number."""

    natural_bounds = (NUMBER_DIGITS, limits.MAX_MESSAGE_BYTES)
    example = "p50=3KB,p99=40KB"
    read = staticmethod(units.parse_size)

    @staticmethod
    def spell(value: float) -> str:
        return units.format_size(round(value))


@dataclass(frozen=True)
class ListedSizes(Sizes):
    """The sizes of real bodies. Only the bounds and moments are meaningful: each message's size is that of its body."""

    moments: tuple[float, float] = (0, 0)

    @cached_property
    def mean(self) -> float:
        return self.moments[0]

    @cached_property
    def variance(self) -> float:
        return self.moments[1]
