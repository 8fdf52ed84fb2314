"""What a month of the traffic costs under one setting."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from analysis.model.backlog import Backlog
from analysis.model.prediction import Prediction
from analysis.sizing.result import MonthlyCost, Option, Range, Scheduled
from analysis.sizing.scenario import MONTH_S, Scenario
from experiment import limits
from experiment.cost import Usage, billed_requests, cents, cost_of, messages_per_send
from experiment.plan.units import GB, MB

LEAD_S = 15 * 60  # how long before a known peak the minimum is raised; AWS does not say how soon pollers are ready


class _PerMessage(NamedTuple):
    polling: Decimal
    send_delete: Decimal
    function: Decimal


def monthly_cost(scenario: Scenario, prediction: Prediction) -> MonthlyCost:
    consumer, throughput, backlog = prediction.consumer, prediction.throughput, prediction.backlog
    traffic = scenario.traffic
    setting, behaviours, eps = consumer.mapping, consumer.behaviours, throughput.eps_per_unit
    in_peaks = scenario.times_per_month * (traffic.total + consumer.workload.backlog)
    offered = in_peaks + scenario.between_s * traffic.before
    messages = min(offered, backlog.scaler.ceiling * MONTH_S)
    fullest = throughput.fill
    if setting.poller_range:
        floor_s = setting.poller_range[0] * MONTH_S
        above_s = min(_above_floor(scenario, backlog) / eps, setting.poller_range[1] * MONTH_S - floor_s)
        idle_s = max(0, floor_s + above_s - messages / eps)
        # Pollers that carry the traffic within their poll rate cannot have emptier batches than this.
        emptiest = max(1, messages / (behaviours.polls * (floor_s + above_s)))
    else:
        floor_s, above_s, emptiest = 0, 0, 1
        idle_s = max(0, limits.DEFAULT_MODE_START * MONTH_S - messages / eps)
    is_measured = setting.poller_range and scenario.measured and scenario.measured.trial
    emptiest = fullest if is_measured else min(emptiest, fullest)
    typical = min(max(_typical_fill(prediction, in_peaks, offered - in_peaks), emptiest), fullest)
    low, high, likely = (
        _per_message(scenario, messages, fill, sent_together, idle_s / behaviours.idle_poll)
        for fill, sent_together in ((fullest, fullest), (emptiest, emptiest), (typical, fullest))
    )
    floor, above = (_pollers(scenario, seconds) for seconds in (floor_s, above_s))
    return MonthlyCost(
        poller_floor=cents(floor),
        pollers_above=cents(above),
        sqs_polling=_range(low.polling, high.polling),
        sqs_send_delete=_range(low.send_delete, high.send_delete),
        function=_range(low.function, high.function),
        total=_range(floor + above + sum(low), floor + above + sum(high)),
        likely=cents(floor + above + sum(likely)),
    )


def _typical_fill(prediction: Prediction, in_peaks: float, between: float) -> float:
    """Over so many messages in the traffic, and so many at the baseline, where batches are emptier."""
    throughput, traffic = prediction.throughput, prediction.traffic.condensed
    waiting = prediction.consumer.workload.backlog
    each_time = (traffic.seconds * traffic.rates / throughput.fill_at(traffic.rates)).sum() + waiting / throughput.fill
    batches = float(
        each_time * in_peaks / max(traffic.total + waiting, 1e-9) + between / throughput.fill_at(traffic.before)
    )
    return (in_peaks + between) / batches if batches else 1


def scheduled(scenario: Scenario, prediction: Prediction, choice: Option) -> Scheduled | None:
    """`prediction` is of the lowest minimum. Its spells that could break the SLO are the peaks.

    Through a peak the pollers are needed anyway, so a schedule adds only those that stand idle during its lead.
    """
    eps, minimum, always = scenario.provisioned.eps_per_unit, choice.min_pollers or 0, choice.usd_month
    lowest = prediction.backlog
    budget = scenario.slo.seconds - prediction.own_age_s if scenario.slo else 0
    running = lowest.capacity[lowest.spells[lowest.spell_seconds > budget]] / eps
    early_s = scenario.times_per_month * LEAD_S * float(np.maximum(0, minimum - running).sum())
    cost = cents(_pollers(scenario, limits.MIN_POLLERS * MONTH_S + _above_floor(scenario, lowest) / eps + early_s))
    saves = round(always.pollers - cost, 2)
    if saves <= 0 or minimum == limits.MIN_POLLERS:
        return None
    peaks = round(scenario.times_per_month * len(running), 1)
    return Scheduled(peaks_per_month=peaks, lead_s=LEAD_S, pollers_usd_month=cost, saves_usd_month=saves)


def _above_floor(scenario: Scenario, backlog: Backlog) -> float:
    """Messages a month that the floor does not carry: all traffic above it, less what it catches up on in lulls."""
    traffic, floor = scenario.traffic, backlog.scaler.floor
    above = (np.maximum(0, traffic.rates - floor) * traffic.seconds).sum()
    caught_up = (np.maximum(0, floor - backlog.rate) * backlog.seconds).sum()
    each_time = max(0.0, float(above - caught_up))
    return scenario.times_per_month * each_time + scenario.between_s * max(0, traffic.before - floor)


def _pollers(scenario: Scenario, seconds: float) -> Decimal:
    return cost_of(Usage(poller_seconds=seconds), scenario.prices).pollers


def _per_message(
    scenario: Scenario, messages: float, fill: float, sent_together: float, idle_polls: float
) -> _PerMessage:
    """Polling takes SQS's dearest tier first. Producers batch up to `sent_together` messages."""
    workload, per_call = scenario.consumer.workload, min(fill, limits.MESSAGES_PER_POLL)
    deliveries = messages / ((1 - workload.record_failures) * (1 - workload.errors))
    polls = billed_requests(deliveries, workload.mean_size, per_call) + idle_polls
    sends = billed_requests(messages, workload.mean_size, min(sent_together, messages_per_send(workload.mean_size)))
    invocations = deliveries / fill
    billed_s = math.ceil(round((workload.duration.mean + fill * workload.per_message.mean) * 1000, 6)) / 1000
    function = Usage(invocations=invocations, gb_seconds=invocations * billed_s * workload.memory * MB / GB)
    polling, everything = (
        cost_of(Usage(fifo_requests=count) if workload.fifo else Usage(sqs_requests=count), scenario.prices).sqs
        for count in (polls, polls + sends + messages / per_call)
    )
    return _PerMessage(polling, everything - polling, cost_of(function, scenario.prices).function)


def _range(one: Decimal, other: Decimal) -> Range:
    return Range(low=cents(min(one, other)), high=cents(max(one, other)))
