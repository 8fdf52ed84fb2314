"""The project's own client, for loads that would cost AWS's SDK too much CPU."""

import asyncio
import time
from collections.abc import Sequence

from loadgen.sqs.access import Access
from loadgen.sqs.client import Client, HttpReply, timeout_s
from loadgen.sqs.connection import Connection, Pool
from loadgen.sqs.request import Bodies
from loadgen.target import Target


class NativeClient(Client):
    def __init__(self, access: Access, target: Target) -> None:
        self._access = access
        self._bodies = Bodies(target)
        self._pool = Pool(access.route, timeout_s())
        self._start = b"POST" + access.route.head

    async def open(self) -> None:
        """The native client needs no set-up."""

    async def close(self) -> None:
        self._pool.close()

    async def send(self, numbers: Sequence[int]) -> HttpReply:
        connection = self._pool.idle() or await self._pool.connect()
        reply = await self._write(connection, numbers)
        self._pool.release(connection)
        return reply

    async def knock(self) -> None:
        connection = self._pool.idle() or await self._pool.connect()
        try:
            await connection.request([b"GET%s\r\n" % self._access.route.head], timeout_s())
        except asyncio.CancelledError:
            connection.close()
            raise
        self._pool.release(connection)

    def _write(self, connection: Connection, numbers: Sequence[int]) -> asyncio.Future[HttpReply]:
        """Write a request. Its body is freed before the reply is awaited, so the next body reuses CPU-cached memory."""
        body = self._bodies.of(numbers)
        head = self._start + self._access.signer().headers(body, time.time())
        parts = [head + body[0]] if len(body) == 1 else [head, *body]  # each part costs a TLS record
        return connection.request(parts, timeout_s(sum(map(len, body))))
