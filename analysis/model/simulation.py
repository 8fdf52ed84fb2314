"""One run of the engine on a sample, with its figures at the whole consumer's size and pace."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.sample import Sample
from analysis.model.throughput import Throughput
from analysis.windows import allowed_late, in_windows, lowest_age
from experiment import limits
from experiment.arrays import Floats, Integers
from experiment.plan.messages import HotGroups

if TYPE_CHECKING:
    from analysis.model.state import Engine

_SPARE_S = 3600  # extra room in each series, beyond three times the closed form's time to clear the queue


@dataclass(frozen=True)
class Simulation:
    """One run's figures.

    Each series has an item for each second of the sample, until all messages are done, and leaves out the queue's
    delay.
    """

    age_s: float  # the SLO's statistic in its worst window, or the maximum; infinite if that falls on a lost message
    max_age_s: float  # of the messages that were processed
    max_wait_s: float  # in the queue, before a first delivery
    peak_backlog: int
    peak_concurrency: int
    invocations: int
    throttles: int
    timeouts: int
    dead_letters: int
    expires: bool  # whether any message outlives the queue's retention
    _seconds: Any
    sample: Sample
    _consumer: Consumer

    @cached_property
    def backlog(self) -> Floats:
        return self._series("backlog") * self.sample.pace / self.sample.share

    @property
    def started(self) -> Floats:
        """How many messages start their invocation in each second."""
        return self._series("started") / self.sample.share

    @property
    def concurrency(self) -> Floats:
        return self._series("concurrency") / self.sample.share

    @property
    def pollers(self) -> Floats:
        return self._series("pollers")

    @cached_property
    def stands(self) -> np.typing.NDArray[np.bool_]:
        """Whether a backlog stands in each second.

        It stands when it is more than a batch, and more than arrives in a second plus the batching window.
        """
        mapping, sample = self._consumer.mapping, self.sample
        arriving = np.diff(sample.traffic.sent_by(np.arange(len(self.backlog) + 1.0))) * (1 + mapping.batch_window_s)
        return self.backlog > np.maximum(mapping.batch / sample.share, arriving) * sample.pace

    @property
    def drain_s(self) -> float:
        """The longest that a backlog stands."""
        calm = np.flatnonzero(~np.concatenate(([False], self.stands, [False])))
        return max(float(np.diff(calm).max() - 1), self.max_wait_s if self.sample.backlog else 0)

    @property
    def is_unsettled(self) -> bool:
        """Whether there is a backlog in any of the seconds that are repeated in place of skipped ones."""
        repeated = np.flatnonzero(np.bincount(self.sample.stand_ins) > 1)
        return bool(self.stands[repeated[repeated < len(self.stands)]].any())

    def _series(self, name: str) -> Floats:
        values, pace = self._seconds[name].astype(float), self.sample.pace
        return np.asarray(np.interp(np.arange(math.ceil(len(values) * pace)) / pace, np.arange(len(values)), values))


def simulate(consumer: Consumer, given: Sample, seed: int, *, unlucky: bool = False) -> Simulation:
    """If `unlucky`, messages and their groups come at random, and the worst backlog just misses a scaler's step."""
    sample = replace(given, seed=seed if unlucky else None)  # a copy, so that its messages are not kept
    engine = run_engine(consumer, sample, seed, unlucky)
    pace, weight = sample.pace, sample.pace / sample.share
    totals: Any = engine.state
    seconds: Any = engine.seconds[: int(totals["now"]) + 1].copy()
    delay_s, ages, sent_in = consumer.workload.delay, engine.ages, sample.sent_in
    # At a faster pace, all of an age is stretched but the function's own time.
    own_s = Throughput(consumer, sample.running).slot_s * (pace - 1) if pace > 1 else 0
    kept_s = (consumer.retention_s - delay_s + consumer.timeout_s + own_s) / pace
    unprocessed, lost = np.zeros(sample.seconds, np.int64), 0
    if ages.max() > kept_s:
        is_lost = ages > kept_s
        unprocessed, lost = np.bincount(sent_in[is_lost], minlength=sample.seconds), int(is_lost.sum())
        ages, sent_in = ages[~is_lost], sent_in[~is_lost]
    slo = replace(sample.slo, before=sample.slo.before / weight, after=sample.slo.after / weight)
    sent = sample.sent_each_second[sample.stand_ins]
    allowed = allowed_late(sent, slo)

    def real(age_s: float) -> float:
        return delay_s + max(age_s, age_s * pace - own_s)

    def holds(older: Integers) -> bool:
        return bool((in_windows(older[sample.stand_ins] if sample.skips else older, slo) <= allowed).all())

    age_s = lowest_age(
        ages, sent_in, unprocessed, holds, first_cut=max(0.5, 1 - 3 * slo.late_share * sent.sum() / len(engine.ages))
    )
    return Simulation(
        age_s=math.inf if age_s is None else real(age_s),
        max_age_s=real(float(ages.max(initial=0))),
        max_wait_s=float(totals["max_wait_s"] * pace),
        peak_backlog=round(totals["peak_backlog"] * weight),
        peak_concurrency=math.ceil(seconds["concurrency"].max() / sample.share),
        **{name: round(totals[name] * weight) for name in ("invocations", "throttles", "timeouts", "dead_letters")},
        expires=bool(lost > totals["dead_letters"] or totals["max_wait_s"] * pace + delay_s > consumer.retention_s),
        _seconds=seconds,
        sample=given,
        _consumer=consumer,
    )


