"""How soon, how fast and how often Lambda adds pollers, and how fast it removes them."""

import math
from itertools import combinations

import numpy as np

from analysis.calibration.poller import invocation_rate
from analysis.calibration.readings import Ran, Readings, around
from analysis.calibration.staircase import MIN_PERIOD_S, RESOLUTION_S, Staircase, fit_staircase
from analysis.calibration.trials import CLIMB, DEFAULT_CLIMB, JUMP, SINGLE
from analysis.capacity.plateau import progress
from experiment import limits
from experiment.arrays import Floats
from experiment.calibration import LONGEST_STEP_S, MAX_ERROR, Figure

_SPAN_S = 0.25  # the approximate length of the spans in which work is counted
_ALIKE = 0.18  # how far a jump's pace per poller may be from the capacity trial's; 2 pollers for 3 would be 0.33
_PACE_DOUBT = 0.01  # a climb is scaled by other trials' figures (the polling rate or the overhead), which may be off
_SEEN_S = 4  # a third poller must work for this long to be told from chance
_MAX_THROTTLED = 0.02  # of a climb's invocations. Cold starts of many new pollers briefly take much concurrency.
_MAX_WIDTH_S, _MAX_WIDTH = 2, 0.1  # of an interval, in seconds or as a share. A wider one gives only bounds.


def measure_scaler(readings: Readings) -> None:
    if single := readings.trials.get(SINGLE):
        per_poller = invocation_rate(single).value
        waits = np.array([_wait_for_a_poller(one, readings, per_poller) for one in readings.named(JUMP)])
        waits = waits[np.isfinite(waits)]
        if climb := readings.trials.get(CLIMB):
            _climb(readings, climb, per_poller, waits)
        if len(waits):
            _lag(readings, waits)
    if default_climb := readings.trials.get(DEFAULT_CLIMB):
        _default_climb(readings, default_climb)


def _wait_for_a_poller(jump: Ran, readings: Readings, per_poller: float) -> float:
    """The seconds from the jump in traffic until a third poller joined the first two; infinite if none did.

    If that happens at the time u, then by the time t they have made r (2 t + max(0, t - u)) polls, and half a poll more
    for each poller, since its first poll is immediate (r is one poller's rate). The best-fitting u is returned.
    """
    if jump.seen.invocations.is_empty():
        return math.inf
    polled = np.sort(jump.received(readings.known)) - jump.sent.min()
    end_s = min(polled[-1], (jump.seen.record.stopped_at or math.inf) - jump.sent.min()) - 1
    if end_s <= _SEEN_S:
        return math.inf
    times, joined = np.linspace(0, end_s, 400), np.arange(0, end_s, 0.05)[:, None]
    polls = np.searchsorted(polled, times) - 1 - (times > joined) / 2
    poller_s = 2 * times + (times - joined).clip(min=0)
    rates = (polls * poller_s).sum(axis=1) / (poller_s**2).sum(axis=1)
    errors = ((polls - rates[:, None] * poller_s) ** 2).sum(axis=1)
    errors[abs(rates / per_poller - 1) > _ALIKE] = math.inf
    wait_s = float(joined[errors.argmin(), 0])
    return wait_s if errors.min() < math.inf and wait_s < end_s - _SEEN_S else math.inf


def _busy_span(climb: Ran, received: Floats) -> tuple[float, float]:
    """The span from the first poll until the backlog was gone or the trial stopped."""
    assert climb.trial.kind == "spike"
    of_backlog = climb.seen.invocations["numbers"].list.first().to_numpy() < climb.trial.backlog
    last = received[of_backlog].max(initial=0)
    return float(received.min(initial=last)), float(min(last, climb.seen.record.stopped_at or math.inf))


def _climb(readings: Readings, climb: Ran, per_poller: float, waits: Floats) -> None:
    """Measure the ramp and its steps. A span holds whole polls of each poller, or its count would waver with timing."""
    assert climb.trial.poller_range
    received = np.sort(unsorted := climb.received(readings.known))
    (start, end), width_s = _busy_span(climb, unsorted), math.ceil(_SPAN_S * per_poller) / per_poller
    edges = np.arange(start - 0.5 / per_poller, end - width_s, width_s)
    pollers, times = np.diff(np.searchsorted(received, edges)) / width_s / per_poller, edges[1:] - width_s / 2 - start
    # If the pollers share a limit, the work that they do falls short of the number that CloudWatch counts.
    counted = max(climb.seen.pollers_between(start, end), default=0)
    if not (stairs := fit_staircase(pollers, width_s, *climb.trial.poller_range)):
        if counted > (1 + MAX_ERROR) * pollers.max(initial=0) + 1:
            readings.misfits.append(CLIMB)
        elif len(pollers):
            readings.add(
                "ramp", Figure(high=2 * 60 / (end - start)), times, pollers, np.full(len(times), pollers.mean())
            )
        return
    at_the_end = stairs.levels[-1] + stairs.ramp.value * max(stairs.period_s.value, 2 * width_s) / 60
    if not stairs.fits or counted > (1 + MAX_ERROR) * at_the_end + 1:
        readings.misfits.append(CLIMB)
        readings.add("ramp", Figure(low=stairs.min_ramp), times, pollers, stairs.levels)
        return
    ramp, step = _ramp_and_step(stairs, float(np.ptp(waits)) - 2 * RESOLUTION_S if len(waits) else 0)
    if climb.result.throttles > _MAX_THROTTLED * len(received):  # they may have held the scaler back
        ramp = Figure(low=ramp.low)
    readings.add("ramp", ramp, times, pollers, stairs.levels)
    readings.add("scale_every", step, times, pollers, stairs.levels)
    if not any(jump.seen.record.minimum_unseen for jump in readings.named(JUMP)):  # the metric counts idle pollers
        _scale_down(readings, climb, end, counted)


