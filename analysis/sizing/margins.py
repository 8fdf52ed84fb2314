"""What a setting can stand beyond the scenario, and what keeps it from harming other functions."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction, lowest_that_passes
from analysis.model.traffic import Traffic
from analysis.sizing.result import Burst
from analysis.sizing.scenario import Scenario
from experiment import defaults, limits
from experiment.plan.messages import HotGroups

MIN_COARSE_S = 2  # rows that are at least this far apart can hide a burst
_SPARE = 1.25  # the room that a reservation or a cap leaves for invocations that are slower than stated
_SHARE_PRECISION = 1.1


def largest_burst(scenario: Scenario, choice: Prediction) -> Burst | None:
    """The busiest row's messages, bunched into the fewest seconds that pass. A row itself gives only an average."""
    traffic, slo = scenario.traffic, scenario.slo
    busiest = int(traffic.rates.argmax())
    start_s, row_s = float(traffic.times[busiest]), float(min(scenario.spacing_s, traffic.seconds[busiest]))
    if not slo or scenario.spacing_s < MIN_COARSE_S:
        return None
    # The burst counts for most in the SLO window that holds the fewest other messages.
    starts = np.clip(
        start_s - np.array([0, 0.5, 1]) * max(0, slo.window - row_s), 0, max(0, traffic.duration - slo.window)
    )
    messages, from_s = (
        traffic.peak * row_s,
        float(starts[(traffic.sent_by(starts + slo.window) - traffic.sent_by(starts)).argmin()]),
    )
    around = traffic.between(from_s, max(from_s + slo.window, start_s + row_s))
    consumer = choice.consumer.with_workload(backlog=0) if from_s else choice.consumer
    at = int(around.rates.argmax())

    def bunched(seconds: int) -> Prediction:
        lengths = np.r_[
            around.seconds[:at], seconds, row_s - seconds, around.seconds[at] - row_s, around.seconds[at + 1 :]
        ]
        rates = np.r_[around.rates[:at], messages / seconds, 0, around.rates[at:]]
        return Prediction(consumer, Traffic(lengths[lengths > 0], rates[lengths > 0], around.before), slo)

    seconds = lowest_that_passes(range(1, math.ceil(row_s)), bunched, Goal.CAUTIOUS) or row_s
    return Burst(messages=round(messages), seconds=seconds, eps=round(messages / seconds, 2))


def max_group_share(scenario: Scenario, choice: Prediction) -> float | None:
    """The largest share of the messages that one FIFO group may carry. None if any will do, or the shares are known.

    With an SLO, the setting must still meet it; without one, the group must keep up with the peak.
    """
    groups = choice.consumer.workload.groups or 0
    if groups < 2 or choice.consumer.workload.hot_groups:
        return None

    def share(step: int) -> float:
        return max(1 / groups, _SHARE_PRECISION**-step)

    def with_one_hot(step: int) -> Prediction:
        return scenario.predict(choice.consumer.with_workload(hot_groups=HotGroups(1, min(share(step), 1 - 1e-9))))

    if scenario.slo:
        steps = math.ceil(math.log(groups, _SHARE_PRECISION))
        step = lowest_that_passes(range(steps), with_one_hot, Goal.CAUTIOUS)
        found = share(steps if step is None else step)
    else:
        found = max(1 / groups, choice.throughput.eps_per_group / max(scenario.traffic.peak, 1e-9))
    return found if found < 1 else None


def concurrency_above_cap(consumer: Consumer, cap: int | None) -> int | None:
    """The most invocations that the consumer can run at once, or None if that is within the cap."""
    most = min(consumer.max_concurrency, consumer.concurrency_limit)
    return most if cap and most > cap else None


def can_take_the_account(consumer: Consumer) -> bool:
    """Whether the mapping sets a maximum that could take all the account's concurrency, should the function slow."""
    is_set = consumer.provisioned or consumer.mapping.max_concurrency
    most = min(consumer.max_concurrency, consumer.workload.groups or math.inf)
    return bool(is_set) and not consumer.reserved_concurrency and most >= consumer.account_concurrency


class Contained(NamedTuple):
    prediction: Prediction
    reserved_concurrency: int | None = None
    least_cap: int | None = None  # the lowest MaximumConcurrency that passes, if the setting's was chosen from it


def contained(scenario: Scenario, choice: Prediction) -> Contained:
    """A setting that passes, changed so that it cannot starve other functions, if it then still passes."""
    if choice.consumer.provisioned and can_take_the_account(choice.consumer):
        return _reserved(scenario, choice) or Contained(choice)
    return capped(scenario, choice)


def capped(scenario: Scenario, choice: Prediction) -> Contained:
    """Lowers a default-mode MaximumConcurrency that could take the whole account.

    Only an SLO says how little is enough. Without one, the cap is what the peak needs, or half the account if that is
    more.
    """
    consumer, least = choice.consumer, None
    if consumer.provisioned or not can_take_the_account(consumer):
        return Contained(choice)

    def within(cap: int) -> Prediction:
        return scenario.predict(consumer.with_mapping(max_concurrency=cap))

    if scenario.slo:
        least = lowest_that_passes(range(limits.MIN_CONCURRENCY_CAP, consumer.max_concurrency), within, Goal.CAUTIOUS)
        cap = math.ceil(_SPARE * (least or consumer.max_concurrency))
    else:
        at_peak = _SPARE * scenario.default.concurrency_for(scenario.traffic.peak)
        cap = math.ceil(max(at_peak, defaults.MAX_SHARE * consumer.account_concurrency, limits.MIN_CONCURRENCY_CAP))
    if cap >= consumer.account_concurrency or not within(cap).reaches(Goal.CAUTIOUS):
        return Contained(choice)
    return Contained(within(cap), least_cap=least)


def _reserved(scenario: Scenario, choice: Prediction) -> Contained | None:
    """Reserves enough concurrency for all the pollers, or else the most that AWS grants, with the pollers that fit.

    The mapping does not know of a reservation, so pollers beyond it would be throttled.
    """
    consumer, throughput, ceiling = choice.consumer, choice.throughput, choice.backlog.scaler.ceiling
    assert consumer.mapping.poller_range
    minimum, maximum = consumer.mapping.poller_range
    busy = max(
        throughput.concurrency_for(ceiling),
        ceiling / throughput.fill / limits.INVOCATIONS_PER_S_PER_CONCURRENCY,
        choice.peak_concurrency,
    )
    reserved = min(math.ceil(_SPARE * busy), consumer.account_concurrency - limits.MIN_UNRESERVED)
    if (pollers := min(maximum, math.floor(maximum * reserved / busy))) < minimum:
        return None
    if pollers == maximum:  # no run has reached the reservation, so it changes no result
        return Contained(choice, reserved)
    fewer = consumer.with_mapping(max_pollers=pollers)
    if not scenario.predict(replace(fewer, reserved_concurrency=reserved)).reaches(Goal.UNTHROTTLED):
        return None
    return Contained(scenario.predict(fewer), reserved)
