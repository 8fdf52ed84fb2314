"""What the channel asks of a client. A client makes single attempts; pacing, retries and accounting are not its job."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from experiment.plan.units import KB

MAX_IDLE_S = 60  # a firewall may forget a quiet connection, and tell neither end
MAX_REPLY_BYTES = 2**20
_REPLY_S = 10
_SLOWEST_BYTES_PER_S = 16 * KB


def timeout_s(request_bytes: int = 0) -> float:
    """Return the timeout for a connection or a reply, including the time to upload the request on a very slow link."""
    return _REPLY_S + request_bytes / _SLOWEST_BYTES_PER_S


class HttpReply(NamedTuple):
    status: int
    content: bytes
    raw: bytes  # the reply from its headers on; they are seldom needed, and parsing them would slow every request

    def header(self, name: str) -> str | None:
        head = self.raw.partition(b"\r\n\r\n")[0].decode("latin-1")
        found = re.search(rf"(?im)^{name}:(.*)", head)
        return found[1].strip() if found else None


class TunnelRefused(OSError):
    def __init__(self, status: int) -> None:
        super().__init__(f"the proxy answered HTTP {status}")
        self.status = status


class Client(Protocol):
    """Sends one target's messages, by the route and with the latest keys of an `Access`."""

    async def open(self) -> None:
        """Do any slow set-up now, before a message is due."""

    async def close(self) -> None: ...

    async def send(self, numbers: Sequence[int]) -> HttpReply:
        """Make one SendMessageBatch call, with each entry's index as its id. Raise `OSError` if no whole reply came."""

    async def knock(self) -> None:
        """Make an empty, unsigned request, to leave a connection open. This raises as `send` does."""
