"""Which reading of AWS's guide the capacity trials support."""

from collections.abc import Sequence
from typing import NamedTuple

from analysis.formula import assured_rate, predict
from analysis.result import CapacityResult, Interval, Verdict
from experiment import limits
from experiment.plan.trial import Capacity

FIT_FACTOR = 2  # a measurement fits a prediction within this factor, either way


class Readings(NamedTuple):
    """The lowest and the highest rate that each reading predicts. The highest is rounded up, as in AWS's guide."""

    formula: tuple[float, float]
    example: tuple[float, float]


def readings_of(trial: Capacity) -> Readings:
    printed = predict(trial.mean_size, trial.invocation_s, trial.batch)
    invocations = limits.POLLER_CONCURRENCY / trial.invocation_s
    return Readings(
        formula=(assured_rate(trial.mean_size, trial.invocation_s, trial.batch, trial.batch_window_s), printed.formula),
        example=(min(printed.limits, invocations), printed.example),
    )


def votes(trial: Capacity) -> bool:
    """Whether the trial counts towards the verdict, which it does only if no measurement could fit both readings."""
    readings = readings_of(trial)
    apart = min(readings.formula) >= FIT_FACTOR**2 * max(readings.example)
    return apart and trial.per_message.high == 0 and not has_few_groups(trial) and not trial.may_fail


def has_few_groups(trial: Capacity) -> bool:
    """A FIFO queue runs one invocation for each group. With fewer groups than slots, it would mimic the example."""
    return trial.groups is not None and trial.groups < trial.pollers * limits.POLLER_CONCURRENCY


def fits(eps: Interval, *expected: float) -> bool:
    return min(expected) / FIT_FACTOR <= eps.low and eps.high <= max(expected) * FIT_FACTOR


def misses(eps: Interval, *expected: float) -> bool:
    """Whether the whole interval lies outside the expected range. One that crosses the edge neither fits nor misses."""
    return eps.high < min(expected) / FIT_FACTOR or eps.low > max(expected) * FIT_FACTOR


def reading(eps: Interval, readings: Readings) -> Verdict:
    if fits(eps, *readings.formula):
        return "formula"
    if fits(eps, *readings.example):
        return "example"
    return "neither" if misses(eps, *readings.formula) and misses(eps, *readings.example) else "inconclusive"


def verdict_of(trials: Sequence[CapacityResult]) -> Verdict | None:
    """An invalid voter might have disagreed, so it makes any verdict inconclusive but `neither`, which is final."""
    readings: set[Verdict] = {trial.reading or "inconclusive" for trial in trials if trial.votes}
    if not readings:
        return None
    if "neither" in readings or {"formula", "example"} <= readings:
        return "neither"
    return readings.pop() if len(readings) == 1 else "inconclusive"
