"""The ages and losses that a function's tail and failures cause too rarely for a few simulations to show."""

import math
from statistics import NormalDist

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.throughput import Throughput, timeout_share
from analysis.model.traffic import Traffic
from experiment import limits
from experiment.arrays import Floats
from experiment.plan.slo import DEFAULT_WINDOW_S, Slo

MAX_LOSS_RISK = 0.001  # the chance, over all of the traffic, that bad luck alone loses a message
_MAX_WINDOWS = 5000  # the most windows that are looked at


def rare_age_s(throughput: Throughput, traffic: Traffic, slo: Slo | None, chance: float) -> float:
    """The age that the SLO's statistic reaches in some window with probability `chance`, even with no queueing."""
    consumer, workload = throughput.consumer, throughput.consumer.workload
    window_s = min(slo.window if slo else DEFAULT_WINDOW_S, traffic.duration)
    windows = traffic.duration / window_s
    starts = np.linspace(0, traffic.duration - window_s, min(_MAX_WINDOWS, math.ceil(windows)))
    messages = traffic.sent_by(starts + window_s) - traffic.sent_by(starts)
    messages[0] += workload.backlog
    rates = messages / window_s
    if slo and slo.before:
        messages, rates = np.append(messages, slo.before * slo.window), np.append(rates, slo.before)
    has_any = messages >= min(1, messages.max())
    messages, fills = np.maximum(messages[has_any], 1), throughput.fill_at(np.maximum(rates[has_any], 1 / window_s))
    late_share, fill = slo.late_share if slo else 0, float(fills.max())
    of_batches, of_messages = (
        _rarest(np.maximum(n, 1), late_share, chance / windows) for n in (messages / fills, messages)
    )
    alone = workload.record_failures if consumer.mapping.partial_batch else 0
    retries = max(_repeats(throughput.error_share(fill), of_batches), _repeats(alone, of_messages))
    if retries >= consumer.max_receives:
        return math.inf
    # A batch is slow by one rare draw, of the invocation's time or of one message's. Its other draws are usual ones.
    once, each, rare = workload.duration, workload.per_message, min(max(of_batches, 1e-12), 0.999)
    usual = min(0.5, 1 - rare)
    slower_s = max(one.quantile(1 - rare / n) - one.quantile(usual) for one, n in ((once, 1), (each, fills.min())))
    slowest_s = once.quantile(usual) + fills.min() * each.quantile(usual) + slower_s
    if workload.slowdown:  # by a window's mean rate; the engine shows what a passing backlog adds
        slowest_s *= workload.slowed_at(throughput.running_at(float(rates.max())))
    slowest_s = min(slowest_s, consumer.timeout_s)
    retried_s = retries * consumer.visibility_timeout_s + once.quantile(0.001) + each.quantile(0.001)
    return float(workload.delay + consumer.behaviours.overhead + max(slowest_s, retried_s))


def _rarest(draws: Floats, late_share: float, chance: float) -> float:
    """The smallest share s such that, with probability `chance`, over `late_share` of a window's draws fall in it.

    The number that do is Poisson with a mean of draws x s, and reaches k when a gamma variable of shape k is below that
    mean. Its quantile is by Wilson and Hilferty, or for a small k from the bound chance <= mean^k / k!.
    """
    k = np.floor(late_share * draws + 1e-9) + 1
    usual = k * np.maximum(0, 1 - 1 / (9 * k) + NormalDist().inv_cdf(chance) / (3 * np.sqrt(k))) ** 3
    log_factorial = k * np.log(k) - k + np.log(2 * np.pi * k) / 2 + 1 / (12 * k)  # Stirling
    return float((np.maximum(usual, np.exp((math.log(chance) + log_factorial) / k)) / draws).min())


def _repeats(failing: float, share: float) -> int:
    """How many times in a row the unluckiest `share` of deliveries fail, if each try fails with chance `failing`."""
    return math.floor(math.log(min(share, 1)) / math.log(failing)) if failing > 1e-12 else 0


def failure_share(consumer: Consumer) -> float:
    """The share of deliveries that fail and come back, at worst: in full batches, each all of one FIFO group."""
    workload, mapping = consumer.workload, consumer.mapping
    at_risk = (
        min(mapping.batch, limits.MESSAGES_PER_POLL if workload.fifo else 1) if mapping.partial_batch else mapping.batch
    )
    succeeds = math.pow(1 - workload.record_failures, at_risk) * (1 - workload.errors)
    return min(1 - succeeds * (1 - timeout_share(consumer)), 1 - 1e-9)


def receives_needed(consumer: Consumer, messages: float) -> int:
    """The lowest maxReceiveCount at which the expected loss, out of `messages`, is below `MAX_LOSS_RISK`."""
    return 1 + _repeats(failure_share(consumer), MAX_LOSS_RISK / max(1, messages))
