"""The run folder: everything observed, stored before any finding is drawn from it."""

import fcntl
import json
import os
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from experiment.cost import Usage
from experiment.errors import InputError
from experiment.limits import Prices
from experiment.plan.mapping import MappingSetting, asked_settings
from experiment.plan.plans import MAX_TRIALS, Attempt, Plan, plan_text, read_plan
from experiment.plan.trial import Trial
from experiment.problem import Problem
from experiment.store.files import write_atomically
from experiment.store.sending import ClientName, SendSummary

FORMAT = 1

Evidence = Literal["aws", "emulated"]
Phase = Literal["planned", "deploy", "fill", "load", "collect", "teardown", "done"]


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def stack_name(run_id: str, attempt_id: str) -> str:
    return f"pollerbench-{run_id}-{attempt_id}"


STACK_PATTERN = stack_name(r"(?P<run>\d{8}-\d{6}-[0-9a-f]{4})", r"t\d+")


class _Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Resources(_Record):
    """The stack's outputs."""

    queue_url: str
    dead_letter_url: str
    function: str
    log_group: str
    mapping: str  # its UUID
    expiry_function: str
    probe_url: str | None = None  # a queue that nothing reads, on which a spike tries its peak
    own_function: str | None = None  # the user's function, which `function` relays to; it is not in the stack


class AttemptRecord(_Record):
    """What happened to one attempt. Times are epoch seconds on AWS's clock, good to about a second."""

    id: str
    name: str
    stack: str
    phase: Phase = "planned"
    resources: Resources | None = None
    guard_concurrency: int | None = None  # set by preflight to protect the account; throttles make the trial invalid
    asked: dict[str, Any] = {}  # settings under AWS's names, as deployed...
    read_back: dict[str, Any] = {}  # ...and as AWS reported them afterwards
    created_at: float | None = None
    sending_at: float | None = None  # second 0 of the sends table
    enabled_at: float | None = None
    stopped_at: float | None = None  # the load ended, and the mapping was about to be deleted
    deleted_at: float | None = None  # the mapping was read back as gone
    drained: bool | None = None  # a spike's queue was empty before its deadline
    minimum_unseen: bool = False  # a spike was sent before ProvisionedPollers had shown its minimum
    sending: SendSummary | None = None
    sent_s: float | None = None  # a search stopped sending this far into the profile
    unsettled: bool = False  # the budget stopped the sending before the logs had settled the outcome
    backlog: int = 0  # messages sent to the queue before a spike's profile, which `sending` leaves out
    backlog_client: ClientName | None = None  # what sent them
    probed: int = 0  # messages sent to the probe queue
    failure: Problem | None = None  # what cut it short: interrupted, aws_failed, ...
    collected: bool = False  # the logs and metrics are all in, or are no longer waited for

    @classmethod
    def planned(cls, run_id: str, attempt: Attempt) -> "AttemptRecord":
        return cls(
            id=attempt.id,
            name=attempt.name,
            stack=stack_name(run_id, attempt.id),
            guard_concurrency=attempt.guard_concurrency,
            asked=asked_settings(attempt.trial, attempt.guard_concurrency),
        )


class SearchRecord(_Record):
    """What `prove` was asked. The search's trials differ only in how their mappings scale."""

    max_pollers: int | None  # None: a cap on concurrency rules provisioned mode out
    max_concurrency: int | None  # of default mode
    # These three give a month's cost. Without `peaks_per_month`, the profile repeats all month.
    baseline: float = 0
    peaks_per_month: float | None = None
    prices: Prices = Prices()
    full: bool = False  # the winner must pass on its whole profile
    max_usd: float | None = None
    out_of_budget: bool = False
    # What `size` recommends for the same inputs. A run of an earlier release lacks it.
    sized: MappingSetting | Literal["none"] | None = None


class SpikeAges(_Record):
    """A spike's predicted message ages, if the scaler takes its first step `first_step_s` after the spike begins."""

    first_step_s: float
    p50_s: float
    p99_s: float


class CalibrationRecord(_Record):
    """What `calibrate` was asked, and what it predicted for its test spike before sending it."""

    short: bool
    predicted: list[SpikeAges] = []
    out_of_budget: bool = False  # even the smallest second round would have cost more than the run's estimate


