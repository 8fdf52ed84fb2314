"""A scenario's traffic: from the options, or else from the plan, or else from the live mapping's history."""

from dataclasses import replace
from typing import NamedTuple

from analysis.live import LiveMapping
from analysis.model.traffic import Traffic
from analysis.reports.wording import bare, printable, span
from analysis.sizing.inputs.options import SizeOptions, missing
from analysis.sizing.wording.traffic import how_read
from experiment.errors import InputError
from experiment.plan.profile import Profile
from experiment.plan.trial import Spike
from experiment.traffic.series import DAY_S, Series


class TrafficSource(NamedTuple):
    traffic: Traffic
    words: str
    fills_month: bool = False  # if not, the traffic is one peak
    spacing_s: float = 0  # the time between the rows that the traffic was recorded in
    profile: Profile | None = None  # the plan's profile, if the traffic is exactly that


def read_source(
    options: SizeOptions, trial: Spike | None, live: LiveMapping | None, backlog: int, batch: int
) -> TrafficSource:
    if path := options.traffic:
        from experiment.traffic.files import read_traffic

        series, readings = read_traffic(
            path, scale=options.scale, columns=options.column, values=options.values, dates=options.dates, batch=batch
        )
        return _recorded(series, f"{path.name} ({how_read(readings)})", options, fills_month=series.duration >= DAY_S)
    planned = _planned(options, trial) if trial else None
    if options.peak or options.hold:
        return _peak(options, planned.traffic if planned and len(planned.traffic.rates) == 1 else None)
    if planned:
        return planned
    if live and live.traffic:
        history = live.traffic.scaled(options.scale)
        return _recorded(history, f"the history of {live.queue}", options, fills_month=True)
    if backlog:
        rate = options.baseline or 0.0
        return TrafficSource(Traffic.of(Profile.hold(rate, 1), after=rate), f"{bare(rate)} new ones a second")
    raise missing("peak", looked_up=bool(live))


def _peak(options: SizeOptions, planned: Traffic | None) -> TrafficSource:
    """A plan of one step gives whichever of the peak and the hold is left out."""
    baseline = options.baseline or 0.0
    peak = options.scale * options.peak if options.peak else planned and planned.peak
    hold = options.hold or (planned and planned.duration)
    if not (peak and hold):
        raise missing("hold" if peak else "peak", looked_up=False)
    if peak < baseline:
        raise InputError(f"--peak: must be at least --baseline, {baseline:,g}")
    words = f"{bare(peak)} messages a second for {span(hold)}, from a baseline of {bare(baseline)}"
    return TrafficSource(Traffic.of(Profile.hold(peak, hold), before=baseline, after=baseline), words)


def _recorded(series: Series, name: str, options: SizeOptions, *, fills_month: bool) -> TrafficSource:
    before = float(series.rates[0]) if options.baseline is None else options.baseline
    words = f"{span(series.duration)} of {printable(name)}, starting from {bare(before)} a second"
    return TrafficSource(Traffic(series.seconds, series.rates, before=before), words, fills_month, series.spacing_s)


def _planned(options: SizeOptions, trial: Spike) -> TrafficSource:
    """A trial starts on a cold mapping and ends in silence, unless the plan's `[size]` table gives a baseline."""
    start, end = options.warm_up or 0, trial.load.duration - (options.cool_down or 0)
    pieces = zip(trial.load.times, trial.load.segments, strict=False)
    profile = Profile(segment for at, segment in pieces if start < at + segment.seconds / 2 < end)
    if not profile.segments:
        raise InputError(f"{options.source}: [size]: warm_up and cool_down leave nothing of the profile")
    before = options.baseline or 0.0
    traffic = Traffic.of(profile, before=before, after=0 if options.cool_down is None else before)
    if options.scale <= 0:
        raise InputError("--scale: must be above 0")
    traffic = replace(traffic, rates=traffic.rates * options.scale)
    words = f"{span(profile.duration)} of trial {printable(trial.name)!r}, from a baseline of {bare(before)} a second"
    as_written = options.scale == 1 and not before and profile.segments == trial.load.segments
    return TrafficSource(traffic, words, spacing_s=options.spacing or 0, profile=profile if as_written else None)
