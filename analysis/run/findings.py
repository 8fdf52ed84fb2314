"""Work out a run's findings from its observations alone. docs/method-trials.md describes the method."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from analysis.calibration.findings import Calibrated
from analysis.calibration.readings import Ran
from analysis.capacity.binding import binding_limits, measured_of
from analysis.capacity.figures import CapacityFacts
from analysis.capacity.verdict import verdict_of
from analysis.observations import wording as own_function
from analysis.observations.facts import Facts
from analysis.observations.observed import Observed
from analysis.result import Costs, Result, TrialResult
from analysis.run.wording import PlanOutcome, answer
from analysis.search import wording as search
from analysis.search.fit import Seen
from analysis.search.outcome import SearchState
from analysis.search.space import Space
from analysis.spike.figures import SpikeFacts
from analysis.spike.shortened import ShortenedFacts
from analysis.validity.rules import check
from experiment.plan.trial import Trial
from experiment.store.folder import RunFolder


@dataclass(frozen=True)
class Findings:
    result: Result
    timelines: dict[str, pl.DataFrame]  # by trial id, with the columns of `timeline.SCHEMA`
    calibrated: Calibrated | None = None


class AttemptFindings(NamedTuple):
    result: TrialResult
    timeline: pl.DataFrame


def analyse_attempt(trial: Trial, seen: Observed, *, resumable: bool = True) -> AttemptFindings:
    """What one attempt shows by itself. Only the other trials of its run can add to that: a `binding_limit`."""
    if trial.kind == "capacity":
        facts: Facts = CapacityFacts(trial, seen, resumable)
    elif seen.record.sent_s:
        facts = ShortenedFacts.of(trial, seen, resumable)
    else:
        facts = SpikeFacts(trial, seen, resumable)
    return AttemptFindings(facts.result(check(facts)), facts.timeline())


def analyse(folder: RunFolder) -> Findings:
    run, trials = folder.record, [attempt.trial for attempt in folder.plan.attempts]
    space = Space.of_run(folder.plan, run.search)
    found, state = [], SearchState(space) if space else None
    kept: list[Ran] = []  # of a calibration, whose trials are small
    # One attempt at a time, so that memory follows the largest and not the run.
    for trial, record in zip(trials, run.trials, strict=True):
        observed = Observed.read(folder.trial_folder(record.id), record)
        found.append(analyse_attempt(trial, observed, resumable=not run.local))
        state = state and state.after(Seen(trial, *found[-1]), observed)  # type: ignore[arg-type]
        kept += [Ran(trial, found[-1].result, observed)] if run.calibration else []
        del observed
    results = [result for result, _ in found]

    calibrated = Calibrated.of(kept, run.calibration) if run.calibration else None
    if state:
        words = search.answer(run.evidence, state)
    else:
        words = answer(run.evidence, _outcome_of_plan(trials, results), calibrated)
    of_function = list(own_function.explanation(trials, results))
    words["explanation"] += of_function
    words["summary"].warnings += of_function
    cost = {part: round(sum(getattr(result.cost_usd, part) for result in results), 6) for part in Costs.model_fields}
    whole = Result(
        **run.model_dump(include={"run_id", "evidence", "started", "region", "runtime", "tool_version"}),
        **words,
        cost_usd=Costs(**cost),
        trials=results,
    )
    return Findings(whole, {result.id: timeline for result, timeline in found}, calibrated)


def _outcome_of_plan(trials: list[Trial], results: list[TrialResult]) -> PlanOutcome:
    pairs = list(zip(trials, results, strict=True))
    capacities = [(trial, result) for trial, result in pairs if trial.kind == "capacity" and result.kind == "capacity"]
    spikes = [(trial, result) for trial, result in pairs if trial.kind == "spike" and result.kind == "spike"]
    measured = [one for pair in capacities if (one := measured_of(*pair))]
    for one, limit in zip(measured, binding_limits(measured), strict=True):
        one.result.binding_limit = limit
    verdict = verdict_of([result for _, result in capacities])
    return PlanOutcome(verdict, results, measured, spikes)
