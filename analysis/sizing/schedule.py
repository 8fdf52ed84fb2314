"""A minimum that is high only around the peaks: how low it may be between them, and what a month then costs."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.model.prediction import Goal, Prediction, lowest_that_passes
from analysis.model.traffic import Traffic
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.result import Scheduled
from analysis.sizing.scenario import MONTH_S, Scenario
from analysis.sizing.timetable import DAY_MINUTES, LEAD_S, Timetable
from experiment import limits
from experiment.arrays import Integers
from experiment.plan.profile import Profile
from experiment.plan.slo import DEFAULT_WINDOW_S

# How long after its stated time a recorded peak may still begin. Once it has begun, its messages keep the pollers.
_RECORDED_PEAK_S = 3600
_MOST_RAISED = 0.9  # if the minimum is high for this share of the time, too little is left to judge the low one on
_Minutes = np.typing.NDArray[np.bool_]


class _Periods(NamedTuple):
    share: float  # the share of the month in which the minimum is high
    peaks_per_month: float
    calm: Traffic | None  # the traffic while the minimum is low; None if there is none
    raised: frozenset[int] = frozenset()  # minutes of the day, if the user said when the peaks come


def scheduled(scenario: Scenario, choice: Prediction) -> Scheduled | None:
    """A schedule for the minimum of a provisioned setting, or None if a schedule would save nothing."""
    assert choice.consumer.mapping.poller_range
    high, most = choice.consumer.mapping.poller_range
    if high == limits.MIN_POLLERS:
        return None
    periods = _stated(scenario, choice) if scenario.peaks_per_month is not None else _recorded(scenario, choice)
    if not 0 < periods.share < _MOST_RAISED:
        return None
    calm = replace(
        scenario,
        consumer=choice.consumer.with_workload(backlog=0),
        traffic=periods.calm or scenario.traffic,
        peaks_per_month=None if periods.calm else 0,
    )

    def between(minimum: int) -> Prediction:
        return calm.predict(calm.consumer.with_mapping(min_pollers=minimum))

    low: int | None = limits.MIN_POLLERS
    if periods.calm and not between(limits.MIN_POLLERS).reaches(Goal.CAUTIOUS):
        low = lowest_that_passes(range(limits.MIN_POLLERS + 1, high), between, Goal.CAUTIOUS)
    if low is None:
        return None
    always = monthly_cost(scenario, choice)
    cost = always.plus(monthly_cost(calm, between(low)).plus(monthly_cost(calm, between(high)), -1), 1 - periods.share)
    if cost.likely >= always.likely:
        return None
    return Scheduled(
        peaks_per_month=round(periods.peaks_per_month, 1),
        lead_s=LEAD_S,
        min_pollers_between=low,
        pollers_usd_month=cost.pollers,
        usd_month=cost,
        saves_usd_month=round(always.likely - cost.likely, 2),
        between=between(low) if periods.calm else None,
        timetable=scenario.peaks_at and Timetable(scenario.peaks_at.zone, periods.raised, low, high, most),
    )


def _stated(scenario: Scenario, choice: Prediction) -> _Periods:
    """The periods of a high minimum when the traffic is one peak, with the baseline between its repeats."""
    rate, lasts_s = scenario.traffic.before, choice.backlog.end_s
    window_s = scenario.slo.window if scenario.slo else DEFAULT_WINDOW_S
    calm = Traffic.of(Profile.hold(rate, window_s), before=rate) if rate else None
    if not scenario.peaks_at:
        return _Periods(scenario.times_per_month * (2 * LEAD_S + lasts_s) / MONTH_S, scenario.times_per_month, calm)
    raised = scenario.peaks_at.raised(min(lasts_s, 60 * DAY_MINUTES))
    return _Periods(len(raised) / DAY_MINUTES, scenario.times_per_month, calm, raised)


def _recorded(scenario: Scenario, choice: Prediction) -> _Periods:
    """The periods of a high minimum in recorded traffic: the backlogs that last too long under the lowest minimum."""
    lowest = scenario.predict(choice.consumer.with_mapping(min_pollers=limits.MIN_POLLERS))
    backlog, traffic, raised = lowest.backlog, scenario.traffic, frozenset[int]()
    is_peak = backlog.spell_seconds > (scenario.slo.seconds - lowest.own_age_s if scenario.slo else 0)
    starts_s = backlog.start[backlog.spells][is_peak]
    starts, ends = (starts_s // 60).astype(int), np.ceil((starts_s + backlog.spell_seconds[is_peak]) / 60).astype(int)
    is_high = np.zeros(math.ceil(traffic.duration / 60), bool)
    if scenario.peaks_at:
        raised = scenario.peaks_at.raised(_RECORDED_PEAK_S)
        is_high = np.resize(_aligned(raised, starts, backlog.spell_waits[is_peak].tolist()), len(is_high))
    else:
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            is_high[max(0, start - LEAD_S // 60) : end + LEAD_S // 60] = True
    raises = np.count_nonzero(np.diff(is_high.astype(int), prepend=0) > 0)
    calm = None if is_high.all() else _without(traffic, is_high)
    return _Periods(float(is_high.mean()), raises * MONTH_S / traffic.duration, calm, raised)


def _aligned(raised: frozenset[int], starts: Integers, waits_s: list[float]) -> _Minutes:
    """The minutes of the recording's first day in which the minimum is high.

    A recording has no time of day, so the schedule is laid where it covers the most waiting. Of the shifts that cover
    as much, the one that leaves the most raised time after the peaks begin is taken.
    """
    day = np.isin(np.arange(DAY_MINUTES), list(raised))
    ready = day & np.roll(day, LEAD_S // 60)
    waiting = np.bincount(starts % DAY_MINUTES, waits_s, DAY_MINUTES)
    left = ready * np.cumprod([np.roll(day, -later) for later in range(DAY_MINUTES // 2)], axis=0).sum(axis=0)

    def covered(shift: int) -> list[float]:
        return [round(float(waiting @ np.roll(one, shift)), 6) for one in (ready, left)]

    return np.roll(day, max(range(DAY_MINUTES), key=covered))


def _without(traffic: Traffic, is_high: _Minutes) -> Traffic:
    """The traffic without its peaks: in the `is_high` minutes, the rate goes evenly from before to after them."""
    high = np.flatnonzero(is_high)
    edges = np.union1d(traffic.times, np.minimum(60.0 * np.r_[high, high + 1], traffic.duration))
    middles = (edges[:-1] + edges[1:]) / 2
    rates, inside = traffic.rates[np.searchsorted(traffic.times, middles) - 1], is_high[(middles // 60).astype(int)]
    rates[inside] = np.interp(middles[inside], middles[~inside], rates[~inside])
    return Traffic(np.diff(edges), rates, before=float(rates[0]))
