"""The rules by which SQS and Lambda move messages through a consumer, one batch at a time.

numba compiles this file, so it uses only numbers, arrays and the records of `state.py`. A message is its number, and a
list of messages is the number of its first, with `Engine.next` linking the rest. The rules follow "Using Lambda with
Amazon SQS" in the Lambda guide, and `experiment/behaviours.py` names what is assumed beyond it.
"""

import math

from analysis.model.compiled import compiled, entry_point
from analysis.model.containers import draw, enter, exponential, first, is_empty, leave, pop, push, uniform
from analysis.model.state import ID_BITS, NONE, BatchState, Engine, PollerState
from experiment import limits
from experiment.behaviours import (
    CREDIT_S,
    EMPTY_S,
    ERROR_BACK_OFF,
    FIRST_THROTTLE_RETRY_S,
    SCALER_TICK_S,
    THROTTLE_BACK_OFF,
    THROTTLE_BACK_OFF_GAP_S,
)

# An event is one integer: its time, its kind, and the number of the batch, poller or message that it is about.
_END, _INVOKE, _RETURN, _CLOSE, _WAKE, _SCALE = range(6)
_TIME_SHIFT = ID_BITS + 3
_TICKS_PER_S = 1 << 17
_SUCCEEDED, _FAILED, _TIMED_OUT = range(3)


@entry_point
def run(engine: Engine) -> None:
    """Runs the simulation until every message is processed or lost, or time is up."""
    state, sent = engine.state, engine.sent
    push(engine.events, _event(0, _SCALE, 0))
    while state.settled < len(sent) and state.now < engine.given.horizon_s:
        event = min(engine.events[1], first(engine.starting))
        state.now = (event >> _TIME_SHIFT) / _TICKS_PER_S
        if state.arrived < len(sent) and sent[state.arrived] <= state.now:
            state.now = math.ceil(sent[state.arrived] * _TICKS_PER_S) / _TICKS_PER_S
            _arrive(engine)
        else:
            _handle(engine, pop(engine.events) if event == engine.events[1] else leave(engine.starting))
        while not is_empty(engine.ready) and _can_receive(engine):
            _take_turn(engine, leave(engine.ready))


@compiled
def _event(seconds: float, kind: int, number: int) -> int:
    return math.ceil(min(seconds, 2.0**20.9) * _TICKS_PER_S) << _TIME_SHIFT | kind << ID_BITS | number


@compiled
def _handle(engine: Engine, event: int) -> None:
    kind, number = event >> ID_BITS & 7, event & (1 << ID_BITS) - 1
    if kind == _INVOKE:
        _invoke(engine, number)
    elif kind == _END:
        _finish(engine, number)
    elif kind == _WAKE:
        engine.pollers[number].lined_up = False
        _line_up(engine, number)
    elif kind == _CLOSE:
        _close_window(engine, number)
    elif kind == _RETURN:
        _come_back(engine, number)
    else:
        _scale(engine)


# The queue.


@compiled
def _arrive(engine: Engine) -> None:
    """All the messages of one moment become visible."""
    state = engine.state
    state.arrived_before, state.arrived_at = state.arrived_at, state.now
    began = end = state.arrived
    while end < len(engine.sent) and engine.sent[end] <= state.now:
        end += 1
    state.arrived = end
    state.visible += end - began
    if engine.given.fifo:
        for message in range(began, end):
            engine.group_of[message] = _choose_group(engine, message)
            group = engine.groups[engine.group_of[message]]
            engine.next[message] = NONE
            if group.first == NONE:
                group.first = message
                if not group.in_flight:
                    push(engine.open_groups, message)
            else:
                engine.next[group.last] = message
            group.last = message


@compiled
def _choose_group(engine: Engine, message: int) -> int:
    """Groups send in turn, as a trial's do, or else at random. The first groups are the hot ones."""
    given = engine.given
    turn = int(uniform(engine.random) * 2**31) if given.random_groups else message
    hot_turn = int(turn * given.hot_share)
    if int((turn + 1) * given.hot_share) > hot_turn:
        return hot_turn % given.hot_groups
    return given.hot_groups + (turn - hot_turn) % (len(engine.groups) - given.hot_groups)


@compiled
def _can_receive(engine: Engine) -> bool:
    """A FIFO queue gives nothing from a group while any of it is in flight. Every queue limits what is in flight."""
    has_any = engine.open_groups[0] > 0 if engine.given.fifo else engine.state.visible > 0
    return has_any and engine.state.in_flight < limits.MAX_IN_FLIGHT * engine.given.share


