"""One second of sending: the run folder's row, and the evidence of why a sender fell behind."""

import fcntl
import math
import sys
import termios
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path

import psutil

from experiment.store.sending import SendSecond

OVERDUE_S = 1
SLOTS = 10  # each second is split into this many slots, so that lag can be followed even in a one-second send

_BUCKETS_PER_E = 100  # so that each bucket of lateness is 1% wider than the one before
_SUMMED = ("planned", "sent", "failed", "requests", "retries", "throttled", "replies", "refused", "overdue")
_WORST = ("lateness_ms", "cpu", "stalled", "host_cpu", "uploading")


@dataclass
class Tally(SendSecond):
    replies: int = 0  # the requests that `latency_ms` is the mean of
    refused: int = 0  # requests that were throttled, answered with a server error, or dropped
    overdue: int = 0  # messages that left more than OVERDUE_S late
    acknowledged: list[int] = field(default_factory=lambda: [0] * SLOTS)  # `sent`, by slot
    stalled: float = 0  # seconds for which the sender was due to run and did not
    host_cpu: float = 0  # the busy share of all the host's cores
    uploading: float = 0  # the share of slow requests whose bytes had not all reached the other end
    late: dict[int, int] = field(default_factory=dict)  # messages, by bucket of lateness

    def acknowledge(self, messages: int, due: float, left: float, now: float) -> None:
        self.sent += messages
        self.replies += 1
        self.latency_ms += (1000 * (now - left) - self.latency_ms) / self.replies
        self.acknowledged[int(now * SLOTS) % SLOTS] += messages
        late_ms = 1000 * (left - due)
        if late_ms > self.lateness_ms:
            self.lateness_ms = late_ms
        if late_ms > 1000 * OVERDUE_S:
            self.overdue += messages
        bucket = math.ceil(_BUCKETS_PER_E * math.log1p(1000 * late_ms)) if late_ms > 0 else 0
        self.late[bucket] = self.late.get(bucket, 0) + messages

    def add(self, other: "Tally") -> None:
        """Merge in another sender's tally of the same second, except for its `late` buckets."""
        if other.replies:
            self.latency_ms += (other.latency_ms - self.latency_ms) * other.replies / (self.replies + other.replies)
        self.acknowledged = [ours + theirs for ours, theirs in zip(self.acknowledged, other.acknowledged, strict=True)]
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in _WORST:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))

    def row(self) -> SendSecond:
        return SendSecond(**{column.name: getattr(self, column.name) for column in fields(SendSecond)})


def lateness_percentile(late: Mapping[int, int], share: float) -> float:
    """Return a percentile of the bucketed lateness, in milliseconds and at most 1% too high."""
    wanted = share * sum(late.values())
    for bucket in sorted(late):
        wanted -= late[bucket]
        if wanted <= 0:
            return math.expm1(bucket / _BUCKETS_PER_E) / 1000
    return 0


_SLOW_S = 0.25


class SendCounter:
    def __init__(self, planned: Callable[[float], int], on_tally: Callable[[Tally], None]) -> None:
        self._planned = planned
        self._on_tally = on_tally
        self._tally = Tally(0)
        self._end = 1
        self._counted = self._settled = 0
        self._cpu_read_at = (0.0, time.process_time())
        self._sampled = -1
        psutil.cpu_percent()

    def at(self, now: float) -> Tally:
        """Return the tally of the second that `now` is in. Earlier seconds are closed and passed to `on_tally`."""
        if now >= self._end:
            self._read_cpu(now)
            while now >= self._end:
                self._close(self._planned(self._end))
        return self._tally

    def watch(self, now: float, overslept_s: float, in_flight: int, oldest_s: float) -> None:
        tally = self.at(now)
        tally.stalled += overslept_s
        if oldest_s > _SLOW_S and self._sampled != tally.second:
            self._sampled = tally.second
            tally.uploading = _uploading(in_flight)

    def settle(self, now: float) -> Tally:
        """Return the open second's tally. With nothing in flight, planned but unacknowledged messages have failed."""
        tally, planned = self.at(now), self._planned(now + 1)
        tally.planned = planned - self._counted
        tally.failed = planned - self._settled - tally.sent
        self._read_cpu(now)
        return tally

    def _read_cpu(self, now: float) -> None:
        (then, used), self._cpu_read_at = self._cpu_read_at, (now, time.process_time())
        self._tally.cpu = (self._cpu_read_at[1] - used) / max(now - then, _SLOW_S)
        self._tally.host_cpu = psutil.cpu_percent() / 100

    def _close(self, planned: int) -> None:
        tally, self._tally = self._tally, Tally(self._end)
        self._end += 1
        tally.planned, self._counted = planned - self._counted, planned
        self._settled += tally.sent + tally.failed
        self._on_tally(tally)


def _uploading(in_flight: int) -> float:
    """The share of requests with bytes still in the kernel's send queue: they wait for the network, not for SQS."""
    if sys.platform != "linux":
        return 1  # the queue cannot be read here, so blame the network: when SQS is the limit, it throttles
    sockets = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # not a socket, or closed by now
            sockets += any(fcntl.ioctl(int(descriptor.name), termios.TIOCOUTQ, bytes(4)))
    return min(1, sockets / in_flight)
