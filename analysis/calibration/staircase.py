"""The staircase that best fits a mapping's growth behind a backlog.

A scaler that adds `ramp` units a minute, in steps `period` apart from the time `first`, has after n steps

    floor + n x period x ramp / 60

units, up to its ceiling. One without steps is the same with a very short period. Many periods and first times are
tried, the ramp of each follows by least squares, and an interval spans all that fit nearly as well as the best.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from analysis.result import Interval
from experiment.arrays import Floats
from experiment.behaviours import SCALER_TICK_S
from experiment.calibration import MAX_ERROR

_SMOOTH_S = SCALER_TICK_S  # the period that stands for no steps
MIN_PERIOD_S, MAX_PERIOD_S = 0.75, 120  # the range of the other periods that are tried
RESOLUTION_S = 0.3  # of the times that are tried, and so of those that are found
_MAX_CLIMB_S = 130  # at most this much is fitted: two steps of a minute, and the time to see the second
_FULL = 0.97  # of the ceiling
_SUDDEN_S = 2  # growth that is over so soon was a single step
_FIRST_STEP_S = (-3, 1.5)  # around the moment at which growth shows; a slow scaler takes a while to add a whole unit
_MIN_SPANS = 2.2  # the fewest spans in a period that can be detected: more than two (Nyquist)
_ONE_BY_ONE = 1.25  # units. Steps no larger than this are only the rounding of an even climb.
_CHI_SQUARED = 12  # a candidate is plausible if its error exceeds the least by no more than this many points' worth
_MISFIT_S, _MAX_MISFIT = 5, 0.08  # no mean over so long may stray from the fit by more than this share of the climb


@dataclass(frozen=True)
class Staircase:
    ramp: Interval
    period_s: Interval
    first_step: float  # the units that the first step added
    is_even: bool  # no steps can be told from the rounding to whole units, or from the spans' own rhythm
    is_saturated: bool  # the first step reached the ceiling, so its size is only a lower bound
    fits: bool  # whether the growth has this shape at all
    min_ramp: float  # the growth stayed above a straight line of this slope until it neared its top
    levels: Floats  # fitted, for each span

    @property
    def has_one_step(self) -> bool:
        """Whether only one step was seen. If so, the period has no upper bound, and the ramp no lower one."""
        return self.is_saturated or self.period_s.high >= MAX_PERIOD_S


def fit_staircase(levels: Floats, width_s: float, floor: int, ceiling: float) -> Staircase | None:
    """`levels` are the mean units in spans of `width_s`, while a backlog stood. None if they never grew."""
    spans = math.ceil(_MISFIT_S / width_s)
    if len(levels) <= spans or (smooth := _smoothed(levels, spans)).max() < floor + 2:
        return None
    top = float(np.median(smooth[smooth >= _FULL * smooth.max()]))
    # Many units may each do a little more or less than a few did, so a top near the ceiling is taken to be it.
    ceiling = top if abs(top / ceiling - 1) < MAX_ERROR else ceiling
    halfway = int(np.argmax(levels > (floor + top) / 2))
    onset = int(np.flatnonzero(levels[:halfway] < floor + 0.5).max(initial=-1)) + 1
    full = int(np.flatnonzero(smooth >= _FULL * ceiling).min(initial=len(levels)))
    start = max(0, onset + math.floor(_FIRST_STEP_S[0] / width_s))
    end = min(len(levels), full + 2 * spans, onset + round(_MAX_CLIMB_S / width_s))
    every_edge = np.linspace(0, width_s * len(levels), len(levels) + 1)
    edges, climb = every_edge[start : end + 1], levels[start:end]
    is_saturated = (full - onset) * width_s <= _SUDDEN_S
    try_each = partial(_tried, edges, climb, len(climb) if is_saturated else full - start, floor, ceiling)

    # Neighbouring periods put the last step one resolution apart. Those around the best are then tried more finely.
    ratio = RESOLUTION_S / (edges[-1] - edges[0])
    periods = np.append(_SMOOTH_S, np.exp(np.arange(math.log(MIN_PERIOD_S), math.log(MAX_PERIOD_S) + ratio, ratio)))
    tried = try_each(periods, onset * width_s + np.arange(*_FIRST_STEP_S, RESOLUTION_S))
    _, period_s, first_s, _ = tried[tried[:, 0].argmin()]
    nearby = np.linspace(-1, 1, 11)
    periods = np.append(_SMOOTH_S, period_s * np.exp(ratio * nearby))
    tried = np.vstack([tried, try_each(periods, first_s + RESOLUTION_S * nearby)])
    least, period_s, first_s, ramp = tried[tried[:, 0].argmin()]
    _, periods, _, ramps = tried[tried[:, 0] <= least * (1 + _CHI_SQUARED / len(climb))].T

    grown = _growth_s(every_edge, np.array([period_s]), first_s)[0]
    fitted = np.minimum(floor + ramp / 60 * grown, ceiling)
    stray = np.abs(_smoothed(levels - fitted, spans)).max()
    rise = smooth[min(onset, len(smooth) - 1) :]
    rise = rise[: np.argmax(rise >= (1 - MAX_ERROR) * top) + 1] - floor
    return Staircase(
        ramp=Interval(value=ramp, low=ramps.min() * (1 - ratio), high=ramps.max() * (1 + ratio)),
        period_s=Interval(value=period_s, low=periods.min(), high=periods.max()),
        first_step=min(ramp * period_s / 60, ceiling - floor),
        is_even=bool(periods.min() <= _MIN_SPANS * width_s or ramp * period_s / 60 <= _ONE_BY_ONE),
        is_saturated=is_saturated,
        fits=bool(stray <= max(1, _MAX_MISFIT * (top - floor))),
        min_ramp=max(0.0, 60 * float((rise / (width_s * (np.arange(len(rise)) + spans / 2))).min(initial=ramp / 60))),
        levels=fitted,
    )


def _smoothed(values: Floats, spans: int) -> Floats:
    """The mean of each value and those that follow it."""
    return np.asarray(np.convolve(values, np.ones(spans) / spans, "valid"), float)


def _growth_s(edges: Floats, periods: Floats, first_s: float) -> Floats:
    """The mean of n x period in each span, for each period. Its integral is period x (n t - period n (n - 1) / 2)."""
    since, period = (edges - first_s).clip(min=0), periods[:, None]
    steps = np.floor(since / period) + 1
    return np.asarray(np.diff(period * steps * (since - period * (steps - 1) / 2)) / np.diff(edges))


def _tried(
    edges: Floats, levels: Floats, rising: int, floor: int, ceiling: float, periods: Floats, firsts: Floats
) -> Floats:
    """A row for each candidate: its error, period, first time and ramp. The first `rising` levels give the ramp.

    Counts scatter more as they grow, so the higher weigh less.
    """
    weights = 1 / levels.clip(min=floor)
    below, rows = weights * (np.arange(len(levels)) < rising), []
    for first_s in firsts:
        growth = _growth_s(edges, periods, first_s)
        per_s = growth @ (below * (levels - floor)) / np.maximum(growth**2 @ below, 1e-9)
        errors = (np.minimum(floor + per_s[:, None] * growth, ceiling) - levels) ** 2 @ weights
        rows.append(np.column_stack([errors, periods, np.full(len(periods), first_s), 60 * per_s]))
    return np.vstack(rows)
