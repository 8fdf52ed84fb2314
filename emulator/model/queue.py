"""An SQS queue: delay, visibility, redrive, message groups and deduplication."""

import math
from collections import OrderedDict, deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from sys import intern
from typing import Any

from emulator.model.metrics import MetricSource
from emulator.model.order import GroupOrder, LooseOrder, Message
from emulator.model.world import Line, Process, World
from experiment import limits
from experiment.body import NUMBER_DIGITS, make_body
from experiment.plan.messages import HotGroups, group_of

DEDUPLICATION_S = 300
COUNT_LAG_S = 0.5
ID_PREFIX = "00000000-0000-4000-8000-"  # a message id is this prefix and a serial number
FIRST_SERIAL = 10**11  # serial numbers have twelve digits, so that each message id is a valid UUID


def records_of(messages: list[Message]) -> list[dict[str, Any]]:
    """Received messages, as a function's event holds them."""
    records: list[dict[str, Any]] = [
        {
            "messageId": f"{ID_PREFIX}{message.serial}",
            "body": message.head + message.tail[: message.tail_length],
            "attributes": {
                "SentTimestamp": message.sent_timestamp,
                "ApproximateFirstReceiveTimestamp": message.first_receive_timestamp,
                "ApproximateReceiveCount": f"{message.receives}",
            },
        }
        for message in messages
    ]
    if messages and messages[0].group is not None:
        for record, message in zip(records, messages, strict=True):
            record["attributes"]["MessageGroupId"] = message.group
    return records


@lru_cache(maxsize=64)
def _padding(size: int) -> str:
    return make_body(0, size)[NUMBER_DIGITS:].decode()


@dataclass(slots=True, eq=False)
class Receipt:
    """The messages that one receive returned and that are still in flight."""

    messages: list[Message]
    timeout: float
    expires: float
    size: int  # bytes, as received


