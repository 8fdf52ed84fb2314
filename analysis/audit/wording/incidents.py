"""An incident in sentences: what the metrics show, and what its replay adds."""

from collections.abc import Iterator
from datetime import datetime

from analysis.audit.result import Incident, IncidentCause, Remedy, Replay
from analysis.audit.slowdown import SlowedBy
from analysis.reports.wording import bare, count, listed, plural, span
from analysis.result import Setting
from analysis.sizing.wording.terms import setting_words
from experiment.behaviours import spell_key

CAUSES: dict[IncidentCause, str] = {
    "ramp": "it scaled up too slowly",
    "ceiling": "it could scale no further",
    "throttles": "Lambda throttled the function",
    "errors": "the function was failing",
    "slow_function": "the function took longer than usual",
    "unknown": "the metrics show no single cause",
}
_SLOWED: dict[SlowedBy, str] = {
    "load": "The function slowed as its concurrency rose.",
    "other": "Load is not what slowed the function, because at other times it was fast under as much load.",
    "unclear": "The metrics cannot tell whether fuller batches or its load slowed the function.",
}


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def scaling_words(scaling: Setting | None) -> str:
    """A setting in few enough words for a table or a chart's legend."""
    if scaling is None:
        return "unknown"
    if scaling.min_pollers:
        return f"{scaling.min_pollers} to {scaling.max_pollers:,} pollers"
    return f"MaximumConcurrency {scaling.max_concurrency:,}" if scaling.max_concurrency else "default mode"


def incident_words(incident: Incident) -> str:
    lasted = span((incident.end - incident.start).total_seconds())
    return (
        f"From {moment(incident.start)} it was behind for {lasted}, and the oldest message reached"
        f" {span(incident.max_age_s)}. Cause: {CAUSES[incident.cause]} ({incident.cause}). {_metrics_words(incident)}"
    ).rstrip()


def _metrics_words(incident: Incident) -> str:
    shown, parts = incident.metrics, []
    if shown.peak_sent_per_s is not None:
        parts.append(f"up to {bare(shown.peak_sent_per_s)} sent a second")
    if shown.peak_backlog is not None:
        parts.append(f"{count(shown.peak_backlog)} waiting")
    for name, rise in (("pollers", shown.pollers), ("concurrency", shown.concurrency)):
        if rise:
            parts.append(f"{name} {rise[0]:,} to {rise[1]:,}" if rise[0] < rise[1] else f"{name} at most {rise[1]:,}")
    if shown.duration_s and shown.slowed_by:
        parts.append(f"mean duration {span(shown.duration_s[1])} in place of {span(shown.duration_s[0])}")
    if shown.throttles is not None:
        parts.append(plural(shown.throttles, "throttle"))
    if shown.peak_failing_share is not None:
        parts.append(f"up to {shown.peak_failing_share:.1%} failing" if shown.peak_failing_share else "no errors")
    return f"Metrics: {', '.join(parts)}." if parts else ""


def replay_words(incident: Incident) -> str:
    slowed = [_SLOWED[incident.metrics.slowed_by]] if incident.metrics.slowed_by else []
    return " ".join([*slowed, *(_replayed(incident.replay) if incident.replay else ())])


def _replayed(replay: Replay) -> Iterator[str]:
    reached = f"A replay with {setting_words(replay.setting)} reaches {span(replay.max_age_s)}"
    if not replay.reproduced:
        yield f"{reached}. It does not reproduce the incident, so it gives no advice."
        return
    given = [f"the peak's messages came within {span(replay.burst_s)}"] if replay.burst_s else []
    if keys := [f"{key}={spell_key(key, value)}" for key, value in replay.behaviours.items()]:
        given.append(f"AWS behaved with {listed(keys, None)}")
    yield f"{reached}, and reproduces the incident{' if ' * bool(given)}{', and if '.join(given)}."
    yield from prevention_words(replay)


def prevention_words(replay: Replay) -> Iterator[str]:
    if replay.prevented_by:
        yield f"Replayed with {setting_words(replay.prevented_by)}, it reaches {span(replay.prevented_age_s or 0)}."
    elif replay.remedies:
        yield "No setting can be shown to prevent it."
    yield from (_remedy(remedy, replay.setting) for remedy in replay.remedies)


def _remedy(remedy: Remedy, day: Setting) -> str:
    other = "" if remedy.setting == day else f" with {setting_words(remedy.setting)}"
    kept_up, takes = f"the age would have stayed within {span(remedy.max_age_s)}{other}", span(remedy.duration_s)
    return {
        "no_failures": f"Without the failures, {kept_up}.",
        "lower_cap": f"If the function keeps its speed up to a concurrency of {remedy.concurrency:,}, {kept_up}. The"
        " metrics do not show whether it does: a trial with your own function measures that.",
        "usual_duration": f"Had the function kept to its usual {takes}, {kept_up}.",
        "more_concurrency": f"Had Lambda let the function run {remedy.concurrency:,} invocations at once, {kept_up}.",
        "more_groups": f"With messages in {remedy.concurrency:,} groups or more, {kept_up}.",
        "shorter_duration": f"Had the function taken {takes}, {kept_up}.",
        "longer_limit": f"Only smoother traffic would have prevented it, or a limit above {span(remedy.max_age_s)}.",
    }[remedy.change]
