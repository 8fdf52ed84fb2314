"""The emulator's HTTP requests, replies and error replies."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import orjson
from aiohttp import web


@dataclass(slots=True)
class Call:
    service: str  # the service that the request was signed for
    method: str
    path: str  # with its query, undecoded
    headers: Mapping[str, str]
    body: bytes

    @property
    def operation(self) -> str:
        """The operation's name, or an empty string: only the JSON protocols name it in a header."""
        return self.headers.get("X-Amz-Target", "").rpartition(".")[2]

    def json(self) -> Any:
        return orjson.loads(self.body)


class ErrorReply(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.headers = {"x-amzn-ErrorType": code}

    def reply(self, *, xml: bool) -> web.Response:
        if xml:
            error = f"<Error><Code>{self.code}</Code><Message>{escape(str(self))}</Message></Error>"
            return web.Response(text=f"<ErrorResponse>{error}</ErrorResponse>", status=self.status)
        return reply({"__type": self.code, "message": str(self)}, self.status, self.headers)


def reply(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = orjson.dumps(document)
    return web.Response(body=body, status=status, headers=headers, content_type="application/x-amz-json-1.0")
