"""Which of a file's columns are the traffic, and which never can be."""

import re
from collections.abc import Sequence

from experiment.errors import InputError
from experiment.traffic.column import Column

EXPORT = "from CloudWatch, export the queue's NumberOfMessagesSent, with the statistic Sum"
OR_EVENTS = "If each row is one message, give --values event"
QUEUE_METRIC = re.compile(r"number of messages (sent|received|deleted)")
NOT_SUM = "is not the Sum statistic, the only one that counts messages"

# AWS's other metrics that count what may become messages: of Lambda, load balancers, SNS and Kinesis.
_COUNTING = re.compile(r"^invocations$|\brequest count\b|number of messages published|incoming records")
_SURELY_TRAFFIC = re.compile(r"number of messages sent|^rate$")
TRAFFIC_NAME = re.compile(r"\b(rate|[ermtq]ps|per s\w*|sent|messages|msgs|events|requests|count|sum|traffic)\b")
# In a user's label, these words may be part of a queue's name. In a metric's own name, they rule out traffic.
_OTHER_NAME = re.compile(r"\b(errors?|fail\w*|latency|size|bytes|age|duration|visible|depth|throttles|concurrency)\b")
_NEVER_TRAFFIC = re.compile(
    r"approximate (number|age) of|number of empty receives|sent message size|concurrent executions|provisioned pollers"
    r"|\b(success rate|percent(age)?$|utili[sz]ation|(bytes|[kmg]?i? ?b) per s(ec|econd)?$)"
)


def refusal(column: Column, unit: str = "") -> str | None:
    """Why no option can make the column traffic, or None if it may be. `unit` is its cells' unit, in words."""
    heading = f"{column.heading} {unit}".strip()
    if _NEVER_TRAFFIC.search(heading) or (column.is_metric and _OTHER_NAME.search(heading)):
        return "is not a number of messages arriving"
    if QUEUE_METRIC.search(heading) or _COUNTING.search(heading):
        other = re.search(r"\b(average|avg|minimum|maximum|sample count|p \d+)\b", heading)
        if column.statistic not in (None, "Sum") or (other and not re.search(r"\b(sum|per)\b", heading)):
            return NOT_SUM
    return None


def choose(columns: list[Column], wanted: Sequence[str], *, told: bool) -> list[Column]:
    """The traffic's columns. `told` is whether the user gave --values, in which case a file's only column is taken."""
    if not columns:
        raise InputError(f"no row has both a time and a number, like 0,500 under time,rate. {OR_EVENTS}")
    if not wanted:
        return [_traffic(columns, told=told)]
    chosen = [_named(columns, name) for name in wanted]
    if len(set(map(id, chosen))) < len(chosen):
        raise InputError("--column names one column twice, which would count its messages twice")
    return chosen


def _traffic(columns: list[Column], *, told: bool) -> Column:
    if len(columns) == 1 and (told or refusal(columns[0])):
        return columns[0]
    allowed = [column for column in columns if not refusal(column)]
    possible = [
        c for c in allowed if c.is_series or QUEUE_METRIC.search(c.heading) or not _OTHER_NAME.search(c.heading)
    ]
    if not possible:
        raise InputError(f"no column is traffic: it has {_listed(columns)}; {EXPORT}. {OR_EVENTS}")
    found = (
        [column for column in possible if column.is_default]
        or [column for column in possible if _SURELY_TRAFFIC.search(column.heading)]
        or [c for c in possible if c.is_series or len(columns) == 1 or TRAFFIC_NAME.search(c.heading)]
    )
    if len(found) == 1:
        return found[0]
    ask = (
        "several columns or series hold numbers; name the traffic's with --column (repeat it to add several; in a plan,"
        f' column = ["a", "b"]): {_listed(allowed)}'
    )
    raise InputError(ask if columns[0].on_grid else f"{ask}. {OR_EVENTS}")


def _named(columns: list[Column], wanted: str) -> Column:
    text = wanted.strip().casefold()
    names = [[name.casefold() for name in (column.name, *column.aliases)] for column in columns]
    for matches in (
        [text in each for each in names],
        [text == str(column.number) for column in columns],
        [any(text in name for name in each) for each in names],
    ):
        if sum(matches) == 1:
            return columns[matches.index(True)]
    if len(columns) == 1 and columns[0].is_log:
        raise InputError("--column has no effect with --values event on this file, as every row counts; leave it out")
    raise InputError(f"{wanted[:60]!r} does not name one column of numbers; give one of {_listed(columns)}")


def _listed(columns: list[Column]) -> str:
    names = [f"{c.number} or {c.name[:60]!r}" if c.number else repr(c.name[:60]) for c in columns[:12]]
    return ", ".join(names if len(columns) == len(names) else [*names, f"and {len(columns) - len(names):,} more"])
