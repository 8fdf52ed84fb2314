"""A plan, and its TOML. Every error names the file, the key and the fix."""

import itertools
import math
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli_w
from pydantic import Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from experiment.errors import InputError, suggest
from experiment.plan.fields import Count, Keys, within
from experiment.plan.own_function import FunctionName, OwnFunction
from experiment.plan.proof_table import ProofTable
from experiment.plan.steps import Repeat, Replay, Step
from experiment.plan.trial import Capacity, Spike, Trial
from experiment.plan.units import MB, format_duration, format_size, refuse_ambiguous

MAX_TRIALS = 200  # after grids and repeats

# The characters that every service in the stack accepts in a tag.
_TAG = r"^[\p{L}\p{N} _.:/=+\-@]*$"
TagKey = Annotated[str, Field(min_length=1, max_length=128, pattern=_TAG)]
TagValue = Annotated[str, Field(min_length=1, max_length=256, pattern=_TAG)]
Name = Annotated[str, Field(max_length=1000, pattern=r"\S")]


class AwsSettings(Keys):
    """The plan's `[aws]` table."""

    tags: Annotated[dict[TagKey, TagValue], Field(max_length=40)] = Field(default_factory=dict)
    permissions_boundary: Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:iam::(\d{12}|aws):policy/\S+$")] | None = None
    role_path: Annotated[str, Field(max_length=512, pattern=r"^/([\w+=,.@-]+/)*$")] = "/"
    role_prefix: Annotated[str, Field(max_length=20, pattern=r"^[A-Za-z0-9_+=,.@-]*$")] = ""
    cloudformation_role: Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:iam::\d{12}:role/\S+$")] | None = None

    @field_validator("tags")
    @classmethod
    def _none_is_reserved(cls, tags: dict[str, str]) -> dict[str, str]:
        for key in tags:
            if key.lower().startswith(("aws:", "pollerbench:")):
                raise InputError(f"{key!r} starts with a reserved prefix; rename it")
        return tags


class CheckTable(Keys):
    """The plan's `[check]` table: which mapping the plan is for, and what its account allows."""

    resource: Name | None = None  # as `check --resource` takes it
    trial: Name | None = None  # as `check --trial` takes it
    # As `check --reserved-concurrency` takes it.
    reserved_concurrency: Annotated[Count, within(0, 10**9)] | Literal["none"] | None = None
    # The AWS names of the mapping's function and queue. They identify the mapping in code that lacks its UUID.
    function: Name | None = None
    queue: Name | None = None
    account_limit: Annotated[Count, within(1, 10**9)] | None = None  # the whole concurrency quota, reserved or not


@dataclass(frozen=True)
class Attempt:
    """One trial on one fresh stack. A trial with `repeat = 3` has three."""

    id: str  # t01, t02, ...: names its stack and its folder
    name: str  # the trial's name, and which repeat this is
    trial: Trial
    guard_concurrency: int | None = None  # reserved concurrency that preflight sets, to keep within the run's share


@dataclass(frozen=True)
class Plan:
    trials: tuple[Trial, ...]  # one for each point of each grid
    aws: AwsSettings = field(default_factory=AwsSettings)
    sizing: dict[str, Any] = field(default_factory=dict)  # the `[size]` table: options of `size`, which checks them
    check: CheckTable = field(default_factory=CheckTable)
    proof: ProofTable | None = None

    @property
    def attempts(self) -> list[Attempt]:
        named = [
            (f"{trial.name} #{number}" if trial.repeat > 1 else trial.name, trial)
            for trial in self.trials
            for number in range(1, trial.repeat + 1)
        ]
        return [Attempt(f"t{index:02}", name, trial) for index, (name, trial) in enumerate(named, 1)]


S = TypeVar("S", bound=Keys)

MAX_PLAN_BYTES = 8 * MB
BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.toml"))}
_KINDS: dict[str, type[Trial]] = {"capacity": Capacity, "spike": Spike}
_EXAMPLES = {
    "size": '"3KB"',
    "profile": '[{ rate = 500, hold = "30s" }]',
    "rate": "500",
    "steps": '[{ rate = 500, hold = "30s" }]',
    "repeat": "3",
    "name": '"checkout"',
    "resource": '"Shop/Orders"',
    "role_path": '"/team/"',
    "role_prefix": '"team-"',
    "permissions_boundary": '"arn:aws:iam::111122223333:policy/boundary"',
    "cloudformation_role": '"arn:aws:iam::111122223333:role/deployer"',
    "tags": '{ team = "payments" }, in letters, digits, spaces and _.:/=+-@',
}


