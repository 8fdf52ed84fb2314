"""Where messages go, and what they are like."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from experiment import limits
from experiment.body import NUMBER_DIGITS
from experiment.cost import messages_per_send
from experiment.errors import InputError
from experiment.plan.distribution import Sizes
from experiment.plan.envelopes import Payload
from experiment.plan.messages import HotGroups, size_cycle
from experiment.plan.units import format_size


@dataclass(frozen=True)
class Target:
    """A send counts its messages from 0. Their numbers, which decide size and group, run from `first_number`."""

    queue_url: str  # names the queue inside each request; requests never go to its host
    size: Sizes | int
    groups: int | None = None  # message groups, for a FIFO queue
    hot_groups: HotGroups | None = None
    first_number: int = 0
    # Bodies to send in rotation, after the message number; they override `size`.
    payloads: tuple[Payload, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        named = self.size.named if isinstance(self.size, Sizes) and not self.payloads else self.sizes
        for size in (min(named), max(named)):
            if not NUMBER_DIGITS <= size <= limits.MAX_MESSAGE_BYTES:
                raise InputError(
                    f"a message of {format_size(round(size))} cannot be sent: choose a size from {NUMBER_DIGITS}B,"
                    f" which is the room for its number, to SQS's limit of {format_size(limits.MAX_MESSAGE_BYTES)}"
                )
        if self.groups is not None and self.groups < 1:
            raise InputError("a FIFO queue needs at least 1 message group")

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The cycle of message sizes in bytes: message number n has `sizes[n % len(sizes)]`."""
        if self.payloads:
            return tuple(NUMBER_DIGITS + payload.size for payload in self.payloads)
        return size_cycle(self.size) if isinstance(self.size, Sizes) else (self.size,)

    @cached_property
    def mean_size(self) -> int:
        return round(fmean(self.sizes))

    @cached_property
    def batch(self) -> int:
        """How many messages a full request carries, unless they are larger than most: see `fitting`."""
        return messages_per_send(self.mean_size)

    @property
    def batch_bytes(self) -> int:
        return self.batch * self.mean_size

    def fitting(self) -> list[int]:
        """Return a cycle of counts: item n is how many messages fit in a request that starts at the send's nth."""
        sizes, counts = self.sizes, []
        for first in range(self.first_number, self.first_number + len(sizes)):
            count, room = 0, limits.MAX_MESSAGE_BYTES
            while count < self.batch and (room := room - sizes[(first + count) % len(sizes)]) >= 0:
                count += 1
            counts.append(count)
        return counts
