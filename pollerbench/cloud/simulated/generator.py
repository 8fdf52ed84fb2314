"""A generator that is never late and never fails. It hands message numbers to the model's queues."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from emulator.model.queue import Queue
from emulator.model.world import World
from experiment.plan.profile import Profile
from experiment.store.sending import SendSecond, SendSummary
from loadgen.accounting.ledger import SendReport
from loadgen.target import Target
from pollerbench.seams import Clock, Fill

TICK_S = 0.01
FILL_RATE = 20_000  # messages a second


class SentRequest(NamedTuple):
    at: float  # seconds since the profile's start
    numbers: range


# A network link: it turns requests timed by when they leave into requests timed by when they arrive, in order.
Link = Callable[[Iterable[SentRequest]], Iterable[SentRequest]]


class SimulatedGenerator:
    def __init__(self, world: World, clock: Clock, find: Callable[[str], Queue | None], link: Link | None) -> None:
        self._world, self._clock, self._find, self._link = world, clock, find, link

    def fill(self, target: Target, *, rate: float = math.inf) -> AbstractContextManager[Fill]:
        return nullcontext(self._sender(target))

    def play(
        self,
        target: Target,
        profile: Profile,
        stop: threading.Event,
        on_second: Callable[[SendSecond], None] = lambda second: None,
        on_start: Callable[[], None] = lambda: None,
    ) -> SendReport:
        sender, end = self._sender(target), profile.duration
        on_start()
        if self._link:
            for at, numbers in self._link(_requests(profile, target.batch)):
                self._world.later(at, partial(sender.deliver, numbers))
                end = max(end, at)
        announced = 0
        for at, numbers in _ticks(profile):
            if sender.wait_until(at, stop):
                return sender.report(sender.elapsed)
            sender.count(numbers)
            if not self._link:
                sender.deliver(numbers)
            while announced < len(sender.seconds) - 1:
                on_second(sender.seconds[announced])
                announced += 1
        report = sender.report(sender.elapsed if sender.wait_until(end, stop) else profile.duration)
        for second in report.seconds[announced:]:
            on_second(second)
        return report

    def _sender(self, target: Target) -> "_Sender":
        return _Sender(self._clock, target, self._find(target.queue_url))


class _Sender:
    """Sends to one queue. Its counts are of when messages left, whatever delay a link adds."""

    def __init__(self, clock: Clock, target: Target, queue: Queue | None) -> None:
        self.seconds: list[SendSecond] = []
        self._clock, self._target, self._queue = clock, target, queue
        self._began = clock.monotonic()
        self._sent = 0

    @property
    def elapsed(self) -> float:
        return self._clock.monotonic() - self._began

    def wait_until(self, elapsed: float, stop: threading.Event) -> bool:
        return self._clock.sleep(elapsed - self.elapsed, stop)

    def send(self, count: int, stop: threading.Event, on_progress: Callable[[int], None]) -> SendReport:
        last = self._sent + count
        while self._sent < last and not self._clock.sleep(TICK_S, stop):
            numbers = range(self._sent, min(last, self._sent + round(FILL_RATE * TICK_S)))
            self.count(numbers)
            self.deliver(numbers)
            on_progress(self._sent)
        return self.report(self.elapsed)

    def count(self, numbers: range) -> None:
        self._sent += len(numbers)
        self._reach(int(self.elapsed) + 1)
        second = self.seconds[-1]
        second.planned += len(numbers)
        second.sent += len(numbers)
        second.requests += math.ceil(len(numbers) / self._target.batch)

    def deliver(self, numbers: range) -> None:
        if self._queue:
            target = self._target
            numbered = range(target.first_number + numbers.start, target.first_number + numbers.stop)
            self._queue.send_numbered(numbered, target.sizes, target.groups, target.hot_groups)

    def report(self, seconds: float) -> SendReport:
        self._reach(math.ceil(seconds))
        summary = SendSummary(planned=self._sent, sent=self._sent, seconds=seconds)
        return SendReport(summary, [replace(second) for second in self.seconds])

    def _reach(self, seconds: int) -> None:
        self.seconds.extend(map(SendSecond, range(len(self.seconds), seconds)))


def _ticks(profile: Profile) -> Iterator[SentRequest]:
    """The messages due in each tick, timed at the tick's middle so that none falls on the edge between two seconds."""
    sent, total = 0, profile.total
    while sent < total:
        tick = math.floor(profile.time_of(sent) / TICK_S - 1e-6)
        due = max(sent + 1, profile.count((tick + 1) * TICK_S))
        yield SentRequest((tick + 0.5) * TICK_S, range(sent, due))
        sent = due


def _requests(profile: Profile, batch: int) -> Iterator[SentRequest]:
    for at, numbers in _ticks(profile):
        yield from (SentRequest(at, numbers[first : first + batch]) for first in range(0, len(numbers), batch))
