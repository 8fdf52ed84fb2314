"""What a consumer uses in each step of its traffic, in closed form, so that hundreds of settings can be priced.

A step has up to three phases. While a backlog stands, batches are full and the mapping grows. Once the queue is empty,
the mapping shrinks at its rate of scaling down. After that it holds what the rate needs. In the last two phases a
message is taken as soon as it arrives, so the more pollers there are, the thinner the batches.
"""

import math
from typing import NamedTuple

import numpy as np

from analysis.model.backlog import Backlog
from analysis.model.throughput import SEND_EVERY_S, Limit, Throughput, slowed_at
from analysis.model.traffic import NEGLIGIBLE
from experiment import limits
from experiment.arrays import Floats
from experiment.behaviours import SCALER_TICK_S
from experiment.cost import messages_per_send

_SLICES = ((0.8, 0.4), (0.18, 0.89), (0.02, 0.99))  # shares of the invocations, each with the quantile at its middle
_ROUNDS = 20  # iterations for a slowdown, or the failures of whole batches, to settle with the batches' fill


class Used(NamedTuple):
    """Each array has an entry for every step of the traffic. Requests are counted as SQS bills them."""

    poller_s: Floats
    messages: Floats
    invocations: Floats
    function_s: Floats
    sends: Floats
    receives: Floats  # including empty receives
    deletes: Floats


def usage_of(throughput: Throughput, backlog: Backlog, then_rate: float, then_s: float) -> Used:
    """The usage in each step of the backlog's traffic, and in one more step of `then_s` seconds at `then_rate`."""
    consumer, traffic, scaler, eps = throughput.consumer, backlog.traffic, backlog.scaler, throughput.eps_per_unit
    seconds, rates = np.append(traffic.seconds, then_s), np.append(traffic.rates, then_rate)
    steps = np.searchsorted(traffic.times, backlog.start)
    behind_s, served, reached, grown_s = np.zeros((4, len(seconds)))
    behind_s[steps] = np.minimum(backlog.seconds, seconds[steps])
    served[steps] = scaler.served(backlog.capacity, behind_s[steps])
    # A mapping that its function holds back goes on growing. One that the queue holds back sees no backlog.
    ceilings = throughput.ceilings
    is_starved = min(ceilings, key=ceilings.__getitem__) in (Limit.GROUPS, Limit.IN_FLIGHT)
    most = max(throughput.min_units, max(scaler.ceiling, traffic.peak) / eps if is_starved else throughput.max_units)
    spell = backlog.spells.repeat(np.diff(backlog.spells, append=len(steps)))
    began, first = backlog.start[spell], backlog.capacity[spell] / eps
    start, end = (
        (first + (backlog.start - began + into_s) * throughput.ramp / 60).clip(throughput.min_units, most)
        for into_s in (0, behind_s[steps])
    )
    # The mapping overshoots: a rise's first messages take every slot in thin batches, for a whole invocation.
    overshoot = throughput.ramp / 60 * (consumer.behaviours.scale_lag + throughput.slot_s)
    reached[steps] = np.minimum(end + overshoot, throughput.max_units)
    grown_s[steps] = end * behind_s[steps] - (end - start) ** 2 * 30 / max(throughput.ramp, NEGLIGIBLE)

    needed, calm_s = _steady_units(throughput, rates), seconds - behind_s
    per_minute = consumer.behaviours.pollers_removed if consumer.provisioned else consumer.behaviours.default_ramp
    fall = np.maximum(per_minute / 60 * _empty_share(throughput, rates), NEGLIGIBLE)
    fallen = (fall * calm_s).cumsum()  # by the end of each step
    left = np.maximum.accumulate(np.maximum(needed, reached - fall * calm_s) + fallen) - fallen
    spare = np.maximum(0, np.maximum(reached, np.append(0, left[:-1])) - needed)
    falling_s = np.minimum(calm_s, spare / fall)
    falling = needed + spare - fall * falling_s / 2

    steady_s, full = calm_s - falling_s, np.full(len(rates), float(throughput.fill))
    phases = [
        (grown_s, served, full, np.full(len(rates), float(throughput.slowed))),
        (falling * falling_s, rates * falling_s, *_keeping_up(throughput, rates, falling)),
        (needed * steady_s, rates * steady_s, *_keeping_up(throughput, rates, needed)),
    ]
    used = Used(*np.sum([_used(throughput, *phase) for phase in phases], axis=0))
    size = consumer.workload.mean_size
    together = (rates * SEND_EVERY_S).clip(min=1)
    sends = _billed(rates * seconds, size, together / _calls(together, messages_per_send(size)))
    # Default mode keeps five receivers, whatever its MaximumConcurrency (Lambda guide, "Configuring scaling behavior").
    idle_s = limits.DEFAULT_MODE_START * seconds - used.function_s
    idle_s = used.poller_s - used.messages / eps if consumer.provisioned else idle_s
    return used._replace(sends=sends, receives=used.receives + idle_s.clip(min=0) / consumer.behaviours.idle_poll)


def _steady_units(throughput: Throughput, rates: Floats) -> Floats:
    """The units that a mapping holds at each steady rate. It shrinks until it only just keeps up.

    It also grows whenever messages have waited for `scale_lag`, even if the next receive will take them all. With
    receives at random moments, it grows as often as it shrinks when there are ln 2 of them in that time.
    """
    consumer, behaviours = throughput.consumer, throughput.consumer.behaviours
    units = rates / throughput.eps_per_unit
    if not consumer.mapping.batch_window_s:
        receives = np.minimum(rates, math.log(2) / max(behaviours.scale_lag, SCALER_TICK_S))
        busy = receives * throughput.slot_for(0) + rates * throughput.slowed * consumer.workload.per_message.mean
        units = np.maximum(units, busy / (behaviours.slots if consumer.provisioned else 1))
    return np.clip(units, throughput.min_units, throughput.max_units)


