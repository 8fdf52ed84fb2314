"""Repeated simulations of one sample, and what their scatter says about one more."""

import math
import os
import statistics
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from analysis.model.consumer import Consumer
from analysis.model.sample import WORK, Sample
from analysis.model.simulation import Simulation, simulate
from analysis.student import t_exceeded
from experiment.plan.slo import Slo

BAD_LUCK = 0.01  # the chance that a run is worse than the cautious age, under the behaviours that it allows for
_SCATTERED = 1.15  # a sample's runs scatter if the worst age is more than this many times the best
# The least share added to an age (less the queue's delay), even if all runs agree, since the engine matches the
# emulator no more closely than that.
_LEAST_MARGIN = 0.01
_DOUBT = 1.05  # more runs can clear a setting whose mean age is this many times below the SLO's limit
_SEEDS = (4, 16)  # the fewest and the most runs of a sample; smaller samples get more
_THREADED_WORK = WORK / 10  # smaller simulations spend most of their time in Python
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Runs:
    """One sample under one set of behaviours, with as many runs as have been asked for."""

    consumer: Consumer
    sample: Sample
    slo: Slo | None
    unlucky: bool
    _runs: list[Simulation] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def first(self) -> Simulation:
        return self._run(1)[0]

    @property
    def each(self) -> list[Simulation]:
        """As many runs as the work allows, or twice the fewest if more runs could show that the setting passes."""
        count = int(np.clip(_SEEDS[0] * WORK / self.sample.scaled_work, *_SEEDS))
        runs = self._run(count)[:count]
        mean_s, limit_s = statistics.fmean(run.age_s for run in runs), self.slo.seconds if self.slo else 0
        is_in_doubt = count < 2 * _SEEDS[0] and mean_s < limit_s / _DOUBT and limit_s <= self._bound_s(runs) < math.inf
        return self._run(2 * _SEEDS[0]) if is_in_doubt else runs

    @property
    def median_age_s(self) -> float:
        return statistics.median(run.age_s for run in self.each)

    @property
    def rough_age_s(self) -> float:
        """The first run's age or, near the SLO's limit, the median of as many runs as cost one large simulation."""
        if self.slo and not self.slo.seconds / _SCATTERED < self.first.age_s < self.slo.seconds * _SCATTERED:
            return self.first.age_s
        count = 1 + 2 * min(int(WORK / self.sample.scaled_work) // 2, _SEEDS[0] - 1)
        return statistics.median(run.age_s for run in self._run(count)[:count])

    @property
    def scatters(self) -> bool:
        """Whether the sample's runs differ so much that one run cannot rank it among other samples."""
        ages = [run.age_s for run in self.each]
        return max(ages) > _SCATTERED * min(ages)

    @property
    def unlucky_age_s(self) -> float:
        return self._bound_s(self.each)

    def _bound_s(self, runs: list[Simulation]) -> float:
        """The worst run's age, or the bound that Student's t puts on one more run if that is higher.

        A retry adds a whole visibility timeout, which says nothing of how ages scatter, so the bound leaves it out.
        A whole window scatters less than the share of it that was simulated, by the square root of that share.
        """
        ages = sorted(run.age_s for run in runs)
        alike = [age for age in ages if age < ages[len(ages) // 2] + self.consumer.visibility_timeout_s / 2]
        if len(alike) < 2 or not math.isfinite(ages[-1]):
            return ages[-1]
        reach = t_exceeded(len(alike) - 1, BAD_LUCK) * math.sqrt(self._share + 1 / len(alike))
        mean_s = statistics.fmean(alike)
        above_s = max(reach * statistics.stdev(alike), (alike[-1] - mean_s) * math.sqrt(self._share))
        least_s = _LEAST_MARGIN * (mean_s - self.consumer.workload.delay)
        return max([mean_s + max(above_s, least_s), *ages[len(alike) :]])

    @property
    def _share(self) -> float:
        sample, window_s = self.sample, self.slo.window if self.slo else 1
        return min(1, sample.seconds / min(window_s, len(sample.stand_ins)))

    def _run(self, count: int) -> list[Simulation]:
        def run(seed: int) -> Simulation:
            return simulate(self.consumer, self.sample, seed, unlucky=self.unlucky)

        with self._lock:
            self._runs.extend(simulate_each(run, range(len(self._runs), count), self.sample))
        return self._runs


def simulate_each(run: Callable[[_Item], Simulation], items: Sequence[_Item], like: Sample) -> list[Simulation]:
    if len(items) < 2 or like.scaled_work < _THREADED_WORK:
        return list(map(run, items))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, items))
