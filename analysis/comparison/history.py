"""Read runs, and find the trials that they have in common."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from analysis.result import Result, TrialResult, read_result
from experiment.errors import Exit, InputError
from experiment.store.folder import Evidence

# These say what a trial is called, how long it is watched and how it is judged. They change nothing that it measures.
_NOT_WORKLOAD = {"name", "repeat", "window", "drain", "slo", "baseline"}
_SCALING = {"min_pollers", "max_pollers", "max_concurrency"}
SEARCH_NAME, CALIBRATION_NAME = "prove", "calibrate"
_KINDS = {"aws": "measured on AWS", "emulated": "emulated"}


@dataclass(frozen=True)
class PastRun:
    path: Path = field(compare=False)  # a copy of a run is the same run
    result: Result

    @cached_property
    def trials(self) -> dict[str, list[TrialResult]]:
        """The trials by `workload_key`. A search's differ from run to run, so they are all under its `search_key`.

        A calibration's trials are all under one name, since only the behaviours that they measure are compared.
        """
        if self.result.calibration:
            return {CALIBRATION_NAME: self.result.trials}
        if self.result.search:
            return {search_key(self.result.trials[0].settings): self.result.trials}
        found: dict[str, list[TrialResult]] = {}
        for trial in self.result.trials:
            found.setdefault(workload_key(trial.settings), []).append(trial)
        return found

    def name_of(self, key: str) -> str:
        if self.result.calibration:
            return CALIBRATION_NAME
        return SEARCH_NAME if self.result.search else self.trials[key][0].candidate

    @property
    def invalid(self) -> list[str]:
        """A search tries an invalid trial again, and is itself invalid only if it gave no answer."""
        if self.result.search:
            return [SEARCH_NAME] if self.result.exit == Exit.INVALID else []
        return [trial.name for trial in self.result.trials if not trial.valid]


@dataclass(frozen=True)
class History:
    earlier: list[PastRun]  # oldest first; the last run itself, if no other was given
    last: PastRun
    repeats: int  # how many of the given runs were left out as the same as another

    @classmethod
    def read(cls, paths: list[Path]) -> Self:
        """Duplicates are dropped: a run given twice would pass for two that agree, and shrink the noise."""
        *given, last = read_runs(paths)
        require_comparable(given, str(last.path), last.result.evidence, set(last.trials))
        kept: list[PastRun] = []
        for run in sorted(given, key=lambda run: run.result.started):
            if run not in (*kept, last):
                kept.append(run)
        earlier = kept or [last]
        return cls(earlier, last, len(given) - len(earlier))

    @property
    def has_no_other(self) -> bool:
        return self.earlier[0] is self.last


def workload_key(settings: dict[str, Any]) -> str:
    return json.dumps({key: value for key, value in settings.items() if key not in _NOT_WORKLOAD}, sort_keys=True)


def search_key(settings: dict[str, Any]) -> str:
    """The key by which searches match: the SLO, and the workload without the scaling that a search varies."""
    return f"{settings['slo']} {workload_key({key: settings[key] for key in settings.keys() - _SCALING})}"


def read_runs(paths: list[Path]) -> list[PastRun]:
    return [PastRun(path, read_result(path)) for path in paths]


def require_comparable(earlier: list[PastRun], name: str, evidence: Evidence, keys: set[str]) -> None:
    for run in earlier:
        if run.result.evidence != evidence:
            raise InputError(
                f"{run.path} is {_KINDS[run.result.evidence]} and {name} is {_KINDS[evidence]}: an emulated run says"
                " nothing about AWS, so compare runs of one kind"
            )
    if earlier and not any(keys & run.trials.keys() for run in earlier):
        others = earlier[0].path if len(earlier) == 1 else "any earlier run"
        raise InputError(
            f"{name} has no trial in common with {others}: trials match by their settings, so compare runs of one plan,"
            " made with one command"
        )