def _ramp_and_step(stairs: Staircase, min_step_s: float) -> tuple[Figure, Figure]:
    """The ramp and the period of its steps. One step alone gives only bounds, assuming at least a step a minute.

    A long period rests on one second step, which may be only the backlog's end. The jumps' waits can refute it.
    """
    period = stairs.period_s
    if stairs.has_one_step or LONGEST_STEP_S / 2 < period.high < min_step_s:
        low_s = max(min_step_s, 0 if stairs.is_saturated else period.low - RESOLUTION_S, MIN_PERIOD_S)
        return Figure(low=0.99 * stairs.first_step * 60 / max(low_s, LONGEST_STEP_S)), Figure(low=low_s)
    step = Figure(value=period.value, low=period.low - RESOLUTION_S, high=period.high + RESOLUTION_S)
    if stairs.is_even:
        step = Figure(value=0, low=0, high=max(period.high + RESOLUTION_S, MIN_PERIOD_S))
    ramp = stairs.ramp
    return Figure(value=ramp.value, low=ramp.low * (1 - _PACE_DOUBT), high=ramp.high * (1 + _PACE_DOUBT)), step


def _lag(readings: Readings, waits: Floats) -> None:
    """Each wait is the lag plus the wait for a step or, with no steps, half the time it takes to add a poller."""
    known, step = readings.known, readings.found.get("scale_every")
    low, high = waits.min(), waits.max()
    if step and step.figure.value == 0:
        assert step.figure.high
        rounding_s = 30 / known.ramp
        low, high = low - rounding_s - step.figure.high / 2, high - rounding_s + step.figure.high / 2
    elif step:
        low, high = sorted([high - (step.figure.high or math.inf), low])
    else:  # any part of a wait may have been for a step
        low = 0
    # Where the jumps differ although the scaler has no steps, their mean is the value and their spread the interval.
    is_known = step and (step.figure.value == 0 or high - low <= _MAX_WIDTH_S)
    low, high = max(0, low - RESOLUTION_S), max(0, high) + RESOLUTION_S
    middle = waits.mean() - 30 / known.ramp if step and step.figure.value == 0 else (low + high) / 2
    figure = Figure(value=max(low, float(middle)) if is_known else None, low=float(low), high=float(high))
    readings.add("scale_lag", figure, np.arange(1.0, len(waits) + 1), waits)


def _scale_down(readings: Readings, climb: Ran, emptied_at: float, top: int) -> None:
    """While pollers are being removed, a minute's highest ProvisionedPollers is the count at the minute's start.

    Any two counts bound the rate, to within one poller and one step of the scaler. If those bounds contradict each
    other, the pollers went unevenly, as after a cool-down, and the bounds are the slowest and the fastest seen.
    """
    assert climb.trial.poller_range
    minutes, counts = climb.seen.series("ProvisionedPollers").select("minute", "value").to_numpy().T
    quiet = (minutes > emptied_at + 1) & (minutes < (climb.seen.record.stopped_at or 0))
    if not quiet.any():
        return
    times, counts = np.append(emptied_at, minutes[quiet]) - emptied_at, np.append(top, counts[quiet])
    step = readings.found["scale_every"].figure
    step_s, floor = step.high or LONGEST_STEP_S, climb.trial.poller_range[0]
    whole_minutes = step.value is not None and (not step.value or abs(math.remainder(60, step.value)) < 1)
    lows, highs = [0.0], [math.inf]
    for (then, before), (now, after) in combinations(zip(times, counts, strict=True), 2):
        doubt_s = RESOLUTION_S if then and whole_minutes else step_s + 2 * RESOLUTION_S
        lows.append(60 * (before - after - 1) / (now - then + doubt_s))
        if after > floor and now - then > doubt_s:
            highs.append(60 * (before - after + 1) / (now - then - doubt_s))
    low, high = sorted([max(lows), min(highs)])
    figure = Figure(low=low, high=high if high < math.inf else None)
    if high - low <= _MAX_WIDTH * low:
        figure = around((low + high) / 2, (high - low) / 2)
    if low or figure.high:
        readings.add("scale_down", figure, times, counts, counts)


def _default_climb(readings: Readings, climb: Ran) -> None:
    """Default mode has no pollers to count, so the units are the batches that the mapping holds."""
    assert climb.trial.max_concurrency
    received, ends = climb.received(readings.known), climb.seen.ends
    start, end = _busy_span(climb, received)
    if len(edges := np.arange(start, end - _SPAN_S, _SPAN_S)) < 2 or climb.result.throttles:
        return
    held = np.diff(progress(received, ends, ends - received)(edges)) / _SPAN_S
    if not (stairs := fit_staircase(held, _SPAN_S, limits.DEFAULT_MODE_START, climb.trial.max_concurrency)):
        return
    times = edges[1:] - _SPAN_S / 2 - start
    step = readings.found["scale_every"].figure if "scale_every" in readings.found else Figure()
    ramp, own_step = _ramp_and_step(stairs, 0)
    # The model gives both modes the same steps, which must be no shorter than default mode's own.
    if not stairs.fits or (own_step.low or 0) > (step.high or math.inf) + _MAX_WIDTH_S:
        readings.misfits.append(DEFAULT_CLIMB)
        ramp = Figure(low=stairs.min_ramp)
    elif stairs.has_one_step and step.value:
        rate = stairs.first_step * 60 / step.value
        ramp = around(rate, rate * (RESOLUTION_S / step.value + 1 / stairs.first_step))
        ramp = Figure(low=ramp.low) if stairs.is_saturated else ramp
    readings.add("default_ramp", ramp, times, held, stairs.levels)
