"""Replay an incident in the engine, with its traffic and each minute's duration, failures and concurrency limit."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from analysis.audit.metrics import MINUTE_S, Metrics
from analysis.model.backlog import backlog_of
from analysis.model.consumer import NO_LIMIT, Consumer
from analysis.model.sample import WORK, Sample, as_a_trial, scaled_down, work_of
from analysis.model.simulation import engine_for
from analysis.model.throughput import Throughput, slowed_at
from analysis.model.traffic import Traffic
from experiment import limits
from experiment.arrays import Floats, runs
from experiment.plan.slo import Slo

_HALVES = 2  # the conditions can change twice a minute


class Conditions(NamedTuple):
    """A value for each half of a minute. NaN keeps the consumer's own value."""

    time_factor: Floats  # on the function's time, beyond its slowdown under load
    errors: Floats
    record_failures: Floats
    concurrency_limit: Floats

    @classmethod
    def of(cls, minutes: Metrics, consumer: Consumer) -> "Conditions":
        workload = consumer.workload
        modelled_s = workload.duration.mean * slowed_at(workload, np.nan_to_num(minutes.mean_concurrency))
        errors = np.minimum(1, minutes.errors / np.maximum(1, minutes.invocations))
        reported = np.where(minutes.failing > errors, (minutes.failing - errors) / np.maximum(1 - errors, 1e-9), 0)
        each_minute = (minutes.duration_ms / 1000 / modelled_s, errors, np.minimum(1, reported))
        return cls._make([*(np.repeat(values, _HALVES) for values in each_minute), _limits(minutes)])

    def without(self, *names: str) -> "Conditions":
        return self._replace(**dict.fromkeys(names, np.full(len(self.errors), np.nan)))


def _limits(minutes: Metrics) -> Floats:
    """While a function is throttled, its concurrency is its limit, whether a reservation or other functions set that.

    The first and the last minute were throttled only in part, so their highest concurrency may be from the other part.
    """
    limits, concurrency = np.full((len(minutes), _HALVES), np.nan), np.nan_to_num(minutes.concurrency)
    for first, end in runs(minutes.throttles > 0):
        limits[first:end] = concurrency[first:end, None]
        if end - first > 2:
            limits[first, -1], limits[end - 1, 0] = concurrency[first + 1], concurrency[end - 2]
    return limits.ravel()


class Played(NamedTuple):
    """Each series has a row for each minute, and in it a value for each second. Ages leave the queue's delay out."""

    age: Floats  # of the oldest message
    first_try_age: Floats  # the same, leaving out messages that have failed
    waiting_age: Floats  # the same, also leaving out messages in flight
    backlog: Floats
    concurrency: Floats
    pollers: Floats
    late_share: float


@dataclass(frozen=True)
class Scene:
    """All that a replay is given. The traffic lasts whole minutes."""

    consumer: Consumer
    traffic: Traffic
    conditions: Conditions
    slo: Slo

    def play(self, seed: int = 0, *, unlucky: bool = False) -> Played:
        from analysis.model.engine import run  # numba takes a quarter of a second to import

        sample, slot_s = self._sample(seed if unlucky else None)
        engine, pace = engine_for(self.consumer, sample, seed, unlucky), sample.pace
        engine = engine._replace(changes=self._changes(sample), received=np.full(len(engine.sent), np.inf))
        given: Any = engine.given
        given["horizon_s"] = end_s = sample.traffic.duration / pace
        run(engine)
        sent, times = engine.sent, (np.arange(round(self.traffic.duration)) - sample.start_s) / pace
        own_s = slot_s * (pace - 1)  # at a faster pace, all of an age is stretched but the function's own time

        def oldest(leaves: Floats, own_s: float) -> Floats:
            first = np.searchsorted(np.maximum.accumulate(leaves), times, side="right")
            age = np.where(first < len(sent), np.maximum(0, times - sent[np.minimum(first, len(sent) - 1)]), 0)
            return np.maximum(age, age * pace - own_s)

        # A dead letter has no age. It left the queue when the last of its receives timed out.
        is_dead = engine.failures >= min(self.consumer.max_receives, limits.MAX_RECEIVES + 2)
        done = np.where(is_dead, engine.received + engine.failures * given["visibility_timeout_s"], sent + engine.ages)
        is_late = is_dead | (np.minimum(done, end_s) - sent > (self.slo.seconds + own_s) / pace)
        seconds: Any = engine.seconds
        seconds = seconds[np.minimum(times.astype(int), len(seconds) - 1)]
        series = (
            oldest(done, own_s),
            oldest(np.where((engine.failures > 0) | (done > end_s), engine.received, done), own_s),
            oldest(engine.received, 0),
            seconds["backlog"] * pace / sample.share,
            seconds["concurrency"] / sample.share,
            seconds["pollers"].astype(float),
        )
        return Played._make([*(values.reshape(-1, MINUTE_S) for values in series), float(is_late.mean())])

    def _sample(self, seed: int | None) -> tuple[Sample, float]:
        """All of the traffic, after a warm-up; and how long a batch holds its slot.

        Heavy traffic is scaled down, but only as far as the backlog of a function at its usual speed would allow.
        """
        workload = self.consumer.workload
        running = workload.slowdown.points[0][0] if workload.slowdown else None
        throughput = Throughput(replace(self.consumer, timeout=NO_LIMIT).with_workload(slowdown=None), running)
        backlog = backlog_of(self.traffic, throughput.scaler, workload.backlog)
        traffic, lead_s = as_a_trial(backlog, workload.backlog)
        seconds, work = np.arange(math.ceil(traffic.duration)), work_of(throughput, traffic, workload.backlog)
        worst_s = lead_s + (backlog.start[backlog.spells[backlog.spell_waits.argmax()]] if len(backlog.spells) else 0)
        sample = Sample(-lead_s, traffic, workload.backlog, seconds, work, worst_s, traffic.duration, running=running)
        sample = scaled_down(throughput, sample, backlog, self.slo) if work > WORK else sample
        return replace(sample, seed=seed), throughput.slot_s

    def _changes(self, sample: Sample) -> Any:
        from analysis.model.compiled import records
        from analysis.model.state import Change

        consumer, given = self.consumer, self.conditions
        changes = records(Change, len(given.errors))
        changes["at_s"] = (np.arange(len(changes)) * MINUTE_S / _HALVES - sample.start_s) / sample.pace
        changes["time_factor"] = np.nan_to_num(given.time_factor, nan=1)
        changes["errors"] = np.nan_to_num(given.errors, nan=consumer.workload.errors)
        changes["record_failures"] = np.nan_to_num(given.record_failures, nan=consumer.workload.record_failures)
        changes["concurrency_limit"] = np.ceil(
            sample.share * np.fmin(given.concurrency_limit, consumer.concurrency_limit)
        )
        return changes
