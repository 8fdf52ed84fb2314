"""The order in which a queue hands out its visible messages: loose for a standard queue, by group for FIFO."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace
from itertools import count, islice
from random import Random


@dataclass(slots=True, eq=False)
class Message:
    serial: int
    head: str  # the body is `head + tail[:tail_length]`, so that most messages can share one tail
    tail: str
    tail_length: int
    size: int  # bytes
    sent: float  # when it first became visible, which is after the queue's delay
    sent_timestamp: str  # in SQS's format; the messages of one send or receive share their timestamp strings
    group: str | None
    receives: int = 0
    first_receive_timestamp: str = ""


@dataclass(slots=True)
class _Send:
    """The remaining messages of those sent at one moment. Each `Message` is built only when it becomes `first`."""

    first: Message
    rest: Iterator[Message]
    left: int  # how many messages remain, including `first`


class LooseOrder:
    """A standard queue's order. A message's place, or sort key, is its send time plus a uniform draw up to `disorder`.

    With infinite disorder, a place is the last place handed out plus an exponential draw. That draw is memoryless, so
    every visible message is equally likely to be next, however long it has waited.

    A send draws its places one at a time, lowest first, so a backlog costs memory for each send and not each message.
    """

    def __init__(self, disorder: float, random: Random) -> None:
        self.visible = 0
        self.ready: list[tuple[float, int, _Send]] = []  # a heap by place; empty only if no message is visible
        self._behind: deque[_Send] = deque()  # sends later than the lowest place, kept out to keep the heap small
        self._by_age: list[tuple[float, int, _Send]] = []  # a heap
        self._last_place = 0.0
        self._undrawn = 0  # places not yet drawn for the messages that `_take_from_only_send` took
        self._disorder = disorder
        self._shuffled = disorder == math.inf
        self._random = random.random
        self._ties = count()

    def first(self) -> Message | None:
        """Return the message that will be handed out next."""
        return self.ready[0][2].first if self.ready else None

    def oldest(self) -> Message | None:
        while self._by_age and not self._by_age[0][2].left:
            heappop(self._by_age)
        return self._by_age[0][2].first if self._by_age else None

    def add(self, messages: Iterator[Message], number: int) -> None:
        """Add `number` messages, at least one, that were all sent at the same moment."""
        if self._undrawn:
            self._draw_skipped_places()
        send = _Send(next(messages), messages, number)
        sent, behind = send.first.sent, self._behind
        self.visible += number
        heappush(self._by_age, (sent, next(self._ties), send))
        if self.ready and not self._shuffled and sent >= (behind[-1].first.sent if behind else self.ready[0][0]):
            behind.append(send)
        else:
            self._enter(send)

    def take(self, maximum: int) -> list[Message]:
        ready, behind, taken = self.ready, self._behind, []
        if len(ready) == 1 and not behind:
            return self._take_from_only_send(maximum)
        for _ in range(min(maximum, self.visible)):
            place, tie, send = ready[0]
            self._last_place = place
            taken.append(send.first)
            send.left -= 1
            if send.left:
                send.first = next(send.rest)
                heapreplace(ready, (self._place(send.first.sent, send.left, place), tie, send))
            else:
                heappop(ready)
            while behind and (not ready or behind[0].first.sent < ready[0][0]):
                self._enter(behind.popleft())
        self.visible -= len(taken)
        return taken

    def release(self, messages: list[Message], *, back: bool) -> None:
        """Take messages out of flight. With `back` they become visible again, and otherwise they are gone."""
        if back:
            for message in messages:
                self.add(iter((message,)), 1)

    def _take_from_only_send(self, maximum: int) -> list[Message]:
        """Take without drawing places. The order within a send is fixed, so they matter only if another send joins."""
        send = self.ready[0][2]
        taken = [send.first, *islice(send.rest, min(maximum, send.left) - 1)]
        self.visible = send.left = send.left - len(taken)
        if send.left:
            send.first = next(send.rest)
            self._undrawn += len(taken)
        else:
            self.ready.clear()
            self._undrawn = 0
        return taken

    def _draw_skipped_places(self) -> None:
        place, tie, send = self.ready[0]
        for left in reversed(range(send.left, send.left + self._undrawn)):
            self._last_place, place = place, self._place(send.first.sent, left, place)
        self.ready[0], self._undrawn = (place, tie, send), 0

    def _enter(self, send: _Send) -> None:
        sent = send.first.sent
        place = self._place(sent, send.left, self._last_place if self._shuffled else sent)
        heappush(self.ready, (place, next(self._ties), send))

    def _place(self, sent: float, left: int, after: float) -> float:
        """Return the lowest of `left` random places above `after`.

        One draw is enough: the highest of n uniform draws from 0 to 1 is distributed as the nth root of one such draw.
        """
        if self._shuffled:
            return after - math.log(1 - self._random()) / left
        end = sent + self._disorder
        place: float = end - (end - after) * self._random() ** (1 / left)
        return place


class GroupOrder:
    """A FIFO queue's order: strict within a message group, and a group is blocked while it has a message in flight."""

    def __init__(self) -> None:
        self.visible = 0
        self.ready: list[tuple[int, str | None]] = []  # a heap of the groups that can be read, oldest first
        self._groups: dict[str | None, deque[Message]] = {}
        self._in_flight: Counter[str | None] = Counter()

    def first(self) -> Message | None:
        return self._groups[self.ready[0][1]][0] if self.ready else None

    oldest = first  # only the groups that can be read count

    def add(self, messages: Iterator[Message], number: int) -> None:
        for message in messages:
            if message.group not in self._groups:
                self._groups[message.group] = deque()
                heappush(self.ready, (message.serial, message.group))
            self._groups[message.group].append(message)
        self.visible += number

    def take(self, maximum: int) -> list[Message]:
        taken: list[Message] = []
        while self.ready and len(taken) < maximum:
            group = heappop(self.ready)[1]
            waiting = self._groups[group]
            self._in_flight[group] = number = min(len(waiting), maximum - len(taken))
            taken += [waiting.popleft() for _ in range(number)]
        self.visible -= len(taken)
        return taken

    def release(self, messages: list[Message], *, back: bool) -> None:
        for message in reversed(messages):
            group = message.group
            if back:
                self._groups[group].appendleft(message)
                self.visible += 1
            self._in_flight[group] -= 1
            if not self._in_flight[group]:
                del self._in_flight[group]
                if self._groups[group]:
                    heappush(self.ready, (self._groups[group][0].serial, group))
                else:
                    del self._groups[group]
