"""The relay: strip each body's message number, invoke the user's function once, and log as the test function does.

Bodies and replies are private, so neither is logged, or put in an exception. This file is deployed alone, so it can
import nothing of pollerbench. The emulator runs only files named handler.py, and so never this one, which calls out.
"""

import hashlib
import json
import os
import random
import time
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

FUNCTION = os.environ["FUNCTION"]
PARTIAL_BATCH, LOG_SIZES = (os.environ[name] == "True" for name in ("PARTIAL_BATCH", "LOG_SIZES"))
LOG_AHEAD_S = 0.5  # the relay stops waiting this long before its own timeout, so that its line is still logged
# Lambda silently drops a frozen execution environment's connections, and does not say how soon. A call on a dropped
# connection would be lost, so connections that have been idle this long are replaced.
MAX_IDLE_S = 5
ERRORS = {"TooManyRequestsException": "throttle", "AccessDeniedException": "denied"}

ENVIRONMENT = f"{random.getrandbits(48):012x}"
sequence = 0
answered_at = 0.0

# A retry would repeat the function's side effects, unseen by the mapping.
client: Any = botocore.session.get_session().create_client(
    "lambda",
    config=Config(
        retries={"total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=int(os.environ["TIMEOUT_S"]) - LOG_AHEAD_S,
        tcp_keepalive=True,
    ),
)


def handler(event: dict[str, Any], context: Any) -> dict[str, list[dict[str, str]]]:
    global sequence, answered_at
    start_us = round(time.time() * 1e6)
    sequence += 1
    records = event["Records"]
    numbers = ",".join([str(int(record["body"][:10])) for record in records])
    waits = ",".join([str(start_us // 1000 - int(record["attributes"]["SentTimestamp"])) for record in records])
    receives = ",".join([record["attributes"]["ApproximateReceiveCount"] for record in records])
    sizes = []
    for record in records:
        record["body"] = record["body"][10:]
        body = record["body"].encode()
        record["md5OfBody"] = hashlib.md5(body, usedforsecurity=False).hexdigest()
        sizes.append(str(10 + len(body)))

    if time.time() - answered_at > MAX_IDLE_S:
        client.close()  # this closes only the client's connections, and the next call opens a new one
    error, reply = invoke(event)
    answered_at = time.time()
    returned = failed_places(reply, records) if PARTIAL_BATCH and not error else []
    more = " sizes=" + ",".join(sizes) if LOG_SIZES else ""
    if returned:
        more += f" failures={len(returned)} returned={','.join(map(str, returned))}"
    if error:
        more += f" error={error}"
    print(f"pb1 {ENVIRONMENT} {sequence} {start_us} {round(time.time() * 1e6)} {numbers} {waits} {receives}{more}")
    if error:
        raise RuntimeError(f"{FUNCTION} did not handle the batch: {error}")
    return {"batchItemFailures": [{"itemIdentifier": records[place]["messageId"]} for place in returned]}


def invoke(event: dict[str, Any]) -> tuple[str | None, bytes]:
    """Invoke the user's function. Return the kind of error, or None, and the function's reply."""
    # Without spaces or needless escapes the payload is smaller than the incoming event, so it fits Invoke's 6 MB too.
    payload = json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode()
    try:
        response = client.invoke(FunctionName=FUNCTION, Payload=payload)
        reply = response["Payload"].read()
    except ReadTimeoutError:
        return "timeout", b""
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"].get("Code", "") if isinstance(error, ClientError) else type(error).__name__
        if code not in ERRORS:
            print(f"Invoke failed with {code}")
        return ERRORS.get(code, "unreached"), b""
    if response.get("FunctionError"):
        return "timeout" if b"Task timed out after" in reply else "error", b""
    return None, reply


def failed_places(reply: bytes, records: list[Any]) -> list[int]:
    """Return the indices of the records that the reply reports as failed.

    As for an event source mapping, invalid JSON or an item that names none of the records fails them all.
    """
    places = {record["messageId"]: place for place, record in enumerate(records)}
    try:
        answer = json.loads(reply.strip() or b"null")
        items = answer.get("batchItemFailures") if isinstance(answer, dict) else None
        return sorted({places[item["itemIdentifier"]] for item in items or [] if item != {}})
    except (ValueError, KeyError, TypeError):
        return list(range(len(records)))
