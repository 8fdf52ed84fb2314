"""An event source mapping: it scales its pollers, invokes the function, and backs off when that fails."""

import math
from dataclasses import dataclass

from emulator.model.function import Function, Invoked
from emulator.model.metrics import MetricSource
from emulator.model.order import Message
from emulator.model.poller import UNLIMITED, Limits, Poller
from emulator.model.queue import ID_PREFIX, Queue, Receipt
from emulator.model.world import Line, Process, World
from experiment import limits
from experiment.behaviours import (
    EMPTY_S,
    ERROR_BACK_OFF,
    FIRST_THROTTLE_RETRY_S,
    SCALER_TICK_S,
    THROTTLE_BACK_OFF,
    THROTTLE_BACK_OFF_GAP_S,
)

MIN_STRENGTH = 0.01


@dataclass(frozen=True)
class Config:
    batch: int
    window: float
    pollers: tuple[int, int] | None  # the minimum and the maximum; None in default mode
    max_concurrency: int | None
    event_counts: bool = True
    partial_batch: bool = False  # ReportBatchItemFailures


class Mapping:
    """A mapping does nothing until `start` is called."""

    def __init__(self, world: World, uuid: str, queue: Queue, function: Function, config: Config) -> None:
        self.world = world
        self.queue = queue
        self.function = function
        self.config = config
        self.meter = world.metrics[MetricSource("AWS/Lambda", "EventSourceMappingUUID", uuid)]
        self.room = Line(world)  # pollers that wait for the mapping to allow another batch
        self.busy = 0  # batches between their first poll and the end of their invocation
        self.strength = 1.0  # the factor by which the `drift` setting has scaled each poller's limits
        self._random = world.random(f"mapping {function.code.function_name}")
        self._pollers: list[Poller] = []
        self._wanted = 0.0  # the number of pollers that scaling is aiming for
        self._employed = 0
        self._allowed = math.inf if config.pollers else limits.DEFAULT_MODE_START  # the concurrency limit
        self._backed_off = -math.inf
        self._starved = self._emptied = -math.inf  # when the queue last had no receivable message, and no visible one
        self._stopped = self._deleted = False

    @property
    def has_room(self) -> bool:
        return self.busy + 1 <= self._allowed

    def start(self) -> None:
        self.world.process(self._scale())

    def stop(self, *, deleted: bool = False) -> None:
        """Stop for good. Running invocations finish, but those of a deleted mapping leave their messages in flight."""
        self._stopped, self._deleted = True, deleted
        self._employ(0)

    def polled(self, events: int) -> None:
        self.count("PolledEventCount", events)
        if self.queue.receivable:
            self.wake()
        else:
            self._look()

    def wake(self) -> None:
        """Wake the next waiting poller, if there are messages for it to receive."""
        if self.queue.receivable:
            self.queue.receivers.wake()
            if self.has_room:
                self.room.wake()

    def count(self, metric: str, events: int) -> None:
        if self.config.event_counts and not self._deleted:
            self.meter.record(metric, self.world.now, events)

    def deliver(self, receipts: list[Receipt], messages: list[Message]) -> Process[None]:
        """Invoke the function with one batch. A throttled batch is tried again until its visibility timeout."""
        world, mean_pause = self.world, FIRST_THROTTLE_RETRY_S
        while not self._deleted:
            self.count("InvokedEventCount", len(messages))
            if self.function.admit():
                self._settle(receipts, messages, (yield from self.function.invoke(messages)))
                return
            self.count("FailedInvokeEventCount", len(messages))
            self._back_off_from_throttle()
            pause = self._random.expovariate(1 / mean_pause)
            if world.now + pause >= receipts[0].expires:
                return
            yield pause
            mean_pause *= 2

    def _settle(self, receipts: list[Receipt], messages: list[Message], outcome: Invoked) -> None:
        """Delete what succeeded. The rest stays in flight until its visibility timeout.

        With ReportBatchItemFailures, a failed invocation does not slow the mapping (Lambda guide, "Handling errors").
        """
        events = len(messages)
        if outcome.failure:
            self.count("FailedInvokeEventCount", events)
            if not self.config.partial_batch:
                self._back_off_from_error()
        elif not self._deleted:
            reported = self.config.partial_batch and (outcome.response or {}).get("batchItemFailures")
            failed = {int(item["itemIdentifier"].removeprefix(ID_PREFIX)) for item in reported} if reported else ()
            if failed:
                self.count("FailedInvokeEventCount", len(failed))
                events -= sum(message.serial in failed for message in messages)
            self.count("DeletedEventCount", events)
            for receipt in receipts:
                self.queue.delete(receipt, keep=failed)

    def _back_off_from_throttle(self) -> None:
        if self.world.now >= self._backed_off + THROTTLE_BACK_OFF_GAP_S:
            self._backed_off = self.world.now
            self._allowed = max(1, (1 - THROTTLE_BACK_OFF) * min(self._allowed, self.busy))

    def _back_off_from_error(self) -> None:
        # A mapping that is below its concurrency limit backs off from the concurrency in use, not from the limit.
        used = self._allowed if self.busy + 1 > self._allowed else self.busy
        spare = max(0, used - limits.DEFAULT_MODE_START)
        self._allowed = min(self._allowed, limits.DEFAULT_MODE_START + (1 - ERROR_BACK_OFF) * spare)

    def overhead(self) -> float:
        """Draw one batch's overhead from a gamma distribution, which is never negative.

        The `overhead` setting is its mean, and `jitter` its relative standard deviation.
        """
        mean, variance = self.world.settings.overhead, self.world.settings.jitter**2
        return mean * self._random.gammavariate(1 / variance, variance) if variance > 1e-12 else mean

    def _look(self) -> None:
        if not self.queue.receivable:
            self._starved = self.world.now
            if not self.queue.visible:
                self._emptied = self.world.now

    def _scale(self) -> Process[None]:
        """Grow while messages wait for a poller, and shrink while the queue keeps running empty."""
        world, settings = self.world, self.world.settings
        began = self._starved = world.now
        ticks, ticks_per_step = 0, max(1, round(settings.scale_every / SCALER_TICK_S))
        while not self._stopped:
            self.count("PolledEventCount", 0)  # as empty polls do
            self._look()
            ticks += 1
            minutes = 0 if ticks % ticks_per_step else self._direction() * ticks_per_step * SCALER_TICK_S / 60
            if self.config.pollers:
                self._scale_provisioned(minutes, *self.config.pollers)
            else:
                self._scale_default(minutes)
            self.strength = max(MIN_STRENGTH, 1 + settings.drift * (world.now - began))
            self.wake()
            yield SCALER_TICK_S

    def _direction(self) -> int:
        if self._starved < self.world.now - self.world.settings.scale_lag:
            return 1
        return -1 if self._emptied >= self.world.now - EMPTY_S else 0

    def _scale_default(self, minutes: float) -> None:
        wanted = self._allowed + minutes * self.world.settings.default_ramp
        minimum = min(self._allowed, limits.DEFAULT_MODE_START)
        self._allowed = min(self.config.max_concurrency or limits.DEFAULT_MODE_CEILING, max(minimum, wanted))
        self._employ(1)

    def _scale_provisioned(self, minutes: float, minimum: int, maximum: int) -> None:
        settings = self.world.settings
        self._allowed += max(0, minutes) * limits.PROVISIONED_CONCURRENCY_PER_MINUTE  # limited only after a back-off
        change = minutes * (settings.ramp if minutes > 0 else settings.pollers_removed)
        self._wanted = min(maximum, max(minimum, self._wanted + change))
        self._employ(max(1, round(self._wanted) + settings.pollers_offset))
        if settings.poller_metric:
            counted = self._employed
            if not settings.idle_pollers:
                counted = sum(poller.at_work for poller in self._pollers[:counted])
            self.meter.record("ProvisionedPollers", self.world.now, counted)

    def _employ(self, count: int) -> None:
        """Set the number of active pollers. Pollers are reused, so their running invocations still take up slots."""
        settings = self.world.settings
        own = Limits(settings.slots, settings.polls, settings.bandwidth) if self.config.pollers else UNLIMITED
        self._pollers += [Poller(self, own) for _ in range(count - len(self._pollers))]
        for place in range(min(count, self._employed), max(count, self._employed)):
            self._pollers[place].employ(place < count)
        self._employed = count