@compiled
def _receive(engine: Engine, batch: BatchState, asked: int) -> None:
    """Makes one ReceiveMessage call, and adds its messages to the batch."""
    state, taken = engine.state, engine.taken
    if engine.given.fifo:
        count = _take_by_group(engine, asked)
    elif state.visible <= asked and not state.shuffled:  # it takes them all, so their order does not matter
        count = state.visible
        for place in range(count):
            taken[place] = state.placed + place
    else:
        for message in range(state.placed, state.arrived):
            _shuffle_in(engine, message, False)
        count = min(asked, state.visible)
        _shuffle_out(engine, count)
    state.placed = state.arrived
    last, size = batch.last if batch.count else len(engine.sent), 0
    for place in range(count):
        message = taken[place]
        engine.next[last] = message
        last = message
        size += engine.sizes[message & len(engine.sizes) - 1]
    if len(engine.received):
        for place in range(count):
            engine.received[taken[place]] = min(engine.received[taken[place]], state.now)
    batch.first, batch.last = batch.first if batch.count else taken[0], last
    batch.count += count
    batch.size += size
    if state.now - engine.sent[taken[0]] > state.max_wait_s and not engine.failures[taken[0]]:
        state.max_wait_s = state.now - engine.sent[taken[0]]
    state.visible -= count
    state.in_flight += count
    state.unstarted += count


@compiled
def _take_by_group(engine: Engine, asked: int) -> int:
    """A FIFO queue gives all that it can of the group with the oldest message, and then of the next."""
    count = 0
    while count < asked and engine.open_groups[0]:
        group = engine.groups[engine.group_of[pop(engine.open_groups)]]
        group.in_flight = True
        while count < asked and group.first != NONE:
            engine.taken[count], group.first = group.first, engine.next[group.first]
            count += 1
    return count


@compiled
def _shuffle_in(engine: Engine, message: int, is_retry: bool) -> None:
    """A standard queue treats a message as if it had been sent up to `disorder` later. A retry keeps its age."""
    state, disorder = engine.state, engine.behaviours.disorder
    if disorder == math.inf:
        engine.places[state.shuffled] = message
    else:
        place = int((engine.sent[message] + disorder * uniform(engine.random)) * engine.given.places_per_s)
        if is_retry and state.shuffled:
            place = max(place, state.first_place - 1)
        state.first_place = min(place, state.first_place) if state.shuffled else place
        engine.next[message], engine.places[place] = engine.places[place], message
    state.shuffled += 1


@compiled
def _shuffle_out(engine: Engine, count: int) -> None:
    state, places, place = engine.state, engine.places, engine.state.first_place
    if engine.behaviours.disorder == math.inf:
        for done in range(count):
            left = state.shuffled - done
            place = int(uniform(engine.random) * left)
            engine.taken[done], places[place] = places[place], places[left - 1]
    else:
        for done in range(count):
            while places[place] == NONE:
                place += 1
            engine.taken[done], places[place] = places[place], engine.next[places[place]]
        state.first_place = place
    state.shuffled -= count


@compiled
def _come_back(engine: Engine, message: int) -> None:
    """Ends the visibility timeout of a list of messages. Any that has reached maxReceiveCount is a dead letter."""
    state, previous = engine.state, NONE
    while message != NONE:
        following = engine.next[message]
        state.in_flight -= 1
        engine.failures[message] = min(engine.failures[message], limits.MAX_RECEIVES) + 1
        if engine.failures[message] >= engine.given.max_receives:
            state.dead_letters += 1
            state.settled += 1
        elif engine.given.fifo:  # it goes back to the head of its group, behind those of the list that came before it
            group = engine.groups[engine.group_of[message]]
            if previous == NONE:
                engine.next[message], group.first = group.first, message
            else:
                engine.next[message], engine.next[previous] = engine.next[previous], message
            if engine.next[message] == NONE:
                group.last = message
            state.visible += 1
            previous = message
        else:
            _shuffle_in(engine, message, True)
            state.visible += 1
        if engine.given.fifo and _ends_its_group(engine, message, following):
            _open_group(engine, message)
            previous = NONE
        message = following


@compiled
def _ends_its_group(engine: Engine, message: int, following: int) -> bool:
    return following == NONE or engine.group_of[following] != engine.group_of[message]


