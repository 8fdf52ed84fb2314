"""What the replays say of a mapping's incidents: whether a setting prevents each, and if none does, what would."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.audit.incidents import History
from analysis.audit.metrics import MINUTE_S, peak, total
from analysis.audit.replay import Played, Scene
from analysis.audit.reproduction import Fit, Reading, Reproduction, settings_of_the_day
from analysis.audit.result import Incident, IncidentCause, Remedy, RemedyKind, Replay
from analysis.audit.scan import Scan
from analysis.model.consumer import NO_LIMIT, Consumer
from analysis.model.throughput import Throughput
from analysis.result import Setting
from experiment import limits
from experiment.arrays import Floats
from experiment.plan.mapping import MappingSetting

MAX_REPLAYS = 20  # the most incidents of one mapping that are replayed, the worst first
_MAX_SEARCHES = 3  # thorough searches for how a mapping's pollers behave; its other incidents reuse what they found
_SEEDS, NEAR = 3, 0.7  # this many runs must pass, if the first one's age reaches this share of the limit
_TAIL = 0.99  # the quantile of the function's time that the longest wait must leave room for
_AT_ONCE = 10_000  # units a minute: a scaler so quick that it cannot be the cause
_SPARE = 1.15  # times the concurrency that the busiest minute takes, to work off what waited for the ramp
_FASTER = (0.8, 0.6, 0.4, 0.2)  # shares of the function's time


class InTime(NamedTuple):
    """A replay in which the mapping kept up."""

    ages: Floats  # of the oldest message, in each minute
    concurrency: int

    @property
    def max_age_s(self) -> float:
        return round(float(self.ages.max()), 1)


@dataclass(frozen=True)
class Reproduced:
    """An incident that the engine reproduces, and so can play under other settings."""

    incident: Incident
    reproduction: Reproduction
    fit: Fit
    full_batch_s: float
    assumed: Mapping[str, float]
    _tried: dict[tuple[MappingSetting, int | None], InTime | None] = field(default_factory=dict, init=False)

    @cached_property
    def scene(self) -> Scene:
        """Another setting may fill the batches at other times, so no invocation is quicker than a full batch."""
        scene = self.reproduction.harshest(self.fit)
        factors = np.fmax(scene.conditions.time_factor, self.full_batch_s / scene.consumer.workload.duration.mean)
        conditions = scene.conditions._replace(time_factor=factors)
        return replace(scene, consumer=scene.consumer.assuming(**self.assumed), conditions=conditions)

    def is_before(self, time: float | None) -> bool:
        return self.incident.start.timestamp() < (time or 0)

    def prevented(self, other: Consumer) -> InTime | None:
        """The worst replay under that consumer's scaling and reservation. None if the incident still happens."""
        key = other.mapping, other.reserved_concurrency
        if key not in self._tried:
            consumer = replace(self.scene.consumer, mapping=key[0], reserved_concurrency=key[1])
            self._tried[key] = self._in_time(replace(self.scene, consumer=consumer))
        return self._tried[key]

    def _in_time(self, scene: Scene) -> InTime | None:
        """Replay with a slow scaler and bad luck; None if it misses. The SLO's percentile allows a few late retries."""
        scene, limit_s, found = replace(scene, consumer=scene.consumer.cautious), scene.slo.seconds, []
        own_s = scene.consumer.workload.duration.quantile(_TAIL)
        for seed in range(_SEEDS):
            found.append(self._age(played := scene.play(seed, unlucky=True)))
            age_s = played.age.max() if self._is_of_retries else played.waiting_age.max() + own_s
            if (age_s := scene.consumer.with_allowance(age_s)) >= limit_s or played.late_share > scene.slo.late_share:
                return None
            if age_s < NEAR * limit_s:
                break
        return InTime(max(found, key=np.max).max(axis=1), math.ceil(played.concurrency.max()))

    @property
    def _is_of_retries(self) -> bool:
        return self.incident.cause in ("errors", "throttles")

    def _age(self, played: Played) -> Floats:
        return played.age if self._is_of_retries else played.first_try_age

    def cause(self) -> IncidentCause:
        """For when the metrics show no single cause: the one thing without which the same replay keeps up."""
        scene, shown = self.fit.scene, self.incident.metrics
        consumer, conditions = scene.consumer, scene.conditions
        without: dict[IncidentCause, Scene] = {}
        if shown.peak_failing_share:
            without["errors"] = replace(scene, conditions=conditions.without("errors", "record_failures"))
        if shown.throttles:
            without["throttles"] = _unthrottled(scene)
        if shown.slowed_by:
            without["slow_function"] = _at_usual_speed(scene, self.full_batch_s)
        found = [cause for cause, other in without.items() if _keeps_up(other)]
        if found or shown.slowed_by or shown.throttles or consumer.workload.fifo:
            return found[0] if len(found) == 1 else "unknown"
        at_once = consumer.assuming(ramp=_AT_ONCE, default_ramp=_AT_ONCE, scale_every=0, scale_lag=0)
        lifted = at_once.with_scaling(limits.MIN_POLLERS, limits.MAX_POLLERS_LIMIT)
        others: dict[IncidentCause, Consumer] = {"ramp": at_once, "ceiling": lifted}
        kept_up = (cause for cause, other in others.items() if _keeps_up(replace(scene, consumer=other)))
        return next(kept_up, "unknown")

    def remedies(self, roomiest: Consumer) -> list[Remedy]:
        """The first change that is enough, under the setting at the time or else the largest that may be advised."""
        day, hoped = self.scene.consumer.mapping, self._lower_cap()
        for change, scene in self._changes():
            for mapping in dict.fromkeys((day, roomiest.mapping)):
                if found := self._remedy(change, replace(scene, consumer=replace(scene.consumer, mapping=mapping))):
                    return [*hoped, found]
        as_it_was = InTime(np.append(self.fit.age, self.incident.max_age_s), round(self.fit.played.concurrency.max()))
        return [*hoped, self._described("longer_limit", self.scene, as_it_was)]

    def _changes(self) -> Iterator[tuple[RemedyKind, Scene]]:
        scene, shown, cause = self.scene, self.incident.metrics, self.incident.cause
        consumer = scene.consumer
        if (shown.peak_failing_share or 0) > scene.slo.late_share or cause == "errors":
            yield "no_failures", replace(scene, conditions=scene.conditions.without("errors", "record_failures"))
        if shown.slowed_by:
            yield "usual_duration", _at_usual_speed(scene, self.full_batch_s)
        elif shown.throttles or cause == "ceiling":
            yield "more_concurrency", _unthrottled(scene)
        if consumer.workload.fifo:
            yield "more_groups", replace(scene, consumer=consumer.with_workload(groups=limits.MAX_IN_FLIGHT))
        for share in () if self._is_of_retries else _FASTER:
            yield "shorter_duration", _at_usual_speed(scene, share * self.full_batch_s)

    def _lower_cap(self) -> list[Remedy]:
        """A cap between the concurrency at which the function was last seen fast, and that at which it was slow."""
        slowdown, scene = self.scene.consumer.workload.slowdown, _at_usual_speed(self.scene, self.full_batch_s)
        if not slowdown or self.incident.metrics.slowed_by != "load":
            return []
        rate = peak(self.incident.minutes.sent) / MINUTE_S
        cap = math.ceil(_SPARE * Throughput(scene.consumer.with_scaling()).concurrency_for(rate))
        (fast, _), (slow, _) = slowdown.points[:2]
        if not fast < cap < min(slow, limits.MAX_CONCURRENCY_LIMIT):
            return []
        found = self._remedy("lower_cap", replace(scene, consumer=scene.consumer.with_scaling(max_concurrency=cap)))
        return [found] if found else []

    def _remedy(self, change: RemedyKind, scene: Scene) -> Remedy | None:
        in_time = self._in_time(scene)
        return self._described(change, scene, in_time) if in_time else None

    def _described(self, change: RemedyKind, scene: Scene, played: InTime) -> Remedy:
        return Remedy(
            change=change,
            duration_s=round(scene.consumer.workload.duration.mean, 4),
            concurrency=played.concurrency,
            setting=Setting.of(scene.consumer.mapping),
            max_age_s=played.max_age_s,
        )


