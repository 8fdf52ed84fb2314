"""How long a spike's messages took. Percentiles are nearest-rank, so each is some message's real age."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from analysis.result import Ages, WorstTen
from experiment.arrays import Floats, Integers, Slots
from experiment.plan.slo import Slo

WORST_SECONDS = 10
_PASSES = 8  # the seconds are grouped in this many passes, as grouping takes 20 bytes for each message
_PART = 2**16


def summary(seconds: NDArray[np.floating], *, overwrite: bool = False) -> Ages | None:
    """The p50, p99 and maximum. With `overwrite`, `seconds` is reordered in place and not copied."""
    if not len(seconds):
        return None
    # Partitioning for each rank in turn, above the previous one, is several times as quick as `np.quantile`.
    p50, p99 = _rank(50, len(seconds)) - 1, _rank(99, len(seconds)) - 1
    ordered = seconds if overwrite else seconds.copy()
    ordered.partition(p50)
    upper = ordered[p50:]
    median = upper[0]
    upper.partition(p99 - p50)
    found = np.array([median, upper[p99 - p50], upper[p99 - p50 :].max()], float).round(3)
    return Ages(p50=found[0], p99=found[1], max=found[2])


def _rank(percentile: float, count: int) -> int:
    return max(1, math.ceil(round(percentile / 100 * count, 6)))


def slo_age(ages: NDArray[np.floating], unprocessed: int, slo: Slo, spared: int = 0) -> float | None:
    """The SLO's statistic, or None if it falls on an unprocessed message. All but `spared` of those count as oldest."""
    rank = _rank(slo.percentile, len(ages) + unprocessed) - spared
    if rank < 1:
        return 0.0
    return float(np.partition(ages, rank - 1)[rank - 1]) if rank <= len(ages) else None


def per_second(ages: Floats, seconds: Slots) -> pl.DataFrame:
    age, passes = pl.col("age"), seconds.astype(np.uint8) % _PASSES
    return pl.concat(
        pl.DataFrame({"second": seconds[chosen], "age": ages[chosen]})
        .group_by("second")
        .agg(age_p50=age.quantile(0.5, "equiprobable"), age_p99=age.quantile(0.99, "equiprobable"), age_max=age.max())
        .with_columns(pl.exclude("second").round(3))
        for chosen in (passes == each for each in range(_PASSES))
    )


def worst_ten(ages: Floats, seconds: Slots, unprocessed: Integers, slo: Slo | None) -> WorstTen | None:
    """The ten seconds of sending with the most messages over the SLO, and among equals the highest mean age.

    `seconds` is when each processed message was sent; `unprocessed` counts the others in each second.
    """

    def in_tens(weights: Floats | None = None, of: Slots = seconds, plus: Integers | int = 0) -> Floats:
        counts = np.bincount(of, weights, len(unprocessed)) + plus
        return np.convolve(counts, np.ones(min(WORST_SECONDS, len(counts))), "valid")

    processed = in_tens()
    over = in_tens(of=seconds[ages >= (slo.seconds if slo else math.inf)], plus=unprocessed)
    mean_age = in_tens(ages) / np.maximum(processed, 1)
    start = int(np.lexsort((-mean_age, -over, processed == 0))[0])
    found = summary(ages[(seconds >= start) & (seconds < start + WORST_SECONDS)])
    return WorstTen(start_s=start, age_s=found, over_slo=int(over[start]) if slo else None) if found else None


def disorder(sent: Floats) -> Ages | None:
    """For each message in order of delivery: how much later the youngest message that overtook it was sent.

    It overwrites `sent`.
    """
    youngest = -math.inf
    for first in range(0, len(sent), _PART):
        part = sent[first : first + _PART]
        so_far = np.maximum.accumulate(part).clip(min=youngest)
        youngest = so_far[-1]
        np.subtract(so_far, part, out=part)
    return summary(sent, overwrite=True)