def run_engine(consumer: Consumer, sample: Sample, seed: int, unlucky: bool) -> "Engine":
    from analysis.model.engine import run  # numba takes a quarter of a second to import

    engine = engine_for(consumer, sample, seed, unlucky)
    run(engine)
    return engine


def engine_for(consumer: Consumer, sample: Sample, seed: int, unlucky: bool) -> "Engine":
    """An engine that is set up for the sample, and has not yet run."""
    from analysis.model.state import KEPT_WARM_S, new_engine

    pace, backed_off = sample.pace, Throughput(consumer, sample.running).backed_off
    return new_engine(
        _scaled(consumer, sample),
        sample.sent,
        seed,
        sample.share,
        seconds=math.ceil(3 * sample.end_s / pace) + _SPARE_S,
        random_groups=unlucky,
        step_at_s=(sample.worst_s + consumer.behaviours.scale_lag) / pace if unlucky else 0,
        kept_warm_s=min(KEPT_WARM_S, sample.kept_s) / pace,  # execution environments may expire in skipped time
        regrowth=limits.PROVISIONED_CONCURRENCY_PER_MINUTE * pace,
        # A scaled-down sample has too few failures to make the mapping back off as far as it really would.
        max_concurrency=min(consumer.max_concurrency, backed_off if pace > sample.share else math.inf),
        # A failure holds up a FIFO group as a slow invocation does, and a standard queue's message as a wait does.
        visibility_timeout_s=consumer.visibility_timeout_s / (1 if consumer.workload.fifo else pace),
    )


def _scaled(consumer: Consumer, sample: Sample) -> Consumer:
    """The consumer with the sample's share of the FIFO groups, and with a scaler and a queue at the sample's pace."""
    workload, behaviours, pace = consumer.workload, consumer.behaviours, sample.pace
    if workload.groups and sample.share < 1:
        hot = workload.hot_groups
        if hot:
            count = max(1, round(hot.count * sample.share))
            hot = HotGroups(count, min(hot.share * count / hot.count / sample.share, (1 + hot.share) / 2))
        groups = max(round(workload.groups * sample.share), 1 + (hot.count if hot else 0))
        consumer = consumer.with_workload(groups=groups, hot_groups=hot)
    if pace == 1:
        return consumer
    times = {name: getattr(behaviours, name) / pace for name in ("disorder", "scale_lag", "scale_every")}
    rates = {name: getattr(behaviours, name) * pace for name in ("ramp", "default_ramp")}
    paced = consumer.assuming(**times, **rates, scale_down=behaviours.pollers_removed * pace)
    return replace(paced, retention_s=consumer.retention_s / pace)
