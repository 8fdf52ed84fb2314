"""`result.json`: a run's findings. Importing this module is cheap, so that comparing many runs is."""

import math
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field, model_validator

from analysis.formula import Predicted
from experiment.calibration import KEYS, Calibration, Figure
from experiment.errors import Exit, InputError, gravest
from experiment.plan.mapping import Batching, MappingSetting
from experiment.plan.trial import Trial
from experiment.problem import Problem
from experiment.store.folder import FORMAT, Evidence, read_versioned
from experiment.store.sending import SendSummary

MAX_STEPS_SHOWN = 20
SEARCH_PRECISION = 0.05  # as a share of the recommended minimum; never finer than one poller

Verdict = Literal["formula", "example", "neither", "inconclusive"]
PollerLimit = Literal["bandwidth", "concurrency", "polls"]
Grade = Literal["confirmed", "unconfirmed", "void"]


class Finding(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Summary(Finding):
    """The sentences of a short answer. JSON leaves it out, since its other fields say the same."""

    headline: str = ""  # one sentence
    points: dict[str, str] = {}  # a sentence or two under each label, such as "Cost"
    warnings: list[str] = []  # what could overturn the headline

    @property
    def lines(self) -> list[str]:
        return [*(f"{label}: {text}" for label, text in self.points.items()), *self.warnings]


class Messages(Finding):
    """`sent` is `processed + dead_lettered + missing + left_in_queue`."""

    sent: int = 0
    processed: int = 0  # each message once, when it succeeds
    duplicated: int = 0  # successful deliveries beyond a message's first
    dead_lettered: int = 0  # in the dead-letter queue, and never processed
    missing: int = 0
    left_in_queue: int = 0  # the backlog that a capacity trial leaves on purpose


class ValidityCheck(Finding):
    """One test of validity. A failed one is also among the trial's problems."""

    name: str
    passed: bool | None  # None: the trial did not get far enough
    detail: str


class Interval(Finding):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float


class Costs(Finding):
    """US dollars at list prices, for what was really used."""

    pollers: float = 0
    sqs: float = 0
    function: float = 0
    logs: float = 0
    total: float = 0


class Percentiles(Finding):
    p50: float
    p99: float
    max: float


class MeasuredWork(Finding):
    """What the function was measured to do."""

    duration_s: Percentiles  # of an invocation, its messages' time included
    size_bytes: Percentiles | None  # None if they are all one size
    record_failures: float  # the share of the records delivered
    errors: float  # the share of the invocations
    timeouts: int
    failed_deliveries: int  # records that went back to the queue, whether they failed or their batch or group did


class MeasuredSlowdown(Finding):
    """How the user's own function's time changed with its concurrency, among batches of like size."""

    curve: str  # as the key `slowdown` takes it
    concurrency: tuple[int, int]  # the lowest and the highest that were compared
    duration_s: dict[str, float]  # by percentile, with the slowdown taken out


class Relayed(Finding):
    """What the relay saw of the user's own function."""

    invocations: int  # those in which the user's function ran
    records: int  # in those invocations
    failed_records: int  # the records that the function reported as failed
    errors: int
    timeouts: int
    throttles: int
    duration_s: dict[str, float]  # by percentile, including the relay's own time
    relay_s: float | None  # the mean time beyond the function's Duration; None if that metric cannot tell
    slowdown: MeasuredSlowdown | None = None  # None if the concurrency varied too little to tell


class _TrialResult(Finding):
    id: str
    name: str
    candidate: str  # the name that its repeats share
    kind: str
    settings: dict[str, Any]  # see `settings_of`
    valid: bool
    problems: list[Problem] = []  # any problem makes the trial invalid
    doubts: list[Problem] = []  # a doubt leaves the figures standing, but unconfirmed
    checks: list[ValidityCheck] = []
    messages: Messages = Field(default_factory=Messages)
    throttles: int = 0
    peak_concurrency: int = 0
    batch_fill: float | None = None  # messages for each invocation
    cold_starts: int = 0
    work: MeasuredWork | None = None  # only of a workload with a tail, mixed sizes or failures
    relayed: Relayed | None = None  # only where the user's own function did the work
    cost_usd: Costs = Field(default_factory=Costs)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grade(self) -> Grade:
        return "void" if not self.valid else "unconfirmed" if self.doubts else "confirmed"


class CapacityResult(_TrialResult):
    """Every measured figure is None when the trial is invalid."""

    kind: Literal["capacity"] = "capacity"
    pollers: int
    predicted: Predicted
    eps_per_poller: Interval | None = None
    concurrency_per_poller: float | None = None
    cycle_s: float | None = None  # eps_per_poller = concurrency_per_poller * batch_fill / cycle_s
    binding_limit: PollerLimit | None = None
    window_s: tuple[float, float] | None = None  # what was measured, in the timeline's seconds
    votes: bool = False
    reading: Verdict | None = None  # what this trial alone supports

    @property
    def slo(self) -> None:
        """A capacity trial has no SLO, since its backlog is old on purpose."""

    @property
    def slo_met(self) -> None:
        """A capacity trial has no SLO to meet or miss."""


class Ages(Percentiles):
    """Seconds from `SentTimestamp` to the end of processing, over the messages that were processed."""


class WorstTen(Finding):
    """The ten seconds of sending whose messages fared worst."""

    start_s: int
    age_s: Ages
    over_slo: int | None


class Ramp(Finding):
    """How fast the mapping scaled up while a backlog stood, in `unit` a minute."""

    unit: Literal["pollers", "concurrency"]
    measured: float | None
    documented: float


class Modelled(Finding):
    """What the model expects of a spike under the documented limits."""

    ramp_s: float | None  # None: capacity never reaches the peak
    peak_backlog: float
    max_wait_s: float
    slo_age_s: float | None = None  # the likely value of the SLO's statistic
    slo_age_random_s: float | None = None  # the cautious value of the SLO's statistic


class LoadError(Finding):
    """How far the load that reached SQS strayed from its profile. An invalid trial keeps it, as evidence."""

    lateness_s: Ages  # the k-th `SentTimestamp` against the k-th time due, beyond the delay that all share
    sent_twice: int  # duplicates that the generator made, for want of a reply
    age_error_s: Ages  # how far lateness and duplicates can have moved a message's age, at a given capacity
    slo_age_low_s: float | None = None  # the SLO's statistic under the planned load is between these two;
    slo_age_high_s: float | None = None  # None when it falls on a message never processed

    @property
    def slo_age_range_s(self) -> tuple[float, float]:
        """The range from `slo_age_low_s` to `slo_age_high_s`. A message never processed is infinitely old."""
        low, high = (math.inf if age is None else age for age in (self.slo_age_low_s, self.slo_age_high_s))
        return low, high


class Shortened(Finding):
    """The part of its profile that a search sent. Times are seconds since the profile began."""

    sent_s: float
    profile_s: float
    # The unsent part is counted at the ages of the messages sent between these two times. If this is None, that part
    # is counted as on time, so the SLO's statistic is a lower bound.
    calm_s: tuple[int, int] | None = None


class SpikeResult(_TrialResult):
    """Every measured figure is None when the trial is invalid."""

    kind: Literal["spike"] = "spike"
    slo: str | None = None
    slo_met: bool | None = None
    slo_age_s: float | None = None  # the SLO's statistic in its worst window; None if that message went unprocessed
    slo_window_start_s: int | None = None  # of that window: negative in the baseline, None if it is the whole profile
    over_slo: int | None = None  # messages at or over the SLO's limit, and those never processed
    age_s: Ages | None = None
    worst_10s: WorstTen | None = None
    disorder_s: Ages | None = None  # how far delivery strayed from oldest first
    peak_backlog: int | None = None
    recovery_s: float | None = None
    ramp: Ramp | None = None
    receive_counts: dict[int, int] = {}  # processed messages by their receive count
    sending: SendSummary | None = None
    load_error: LoadError | None = None
    model: Modelled | None = None
    shortened: Shortened | None = None  # if set, only `slo_met` and `slo_age_s` describe the whole profile

    @property
    def is_lower_bound(self) -> bool:
        """Whether `slo_age_s` is only a lower bound."""
        return self.shortened is not None and self.shortened.calm_s is None

    @property
    def votes(self) -> bool:
        """Only a capacity trial bears on the verdict."""
        return False


TrialResult = Annotated[CapacityResult | SpikeResult, Field(discriminator="kind")]


class Candidate(Finding):
    """A spike's setting over all its repeats."""

    name: str
    slo: str
    slo_met: bool | None  # True only if every repeat met it; None if none missed but one is invalid


Minimum = int | Literal["default"]  # MinimumPollers, or default mode
Ending = Literal["proved", "none_passes", "budget", "invalid", "cut_off"]


class Setting(Finding):
    """An event source mapping's setting, in the form that all JSON output uses."""

    mode: Literal["default", "provisioned"]
    min_pollers: int | None
    max_pollers: int | None
    max_concurrency: int | None
    batch: int
    batch_window_s: int

    @staticmethod
    def of(mapping: MappingSetting) -> "Setting":
        keys = mapping.resolved()
        return Setting(
            mode="provisioned" if mapping.poller_range else "default",
            **{key: keys[key] for key in ("min_pollers", "max_pollers", "max_concurrency", "batch")},
            batch_window_s=mapping.batch_window_s,
        )


class Fitted(Finding):
    """How provisioned pollers handled a search's backlogs. A field is None if no trial showed it closely enough."""

    eps_per_poller: float | None = None
    ramp: float | None = None  # pollers added a minute
    lag_s: float | None = None  # from a backlog's start until the scaler reacts
    intervals: dict[str, tuple[float, float]] = {}  # by name, for each of the three figures above that is known
    by_slots: bool = False  # whether the model limits a poller by its invocations at once, and not by its rates
    step_s: float | None = None  # between the scaler's steps; 0 if it adds pollers one by one
    randomness: float | None = None  # of the order of delivery: 0 is oldest first, and 1 is random
    disorder_s: float | None = None  # how much later the messages that overtook others were sent


class Search(Finding):
    """How far `prove` got."""

    ending: Ending
    lowest_passed: Minimum | None  # the bracket's upper end, whether or not it has passed twice
    fitted: Fitted


class Result(Finding):
    format: int = FORMAT
    run_id: str
    evidence: Evidence
    verdict: Verdict | None
    headline: str  # the answer in one sentence
    explanation: list[str] = []  # the share delivered, the mechanism, other misses, harsh settings
    next_step: str = ""
    summary: Summary = Field(default_factory=Summary, exclude=True)  # the part of those three that is always shown
    started: str
    region: str
    runtime: str
    tool_version: str
    cost_usd: Costs = Field(default_factory=Costs)
    candidates: list[Candidate] = []
    # These three are None unless the run is a search.
    recommended: Setting | None = None
    highest_missed: Minimum | None = None
    search: Search | None = None
    # These four are None unless the run is a calibration. A behaviour is None if it has no value, and may have bounds.
    calibration: dict[str, Interval | None] | None = None
    calibration_bounds: dict[str, Figure] | None = None
    calibration_confirmed: bool | None = None
    prediction_error: float | None = None  # on the calibration's test spike, as a share of the prediction
    trials: list[TrialResult]

    @model_validator(mode="before")
    @classmethod
    def _with_batching(cls, data: Any) -> Any:
        """Fill in the batching where `recommended` lacks it, from the first trial. A search's trials all share it."""
        match data:
            case {"recommended": {**setting}, "trials": [{"settings": {**tried}}, *_]} if "batch" not in setting:
                batching = Batching.model_validate({key: tried.get(key) for key in ("batch", "batch_window")})
                setting |= {"batch": batching.batch, "batch_window_s": batching.batch_window_s}
                return data | {"recommended": setting}
        return data

    @property
    def calibrated(self) -> Calibration | None:
        """What `calibration.toml` holds. None unless the run is a calibration that found something."""
        values = {key: Figure(**dict(one)) for key, one in (self.calibration or {}).items() if one}
        if not (found := values | (self.calibration_bounds or {})):
            return None
        return Calibration(
            evidence=self.evidence,
            region=self.region,
            date=datetime.fromisoformat(self.started).date(),
            prediction_error=self.prediction_error,
            confirmed=bool(self.calibration_confirmed),
            behaviours={key: found[key] for key in KEYS if key in found},
        )

    @property
    def exit(self) -> Exit:
        if self.search:  # a search misses the SLO on purpose, and retries an invalid trial
            return {"proved": Exit.PASSED, "none_passes": Exit.MISSED}.get(self.search.ending, Exit.INVALID)
        invalid = [Exit.INVALID for trial in self.trials if not trial.valid]
        return gravest(invalid + [Exit.MISSED for candidate in self.candidates if candidate.slo_met is False])


def read_result(path: Path) -> Result:
    """`path` is a run folder, or a `result.json` under any name."""
    file = path if path.is_file() else path / "result.json"
    if file.suffix.lower() == ".toml":
        raise InputError(f"{path} is not a run: give the run's folder, or its result.json")
    if not file.exists() and (path / "run.json").exists():
        raise InputError(f"{path} has no result.json yet: finish it with `pollerbench resume` or `pollerbench report`")
    try:
        return Result.model_validate(read_versioned(file))
    except ValidationError as error:
        detail = error.errors()[0]
        place = ".".join(map(str, detail["loc"]))
        raise InputError(f"{file}: {place}: {detail['msg']}; write it again with `pollerbench report`") from error


def settings_of(trial: Trial) -> dict[str, Any]:
    """`Trial.table()` in a form that ignores how the plan spelled it. Long profiles and payloads become digests."""
    table = trial.canonical_table(MAX_STEPS_SHOWN)
    return table | ({"size": str(trial.size), "payloads": str(trial.payloads)} if trial.payloads else {})
