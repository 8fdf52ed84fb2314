"""What a month of the traffic costs under one setting."""

import math
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.prediction import Prediction
from analysis.model.usage import usage_of
from analysis.sizing.result import MonthlyCost, Range
from analysis.sizing.scenario import MONTH_S, Scenario
from experiment import limits
from experiment.cost import Usage, billed_requests, cents, cost_of, messages_per_send
from experiment.plan.units import GB, MB


class _Month(NamedTuple):
    """The totals of a `Used`, and the part of the pollers' time that the minimum accounts for."""

    poller_s: float
    messages: float
    invocations: float
    function_s: float
    sends: float
    receives: float
    deletes: float
    floor_s: float


class _Parts(NamedTuple):
    polling: Decimal
    send_delete: Decimal
    function: Decimal


def monthly_cost(scenario: Scenario, prediction: Prediction) -> MonthlyCost:
    """A month's cost by the closed forms alone, which is quick enough to rank many settings by."""
    consumer, fullest = prediction.consumer, prediction.throughput.fill
    month = _month(scenario, prediction)
    # Pollers that carry the traffic within their poll rate cannot have emptier batches than this.
    emptiest = month.messages / (consumer.behaviours.polls * month.poller_s) if month.poller_s else 1
    idle_s = max(month.poller_s, limits.DEFAULT_MODE_START * MONTH_S * (not consumer.provisioned))
    idle_polls = max(0, idle_s - month.messages / prediction.throughput.eps_per_unit) / consumer.behaviours.idle_poll
    likely = _priced(scenario, _as_seen(scenario, consumer, month, idle_polls))
    ends = [
        _priced(scenario, _with_fill(consumer, month, fill, idle_polls))
        for fill in (fullest, min(max(1, emptiest), fullest))
    ]
    floor, above = _pollers(scenario, month.floor_s), _pollers(scenario, max(0, month.poller_s - month.floor_s))
    polling, send_delete, function = zip(likely, *ends, strict=True)
    return MonthlyCost(
        poller_floor=cents(floor),
        pollers_above=cents(above),
        sqs_polling=_range(*polling),
        sqs_send_delete=_range(*send_delete),
        function=_range(*function),
        total=_range(*(floor + above + sum(map(end, (polling, send_delete, function))) for end in (min, max))),
        likely=cents(floor + above + sum(likely)),
    )


def _month(scenario: Scenario, prediction: Prediction) -> _Month:
    """A month's usage: the traffic and the baseline that follows it, as often as they come."""
    consumer, traffic, times = prediction.consumer, prediction.backlog.traffic, scenario.times_per_month
    then = traffic.before, scenario.between_s / (times or 1)
    used = np.array(usage_of(prediction.throughput, prediction.backlog, *then))
    weights = np.append(np.full(len(traffic.rates), times), times or 1)
    floor_s = prediction.throughput.min_units * MONTH_S * consumer.provisioned
    return _Month._make([*(used @ weights).tolist(), floor_s])


def _as_seen(scenario: Scenario, consumer: Consumer, month: _Month, idle_polls: float) -> _Month:
    """The month's usage with the batch fill that production showed.

    The model only says how much fuller than today's another scaling makes the batches.
    """
    now = scenario.current
    if not (scenario.seen_fill and now and month.invocations) or replace(scenario, consumer=consumer).rebatches:
        return month
    modelled = month.messages / month.invocations
    today = _modelled_fill(scenario.predict(replace(consumer, mapping=now)))
    fill = min(max(1, scenario.seen_fill * modelled / today), consumer.max_batch)
    seen, before = (_with_fill(consumer, month, one, idle_polls) for one in (fill, modelled))
    return seen._replace(function_s=month.function_s * seen.function_s / before.function_s, sends=month.sends)


@lru_cache(maxsize=8)
def _modelled_fill(prediction: Prediction) -> float:
    used = usage_of(prediction.throughput, prediction.backlog, 0, 0)
    return float(used.messages.sum() / used.invocations.sum())


def _with_fill(consumer: Consumer, month: _Month, fill: float, idle_polls: float) -> _Month:
    """The month's usage if every batch, and every send, holds `fill` messages."""
    workload, size, per_call = consumer.workload, consumer.workload.mean_size, min(fill, limits.MESSAGES_PER_POLL)
    deliveries = month.messages / ((1 - workload.record_failures) * (1 - workload.errors))
    billed_s = math.ceil(round((workload.duration.mean + fill * workload.per_message.mean) * 1000, 6)) / 1000
    return month._replace(
        invocations=deliveries / fill,
        function_s=deliveries / fill * billed_s,
        sends=billed_requests(month.messages, size, min(fill, messages_per_send(size))),
        receives=billed_requests(deliveries, size, per_call) + idle_polls,
        deletes=month.messages / per_call,
    )


def _pollers(scenario: Scenario, seconds: float) -> Decimal:
    return cost_of(Usage(poller_seconds=seconds), scenario.prices).pollers


def _priced(scenario: Scenario, month: _Month) -> _Parts:
    """The cost of the month's SQS requests and invocations. Polling is charged first, at SQS's dearest tier."""
    workload = scenario.consumer.workload
    function = Usage(invocations=month.invocations, gb_seconds=month.function_s * workload.memory * MB / GB)
    polling, everything = (
        cost_of(Usage(fifo_requests=count) if workload.fifo else Usage(sqs_requests=count), scenario.prices).sqs
        for count in (month.receives, month.receives + month.sends + month.deletes)
    )
    return _Parts(polling, everything - polling, cost_of(function, scenario.prices).function)


def _range(*costs: Decimal) -> Range:
    return Range(low=cents(min(costs)), high=cents(max(costs)))