def find_plan(source: str) -> Path:
    """A built-in plan by name, or else a file."""
    if source in BUILT_IN:
        return BUILT_IN[source]
    if not Path(source).exists():
        raise InputError(f"{source}: no such file or built-in plan{suggest(source, BUILT_IN)}")
    return Path(source)


def read_plan(path: Path, *, window: float = 30) -> Plan:
    """Read a plan file. `window` is the default measuring window of capacity trials."""
    # A run's own plan writes out every replay for every trial, so it is bounded by steps and trials, not by bytes.
    resolved = path.name == "plan.toml" and path.with_name("run.json").is_file()
    with path.open("rb") as file:
        content = file.read(-1 if resolved else MAX_PLAN_BYTES + 1)
    try:
        if len(content) > MAX_PLAN_BYTES and not resolved:
            raise InputError(f"larger than the limit of {format_size(MAX_PLAN_BYTES)}")
        return parse_plan(content.decode("utf-8-sig"), window=window, folder=path.parent)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text, which TOML must be; save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_plan(text: str, *, window: float = 30, folder: Path = Path()) -> Plan:
    document = _parse_toml(text)
    sizing = document.pop("size") if isinstance(document.get("size"), dict) else {}
    for key in document.keys() - {"trial", "aws", "check", "proof"}:
        hint = "; put it under a [[trial]] line" if key in Spike.model_fields | Capacity.model_fields else ""
        raise InputError(f"{key}: unknown key{hint or suggest(key, ['trial', 'aws', 'check'])}")
    tables = document.get("trial", [])
    tables = [tables] if isinstance(tables, dict) else tables
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("trial: no trials; start each with a [[trial]] line, as `pollerbench init` shows")
    _limit_trials(sum(math.prod(len(values) for values in _axes(table).values()) for table in tables))
    trials = tuple(
        _trial(point, window, folder)
        for number, table in enumerate(tables, 1)
        for point in _grid({"name": f"trial {number}"} | table)
    )
    _limit_trials(sum(trial.repeat for trial in trials))
    aws = _validate(AwsSettings, document.get("aws", {}), "[aws]", folder)
    proof = _validate(ProofTable, document["proof"], "[proof]", folder) if "proof" in document else None
    plan = Plan(trials, aws, sizing, _validate(CheckTable, document.get("check", {}), "[check]", folder), proof)
    for names in (Counter(trial.name for trial in trials), Counter(attempt.name for attempt in plan.attempts)):
        name, uses = names.most_common(1)[0]
        if uses > 1:
            raise InputError(f"name: {name!r} is used {uses} times; give each trial its own, and use repeat to repeat")
    return plan


def plan_text(plan: Plan) -> str:
    """The plan as resolved: grids, replays and defaults written out. It reads back as the same trials."""
    aws = plan.aws.model_dump(exclude_defaults=True)
    return tomli_w.dumps({"trial": [trial.table() for trial in plan.trials]} | ({"aws": aws} if aws else {}))


def require_playable_on_aws(plan: Plan) -> None:
    """Refuse a slowdown, which the test function cannot play on AWS. Ignoring it would test a different workload."""
    for trial in plan.trials:
        if not trial.is_playable_on_aws:
            raise InputError(
                "slowdown: the test function cannot imitate it on AWS, where an invocation is not told how many others"
                " are running. Nothing was created. Name your own function (--function, or function in the plan),"
                " whose slowdown the run then measures; or use --simulate in place of --aws; or remove slowdown"
            )


def resolved_plan(plan: Plan, find: Callable[[FunctionName], OwnFunction | None]) -> Plan:
    """Add what only the user's machine can look up: each own function's settings, and the payloads' text (cached)."""
    find = cache(find)
    trials = tuple(with_own_function(trial, find) for trial in plan.trials)
    for trial in trials:
        if trial.payloads:
            trial.payloads.messages()
    return replace(plan, trials=trials)


