"""The sending loop for both fills and profiles: keep to a schedule, retry transient failures, and count everything."""

import asyncio
import logging
import math
import random
import threading
from collections.abc import Callable, Sequence
from time import monotonic, thread_time

from loadgen.accounting.causes import crashed
from loadgen.accounting.tally import SendCounter, Tally
from loadgen.schedule import Batch, Schedule
from loadgen.sqs.channel import Channel, RetryReason, Setback
from loadgen.window import Window

GIVE_UP_S = 20  # the limit on retrying one batch, on going without any success, and on running behind the schedule
_GRACE_S = 2  # the time allowed after a stop for sending what had already fallen due
_STEP_S = 0.01
_TIMER_S = 0.001  # the event loop's resolution
_PUNCTUAL_S = 0.005  # a step that ends later than this was short of CPU
_BUSY_SHARE = 0.9  # a step that used the CPU for more than this share of its time was short of CPU too
_FIRST_BACKOFF_S = 0.05
_MAX_BACKOFF_S = 1

log = logging.getLogger(__name__)


class Sender:
    """Each request in flight has a lane: a task that carries batches for as long as another is due."""

    def __init__(
        self, channel: Channel, schedule: Schedule, window: Window, start: float, on_tally: Callable[[Tally], None]
    ) -> None:
        """`start` is second 0, on the monotonic clock."""
        self.fault: str | None = None  # why messages failed
        self._gave_up = False
        self._running = False
        self._channel = channel
        self._schedule = schedule
        self._window = window
        self._start = start
        self._counter = SendCounter(schedule.planned, on_tally)
        self._woke_at = 0.0
        self._lanes: set[asyncio.Task[None]] = set()
        self._taken_at: dict[int, float] = {}  # for each batch in flight, by its first number, oldest first
        self._succeeded_at = -math.inf
        self._setback: Setback | None = None  # the latest setback, or None if a success has followed it

    async def run(self, stop: threading.Event, until: float = 0, max_behind_s: float = math.inf) -> None:
        """Send until the schedule is finished and `until` has passed, or `stop` is set, or the sender gives up."""
        deadline = math.inf
        self._running = not self._gave_up
        try:
            while self._running:
                now = self.elapsed()
                if stop.is_set() and deadline == math.inf:
                    self._schedule.cut(now)
                    until, deadline = -math.inf, now + _GRACE_S
                self._check_progress(now)
                through = not self._taken_at and self._schedule.next_at == math.inf and now >= until
                if through or now > deadline or now - self._schedule.next_at > max_behind_s:
                    return
                await self._step(now)
        finally:
            self._running, self._woke_at = False, 0.0
            for lane in self._lanes:
                lane.cancel()
            await asyncio.gather(*self._lanes, return_exceptions=True)
            self._taken_at.clear()

    def settle(self) -> Tally:
        """After `run`: drop what has not fallen due, and give the second that is still open."""
        now = self.elapsed()
        self._schedule.cut(now)
        return self._counter.settle(now)

    def elapsed(self) -> float:
        return monotonic() - self._start

    async def _step(self, now: float) -> None:
        used_s = thread_time()
        self._counter.at(now)
        while len(self._taken_at) < self._window.limit and (batch := self._take(now)):
            lane = asyncio.create_task(self._lane(batch))
            self._lanes.add(lane)
            lane.add_done_callback(self._lane_ended)
        # When the sender is far behind, each lane takes its own next batch, so there is no need to wake early.
        wait = self._schedule.next_at - now
        pause = min(max(wait, _TIMER_S), _STEP_S) if wait > -_STEP_S else _STEP_S
        await asyncio.sleep(pause)
        woke = self.elapsed()
        oldest_s = self._oldest_s(woke)
        # Measure from the last waking, because a process can be kept from running at any point, not only in its sleep.
        overslept_s = max(0, woke - (self._woke_at or now) - pause - _PUNCTUAL_S)
        self._woke_at = woke
        busy = overslept_s or thread_time() - used_s > _BUSY_SHARE * (woke - now)
        self._window.adjust(len(self._taken_at), oldest_s, 0 if busy else woke - now)
        self._counter.watch(woke, overslept_s, len(self._taken_at), oldest_s)

    def _check_progress(self, now: float) -> None:
        if self._setback and min(self._oldest_s(now), now - self._succeeded_at) > GIVE_UP_S:
            self._give_up(f"nothing was acknowledged for {GIVE_UP_S} s, and {self._setback.reason}")

    def _oldest_s(self, now: float) -> float:
        return now - next(iter(self._taken_at.values()), now)

    def _take(self, now: float) -> Batch | None:
        if batch := self._schedule.take(now):
            self._taken_at[batch[0].start] = now
        return batch

    async def _lane(self, batch: Batch | None) -> None:
        while batch:
            numbers, due = batch
            now = await self._deliver(numbers, due)
            del self._taken_at[numbers.start]
            batch = self._take(now) if len(self._taken_at) < self._window.limit and self._running else None

    def _lane_ended(self, lane: "asyncio.Task[None]") -> None:
        self._lanes.discard(lane)
        if not lane.cancelled() and (error := lane.exception()):
            log.error("a sending lane crashed", exc_info=error)
            self._give_up(crashed(error))

    async def _deliver(self, numbers: Sequence[int], due: float) -> float:
        """Send one batch, with retries. Return the time by which each message was acknowledged or given up."""
        first_left = left = monotonic() - self._start
        backoff = _FIRST_BACKOFF_S
        while True:
            self._counter.at(left).requests += 1
            setback = self._setback = await self._channel.post(numbers)
            now = monotonic() - self._start
            tally = self._counter.at(now)
            if acknowledged := len(numbers) - (len(setback.again) + setback.rejected if setback else 0):
                tally.acknowledge(acknowledged, due, left, now)
                self._window.replied(now - left)
                self._succeeded_at = now
            if not setback or not self._worth_retrying(setback, tally, first_left, now):
                return now
            await asyncio.sleep(random.uniform(backoff / 2, backoff))
            numbers, left, backoff = setback.again, self.elapsed(), min(2 * backoff, _MAX_BACKOFF_S)
            self._counter.at(left).retries += 1

    def _worth_retrying(self, setback: Setback, tally: Tally, first_left: float, now: float) -> bool:
        if setback.cause in (RetryReason.THROTTLED, RetryReason.UNAVAILABLE):
            tally.refused += 1
            tally.throttled += setback.cause is RetryReason.THROTTLED
            self._window.refused(throttled=setback.cause is RetryReason.THROTTLED)
        if setback.cause is RetryReason.HOPELESS:
            self._give_up(setback.reason)
        # If other batches are getting through, give up only on this batch, and not on the whole send.
        out_of_time = now - first_left > GIVE_UP_S > now - self._succeeded_at
        if failed := setback.rejected + (len(setback.again) if out_of_time else 0):
            tally.failed += failed
            self.fault = self.fault or setback.reason
        return bool(setback.again) and not out_of_time and self._running

    def _give_up(self, reason: str) -> None:
        if not self._gave_up:
            self._gave_up, self._running, self.fault = True, False, reason