def _keeps_up(scene: Scene) -> bool:
    played = scene.play()
    return played.late_share <= scene.slo.late_share and played.waiting_age.max() < scene.slo.seconds


def _unthrottled(scene: Scene) -> Scene:
    free = replace(scene.consumer, reserved_concurrency=None, account_concurrency=NO_LIMIT)
    return replace(scene, consumer=free, conditions=scene.conditions.without("concurrency_limit"))


def _at_usual_speed(scene: Scene, usual_s: float) -> Scene:
    workload = scene.consumer.workload
    usual = replace(scene.consumer, workload=workload.slower(usual_s / workload.duration.mean))
    return replace(
        scene, consumer=usual.with_workload(slowdown=None), conditions=scene.conditions.without("time_factor")
    )


def replay_each(scan: Scan, history: History, consumer: Consumer, assumed: Mapping[str, float]) -> list[Reproduced]:
    """Gives each incident its `replay`, and returns those that were reproduced, the worst first.

    `consumer` has today's setting and nothing that was assumed, since production behaved as it did regardless.
    """
    reading, searches = Reading(), 0
    found: list[Reproduced] = []
    seen = [one for one in history.incidents if not one.is_inferred and total(one.minutes.sent)]
    for incident in sorted(seen, key=lambda one: -one.max_age_s)[:MAX_REPLAYS]:
        attempts = list(_attempts(scan, incident, consumer))
        reproduction, fit = _nearest(attempts, reading, thorough=False)
        if not (found and fit.reproduces) and searches < _MAX_SEARCHES and incident.cause != "errors":
            reproduction, fit = _nearest(attempts, reading, thorough=True)
            searches += 1
        incident.replay = Replay(
            reproduced=fit.reproduces,
            setting=Setting.of(fit.scene.consumer.mapping),
            max_age_s=round(fit.age.max(), 1),
            sampled_age_s=round(fit.sampled_age_s, 1),
            burst_s=fit.reading.burst_s if fit.reading.burst_s != MINUTE_S else None,
            behaviours=fit.reading.behaviours | ({"disorder": fit.reading.disorder} if fit.reading.disorder else {}),
            ages=fit.age.max(axis=1),
        )
        if fit.reproduces:
            reading = fit.reading
            full_batch_s = history.full_batch_s or consumer.workload.duration.mean
            found.append(Reproduced(incident, reproduction, fit, full_batch_s, assumed))
            incident.cause = found[-1].cause() if incident.cause == "unknown" else incident.cause
    return found


