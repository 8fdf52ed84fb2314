"""What a search's trials show of AWS's behaviours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from analysis.model.consumer import Consumer
from analysis.model.fit import EMPTY, Fit, Timeline, fit
from analysis.result import Fitted, SpikeResult
from analysis.spike.arrival import delayed
from experiment.plan.trial import Spike

_MIN_BACKLOG_S = 4  # a shorter backlog shows nothing
_MAX_BACKLOG_S = 180  # at most this much of a backlog is fitted, and as much of the traffic before it


class Seen(NamedTuple):
    trial: Spike
    result: SpikeResult
    timeline: pl.DataFrame


def fitted_to(trials: Sequence[Seen]) -> Fit:
    """Fit to the trial with the highest backlog, which shows the most about the pollers and the order of delivery."""
    behind = [one for one in trials if one.result.valid and one.result.recovery_s != 0]
    behind.sort(key=lambda one: -(one.result.peak_backlog or 0))
    timeline = next(filter(None, map(_timeline, behind)), None)
    order = _order(behind[0]) if behind else {}
    return Fit(*(one.model_copy(update=order) for one in (fit(timeline) if timeline else (Fitted(), Fitted()))))


def _timeline(seen: Seen) -> Timeline | None:
    """The trial's timeline up to the end of its highest backlog, or None if it shows nothing about pollers."""
    trial, result, frame = seen
    if trial.poller_range is None or (result.recovery_s or _MIN_BACKLOG_S) < _MIN_BACKLOG_S:
        return None
    columns = ("offered", "backlog", "processed", "pollers")
    offered, backlog, processed, pollers = (frame[name].fill_null(0).to_numpy(writable=True) for name in columns)
    top, low = int(backlog.argmax()), np.flatnonzero(backlog <= EMPTY * backlog.max())
    start, end = int(low[low < top].max(initial=0)), int(low[low > top].min(initial=len(backlog)))
    if end > start + _MAX_BACKLOG_S:
        end = start + _MAX_BACKLOG_S
        pollers[end - 60 :] = 0  # these counts may come from a minute that ends after the cut
    first = max(trial.delay, start - _MAX_BACKLOG_S)
    consumer = Consumer.of_trial(trial).with_workload(backlog=0 if first else trial.backlog)
    seconds = slice(first, end + _MIN_BACKLOG_S + round(trial.invocation_s + trial.init))
    series = (delayed(offered, trial.delay), backlog, processed, pollers)
    return Timeline(consumer, *(tuple(one[seconds].tolist()) for one in series))


def _order(seen: Seen) -> dict[str, float]:
    """In random order, a message that waits long is overtaken by ones sent as much later, while any are still sent."""
    trial, result, frame = seen
    if not (result.age_s and result.disorder_s) or trial.fifo:
        return {}
    sending_s = frame.filter(pl.col("offered") > 0, pl.col("backlog") > 0).height
    wait_s = min(result.age_s.p99 - trial.delay - trial.invocation_s, result.recovery_s or np.inf, sending_s)
    if wait_s < _MIN_BACKLOG_S:
        return {}
    return {"randomness": round(min(1, result.disorder_s.p99 / wait_s), 2), "disorder_s": result.disorder_s.p99}