def _empty_share(throughput: Throughput, rates: Floats) -> Floats:
    """The share of the time in which no message waits, which is when a mapping shrinks.

    In a FIFO queue, messages wait behind a batch or a failure that holds their group for longer than the gap between
    them. Such waits are taken to overlap by chance, so that with a mean of n at once there is none for exp(-n).
    """
    consumer, workload, hot = throughput.consumer, throughput.consumer.workload, throughput.consumer.workload.hot_groups
    waiting, held_s = np.zeros(len(rates)), throughput.slot_for(1) + consumer.mapping.batch_window_s / 2
    holds = [(share, held_s + workload.duration.quantile(at) - workload.duration.mean) for share, at in _SLICES]
    holds.append((workload.errors + workload.record_failures, consumer.visibility_timeout_s))
    kinds = [(hot.count, hot.share)] if hot else []
    kinds += [(workload.groups - (hot.count if hot else 0), 1 - (hot.share if hot else 0))] if workload.groups else []
    for count, share in kinds:
        gap_s = count / np.maximum(share * rates, NEGLIGIBLE)
        for chance, seconds in holds:
            waiting += np.minimum(count, share * rates * chance * np.maximum(0, seconds - gap_s))
    return np.exp(-waiting)


def _keeping_up(throughput: Throughput, rates: Floats, units: Floats) -> tuple[Floats, Floats]:
    """The mean batch, and the factor of any slowdown, while `units` keep the queue empty."""
    consumer, workload, behaviours = throughput.consumer, throughput.consumer.workload, throughput.consumer.behaviours
    gatherers, slots = (units, units * behaviours.slots) if consumer.provisioned else (1, units)
    slots = np.minimum(slots, min(workload.groups or math.inf, consumer.concurrency_limit))
    fill, slowed = np.ones((2, len(rates)))
    is_settled = not workload.slowdown and (consumer.mapping.partial_batch or not workload.record_failures)
    for _ in range(1 if is_settled else _ROUNDS):
        delivered = np.maximum(rates * _deliveries(throughput, fill), NEGLIGIBLE)
        together = (delivered * SEND_EVERY_S).clip(min=1)
        receives = delivered / together * _calls(together, throughput.per_receive)
        if consumer.provisioned:
            receives = np.minimum(receives, units * behaviours.polls)
            # A poller pauses for the bytes that it has read, and messages gather meanwhile. As in any queue, they
            # number about u / (1 - u) when that takes the share u of its time.
            reading = (delivered * workload.mean_size / (units * behaviours.bandwidth)).clip(max=1 - NEGLIGIBLE)
            gathered = (reading / (1 - reading)).clip(1, throughput.per_receive)
            receives = np.minimum(receives, delivered / gathered)
        # A batch takes the receive that opens it, and those that its poller makes before the window closes.
        in_window = receives / gatherers * consumer.mapping.batch_window_s
        spare = np.maximum(slots - delivered * slowed * workload.per_message.mean, NEGLIGIBLE)
        by_slots = spare / (slowed * workload.duration.mean + behaviours.overhead + NEGLIGIBLE)
        fill = (delivered / np.minimum(receives / np.maximum(1, np.ceil(in_window)), by_slots)).clip(1, throughput.fill)
        work_s = workload.duration.mean + fill * workload.per_message.mean
        slowed = slowed_at(workload, np.minimum(slots, delivered / fill * slowed * work_s))
    return fill, slowed


def _used(throughput: Throughput, unit_s: Floats, messages: Floats, fill: Floats, slowed: Floats) -> Used:
    """The usage of one phase, without the sends and the empty receives."""
    consumer, workload = throughput.consumer, throughput.consumer.workload
    deliveries = messages * _deliveries(throughput, fill)
    invocations = deliveries / fill
    billed_s = np.ceil((1000 * slowed * (workload.duration.mean + fill * workload.per_message.mean)).round(6)) / 1000
    function_s = invocations * np.minimum(billed_s, consumer.timeout_s)
    calls = invocations * _calls(fill, limits.MESSAGES_PER_POLL)
    receives = _billed(deliveries, workload.mean_size, deliveries / np.maximum(calls, NEGLIGIBLE))
    return Used(unit_s * consumer.provisioned, messages, invocations, function_s, 0 * calls, receives, calls)


def _deliveries(throughput: Throughput, fill: Floats) -> Floats:
    """How many times each message is delivered, on average."""
    consumer, workload = throughput.consumer, throughput.consumer.workload
    at_risk = np.ones_like(fill) if consumer.mapping.partial_batch else fill
    succeeds = np.maximum((1 - workload.errors) * (1 - workload.record_failures) ** at_risk, NEGLIGIBLE)
    return np.asarray((1 - (1 - succeeds) ** consumer.max_receives) / succeeds)


def _calls(count: Floats, most: int) -> Floats:
    """The mean number of calls that move `count` messages, `most` at a time.

    `count` is itself a mean, of the whole number just below it and the one just above.
    """
    below = np.floor(count)
    return np.asarray(np.ceil(below / most) + (count - below) * (below % most == 0))


def _billed(messages: Floats, size: int, per_call: Floats) -> Floats:
    """`billed_requests`, for many counts at once."""
    per_call = per_call.clip(min=1)
    return np.asarray(
        messages / per_call * np.ceil(per_call * size / limits.BILLED_CHUNK_BYTES - NEGLIGIBLE).clip(min=1)
    )
