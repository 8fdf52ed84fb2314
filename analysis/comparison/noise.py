"""How far a figure may stray from earlier ones by chance. Noise multiplies, so spreads are taken of logarithms."""

import math
from statistics import fmean, linear_regression, median
from typing import NamedTuple

from analysis.student import t_exceeded

ENOUGH_RUNS = 8  # with this many runs, the noise can be estimated from the runs alone
ASSUMED_NOISE = 0.02  # the standard deviation from run to run, until the runs show their own
_ASSUMED_RUNS = 12  # the assumption weighs as much as this many runs

# The chance that noise alone carries any figure of a comparison past its bound on the bad side. The first holds if the
# noise is near the assumed noise. The second holds for any noise, once there are enough runs.
_FALSE_ALARM = 0.01
_MAX_FALSE_ALARM = 0.05
# An outlier is further from the median than both of these. One bad run must not hide later regressions.
_OUTLIER_DEVIATIONS = 5 * 1.4826  # five standard deviations, in median absolute deviations
_OUTLIER_RATIO = 1.1


class Figure(NamedTuple):
    """A value with its interval: either one run's own, or the noise around the mean of several runs."""

    value: float
    low: float
    high: float


def without_outliers(figures: list[Figure]) -> list[Figure]:
    if len(figures) < 4:
        return figures
    middle = median(figure.value for figure in figures)
    distances = [abs(math.log(figure.value / middle)) for figure in figures]
    reach = max(_OUTLIER_DEVIATIONS * median(distances), math.log(_OUTLIER_RATIO))
    return [figure for figure, distance in zip(figures, distances, strict=True) if distance <= reach]


def noise_band(earlier: list[Figure], last: Figure, figures: int, assumed: float, *, enough: bool) -> Figure:
    """The prediction interval for one more run, mean +- t s sqrt(1 + 1/n), where s pools `assumed` with the runs' own.

    With `enough` runs it is at least as wide as they alone would make it; with fewer, it spans all their intervals.
    The last run's interval must lie clear of the mean, or of that span. The `figures` of a comparison share the chance
    of a false alarm equally (Bonferroni's correction).
    """
    logs = [math.log(figure.value) for figure in earlier]
    runs, mean = len(logs), fmean(logs)
    squares = sum((value - mean) ** 2 for value in logs)

    def reach(squares: float, freedom: int, chance: float) -> float:
        return t_exceeded(freedom, chance / figures) * math.sqrt(squares / freedom * (1 + 1 / runs))

    width = reach(squares + _ASSUMED_RUNS * assumed**2, runs - 1 + _ASSUMED_RUNS, _FALSE_ALARM)
    low = high = centre = math.exp(mean)
    if enough:
        width = max(width, reach(squares, runs - 1, _MAX_FALSE_ALARM))
    else:
        low, high = min(figure.low for figure in earlier), max(figure.high for figure in earlier)
    return Figure(
        centre,
        min(math.exp(mean - width), low - (last.high - last.value)),
        max(math.exp(mean + width), high + (last.value - last.low)),
    )


def drift(values: list[float], figures: int) -> float:
    """The fitted change from the first run to the last, or 0 if noise could give that slope.

    A slow drift widens the prediction interval as it goes, so no single run ever stands out against it.
    """
    runs = len(values)
    logs = [math.log(value) for value in values]
    slope, start = linear_regression(range(runs), logs)
    scatter = sum((value - start - slope * place) ** 2 for place, value in enumerate(logs)) / (runs - 2)
    error = math.sqrt(scatter / (runs * (runs**2 - 1) / 12))  # the divisor is the places' sum of squares
    by_chance = t_exceeded(runs - 2, _MAX_FALSE_ALARM / (2 * figures)) * error
    return math.expm1(slope * (runs - 1)) if abs(slope) > by_chance else 0.0
