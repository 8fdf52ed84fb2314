"""Whether the engine reproduces an incident under the setting that the mapping had at the time.

Minutes do not show when their messages came, and AWS's pollers may not behave as its guide says. So a few readings of
each are replayed, and the one whose curves are nearest to CloudWatch's is kept.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from analysis.audit.bursts import even_traffic, has_peaks, uneven_traffic
from analysis.audit.causes import queued
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total
from analysis.audit.replay import Conditions, Played, Scene
from analysis.model.consumer import Consumer
from analysis.model.fit import with_throughput
from analysis.model.throughput import Throughput
from experiment import limits
from experiment.arrays import Floats
from experiment.plan.mapping import MappingSetting
from experiment.plan.slo import Slo

# Assumptions: how near a replay must come to the peak age; and how small the area between it and the metrics must be,
# as a share of the area under them, for the age and the backlog, and for the pollers and the concurrency.
_PEAK_TOLERANCE, _CURVE_TOLERANCE, _SCALE_TOLERANCE = 0.2, 0.4, 0.25
_CLOSE = 0.1  # a reading that misfits by less ends the search
_BETTER = 0.85  # a behaviour departs from the documented one only if that cuts the misfit to this share
_DIFFERS = 1.1  # a measured figure is tried only if it differs from the expected one by this factor
_BURSTS_S = (15, 4, 30)  # lengths of the burst in which a peak of one or two minutes may have come
_RAMPS = (1, 1.3, 1.7)  # times the largest rise in a minute, as the backlog may have lasted only part of that minute
_DISORDERS_S = (10, 30)


class Reading(NamedTuple):
    """A guess at what the metrics leave open. The defaults are even traffic and the behaviours already known."""

    burst_s: float | None = None  # 60 means that the peaks were even, but each rise was sudden
    burst_at: float = 0.5  # from 0, at the start of its minute, to 1
    pollers: tuple[tuple[str, float], ...] = ()
    ramp: tuple[tuple[str, float], ...] = ()
    disorder: float | None = None

    @property
    def behaviours(self) -> dict[str, float]:
        """The behaviours that metrics other than the age bear out."""
        return dict(self.pollers + self.ramp)


class Fit(NamedTuple):
    reading: Reading
    scene: Scene
    played: Played
    age: Floats  # whichever of the replay's three age curves is most like SQS's metric
    sampled_age_s: float  # the peak, as SQS's gauge would have shown it
    misfit: float
    reproduces: bool


@dataclass(frozen=True)
class Reproduction:
    minutes: Metrics  # from a little before the backlog until a little after
    consumer: Consumer  # with the setting that it had at the time
    slo: Slo
    by_curve: bool = False  # the function's time follows from its slowdown alone, and not from each minute's own

    def best(self, start: Reading, *, thorough: bool) -> Fit:
        """The best fit, found by varying one part of the reading at a time: only the traffic, unless `thorough`."""
        best = self._fit(start._replace(burst_s=None))
        parts: list[Callable[[Reading], Iterator[Reading]]] = [self._shapes]
        parts += 2 * [self._pollers, self._ramps, self._shapes, self._disorders] if thorough else []
        for part in parts:
            for reading in part(best.reading):
                if best.reproduces and best.misfit < _CLOSE:
                    return best
                fit, gain = self._fit(reading), 1 if part == self._shapes else _BETTER
                best = fit if fit.misfit < gain * best.misfit else best
        return best

    def harshest(self, best: Fit) -> Scene:
        """The scene with the shortest bursts that reproduce the incident about as well as `best`."""
        shorter = [one for one in sorted(_BURSTS_S) if one < (best.reading.burst_s or math.inf) and self._has_peaks]
        sudden = [] if best.reading.burst_s else [MINUTE_S]
        fits = (self._fit(best.reading._replace(burst_s=burst_s)) for burst_s in shorter + sudden)
        return next((fit for fit in fits if fit.reproduces and _BETTER**2 * fit.misfit < best.misfit), best).scene

    def _shapes(self, reading: Reading) -> Iterator[Reading]:
        yield reading._replace(burst_s=None)
        yield reading._replace(burst_s=MINUTE_S)
        if self._has_peaks:
            placed = [reading._replace(burst_s=_BURSTS_S[0], burst_at=at) for at in (0.5, 0, 1)]
            yield from placed
            nearest = min(placed, key=lambda one: self._fit(one).misfit)
            yield from (nearest._replace(burst_s=burst_s) for burst_s in _BURSTS_S[1:])

    def _pollers(self, reading: Reading) -> Iterator[Reading]:
        """Readings for each way that the mapping's throughput may have differed from the model's, with each ramp."""
        for other in self._other_pollers:
            changed = {key: value for key, value in other.known.items() if self.consumer.known.get(key) != value}
            yield (one := reading._replace(pollers=tuple(changed.items())))
            yield from self._ramps(one)

    def _ramps(self, reading: Reading) -> Iterator[Reading]:
        """Other ramps, if the mapping was below its maximum while messages waited, or grew faster than expected."""
        throughput, key = Throughput(self.consumer), "ramp" if self.consumer.provisioned else "default_ramp"
        fastest, known_ramp = peak(np.diff(np.fmax.accumulate(self._units))), getattr(self.consumer.behaviours, key)
        rising = (self.minutes.age > self.slo.seconds / 2) & (self._units * _DIFFERS < throughput.max_units)
        if fastest and (rising.any() or fastest > _DIFFERS * known_ramp):
            yield from (reading._replace(ramp=((key, round(fastest * factor, 1)),)) for factor in _RAMPS)

    def _disorders(self, reading: Reading) -> Iterator[Reading]:
        if "disorder" not in self.consumer.known and not self.consumer.workload.fifo:
            yield from (reading._replace(disorder=seconds) for seconds in (None, *_DISORDERS_S))

    @cached_property
    def _other_pollers(self) -> list[Consumer]:
        """Variants with fewer slots, lower rates or more overhead, from minutes with a backlog and no failures."""
        minutes, consumer, units = self.minutes, self.consumer, self._units
        busy = (minutes.age > self.slo.seconds / 2) & (units > 0) & (minutes.invocations > 0)
        busy &= ~(minutes.throttles > 0) & ~(minutes.failing > self.slo.late_share)
        if not (duration_s := minutes.only(busy).duration_s):
            return []
        workload = consumer.workload.slower(duration_s / consumer.workload.duration.mean)
        plain = replace(consumer, workload=workload).with_workload(slowdown=None)
        whole = busy & (minutes.min_backlog > 0) & np.append(minutes.min_backlog[1:] > 0, False)
        found, fill = [], float(np.median(minutes.batch_fill(consumer.mapping.batch)[whole])) if whole.any() else None
        if fill and _DIFFERS * fill < Throughput(plain).per_receive:
            found.append(plain := plain.assuming(fill=max(1, round(fill))))
        expected, running = Throughput(plain), minutes.concurrency[busy] / units[busy]
        if whole.any():  # a growing mapping ends the minute with more than its mean
            mean_units = np.fmin(units, (units + np.append(np.nan, units[:-1])) / 2)
            per_s = float(np.median(minutes.invocations[whole] / mean_units[whole])) / MINUTE_S
        else:
            per_s = peak(running) / expected.slot_s
        slots = max(1, round(float(np.nanmedian(running)))) if known(running) else plain.behaviours.slots
        if not per_s or 1 / _DIFFERS < per_s * expected.fill / expected.eps_per_unit < _DIFFERS:
            return found
        if consumer.provisioned:
            paced = with_throughput(plain, per_s * expected.fill)
            found += [plain.assuming(slots=slots), paced.assuming(slots=max(slots, paced.behaviours.slots))]
        if whole.any() and (overhead_s := (slots if consumer.provisioned else 1) / per_s - duration_s) > 0:
            found.append(plain.assuming(overhead=round(overhead_s, 3)))
        return found

    @cached_property
    def _has_peaks(self) -> bool:
        return has_peaks(self.minutes)

    @property
    def _units(self) -> Floats:
        return self.minutes.pollers if self.consumer.provisioned else self.minutes.concurrency

    @cached_property
    def _conditions(self) -> Conditions:
        conditions = Conditions.of(self.minutes, self.consumer)
        return conditions.without("time_factor") if self.by_curve else conditions

    @cached_property
    def _fits(self) -> dict[Reading, Fit]:
        return {}

    def _fit(self, reading: Reading) -> Fit:
        if reading not in self._fits:
            minutes, burst_s = replace(self.minutes, sent=np.nan_to_num(self.minutes.sent)), reading.burst_s
            traffic = uneven_traffic(minutes, burst_s, reading.burst_at) if burst_s else even_traffic(minutes)
            disorder: Mapping[str, Any] = {"disorder": reading.disorder} if reading.disorder else {}
            scene = Scene(self.consumer.assuming(**reading.behaviours, **disorder), traffic, self._conditions, self.slo)
            self._fits[reading] = self._compared(reading, scene)
        return self._fits[reading]

    def _compared(self, reading: Reading, scene: Scene) -> Fit:
        """SQS's gauges are approximate, so the nearest of the ways in which they may have been taken counts.

        They may give each minute's highest value or that of any one second, and leave out what failed or is in flight.
        """
        minutes, played = self.minutes, scene.play()
        curves = (played.age, played.first_try_age, played.waiting_age)
        ages = np.hstack([_as_sampled(curve) for curve in curves])
        of_age, is_queued = _misfit(ages, minutes.age), queued(minutes, self.slo.seconds)
        of_backlog = np.tile(_misfit(_as_sampled(played.backlog), minutes.backlog) * is_queued, len(curves))
        moment = int(np.argmin(of_age + of_backlog))
        age, sampled_s = curves[moment // (MINUTE_S + 1)], peak(ages[~np.isnan(minutes.age), moment])
        late = np.where(minutes.age > self.slo.seconds / 2, 1, np.nan)
        pairs = ((played.pollers, minutes.pollers), (played.concurrency, minutes.concurrency))
        of_scale = [
            float(_misfit(one.max(axis=1)[:, None], late * seen)[0]) for one, seen in pairs if total(late * seen)
        ]
        return Fit(
            reading,
            scene,
            played,
            age,
            sampled_s,
            misfit=float(np.mean([of_age[moment], of_backlog[moment], *of_scale])),
            reproduces=bool(age.max() > self.slo.seconds)
            and abs(sampled_s / peak(minutes.age) - 1) <= _PEAK_TOLERANCE
            and max(of_age[moment], of_backlog[moment]) <= _CURVE_TOLERANCE
            and max(of_scale, default=0) <= _SCALE_TOLERANCE,
        )


def _as_sampled(series: Floats) -> Floats:
    return np.column_stack((series.max(axis=1), series))


def _misfit(candidates: Floats, seen: Floats) -> Floats:
    """For each column, the area between it and what was seen, as a share of the area under that."""
    return np.asarray(np.nansum(np.abs(candidates - seen[:, None]), axis=0) / max(total(seen), 1))


def settings_of_the_day(today: MappingSetting, minutes: Metrics, *, changed_since: bool) -> Sequence[MappingSetting]:
    """Lambda keeps only today's setting. For a mapping that has changed since, the metrics suggest the earlier one."""
    if not changed_since:
        return [today]
    most, keys = round(peak(minutes.concurrency)), dict.fromkeys(("min_pollers", "max_pollers", "max_concurrency"))
    if known(minutes.pollers):
        minimum = int(np.clip(np.nanmin(minutes.pollers), limits.MIN_POLLERS, limits.MIN_POLLERS_LIMIT))
        shown = {"min_pollers": minimum, "max_pollers": max(minimum, round(peak(minutes.pollers)))}
    else:
        shown = {"max_concurrency": most} if limits.MIN_CONCURRENCY_CAP <= most <= limits.MAX_CONCURRENCY_LIMIT else {}
    return list(dict.fromkeys([today, today.model_copy(update=keys | shown)]))
