"""The client on AWS's SDK: aioboto3 validates, serializes and signs each request, and aiohttp carries it.

The aiohttp session is made here, because the one that aiobotocore 2.25 makes could hand signed requests to the wrong
host. It checks no certificate behind a proxy and no host name without one, and it follows redirects.
"""

import secrets
from base64 import b64decode
from collections.abc import Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import aioboto3
import aiohttp
from aiobotocore.awsrequest import AioAWSResponse
from aiobotocore.config import AioConfig
from aiobotocore.credentials import AioCredentials
from aiobotocore.session import get_session
from aiohttp.http import HttpProcessingError
from botocore.awsrequest import AWSPreparedRequest
from botocore.credentials import ReadOnlyCredentials

from experiment.body import NUMBER_DIGITS, PADDING
from experiment.plan.envelopes import Attributes
from experiment.plan.messages import group_of
from loadgen.sqs.access import Access
from loadgen.sqs.client import MAX_IDLE_S, MAX_REPLY_BYTES, Client, HttpReply, TunnelRefused, timeout_s
from loadgen.target import Target

# Each of these overrides a setting that the user may have.
_CONFIG = {
    "retries": {"mode": "standard", "total_max_attempts": 1},  # the sender retries, and counts each attempt
    "signature_version": "v4",
    "defaults_mode": "legacy",  # "auto" would ask the instance metadata service
    "use_fips_endpoint": False,  # the route's endpoint reflects both settings, and botocore refuses them with one given
    "use_dualstack_endpoint": False,
}

_reply: ContextVar[HttpReply | None] = ContextVar("reply")  # the reply to the request that this task is making


class Aioboto3Client(Client):
    def __init__(self, access: Access, target: Target) -> None:
        self._access = access
        self._queue_url = target.queue_url
        self._entries = _Entries(target)
        self._opened = AsyncExitStack()

    async def open(self) -> None:
        route = self._access.route
        trusted = route.endpoint.tls or route.first_hop.tls or True
        # The connector needs no limit, because the sender's `Window` limits the requests in flight.
        connector = aiohttp.TCPConnector(ssl=trusted, limit=0, keepalive_timeout=MAX_IDLE_S)
        http = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)
        self._http = await self._opened.enter_async_context(http)
        sqs = _session(self._access).client("sqs", endpoint_url=route.url, config=AioConfig(**_CONFIG))
        self._sqs = await self._opened.enter_async_context(sqs)
        self._sqs.meta.events.register("before-send.sqs", self._carry)

    async def close(self) -> None:
        await self._opened.aclose()

    async def send(self, numbers: Sequence[int]) -> HttpReply:
        """Return the raw reply even if the SDK raises on it, so that the channel judges both clients' replies alike."""
        _reply.set(None)
        try:
            await self._sqs.send_message_batch(QueueUrl=self._queue_url, Entries=self._entries.of(numbers))
        except Exception:
            if not _reply.get():
                raise
        reply = _reply.get()
        assert reply
        return reply

    async def knock(self) -> None:
        await self._request("GET", self._access.route.url, {}, b"")

    async def _carry(self, request: AWSPreparedRequest, **_: object) -> AioAWSResponse:
        assert isinstance(request.body, bytes)
        headers = {name: text.decode() if isinstance(text, bytes) else text for name, text in request.headers.items()}
        _reply.set(reply := await self._request("POST", request.url, headers, request.body))
        return AioAWSResponse(request.url, reply.status, {}, _Content(reply.content))

    async def _request(self, method: str, url: str, headers: dict[str, str], body: bytes) -> HttpReply:
        route = self._access.route
        tunnelled = bool(route.connect)  # in a tunnel, the proxy's login goes only in the CONNECT, and never to SQS
        try:
            async with self._http.request(
                method,
                url,
                data=body or None,
                headers=headers | {"Accept-Encoding": "identity"} | ({} if tunnelled else route.proxy_login),
                proxy=route.proxy_url,
                proxy_headers=route.proxy_login if tunnelled else None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout_s(len(body)), connect=timeout_s()),
            ) as response:
                content = b""
                async for piece in response.content.iter_any():
                    if len(content := content + piece) > MAX_REPLY_BYTES:
                        raise OSError("its reply was far too long")
                return HttpReply(response.status, content, b"\r\n".join(map(b": ".join, response.raw_headers)))
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise _os_error(error) from None


def _os_error(error: Exception) -> OSError:
    """Convert aiohttp's error to an `OSError`, dropping any text that may quote a reply, which may repeat a payload."""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=OSError() as untrusted):
            return untrusted
        case aiohttp.ClientHttpProxyError():
            return TunnelRefused(error.status)
        case OSError():
            return error
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return ConnectionError("the connection was closed")
    return OSError("its reply was not HTTP")


class _Content:
    """A reply's body that has been read already, for the SDK to parse."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    async def read(self) -> bytes:
        return self._content


class _Keys(AioCredentials):  # type: ignore[misc]  # aiobotocore has no types
    """Both the session's credential provider and its credentials, so that the SDK never looks up keys itself."""

    def __init__(self, access: Access) -> None:
        super().__init__("", "")
        self._access = access

    async def load_credentials(self) -> "_Keys":
        return self

    async def get_frozen_credentials(self) -> ReadOnlyCredentials:
        return ReadOnlyCredentials(*self._access.keys()[:3], None)


@lru_cache(1)
def _session(access: Access) -> aioboto3.Session:
    core = get_session()
    core.register_component("credential_provider", _Keys(access))
    return aioboto3.Session(botocore_session=core, region_name=access.region)


class _Entries:
    """The same messages as the native client's `Bodies`, in the form that the SDK takes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._padding = PADDING.decode()
        self._payloads = [(body, _with_bytes(attributes)) for body, attributes in target.payloads]
        self._send = secrets.token_hex(8)  # a retry must repeat a deduplication id, and another send must not

    def of(self, messages: Sequence[int]) -> list[dict[str, Any]]:
        return [self._entry(place, self._target.first_number + message) for place, message in enumerate(messages)]

    def _entry(self, place: int, number: int) -> dict[str, Any]:
        target, digits = self._target, f"{number:0{NUMBER_DIGITS}}"
        entry: dict[str, Any] = {"Id": str(place)}
        if self._payloads:
            body, attributes = self._payloads[number % len(self._payloads)]
            entry["MessageBody"] = digits + body
            if attributes:
                entry["MessageAttributes"] = attributes
        else:
            entry["MessageBody"] = digits.ljust(target.sizes[number % len(target.sizes)], self._padding)
        if target.groups:
            entry["MessageGroupId"] = f"{group_of(number, target.groups, target.hot_groups):0{NUMBER_DIGITS}}"
            entry["MessageDeduplicationId"] = f"{digits}-{self._send}"
        return entry


def _with_bytes(attributes: Attributes) -> dict[str, dict[str, str | bytes]]:
    """Decode binary attributes. A payload holds them in base64, and the SDK would encode them a second time."""
    return {
        name: {key: b64decode(value) if key == "BinaryValue" else value for key, value in fields.items()}
        for name, fields in attributes.items()
    }
