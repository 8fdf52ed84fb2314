"""What the engine is given and what it keeps, as records and arrays that compiled code can use."""

import math
from dataclasses import fields
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.model.compiled import records
from analysis.model.consumer import Consumer
from analysis.model.containers import RARITIES, new_heap, new_random, new_ring
from analysis.model.throughput import slowed_at
from experiment import limits
from experiment.arrays import Integers
from experiment.behaviours import Behaviours
from experiment.plan.distribution import Durations, Sizes
from experiment.plan.messages import HotGroups, size_cycle

NONE = -1  # in place of a message's or a batch's number
ID_BITS = 22
MAX_MESSAGES = 1 << ID_BITS
MAX_SECONDS = 20 * 86_400  # an event's time has 38 bits
KEPT_WARM_S = 300  # Assumed: Lambda keeps an idle execution environment this long. AWS documents no figure.
_PLACES_PER_DISORDER = 32  # so a message's place in a standard queue is right to about 3% of `disorder`
_MAX_PLACES = 1 << 20
_SIZES = 4096  # a power of two

_EachBehaviour = type("_EachBehaviour", (), {"__annotations__": {key.name: float for key in fields(Behaviours)}})


class Given:
    """The consumer's settings. `share` is the part of it that is simulated; the scaler's figures are for the whole."""

    share: float
    fifo: bool
    hot_groups: int
    hot_share: float
    random_groups: bool
    provisioned: bool
    partial_batch: bool
    max_batch: int
    window_s: float
    min_pollers: int
    max_pollers: int
    max_concurrency: int
    regrowth: float  # the concurrency that provisioned mode regains in a minute, after a back-off
    step_at_s: float  # a moment at which the scaler takes a step
    concurrency_limit: int
    init_s: float
    time_factor: float  # multiplies the function's time, on top of any slowdown
    kept_warm_s: float
    timeout_s: float
    errors: float
    record_failures: float
    visibility_timeout_s: float
    max_receives: int
    places_per_s: float
    horizon_s: float


class Change:
    """From `at_s` on, these values replace the consumer's own, as when an incident is replayed."""

    at_s: float
    time_factor: float
    errors: float
    record_failures: float
    concurrency_limit: int


class State:
    now: float
    # Counts of the messages that have arrived, that were given a place in a standard queue, and that still hold one.
    arrived: int
    placed: int
    shuffled: int
    visible: int
    in_flight: int
    unstarted: int  # in flight, but not yet in an invocation
    settled: int  # processed or lost
    first_place: int
    arrived_at: float  # the last moment at which any message arrived
    arrived_before: float  # the moment of the arrival before that one
    # The mapping.
    busy: int  # batches between their first receive and the end of their invocation
    room: int  # the most batches that may be busy at once
    allowed: float
    wanted: float  # pollers
    pollers: float
    ticks: int
    starved: float  # when the queue last had nothing to give
    emptied: float  # when the queue last had no visible message, not even a blocked one
    backed_off: float
    # The function.
    running: int
    idle: int
    next_start: float
    changed: int  # how many of `Engine.changes` have been applied
    # Totals.
    invocations: int
    throttles: int
    timeouts: int
    dead_letters: int
    peak_backlog: int
    max_wait_s: float  # the longest that the first message of any receive had waited


class PollerState:
    slots: int  # 0 while the poller is not running
    strength: float
    busy: int
    next_poll: float
    lined_up: bool
    ready_since: float
    batch: int  # the batch that the poller is gathering, or NONE
    opened: float
    closes: float
    alarm: float


class BatchState:
    poller: int
    first: int
    last: int
    count: int
    size: int
    visible_again: float
    pause_s: float
    outcome: int


class Group:
    first: int
    last: int
    in_flight: bool


class SecondTotals:
    backlog: int  # at the start of the second
    is_counted: bool
    started: int  # messages whose invocation started
    concurrency: int  # the highest in the second
    pollers: int


class Engine(NamedTuple):
    given: Given
    behaviours: Any  # a record with the fields of `Behaviours`
    changes: list[Change]  # in order of time
    state: State
    random: NDArray[np.uint64]
    duration: NDArray[np.float64]
    per_message: NDArray[np.float64]
    slowdown: NDArray[np.float64]  # multiplies both times above; indexed by the invocations running
    sizes: Integers  # message sizes, which repeat in a cycle
    # Arrays with an item for each message.
    sent: NDArray[np.float64]
    ages: NDArray[np.float32]  # infinite until the message is processed
    received: NDArray[np.float64]  # when each was first received; empty unless a replay asks for it
    next: NDArray[np.int32]  # links messages into lists; a spare last cell precedes a new batch's first message
    failures: NDArray[np.int16]
    group_of: NDArray[np.int32]
    places: NDArray[np.int32]  # a standard queue's order: a list per time slice, or a message per cell if random
    taken: Integers  # the messages that the current receive took
    groups: list[Group]
    open_groups: Integers  # a heap of the first message of each group that can be received
    events: Integers  # a heap
    starting: Integers  # a ring of the events that start invocations, which come in order and so need no heap
    pollers: list[PollerState]
    ready: Integers  # a ring of the pollers that wait for a message
    held_back: Integers  # a ring of the pollers that wait for the mapping to allow another batch
    batches: list[BatchState]
    unused_batches: Integers
    idle_since: NDArray[np.float64]  # a stack of the times at which execution environments became idle
    seconds: list[SecondTotals]


