"""The period that `audit` reads."""

import re
from datetime import UTC, datetime
from functools import partial

from analysis.audit.metrics import HOUR_S, MINUTE_S
from analysis.live import HISTORY_S
from experiment.errors import InputError, parsed
from experiment.plan.units import parse_duration

_KEPT_S = 15 * 86_400 - 1800  # how long CloudWatch keeps one-minute data, less the time that an audit may take


def period_of(start_text: str | None, end_text: str | None, now: float) -> tuple[int, int]:
    """The start and end, in whole minutes already over. The default start is on the hour, as CloudWatch advises."""
    moment = partial(_moment, now=now)
    end = now if end_text is None else min(now, parsed("--to", end_text, moment))
    start = (now - HISTORY_S) // HOUR_S * HOUR_S if start_text is None else parsed("--from", start_text, moment)
    for option, value in (("--from", start), ("--to", end)):
        if value < now - _KEPT_S:
            raise InputError(f"{option}: CloudWatch keeps one-minute data for just under 15 days; give a later time")
    start, end = (int(value // MINUTE_S * MINUTE_S) for value in (start, end))
    if start >= end:
        raise InputError("--from: it must be at least a minute before --to, and before now")
    return start, end


def _moment(text: str, now: float) -> float:
    try:
        if re.search(r"\d\s*[dhms][a-z]*(\s+ago)?\s*$|^\s*now\s*$", text, re.IGNORECASE):
            return now - parse_duration(text.lower().strip().removesuffix("ago").replace("now", "0s").lstrip("-"))
        moment = datetime.fromisoformat(text.strip().upper().removesuffix("UTC").strip())
    except ValueError as error:
        raise InputError(
            f"{text[:40]!r} is not a time: write it like 2027-01-05T09:00 (UTC), or 36h for 36 hours ago"
        ) from error
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
