"""How a consumer fares under some traffic. Each figure is simulated when it is first asked for, on fixed seeds."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache, cached_property, lru_cache, partial

from analysis.model.backlog import Backlog, backlog_of
from analysis.model.climb import throughput_under
from analysis.model.consumer import Consumer
from analysis.model.rare import rare_age_s
from analysis.model.runs import BAD_LUCK, Runs, simulate_each
from analysis.model.sample import Sample, samples_of, wait_of_all_but
from analysis.model.simulation import Simulation
from analysis.model.stretches import Pick, is_slow_when_thin
from analysis.model.throughput import Throughput
from analysis.model.traffic import Traffic
from experiment.plan.profile import Profile
from experiment.plan.slo import Slo
from experiment.plan.trial import Spike

_TAIL = 0.2  # random order usually makes the oldest messages older, up to about this share of them
_NEAR = 0.7  # a share of the worst first run's age; behaviours that give less need no more runs
_ALIKE = 1.04  # ages within this ratio differ by no more than runs of one sample do


class Goal(IntEnum):
    """What a setting must achieve. All goals need any SLO met, and no message expired or dead-lettered by throttles."""

    LIKELY = auto()  # by the likely age
    CAUTIOUS = auto()  # by the cautious age
    UNTHROTTLED = auto()  # by the cautious age, and with no throttle at all


@dataclass(frozen=True)
class Prediction:
    """An age is the SLO's statistic in its worst window, or without an SLO, the maximum."""

    consumer: Consumer
    traffic: Traffic
    slo: Slo | None = None
    _runs: dict[tuple[bool, bool, bool, Pick], list[Runs]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of_trial(cls, trial: Spike) -> "Prediction":
        return cls(Consumer.of_trial(trial), Traffic.of(trial.load), trial.judged_slo)

    @cached_property
    def throughput(self) -> Throughput:
        return throughput_under(self.consumer, self.traffic)

    @cached_property
    def backlog(self) -> Backlog:
        return backlog_of(self.traffic, self.throughput.scaler, self.consumer.workload.backlog)

    @property
    def likely(self) -> Runs:
        """The runs of the sample that fares worst, under the behaviours as they are documented or known."""
        return _worst(self._of_each_sample(cautious=False))

    @property
    def cautious(self) -> Runs:
        """The runs of the sample that fares worst, under the worst of the behaviours that are not known.

        Random order lengthens the longest waits but shortens others, so either order can be the worse.
        """
        return _worst([runs for order in (True, False) for runs in self._of_each_sample(True, shuffled=order)])

    @property
    def glance(self) -> Simulation:
        """One cautious run, in the order that is usually the worse for the SLO's percentile."""
        return _worst(self._of_each_sample(True, shuffled=self._is_on_the_tail)).first

    @property
    def longest_wait(self) -> Simulation:
        """A likely run of the sample in which messages wait longest."""
        return max((runs.first for runs in self._of_each_sample(cautious=False)), key=lambda run: run.max_wait_s)

    @cached_property
    def _baseline(self) -> "Prediction | None":
        """The prediction for an SLO window of the baseline alone, where that can fare worse than the peak."""
        if not (
            self.slo and (rate := self.slo.before) and is_slow_when_thin(self.consumer, rate) and self.backlog.drains
        ):
            return None
        steady = Traffic.of(Profile.hold(rate, self.slo.window), before=rate)
        return Prediction(self.consumer.with_workload(backlog=0), steady, self.slo.amid(0))

    @property
    def late_baseline(self) -> "Prediction | None":
        """The baseline's prediction, if it likely misses the SLO. A trial otherwise takes the baseline as on time."""
        return self._baseline if self._baseline and not self._is_in_time(self._baseline.age_s) else None

    @property
    def age_s(self) -> float:
        worst, late = _worst([self.likely, *self._runners_up(False)]), self.late_baseline
        ages = (self.likely.median_age_s, worst.median_age_s, self._unsampled_age_s, late.age_s if late else 0)
        return max(ages)

    @property
    def rough_age_s(self) -> float:
        """The likely age, by fewer runs of only the worst stretches. It is infinite if a message expires."""
        if not self.backlog.drains or not _is_sound(self.likely.first, Goal.LIKELY):
            return math.inf
        baseline_s = self._baseline.rough_age_s if self._baseline else 0
        return max(self.likely.rough_age_s, self._unsampled_age_s, 0 if self._is_in_time(baseline_s) else baseline_s)

    @property
    def _unsampled_age_s(self) -> float:
        """The age that the function's tail likely causes in the part of the traffic that was not simulated."""
        sample = self.likely.sample
        is_whole = (
            sample.share == sample.pace == 1 and sample.traffic.duration >= self.traffic.duration and not sample.skips
        )
        return 0 if is_whole else rare_age_s(self.throughput, self.traffic, self.slo, 0.5)

    @property
    def closed_form_age_s(self) -> float:
        """A guess at the age that needs no simulation, to start a search from."""
        if not self.backlog.drains:
            return math.inf
        late_share = self.slo.late_share if self.slo and self.traffic.duration <= self.slo.window else 0
        wait_s = wait_of_all_but(self.backlog, self.consumer.workload.backlog, late_share)
        return wait_s + rare_age_s(self.throughput, self.traffic, self.slo, 0.5)

    @property
    def cautious_age_s(self) -> float:
        baseline_s = self._baseline.cautious_age_s if self._baseline else 0
        own_s = max(self.rare_age_s, *(runs.unlucky_age_s for runs in self._contenders))
        return max(self.consumer.with_allowance(own_s), baseline_s)

    @cached_property
    def rare_age_s(self) -> float:
        return rare_age_s(self.throughput, self.traffic, self.slo, BAD_LUCK)

    @property
    def own_age_s(self) -> float:
        """The part of the age that no pollers can remove: the function's time, its retries, and gathering a batch.

        It is the likely figure, unless bad luck alone misses the SLO.
        """
        consumer, window_s = self.consumer, self.consumer.mapping.batch_window_s
        in_window = consumer.workload.backlog + min(self.traffic.total, self.traffic.peak * window_s)
        held_s = float(window_s) if in_window < consumer.max_batch else 0
        if held_s and in_window < 2:
            held_s = max(held_s, consumer.behaviours.idle_poll)
        likely_s = held_s + rare_age_s(self.throughput, self.traffic, self.slo, 0.5)
        likely_s = max(likely_s, self._baseline.own_age_s if self._baseline else 0)
        return self.rare_age_s if self._is_in_time(likely_s) and not self._is_in_time(self.rare_age_s) else likely_s

    @property
    def max_age_s(self) -> float:
        """The age of the slowest message that is processed, which a percentile leaves out."""
        rare_s = rare_age_s(self.throughput, self.traffic, None, BAD_LUCK)
        last_retry_s = (self.consumer.max_receives - 1) * self.consumer.visibility_timeout_s + self.consumer.timeout_s
        return max(min(rare_s, last_retry_s), *(run.max_age_s for run in self.cautious.each))

    @property
    def runs(self) -> list[Simulation]:
        """All the runs that the cautious age rests on."""
        return [self.glance, self.likely.first, *(run for runs in self._contenders for run in runs.each)]

    @property
    def peak_concurrency(self) -> int:
        return max(run.peak_concurrency for run in self.runs)

    @property
    def takes_all_concurrency(self) -> bool:
        """Whether the function uses all its reserved or account concurrency. If not, that limit changes nothing."""
        return bool(self.glance.throttles) or self.glance.peak_concurrency >= self.consumer.concurrency_limit

    @property
    def is_held_by_ceiling(self) -> bool:
        """Whether the ceiling leaves too little to spare above the peak, or is reached in clearing a first backlog."""
        return self.backlog.is_tight or bool(self.consumer.workload.backlog and self.backlog.reaches_ceiling)

    @property
    def expires(self) -> bool:
        """Whether a message may outlive the queue's retention."""
        return not self.backlog.drains or self.glance.expires

    def may_reach(self, goal: Goal) -> bool:
        """A quick test, by one run of each sample. A setting that fails it does not reach the goal."""
        if not self.backlog.drains or (goal > Goal.LIKELY and not self._is_in_time(self.rare_age_s, goal)):
            return False
        run = self.first_run(goal)
        return self._is_in_time(run.age_s, goal) and _is_sound(run, goal)

    def first_run(self, goal: Goal) -> Simulation:
        """The first run of the first sample that misses the SLO, or else of the worst sample."""
        found = (
            self._of_each_sample(False)
            if goal == Goal.LIKELY
            else self._of_each_sample(True, shuffled=self._is_on_the_tail)
        )
        late = (runs for runs in found if not self._is_in_time(runs.first.age_s, goal))
        return (next(late, None) or _worst(found)).first

    def reaches(self, goal: Goal) -> bool:
        if self._baseline and not self._is_in_time(self._baseline.first_run(goal).age_s, goal):  # the quickest to run
            return False
        if goal == Goal.LIKELY:
            return self.may_reach(goal) and self._is_in_time(self.likely.median_age_s) and self._is_in_time(self.age_s)
        return (
            self.may_reach(goal)
            and self._is_in_time(self.cautious.unlucky_age_s, goal)
            and self._is_in_time(self.cautious_age_s)
            and all(_is_sound(run, goal) for run in self.runs)
        )

    @property
    def _contenders(self) -> list[Runs]:
        """The runs that could set the cautious age.

        Another window of long traffic can be the worse. So can a quick scaler, which causes more cold starts. So can
        even sending, which thins batches, and brings FIFO groups and the ends of batching windows into step.
        """
        cautious, shuffled = self.cautious, self._is_on_the_tail
        even = _worst(self._of_each_sample(True, shuffled=shuffled, even=True))
        near = [self.likely, *([even] if self.consumer.workload.fifo or self.consumer.mapping.batch_window_s else [])]
        runners_up = self._runners_up(True, shuffled=shuffled)
        worst = _worst([cautious, even, *runners_up])
        # The ages behind a large jump scatter most, so one run of it says too little.
        near += runners_up if cautious.scatters else self._of_each_sample(True, shuffled=shuffled, pick=Pick.JUMPS)
        return [cautious, worst, *(runs for runs in near if runs.first.age_s > _NEAR * cautious.first.age_s)]

    def _runners_up(self, cautious: bool, *, shuffled: bool = False) -> list[Runs]:
        """The runs of the windows other than the worst. No further windows are tried if the first three fare alike."""
        of = partial(self._of_each_sample, cautious, shuffled=shuffled)
        found = of(pick=Pick.JUMPS) + of(pick=Pick.RUNNERS_UP)
        ages = [runs.first.age_s for runs in found[:3]]
        return found + of(pick=Pick.FURTHER) if ages and max(ages) > _ALIKE * min(ages) else found

    @property
    def _is_on_the_tail(self) -> bool:
        return not self.slo or self.slo.late_share < _TAIL

    def _is_in_time(self, age_s: float, goal: Goal = Goal.LIKELY) -> bool:
        """For a cautious goal, a simulated age is first lengthened by the error of an unconfirmed calibration."""
        return not self.slo or (self.consumer.with_allowance(age_s) if goal > Goal.LIKELY else age_s) < self.slo.seconds

    def _of_each_sample(
        self, cautious: bool, *, shuffled: bool = False, even: bool = False, pick: Pick = Pick.WORST
    ) -> list[Runs]:
        """The runs of each sample. If a backlog appears in what was taken as steady, nothing is skipped after all."""
        consumer = self.consumer
        shuffled = shuffled and "disorder" not in consumer.known and not consumer.workload.fifo
        if (key := (cautious, shuffled, even, pick)) not in self._runs:
            consumer = consumer.cautious if cautious else consumer
            consumer = consumer.assuming(disorder=math.inf) if shuffled else consumer
            for skipping in (True, False):
                samples = self._samples(skipping=skipping, pick=pick)
                found = [Runs(consumer, sample, self.slo, cautious and not even) for sample in samples]
                firsts = simulate_each(lambda runs: runs.first, found, samples[0]) if found else []
                if not any(run.sample.skips and run.is_unsettled for run in firsts):
                    break
            self._runs[key] = found
        return self._runs[key]

    @cached_property
    def _samples(self) -> Callable[..., list[Sample]]:
        return cache(partial(samples_of, self.throughput, self.backlog, self.slo))


predict = lru_cache(maxsize=24)(Prediction)


def lowest_that_passes(numbers: range, predicted: Callable[[int], Prediction], goal: Goal) -> int | None:
    """The lowest of `numbers` whose prediction reaches the goal, or None if the highest does not.

    It bisects on single runs, and then steps up until all the runs agree.
    """
    predicted = cache(predicted)
    if not numbers or not predicted(numbers[-1]).may_reach(goal):
        return None
    low, place = 0, len(numbers) - 1
    while low < place:
        middle = (low + place) // 2
        if low and (slo := predicted(numbers[place]).slo):  # the logarithm of the age is nearly a straight line
            late_s, in_time_s = (predicted(numbers[at]).first_run(goal).age_s for at in (low - 1, place))
            if 0 < in_time_s < slo.seconds <= late_s < math.inf:
                share = math.log(late_s / slo.seconds) / math.log(late_s / in_time_s)
                middle = min(place - 1, low + int((place - low) * min(max(share, 0.15), 0.85)))
        low, place = (low, middle) if predicted(numbers[middle]).may_reach(goal) else (middle + 1, place)
    start = place  # a pass takes more runs than a miss, so the steps grow slowly
    while not predicted(numbers[place]).reaches(goal):
        if place == len(numbers) - 1:
            return None
        low, place = place + 1, min(place + 1 + (place - start) // 2, len(numbers) - 1)
    return numbers[bisect_left(numbers, True, lo=low, hi=place, key=lambda number: predicted(number).reaches(goal))]


def _worst(found: list[Runs]) -> Runs:
    return max(found, key=lambda runs: runs.first.age_s)


def _is_sound(run: Simulation, goal: Goal) -> bool:
    return not (run.expires or (run.throttles and (run.dead_letters or goal == Goal.UNTHROTTLED)))
