"""Virtual time. Jobs take turns on one thread, and the model moves on whenever all of them are asleep."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from emulator.model.world import World
from pollerbench.seams import NEVER, Task

T = TypeVar("T")

_MAX_STEP_S = 0.1  # a signal handler may set a `stop` at any moment, and that is checked only between steps
_MIN_SLEEP_S = 1e-6  # less would be lost in an epoch time's rounding, and a loop that waits for it would never end


class _Sleeper(NamedTuple):
    job: greenlet
    until: float
    stop: threading.Event

    def wakes_at(self) -> float:
        return -math.inf if self.stop.is_set() else self.until


class VirtualClock:
    def __init__(self, world: World, begins_at: float) -> None:
        self._world = world
        self._begins_at = begins_at
        self._sleepers: list[_Sleeper] = []  # of two that wake together, the first to fall asleep goes first
        self._scheduler = getcurrent()

    def now(self) -> float:
        return self._world.now

    def monotonic(self) -> float:
        return self._world.now - self._begins_at

    def sleep(self, seconds: float, stop: threading.Event = NEVER) -> bool:
        assert getcurrent() is not self._scheduler, "only a job can wait"
        self._sleepers.append(_Sleeper(getcurrent(), self.now() + max(seconds, _MIN_SLEEP_S), stop))
        self._scheduler.switch()
        return stop.is_set()

    def start(self, job: Callable[[], T]) -> Task[T]:
        task = Task(self, job)
        self._sleepers.append(_Sleeper(greenlet(task.run, self._scheduler), self.now(), NEVER))
        return task

    def run(self, job: Callable[[], T]) -> T:
        """Run the job to its end. Time then stands still, though other jobs that it has just stopped may finish."""
        self._world.advance(self._begins_at)
        task = self.start(job)
        while self._sleepers:
            first = min(self._sleepers, key=_Sleeper.wakes_at)
            if first.wakes_at() <= self.now():
                self._sleepers.remove(first)
                first.job.switch()
            elif task.ended.is_set():
                break
            else:
                self._world.advance(min(first.until, self.now() + _MAX_STEP_S))
        return task.result()
