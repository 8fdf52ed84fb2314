"""The batch sizes, batching windows and caps that are worth trying, from the simplest on."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from analysis.model.consumer import Consumer
from analysis.model.throughput import Throughput
from analysis.sizing.deployment import Deployment
from analysis.sizing.rules import first_breach, workable
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.plan.mapping import min_batch_window_s

BATCHES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, limits.MAX_BATCH)
_WINDOWS_S = (0, 1, 2, 5, 10, 20, 60, 120, limits.MAX_BATCH_WINDOW_S)
# Round numbers that lie at most a quarter apart, once they are above 4.
_ROUND = sorted(
    {*range(10)}
    | {
        first * 10**zeros
        for first in (10, 12, 14, 16, 18, *range(20, 50, 5), *range(50, 101, 10))
        for zeros in range(3)
    }
)
_REACH = 2  # the ratio within which a number counts as near another


class Design(NamedTuple):
    """All of a setting but its mode and its minimum."""

    batch: int
    window_s: int
    cap: int | None = None  # on concurrency, below any that the scenario has

    @classmethod
    def of(cls, consumer: Consumer) -> Self:
        return cls(consumer.mapping.batch, consumer.mapping.batch_window_s)

    def applied_to(self, scenario: Scenario) -> Scenario | None:
        """The scenario with this design, or None if its given function or visibility timeout would be too short."""
        cap = min(filter(None, (self.cap, scenario.cap)), default=None)
        if self._replace(cap=None) == Design.of(scenario.consumer):
            return scenario if cap == scenario.cap else replace(scenario, cap=cap)
        changed = replace(scenario, consumer=self.batching(scenario.consumer), cap=cap)
        if not (breach := first_breach(Deployment.of(changed.consumer), changed)):
            return changed
        return replace(changed, consumer=workable(changed)) if breach.rule == "dead_letters" else None

    def batching(self, consumer: Consumer) -> Consumer:
        return consumer.with_mapping(batch=self.batch, batch_window=self.window_s)


class Designs:
    """The designs to try in one mode, default or provisioned."""

    def __init__(self, scenario: Scenario, *, provisioned: bool) -> None:
        self._scenario, self._provisioned, self.given = scenario, provisioned, Design.of(scenario.consumer)
        self._unit = scenario.slots if provisioned else 1  # the step in concurrency by which a maximum can change

    def coarse(self) -> list[Design]:
        """The given batching, and then a few values of each decade."""
        batchings = [self.given, *self._batchings(BATCHES, _WINDOWS_S)]
        return [one._replace(cap=cap) for one in dict.fromkeys(batchings) for cap in self._safe_caps(one)]

    def near(self, design: Design) -> list[Design]:
        """The designs with round numbers between this design and the coarse ones next to it."""
        batches = [number for number in _ROUND if design.batch / _REACH <= number <= design.batch * _REACH]
        windows = [number for number in _ROUND if design.window_s // _REACH <= number <= design.window_s * _REACH + 1]
        return [one._replace(cap=design.cap) for one in self._batchings(batches, windows)]

    def capped(self, design: Design, consumer: Consumer) -> list[Design]:
        """The design with each lower maximum that can still carry a month's messages, from the highest down."""
        scenario, throughput = self._scenario, Throughput(consumer)
        least = max(
            consumer.mapping.min_pollers or limits.MIN_CONCURRENCY_CAP, throughput.units_for(scenario.mean_rate)
        )
        most = min(throughput.max_units - 1, limits.MAX_CONCURRENCY_LIMIT)
        return [design._replace(cap=units * self._unit) for units in reversed(_ROUND) if least <= units <= most]

    def is_simpler(self, one: Design, other: Design) -> bool:
        """Whether `one` is no further from the given batching than `other`, and has no higher cap."""

        def changes(design: Design) -> tuple[float, ...]:
            window_s = -1 if design.window_s == self.given.window_s else design.window_s
            return abs(math.log(design.batch / self.given.batch)), window_s, design.cap or math.inf

        return one != other and all(map(operator.le, changes(one), changes(other)))

    def _safe_caps(self, design: Design) -> list[int | None]:
        """The caps to try on pollers whose function slows under load. None stands for no cap.

        The number of pollers that delivers most may be able to run too many invocations. Their ten polls a second hold
        them back at first, but once the function is slower, each poller can run ten invocations at once.
        """
        consumer = design.batching(self._scenario.consumer)
        if not (self._provisioned and (safe := Throughput(consumer.with_mapping(max_concurrency=None)).best_units)):
            return [None]
        most = Throughput(consumer.with_scaling(limits.MIN_POLLERS, limits.MAX_POLLERS_LIMIT)).best_units or 0
        least = max(limits.MIN_POLLERS, safe // self._unit)
        between = sorted({least, round(math.sqrt(least * most))})
        return [*(units * self._unit for units in between if units < most), None]

    def _batchings(self, batches: Sequence[int], windows: Sequence[int]) -> Iterator[Design]:
        """Batchings by nearest batch size, then by shortest window, without any that acts like an earlier one."""
        scenario, given, seen = self._scenario, self.given, set()
        batches = batches if scenario.may_change("batch") else [given.batch]
        windows = windows if scenario.may_change("batch_window") else [given.window_s]
        nearest = sorted(batches, key=lambda batch: abs(math.log(batch / given.batch)))
        gatherers = limits.MIN_POLLERS_LIMIT if self._provisioned else 1
        for batch in nearest:
            for window_s in windows:
                consumer = Design(batch, window_s).batching(scenario.consumer)
                consumer = consumer.with_mapping(min_pollers=limits.MIN_POLLERS) if self._provisioned else consumer
                throughput = Throughput(consumer)
                if not (self._is_accepted(consumer) and self._is_quick_enough(throughput)):
                    continue
                if (key := (throughput.fill, window_s)) not in seen:
                    seen.add(key)
                    yield Design(batch, window_s)
                if batch <= 1 + scenario.lowest_rate * window_s / gatherers:  # every batch is full by then
                    break

    def _is_accepted(self, consumer: Consumer) -> bool:
        """Whether AWS accepts the consumer's batch size and batching window."""
        mapping = consumer.mapping
        return (
            mapping.batch <= limits.MAX_BATCH
            and min_batch_window_s(mapping.batch) <= mapping.batch_window_s <= limits.MAX_BATCH_WINDOW_S
            and not (consumer.workload.fifo and mapping.refused_for_fifo)
        )

    def _is_quick_enough(self, throughput: Throughput) -> bool:
        """Whether, with no backlog, both a batch that waits out its batching window and a full one meet the SLO.

        A longer window could pass only while the traffic fills each batch first, and a shorter one then does as well.
        """
        consumer, slo = throughput.consumer, self._scenario.slo
        if not slo:
            return True
        waited_s = consumer.mapping.batch_window_s * slo.percentile / 100 + throughput.work_for(1)
        return consumer.workload.delay + max(waited_s, throughput.work_for(throughput.fill)) < slo.seconds
