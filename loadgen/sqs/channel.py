"""Send requests through either client, and decide what each reply means for the request's messages."""

import asyncio
import logging
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import orjson

from experiment.aws_errors import EXPIRED, THROTTLED, refusal
from experiment.scrubbing import quote
from experiment.store.sending import ClientName
from loadgen.sqs.access import Access
from loadgen.sqs.client import Client, TunnelRefused
from loadgen.sqs.native_client import NativeClient
from loadgen.target import Target


class RetryReason(Enum):
    THROTTLED = auto()
    UNAVAILABLE = auto()  # a 5xx, a failed entry or a dropped connection
    TIMED_OUT = auto()
    EXPIRED = auto()
    HOPELESS = auto()  # every other request would fare the same


@dataclass(frozen=True)
class Setback:
    """A request that failed in whole or in part. Messages in neither `again` nor `rejected` were acknowledged."""

    cause: RetryReason
    reason: str  # for the user: what happened, then what to do about it
    again: Sequence[int]
    rejected: int = 0


def read_reply(status: int, content: bytes, numbers: Sequence[int]) -> Setback | None:
    """Return the setback that a reply shows, or None if every message was acknowledged."""
    try:
        reply = orjson.loads(content)
        if status == 200:
            return _failed_entries(reply["Failed"], numbers) if reply.get("Failed") else None
        code = str(reply.get("__type", f"HTTP {status}")).rpartition("#")[2]
        message = reply.get("message") or reply.get("Message")
    except (ValueError, LookupError, TypeError, AttributeError):  # not JSON, or not of SQS's shape
        reason = f"the endpoint answered HTTP {status}, but not as SQS does: check the endpoint and the proxy"
        return Setback(_cause(status, ""), reason, numbers)
    return Setback(_cause(status, code), _reason(code, str(message or "")), numbers)


def _cause(status: int, code: str) -> RetryReason:
    if code in THROTTLED or status == 429:
        return RetryReason.THROTTLED
    if code in EXPIRED:
        return RetryReason.EXPIRED
    return RetryReason.UNAVAILABLE if status >= 500 or status == 408 else RetryReason.HOPELESS


def _failed_entries(entries: list[dict[str, Any]], numbers: Sequence[int]) -> Setback:
    passing = {entry["Id"] for entry in entries if not entry.get("SenderFault") or entry["Code"] in THROTTLED}
    again = [number for place, number in enumerate(numbers) if str(place) in passing]
    worst = next((entry for entry in entries if entry["Id"] not in passing), entries[0])
    cause = _cause(500 if again or len(entries) < len(numbers) else 400, worst["Code"])
    return Setback(cause, _reason(worst["Code"], worst.get("Message")), again, len(entries) - len(again))


@lru_cache(64)  # a throttled sender meets the same refusal thousands of times a second
def _reason(code: str, message: str | None) -> str:
    return str(refusal("SendMessageBatch", code, message)).rstrip(".")


_WARM_UP_S = 1
_LOG_EVERY_S = 10  # for each cause of a setback

log = logging.getLogger(__name__)


def _client(name: ClientName, access: Access, target: Target) -> Client:
    if name is ClientName.NATIVE:
        return NativeClient(access, target)
    from loadgen.sqs.aioboto3_client import Aioboto3Client  # only a process that sends with it pays for the import

    return Aioboto3Client(access, target)


class Channel:
    def __init__(self, access: Access, target: Target, client: ClientName) -> None:
        self._access = access
        self._client = _client(client, access, target)
        self._private = bool(target.payloads)
        self._quiet_until: dict[RetryReason, float] = {}

    async def open(self) -> None:
        await self._client.open()

    async def close(self) -> None:
        await self._client.close()

    async def post(self, numbers: Sequence[int]) -> Setback | None:
        """Make one attempt to send the messages. Return None if every message was acknowledged."""
        keys = self._access.keys()  # if the client signs with newer keys than these, a refusal costs one more attempt
        try:
            reply = await self._client.send(numbers)
        except OSError as error:
            unanswered = self._unanswered(error, numbers)
            self._log(unanswered, "no answer: %s: %s", type(error).__name__, error)
            return unanswered
        if not (setback := read_reply(reply.status, reply.content, numbers)):
            return None
        said = setback.reason if self._private else reply.content  # a proxy's error page may repeat a payload
        self._log(setback, "HTTP %d, request id %s, %r", reply.status, reply.header("x-amzn-requestid"), said)
        if setback.cause is RetryReason.EXPIRED and not self._access.renew(keys):
            return Setback(RetryReason.HOPELESS, setback.reason, numbers)
        return setback

    async def warm_up(self, connections: int) -> float:
        """Complete TLS handshakes in advance with empty, unsigned requests. Return the quickest request's duration."""

        async def knock() -> float:
            began = time.monotonic()
            with suppress(OSError):
                async with asyncio.timeout(_WARM_UP_S):
                    await self._client.knock()
            return time.monotonic() - began

        if not self._access.route.endpoint.tls:
            return 0
        return min(await asyncio.gather(*(knock() for _ in range(connections))))

    def _log(self, setback: Setback, form: str, *values: object) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(setback.cause, 0):
            self._quiet_until[setback.cause] = now + _LOG_EVERY_S
            log.warning(f"sqs.SendMessageBatch: {form}", *values)

    def _unanswered(self, error: OSError, numbers: Sequence[int]) -> Setback:
        host, detail = self._access.route.origin, error.strerror or str(error)
        match error:
            case ssl.SSLCertVerificationError():
                step = "point AWS_CA_BUNDLE at the authority that signed it"
                return Setback(RetryReason.HOPELESS, f"{host} is not trusted ({error.verify_message}): {step}", numbers)
            case TunnelRefused(status=status):
                step = "give the right login in HTTPS_PROXY" if status == 407 else "check HTTPS_PROXY and NO_PROXY"
                return Setback(_cause(status, ""), f"{host} cannot be reached ({detail}): {step}", numbers)
            case TimeoutError():
                cause, detail = RetryReason.TIMED_OUT, "timed out"
            case _:
                cause = RetryReason.UNAVAILABLE
        step = "check the network, the endpoint and the proxy settings"
        return Setback(cause, f"{host} did not answer ({quote(detail)}): {step}", numbers)
