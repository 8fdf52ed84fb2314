"""One event poller, limited by its slots (the batches that it holds at once), its poll rate and its byte rate."""

import math
from typing import TYPE_CHECKING, NamedTuple

from emulator.model.order import Message
from emulator.model.queue import Receipt
from emulator.model.world import Line, Process
from experiment import limits
from experiment.behaviours import CREDIT_S

if TYPE_CHECKING:
    from emulator.model.mapping import Mapping


class Limits(NamedTuple):
    slots: float
    polls: float  # a second
    bandwidth: float  # bytes a second


# AWS documents no limit for default mode but concurrency, which the mapping enforces.
UNLIMITED = Limits(math.inf, math.inf, math.inf)


class Poller:
    def __init__(self, mapping: "Mapping", own: Limits) -> None:
        self._employed = False
        self._mapping = mapping
        self._world = mapping.world
        self._limits = own
        self._busy = 0
        self._slot = Line(self._world)
        self._next_poll = self._world.now
        self._world.process(self._run())

    @property
    def at_work(self) -> bool:
        """Whether the poller holds a batch, or its rate limits still make it wait after its last poll."""
        return self._busy > 0 or self._next_poll > self._world.now

    def employ(self, employed: bool) -> None:
        self._employed = employed
        self._slot.wake()

    def _run(self) -> Process[None]:
        world, mapping = self._world, self._mapping
        while True:
            if not self._employed:
                mapping.wake()  # in case this poller was woken for work that it now leaves to another
                yield self._slot
                self._next_poll = max(self._next_poll, world.now)
            elif self._busy + 0.5 > max(1, self._limits.slots * mapping.strength):
                yield self._slot
            elif self._next_poll > world.now:
                yield self._next_poll - world.now
            elif not mapping.has_room:
                yield mapping.room
            elif not mapping.queue.receivable:
                yield mapping.queue.receivers
                self._next_poll = world.now
            else:
                self._busy += 1
                mapping.busy += 1
                receipts, messages = yield from self._gather()
                world.process(self._deliver(receipts, messages), mapping.overhead() if messages else 0)

    def _gather(self) -> Process[tuple[list[Receipt], list[Message]]]:
        """Gather a batch: poll, and poll again while the batching window is open and batch and payload have room."""
        world, config, queue = self._world, self._mapping.config, self._mapping.queue
        opened, closes = world.now, world.now + config.window
        # The payload's limit is counted in messages, at the mean size of those seen so far.
        maximum = min(config.batch, limits.MAX_PAYLOAD_BYTES // queue.next_size)
        receipts = [self._poll(maximum)]
        messages = list(receipts[0].messages)
        size = receipts[0].size
        while len(messages) < maximum and max(world.now, self._next_poll) < closes and self._employed:
            if self._next_poll > world.now:
                yield self._next_poll - world.now
            elif queue.receivable:
                receipts.append(self._poll(maximum - len(messages), topping_up=True))
                messages += receipts[-1].messages
                size += receipts[-1].size
                maximum = min(config.batch, limits.MAX_PAYLOAD_BYTES * len(messages) // size) if size else maximum
            else:
                yield from queue.receivers.wait(closes - world.now)
                self._next_poll = world.now
        if config.window:
            overstay = opened + world.settings.idle_poll - world.now
            if len(messages) < maximum and world.now >= closes and overstay > 0 and queue.is_quiet(2 * config.window):
                yield from queue.receivers.wait(overstay)  # its last long poll has yet to return
            self._mapping.wake()
        return receipts, messages

    def _poll(self, room: int, *, topping_up: bool = False) -> Receipt:
        world, mapping = self._world, self._mapping
        asked = min(room, world.settings.fill)
        receipt = mapping.queue.receive(asked, mapping.queue.visibility_timeout)
        # A poll that tops up a batch counts only for the share that it asks for, as if the rest began the next batch.
        polls = asked / world.settings.fill if topping_up else 1
        cost = max(polls / self._limits.polls, receipt.size / self._limits.bandwidth) / mapping.strength
        self._next_poll = max(self._next_poll, world.now - CREDIT_S - mapping.config.window) + cost
        mapping.polled(len(receipt.messages))
        return receipt

    def _deliver(self, receipts: list[Receipt], messages: list[Message]) -> Process[None]:
        if messages:
            yield from self._mapping.deliver(receipts, messages)
        self._busy -= 1
        self._mapping.busy -= 1
        self._slot.wake()
        self._mapping.room.wake()