class RunRecord(_Record):
    """`run.json`."""

    format: int = FORMAT
    run_id: str
    tool_version: str
    evidence: Evidence
    started: str  # ISO 8601, UTC
    account: str
    region: str
    runtime: str
    command: list[str] = []  # the arguments that started it
    local: bool = False  # the account lived in the run's own emulator, and ended with it
    unreserved_concurrency: int | None = None
    estimate: Usage | None = None  # preflight's upper bound
    search: SearchRecord | None = None
    calibration: CalibrationRecord | None = None
    trials: list[AttemptRecord] = []

    @property
    def unfinished(self) -> list[AttemptRecord]:
        """The attempts whose stacks may exist."""
        return [trial for trial in self.trials if trial.phase not in ("planned", "done")]

    @property
    def may_be_billing(self) -> list[AttemptRecord]:
        return [trial for trial in self.unfinished if trial.deleted_at is None]


@dataclass
class RunFolder:
    path: Path
    plan: Plan
    record: RunRecord  # `record.trials` is in the order of `plan.attempts`
    _saving: threading.Lock = field(default_factory=threading.Lock, repr=False)

    @classmethod
    def create(cls, path: Path, plan: Plan, record: RunRecord) -> "RunFolder":
        require_unused(path)
        (path / "trials").mkdir(parents=True)  # of two runs given one folder, only one gets past here
        folder = cls(path, plan, record)
        write_atomically(path / "plan.toml", plan_text(plan))
        folder.save()
        return folder

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        record = read_record(path)
        plan = read_plan(path / "plan.toml")
        recorded = [(trial.id, trial.name) for trial in record.trials]
        # A run killed during `add` has a last trial in its plan that is not in the record, and so was never started.
        for known in (plan, replace(plan, trials=plan.trials[:-1])):
            if [(attempt.id, attempt.name) for attempt in known.attempts] == recorded:
                return cls(path, known, record)
        raise InputError(f"{path / 'plan.toml'} no longer lists the trials that were run; restore it")

    def attempts_for(self, trial: Trial) -> list[Attempt]:
        """The attempts, with their ids and names, that a further trial would get."""
        return self._plan_with(trial).attempts[len(self.record.trials) :]

    def add(self, attempts: Sequence[Attempt], templates: dict[str, str]) -> None:
        """Add one trial, given all of its attempts. `run.json` is written last, and commits the addition."""
        plan = self._plan_with(attempts[0].trial)
        if [replace(attempt, guard_concurrency=None) for attempt in attempts] != self.attempts_for(attempts[0].trial):
            raise ValueError("these are not the attempts that `attempts_for` gives")
        if len({attempt.name for attempt in plan.attempts}) < len(plan.attempts) or len(plan.attempts) > MAX_TRIALS:
            raise ValueError(f"a run has at most {MAX_TRIALS} attempts, each with a name of its own")
        write_templates(self.path, templates)
        write_atomically(self.path / "plan.toml", plan_text(plan))
        self.plan = plan
        self.record.trials += [AttemptRecord.planned(self.record.run_id, attempt) for attempt in attempts]
        self.save()

    def _plan_with(self, trial: Trial) -> Plan:
        return replace(self.plan, trials=(*self.plan.trials, trial))

    def save(self) -> None:
        with self._saving:
            write_atomically(self.path / "run.json", self.record.model_dump_json(indent=2))

    def trial_folder(self, trial_id: str) -> Path:
        """Where the tables of `experiment.store.tables` lie."""
        return self.path / "trials" / trial_id


def write_templates(path: Path, templates: dict[str, str]) -> None:
    for attempt_id, text in templates.items():
        write_atomically(path / "templates" / f"{attempt_id}.json", text)


def read_record(path: Path) -> RunRecord:
    """Read a folder's `run.json`, whatever state the rest of the folder is in."""
    try:
        return RunRecord.model_validate(read_versioned(path / "run.json"))
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(f"{path / 'run.json'} is damaged at {detail['loc']}: {detail['msg']}") from error


def lock_folder(path: Path) -> None:
    """Hold the folder until this process ends, so that `resume` cannot tear down a run that is still going."""
    try:
        fcntl.flock(os.open(path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(
            f"{path} belongs to a pollerbench that is still running: let it end, or stop its bill with"
            " `pollerbench cleanup`"
        ) from error


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is in use, and a run never overwrites anything: give --out a new or empty folder")


def read_versioned(path: Path) -> dict[str, Any]:
    """A run folder's JSON document. A format that this version does not know is refused."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a run folder: it has no {path.name}")
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    found = document.get("format") if isinstance(document, dict) else None
    if found != FORMAT:
        raise InputError(f"{path} has format {found!r}, and this pollerbench reads format {FORMAT}: upgrade it")
    return dict(document)
