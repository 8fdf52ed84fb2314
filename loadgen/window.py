"""How many requests may be in flight at once."""

import math

from experiment.children import allow_open_files
from experiment.plan.units import KB, MB

_MAX_REQUESTS = 2048
_MAX_BYTES = 32 * MB


class Window:
    limit: float

    def __init__(self, batch_bytes: int) -> None:
        # Each request in flight holds a socket.
        self.max_limit = min(_MAX_BYTES // batch_bytes, allow_open_files(2 * _MAX_REQUESTS) // 2)

    def replied(self, seconds: float) -> None:
        """A request was acknowledged after this long."""

    def refused(self, *, throttled: bool) -> None:
        """A request was throttled, met a server error, or was dropped."""

    def adjust(self, in_flight: int, oldest_s: float, step_s: float) -> None:
        """Update `limit`. `oldest_s` is the age of the oldest request in flight.

        `step_s` is the time since the last call, or 0 if the sender was short of CPU.
        """
        raise NotImplementedError


class PacedWindow(Window):
    """Little's law: a sender on schedule has at most rate x latency in flight, so slow replies never hold it back.

    The limit grows only while there is CPU to spare. A sender that is short of it would otherwise open a connection
    for every overdue batch, and fall further behind during the handshakes.
    """

    _SPARE = 16
    _SPARE_S = 0.01
    _HEADROOM = 1.5

    def __init__(self, batch_bytes: int, requests_per_s: float) -> None:
        super().__init__(batch_bytes)
        self._rate = self._HEADROOM * requests_per_s
        self.limit = self.needed(0)

    def needed(self, latency_s: float) -> int:
        return min(self.max_limit, self._SPARE + math.ceil(self._rate * (latency_s + self._SPARE_S)))

    def adjust(self, in_flight: int, oldest_s: float, step_s: float) -> None:
        self.limit = min(self.needed(oldest_s), self.limit + self._rate * step_s)


class FlatOutWindow(Window):
    """Grows until requests queue behind each other, which shows as a round in which even the quickest reply is slow.

    A link that serves its connections unfairly lets a few through quickly, so a mean that has doubled counts too.
    A larger window would add waiting but no speed, and on a slow uplink would make the requests time each other out.
    """

    _SLACK = 1.5
    _MEAN_SLACK = 2
    _SLACK_S = 0.005
    _quickest_s: float
    _total_s: float
    _throttled: bool

    def __init__(self, batch_bytes: int) -> None:
        super().__init__(batch_bytes)
        self.limit = 1
        self._few = min(16, 256 * KB // batch_bytes)
        self._unloaded_s = self._unloaded_mean_s = math.inf
        self._begin_round()

    def replied(self, seconds: float) -> None:
        self._replies += 1
        self._total_s += seconds
        if seconds < self._quickest_s:
            self._quickest_s = seconds

    def refused(self, *, throttled: bool) -> None:
        """A request that is backing off still counts as in flight, so raise the limit to let a few others past it."""
        self._throttled |= throttled
        self.limit = max(self.limit, self._few)

    def adjust(self, in_flight: int, oldest_s: float, step_s: float) -> None:
        if not self.limit <= min(in_flight, self._replies):
            return
        if self.limit == 1:  # a lone request queues behind no other, so it measures the unloaded latency afresh
            self._unloaded_s = self._unloaded_mean_s = math.inf
        mean_s = self._total_s / self._replies
        self._unloaded_s = min(self._unloaded_s, self._quickest_s)
        self._unloaded_mean_s = min(self._unloaded_mean_s, mean_s)
        slower_s = max(
            self._quickest_s - self._SLACK * self._unloaded_s, mean_s - self._MEAN_SLACK * self._unloaded_mean_s
        )
        if self._throttled or slower_s > self._SLACK_S:
            self.limit = max(1, self.limit * 3 // 4)
        elif step_s:  # without CPU to spare, more connections would only add their handshakes
            self.limit = min(self.max_limit, 2 * self.limit)
        self._begin_round()

    def _begin_round(self) -> None:
        self._replies = 0
        self._total_s = 0
        self._quickest_s = math.inf
        self._throttled = False
