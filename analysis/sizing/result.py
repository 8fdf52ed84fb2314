"""The answer of `size`. Times are seconds, rates are messages a second, and money is US dollars a month."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf, PlainSerializer

from analysis.model.consumer import Consumer
from analysis.model.prediction import Prediction
from analysis.model.throughput import Limit
from analysis.result import Finding, Setting, Summary
from analysis.sizing.advice import Advice
from analysis.sizing.timetable import Timetable
from experiment.plan.mapping import MappingSetting

Basis = Literal["aws", "emulated", "documented"]
AlternativeKind = Literal["today", "default", "provisioned", "scheduled", "larger_batch", "provisioned_concurrency"]
# A message age. It is infinite, and null in JSON, if the SLO's percentile is a message that is never processed.
Age = Annotated[float, PlainSerializer(lambda age_s: age_s if math.isfinite(age_s) else None, when_used="json")]


class Range(Finding):
    """A cost with full batches (`low`), and with the emptiest possible ones (`high`)."""

    low: float
    high: float


class MonthlyCost(Finding):
    poller_floor: float
    pollers_above: float
    sqs_polling: Range  # receives, idle ones included
    sqs_send_delete: Range
    function: Range
    total: Range
    likely: float  # the total, with batches as full as the model expects

    @property
    def pollers(self) -> float:
        """The part of the bill that the setting decides, and that needs no guess at how full the batches are."""
        return round(self.poller_floor + self.pollers_above, 2)

    def plus(self, other: "MonthlyCost", times: float) -> "MonthlyCost":
        """This cost with `other` added so many times, part by part."""

        def added(own: Any, more: Any) -> Any:
            if isinstance(own, dict):
                return {key: added(own[key], more[key]) for key in own}
            return round(own + times * more, 2)

        return MonthlyCost.model_validate(added(self.model_dump(), other.model_dump()))


class Option(Setting):
    """One setting of the mapping, and how the traffic fares under it."""

    ceiling_eps: float
    ceiling_limit: Limit  # what sets the ceiling
    ramp_s: float | None  # until capacity reaches the peak; None if it never does
    peak_backlog: int
    max_wait_s: float  # the likely longest time in the queue
    drain_s: float | None  # the longest that a backlog stands; None if the baseline alone exceeds the ceiling
    outlives_retention: bool
    # The SLO's statistic (without an SLO, the maximum), in its worst window, with the function's time included.
    age_s: Age  # the likely one
    age_random_s: Age  # the cautious one
    meets_slo: bool | None  # by the cautious age; None without an SLO
    meets_slo_oldest_first: bool | None  # by the likely age
    floor_usd_month: float
    usd_month: MonthlyCost
    consumer: InstanceOf[Consumer] = Field(exclude=True)

    @property
    def acceptable(self) -> bool:
        """Whether it meets the SLO or, if there is none, at least lets no message expire."""
        return not self.outlives_retention and self.meets_slo is not False


class Alternative(Option):
    """The best design of another kind than the recommended one. It may miss the SLO."""

    kind: AlternativeKind
    provable: bool = True  # by a trial with the stand-in function
    provisioned_concurrency: int | None = None  # of the function


class Tried(Setting):
    """A setting that the search simulated."""

    age_s: Age  # of one cautious run
    usd_month: float  # the likely total


class Margin(Finding):
    """The factor by which the traffic alone, or the duration alone, can grow before the SLO is missed."""

    traffic: float | None
    duration: float | None


class WhatIf(Finding):
    """The recommendation under other behaviours of AWS's."""

    assume: dict[str, int | float]  # times are seconds
    meets_slo: bool
    age_s: Age  # the cautious one
    needs: Setting | None  # the recommendation if it still passes, or else the cheapest that does; None if none does


class ExampleReading(Finding):
    """What it would take if the guide's worked example is right and its formula is not."""

    eps_per_poller: float
    pollers_at_peak: int
    min_pollers: int | None  # the lowest that meets the SLO; None if none does, or default mode is enough


class Scheduled(Finding):
    """The provisioned minimum only around the peaks, and a lower one between them."""

    peaks_per_month: float
    lead_s: float
    min_pollers_between: int
    pollers_usd_month: float
    usd_month: MonthlyCost
    saves_usd_month: float  # of the likely total
    between: InstanceOf[Prediction] | None = Field(exclude=True)  # None: there is no traffic then
    timetable: InstanceOf[Timetable] | None = Field(exclude=True)  # if the user said when the peaks come


class Cap(Finding):
    """The cap on concurrency, as a setting in each mode, with the waits that it causes in default mode."""

    concurrency: int
    max_concurrency: int | None  # None: default mode cannot reach the cap anyway
    max_pollers: int | None  # None: provisioned mode is out
    max_wait_s: float
    added_wait_s: float  # beyond the wait without the cap
    drain_s: float | None
    outlives_retention: bool


class Burst(Finding):
    """The sharpest burst of the busiest row's messages that the recommended setting survives."""

    messages: int
    seconds: float
    eps: float


