"""Each time that a mapping fell behind."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from analysis.audit.ages import with_hidden_ages
from analysis.audit.causes import cause_of, queued
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total
from analysis.audit.result import Incident, IncidentMetrics
from analysis.audit.slowdown import SLOW, Slowed, Timing
from analysis.live import LiveDeployment
from experiment import limits
from experiment.arrays import Floats, runs
from experiment.plan.slo import Slo
from experiment.plan.slowdown import Slowdown

MARGIN_MINUTES = 10  # minutes that are read on either side of an incident
_SHOWN_MINUTES = 5  # minutes that are replayed and drawn on either side
_MAX_GAP_MINUTES = 5  # the longest gap within one incident: the age drops while failed messages are not visible


class History(NamedTuple):
    incidents: list[Incident]
    timing: Timing
    full_batch_s: float | None  # the function's mean time for the fullest batches, before any slowdown
    slowdown: Slowdown | None


def history_of(hours: Metrics, minutes: Metrics, deployment: LiveDeployment, slo: Slo) -> History:
    reported, minutes = minutes.age, with_hidden_ages(_as_visible(minutes, deployment), deployment, slo)
    spells, batch = list(_spells(minutes, deployment, slo)), deployment.mapping.batch
    # A backlog may creep up for long before it is late, and take as long to go.
    stands = minutes.min_backlog > np.nan_to_num(minutes.sent) / MINUTE_S + limits.MESSAGES_PER_POLL
    late, loaded = np.zeros(len(minutes), bool), np.zeros(len(minutes), bool)
    for first, end in spells:
        late[max(0, _onset(minutes, first)) : end] = True
    for flags in (late | stands, late):  # some mappings always have a small backlog, which is then their usual state
        behind = flags | np.append(flags[1:], False) | np.append(False, flags[:-1])
        if (timing := Timing.of(hours, minutes, behind, slo.seconds, batch)).usual:
            break
    begins, ends = np.array(runs(behind), int).reshape(-1, 2).T
    incidents, earliest = [], 0
    for first, end in spells:
        onset, stretch = _onset(minutes, first), np.searchsorted(begins, first, side="right") - 1
        oldest = first + int(np.nanargmax(minutes.age[first:end]))
        fullest = first + int(np.argmax(np.nan_to_num(minutes.backlog[first:end])))
        # The minute before the onset shows what the mapping grew from.
        building = minutes.part(onset - 1, (fullest if known(minutes.backlog[first:end]) else oldest) + 1)
        begin = max(0, min(onset - 1, max(earliest, int(begins[stretch]) - _SHOWN_MINUTES)))
        whole, around, earliest = minutes.part(onset - 1, end), minutes.part(begin, end + _SHOWN_MINUTES), end
        slowed = timing.slowed(building.part(1, len(building)), around)
        # A mapping that goes on growing to work its backlog off may slow the function only then.
        if slowed and not slowed.by and peak(whole.duration_ms) / 1000 >= SLOW * slowed.usual_s:
            later = timing.slowed(whole.part(1, len(whole)), around)
            slowed = later if later and later.is_cause and later.by == "load" else slowed
        loaded[max(begin, begins[stretch]) : ends[stretch]] = not (slowed and slowed.by == "other")
        incident = Incident(
            start=datetime.fromtimestamp(minutes.time(first), UTC),
            end=datetime.fromtimestamp(minutes.time(end), UTC),
            max_age_s=minutes.age[oldest],
            cause=cause_of(building, whole, deployment, slo.seconds, slowed),
            metrics=_incident_metrics(building, whole, slowed),
            minutes=around,
            waiting=int(minutes.min_backlog[begin]) if stands[begin] else 0,
            is_inferred=minutes.age[oldest] > peak(reported[first:end]),
        )
        incidents.append(incident)
    is_slowed = any(incident.metrics.slowed_by in ("load", "unclear") for incident in incidents)
    return History(incidents, timing, *timing.under_load(minutes.only(loaded), slowed=is_slowed) or (None, None))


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


def _incident_metrics(building: Metrics, whole: Metrics, slowed: Slowed | None) -> IncidentMetrics:
    was_watched = known(building.invocations) or known(building.throttles)
    return IncidentMetrics(
        peak_backlog=round(peak(whole.backlog)) if known(whole.backlog) else None,
        peak_sent_per_s=round(peak(whole.sent) / MINUTE_S, 2) if known(whole.sent) else None,
        pollers=_rise(whole.pollers),
        concurrency=_rise(whole.concurrency),
        throttles=round(total(building.throttles)) if was_watched else None,
        peak_failing_share=round(min(1, peak(building.failing)), 4) if known(building.failing) else None,
        duration_s=(round(slowed.usual_s, 4), round(slowed.during_s, 4)) if slowed else None,
        slowed_by=slowed.by if slowed else None,
    )


def _rise(values: Floats) -> tuple[int, int] | None:
    return (round(values[~np.isnan(values)][0]), round(peak(values))) if known(values) else None
