"""Real time, and real threads."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from pollerbench.seams import NEVER, Task

T = TypeVar("T")


class WallClock:
    def __init__(self) -> None:
        self._offset = 0.0

    def correct(self, aws_date: float) -> None:
        """Follow AWS's clock if it is over 1.5 s from this machine's. A reply's Date header has only whole seconds."""
        offset = aws_date + 0.5 - time.time()
        self._offset = offset if abs(offset) > 1.5 else 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, stop: threading.Event = NEVER) -> bool:
        return stop.wait(None if seconds == math.inf else seconds)

    def start(self, job: Callable[[], T]) -> Task[T]:
        """Run the job on a daemon thread. A pool's thread that hung on a disk write would keep the process alive."""
        task = Task(self, job)
        threading.Thread(target=task.run, daemon=True).start()
        return task
