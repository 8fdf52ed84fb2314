"""How often a spike would miss its SLO if the function's durations and failures were drawn again.

One pass says little where a few slow or failed invocations decide the outcome. So each message keeps the wait that it
had, and gets its chance of being late: too slow an invocation, or failures until no time is left. Such mishaps come
independently, and each makes a clump of messages late: a batch, and in a FIFO queue those that wait behind it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from analysis.observations.observed import Observed
from analysis.spike.arrival import sent_times
from analysis.windows import allowed_late, in_windows
from experiment.arrays import Floats, Integers
from experiment.plan.distribution import Durations
from experiment.plan.trial import Spike

_RUNS = 1000  # enough to estimate a chance of 5% to within 0.7 percentage points
_STEPS = 500  # in the grids of durations and of waits, up to the SLO's limit


class _Messages(NamedTuple):
    """Each item stands for `weight` messages that fared alike at their first delivery."""

    second: Integers  # in which they fell due
    wait_s: Floats
    fill: Floats  # of their batch
    weight: Floats


@dataclass(frozen=True)
class _Function:
    slower: Callable[[Floats, Floats], Floats]  # the share of invocations that take longer, by seconds and fill
    mean_s: float
    errors: float  # the share of invocations that fail
    record_failures: float

    @classmethod
    def planned(cls, trial: Spike) -> Self:
        whole, each = trial.duration, trial.per_message
        assert trial.slo
        grid = np.linspace(0, trial.timeout_s, _STEPS)
        grid = np.union1d(grid, np.linspace(0, trial.slo.seconds, _STEPS))

        def above(times: Durations, seconds: Floats) -> Floats:
            return np.interp(seconds, grid, [times.share_above(at) for at in grid], left=1)

        def slower(seconds: Floats, fill: Floats) -> Floats:
            """The chance that one drawn time makes the invocation too slow, while the other times take their mean."""
            rest_s = seconds - fill * each.mean
            by_one = 0 if each.fixed else 1 - (1 - above(each, rest_s - whole.mean + each.mean)) ** fill
            return np.maximum(above(whole, rest_s), by_one)

        return cls(slower, whole.mean + each.mean, trial.errors, trial.record_failures)

    @classmethod
    def measured(cls, seen: Observed) -> Self:
        held, failed = np.sort(seen.ends - seen.starts), seen.invocations["error"].is_not_null().to_numpy()
        return cls(
            lambda seconds, fill: 1 - np.searchsorted(held, seconds) / len(held),
            float(held.mean()),
            float(failed.mean()),
            float(seen.returned[~failed].sum() / seen.fills.sum()),
        )


def without_waiting(trial: Spike, due: Integers, fill: int = 1) -> float:
    """The chance of a miss for the declared function if no message waits. With `fill` 1, no setting does better."""
    ones = np.ones(len(due))
    messages = _Messages(np.arange(len(due)), trial.delay * ones, fill * ones, due * ones)
    return _miss_chance(trial, due, _clumps(trial, _Function.planned(trial), messages, due))


def in_the_baseline(trial: Spike) -> float:
    """Like `without_waiting`, for a window that holds only the baseline. That window is modelled as a single second."""
    assert trial.slo
    rate, one = np.array([trial.baseline or 0.0]), np.ones(1)
    due = (rate * trial.slo.window).round().astype(np.int64)
    messages = _Messages(np.arange(1), trial.delay * one, one, due * one)
    return _miss_chance(trial, due, _clumps(trial, _Function.planned(trial), messages, rate))


def with_its_waits(trial: Spike, due: Integers, seen: Observed, calm_s: tuple[int, int] | None) -> float:
    """The chance of a miss for a trial that passed, keeping its waits. Any unsent part fares as its calm minute did."""
    if seen.invocations.is_empty():
        return 0
    function = _Function.measured(seen) if trial.own_function else _Function.planned(trial)
    clumps = _clumps(trial, function, _first_deliveries(trial, due, seen), due)
    if calm_s:
        start, end = calm_s
        for late in clumps.values():
            late[end:] = due[end:] * late[start:end].sum() / max(1, due[start:end].sum())
    return _miss_chance(trial, due, clumps)


def _first_deliveries(trial: Spike, due: Integers, seen: Observed) -> _Messages:
    assert trial.slo
    seen, step_s = seen.as_delivered, trial.slo.seconds / _STEPS
    waits = np.repeat(seen.starts, seen.fresh) - sent_times(trial, seen)
    frame = pl.DataFrame(
        {
            "second": np.searchsorted(due.cumsum()[:-1], seen.first("numbers").to_numpy(), "right").astype(np.int32),
            "wait": (waits / step_s).round().clip(0, _STEPS).astype(np.int16),
            "fill": np.repeat(seen.fills.astype(np.int16), seen.fresh),
        }
    )
    if trial.fifo and (trial.may_fail or trial.times_out):
        # Waits behind a failure are drawn again, and so must not count a second time.
        frame = frame.with_columns(pl.col("wait").clip(upper_bound=pl.col("wait").median().over("second")))
    second, wait, fill, count = (column.to_numpy() for column in frame.group_by(pl.all()).len().sort(pl.all()))
    return _Messages(second, wait * step_s, fill.astype(float), count.astype(float))


def _clumps(trial: Spike, function: _Function, messages: _Messages, due: Integers | Floats) -> dict[int, Floats]:
    """By the size of their clump, the late messages to expect in each second. Sizes are rounded to powers of 1.2."""
    clumps: dict[int, Floats] = {}
    for late, size in _mishaps(trial, function, messages, due):
        sizes = np.round(2 ** (np.round(4 * np.log2(size)) / 4))
        for one in np.unique(sizes[late > 0]):
            expected = np.bincount(messages.second, late * messages.weight * (sizes == one), len(due))
            clumps[int(one)] = clumps.get(int(one), np.zeros(len(due))) + expected
    return clumps


def _mishaps(
    trial: Spike, function: _Function, messages: _Messages, due: Integers | Floats
) -> Iterator[tuple[Floats, Floats]]:
    """For each kind of mishap: the late messages that one message causes on average, and how many come at a time."""
    assert trial.slo
    fill, left_s, retry_s = messages.fill, trial.slo.seconds - messages.wait_s, trial.visibility_timeout_s
    cut_off = trial.times_out and not trial.own_function  # the user's function counts its timeouts among its errors
    timeouts = cut_off * function.slower(np.full(len(fill), float(trial.timeout_s)), fill)
    yield np.where(left_s < trial.timeout_s, function.slower(left_s, fill) - timeouts, 0).clip(min=0), fill

    alone = function.record_failures if trial.partial_batch else 0
    together = 1 - (1 - function.errors) * (1 - timeouts) * (1 - function.record_failures + alone) ** fill
    tries = np.ceil((left_s - function.mean_s) / retry_s).clip(1, trial.max_receives)  # failures to be late
    again = np.minimum(1, together + alone) ** (tries - 1)
    for share, group_share in _kinds_of_group(trial):
        group_rate = group_share * due[messages.second]
        behind = group_rate * (tries * retry_s + function.mean_s - left_s).clip(min=0)
        of_group = (group_rate * function.mean_s).clip(1, trial.batch)  # in one batch
        batch = np.maximum(fill, of_group)
        yield share * again * alone * (1 + behind), 1 + behind
        yield share * again * together * (1 + behind / of_group), batch * (1 + behind / of_group)


def _kinds_of_group(trial: Spike) -> list[tuple[float, float]]:
    """For each kind of message group (hot or not): the share of the messages in all such groups, and in one of them."""
    if not trial.groups:
        return [(1, 0)]
    if not (hot := trial.hot_groups):
        return [(1, 1 / trial.groups)]
    return [(hot.share, hot.share / hot.count), (1 - hot.share, (1 - hot.share) / (trial.groups - hot.count))]


def _miss_chance(trial: Spike, due: Integers, clumps: dict[int, Floats]) -> float:
    assert trial.judged_slo
    draws, misses = np.random.default_rng(0), 0  # seeded, so that a run folder always gives the same findings
    allowed = allowed_late(due, trial.judged_slo)
    for _ in range(_RUNS if clumps else 0):
        late = np.sum([size * draws.poisson(expected / size) for size, expected in clumps.items()], axis=0)
        misses += bool((in_windows(late, trial.judged_slo) > allowed).any())
    return misses / _RUNS