@compiled
def _open_group(engine: Engine, message: int) -> None:
    group = engine.groups[engine.group_of[message]]
    group.in_flight = False
    if group.first != NONE:
        push(engine.open_groups, group.first)


# The pollers. Default mode has one, whose only limit is the concurrency that the mapping allows itself.


@compiled
def _line_up(engine: Engine, number: int) -> None:
    """A poller waits for a free slot, then until its rate limits allow a receive, then for its turn at the queue."""
    poller, now = engine.pollers[number], engine.state.now
    if not poller.lined_up and (poller.batch != NONE or poller.busy < poller.slots):
        poller.lined_up = True
        if poller.next_poll > now:
            push(engine.events, _event(poller.next_poll, _WAKE, number))
        else:
            poller.ready_since = now
            enter(engine.ready, number)


@compiled
def _take_turn(engine: Engine, number: int) -> None:
    state, poller = engine.state, engine.pollers[number]
    if poller.batch == NONE and state.busy >= state.room:
        enter(engine.held_back, number)
        return
    poller.lined_up = False
    if poller.batch != NONE or poller.busy < poller.slots:
        _poll(engine, poller, number)
        _line_up(engine, number)


@compiled
def _poll(engine: Engine, poller: PollerState, number: int) -> None:
    """One poller makes at most 10 receives, and reads at most 1 MB, in a second."""
    given, behaviours, now = engine.given, engine.behaviours, engine.state.now
    is_new = poller.batch == NONE
    if is_new:
        _open_batch(engine, poller, number)
    batch = engine.batches[poller.batch]
    asked, size = min(given.max_batch - batch.count, int(behaviours.fill)), batch.size
    _receive(engine, batch, asked)
    _look(engine)
    if given.provisioned:
        # A batch's last receive is charged for the part that it needs, as if the rest had begun the next batch.
        polls = 1 if is_new else asked / behaviours.fill
        cost_s = max(polls / behaviours.polls, (batch.size - size) / behaviours.bandwidth) / poller.strength
        credit_s = 0 if poller.ready_since < now else CREDIT_S + given.window_s
        poller.next_poll = max(poller.next_poll, now - credit_s) + cost_s
    # A batch is invoked once it is full, or its window has closed.
    if batch.count >= given.max_batch or max(now, poller.next_poll) >= poller.closes or not poller.slots:
        _dispatch(engine, poller)
    elif is_new:
        _set_alarm(engine, number, poller.closes)


@compiled
def _open_batch(engine: Engine, poller: PollerState, number: int) -> None:
    state = engine.state
    poller.batch = leave(engine.unused_batches) if not is_empty(engine.unused_batches) else state.busy
    poller.busy += 1
    state.busy += 1
    poller.opened, poller.closes = state.now, state.now + engine.given.window_s
    batch = engine.batches[poller.batch]
    batch.poller, batch.count, batch.size, batch.pause_s = number, 0, 0, FIRST_THROTTLE_RETRY_S
    batch.visible_again = state.now + engine.given.visibility_timeout_s


@compiled
def _close_window(engine: Engine, number: int) -> None:
    """With very low traffic, a batch outlasts its batching window until the long poll returns, after up to 20 s."""
    state, poller = engine.state, engine.pollers[number]
    if poller.batch != NONE and state.now < poller.closes:  # the alarm was set for an earlier batch
        _set_alarm(engine, number, poller.closes)
    elif poller.batch != NONE:
        long_poll_ends = poller.opened + engine.behaviours.idle_poll
        is_quiet = not _can_receive(engine) and state.arrived_before < state.now - 2 * engine.given.window_s
        if is_quiet and state.now < long_poll_ends:
            _set_alarm(engine, number, long_poll_ends)
        else:
            _dispatch(engine, poller)


@compiled
def _set_alarm(engine: Engine, number: int, at: float) -> None:
    """Schedules a check of the poller's batching window.

    An alarm that is already set and comes in time will do, so that batches which fill early leave no events behind.
    """
    poller = engine.pollers[number]
    if not engine.state.now < poller.alarm <= at:
        poller.alarm = at
        push(engine.events, _event(at, _CLOSE, number))


@compiled
def _dispatch(engine: Engine, poller: PollerState) -> None:
    engine.next[engine.batches[poller.batch].last] = NONE
    enter(engine.starting, _event(engine.state.now + engine.behaviours.overhead, _INVOKE, poller.batch))
    poller.batch = NONE


