"""The test function: sleep on each batch for the planned time, fail as often as planned, and log one line.

Every duration and failure is an independent draw, so they bunch by chance as real ones do, and no two trials are alike.
experiment.store.log_line reads the line. This file is deployed alone, so it can import nothing of pollerbench.
"""

import json
import math
import os
import random
import time
from typing import Any

DURATION = json.loads(os.environ["DURATION_S"])  # the bounds and the pieces of an experiment.plan.distribution
PER_MESSAGE = json.loads(os.environ["PER_MESSAGE_S"])
SLOWDOWN = json.loads(os.environ.get("SLOWDOWN", "[]"))  # [concurrency, factor] points; see experiment.plan.slowdown
RECORD_FAILURES = float(os.environ["RECORD_FAILURES"])
ERRORS = float(os.environ["ERRORS"])
PARTIAL_BATCH, HAS_TAIL, LOG_SIZES = (os.environ[name] == "True" for name in ("PARTIAL_BATCH", "HAS_TAIL", "LOG_SIZES"))
LOG_AHEAD_S = 0.1  # an invocation that will time out logs its line this long before the timeout

ENVIRONMENT = f"{random.getrandbits(48):012x}"
sequence = 0

time.sleep(float(os.environ["INIT_S"]))


def handler(event: dict[str, Any], context: Any) -> dict[str, list[dict[str, str]]]:
    global sequence
    start = time.time()
    sequence += 1
    records = event["Records"]
    seconds = draw(DURATION) + (sum(draw(PER_MESSAGE) for _ in records) if PER_MESSAGE[1] else 0)
    # Only the emulator tells an invocation how many others are running, so a run on AWS refuses a slowdown.
    end = start + (seconds * slowed(context.concurrency()) if SLOWDOWN else seconds)
    start_us = round(start * 1e6)
    start_ms = start_us // 1000
    numbers = ",".join([record["body"][:10].lstrip("0") or "0" for record in records])
    waits = ",".join([str(start_ms - int(record["attributes"]["SentTimestamp"])) for record in records])
    receives = ",".join([record["attributes"]["ApproximateReceiveCount"] for record in records])
    more = " sizes=" + ",".join([str(size_of(record["body"])) for record in records]) if LOG_SIZES else ""

    failed, returned = failures(records) if RECORD_FAILURES else ([], [])
    error = None
    if HAS_TAIL and end > (last := time.time() + context.get_remaining_time_in_millis() / 1000 - LOG_AHEAD_S):
        error, end = "timeout", last
    elif ERRORS and random.random() < ERRORS:
        error = "error"
    elif failed and not PARTIAL_BATCH:
        error = "record"
    if failed:
        more += f" failures={len(failed)}"
    if error or returned:
        more += f" error={error}" if error else f" returned={','.join(map(str, returned))}"

    time.sleep(max(0.0, end - time.time()))
    print(f"pb1 {ENVIRONMENT} {sequence} {start_us} {round(time.time() * 1e6)} {numbers} {waits} {receives}{more}")
    if error == "timeout":
        time.sleep(60)  # until Lambda times the invocation out
    if error:
        raise RuntimeError("a failure that the plan asks for")
    return {"batchItemFailures": [{"itemIdentifier": records[place]["messageId"]} for place in returned]}


def slowed(concurrency: int) -> float:
    place = next((place for place, (count, _) in enumerate(SLOWDOWN) if count >= concurrency), -1)
    (low, before), (high, after) = SLOWDOWN[place - 1], SLOWDOWN[place]
    return float(before + (after - before) * (concurrency - low) / (high - low))


def size_of(body: str) -> int:
    return len(body) if body.isascii() else len(body.encode())


def failures(records: list[Any]) -> tuple[list[int], list[int]]:
    """Return the indices of the records that fail, and of all that go back to the queue.

    In a FIFO message group, the records after a failed one go back too.
    """
    failed = [place for place in range(len(records)) if random.random() < RECORD_FAILURES]
    groups = [record["attributes"].get("MessageGroupId", place) for place, record in enumerate(records)]
    first_failed = {groups[place]: place for place in reversed(failed)}
    return failed, [place for place, group in enumerate(groups) if first_failed.get(group, math.inf) <= place]


def draw(distribution: Any) -> float:
    low, limit, pieces = distribution
    if not pieces:
        return random.uniform(low, limit)
    z = random.gauss(0, 1)
    mu, sigma = next((mu, sigma) for end, mu, sigma in pieces if z <= end)
    return float(min(max(math.exp(mu + sigma * z), low), limit))
