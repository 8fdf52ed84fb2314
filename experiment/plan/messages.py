"""Each message's size and group, from its number alone, so that all senders agree and a retry is identical."""

import re
from dataclasses import dataclass
from functools import lru_cache

from experiment.errors import InputError
from experiment.plan.distribution import Sizes
from experiment.plan.units import format_share, parse_count, parse_share

_CYCLE = 4096
_GOLDEN_STEP = 2531  # the odd number nearest to 0.618 of the cycle


@dataclass(frozen=True)
class HotGroups:
    """`count` of a FIFO queue's message groups together carry `share` of its messages."""

    count: int
    share: float

    @classmethod
    def parse(cls, text: str) -> "HotGroups":
        if match := re.fullmatch(r"([^=]+)=([^=]+)", text):
            hot = cls(parse_count(match[1]), parse_share(match[2]))
            if hot.count and 0 < hot.share < 1:
                return hot
        raise InputError(
            f'{text[:40]!r} is not a count of groups and their share of the messages, under 100%: write it like "3=50%"'
        )

    def __str__(self) -> str:
        return f"{self.count}={format_share(self.share)}"


@lru_cache(maxsize=64)
def size_cycle(sizes: Sizes) -> tuple[int, ...]:
    """A cycle of evenly spaced quantiles, each once. Message n takes the size at n modulo the cycle's length.

    Steps of the golden ratio cover them evenly, so that a few hundred messages already follow the distribution.
    Triangular numbers shuffle each run of 256 steps, so that large messages also fall together, as they do by chance.
    """
    if sizes.fixed:
        return (round(sizes.low),)
    steps = (first + place * (place + 1) // 2 % 256 for first in range(0, _CYCLE, 256) for place in range(256))
    return tuple(round(sizes.quantile((step * _GOLDEN_STEP % _CYCLE + 0.5) / _CYCLE)) for step in steps)


def group_of(number: int, groups: int, hot: HotGroups | None = None) -> int:
    """A message's group. The first groups are hot, and take their share in turn, evenly spaced among the rest."""
    if hot is None:
        return number % groups
    hot_before = int(number * hot.share)
    if int((number + 1) * hot.share) > hot_before:
        return hot_before % hot.count
    return hot.count + (number - hot_before) % (groups - hot.count)
