"""The options of `check`, the plans that its arguments stand for, and the mapping that each plan is for."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple, Self

from experiment.behaviours import Behaviours, parse_keys
from experiment.errors import InputError, parsed
from experiment.infrastructure.files import Infrastructure
from experiment.infrastructure.mapping import FoundMapping, MappingResource, Reservation
from experiment.plan.plans import BUILT_IN, CheckTable, Plan, find_plan, read_plan
from experiment.plan.units import parse_count

MAX_PLANS = 5000
# Names in a folder of plans that are never plans, and names that are plans only if the file holds a trial.
_NEVER_PLANS = (".*", "node_modules", "cdk.out")
_SELDOM_PLANS = ("calibration*.toml", "pyproject.toml", "samconfig.toml")
_TRIAL = re.compile(rb"^\W*trial\b", re.MULTILINE)
_REPORT_SUFFIXES = ("", ".md", ".markdown", ".txt", ".xml")


class Target(NamedTuple):
    source: str
    plan: Plan
    table: CheckTable  # the plan's `[check]` table, overridden by the command's options
    mapping: MappingResource | None  # None: there is no infrastructure code


@dataclass(frozen=True)
class Request:
    against: Infrastructure | None
    base: Infrastructure | None
    base_error: InputError | None  # why `--base` could not be read; this does not change the verdicts
    options: dict[str, object]  # those that outrank a plan's `[check]` table
    account_concurrency: int | None
    measured: list[Path]
    assume: list[str]
    _lock: threading.Lock = field(default_factory=threading.Lock)  # guards `against` and `base`

    @classmethod
    def read(
        cls,
        against: Path | None,
        base: Path | None,
        pairs: list[str],
        resource: str | None,
        reserved: str | None,
        account_concurrency: str | None,
        trial: str | None,
        measured: list[Path],
        assume: list[str],
    ) -> Self:
        if against is None and (resource or pairs or reserved or base):
            raise InputError(
                "--base, --resource, --parameter and --reserved-concurrency have no effect without --against"
            )
        if not all("=" in pair for pair in pairs):
            raise InputError("--parameter: write it as NAME=VALUE")
        parse_keys(Behaviours, assume, "--assume")
        concurrency = parsed("--account-concurrency", account_concurrency, parse_count) if account_concurrency else None
        if concurrency == 0:
            raise InputError("--account-concurrency: must be at least 1")
        options: dict[str, object] = {key: value for key, value in (("resource", resource), ("trial", trial)) if value}
        if reserved is not None:
            is_none = reserved.strip().lower() == "none"
            options["reserved_concurrency"] = (
                "none" if is_none else parsed("--reserved-concurrency", reserved, parse_count)
            )
        parameters = {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}
        after, before, error = Infrastructure(against, parameters) if against else None, None, None
        try:
            before = Infrastructure(base, parameters, spare_parameters=True) if base else None
        except InputError as refusal:
            error = InputError(f"--base: {refusal}")
        return cls(after, before, error, options, concurrency, measured, assume)

    def target(self, source: str) -> Target:
        plan = read_plan(find_plan(source))
        table = plan.check.model_copy(update=self.options)
        with self._lock:
            return Target(source, plan, table, self.against.chosen(table) if self.against else None)

    def found(self, infrastructure: Infrastructure, mapping: MappingResource, target: Target) -> FoundMapping:
        given = target.table.reserved_concurrency
        reservation = None if given is None else Reservation(None if given == "none" else given)
        with self._lock:
            return infrastructure.found(mapping, reservation)

    def in_base(self, target: Target) -> MappingResource | None:
        """The mapping with the same id, or else one that the plan names and that has since been renamed."""
        assert self.against and self.base and target.mapping
        if same := [one for one in self.base.mappings if one.id == target.mapping.id]:
            return same[0]
        with self._lock, suppress(InputError):
            named = self.base.chosen(target.table)
            return None if any(one.id == named.id for one in self.against.mappings) else named
        return None


def plans_in(arguments: list[str], *, has_parameters: bool) -> list[str]:
    """The plans that the arguments name, each once. A folder's plans come in the order of their names."""
    sources: dict[str, str] = {}
    for place, argument in enumerate(arguments, 1):
        is_there = argument in BUILT_IN or os.path.exists(argument)  # noqa: PTH110 (a long name is no error)
        if (
            has_parameters
            and len(arguments) > 1
            and not is_there
            and ("=" in argument or not argument.endswith(".toml"))
        ):
            # The argument is not shown, as it may be a secret.
            raise InputError(f"plan {place} is no file or folder, and each NAME=VALUE needs a --parameter of its own")
        found = [argument]
        if is_there and argument not in BUILT_IN and Path(argument).is_dir():
            found = sorted(_plans_under(argument))
            if not found:
                raise InputError(f"{argument}: this folder holds no plan; a plan's name ends in .toml")
        for source in found:
            sources.setdefault(os.path.realpath(source), source)
    if len(sources) > MAX_PLANS:
        raise InputError(f"that is {len(sources):,} plans, and the limit is {MAX_PLANS:,}; check them in parts")
    return list(sources.values())


def _plans_under(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [
            name for name in folders if not (_is_like(name, _NEVER_PLANS) or Path(parent, name, "run.json").exists())
        ]
        yield from (str(Path(parent, name)) for name in files if _may_be_plan(Path(parent, name)))


def _may_be_plan(path: Path) -> bool:
    if path.suffix.lower() != ".toml" or _is_like(path.name, _NEVER_PLANS):
        return False
    return not _is_like(path.name, _SELDOM_PLANS) or bool(path.is_file() and _TRIAL.search(path.read_bytes()))


def _is_like(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def require_apart(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse outputs that clash with other files, so that a slip such as `--junit plans/*.toml` overwrites nothing."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        suffix = path.suffix.lower()
        if os.path.realpath(path) in taken or suffix == ".toml" or (path.exists() and suffix not in _REPORT_SUFFIXES):
            raise InputError(f"{path} is a plan, an input or the other output; give --markdown and --junit new files")
        taken.add(os.path.realpath(path))
