"""EPS per poller as production delivered it, from the minutes in which nothing but the pollers held it back."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analysis.audit.metrics import MINUTE_S, Metrics
from analysis.audit.result import Delivered
from analysis.formula import predict
from analysis.live import LiveDeployment
from analysis.student import t_exceeded
from experiment import limits
from experiment.arrays import Flags, Floats, runs

_MIN_AGE_S = 10
_MIN_MINUTES = 3
_MAX_BLOCKS = 10  # neighbouring minutes are alike, so the interval rests on the means of a few long blocks
_MAX_MARGIN = 0.05  # of the value; with a wider interval there is no figure
_RECOVERY_MINUTES = 2  # after a throttle or an error, the concurrency has to grow again
_LATE_MINUTES = 3  # minutes left out at the period's end, as their counts may still be arriving


def measurable(deployment: LiveDeployment) -> bool:
    """A FIFO queue's groups may be the limit, and a filter spares the function some of what is polled."""
    others = deployment.fifo or deployment.filtered or deployment.shared_function or deployment.shared_queue
    return bool(deployment.mapping.poller_range) and not others


def backlog_stands(backlog: Floats, age: Floats, deployment: LiveDeployment) -> Flags:
    return (backlog >= limits.POLLER_CONCURRENCY * min(deployment.mapping.batch, 10)) & (age >= _MIN_AGE_S)


def delivered(minutes: Metrics, deployment: LiveDeployment, size: float | None) -> Delivered | None:
    chosen = _saturated(minutes, deployment)
    count, duration_s = int(chosen.sum()), minutes.only(chosen).duration_s
    if not measurable(deployment) or count < _MIN_MINUTES or not duration_s:
        return None
    each = minutes.deleted[chosen] / minutes.pollers[chosen] / MINUTE_S
    blocks = np.array([block.mean() for block in np.array_split(each, min(count, _MAX_BLOCKS))])
    value = float(each.mean())
    scatter = t_exceeded(len(blocks) - 1, 0.025) * float(blocks.std(ddof=1)) / math.sqrt(len(blocks))
    # Slow invocations that run in step can put one round more or less into a stretch, with no scatter to show it.
    rounds = value * math.sqrt(len(runs(chosen))) * duration_s / (count * MINUTE_S)
    margin = max(scatter, rounds)
    if margin > _MAX_MARGIN * value:
        return None
    guide = predict(math.ceil(size), duration_s, deployment.mapping.batch) if size else None
    return Delivered(
        value=value,
        low=value - margin,
        high=value + margin,
        minutes=count,
        formula=guide and guide.formula,
        example=guide and guide.example,
    )


def _saturated(minutes: Metrics, deployment: LiveDeployment) -> Flags:
    """SQS's gauges are approximate and the poller count is a maximum, so a minute's neighbours must agree with it."""
    standing = _throughout(backlog_stands(minutes.min_backlog, minutes.age, deployment), 1, 1)
    steady = _throughout(np.append(False, np.diff(minutes.pollers) == 0), 0, 1) & (minutes.pollers > 0)
    trouble = (minutes.throttles > 0) | (minutes.errors > 0) | (minutes.failed > 0)
    calm = _throughout(~trouble & (minutes.deleted > 0), _RECOVERY_MINUTES, 1)
    room = ~(minutes.concurrency * deployment.mapping.batch > 0.9 * limits.MAX_IN_FLIGHT)
    settled = np.arange(len(minutes)) < len(minutes) - _LATE_MINUTES
    return standing & steady & calm & room & settled


def _throughout(flags: Flags, before: int, after: int) -> Flags:
    return np.asarray(sliding_window_view(np.pad(flags, (before, after)), before + 1 + after).all(axis=1))
