"""The answer of `audit`. Times are seconds, rates are messages a second, and money is US dollars a month."""

from datetime import datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, InstanceOf

from analysis.audit.metrics import Metrics
from analysis.audit.slowdown import SlowedBy
from analysis.result import Finding, Interval, Setting, Summary
from analysis.sizing.result import MonthlyCost
from experiment.store.folder import Evidence

Status = Literal["at_risk", "wasteful", "unknown", "ok"]  # the most urgent first
IncidentCause = Literal["ramp", "ceiling", "throttles", "errors", "slow_function", "unknown"]
RemedyKind = Literal[
    "no_failures", "lower_cap", "usual_duration", "more_concurrency", "more_groups", "shorter_duration", "longer_limit"
]
LimitSource = Literal["option", "alarm", "assumed"]


class Remark(StrEnum):
    """What a reader should know of one mapping. Most say why a conclusion is missing."""

    FOREIGN_QUEUE = auto()
    SHARED_QUEUE = auto()
    SHARED_FUNCTION = auto()
    FILTER = auto()
    NO_EVENT_COUNTS = auto()
    MANAGED_INSTANCES = auto()
    NO_DATA = auto()
    AGES_MISSING = auto()
    AGES_INFERRED = auto()
    DELAY_BREAKS_SLO = auto()
    UNDELETED = auto()
    PAUSED = auto()
    DISABLED = auto()
    IDLE = auto()
    STRAGGLERS = auto()
    FAILING = auto()
    CHANGED = auto()
    WOULD_MISS = auto()
    UNTESTED = auto()
    JUST_RAISED = auto()
    LONG_WINDOW = auto()
    SLOWER_UNDER_LOAD = auto()
    NOT_REPLAYED = auto()
    FIFO = auto()
    FIFO_BATCHING = auto()
    NO_WORKLOAD = auto()
    NO_SETTING = auto()
    NEEDS_THE_ACCOUNT = auto()
    NOT_REPRODUCED = auto()
    UNSEEN_POLLERS = auto()
    THIN_MARGIN = auto()
    MAY_BE_UNSEEN = auto()
    RAISES_CAP = auto()
    SIZED_FOR_BURSTS = auto()
    HIDDEN_BURSTS = auto()
    OUTGREW_MINIMUM = auto()
    UNCOUNTED_TRAFFIC = auto()
    SHORT_HISTORY = auto()
    NO_PLAN = auto()
    PLAN_EDITED = auto()


# The mapping kept up, but its metrics do not show that a cheaper setting would have.
WITHHOLD_A_SAVING = {Remark.UNCOUNTED_TRAFFIC, Remark.OUTGREW_MINIMUM, Remark.HIDDEN_BURSTS, Remark.JUST_RAISED}


class IncidentMetrics(Finding):
    """What the metrics show while the backlog built. None is unknown."""

    peak_backlog: int | None
    peak_sent_per_s: float | None
    pollers: tuple[int, int] | None  # as the incident began, and at the highest
    concurrency: tuple[int, int] | None
    throttles: int | None
    peak_failing_share: float | None
    duration_s: tuple[float, float] | None  # the function's mean: as usual, and during the incident
    slowed_by: SlowedBy | None  # None: it was no slower than usual, or fuller batches explain it


class Remedy(Finding):
    """A change to something other than the mapping that would have prevented an incident, given `setting`."""

    change: RemedyKind
    duration_s: float  # the function's mean, with full batches
    concurrency: int  # that the function then reaches
    setting: Setting
    max_age_s: float


class Replay(Finding):
    """An incident as the simulation plays it. Ages are the oldest message's, and curves have a value a minute."""

    reproduced: bool
    setting: Setting  # as it was on the day of the incident
    max_age_s: float
    sampled_age_s: float  # as SQS's metric would have shown it
    burst_s: float | None  # in which a peak's messages are taken to have come; None if evenly through its minutes
    behaviours: dict[str, float]  # those that had to differ from the known ones
    ages: InstanceOf[np.ndarray] = Field(exclude=True)
    prevented_by: Setting | None = None
    prevented_age_s: float | None = None
    prevented_ages: InstanceOf[np.ndarray] | None = Field(default=None, exclude=True)
    remedies: list[Remedy] = Field(default_factory=list)


class Incident(Finding):
    start: datetime
    end: datetime
    max_age_s: float
    cause: IncidentCause
    metrics: IncidentMetrics
    replay: Replay | None = None  # None: it was not replayed
    minutes: InstanceOf[Metrics] = Field(exclude=True)  # from a little before it until a little after
    waiting: int = Field(exclude=True)  # the messages that wait as those minutes begin
    is_inferred: bool = Field(exclude=True)  # its age is the least that other metrics imply


class Delivered(Interval):
    """EPS per poller, and what AWS's guide lets one expect of the same minutes."""

    minutes: int
    formula: float | None
    example: float | None


class LowCap(Finding):
    """A limit of today's that is below what the busiest minute needs."""

    name: str  # as Lambda's API has it
    value: int
    needed: int


class MappingAudit(Finding):
    uuid: str
    queue: str | None = None
    function: str | None = None
    status: Status = "unknown"
    setting: Setting | None = None  # None if there is no such mapping
    slo: str | None = None
    slo_source: LimitSource | None = None
    slo_s: float | None = None
    delay_s: int | None = None  # the queue's, which every age here leaves out
    age_limit_s: float | None = None  # what the SLO leaves for those ages
    max_age_s: float | None = None
    slowdown: str | None = None  # as a plan spells it
    cost_usd_month: float | None = None  # the likely total; without `usd_month`, of the minimum's pollers alone
    usd_month: MonthlyCost | None = None
    recommended: Setting | None = None  # None: the metrics cannot tell
    recommended_usd_month: MonthlyCost | None = None
    recommended_reserved_concurrency: int | None = None  # for the function, if that setting needs one
    low_caps: tuple[LowCap, ...] = ()  # today's limits, if they leave no setting to recommend
    saving_usd_month: float | None = None  # below zero if the recommended setting costs more
    eps_per_poller: Delivered | None = None
    incidents: list[Incident] = Field(default_factory=list)
    plan: str | None = None  # the file that `--plans` wrote
    remarks: list[Remark] = Field(default_factory=list)
    error: str | None = None  # why it could not be read
    notes: list[str] = Field(default_factory=list)  # the error and the remarks, in sentences


class Audit(Finding):
    """What `audit --json` prints."""

    evidence: Evidence
    region: str
    start: datetime
    end: datetime
    headline: str
    mappings: list[MappingAudit]
    notes: list[str]
    summary: Summary = Field(default_factory=Summary, exclude=True)

    @property
    def plans_folder(self) -> str | None:
        """Where `--plans` wrote its files, if it wrote any."""
        return next((str(Path(one.plan).parent) for one in self.mappings if one.plan), None)
