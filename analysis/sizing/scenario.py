"""All that `size` is told."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from analysis.live import Seen
from analysis.model.consumer import Consumer
from analysis.model.prediction import Prediction, predict
from analysis.model.throughput import Throughput
from analysis.model.traffic import Traffic
from analysis.result import CapacityResult, Result
from analysis.sizing.deployment import Deployment
from analysis.sizing.result import Basis
from analysis.sizing.timetable import PeakTimes
from analysis.sizing.trials import TriedDeployment
from experiment import limits
from experiment.limits import Prices
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import Plan
from experiment.plan.profile import Profile
from experiment.plan.proof_table import ProofTable
from experiment.plan.slo import DEFAULT_WINDOW_S, Slo

MONTH_S = limits.HOURS_PER_MONTH * 3600
# The keys of a `[size]` table that give the traffic, or say how to read it.
TRAFFIC_KEYS = {"peak", "hold", "traffic", "column", "values", "dates", "scale", "warm_up", "cool_down", "spacing"}
BatchingKey = Literal["batch", "batch_window"]
BATCHING: frozenset[BatchingKey] = frozenset({"batch", "batch_window"})


@dataclass(frozen=True)
class Measured:
    """Where the model's measured figures come from."""

    run: Result
    trial: CapacityResult | None = None  # None: the model was fitted to the trials of a search


@dataclass(frozen=True)
class Database:
    """A database whose connections cap the function's concurrency."""

    connections: int
    per_invocation: float
    headroom: float

    @property
    def cap(self) -> int:
        return math.floor(round(self.connections * (1 - self.headroom) / self.per_invocation, 6))


@dataclass(frozen=True)
class Scenario:
    consumer: Consumer  # with the batching in question, and no scaling
    traffic: Traffic
    slo: Slo | None = None
    current: MappingSetting | None = None  # today's setting
    cap: int | None = None  # on concurrency
    fixed: frozenset[BatchingKey] = frozenset()  # the batching keys that the user gave, which may not change
    timed_fill: float | None = None  # the batches' mean fill when the duration was measured, if they were not full
    seen: Seen | None = None  # how today's setting fared in production, on this very traffic
    seen_fill: float | None = None  # the mean messages in a batch in production
    tried: tuple[TriedDeployment, ...] = ()
    proof: ProofTable | None = None  # the plan's `[proof]` table, if `tried` comes from it
    assumed: Mapping[str, Any] = field(default_factory=dict)  # the behaviours that the user gave
    peaks_per_month: float | None = None  # with the baseline between them; None if the traffic fills the month
    peaks_at: PeakTimes | None = None
    prices: Prices = Prices()  # noqa: RUF009 (frozen)
    x86: bool = False
    database: Database | None = None
    evidence: Basis = "documented"
    measured: Measured | None = None
    spacing_s: float = 0  # of the rows that the traffic was recorded in; 0 if it was stated
    today: Deployment | None = None  # today's setting with its function and queue, which the advice may have to mend
    plan: Plan | None = None  # the plan that was read, with only the trial in question
    profile: Profile | None = None  # that trial's profile, if the traffic is exactly that
    # Descriptions of the inputs, which only pass through to the answer.
    traffic_words: str = ""
    doubts: tuple[str, ...] = ()  # what the inputs leave uncertain
    table: Mapping[str, Any] = field(default_factory=dict)  # the options, as a plan's `[size]` table spells them

    def with_measured(self, consumer: Consumer, measured: Measured) -> "Scenario":
        """A copy with the measured consumer. Behaviours that the user assumed outrank the measurement."""
        evidence: Basis = "emulated" if self.evidence == "emulated" else measured.run.evidence
        return replace(self, consumer=consumer.assuming(**self.assumed), evidence=evidence, measured=measured)

    def may_change(self, key: BatchingKey) -> bool:
        """Whether the search may change this key of the batching.

        Only an SLO says how long a batch may take to gather, and a measurement holds only for its own batches.
        """
        if self.seen and self.seen.decides and not self.seen.met:  # a replay has only today's batches
            return False
        if key in self.fixed or not self.slo or self.measured or self.timed_fill is not None:
            return False
        return key == "batch_window" or bool(self.consumer.workload.per_message.high)

    @property
    def proven(self) -> MappingSetting | None:
        return next((one.deployment.setting for one in self.tried if one.met), None)

    def predict(self, consumer: Consumer) -> Prediction:
        return predict(consumer, self.traffic, self.slo)

    @cached_property
    def default(self) -> Throughput:
        """The consumer's throughput in default mode."""
        return Throughput(self.consumer.with_scaling())

    @cached_property
    def provisioned(self) -> Throughput:
        return Throughput(self.consumer.with_scaling(limits.MIN_POLLERS, limits.MAX_POLLERS_LIMIT))

    @property
    def messages(self) -> float:
        return self.consumer.workload.backlog + self.traffic.total

    @property
    def is_long(self) -> bool:
        """Whether the model has to simulate several stretches of the traffic, which takes several times as long."""
        return self.traffic.duration > 2 * max(DEFAULT_WINDOW_S, self.slo.window if self.slo else 0)

    @property
    def mean_rate(self) -> float:
        """The mean messages a second over a month."""
        return (self.times_per_month * self.messages + self.between_s * self.traffic.before) / MONTH_S

    @cached_property
    def lowest_rate(self) -> float:
        """The lowest rate above zero, in the traffic or its baseline."""
        return min((rate for rate in (self.traffic.before, *self.traffic.rates.tolist()) if rate), default=0)

    @property
    def pollers_at_peak(self) -> int:
        return self.provisioned.units_for(self.traffic.peak)

    @property
    def slots(self) -> int:
        """The concurrency that a cap must allow for each poller: as documented, unless a poller runs more."""
        return max(limits.POLLER_CONCURRENCY, self.consumer.behaviours.slots)

    @property
    def rebatches(self) -> bool:
        """Whether the scenario asks about a batch size or a batching window other than today's."""
        now, asked = self.current or self.consumer.mapping, self.consumer.mapping
        return (now.batch, now.batch_window_s) != (asked.batch, asked.batch_window_s)

    @property
    def times_per_month(self) -> float:
        back_to_back = MONTH_S / self.traffic.duration
        return back_to_back if self.peaks_per_month is None else min(self.peaks_per_month, back_to_back)

    @property
    def between_s(self) -> float:
        """The part of a month that is spent at the baseline."""
        return max(0, MONTH_S - self.times_per_month * self.traffic.duration)
