"""Ages that SQS's metric does not show, and that other metrics prove."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analysis.audit.metrics import MINUTE_S, Metrics
from analysis.live import LiveDeployment
from experiment.arrays import Floats
from experiment.plan.slo import Slo

_MIN_FAILING = 0.01  # the least share of failures from which an age is inferred


def allowed_failing(slo: Slo) -> float:
    return max(_MIN_FAILING, slo.late_share)


def failures_until_late(deployment: LiveDeployment, slo: Slo) -> int:
    """How many failures make a message late. Each one hides it for the visibility timeout."""
    return math.floor(slo.seconds / max(1, deployment.visibility_timeout_s)) + 1


def with_one_retry(metrics: Metrics, deployment: LiveDeployment, slo: Slo) -> Metrics:
    """A failed message grows as old as the visibility timeout, even if SQS never says so."""
    many = (metrics.failing > allowed_failing(slo)) & ~np.isnan(metrics.age)
    return replace(metrics, age=np.where(many, np.fmax(metrics.age, deployment.visibility_timeout_s), metrics.age))


def with_hidden_ages(minutes: Metrics, deployment: LiveDeployment, slo: Slo) -> Metrics:
    """Add the inferred ages. Each is a lower bound, so one within the limit says nothing, and fills no gap."""
    minutes = with_one_retry(minutes, deployment, slo)
    waited = np.where(np.isnan(minutes.age), _waited_s(minutes, deployment), 0)
    hidden = np.maximum(_retried_s(minutes, deployment, slo), waited)
    return replace(minutes, age=np.where(hidden > slo.seconds, np.fmax(minutes.age, hidden), minutes.age))


def _retried_s(minutes: Metrics, deployment: LiveDeployment, slo: Slo) -> Floats:
    """While a share f of the attempts fails, f^n of the messages fail n times running; more, if the same ones do."""
    times, timeout_s = failures_until_late(deployment, slo), deployment.visibility_timeout_s
    lasting = math.ceil((times - 1) * timeout_s / MINUTE_S) + 1  # the minutes in which those attempts fall

    def recent(values: Floats) -> Floats:
        return sliding_window_view(np.pad(values, (lasting - 1, 0), constant_values=np.nan), lasting)

    share = np.fmin.reduce(recent(np.minimum(1, minutes.failing)), axis=1) ** times
    enough = share * recent(np.nan_to_num(minutes.attempts)).sum(axis=1) >= times  # for one such message
    return np.where((minutes.failing > 0) & (share > allowed_failing(slo)) & enough, float(times * timeout_s), 0)


def _waited_s(minutes: Metrics, deployment: LiveDeployment) -> Floats:
    """If more messages wait than arrived in the last n minutes, and some waited all along, one is n minutes old."""
    waiting = np.nan_to_num(np.fmin(minutes.min_backlog, minutes.backlog))
    handled = np.fmin(minutes.invoked, minutes.invocations * deployment.mapping.batch)
    arrived = np.cumsum(np.nan_to_num(np.where(np.isnan(minutes.sent), handled, minutes.sent)))
    places = np.arange(len(minutes))
    oldest_sent = np.searchsorted(arrived, arrived - waiting, side="right")
    last_empty = np.maximum.accumulate(np.where(waiting > 0, 0, places))
    return np.asarray(MINUTE_S * np.maximum(0, places - np.maximum(oldest_sent, last_empty) - 1), dtype=float)
