"""The curve of a function's slowdown, from the times of its invocations and the concurrency at which each started.

Batches are fuller when the concurrency is high, and a fuller batch takes longer anyway. So the logarithm of a time is
taken as the sum of one term for the concurrency and one for the batch's size, and only like batches are compared.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from experiment.arrays import Floats, Integers
from experiment.plan.slowdown import MAX_FACTOR, Slowdown

_BAND, _FILL_BAND = math.sqrt(2), 1.15  # concurrencies, and sizes of batch, within these ratios count as one
_MIN_INVOCATIONS = 20  # needed for one batch size at one concurrency
_MIN_RANGE = 2  # the ratio between the highest concurrency and the lowest
_MIN_RISE, _SIGMAS = math.log(1.05), 3  # a rise counts once it is this large, and this many standard errors
_MEDIAN_ERROR = 1.25  # the standard error of a median, over that of a mean


class Curve(NamedTuple):
    slowdown: Slowdown
    lowest: int  # of the concurrencies that were compared
    highest: int


class _Level(NamedTuple):
    """Neighbouring bands of concurrency in which the function's time is the same."""

    log_s: float
    weight: float  # the number of invocations
    concurrency: float  # the mean over those invocations
    top: float  # the mean concurrency of the highest band

    def joined(self, higher: "_Level") -> "_Level":
        share = higher.weight / (self.weight + higher.weight)
        log_s, concurrency = (a + share * (b - a) for a, b in zip(self[::2], higher[::2], strict=True))
        return _Level(log_s, self.weight + higher.weight, concurrency, higher.top)


def curve_of(concurrency: Integers, fills: Integers, seconds: Floats) -> Curve | None:
    """The slowdown curve, or None if batches of similar size were not seen at concurrencies that differ enough."""
    lines = pl.DataFrame({"concurrency": concurrency, "fill": fills, "log_s": np.log(seconds.clip(min=1e-4))})
    cells = (
        lines.group_by(
            band=pl.col("concurrency").clip(1).log(_BAND).floor(), size=pl.col("fill").log(_FILL_BAND).floor()
        )
        .agg(pl.col("concurrency").mean(), pl.col("log_s").median(), variance=pl.col("log_s").var(), count=pl.len())
        .filter(pl.col("count") >= _MIN_INVOCATIONS)
        .sort("band", "size")
    )
    if cells.is_empty():
        return None
    cells = _comparable(cells)
    levels = _by_band(cells)
    lowest, highest = levels[0].concurrency, levels[-1].concurrency
    if highest < _MIN_RANGE * lowest:
        return None
    first, *rest = _rising(levels, _MEDIAN_ERROR * math.sqrt(np.average(cells["variance"], weights=cells["count"])))
    factors = [min(MAX_FACTOR, float(f"{math.exp(level.log_s - first.log_s):.3g}")) for level in rest]
    points = {round(first.top): 1.0} | {round(level.concurrency): f for level, f in zip(rest, factors, strict=True)}
    return Curve(Slowdown(tuple(points.items())), round(lowest), round(highest))


def _comparable(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells of the largest group of concurrency bands that are linked by having batch sizes in common."""
    groups: list[set[float]] = []
    for (bands,) in cells.group_by("size", maintain_order=True).agg("band").select("band").rows():
        linked = set(bands).union(*(group for group in groups if not group.isdisjoint(bands)))
        groups = [*(group for group in groups if group.isdisjoint(bands)), linked]
    return cells.filter(pl.col("band").is_in(sorted(max(groups, key=lambda group: (len(group), max(group))))))


def _by_band(cells: pl.DataFrame) -> list[_Level]:
    """Fit a level to each concurrency band by least squares. Only the differences between the levels mean anything."""
    bands, sizes, count = (cells[name].to_numpy() for name in ("band", "size", "count"))
    in_band, of_size = (values[:, None] == np.unique(values) for values in (bands, sizes))
    weights = np.sqrt(count)
    terms = np.linalg.lstsq(np.hstack((in_band, of_size)) * weights[:, None], cells["log_s"].to_numpy() * weights)[0]
    counts = count @ in_band
    means = (count * cells["concurrency"].to_numpy()) @ in_band / counts
    return list(map(_Level, terms.tolist(), counts.tolist(), means.tolist(), means.tolist()))


def _rising(levels: list[_Level], spread: float) -> list[_Level]:
    """Each level is joined to the one below unless it is clearly higher."""
    found: list[_Level] = []
    for level in levels:
        while found and level.log_s - found[-1].log_s < max(
            _MIN_RISE, _SIGMAS * spread * math.sqrt(1 / level.weight + 1 / found[-1].weight)
        ):
            level = found.pop().joined(level)
        found.append(level)
    return found
