"""The SQS calls that touch messages, in the JSON protocol."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

import orjson
from aiohttp import web

from emulator.model.queue import ID_PREFIX, Queue, Receipt, records_of
from emulator.server.account import EmulatedAccount
from emulator.server.wire import Call, ErrorReply, reply
from experiment import limits

Document = dict[str, Any]

LONG_POLL_TICK_S = 0.05
MAX_WAIT_S = 20
_CONTROL_PLANE = frozenset(
    "CreateQueue DeleteQueue GetQueueUrl ListQueues SetQueueAttributes ListQueueTags TagQueue UntagQueue".split()  # noqa: SIM905
)
# SQS also sends the code that an error had in its query protocol, and that is the one which botocore reports.
_QUERY_CODES = {"QueueDoesNotExist": "NonExistentQueue", "BatchRequestTooLong": "BatchRequestTooLong"}


class Sqs:
    def __init__(self, account: EmulatedAccount, control: Callable[[Call], Awaitable[web.Response]]) -> None:
        self._account = account
        self._control = control
        self._receipts: dict[str, Receipt] = {}
        self._receipt_numbers = count()

    async def answer(self, call: Call) -> web.Response:
        operation = call.operation
        if operation in _CONTROL_PLANE:
            return await self._control(call)
        if not operation:
            raise ErrorReply("UnsupportedOperation", "The emulator speaks only SQS's JSON protocol.")
        request = call.json()
        queue = self._account.queues.get(request["QueueUrl"].rpartition("/")[2])
        if queue is None:
            raise _refusal("QueueDoesNotExist", "The specified queue does not exist.")
        match operation:
            case "SendMessageBatch":
                return reply(self._send_batch(queue, _entries(request)))
            case "SendMessage":
                sent = self._send_batch(queue, [request | {"Id": ""}])
                for failed in sent["Failed"]:
                    raise _refusal(failed["Code"], failed["Message"])
                return reply(sent["Successful"][0])
            case "ReceiveMessage":
                return reply(await self._receive(queue, request))
            case "DeleteMessage":
                self._delete(queue, request["ReceiptHandle"])
                return reply({})
            case "DeleteMessageBatch":
                for entry in _entries(request):
                    self._delete(queue, entry["ReceiptHandle"])
                return reply({"Successful": [{"Id": entry["Id"]} for entry in request["Entries"]], "Failed": []})
            case "GetQueueAttributes":
                return _with_counts(await self._control(call), queue)
        raise _refusal("UnsupportedOperation", f"The emulator has no {operation}.")

    def _send_batch(self, queue: Queue, entries: list[Document]) -> Document:
        spec = self._account.inventory.queues[queue.name]
        bodies: list[bytes] = [entry["MessageBody"].encode() for entry in entries]
        if len(bodies) > 1 and sum(map(len, bodies)) > limits.MAX_MESSAGE_BYTES:
            raise _refusal("BatchRequestTooLong", f"Batch requests cannot exceed {limits.MAX_MESSAGE_BYTES} bytes.")
        successful, failed, sizes = [], [], []
        for entry, body in zip(entries, bodies, strict=True):
            group = deduplication = None
            if queue.fifo:
                group, deduplication = entry.get("MessageGroupId"), entry.get("MessageDeduplicationId")
                if deduplication is None and spec.content_deduplication:
                    deduplication = hashlib.sha256(body).hexdigest()
            if not 0 < len(body) <= spec.max_bytes:
                fault = f"A message must hold from 1 to {spec.max_bytes} bytes."
            elif queue.fifo and not (group and deduplication):
                fault = "A FIFO queue needs a MessageGroupId, and a MessageDeduplicationId or content deduplication."
            else:
                serial = queue.send(entry["MessageBody"], len(body), group, deduplication)
                message_id = f"{ID_PREFIX}{serial}"
                successful.append({"Id": entry["Id"], "MessageId": message_id, "MD5OfMessageBody": _md5(body)})
                sizes.append(len(body))
                continue
            failed.append({"Id": entry["Id"], "SenderFault": True, "Code": "InvalidParameterValue", "Message": fault})
        queue.announce(sizes)
        return {"Successful": successful, "Failed": failed}

    async def _receive(self, queue: Queue, request: Document) -> Document:
        maximum, wait = request.get("MaxNumberOfMessages", 1), request.get("WaitTimeSeconds", 0)
        hidden = request.get("VisibilityTimeout", queue.visibility_timeout)
        if not (1 <= maximum <= limits.MESSAGES_PER_POLL and 0 <= wait <= MAX_WAIT_S and hidden >= 0):
            raise _refusal("InvalidParameterValue", "Ask for 1 to 10 messages, and wait from 0 to 20 seconds.")
        deadline = time.monotonic() + wait
        while not queue.receivable and time.monotonic() < deadline:
            await asyncio.sleep(LONG_POLL_TICK_S)
            self._account.catch_up()
        receipt, number = queue.receive(maximum, hidden), str(next(self._receipt_numbers))
        self._receipts[number] = receipt
        self._account.world.later(hidden, partial(self._receipts.__delitem__, number))
        messages = [
            {
                "MessageId": record["messageId"],
                "ReceiptHandle": f"{number}-{message.serial}",
                "Body": record["body"],
                "MD5OfBody": _md5(record["body"].encode()),
                "Attributes": record["attributes"],
            }
            for message, record in zip(receipt.messages, records_of(receipt.messages), strict=True)
        ]
        return {"Messages": messages} if messages else {}

    def _delete(self, queue: Queue, handle: str) -> None:
        number, _, serial = handle.partition("-")
        if not (number.isdecimal() and serial.isdecimal()):
            raise _refusal("ReceiptHandleIsInvalid", "The receipt handle is not one that this queue gave out.")
        if receipt := self._receipts.get(number):
            queue.delete(receipt, int(serial))


def _entries(request: Document) -> list[Document]:
    entries: list[Document] = request.get("Entries", [])
    if not entries:
        raise _refusal("EmptyBatchRequest", "There should be at minimum one entry in the request.")
    if len(entries) > limits.MAX_BATCH_ENTRIES:
        raise _refusal("TooManyEntriesInBatchRequest", f"A request holds at most {limits.MAX_BATCH_ENTRIES} entries.")
    if len({entry["Id"] for entry in entries}) < len(entries):
        raise _refusal("BatchEntryIdsNotDistinct", "Two or more batch entries have the same Id.")
    return entries


def _with_counts(answer: web.Response, queue: Queue) -> web.Response:
    """Put the model's message counts into moto's reply. moto knows a queue's settings, but believes it is empty."""
    if answer.status != 200:
        return answer
    attributes = orjson.loads(answer.text or "{}").get("Attributes", {})
    names = ("ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")
    counts = {name: str(number) for name, number in zip(names, queue.approximate, strict=True) if name in attributes}
    return reply({"Attributes": attributes | counts})


def _md5(body: bytes) -> str:
    return hashlib.md5(body, usedforsecurity=False).hexdigest()


def _refusal(code: str, message: str) -> ErrorReply:
    refusal = ErrorReply(f"com.amazonaws.sqs#{code}", message)
    if code in _QUERY_CODES:
        refusal.headers["x-amzn-query-error"] = f"AWS.SimpleQueueService.{_QUERY_CODES[code]};Sender"
    return refusal
