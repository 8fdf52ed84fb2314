"""What all parts of the model share: the clock, the settings, the metrics and the account's concurrency."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import TypeVar, Union

from emulator.model.metrics import Meter, MetricSource, MetricValue
from emulator.settings import Settings

T = TypeVar("T")
Pause = Union[float, "Line"]  # seconds, or a turn in a line
Process = Generator[Pause, None, T]
Action = Callable[[], Pause | None]  # if an action returns a pause, it is called again after that pause

# For the OS process that runs a World. Messages in flight are many and form no cycles, and at its default thresholds
# the garbage collector spends an eighth of the time walking them.
GC_THRESHOLDS = (50_000, 20, 100)


class World:
    """A discrete-event simulation, whose processes are generators that yield what they wait for.

    `now` is in epoch seconds. It has its own event loop: every batch takes several events, and SimPy's are too slow.
    """

    def __init__(self, settings: Settings, start: float) -> None:
        self.now = start
        self.settings = settings
        self.metrics = defaultdict[MetricSource, Meter](Meter)  # as on AWS, metrics outlive their resources
        self.reserved = 0  # the sum of all functions' reserved concurrency
        self.running = 0  # invocations of the emulated functions
        self.unreserved_running = 0
        self._region = self.metrics[MetricSource("AWS/Lambda")]
        self._agenda: list[tuple[float, int, Action]] = []  # a heap
        self._ties = count()
        self.ready: deque[Action] = deque()  # steps due at this very moment, which need no place in the heap
        self._published = (0.0, 0, 0)  # the end of the minute last published, and its peak total and unreserved counts

    @property
    def unreserved(self) -> int:
        return self.settings.account_concurrency - self.reserved

    def readings(self) -> list[MetricValue]:
        """Return a copy of every metric's data points, which stays the same as the model runs on."""
        meters = self.metrics.items()
        return [(source, *key, replace(point)) for source, meter in meters for key, point in meter.points.items()]

    def publish_concurrency(self) -> None:
        """Record the Region's concurrency metrics at this moment. They leave out `unseen_concurrency`."""
        meter, others = self._region, self.settings.other_concurrency
        if self.running + others:
            meter.record("ConcurrentExecutions", self.now, self.running + others)
            meter.record("UnreservedConcurrentExecutions", self.now, self.unreserved_running + others)
            meter.record("ClaimedAccountConcurrency", self.now, self.unreserved_running + others + self.reserved)

    def note_concurrency(self) -> None:
        """Call this after an invocation starts. Only each minute's Maximum is read, so only a new peak is recorded."""
        minute_end, running, unreserved = self._published
        if self.now >= minute_end:
            minute_end, running, unreserved = self.now - self.now % 60 + 60, 0, 0
        if self.running > running or self.unreserved_running > unreserved:
            self._published = minute_end, max(running, self.running), max(unreserved, self.unreserved_running)
            self.publish_concurrency()

    def random(self, purpose: str) -> Random:
        """Return a separate random stream for each purpose, so that changing one setting leaves other draws alone."""
        return Random(f"{self.settings.seed} {purpose}")

    def advance(self, to: float) -> None:
        agenda, ties, ready = self._agenda, self._ties, self.ready
        while True:
            if ready and self.now < to:
                step = ready.popleft()
            elif agenda and agenda[0][0] < to:
                self.now, _, step = heappop(agenda)
            else:
                break
            wait = step()
            if wait is None:
                continue
            if type(wait) is Line:
                wait.waiting.append(step)
            else:
                heappush(agenda, (self.now + wait, next(ties), step))  # type: ignore[operator]
        self.now = max(self.now, to)

    def later(self, delay: float, step: Action) -> None:
        heappush(self._agenda, (self.now + delay, next(self._ties), step))

    def process(self, steps: Process[None], delay: float = 0) -> None:
        self.later(delay, partial(next, steps, None))


class Line:
    """Processes that wait their turn. They cost nothing while they wait, and are woken one at a time."""

    def __init__(self, world: World) -> None:
        self.waiting: deque[Action] = deque()
        self._world = world

    def wake(self) -> None:
        if self.waiting:
            self._world.ready.append(self.waiting.popleft())

    def wait(self, timeout: float) -> Process[None]:
        """Wait for a turn, and leave the line if none has come within `timeout` seconds."""
        own = Line(self._world)
        self.waiting.append(own.wake)
        self._world.later(timeout, own.wake)
        yield own
        if own.wake in self.waiting:
            self.waiting.remove(own.wake)