class Queue:
    def __init__(self, world: World, name: str, *, fifo: bool) -> None:
        self.name = name
        self.fifo = fifo
        self.visibility_timeout = 30.0
        self.delay = 0
        self.redrive: tuple[Queue, int] | None = None  # the dead-letter queue, and maxReceiveCount
        self.receivers = Line(world)
        self.in_flight = 0
        self.approximate = (0, 0)  # the counts of visible and in-flight messages, up to COUNT_LAG_S old
        self.deleted = False
        self._world = world
        self._random = world.random(f"queue {name}")
        self._order = GroupOrder() if fifo else LooseOrder(world.settings.disorder, self._random)
        self._meter = world.metrics[MetricSource("AWS/SQS", "QueueName", name)]
        self._serial = FIRST_SERIAL  # the serial number of the next message
        self._receipts: dict[float, OrderedDict[Receipt, None]] = {}  # by visibility timeout, oldest first
        self._tail = ""
        self._arrivals = deque([-math.inf] * 2, maxlen=2)  # the last two moments at which messages became visible
        self._seen: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()
        world.process(self._publish())

    @property
    def visible(self) -> int:
        return self._order.visible

    @property
    def receivable(self) -> bool:
        """A FIFO queue can have visible messages and yet none to give."""
        return bool(self._order.ready)

    @property
    def next_size(self) -> int:
        first = self._order.first()
        return first.size if first else 0

    def is_quiet(self, seconds: float) -> bool:
        """Whether at most one send has arrived in the last `seconds`, and nothing is left to receive."""
        return not self.receivable and self._arrivals[0] < self._world.now - seconds

    def send(self, body: str, size: int, group: str | None = None, deduplication: str | None = None) -> int:
        """Send a message and return its serial number. For a duplicate, return the serial number of the original."""
        now, serial = self._world.now, self._serial
        if deduplication is not None and (original := self._original(deduplication)) != serial:
            return original
        # Generated bodies differ only in their number and length, so a backlog costs the same memory at any size.
        head, tail = body[:NUMBER_DIGITS], body[NUMBER_DIGITS:]
        if not self._tail.startswith(tail):
            self._tail = tail
        message = Message(serial, head, self._tail, len(tail), size, now + self.delay, f"{int(now * 1000)}", group)
        self._accept(iter((message,)), 1)
        return serial

    def send_numbered(
        self, numbers: range, sizes: Sequence[int], groups: int | None, hot: HotGroups | None = None
    ) -> None:
        """Send and announce generated messages, without building their bodies.

        Message n's size is `sizes[n % len(sizes)]`. A FIFO queue treats the same range sent again as a duplicate.
        """
        if numbers and not (self.fifo and self._original(numbers) != self._serial):
            to_serial, now = self._serial - numbers.start, self._world.now
            self._accept(_numbered(numbers, to_serial, sizes, groups, hot, now, self.delay), len(numbers))
        self.announce([sizes[n % len(sizes)] for n in numbers] if len(sizes) > 1 else [sizes[0]] * len(numbers))

    def announce(self, sizes: list[int]) -> None:
        """Record the metrics of one send call, and wake a receiver, which wakes the next if messages are left."""
        now = self._world.now
        self._meter.record("NumberOfMessagesSent", now, len(sizes))
        for size in set(sizes):
            self._meter.record("SentMessageSize", now, size, sizes.count(size))
        self.receivers.wake()

    def receive(self, maximum: int, visibility_timeout: float) -> Receipt:
        """As on AWS, a message at maxReceiveCount moves to the dead-letter queue only when a receive next finds it."""
        now, redrive = self._world.now, self.redrive
        timestamp = f"{int(now * 1000)}"
        messages: list[Message] = []
        size = 0
        while len(messages) < maximum and self._order.ready:
            spent = []
            for message in self._order.take(maximum - len(messages)):
                if not message.receives:
                    message.first_receive_timestamp = timestamp
                elif redrive and message.receives >= redrive[1]:
                    spent.append(message)
                    continue
                message.receives += 1
                size += message.size
                messages.append(message)
            if spent and redrive:
                self._order.release(spent, back=False)
                redrive[0]._adopt(spent)
        receipt = Receipt(messages, visibility_timeout, now + visibility_timeout, size)
        if messages:
            self.in_flight += len(messages)
            if visibility_timeout not in self._receipts:
                self._receipts[visibility_timeout] = OrderedDict()
                self._world.process(self._time_out(visibility_timeout))
            self._receipts[visibility_timeout][receipt] = None
        return receipt

    def delete(self, receipt: Receipt, serial: int | None = None, *, keep: Collection[int] = ()) -> None:
        """Delete the message `serial`, or else all but those in `keep`. After the visibility timeout, do nothing."""
        messages = receipt.messages if serial is None else [m for m in receipt.messages if m.serial == serial]
        self._release(receipt, [m for m in messages if m.serial not in keep] if keep else messages, back=False)

    def _release(self, receipt: Receipt, messages: list[Message], *, back: bool) -> None:
        if not messages:
            return
        receipt.messages = [] if messages is receipt.messages else [m for m in receipt.messages if m not in messages]
        if not receipt.messages:
            del self._receipts[receipt.timeout][receipt]
        self.in_flight -= len(messages)
        self._order.release(messages, back=back)
        if self._order.ready:
            self.receivers.wake()

    def _time_out(self, timeout: float) -> Process[None]:
        """One timer serves all receipts with this timeout, so those that are deleted in time cost no event."""
        receipts = self._receipts[timeout]
        while receipts:
            oldest = next(iter(receipts))
            if oldest.expires > self._world.now:
                yield oldest.expires - self._world.now
            else:
                self._release(oldest, oldest.messages, back=True)
        del self._receipts[timeout]

    def _accept(self, messages: Iterator[Message], number: int) -> None:
        """Take in new messages. Until the queue's delay has passed, they appear in no count and have no age."""
        self._serial += number
        if self.delay:
            self._world.later(self.delay, partial(self._add, messages, number))
            self._world.later(self.delay, self.receivers.wake)
        else:
            self._add(messages, number)

    def _add(self, messages: Iterator[Message], number: int) -> None:
        if self._arrivals[1] < self._world.now:
            self._arrivals.append(self._world.now)
        duplicate_rate = self._world.settings.duplicate_rate
        if duplicate_rate and not self.fifo:
            sent = list(messages)
            messages = iter(sent)
            if copies := [copy(message) for message in sent if self._random.random() < duplicate_rate]:
                # Duplicates are added as a separate send. A send keeps its order, so within it they would all be last.
                self._order.add(iter(copies), len(copies))
        self._order.add(messages, number)

    def _adopt(self, messages: list[Message]) -> None:
        for message in messages:
            self._order.add(iter((message,)), 1)
        self.receivers.wake()

    def _original(self, deduplication: Hashable) -> int:
        now = self._world.now
        while self._seen and next(iter(self._seen.values()))[0] <= now - DEDUPLICATION_S:
            self._seen.popitem(last=False)
        return self._seen.setdefault(deduplication, (now, self._serial))[1]

    def _publish(self) -> Process[None]:
        while not self.deleted:
            now, oldest = self._world.now, self._order.oldest()
            self.approximate = (self.visible, self.in_flight)
            self._meter.record("ApproximateAgeOfOldestMessage", now, int(now - oldest.sent) if oldest else 0)
            self._meter.record("ApproximateNumberOfMessagesVisible", now, self.visible)
            yield COUNT_LAG_S


def _numbered(
    numbers: range,
    to_serial: int,
    sizes: Sequence[int],
    groups: int | None,
    hot: HotGroups | None,
    sent: float,
    delay: int,
) -> Iterator[Message]:
    timestamp, cycle, visible = f"{int(sent * 1000)}", len(sizes), sent + delay
    tail = _padding(sizes[0] if cycle == 1 else limits.MAX_MESSAGE_BYTES)  # a whole tail is sliced without a copy
    for number in numbers:
        head, size = f"{number}".zfill(NUMBER_DIGITS), sizes[number % cycle]
        group = intern(f"{group_of(number, groups, hot)}") if groups else None
        yield Message(number + to_serial, head, tail, size - NUMBER_DIGITS, size, visible, timestamp, group)
