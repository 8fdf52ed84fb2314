"""What the generator orders its senders to do, and the news that they give back. A send is one fill or one profile.

In a fleet these travel as JSON over Locust's connection, which is unauthenticated. So an order is only data, checked on
arrival, and never names an endpoint or a key.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from experiment.store.sending import ClientName
from loadgen.accounting.causes import Loss
from loadgen.accounting.tally import Tally
from loadgen.schedule import Shard
from loadgen.target import Target


@dataclass(frozen=True)
class _Message:
    send: int  # which of the generator's sends it belongs to


@dataclass(frozen=True)
class Prepare(_Message):
    version: str
    target: Target
    segments: Sequence[tuple[float, float, float]] | None  # of the profile; None for a fill
    shard: Shard
    client: ClientName = ClientName.NATIVE  # a default, so that an older master's order gets the version error
    kind: Literal["prepare"] = "prepare"


@dataclass(frozen=True)
class Ping(_Message):
    kind: Literal["ping"] = "ping"


@dataclass(frozen=True)
class Start(_Message):
    at: float  # second 0, on the sender's own monotonic clock
    kind: Literal["start"] = "start"


@dataclass(frozen=True)
class Extend(_Message):
    total: int  # the number of messages that the fill is to reach, over all its shards
    kind: Literal["extend"] = "extend"


@dataclass(frozen=True)
class Stop(_Message):
    kind: Literal["stop"] = "stop"


@dataclass(frozen=True)
class Pong(_Message):
    clock: float
    kind: Literal["pong"] = "pong"


@dataclass(frozen=True)
class Second(_Message):
    queue: str
    tally: Tally
    kind: Literal["second"] = "second"


@dataclass(frozen=True)
class Settled(_Message):
    """The shard has reached the fill's total, and waits for more."""

    tally: Tally  # the tally of the second that is still open, which will be sent again
    kind: Literal["settled"] = "settled"


@dataclass(frozen=True)
class Done(_Message):
    fault: str | None = None
    kind: Literal["done"] = "done"


@dataclass(frozen=True)
class Lost(_Message):
    how: Loss
    ending: str = ""  # how the process ended, where that is known
    kind: Literal["lost"] = "lost"


Order = Prepare | Ping | Start | Extend | Stop
News = Pong | Second | Settled | Done | Lost
