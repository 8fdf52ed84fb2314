"""FilterLogEvents. moto's version sorts the whole log group for each page, which is quadratic over a long spike."""

import math
import re
from typing import Any

from emulator.server.account import EmulatedAccount
from emulator.server.wire import ErrorReply

MAX_PAGE_BYTES = 1_048_576
EVENT_OVERHEAD_BYTES = 26
MAX_PAGE_EVENTS = 10_000
# AWS may return a short or an empty page in mid-stream. Here the first is always short, and the second empty.
EARLY_PAGE_EVENTS = (100, 0)

_TERM = r'"([^"]*)"|(\w+)'


def filter_log_events(account: EmulatedAccount, request: dict[str, Any]) -> dict[str, Any]:
    name = request.get("logGroupName") or request["logGroupIdentifier"].removesuffix(":*").rpartition(":")[2]
    group = account.log_groups.get(name)
    if group is None:
        raise ErrorReply("ResourceNotFoundException", "The specified log group does not exist.")
    terms = _terms(request.get("filterPattern", ""))
    readable = group.readable(request.get("startTime", 0), request.get("endTime", math.inf))
    page, place = map(int, request.get("nextToken", f"0/{readable.start}").split("/"))
    maximum = EARLY_PAGE_EVENTS[page] if page < len(EARLY_PAGE_EVENTS) else MAX_PAGE_EVENTS
    stop = min(readable.stop, place + min(maximum, request.get("limit", maximum)))
    delay_ms = round(account.world.settings.log_delay * 1000)
    events, size = [], 0
    for timestamp, stream, message in group.events[place:stop]:
        if size and size + len(message) + EVENT_OVERHEAD_BYTES > MAX_PAGE_BYTES:
            break
        if all(term in message for term in terms):
            size += len(message) + EVENT_OVERHEAD_BYTES
            events.append(
                {
                    "eventId": str(place),
                    "logStreamName": stream,
                    "timestamp": timestamp,
                    "ingestionTime": timestamp + delay_ms,
                    "message": message,
                }
            )
        place += 1
    return {"events": events} | ({"nextToken": f"{page + 1}/{place}"} if place < readable.stop else {})


def _terms(pattern: str) -> list[str]:
    if re.sub(_TERM, "", pattern).strip():
        raise ErrorReply("InvalidParameterException", "The emulator's filter patterns are words and quoted phrases.")
    return [phrase or word for phrase, word in re.findall(_TERM, pattern)]
