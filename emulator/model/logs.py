"""A log group: events in order of time, each readable only after a delay."""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from emulator.model.world import World

Event = tuple[int, str, str]  # epoch milliseconds, stream, message


class LogGroup:
    def __init__(self, world: World, name: str) -> None:
        self.events: list[Event] = []
        self._world = world
        self._random = world.random(f"log loss {name}")

    def write(self, stream: str, message: str) -> None:
        loss = self._world.settings.log_loss
        if not loss or self._random.random() >= loss:
            self.events.append((int(self._world.now * 1000), stream, message))

    def readable(self, start_ms: float, end_ms: float) -> range:
        """Return the indices in `events` of the events that are readable by now, between the two times inclusive."""
        arrived_ms = (self._world.now - self._world.settings.log_delay) * 1000
        first = bisect_left(self.events, start_ms, key=itemgetter(0))
        return range(first, bisect_right(self.events, min(end_ms, arrived_ms), key=itemgetter(0)))
