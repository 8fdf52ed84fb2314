"""A spike's facts: whether the mapping kept up, and how it answered the backlog."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from analysis import windows
from analysis.model.prediction import Prediction
from analysis.observations import timeline
from analysis.observations.facts import Facts, Validity
from analysis.observations.observed import Observed, Span
from analysis.observations.timeline import peak_concurrency, slot_of
from analysis.result import LoadError, Modelled, Ramp, SpikeResult
from analysis.spike import ages, arrival
from analysis.spike.arrival import TICKS_PER_S, Arrivals
from experiment import limits
from experiment.arrays import Floats, Integers, Slots
from experiment.plan.trial import Spike

MIN_RAMP_S, _MIN_RAMP_CYCLES = 5, 3  # a climb must last this many seconds, and this many cold invocations
_MAX_SCATTER = 0.04  # of a climb, about its straight line
BUSY_S = 2  # a backlog that stands this long has reached every poller


class SpikeFacts(Facts):
    """The spike's time axis has the profile's start at 0. Arrays over messages are in order of delivery."""

    trial: Spike

    @property
    def sent_at(self) -> Floats:
        """When each message was sent. It is not cached, as it is quick to compute and takes 8 bytes a message."""
        return arrival.sent_times(self.trial, self.seen)

    @property
    def first_deliveries(self) -> Floats:
        """`sent_at` in the order in which messages first left the queue, whether or not they then failed."""
        return arrival.sent_times(self.trial, self.seen.as_delivered)

    @cached_property
    def ages(self) -> Floats:
        age_s: Floats = np.repeat(self.seen.ends, self.seen.fresh)
        age_s -= self.sent_at
        age_s.clip(min=0, out=age_s)  # SQS's clock and Lambda's can differ by a millisecond
        return age_s

    @cached_property
    def arrivals(self) -> Arrivals:
        return Arrivals(self.trial, self.seen)

    @cached_property
    def seconds(self) -> int:
        """The length of the time axis."""
        last_end = self.seen.ends.max(initial=self.arrivals.origin) - self.arrivals.origin
        return max(math.ceil(self.trial.load.duration), math.floor(last_end) + 1) + 1

    @cached_property
    def offered(self) -> Integers:
        return np.diff([self.trial.load.count(second) for second in range(self.seconds + 1)])

    @cached_property
    def due(self) -> Integers:
        """The messages due in each second. A backlog's messages are due in the first."""
        return np.concatenate([self.offered[:1] + self.trial.backlog, self.offered[1:]])

    @property
    def sending_seconds(self) -> int:
        return max(1, math.ceil(self.trial.load.duration))

    @cached_property
    def due_in(self) -> Slots:
        """The second in which each processed message fell due."""
        last = self.sending_seconds - 1  # the last second takes every higher number, so one entry is enough
        by_number = np.repeat(np.arange(last + 1, dtype=np.int32), [*self.due[:last], 1])
        found: Slots = by_number[self.seen.first("numbers").to_numpy().clip(max=len(by_number) - 1)]
        return found

    @cached_property
    def unprocessed(self) -> Integers:
        """The messages never processed, by the second of sending in which each fell due."""
        missing, dead = self._left_out(self.seen)
        return (missing + dead)[: self.sending_seconds]

    def _left_out(self, seen: Observed) -> tuple[Integers, Integers]:
        """The missing and the dead-lettered messages, by the second in which each fell due."""
        total = self.trial.backlog + self.trial.load.total
        if not seen.unprocessed:
            return np.zeros_like(self.offered), np.zeros_like(self.offered)
        fate = np.zeros(total + 1, np.int8)  # the last place takes any number that is not the profile's
        fate[np.minimum(seen.dead_letters["number"].to_numpy(), total)] = 1
        fate[np.minimum(seen.first("numbers").to_numpy(), total)] = 2
        # If the profile was cut short, the highest numbers were never sent.
        missing, dead = np.flatnonzero(fate[:-1] == 0)[: seen.messages.missing], np.flatnonzero(fate[:-1] == 1)
        edges = np.concatenate([[0], self.due.cumsum()])
        return np.diff(np.searchsorted(missing, edges)), np.diff(np.searchsorted(dead, edges))

    @cached_property
    def backlog(self) -> Integers:
        """Messages that wait for a first delivery, at each tick. The delayed are left out, as are dead letters."""
        origin, ticks, width = self.arrivals.origin, self.seconds * TICKS_PER_S, 1 / TICKS_PER_S
        seen = self.seen.as_delivered
        arrived = np.bincount(slot_of(self.first_deliveries, origin - self.trial.delay, ticks, width), minlength=ticks)
        taken = np.bincount(slot_of(seen.starts, origin, ticks, width), seen.fresh, ticks)
        missing = arrival.delayed(self._left_out(seen)[0], self.trial.delay)
        change = arrived + np.repeat(missing, TICKS_PER_S) / TICKS_PER_S - taken
        return np.asarray((change.cumsum() - change).clip(min=0).round(), np.int64)

    @cached_property
    def stands(self) -> NDArray[np.bool_]:
        """A backlog stands when it is more than a batch, and more than arrives in a second plus the batching window."""
        appearing = arrival.delayed(self.offered, self.trial.delay)
        arriving = np.repeat(appearing, TICKS_PER_S) * (1 + self.trial.batch_window_s)
        return self.backlog > np.maximum(self.trial.batch, arriving)

    def slo_age(self, age_s: NDArray[np.floating], spared: int = 0) -> float | None:
        """The SLO's statistic in its worst window. None without an SLO, or when it falls on a message never processed.

        `age_s` holds the processed messages' ages. Up to `spared` unprocessed messages count as prompt.
        """
        if (slo := self.trial.judged_slo) is None:
            return None
        if self.sending_seconds <= slo.window and not slo.before:
            return ages.slo_age(age_s, self.seen.unprocessed, slo, spared)
        return windows.worst_age(age_s, self.due_in, self.unprocessed, slo, spared)

    @cached_property
    def slo_age_s(self) -> float | None:
        return self.slo_age(self.ages)

    @property
    def slo_window_start_s(self) -> int | None:
        """The start of the window that gave `slo_age_s`. None if that window is the whole profile."""
        slo, seconds = self.trial.judged_slo, self.sending_seconds
        if slo is None or (seconds <= slo.window and not slo.before):
            return None
        as_old = self.ages >= (math.inf if self.slo_age_s is None else self.slo_age_s)
        late = windows.by_second(self.due_in[as_old], seconds) + self.unprocessed
        sent = windows.by_second(self.due_in, seconds) + self.unprocessed
        return windows.worst_start(late, sent, slo)

    @property
    def slo_met(self) -> bool | None:
        slo = self.trial.slo
        return (self.slo_age_s is not None and self.slo_age_s < slo.seconds) if slo else None

    @cached_property
    def load_error(self) -> LoadError | None:
        return self.arrivals.error(self.ages, self.stands, self.slo_age if self.trial.slo else None)

    def short_of_pollers(self, min_pollers: int) -> bool:
        """Whether ProvisionedPollers was below `min_pollers` while a full batch waited for every slot, with no cap.

        AWS does not say whether the metric counts idle pollers, so too few is evidence only while all had work.
        """
        trial, seen, slots = self.trial, self.seen, min_pollers * limits.POLLER_CONCURRENCY
        if any(cap and cap < slots for cap in (trial.groups, trial.reserved_concurrency)):
            return False
        minutes = seen.series("ProvisionedPollers").filter(pl.col("value") < min_pollers)["minute"].to_numpy()
        seconds = minutes[:, None] + np.arange(60.0)
        deep = seen.backlog_at(seconds, trial.delay) >= slots * trial.batch
        deep &= seconds <= seen.starts.max(initial=0)
        return bool(np.lib.stride_tricks.sliding_window_view(deep, BUSY_S + 1, axis=1).all(axis=2).any())

    @property
    def pollers_before_sending(self) -> int:
        """The highest ProvisionedPollers before the spike. CloudWatch may have published it only afterwards."""
        return max(self.seen.pollers_between(-math.inf, (self.seen.record.sending_at or 0) - 60), default=0)

    def result(self, validity: Validity) -> SpikeResult:
        receives, counts = np.unique(self.seen.first("receives").to_numpy(), return_counts=True)
        return SpikeResult(
            **self._common_fields(validity),
            **({} if validity.problems else self._figures()),
            messages=self.seen.messages,
            slo=str(self.trial.slo) if self.trial.slo else None,
            receive_counts=dict(zip(receives.tolist(), counts.tolist(), strict=True)),
            sending=self.seen.record.sending,
            load_error=self.load_error,
            model=self._model[0],
        )

    def timeline(self) -> pl.DataFrame:
        seen = self.seen
        if seen.invocations.is_empty() and seen.sends.is_empty():
            return timeline.SCHEMA.to_frame()
        ended_in = np.repeat(slot_of(seen.ends, self.arrivals.origin, self.seconds), seen.fresh)
        frame = timeline.timeline(
            seen,
            self.arrivals.origin,
            self.seconds,
            timeline.by_second(offered=self.offered, backlog=self.backlog[::TICKS_PER_S]),
            timeline.by_second(model_backlog=self._model[1]),
            seen.sends.select("second", "sent"),
            ages.per_second(self.ages, ended_in),
        )
        return frame.with_columns(pl.col("sent").fill_null(0)) if seen.sends.height else frame

    @cached_property
    def _model(self) -> tuple[Modelled, Floats]:
        return model_spike(self.trial)

    def _figures(self) -> dict[str, Any]:
        seen, slo = self.seen, self.trial.slo
        return {
            "age_s": ages.summary(self.ages),
            "worst_10s": ages.worst_ten(
                self.ages,
                slot_of(self.sent_at, self.arrivals.origin, self.sending_seconds),
                self.unprocessed,
                slo,
            ),
            "disorder_s": ages.disorder(self.first_deliveries),
            "peak_backlog": int(self.backlog.max()),
            "batch_fill": float((seen.fresh + seen.returned).mean()) if len(seen.fresh) else None,
            "slo_age_s": self.slo_age_s and round(self.slo_age_s, 3),
            "slo_window_start_s": self.slo_window_start_s,
            "slo_met": self.slo_met,
            "over_slo": int(np.count_nonzero(self.ages >= slo.seconds)) + seen.unprocessed if slo else None,
            **self._recovery(),
        }

    def _recovery(self) -> dict[str, Any]:
        """How long the highest standing backlog lasted (None if to the end), and how fast the mapping grew in it."""
        if not self.stands.any():
            return {"recovery_s": 0, "ramp": _ramp(self.trial, self.seen, None)}
        peak = np.argmax(np.where(self.stands, self.backlog, 0))
        calm = np.flatnonzero(~self.stands)
        before, after = calm[calm < peak], calm[calm > peak]
        began = float(before.max(initial=0) / TICKS_PER_S)
        ended = float(after[0] / TICKS_PER_S) if len(after) else None
        span = (self.arrivals.origin + began, self.arrivals.origin + (ended or self.seconds))
        return {"recovery_s": ended and round(ended - began, 1), "ramp": _ramp(self.trial, self.seen, span)}