# The function.


@compiled
def _invoke(engine: Engine, number: int) -> None:
    state, given, batch = engine.state, engine.given, engine.batches[number]
    # Lambda allows `concurrency_limit` invocations at once, and ten times as many in a second.
    state.next_start = max(state.next_start, state.now - 1)
    if state.running >= given.concurrency_limit or state.next_start > state.now:
        _throttle(engine, number)
        return
    state.next_start += 1 / (limits.INVOCATIONS_PER_S_PER_CONCURRENCY * given.concurrency_limit)
    state.running += 1
    state.invocations += 1
    state.unstarted -= batch.count
    second = engine.seconds[min(int(state.now), len(engine.seconds) - 1)]
    second.started += batch.count
    second.concurrency = max(second.concurrency, state.running)

    # The execution environment that was used last takes the batch. If none is idle, a new one starts cold.
    if state.idle and engine.idle_since[state.idle - 1] >= state.now - given.kept_warm_s:
        state.idle, cold_s = state.idle - 1, 0.0
    else:
        state.idle, cold_s = 0, engine.behaviours.cold_start + given.init_s
    seconds = draw(engine.random, engine.duration)
    if len(engine.per_message) == 1:
        seconds += batch.count * engine.per_message[0]
    else:
        for _ in range(batch.count):
            seconds += draw(engine.random, engine.per_message)
    seconds *= given.time_factor * engine.slowdown[min(state.running, len(engine.slowdown) - 1)]

    # Without ReportBatchItemFailures, a record can fail only by failing its whole batch.
    succeeds = (1 - given.errors) * (1 if given.partial_batch else (1 - given.record_failures) ** batch.count)
    batch.outcome = _FAILED if succeeds < 1 and uniform(engine.random) >= succeeds else _SUCCEEDED
    if seconds > given.timeout_s:
        batch.outcome, seconds = _TIMED_OUT, given.timeout_s
        state.timeouts += 1
    push(engine.events, _event(state.now + cold_s + seconds, _END, number))


@compiled
def _throttle(engine: Engine, number: int) -> None:
    """The mapping lowers its concurrency, and tries the batch again until its visibility timeout."""
    state, batch = engine.state, engine.batches[number]
    state.throttles += 1
    if state.now >= state.backed_off + THROTTLE_BACK_OFF_GAP_S:
        state.backed_off = state.now
        _allow(engine, max(1, (1 - THROTTLE_BACK_OFF) * min(state.allowed, state.busy / engine.given.share)))
    retry_at = state.now + batch.pause_s * exponential(engine.random)
    batch.pause_s *= 2
    if retry_at < batch.visible_again:
        push(engine.events, _event(retry_at, _INVOKE, number))
    else:
        state.unstarted -= batch.count
        _release(engine, number, batch.first)


@compiled
def _finish(engine: Engine, number: int) -> None:
    state, batch = engine.state, engine.batches[number]
    state.running -= 1
    if batch.outcome != _TIMED_OUT:  # a timeout ends its execution environment
        engine.idle_since[state.idle] = state.now
        state.idle += 1
    # With ReportBatchItemFailures, failed invocations do not slow the mapping.
    if batch.outcome != _SUCCEEDED and not engine.given.partial_batch:
        used = state.allowed if state.busy >= state.room else state.busy / engine.given.share
        spare = max(0, used - limits.DEFAULT_MODE_START) * (1 - ERROR_BACK_OFF) ** (1 / engine.given.share)
        _allow(engine, min(state.allowed, limits.DEFAULT_MODE_START + spare))
    _release(engine, number, _delete(engine, batch) if batch.outcome == _SUCCEEDED else batch.first)


@compiled
def _delete(engine: Engine, batch: BatchState) -> int:
    """Deletes the records that succeed, and returns the list of the rest. In a FIFO group, all after a failure fail."""
    state, given = engine.state, engine.given
    share = given.record_failures if given.partial_batch else 0.0
    message, failed, last_failed, is_blocked, deleted = batch.first, NONE, NONE, False, 0
    while message != NONE:
        following = engine.next[message]
        if is_blocked or (share and uniform(engine.random) < share):
            if failed == NONE:
                failed = message
            else:
                engine.next[last_failed] = message
            engine.next[message], last_failed, is_blocked = NONE, message, given.fifo
        else:
            engine.ages[message] = state.now - engine.sent[message]
            deleted += 1
        if given.fifo and _ends_its_group(engine, message, following):
            if not is_blocked:
                _open_group(engine, message)
            is_blocked = False
        message = following
    state.in_flight -= deleted
    state.settled += deleted
    return failed


