"""The cost of a given use of AWS."""

import math
from dataclasses import astuple, dataclass
from decimal import ROUND_HALF_UP, Decimal

from experiment import limits
from experiment.limits import Prices
from experiment.plan.units import GB


@dataclass(frozen=True)
class Usage:
    poller_seconds: float = 0
    sqs_requests: float = 0  # as billed: see `billed_requests`
    fifo_requests: float = 0
    invocations: float = 0
    gb_seconds: float = 0
    log_bytes: float = 0
    metric_reads: float = 0  # one for each metric in each GetMetricData call

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Cost:
    """US dollars, unrounded."""

    pollers: Decimal
    sqs: Decimal
    function: Decimal
    logs: Decimal
    metrics: Decimal

    @property
    def total(self) -> Decimal:
        return self.pollers + self.sqs + self.function + self.logs + self.metrics


def billed_requests(messages: float, size: int, per_call: float) -> float:
    """Requests billed for moving `messages` bodies, `per_call` at a time. SQS bills one per started 64 KB of a call."""
    return messages / per_call * max(1, math.ceil(per_call * size / limits.BILLED_CHUNK_BYTES))


def log_bytes(invocations: float, messages: float) -> float:
    """Bytes logged: 86 a line (CloudWatch adds 26 to our 60), and 20 a message for its number, wait and receives."""
    return 86 * invocations + 20 * messages


def messages_per_send(size: int) -> int:
    return min(limits.MAX_BATCH_ENTRIES, limits.MAX_MESSAGE_BYTES // size)


def cost_of(usage: Usage, prices: Prices = Prices()) -> Cost:  # noqa: B008 (frozen)
    standard = (prices.sqs_million, prices.sqs_million_tier2, prices.sqs_million_tier3)
    fifo = (prices.fifo_million, prices.fifo_million_tier2, prices.fifo_million_tier3)
    return Cost(
        pollers=Decimal(usage.poller_seconds) * prices.poller_hour / 3600,
        sqs=_tiered(usage.sqs_requests, standard) + _tiered(usage.fifo_requests, fifo),
        function=Decimal(usage.invocations) * prices.lambda_million / 10**6
        + Decimal(usage.gb_seconds) * prices.lambda_gb_second,
        logs=Decimal(usage.log_bytes) * prices.logs_gb / GB,
        metrics=Decimal(usage.metric_reads) * prices.metrics_thousand / 1000,
    )


def cents(usd: Decimal) -> float:
    """Round dollars to the cent, with halves going up."""
    return float(usd.quantize(Decimal("0.01"), ROUND_HALF_UP))


def _tiered(requests: float, per_million: tuple[Decimal, Decimal, Decimal]) -> Decimal:
    first = min(requests, limits.SQS_TIER_REQUESTS)
    second = min(requests - first, limits.SQS_TIER_REQUESTS)
    tiers = (first, second, requests - first - second)
    return sum((Decimal(count) * price for count, price in zip(tiers, per_million, strict=True)), Decimal()) / 10**6
