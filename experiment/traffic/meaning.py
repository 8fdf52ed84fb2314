"""What a column's values are: rates, counts or a running total. Mistaking one for another is a factor of 60 or more."""

import re

import numpy as np

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.traffic.choice import NOT_SUM, OR_EVENTS, QUEUE_METRIC
from experiment.traffic.column import Column
from experiment.traffic.series import DAY_S, Values

_UNITS = {
    "ms|milliseconds?": 0.001,
    "s|secs?|seconds?|period": 1,  # m1/PERIOD(m1) is a rate
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": DAY_S,
    "weeks?": 7 * DAY_S,
}
_FACTORS = {r"k(?! \d)|k[ermtq]ps|thousands?|x 1000|(?<!\d )000 s": 1e3, "millions?": 1e6}
_MAX_RESET_SHARE = 0.1  # a counter falls only when its process restarts
_MAX_SEND_BATCH = 10


def rate_period(heading: str) -> float | None:
    """The period, in seconds, of the rate that a heading names: 60 for "per minute". None if it names no rate."""
    for unit, length in _UNITS.items():
        if match := re.search(rf"\bper (?:([1-9]\d{{0,5}}) )?({unit})\b", heading):
            return int(match[1] or 1) * length
    return 1 if re.search(r"\bk?[ermtq]ps\b", heading) else 60 if re.search(r"\brpm\b", heading) else None


def factor(heading: str) -> float:
    return next((size for name, size in _FACTORS.items() if re.search(rf"\b({name})\b", heading)), 1)


def values_of(column: Column, steps: Floats, amounts: Floats, given: Values | None, batch: int | None) -> Values:
    """What kind of values the column holds. An error's message is written to follow the column's name."""
    heading = column.heading
    is_sum = column.statistic == "Sum" and not rate_period(heading)
    if is_sum and given not in (None, "count"):
        raise InputError(f"is CloudWatch's Sum, a count for each period; leave out --values {given}")
    # API Gateway counts its requests in SampleCount. An average or a maximum may be of a rate, or of a running total.
    if given == "count" and column.statistic not in (None, "Sum", "SampleCount"):
        raise InputError(f"{NOT_SUM}; export it again with Sum")
    if given:
        return given
    if re.search(r"\binvocations\b", heading) and batch != 1:
        raise InputError(
            "counts invocations, and each may take a batch of messages; export the queue's NumberOfMessagesSent, with"
            " the statistic Sum, or give --values count if each took one message"
        )
    values = "count" if is_sum else _inferred(column, steps, amounts[~np.isnan(amounts)])
    if values is None:
        raise InputError(
            "could be a rate or a count; give --values rate (messages a second), --values count (messages in each row's"
            f' period) or --values counter (a running total); in a plan, values = "rate". {OR_EVENTS}'
        )
    return values


def _inferred(column: Column, steps: Floats, amounts: Floats) -> Values | None:
    heading, changes = column.heading, np.diff(amounts)
    of_queue = bool(QUEUE_METRIC.search(heading))
    # In a heading of CloudWatch's Sum, words that suggest a rate may only be part of the queue's name.
    if rate_period(heading) and not (of_queue and re.search(r"\bsum\b", heading)):
        return "rate"
    if re.search(r"\bi?rate\(", column.name):
        return "rate"
    if re.search(r"\bincrease\(", column.name):  # over a window that need not be the rows' spacing
        return None
    keeps_rising = (changes > 0).any() and (changes < 0).mean() <= _MAX_RESET_SHARE
    if re.search(r"_total\b", column.name) or re.search(r"\b(cumulative|running total|counter)\b", heading):
        return "counter" if keeps_rising else None
    if keeps_rising and re.search(r"\btotal\b", heading):
        return None
    is_rate = bool(rate_period(heading) or re.search(r"\brate\b", heading))
    # One call sends at most a batch, so a larger value cannot be an average or a maximum, and must be a sum.
    is_count = bool(re.search(r"\b(sum|count|total|invocations)\b", heading)) or (
        of_queue and amounts.max(initial=0) > _MAX_SEND_BATCH
    )
    if is_rate and re.search(r"\bper\b", heading):  # a rate per something that is not a known unit of time
        return None
    if len(steps) and (steps == 1).all():
        return "rate"
    uneven_instants = len(steps) and steps.min() < 1 and steps.max() > 2 * steps.min()  # as in a log
    if is_rate == is_count or (is_count and (uneven_instants or column.statistic)):
        return None
    return None if re.search(r"\bper \d|\bexpression\b", heading) else "rate" if is_rate else "count"
