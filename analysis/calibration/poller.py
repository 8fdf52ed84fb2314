"""What one poller can do, and the times that Lambda adds to an invocation."""

import math

import numpy as np

from analysis.calibration.readings import CLOCK_S, Ran, Readings, around, margin, scaled
from analysis.calibration.trials import COLD, FAST, LARGE, LONE, SINGLE, SLOW
from analysis.capacity.binding import NEAR
from analysis.observations.timeline import slot_of
from analysis.result import CapacityResult, Interval
from experiment.arrays import Flags, Floats
from experiment.calibration import Figure

_WHOLE = 0.02  # a mean this close to a whole number, as a share of it, is that number
_CHART_S = 5  # a rate is drawn as its mean over this long


def measure_poller(readings: Readings) -> None:
    """A trial measures a limit only if the other limits left it clearly more room. If not, it gives a lower bound."""
    slow, fast, large = (readings.trials.get(name) for name in (SLOW, FAST, LARGE))
    fastest = max((invocation_rate(one).value for name in (FAST, SINGLE) for one in readings.named(name)), default=0)
    if slow:
        _slots(readings, slow, is_the_limit=invocation_rate(slow).high < NEAR * fastest)
        _fill(readings, slow)
    if fast := fast or readings.trials.get(SINGLE):
        _polls(readings, fast)
    if large:
        figure = scaled(_capacity(large).eps_per_poller, large.trial.mean_size)  # type: ignore[arg-type]
        is_the_limit = invocation_rate(large).high < NEAR * fastest
        x, messages = _rate_over_time(large, large.seen.fills.astype(float))
        readings.add(
            "bandwidth", figure if is_the_limit else Figure(low=figure.low), x, messages * large.trial.mean_size
        )
    if cold := readings.trials.get(COLD):
        _cold_start(readings, cold)
    _idle_poll(readings, readings.named(LONE))


def invocation_rate(ran: Ran) -> Interval:
    """One poller's invocations a second. Without a batching window, each invocation took one poll."""
    result = _capacity(ran)
    assert result.eps_per_poller and result.batch_fill
    return Interval(**{name: eps / result.batch_fill for name, eps in result.eps_per_poller})


def _capacity(ran: Ran) -> CapacityResult:
    assert ran.result.kind == "capacity"
    return ran.result


def _measured(ran: Ran) -> tuple[Floats, Flags]:
    """When each invocation began, and whether that was within the measured window."""
    times, window = ran.seen.starts - ran.seen.starts[0], _capacity(ran).window_s
    assert window
    return times, (times >= window[0]) & (times <= window[1])


def _rate_over_time(ran: Ran, weights: Floats) -> tuple[Floats, Floats]:
    """The times of a chart's points, and the rate per poller at each."""
    times, inside = _measured(ran)
    start, spans = times[inside][0], max(1, int(np.ptp(times[inside]) / _CHART_S))
    totals = np.bincount(slot_of(times[inside], start, spans + 1, _CHART_S), weights[inside], spans)[:spans]
    return start + _CHART_S * (np.arange(spans) + 0.5), totals / _CHART_S / _capacity(ran).pollers


def _whole(mean: float) -> Figure:
    """The model takes only whole numbers, so an in-between mean is rounded, and its interval spans both neighbours."""
    if abs(mean - round(mean)) <= _WHOLE * mean:
        return around(round(mean), 0)
    return Figure(value=round(mean), low=math.floor(mean), high=math.ceil(mean))


def _slots(readings: Readings, slow: Ran, *, is_the_limit: bool) -> None:
    seen, pollers, (times, inside) = slow.seen, _capacity(slow).pollers, _measured(slow)
    slots = int(seen.running[inside].max())
    figure = _whole(slots / pollers)
    readings.add("slots", figure if is_the_limit else Figure(low=figure.low), times, seen.running / pollers)
    # With every slot in use, each start waits for the end that comes `slots` places before it.
    places = np.flatnonzero(inside)
    places = places[places >= slots]
    gaps = seen.starts[places] - np.sort(seen.ends)[places - slots]
    if is_the_limit and len(gaps) > 1:
        readings.add("overhead", around(gaps.mean(), margin(gaps) + CLOCK_S), times[places], gaps)


def _fill(readings: Readings, slow: Ran) -> None:
    times, inside = _measured(slow)
    fills = slow.seen.fills[inside].astype(float)
    readings.add("fill", _whole(float(fills.mean())), times[inside], fills)


def _polls(readings: Readings, fast: Ran) -> None:
    """The model has one rate of polling for every batch size. If two sizes disagree, the rate has only bounds."""
    rate, known = invocation_rate(fast), readings.known
    figure = scaled(rate, 1)
    if "overhead" not in readings.found or rate.high >= NEAR * known.slots / (known.overhead + fast.trial.invocation_s):
        figure = Figure(low=rate.low)
    if single := readings.trials.get(SINGLE):
        slower, faster = sorted([rate, invocation_rate(single)], key=lambda one: one.value)
        if slower.high < NEAR * faster.low:
            figure = Figure(low=slower.low, high=faster.high)
    readings.add("polls", figure, *_rate_over_time(fast, np.ones(len(fast.seen.starts))))


def _cold_start(readings: Readings, ran: Ran) -> None:
    waits = ran.seen.starts - ran.sent
    cold, warm = waits[ran.is_cold], waits[~ran.is_cold]
    if min(len(cold), len(warm)) > 1:
        figure = around(cold.mean() - warm.mean(), math.hypot(margin(cold), margin(warm)) + CLOCK_S)
        readings.add("cold_start", figure, np.arange(1.0, len(cold) + 1), cold - warm.mean())


def _idle_poll(readings: Readings, trials: list[Ran]) -> None:
    """Measure the idle long poll. A message that waited only for its batching window shows nothing about it."""
    waits = np.concatenate([np.zeros(0), *(one.received(readings.known) - one.sent for one in trials)])
    waits = waits[waits > 1.5 * max((one.trial.batch_window_s for one in trials), default=0)]
    if len(waits) > 1:
        spread = margin(waits) + CLOCK_S
        figure = Figure(
            value=float(np.median(waits)), low=float(waits.min() - spread), high=float(waits.max() + spread)
        )
        # A second message ends the wait, so a batch that holds two was not left alone for long enough.
        is_cut_short = any((one.seen.fills > 1).any() for one in trials)
        figure = Figure(low=float(waits.max())) if is_cut_short else figure
        readings.add("idle_poll", figure, np.arange(1.0, len(waits) + 1), waits)