def record_outcomes(reproduced: list[Reproduced], advised: Consumer | None, roomiest: Consumer) -> None:
    """Record whether the advice prevents each incident. Of those that remain, the worst of each cause gets remedies."""
    remedied = set()
    for one in reproduced:
        replay, cause = one.incident.replay, one.incident.cause
        assert replay
        if advised and (played := one.prevented(advised)):
            replay.prevented_by, replay.prevented_age_s = Setting.of(advised.mapping), played.max_age_s
            replay.prevented_ages = played.ages
        elif cause not in remedied:
            replay.remedies = one.remedies(roomiest)
            remedied.add(cause)


def _attempts(scan: Scan, incident: Incident, consumer: Consumer) -> Iterator[Reproduction]:
    """The replays to try. A function that slows under load is first played by its curve alone, to test that curve."""
    minutes, changed = incident.minutes, (scan.deployment.modified_at or 0) > incident.start.timestamp()
    is_unreserved = peak(minutes.concurrency) > (consumer.reserved_concurrency or math.inf)  # a reservation has no date
    consumer = replace(consumer, reserved_concurrency=None, account_concurrency=NO_LIMIT) if is_unreserved else consumer
    consumer = consumer.with_workload(backlog=incident.waiting)
    for mapping in settings_of_the_day(consumer.mapping, minutes, changed_since=changed):
        if incident.metrics.slowed_by == "load" and consumer.workload.slowdown:
            yield Reproduction(minutes, replace(consumer, mapping=mapping), scan.slo, by_curve=True)
        yield Reproduction(minutes, replace(consumer, mapping=mapping), scan.slo)


def _nearest(attempts: list[Reproduction], reading: Reading, *, thorough: bool) -> tuple[Reproduction, Fit]:
    """The first attempt that reproduces the incident, or else the one that comes nearest."""
    tried = []
    for attempt in attempts:
        tried.append((attempt, attempt.best(reading, thorough=thorough)))
        if tried[-1][1].reproduces:
            return tried[-1]
    return min(tried, key=lambda one: one[1].misfit)
