"""The facts of an attempt that every kind of trial has. `analysis.validity.rules` holds the rules that judge them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from analysis.observations.observed import Observed, Span
from analysis.observations.usage import costs_of
from analysis.observations.work import relayed_of, work_of
from analysis.result import TrialResult, ValidityCheck, settings_of
from experiment.plan.trial import Trial
from experiment.problem import Problem


@dataclass
class Validity:
    """What the checks made of the facts."""

    checks: list[ValidityCheck] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    doubts: list[Problem] = field(default_factory=list)


@dataclass
class Facts(ABC):
    """An attempt's facts, each worked out on first use. Each kind of trial adds its own, and builds its result."""

    trial: Trial
    seen: Observed
    resumable: bool = True  # what was not collected can still be fetched

    @abstractmethod
    def result(self, validity: Validity) -> TrialResult:
        """The trial's result. It has no measured figure if `validity` has a problem."""

    @abstractmethod
    def timeline(self) -> pl.DataFrame:
        """The trial second by second, with the columns of `timeline.SCHEMA`."""

    @property
    def complete(self) -> bool:
        """Whether the tables hold all that they ever will."""
        return self.seen.record.collected and self.seen.was_loaded

    @property
    def unapplied(self) -> list[str] | None:
        """AWS's names of the settings that were not read back as asked. None if the attempt ended before that."""
        record = self.seen.record
        if not record.read_back and (record.failure or not self.complete):
            return None
        return [name for name, asked in record.asked.items() if record.read_back.get(name) != asked]

    @property
    def sending_problems(self) -> tuple[Problem, ...]:
        """The generator's problems that affect this trial. Falling behind does not if the load has no schedule."""
        sending = self.seen.record.sending
        return sending.problems if sending and (sending.failed or self.trial.paced) else ()

    @property
    def load_ran(self) -> bool:
        """Whether the load ran to its end as planned, and its data is complete."""
        faults = self.seen.damaged or self.seen.record.failure or self.unapplied or self.sending_problems
        return self.complete and not faults

    @property
    def span(self) -> Span:
        """When the pollers had work that counts."""
        return self.seen.loaded_span(self.trial)

    @cached_property
    def pollers(self) -> tuple[int, int] | None:
        """The lowest and the highest ProvisionedPollers in `span`, or None without the metric.

        A minute that holds the mapping's start or end may show fewer, so it counts only if no whole minute exists.
        """
        start, end = self.span
        counts = self.seen.pollers_between(start + 60, end - 60) or self.seen.pollers_between(start, end)
        return (min(counts), max(counts)) if counts else None

    def _common_fields(self, validity: Validity) -> dict[str, Any]:
        seen = self.seen
        counted = seen.series("ConcurrentExecutions")["value"].to_numpy()
        return {
            "id": seen.record.id,
            "name": seen.record.name,
            "candidate": self.trial.name,
            "settings": settings_of(self.trial),
            "valid": not validity.problems,
            "problems": validity.problems,
            "doubts": validity.doubts,
            "checks": validity.checks,
            "throttles": seen.total("Throttles") or 0,
            "peak_concurrency": int(max(seen.running.max(initial=0), counted.max(initial=0))),
            "cold_starts": seen.invocations["environment"].n_unique(),
            "work": None if validity.problems else work_of(self.trial, seen),
            "relayed": relayed_of(seen) if self.trial.own_function and not validity.problems else None,
            "cost_usd": costs_of(self.trial, seen),
        }