@compiled
def _release(engine: Engine, number: int, failed: int) -> None:
    """The batch gives up its slot. What failed stays in flight until its visibility timeout."""
    state, batch = engine.state, engine.batches[number]
    if failed != NONE:
        push(engine.events, _event(max(state.now, batch.visible_again), _RETURN, failed))
    state.busy -= 1
    engine.pollers[batch.poller].busy -= 1
    enter(engine.unused_batches, number)
    _let_one_in(engine)
    _line_up(engine, batch.poller)


# The scaler.


@compiled
def _look(engine: Engine) -> None:
    state = engine.state
    if not _can_receive(engine):
        state.starved = state.now
        if not state.visible:
            state.emptied = state.now


@compiled
def _scale(engine: Engine) -> None:
    """The mapping grows once it has been behind for `scale_lag`, and shrinks while the queue keeps running empty."""
    state, given, behaviours = engine.state, engine.given, engine.behaviours
    while state.changed < len(engine.changes) and engine.changes[state.changed].at_s <= state.now:
        new = engine.changes[state.changed]
        given.time_factor, given.concurrency_limit = new.time_factor, new.concurrency_limit
        given.errors, given.record_failures = new.errors, new.record_failures
        state.changed += 1
    _look(engine)
    state.ticks += 1
    ticks_per_step, minutes = max(1, round(behaviours.scale_every / SCALER_TICK_S)), 0.0
    if (state.ticks - int(given.step_at_s / SCALER_TICK_S)) % ticks_per_step == 0:
        is_behind = state.starved < state.now - behaviours.scale_lag
        direction = 1 if is_behind else -1 if state.emptied >= state.now - EMPTY_S else 0
        minutes = direction * ticks_per_step * SCALER_TICK_S / 60
    if given.provisioned:
        change = minutes * (behaviours.ramp if minutes > 0 else behaviours.scale_down)
        state.wanted = min(given.max_pollers, max(given.min_pollers, state.wanted + change))
        _employ(engine, round(state.wanted) * given.share)
        allowed = min(given.max_concurrency, state.allowed + max(0, minutes) * given.regrowth)  # after a back-off
    else:
        # Default mode starts with five invocations, and adds up to 300 a minute.
        lowest = min(state.allowed, limits.DEFAULT_MODE_START)
        allowed = min(given.max_concurrency, max(lowest, state.allowed + minutes * behaviours.default_ramp))
        _line_up(engine, 0)
    _allow(engine, allowed)
    second = engine.seconds[min(int(state.now), len(engine.seconds) - 1)]
    second.pollers = max(second.pollers, round(state.wanted))
    if not second.is_counted:
        second.is_counted, second.backlog = True, state.visible + state.unstarted
    state.peak_backlog = max(state.peak_backlog, state.visible + state.unstarted)
    push(engine.events, _event(state.ticks * SCALER_TICK_S, _SCALE, 0))


@compiled
def _employ(engine: Engine, pollers: float) -> None:
    """Sets how many pollers run. When only a share of a consumer is simulated, the last may be a fraction of one."""
    state = engine.state
    if pollers != state.pollers:
        for number in range(int(min(pollers, state.pollers)), math.ceil(max(pollers, state.pollers))):
            poller, strength = engine.pollers[number], min(1, pollers - number)
            if not poller.slots:
                poller.next_poll = max(poller.next_poll, state.now)
            if strength > 0:
                poller.strength = strength
            poller.slots = max(0 if number else 1, round(strength * engine.behaviours.slots))
            _line_up(engine, number)
        state.pollers = pollers


@compiled
def _allow(engine: Engine, concurrency: float) -> None:
    state = engine.state
    state.allowed = concurrency
    state.room = max(1, round(math.floor(min(concurrency, 1e9)) * engine.given.share))
    for _ in range(min(state.room - state.busy, engine.held_back[1] - engine.held_back[0])):
        _let_one_in(engine)


@compiled
def _let_one_in(engine: Engine) -> None:
    if not is_empty(engine.held_back) and engine.state.busy < engine.state.room:
        number = leave(engine.held_back)
        engine.pollers[number].lined_up = False
        _line_up(engine, number)
