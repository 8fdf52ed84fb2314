"""A capacity trial's facts: when its backlog was deep, where its rate settled, and what one poller delivered."""

import math
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from analysis.capacity import verdict
from analysis.capacity.binding import slots_bind
from analysis.capacity.plateau import MAX_DRIFT, DoneBy, Plateau, find_plateau, progress, usual_pause
from analysis.formula import predict
from analysis.observations import timeline
from analysis.observations.facts import Facts, Validity
from analysis.observations.observed import CLOCK_ERROR_S, Observed, Span
from analysis.result import CapacityResult, Interval, Messages
from experiment import limits
from experiment.arrays import Flags, Floats, runs
from experiment.plan.trial import ENOUGH_WINDOW_S, Capacity

MIN_WINDOW_SHARE = 0.75
MIN_CYCLES = 3
MAX_MARGIN = 0.2  # of an interval, each way, as a share of its figure
POLLER_TOLERANCE = 0.05  # as a share of the pollers, but never less than half a poller
_COLD_START_S = 1  # the longest cold start assumed, besides the function's own init


class NoFigure(Enum):
    """Why the deliveries give no rate."""

    LOAD_CUT_SHORT = auto()
    NEVER_INVOKED = auto()
    RAN_DRY = auto()
    FELL_SILENT = auto()
    TOO_SHORT = auto()
    DRIFTED = auto()
    NONE_DELIVERED = auto()
    UNSTEADY = auto()


class Stretch(NamedTuple):
    """The longest time with a deep backlog, less its warm-up. Then the pollers, and not the queue, set the pace."""

    start: float
    end: float
    ran_dry: bool  # at any time in the trial
    silent_s: float = 0  # how long the pollers had taken nothing from a deep backlog when the trial stopped

    @property
    def seconds(self) -> float:
        return self.end - self.start


class ImpliedPollers(NamedTuple):
    """What the invocations show about the pollers, for use when ProvisionedPollers cannot tell."""

    peak_concurrency: int
    needed: float  # pollers at the documented limits, to do what was done
    as_asked: bool


class CapacityFacts(Facts):
    trial: Capacity

    @cached_property
    def no_figure(self) -> NoFigure | None:
        if not self.load_ran:
            return NoFigure.LOAD_CUT_SHORT
        if self.seen.invocations.is_empty():
            return NoFigure.NEVER_INVOKED
        if self.stretch.silent_s:
            return NoFigure.FELL_SILENT
        if self.stretch.ran_dry and self.stretch.seconds < self.min_deep_s:
            return NoFigure.RAN_DRY
        if self.stretch.seconds < self.min_delivering_s:
            return NoFigure.TOO_SHORT
        if self.plateau.drift is not None:
            return NoFigure.DRIFTED
        if not self._started_in((self.plateau.start, self.plateau.end)).any():
            return NoFigure.NONE_DELIVERED
        return NoFigure.UNSTEADY if self.plateau.margin > MAX_MARGIN else None

    @property
    def min_deep_s(self) -> float:
        return max(MIN_CYCLES * self.trial.cycle_s, MIN_WINDOW_SHARE * min(self.trial.window, ENOUGH_WINDOW_S))

    @property
    def min_delivering_s(self) -> float:
        """The stretch ends at the last start, so a trial that ran its course can show a cycle less than it had."""
        return self.min_deep_s * ((MIN_CYCLES - 1) / MIN_CYCLES)

    @cached_property
    def stretch(self) -> Stretch:
        """A backlog is deep if a full batch waits for every slot. It is lowest at starts, so only those are checked."""
        trial, seen = self.trial, self.seen
        # Deletion is not instant, and pollers that stop one by one would look like a falling rate.
        starts = seen.starts[: max(1, np.searchsorted(seen.starts, seen.record.stopped_at or np.inf, "right"))]
        deep = seen.backlog_at(starts) >= trial.pollers * limits.POLLER_CONCURRENCY * trial.batch
        if not deep.any():
            return Stretch(starts[0], starts[0], ran_dry=True)
        longest = max((starts[first:stop] for first, stop in runs(deep)), key=np.ptp)
        start, end = longest[0] + trial.warm_up_s, longest[-1]
        silent_s = _silence(trial, starts, seen.record.stopped_at) if deep[-1] else 0
        return Stretch(float(min(start, end)), float(end), ran_dry=not deep.all(), silent_s=silent_s)

    @cached_property
    def plateau(self) -> Plateau:
        """The steadiest rate within the stretch. It counts as a figure only if `no_figure` is None."""
        seen, stretch, turn = self.seen, self.stretch, self._turn_s
        return find_plateau(_curves(self.trial, seen, turn), seen.starts, (stretch.start, stretch.end), turn)

    @property
    def span(self) -> Span:
        return super().span if self.no_figure else (self.plateau.start, self.plateau.end)

    @cached_property
    def implied_pollers(self) -> ImpliedPollers:
        trial, inside = self.trial, self._started_in(self.span)
        peak = int(self.seen.running[inside].max(initial=0))
        needed = _pollers_needed(trial, self.seen, inside, peak)
        as_documented = abs(needed - trial.pollers) < max(0.5, POLLER_TOLERANCE * trial.pollers)
        # One invocation per poller is one reading of AWS's guide, but ten such pollers look like one documented poller.
        one_each = peak == trial.pollers < (trial.groups or np.inf) and needed < 1 - POLLER_TOLERANCE
        return ImpliedPollers(peak, needed, as_asked=as_documented or one_each)

    @property
    def may_have_lost_pollers(self) -> bool:
        """Whether the rate fell before the measurement, within a minute whose highest ProvisionedPollers hides why."""
        minutes = self.seen.series("ProvisionedPollers")["minute"]
        if self.no_figure or minutes.is_between(*self.span).any() or self.implied_pollers.as_asked:
            return False
        trial, seen, before = self.trial, self.seen, self.seen.starts < self.plateau.start
        if slots_bind(trial, seen, self._started_in(self.span)):  # luck in durations moves the rate, not concurrency
            return bool(seen.running[before].max(initial=0) > (1 + MAX_DRIFT) * self.implied_pollers.peak_concurrency)
        # A steady rate may be ahead of its time by one turn, and by what gathered during the first cold start.
        ahead_s = self._turn_s + trial.init + _COLD_START_S
        steady = self.plateau.rate.high * (seen.starts[before] - seen.starts[0] + ahead_s)
        return bool((seen.fills[before].cumsum() > (1 + MAX_DRIFT) * steady + trial.pollers * trial.batch).any())

    @cached_property
    def _turn_s(self) -> float:
        seen = self.seen
        return max(float(np.mean(seen.ends - seen.starts)), usual_pause(seen.starts[seen.starts <= self.stretch.end]))

    def result(self, validity: Validity) -> CapacityResult:
        trial = self.trial
        result = CapacityResult(
            **self._common_fields(validity),
            **({} if validity.problems else self._figures()),
            messages=_messages(self.seen),
            pollers=trial.pollers,
            predicted=predict(trial.mean_size, trial.invocation_s, trial.batch),
            votes=verdict.votes(trial),
        )
        if result.votes and result.eps_per_poller:
            result.reading = verdict.reading(result.eps_per_poller, verdict.readings_of(trial))
        return result

    def timeline(self) -> pl.DataFrame:
        seen = self.seen
        if seen.invocations.is_empty():
            return timeline.SCHEMA.to_frame()
        origin = seen.starts[0]
        seconds = math.floor(seen.ends.max() - origin) + 1
        columns = [timeline.by_second(backlog=seen.backlog_at(origin + np.arange(seconds)))]
        if seen.record.sending_at is not None:
            columns.append(seen.sends.select(pl.col("second") + round(seen.record.sending_at - origin), "sent"))
        return timeline.timeline(seen, origin, seconds, *columns)

    def _figures(self) -> dict[str, Any]:
        trial, seen, plateau = self.trial, self.seen, self.plateau
        inside = self._started_in(self.span)
        fill = float(seen.fills[inside].mean())
        eps = Interval(**{bound: total / trial.pollers for bound, total in plateau.rate})
        # A slot is idle between two invocations, so slots in use show as the peak of each cycle, not as the mean.
        cycles = max(1, int(plateau.seconds / max(1, trial.cycle_s)))
        peaks = timeline.peak_concurrency(seen, plateau.start, cycles, plateau.seconds / cycles)
        concurrency = float(peaks[peaks > 0].mean()) / trial.pollers
        return {
            "eps_per_poller": eps,
            "batch_fill": fill,
            "concurrency_per_poller": concurrency,
            "cycle_s": concurrency * fill / eps.value,
            "binding_limit": "concurrency" if slots_bind(trial, seen, inside) else None,
            "window_s": (round(plateau.start - seen.starts[0], 3), round(plateau.end - seen.starts[0], 3)),
        }

    def _started_in(self, span: Span) -> Flags:
        return (self.seen.starts >= span[0]) & (self.seen.starts <= span[1])