def new_engine(
    consumer: Consumer, sent: NDArray[np.float64], seed: int, share: float, seconds: int, **given: float
) -> Engine:
    """An engine that keeps per-second totals for `seconds` seconds. `given` overrides fields of its `Given` record."""
    workload, mapping, behaviours, count = consumer.workload, consumer.mapping, consumer.behaviours, len(sent)
    assert 0 < count <= MAX_MESSAGES
    min_pollers, max_pollers = mapping.poller_range or (0, 0)
    batches = min(count, math.ceil(share * consumer.max_concurrency) + behaviours.slots)
    pollers = records(PollerState, math.ceil(share * max_pollers) + 1)
    pollers["batch"] = NONE
    pollers["slots"][0] = 0 if max_pollers else batches
    disorder = behaviours.disorder
    places_per_s = min(_PLACES_PER_DISORDER / max(disorder, 0.32), _MAX_PLACES / (sent[-1] + disorder + 1))
    places = 0 if workload.fifo else count if disorder == math.inf else int((sent[-1] + disorder) * places_per_s) + 1
    hot = workload.hot_groups or HotGroups(0, 0)
    most = 64 * count  # more groups than this would seldom meet, and so change nothing
    hot_groups = min(hot.count, most, MAX_MESSAGES)
    groups = records(Group, hot_groups + min((workload.groups or 1) - hot.count, most, MAX_MESSAGES))
    groups["first"] = NONE
    horizon_s = min(MAX_SECONDS, sent[-1] + consumer.retention_s + consumer.timeout_s)
    keys = {
        "share": share,
        "fifo": workload.fifo,
        "hot_groups": hot_groups,
        "hot_share": hot.share,
        "provisioned": consumer.provisioned,
        "partial_batch": mapping.partial_batch,
        "max_batch": consumer.max_batch,
        "window_s": mapping.batch_window_s,
        "min_pollers": min_pollers,
        "max_pollers": max_pollers,
        "max_concurrency": consumer.max_concurrency,
        "regrowth": limits.PROVISIONED_CONCURRENCY_PER_MINUTE,
        "concurrency_limit": max(1, round(share * consumer.concurrency_limit)),
        "init_s": workload.init,
        "time_factor": 1,
        "kept_warm_s": KEPT_WARM_S,
        "timeout_s": consumer.timeout_s,
        "errors": workload.errors,
        "record_failures": workload.record_failures,
        "visibility_timeout_s": consumer.visibility_timeout_s,
        "max_receives": consumer.max_receives,
        "places_per_s": places_per_s,
        "horizon_s": horizon_s,
    }
    never = dict.fromkeys(("arrived_at", "arrived_before", "emptied", "backed_off", "next_start"), -math.inf)
    return Engine(
        given=_record(Given, keys | given),
        behaviours=_record(_EachBehaviour, vars(behaviours) | {"scale_down": behaviours.pollers_removed}),
        changes=records(Change, 0),
        state=_record(State, never | {"allowed": math.inf if max_pollers else limits.DEFAULT_MODE_START}),
        random=new_random(seed),
        duration=_table(workload.duration),
        per_message=_table(workload.per_message),
        slowdown=slowed_at(workload, np.arange(batches + 1 if workload.slowdown else 1) / share),
        sizes=_sizes(workload.size),
        sent=sent,
        ages=np.full(count, np.inf, np.float32),
        received=np.empty(0),
        next=np.empty(count + 1, np.int32),
        failures=np.zeros(count, np.int16),
        group_of=np.empty(count if workload.fifo else 0, np.int32),
        places=np.full(places, NONE, np.int32),
        taken=np.empty(behaviours.fill, np.int64),
        groups=groups,
        open_groups=new_heap(len(groups)),
        events=new_heap(count + batches + len(pollers) * (3 + math.ceil(behaviours.idle_poll))),
        starting=new_ring(batches),
        pollers=pollers,
        ready=new_ring(len(pollers)),
        held_back=new_ring(len(pollers)),
        batches=records(BatchState, batches),
        unused_batches=new_ring(batches),
        idle_since=np.empty(batches),
        seconds=records(SecondTotals, seconds),
    )


def _record(kind: type, values: dict[str, Any]) -> Any:
    (record,) = records(kind, 1)
    for name, value in values.items():
        record[name] = value
    return record


@lru_cache(maxsize=16)
def _table(times: Durations) -> NDArray[np.float64]:
    shares = (-np.expm1(-RARITIES)).clip(1e-3).tolist()
    return np.array([times.low] if times.fixed else [times.quantile(share) for share in shares], float)


@lru_cache(maxsize=16)
def _sizes(sizes: Sizes) -> Integers:
    return np.array(size_cycle(sizes), np.int64)
