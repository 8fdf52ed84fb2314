"""The answer of `compare`. Changes, drifts and the tolerance are fractions: -0.1 is a drop of 10%."""

from typing import Literal

from analysis.result import Finding, Verdict
from experiment.errors import Exit
from experiment.store.folder import FORMAT, Evidence

Measure = str  # a key of `wording.MEASURE_NAMES`: a trial's figure, or one of AWS's behaviours
Outcome = Literal["regression", "improvement", "unchanged"]


class RunEntry(Finding):
    path: str
    run_id: str
    started: str
    region: str
    runtime: str
    tool_version: str
    verdict: Verdict | None


class Change(Finding):
    """One figure of one trial, with its repeats pooled."""

    trial: str
    measure: Measure
    outcome: Outcome
    before: float  # the earlier runs' geometric mean
    after: float
    change: float
    low: float  # between `low` and `high`, `after` is within the noise or the tolerance
    high: float
    noise: Literal["history", "assumed"]
    outliers: int  # earlier figures that were left out
    drift: float | None  # from the first run to the last, if that is beyond both the noise and the tolerance
    values: list[float | None]  # one for each of the comparison's `runs`

    @property
    def quiet_drift(self) -> float | None:
        """A drift that the last run alone does not show."""
        return self.drift if self.outcome == "unchanged" else None


class VerdictChange(Finding):
    before: Verdict
    after: Verdict
    outcome: Outcome


class Differences(Finding):
    """A comparison's numbers. `Comparison` adds the sentences."""

    format: int = FORMAT
    evidence: Evidence
    tolerance: float
    runs: list[RunEntry]  # the earlier ones, oldest first, and then the one that is judged
    changes: list[Change]
    verdict: VerdictChange | None  # None: there is no pair of verdicts to compare
    invalid: list[str]  # the last run's invalid trials

    def having(self, outcome: Outcome) -> list[Change | VerdictChange]:
        return [found for found in (self.verdict, *self.changes) if found and found.outcome == outcome]

    @property
    def exit(self) -> Exit:
        # There are no changes to report only if every earlier figure came from an invalid trial.
        if self.invalid or not self.changes:
            return Exit.INVALID
        return Exit.MISSED if self.having("regression") else Exit.PASSED


class Unmatched(Finding):
    trial: str
    reason: str


class Comparison(Differences):
    """What `compare --json` prints: the differences, and their words."""

    headline: str
    next_step: str
    unmatched: list[Unmatched]
    notes: list[str]
