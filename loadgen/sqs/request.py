"""The native client's SendMessageBatch: its JSON, joined from pieces made beforehand, and its SigV4 signature."""

import hmac
import secrets
import time
from binascii import hexlify
from collections.abc import Sequence
from functools import reduce
from hashlib import sha256

import orjson
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials

from experiment.body import NUMBER_DIGITS, PADDING
from experiment.plan.messages import group_of
from experiment.plan.units import KB
from loadgen.credentials.login import AccessKeys
from loadgen.target import Target

_NUMBER = b"%%0%dd" % NUMBER_DIGITS
_MAX_JOINED_SIZE = 32 * KB


class Bodies:
    """Builds request bodies. Each entry is an opening, which ends in the message's number, and a tail with the rest.

    An entry's `Id` is its index in the request.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._start = b'{"QueueUrl":%s,"Entries":[' % orjson.dumps(target.queue_url)
        fifo = b""
        if target.groups:
            # SQS drops a repeated deduplication id for five minutes: a retry must repeat it, and another send must not.
            send = secrets.token_hex(8).encode()
            fifo = b'"MessageDeduplicationId":"%s-%s","MessageGroupId":"%s",' % (_NUMBER, send, _NUMBER)
        self._openings = [
            b'%s{"Id":"%d",%s"MessageBody":"%s' % (b"}," if place else b"", place, fifo, _NUMBER)
            for place in range(target.batch)
        ]
        self._tails: Sequence[bytes | memoryview]
        if target.payloads:
            self._tails = [
                orjson.dumps(body)[1:] + (b',"MessageAttributes":' + orjson.dumps(attributes) if attributes else b"")
                for body, attributes in target.payloads
            ]
        else:
            padding = memoryview(PADDING * max(target.sizes) + b'"')
            self._tails = [padding[NUMBER_DIGITS - size - 1 :] for size in target.sizes]

    def of(self, messages: Sequence[int]) -> list[bytes | memoryview]:
        """Return the request's body, joined into one piece unless the copying would cost more than it saves."""
        target, tails, period = self._target, self._tails, len(self._tails)
        first, groups = target.first_number, target.groups
        parts: list[bytes | memoryview] = [self._start]
        for opening, number in zip(self._openings, messages, strict=False):
            number += first
            fields = (number, group_of(number, groups, target.hot_groups), number) if groups else number
            parts += (opening % fields, tails[number % period])
        parts.append(b"}]}")
        return parts if target.mean_size > _MAX_JOINED_SIZE else [b"".join(parts)]


OPERATION_HEADERS = {"content-type": "application/x-amz-json-1.0", "x-amz-target": "AmazonSQS.SendMessageBatch"}


class Signer:
    def __init__(self, url: str, region: str, keys: AccessKeys) -> None:
        self._keys = keys
        self._url = url
        self._region = region
        self._second = -1

    def headers(self, body: Sequence[bytes | memoryview], epoch: float) -> bytes:
        """Return the header lines that vary by request, and the blank line that ends the headers."""
        if int(epoch) != self._second:
            self._prepare(int(epoch))
        content, length = sha256(), 0
        for piece in body:
            content.update(piece)
            length += len(piece)
        request = self._request.copy()
        request.update(hexlify(content.digest()))
        signature = self._signature.copy()
        signature.update(hexlify(request.digest()))
        return b"%s%s\r\ncontent-length: %d\r\n\r\n" % (self._lines, hexlify(signature.digest()), length)

    def _prepare(self, second: int) -> None:
        """Hash this second's canonical request and string to sign, up to the final hash in each.

        Only those final hashes vary between requests, so `headers` copies the two hash states and completes them.
        """
        self._second = second
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(second))
        scope = f"{stamp[:8]}/{self._region}/sqs/aws4_request"
        headers = OPERATION_HEADERS | {"x-amz-date": stamp}
        if self._keys.token:
            headers["x-amz-security-token"] = self._keys.token

        auth = SigV4Auth(ReadOnlyCredentials(*self._keys[:3], None), "sqs", self._region)
        canonical = auth.canonical_request(AWSRequest("POST", self._url, headers))
        *_, signed_headers, payload_hash = canonical.split("\n")
        self._request = sha256(canonical.removesuffix(payload_hash).encode())

        secret = f"AWS4{self._keys.secret_key}".encode()
        key = reduce(lambda key, part: hmac.digest(key, part.encode(), sha256), scope.split("/"), secret)
        self._signature = hmac.new(key, f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n".encode(), sha256)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self._keys.access_key}/{scope}, SignedHeaders={signed_headers}, Signature="
        )
        self._lines = "\r\n".join(f"{name}: {value.strip()}" for name, value in headers.items()).encode()
