"""Each time that a mapping fell behind."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from analysis.audit.ages import with_hidden_ages
from analysis.audit.causes import cause_of, queued
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total
from analysis.audit.result import Incident, IncidentMetrics
from analysis.audit.slowdown import MeanInvocation, Slowdown, slowdown_of, usual_work
from analysis.live import LiveDeployment
from experiment.arrays import Floats, runs
from experiment.plan.slo import Slo

MARGIN_MINUTES = 10  # kept on either side of an incident
_MAX_GAP_MINUTES = 5  # within one incident: the age drops while failed messages are out of sight


def find_incidents(
    minutes: Metrics, deployment: LiveDeployment, slo: Slo, usual: MeanInvocation | None
) -> Iterator[Incident]:
    minutes = with_hidden_ages(_as_visible(minutes, deployment), deployment, slo)
    for first, end in _spells(minutes, deployment, slo):
        onset = _onset(minutes, first)
        oldest = first + int(np.nanargmax(minutes.age[first:end]))
        fullest = first + int(np.argmax(np.nan_to_num(minutes.backlog[first:end])))
        # The minute before the onset shows what the mapping grew from.
        building = minutes.part(onset - 1, (fullest if known(minutes.backlog[first:end]) else oldest) + 1)
        before = usual or usual_work(minutes.part(onset - MARGIN_MINUTES, max(0, onset - 1)), slo.seconds)
        slow = slowdown_of(building.part(1, len(building)), before, deployment.mapping.batch)
        yield Incident(
            start=datetime.fromtimestamp(minutes.time(first), UTC),
            end=datetime.fromtimestamp(minutes.time(end), UTC),
            max_age_s=minutes.age[oldest],
            cause=cause_of(building, minutes.part(onset - 1, end), deployment, slo.seconds, slow),
            metrics=_incident_metrics(building, minutes.part(onset - 1, end), slow),
            minutes=minutes.part(onset - MARGIN_MINUTES, end + MARGIN_MINUTES),
        )


def _as_visible(minutes: Metrics, deployment: LiveDeployment) -> Metrics:
    """Pollers meet a delayed message only when its delay ends, and its age is counted from then."""
    delay = round(deployment.delay_s / MINUTE_S)
    return replace(minutes, sent=np.pad(minutes.sent, (delay, 0), constant_values=np.nan)[: len(minutes)])


def _onset(minutes: Metrics, first: int) -> int:
    """When the first late message was sent."""
    return first - math.ceil(float(minutes.age[first]) / MINUTE_S)


def _spells(minutes: Metrics, deployment: LiveDeployment, slo: Slo) -> Iterator[tuple[int, int]]:
    """Stretches of late minutes. Stragglers that happened to come just before one are no part of it."""

    def counts(first: int, end: int) -> bool:
        return not only_stragglers(minutes.part(_onset(minutes, first), end), deployment, slo)

    late = minutes.age > slo.seconds
    for first, end in runs(late, _MAX_GAP_MINUTES):
        if counts(first, end):
            parts = ((first + begin, first + stop) for begin, stop in runs(late[first:end]))
            yield next((begin for begin, stop in parts if counts(begin, stop)), first), end


def only_stragglers(metrics: Metrics, deployment: LiveDeployment, slo: Slo) -> bool:
    """Whether an old message was one of the few that a percentile allows, like one that waits for its retry."""
    attempts = metrics.attempts
    if slo.percentile == 100 or not known(metrics.backlog) or not total(attempts):
        return False
    failures = total(metrics.failing * attempts) + total(metrics.throttles)
    in_window = total(attempts) * max(1, slo.window / (len(metrics) * metrics.period))
    unqueued_s = deployment.mapping.batch_window_s + peak(metrics.duration_ms) / 1000
    few = failures < in_window * slo.late_share
    return few and not queued(metrics, slo.seconds) and unqueued_s < slo.seconds


def _incident_metrics(building: Metrics, whole: Metrics, slow: Slowdown | None) -> IncidentMetrics:
    was_watched = known(building.invocations) or known(building.throttles)
    return IncidentMetrics(
        peak_backlog=round(peak(whole.backlog)) if known(whole.backlog) else None,
        peak_sent_per_s=round(peak(whole.sent) / MINUTE_S, 2) if known(whole.sent) else None,
        pollers=_rise(whole.pollers),
        concurrency=_rise(whole.concurrency),
        throttles=round(total(building.throttles)) if was_watched else None,
        peak_failing_share=round(min(1, peak(building.failing)), 4) if known(building.failing) else None,
        duration_s=(round(slow.usual.duration_s, 4), round(slow.during.duration_s, 4)) if slow else None,
    )


def _rise(values: Floats) -> tuple[int, int] | None:
    return (round(values[~np.isnan(values)][0]), round(peak(values))) if known(values) else None
