"""Which messages leave together, and when. Times are seconds since the send began."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from experiment.limits import MAX_BATCH_ENTRIES
from experiment.plan.profile import Profile

LINGER_S = 0.01  # a message waits at most this long for others to share its request

# Message numbers, and when the first of them fell due.
Batch = tuple[range, float]

_ALL_FIT = (MAX_BATCH_ENTRIES,)


@dataclass(frozen=True)
class Shard:
    """One worker's share of a send. The numbers are cut into blocks of one full batch, dealt to the shards in turn."""

    batch: int
    index: int = 0
    shards: int = 1

    @property
    def first(self) -> int:
        return self.index * self.batch

    def batch_end(self, first: int, fitting: Sequence[int]) -> int:
        """Return the end of the batch that starts at `first`: its block's end, or sooner if the request is full."""
        return first + min(self.batch - first % self.batch, fitting[first % len(fitting)])

    def resume_at(self, end: int) -> int:
        """Return this shard's next message number, after a batch whose last number was `end - 1`."""
        return end if end % self.batch else end + (self.shards - 1) * self.batch

    def count_below(self, end: int) -> int:
        rounds, rest = divmod(end, self.shards * self.batch)
        return rounds * self.batch + min(max(rest - self.first, 0), self.batch)

    def end_of(self, count: int) -> int:
        """Return one more than the last of this shard's first `count` message numbers."""
        rounds, rest = divmod(count - 1, self.batch)
        return rounds * self.shards * self.batch + self.first + rest + 1 if count else 0


class Schedule(Protocol):
    @property
    def next_at(self) -> float:
        """When `take` will next give a batch; infinite once there are no more."""

    def take(self, now: float) -> Batch | None:
        """The next batch, if its time has come."""

    def planned(self, now: float) -> int:
        """Return how many messages must be accounted for by `now`."""

    def cut(self, now: float) -> None:
        """Drop from the plan all that has not yet fallen due."""


class FlatOut:
    """One shard of a fill. A message falls due when it is taken."""

    def __init__(self, shard: Shard, fitting: Sequence[int] = _ALL_FIT) -> None:
        self.total = 0  # over all shards; raise it to send more
        self._shard = shard
        self._fitting = fitting
        self._next = shard.first

    @property
    def next_at(self) -> float:
        return 0 if self._next < self.total else math.inf

    def take(self, now: float) -> Batch | None:
        if (first := self._next) >= self.total:
            return None
        end = min(self._shard.batch_end(first, self._fitting), self.total)
        self._next = self._shard.resume_at(end)
        return range(first, end), now

    def planned(self, now: float) -> int:
        return self._shard.count_below(self._next)

    def cut(self, now: float) -> None:
        self.total = min(self.total, self._next)


class Paced:
    """One shard of a profile. Nothing is stored for a message that is waiting, so falling behind takes no memory."""

    def __init__(self, profile: Profile, shard: Shard, fitting: Sequence[int] = _ALL_FIT) -> None:
        self._profile = profile
        self._shard = shard
        self._fitting = fitting
        self._total = profile.total
        # Estimate the requests a second at the peak: those that the blocks need, and one more for every LINGER_S.
        blocks = profile.peak / shard.batch
        per_block = fmean(math.ceil(shard.batch / count) for count in fitting)
        self.peak_requests = min(profile.peak, blocks * per_block + 1 / LINGER_S) / shard.shards
        self._line_up(shard.first)

    def take(self, now: float) -> Batch | None:
        if now < self.next_at:
            return None
        batch = self._next
        end = batch[0].stop
        self._line_up(self._shard.resume_at(end))
        return batch

    def planned(self, now: float) -> int:
        return self._shard.count_below(min(self._profile.count(now), self._total))

    def cut(self, now: float) -> None:
        # The margin covers a message taken at the very moment it fell due, which rounding could leave out.
        self._total = min(self._total, self._profile.count(now + 1e-6))
        self._line_up(self._next[0].start)

    def _line_up(self, first: int) -> None:
        if first >= self._total:
            self._next, self.next_at = (range(first, first), math.inf), math.inf
            return
        due = self._profile.time_of(first)
        end = min(self._shard.batch_end(first, self._fitting), self._total)
        self.next_at = self._profile.time_of(end - 1)
        if self.next_at > due + LINGER_S:
            end = max(first + 1, self._profile.count(due + LINGER_S))
            self.next_at = self._profile.time_of(end - 1)
        self._next = range(first, end), due
