"""The concurrency, and so the slowdown, to which some traffic drives a function that slows under load.

A backlog makes the mapping grow, which slows the function, which lengthens the backlog. That either settles, or runs
away to the mapping's maximum. The closed forms then take the function at the highest concurrency that it reached.
"""

import numpy as np

from analysis.model.backlog import Backlog, backlog_of
from analysis.model.consumer import Consumer
from analysis.model.throughput import Throughput, slowed_at
from analysis.model.traffic import Traffic

_SPELLS, _POINTS = 5, 400  # how many of the longest backlogs are followed, and in how many steps each


def throughput_under(consumer: Consumer, traffic: Traffic) -> Throughput:
    anywhere = Throughput(consumer)
    if not consumer.workload.slowdown:
        return anywhere
    steady = anywhere.running_at(traffic.peak)
    hopeful = Throughput(consumer, min(steady, anywhere.most_useful))
    backlog = backlog_of(traffic, hopeful.scaler, consumer.workload.backlog)
    longest = backlog.spells[np.argsort(backlog.spell_seconds)[-_SPELLS:]].tolist() if len(backlog.spells) else ()
    return Throughput(consumer, max([steady, *(_reached(hopeful, backlog, step) for step in longest)]))


def _reached(throughput: Throughput, backlog: Backlog, step: int) -> float:
    """The concurrency at which the backlog that begins at `step` is cleared, or else the mapping's maximum."""
    consumer, traffic, fill, last = throughput.consumer, backlog.traffic, throughput.fill, throughput.max_units
    first = max(throughput.min_units, throughput.units_for(backlog.capacity[step]) - 1)
    if first >= last or not throughput.ramp:
        return throughput.running_with(min(first, last))
    # It is easier to work backwards: from the invocations that run, to the units that keep them running.
    running = np.geomspace(min(1, throughput.most_running), throughput.most_running, _POINTS)
    held_s = throughput.work_for(fill) * slowed_at(consumer.workload, running)
    slots, polled = (consumer.behaviours.slots, throughput.intake / fill) if consumer.provisioned else (1, np.inf)
    needed = running / held_s / np.minimum(slots / (held_s + consumer.behaviours.overhead), polled)

    units = np.geomspace(first, last, _POINTS)
    times = backlog.start[step] + (units - first) * 60 / throughput.ramp
    sent = traffic.sent_by(times) + traffic.after * np.maximum(0, times - traffic.duration)
    ending, at_once = (np.interp(units, np.maximum.accumulate(needed), each) for each in (running / held_s, running))
    started = (ending[1:] + ending[:-1]) / 2 * np.diff(times) + np.diff(at_once)
    left = backlog.queued[step] + np.cumsum(np.diff(sent) - started * fill * throughput.success_share)
    return throughput.running_with(float(units[1:][left <= 0].min(initial=last)))
