"""The native client's HTTP/1.1 to one endpoint, on kept-alive connections that carry one request at a time.

aiofastnet does the sockets and TLS, and httptools reads the replies. A general client costs twice the CPU.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import cast

import aiofastnet
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from loadgen.sqs.client import MAX_IDLE_S, MAX_REPLY_BYTES, HttpReply, TunnelRefused
from loadgen.sqs.route import Route


class Connection(asyncio.Protocol):
    """Every failure is raised as an `OSError`, and closes the connection."""

    _transport: asyncio.Transport

    def __init__(self, peers: set["Connection"]) -> None:
        self.open = True
        self.used_at = monotonic()
        self._peers = peers
        self._loop = asyncio.get_running_loop()
        self._parser = HttpResponseParser(self)
        self._reply: asyncio.Future[HttpReply] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0
        self._content = self._raw = b""
        self._tunnelling = False

    def request(self, parts: Sequence[bytes | memoryview], timeout: float) -> asyncio.Future[HttpReply]:
        """Write a request and return its future reply. Requests share one timer, which is reset if it fires early."""
        self.used_at = monotonic()
        self._deadline = self.used_at + timeout
        self._content = self._raw = b""
        reply = self._reply = self._loop.create_future()
        self._timer = self._timer or self._loop.call_later(timeout, self._check_deadline)
        if self.open:
            self._transport.writelines(parts)
        else:
            self.connection_lost(None)
        return reply

    async def tunnel(self, connect: bytes, host: str, tls: ssl.SSLContext, timeout: float) -> None:
        """Have the proxy at the other end pass TLS through to `host`."""
        self._tunnelling = True
        if not 200 <= (status := (await self.request([connect], timeout)).status) < 300:
            raise TunnelRefused(status)
        self._tunnelling, self._parser = False, HttpResponseParser(self)
        self._transport = await aiofastnet.start_tls(self._loop, self._transport, self, tls, server_hostname=host)

    def close(self, error: OSError | None = None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error or ConnectionResetError("the connection was closed"))
        if self._timer:
            self._timer.cancel()
        if self.open:
            self.open = False
            self._peers.discard(self)
            self._transport.abort()

    def _check_deadline(self) -> None:
        self._timer = None
        if self._reply and not self._reply.done():
            if (left := self._deadline - monotonic()) > 0:
                self._timer = self._loop.call_later(left, self._check_deadline)
            else:
                self.close(TimeoutError())

    # Called by the transport.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peers.add(self)

    def data_received(self, data: bytes) -> None:
        self._raw += data
        if len(self._raw) > MAX_REPLY_BYTES:
            self.close(OSError("its reply was far too long"))
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.close(OSError("its reply was not HTTP"))

    def connection_lost(self, error: Exception | None) -> None:
        reply = self._so_far()
        if reply.content and not (error or reply.header("content-length") or reply.header("transfer-encoding")):
            self._finish()  # a reply with neither header ends when its connection closes
        self.close(error if isinstance(error, OSError) else None)

    # Called by the parser.

    def on_headers_complete(self) -> None:
        if self._tunnelling:  # the reply to CONNECT has no body
            self._finish()

    def on_body(self, body: bytes) -> None:
        self._content += body

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() >= 200 and not self._tunnelling:
            asked = self._finish()
            if not asked or not self._parser.should_keep_alive():
                self.close()

    def _finish(self) -> bool:
        if not self._reply or self._reply.done():
            return False
        self._reply.set_result(self._so_far())
        return True

    def _so_far(self) -> HttpReply:
        return HttpReply(self._parser.get_status_code(), self._content, self._raw)


class Pool:
    """Connections are used in turn, so that the spare ones stay open until a stall needs them."""

    def __init__(self, route: Route, connect_timeout: float) -> None:
        self._route = route
        self._connect_timeout = connect_timeout
        self._all: set[Connection] = set()
        self._idle: deque[Connection] = deque()

    def idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.popleft()
            if connection.open and monotonic() - connection.used_at < MAX_IDLE_S:
                return connection
            connection.close()
        return None

    def release(self, connection: Connection) -> None:
        self._idle.append(connection)

    async def connect(self) -> Connection:
        route, loop = self._route, asyncio.get_running_loop()
        hop = route.first_hop
        async with asyncio.timeout(self._connect_timeout):
            _, connection = await aiofastnet.create_connection(
                loop, partial(Connection, self._all), hop.host, hop.port, ssl=hop.tls, happy_eyeballs_delay=0.25
            )
            if route.connect and route.endpoint.tls:
                try:
                    await connection.tunnel(
                        route.connect, route.endpoint.host, route.endpoint.tls, self._connect_timeout
                    )
                except BaseException:
                    connection.close()
                    raise
        return connection

    def close(self) -> None:
        for connection in list(self._all):
            connection.close()
