"""What `check --json` prints."""

from typing import Literal

from pydantic import Field

from analysis.gate.judgement import MissCause
from analysis.result import Finding, Setting
from analysis.sizing.deployment import Deployment
from analysis.sizing.result import Basis, Margin, MonthlyCost
from experiment.errors import Exit

SharedCode = Literal["reservations", "peaks", "shared_function", "database"]


class DeployedSetting(Setting):
    """A mapping's setting, together with the values of its function and its queue."""

    partial_batch: bool
    enabled: bool
    reserved_concurrency: int | None
    timeout_s: int
    memory_mb: int
    fifo: bool
    delay_s: int
    visibility_timeout_s: int
    max_receives: int | None
    retention_s: int

    @staticmethod
    def deployed(deployment: Deployment) -> "DeployedSetting":
        others = deployment._asdict()
        mapping = others.pop("setting")
        return DeployedSetting(**dict(Setting.of(mapping)), partial_batch=mapping.partial_batch, **others)


class Nearest(Finding):
    setting: DeployedSetting
    age_s: float | None


class Outcome(Finding):
    setting: DeployedSetting
    meets_slo: bool
    age_s: float | None  # the SLO's statistic; None if messages wait without end or are lost, or it broke a rule
    cause: MissCause | None  # None: it passes
    usd_month: MonthlyCost | None  # None: it broke a rule


class Change(Finding):
    """What differs from `--base` for one mapping."""

    resource: str
    kind: Literal["added", "removed", "changed", "unknown"]
    usd_month: float | None  # what it adds to the likely cost; None if no plan tells that
    message: str


class CheckAnswer(Outcome):
    """The answer for one plan."""

    plan: str
    evidence: Basis
    resource: str | None  # None: the plan's own setting
    from_plan: list[str]  # the keys of `setting` that the file could not tell
    slo: str
    slo_s: float
    margin: Margin  # each factor is None if none would pass, a rule gave the verdict, or a trial refutes the model
    nearest: Nearest | None
    base: Outcome | None = None  # None: there is no `--base`, or it has no such mapping that can be judged
    change: Change | None = None
    basis: str
    headline: str
    advice: list[str]
    notes: list[str]  # the first gives the workload and the traffic that it was judged on
    age_basis: str = Field("", exclude=True)  # a sentence on where `age_s` comes from


class SharedLimit(Finding):
    code: SharedCode
    used: float
    allowed: float
    plans: list[str]
    message: str


class CheckProblem(Finding):
    """What fails a check besides a consumer's own miss."""

    code: SharedCode | Literal["not_judged", "unreadable", "unplanned"]
    plans: list[str]
    message: str
    exit_code: Exit


class Checks(Finding):
    """The answer for several plans."""

    evidence: Basis
    exit_code: Exit
    headline: str
    checks: list[CheckAnswer]  # misses first
    unplanned: list[str]
    problems: list[CheckProblem]
    shared: list[SharedLimit]  # including the limits that hold
    changes: list[Change] | None  # None: there is no `--base`
    notes: list[str]