class Diagnosis(Enum):
    """How default mode fares."""

    SLOW_FUNCTION = auto()  # the SLO is missed before any waiting
    NOT_CAPACITY = auto()  # no setting will do, although one is never behind
    CEILING = auto()  # it cannot reach the peak
    SHORT_PEAK = auto()  # it cannot either, but the peak ends in time
    RAMP = auto()  # it reaches the peak too late
    RAMP_IN_TIME = auto()
    NEVER_BEHIND = auto()


class RemedyKind(Enum):
    """What a remedy changes. Its `value` is the new one, unless noted."""

    DEFAULT_MODE_LIMIT = auto()
    BATCH = auto()
    NO_WINDOW = auto()  # the batch size that goes with none
    NO_FAILURES = auto()
    POINTER = auto()  # the payload's size now
    GROUPS = auto()
    EVEN_GROUPS = auto()
    CAP = auto()
    QUOTA = auto()  # the remedy's `quota` alone
    FASTER_FUNCTION = auto()
    QUEUES = auto()
    SLO = auto()  # the best age of any setting
    RETENTION = auto()
    SEVERAL = auto()  # no one change is enough


@dataclass(frozen=True)
class Remedy:
    change: RemedyKind
    value: float = 0
    quota: int | None = None  # the account's concurrency, if that has to rise too
    unmeasured: bool = False  # it leaves the workload that was measured
    mapping: MappingSetting | None = None  # a setting that it would let pass
    option: Option | None = None  # how that fares, if the change leaves the consumer as it is


class Decision(Finding):
    """The figures of the answer. JSON leaves out those that only the sentences of a `Sizing` need."""

    evidence: Basis
    problem: Literal["ceiling", "ramp", "neither"]
    slo_s: float | None
    peak_eps: float
    total_messages: int
    eps_per_poller: float
    pollers_at_peak: int
    concurrency_at_peak: int
    recommended: Option | None  # None: nothing meets the SLO
    reserved_concurrency: int | None  # to set with it, so that the function cannot starve others
    margin: Margin | None  # of the recommendation, by its likely age; None without an SLO
    worst_minute_s: Age | None  # the SLO's percentile of the messages sent in the worst minute
    current: Option | None  # today's setting
    alternatives: list[Alternative]
    # With the recommended batching, like `options`.
    oldest_first: Option | None  # the cheapest that passes by the likely age
    no_ramp: Option | None  # the cheapest whose capacity is never behind the traffic
    what_if: list[WhatIf]
    example_reading: ExampleReading | None
    scheduled: Scheduled | None
    cap: Cap | None
    cheaper_batch: Option | None  # the larger batch among the alternatives, if its time is known and it costs less
    burst: Burst | None
    max_group_share: float | None  # of the messages, that one FIFO group may carry; None if any will do, or it is known
    options: list[Option]  # default mode, then each minimum that a cap leaves open
    tried: list[Tried]
    advice: InstanceOf[Advice] | None = Field(exclude=True)  # the recommendation, whole
    least_cap: int | None = Field(exclude=True)  # the lowest MaximumConcurrency that passes, if more is advised
    is_proven: bool = Field(exclude=True)  # the recommendation is the setting that the plan's trials proved
    is_throttled: bool = Field(exclude=True)  # at times, under the recommended setting
    capped_by_reservation: bool = Field(exclude=True)  # no setting of the mapping both passes and keeps within the cap
    lifts_cap: bool = Field(exclude=True)  # production showed the cap to be too low, and the advice goes beyond it
    batching: InstanceOf[Consumer] = Field(exclude=True)  # the scenario's consumer, with the batching that was chosen
    own_age_s: float = Field(exclude=True)  # the age with pollers to spare, which no setting can lower
    default_mode: Diagnosis = Field(exclude=True)
    support_is_enough: bool | None = Field(exclude=True)  # None, unless default mode's own limit is in the way
    changes: list[Remedy] = Field(exclude=True)  # the cheapest first


class Snippets(Finding):
    """What the recommended setting changes, with its alarms, ready to paste."""

    cdk: str
    cloudformation: str
    terraform: str
    cli: str


class WrittenPlan(Finding):
    """The spike plan that `--plan` wrote."""

    path: str
    run_locally: str
    run_on_aws: str
    prove: str | None  # the search, in virtual time; it needs an SLO
    prove_on_aws: str | None
    notes: list[str]


class Sizing(Decision):
    """What `size --json` prints: the decision, and its words."""

    basis: str  # where the figures come from, in a sentence that starts with the evidence
    headline: str  # the summary's, and then the other settings and the cost
    fares: str | None  # the recommendation's ages, its worst minute and its margin
    today: str | None  # how today's setting fares
    diagnosis: str  # how default mode fares
    conditions: list[str]  # what the headline depends on
    workload: str
    traffic: str
    slo: str | None
    statistic: str = Field(exclude=True)  # of every option's ages, like "p99"
    remedies: list[str]
    notes: list[str]  # how the figures were reached
    snippets: Snippets | None = None
    summary: Summary = Field(exclude=True)
    reasons: list[str] = Field(exclude=True)  # for the recommendation's cap or reserved concurrency
    alternative_notes: list[str] = Field(exclude=True)
    cli_without_alarms: str = Field("", exclude=True)
    plan: WrittenPlan | None = None