def _silence(trial: Capacity, starts: Floats, stopped_at: float | None) -> float:
    """The seconds from the last start to the trial's stop; 0 if working pollers could have paused for that long."""
    silence = float(stopped_at - starts[-1]) if stopped_at else 0
    return silence if silence > np.diff(starts).max(initial=0) + trial.cycle_s + 2 * CLOCK_ERROR_S else 0


def _curves(trial: Capacity, seen: Observed, turn: float) -> list[DoneBy]:
    """The curve of messages done. If durations vary, a second curve takes out the luck of drawing short ones.

    A message that is delivered twice counts twice: each time it took a poll, its bytes and a place in a batch.

    Weighting each invocation by its duration over the asked mean takes the luck out when slots bind, and the weights
    average 1 whatever binds. That holds only if the function took the time asked, so this is tested first.
    """
    curves = [progress(seen.starts, seen.starts + turn, seen.fills.astype(float))]
    held, asked = seen.ends - seen.starts, trial.duration.mean + seen.fills * trial.per_message.mean
    excess = held - asked
    standard_error = excess.std() / math.sqrt(len(excess))
    if trial.max_invocation_s > trial.invocation_s and abs(excess.mean()) < 4 * standard_error:
        curves.append(progress(seen.starts, seen.ends, seen.fills * held / asked))
    return curves


def _pollers_needed(trial: Capacity, seen: Observed, inside: Flags, peak: int) -> float:
    """How many pollers at the documented limits it takes to do what was done."""
    starts, lag = seen.starts[inside], max(peak, trial.pollers)
    by_slots = peak / limits.POLLER_CONCURRENCY
    # Invocations start in rounds, so the rate is taken from one round to the next.
    if len(starts) <= lag or not (round_s := float(np.mean(starts[lag:] - starts[:-lag]))):
        return by_slots
    rate, fill = lag / round_s, float(seen.fills[inside].mean())
    polls = rate * max(1, fill / limits.MESSAGES_PER_POLL)
    return max(by_slots, polls / limits.POLLER_POLLS_PER_S, rate * fill * trial.mean_size / limits.POLLER_BYTES_PER_S)


def _messages(seen: Observed) -> Messages:
    """What was never delivered is still in the queue, unless the mapping says that it deleted it."""
    unseen = seen.messages.missing
    missing = min(unseen, max(0, (seen.total("DeletedEventCount") or 0) - seen.successes))
    return seen.messages.model_copy(update={"missing": missing, "left_in_queue": unseen - missing})