def with_own_function(trial: Trial, find: Callable[[FunctionName], OwnFunction | None]) -> Trial:
    """The trial as it will run. If `find` gives None, the test function imitates the user's function."""
    if trial.function is None:
        return trial
    name = FunctionName.parse(trial.function)
    table = trial.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"own_function"})
    if own := find(name):
        table |= {"function": name.qualified, "own_function": own, "memory": own.memory}
    return _validate(type(trial), table, f"trial {trial.name[:80]!r}", Path())


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=_float)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = (text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]).strip()
        hint = ""
        if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
            hint = '; use straight quotes (")'
        elif re.search("[\u00a0\u202f]", line):
            hint = "; it holds a non-breaking space, so retype the spaces"
        elif re.search(r"=\s*[\d.]+(,\d|\s+\d|\s*[a-zA-Z])", line) or re.fullmatch(r"\w+\s*=\s*[a-zA-Z].*", line):
            hint = '; put text, and a number with a unit or a separator, in quotes, like "3KB" or "10,000"'
        raise InputError(f"not valid TOML: {error}: {line[:120]!r}{hint}") from error
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError("not valid TOML: a value is too long or too deeply nested") from error


def _float(text: str) -> float:
    """TOML reads 2.500 as two and a half, but whoever types that last zero more likely means 2500."""
    refuse_ambiguous(text, doubtful="." if text.endswith("0") else "")
    return float(text)


def _limit_trials(count: int) -> None:
    if count > MAX_TRIALS:
        raise InputError(f"trial: grids and repeats make {count:,} trials, and the limit is {MAX_TRIALS}; split it")


def _axes(table: dict[str, Any]) -> dict[str, list[Any]]:
    """The settings given as lists. A profile is a list by nature, so only a list of lists varies it."""
    axes = {
        key: values
        for key, values in table.items()
        if isinstance(values, list) and key != "name" and (key != "profile" or all(isinstance(v, list) for v in values))
    }
    for key, values in axes.items():
        if not values:
            raise InputError(f"{key}: the list is empty; give at least one value")
    return axes


def _grid(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    axes = _axes(table)
    for choice in itertools.product(*(enumerate(values, 1) for values in axes.values())):
        point = {key: value for key, (_, value) in zip(axes, choice, strict=True)}
        labels = [
            f"{key}={place if key == 'profile' else value}"
            for key, (place, value) in zip(axes, choice, strict=True)
            if len(axes[key]) > 1
        ]
        name = str(table["name"])
        # A trial named after the setting that it varies is "size=1KB", not "size size=1KB".
        yield table | point | {"name": " ".join(labels if len(axes.get(name, ())) > 1 else [name, *labels])}


def _trial(table: dict[str, Any], window: float, folder: Path) -> Trial:
    where = f"trial {table['name'][:80]!r}"
    kind = str(table.get("kind", "spike" if "profile" in table else "capacity")).strip().lower()
    if kind not in _KINDS:
        raise InputError(f"{where}: kind: {kind!r} is unknown{suggest(kind, _KINDS)}")
    defaults = {"window": format_duration(window)} if kind == "capacity" else {}
    return _validate(_KINDS[kind], defaults | table | {"kind": kind}, where, folder)


def _validate(model: type[S], table: Any, where: str, folder: Path) -> S:
    try:
        return model.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        # A mistyped key also leaves a key missing, and the typo is the more useful error.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise InputError(f"{where}: {_complaint(model, first)}") from error


def _complaint(model: type[Keys], detail: ErrorDetails) -> str:
    path = [part for part in detail["loc"] if isinstance(part, str)]
    key = path[-1] if path else ""
    example = next((f"{part} = {_EXAMPLES[part]}" for part in reversed(path) if part in _EXAMPLES), "")
    match detail["type"]:
        case "extra_forbidden":
            owners = (Step, Repeat, Replay) if len(path) > 1 else (model,)
            text = "unknown key" + suggest(key, [name for owner in owners for name in owner.model_fields])
            for kind, other in _KINDS.items():
                if len(path) == 1 and model in _KINDS.values() and key in other.model_fields:
                    text = f"only a {kind} trial takes it" + suggest(key, model.model_fields)
        case "missing":
            text = f"missing; add {example or 'it'}"
        case "value_error":
            text = str(detail["ctx"]["error"])
        case _:
            reason = "it is not allowed" if detail["type"] == "string_pattern_mismatch" else detail["msg"].lower()
            fix = f"; write it like {example}" if example else ""
            text = f"got {str(detail['input'])[:60]!r}, but {reason}{fix}"
    return ": ".join([".".join(path), text]) if path else text