def model_spike(trial: Spike) -> tuple[Modelled, Floats]:
    """What the model expects, and its backlog at each second until the queue is empty. NaN where not simulated."""
    prediction = Prediction.of_trial(trial)
    run = prediction.longest_wait
    expected = Modelled(ramp_s=prediction.backlog.ramp_s, peak_backlog=run.peak_backlog, max_wait_s=run.max_wait_s)
    if trial.slo:
        ages = (prediction.age_s, prediction.cautious_age_s)
        expected.slo_age_s, expected.slo_age_random_s = (age if math.isfinite(age) else None for age in ages)
    sample = run.sample
    backlog = np.pad(run.backlog, (0, sample.seconds))[sample.stand_ins]
    before = np.concatenate((np.zeros(trial.delay), np.full(max(0, round(sample.start_s)), np.nan)))
    whole = np.concatenate((before, backlog[max(0, round(-sample.start_s)) :], run.backlog[sample.seconds :], [0]))
    return expected, whole[: math.ceil(trial.load_s) + 1]


def _ramp(trial: Spike, seen: Observed, span: Span | None) -> Ramp:
    """How fast the mapping grew in `span`, the epoch seconds in which a backlog stood."""
    slope = _concurrency_per_minute(seen, span, trial.invocation_s + trial.init) if span else None
    if trial.poller_range is None:
        return Ramp(unit="concurrency", measured=slope, documented=limits.DEFAULT_MODE_CONCURRENCY_PER_MINUTE)
    # ProvisionedPollers comes once a minute, too seldom for a slope. It gives the scale: busy pollers all run about
    # as many invocations, so the top count of pollers stands for the top concurrency.
    top = max(seen.pollers_between(-math.inf, math.inf), default=0)
    return Ramp(
        unit="pollers",
        measured=slope * top / seen.running.max() if slope and top > trial.poller_range[0] else None,
        documented=limits.POLLERS_PER_MINUTE,
    )


def _concurrency_per_minute(seen: Observed, span: Span, cycle_s: float) -> float | None:
    """The slope of a long and even climb. Its first quarter is left out, for it holds any lag."""
    concurrency = peak_concurrency(seen, span[0], max(2, int(span[1] - span[0])))[1:]
    gained = concurrency - concurrency[0]
    start, end = (np.argmax(gained >= share * gained.max()) for share in (0.25, 0.95))
    rising, seconds = gained[start : end + 1], np.arange(end + 1 - start)
    if len(rising) < max(MIN_RAMP_S, _MIN_RAMP_CYCLES * cycle_s):
        return None
    line = np.polyfit(seconds, rising, 1)
    return float(line[0] * 60) if np.std(rising - np.polyval(line, seconds)) <= _MAX_SCATTER * np.ptp(rising) else None
