"""The events a second that AWS's guide predicts for one poller, under each way of reading the guide."""

import math
from dataclasses import dataclass

from experiment import limits


@dataclass(frozen=True)
class Predicted:
    formula: float  # AWS's formula as the guide prints it
    example: float  # the formula without the batch multiplier in its middle term, which gives the worked example
    limits: float  # the three limits, without rounding up


def limit_rates(size: int, duration: float, batch: float) -> dict[str, float]:
    """What each of a poller's three limits allows. `duration` is the whole invocation's, in seconds."""
    return {
        "bandwidth": limits.POLLER_BYTES_PER_S / size,
        "concurrency": limits.POLLER_CONCURRENCY / duration * batch,
        "polls": limits.POLLER_POLLS_PER_S * min(limits.MESSAGES_PER_POLL, batch),
    }


def predict(size: int, duration: float, batch: int) -> Predicted:
    rates = limit_rates(size, duration, batch)
    outer = min(math.ceil(rates["bandwidth"]), rates["polls"])
    # Rounded first, so that a duration of 0.1 + 0.2 + 0.7 is not taken for a hair under a second.
    invocations = math.ceil(round(limits.POLLER_CONCURRENCY / duration, 9))
    return Predicted(
        formula=float(min(outer, invocations * batch)),
        example=float(min(outer, invocations)),
        limits=float(min(rates.values())),
    )


def assured_rate(size: int, duration: float, batch: int, window: float) -> float:
    """The rate that the three limits allow if a batch holds only what the batching window and the 6 MB limit let in."""
    rates = limit_rates(size, duration, batch)
    intake = min(rates["bandwidth"], rates["polls"])
    fill = min(batch, limits.MAX_PAYLOAD_BYTES // size, max(limits.MESSAGES_PER_POLL, intake * window))
    return min(limit_rates(size, duration, fill).values())
