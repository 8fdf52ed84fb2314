"""Recorded traffic, whatever it was read from, and the facts of how it was read."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.plan.profile import MAX_RATE, Profile

Values = Literal["rate", "count", "counter", "event"]
Dates = Literal["dmy", "mdy"]

DAY_S = 86_400
MAX_SECONDS = 500 * DAY_S  # CloudWatch keeps 15 months


@dataclass(frozen=True)
class Series:
    """Steps of constant rate."""

    seconds: Floats
    rates: Floats
    spacing_s: float  # the usual time between the rows that it came from: a shorter burst cannot be seen

    @classmethod
    def of_steps(cls, edges: Floats, rates: Floats, spacing_s: float) -> Self:
        """Each rate holds from its edge to the next. Adjacent steps with the same rate are joined."""
        edges = np.round(edges - edges[0], 3)
        lasting = np.flatnonzero(np.diff(edges) > 0)
        firsts = lasting[np.diff(rates[lasting], prepend=np.nan) != 0]
        return cls(np.round(np.diff(edges[firsts], append=edges[-1]), 3), rates[firsts], spacing_s)

    @classmethod
    def of_counts(cls, times: ArrayLike, counts: ArrayLike, period: float) -> Self:
        """Each count is spread over the period that starts at its time, and a period with no count is silent."""
        order = np.argsort(times)
        starts, rates = np.asarray(times, float)[order], np.asarray(counts, float)[order] / period
        ends = np.minimum(starts + period, np.append(starts[1:], np.inf))
        edges = np.column_stack((starts, ends)).ravel()
        return cls.of_steps(edges, np.column_stack((rates, np.zeros_like(rates))).ravel()[:-1], period)

    @property
    def duration(self) -> float:
        return float(self.seconds.sum())

    @property
    def peak(self) -> float:
        return float(self.rates.max())

    def scaled(self, factor: float) -> Self:
        if not 0 < (peak := self.peak * factor) <= MAX_RATE:
            raise InputError(f"the peak is {peak:g} messages a second; it must be above 0 and at most 1e9")
        return replace(self, rates=self.rates * factor)

    def profile(self) -> Profile:
        rates = self.rates.tolist()
        return Profile(zip(self.seconds.tolist(), rates, rates, strict=True))


@dataclass(frozen=True)
class Reading:
    """How one column was understood, for the user to check."""

    name: str
    values: Values
    period_s: float | None = None  # the period of a rate or a count; None if each count lasts until the next row
    factor: float = 1  # the multiplier from a heading such as "thousands"
    empty_rows: int = 0
    gaps: int = 0
    partial: bool = False  # CloudWatch said that it left data out


class Recording(NamedTuple):
    series: Series
    readings: tuple[Reading, ...]  # one for each column that was added
