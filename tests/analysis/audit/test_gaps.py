"""A redrive is found wherever the clock's hours happen to fall."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from analysis.audit.gaps import traffic_uncounted
from analysis.audit.metrics import HOUR_S, MINUTE_S, Metrics

DEPLOYMENT = SimpleNamespace(delay_s=0, filtered=False)
HOURS, CAPACITY = 4, 24_000


def history(spike_at, redriven_at, redriven, *, deletes_by_the_minute):
    """Ten minutes at twice the capacity, among quiet ones. The queue delivers oldest first."""
    sent = np.full(60 * HOURS, 300.0)
    sent[spike_at : spike_at + 10] = 2 * CAPACITY
    arrived = np.cumsum(sent) + redriven * (np.arange(len(sent)) >= redriven_at)
    done = np.zeros(len(sent) + 1)
    for minute, total in enumerate(arrived):
        done[minute + 1] = min(total, done[minute] + CAPACITY)
    age = 60.0 * np.maximum(0, np.arange(len(sent)) - np.searchsorted(arrived, done[1:]))
    deleted = np.diff(done)
    hours, minutes = (Metrics.unknown(0, HOURS * HOUR_S, period) for period in (HOUR_S, MINUTE_S))
    hours = replace(hours, age=age.reshape(-1, 60).max(axis=1), deleted=deleted.reshape(-1, 60).sum(axis=1))
    return hours, replace(minutes, sent=sent, deleted=deleted if deletes_by_the_minute else minutes.deleted)


@pytest.mark.parametrize(
    ("minutes_before", "redriven", "by_the_minute", "is_found"),
    [(0, 0, True, False), (0, 0, False, False), (0, 30_000, False, True), (40, 5000, True, True)],
)
def test_a_backlog_at_the_end_of_an_hour_hides_no_redrive(minutes_before, redriven, by_the_minute, is_found):
    for spike_at in range(100, 160):
        metrics = history(spike_at, spike_at - minutes_before, redriven, deletes_by_the_minute=by_the_minute)
        assert traffic_uncounted(*metrics, DEPLOYMENT) == is_found, spike_at
