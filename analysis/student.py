"""Student's t for whole degrees of freedom, where it has a closed form and so needs no statistics library."""

import math
from functools import cache


@cache
def t_exceeded(freedom: int, chance: float) -> float:
    """The value that t exceeds, on one side, with this chance (below a half)."""
    low, high = 0.0, math.pi / 2
    while low < (angle := (low + high) / 2) < high:
        low, high = (angle, high) if _chance_within(freedom, angle) < 1 - 2 * chance else (low, angle)
    return math.sqrt(freedom) * math.tan(angle)


def _chance_within(freedom: int, angle: float) -> float:
    """The chance that |t| is below sqrt(freedom) x tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    odd, cos = freedom % 2, math.cos(angle)
    series, term = 0.0, cos**odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cos * cos * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * series) if odd else math.sin(angle) * series
