"""A run's answer: the headline, the reasons and what to do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from analysis.calibration import wording as calibration_words
from analysis.calibration.findings import Calibrated
from analysis.calibration.trials import DISPUTED
from analysis.capacity import wording as capacity_words
from analysis.capacity.binding import ValidTrial
from analysis.reports.wording import doubt_lines, named, plural, sourced
from analysis.result import Candidate, Summary, TrialResult, Verdict
from analysis.spike import wording as spike_words
from analysis.spike.candidates import Spiked, judged_of
from experiment.store.folder import Evidence


class PlanOutcome(NamedTuple):
    """What the trials of a plan found together."""

    verdict: Verdict | None
    results: Sequence[TrialResult]
    measured: Sequence[ValidTrial]
    spikes: Sequence[Spiked]


def answer(evidence: Evidence, outcome: PlanOutcome, calibrated: Calibrated | None = None) -> dict[str, Any]:
    """The fields of a `Result` that a plan's trials give together."""
    doubts = doubt_lines(outcome.results)
    if calibrated:
        invalid_voters = sum(result.votes and not result.valid for result in outcome.results)
        disputed = sorted(outcome.measured, key=lambda one: one.trial.name != DISPUTED)
        verdict = capacity_words.headline(outcome.verdict, disputed, invalid_voters)
        summary = calibration_words.summary(calibrated, verdict)
        summary.warnings += doubts
        return calibrated.fields | {
            "verdict": outcome.verdict,
            "headline": sourced(calibration_words.headline(calibrated), evidence),
            "summary": summary,
            "explanation": [*summary.lines, *calibration_words.explanation(calibrated)],
            "next_step": calibration_words.next_step(evidence, calibrated, outcome.results),
        }
    points = spike_words.setting_point(outcome.spikes) | {"Confidence": _confidence(evidence, outcome)}
    summary = Summary(points={label: text for label, text in points.items() if text}, warnings=doubts)
    return {
        "verdict": outcome.verdict,
        "candidates": [
            Candidate(name=one.trial.name, slo=str(one.trial.slo), slo_met=one.met) for one in judged_of(outcome.spikes)
        ],
        "headline": sourced(_findings(outcome), evidence),
        "summary": summary,
        "explanation": [
            *capacity_words.explanation(outcome.verdict, outcome.measured),
            *spike_words.explanation(outcome.spikes),
            *doubts,
        ],
        "next_step": _next_step(evidence, outcome),
    }


def _confidence(evidence: Evidence, outcome: PlanOutcome) -> str:
    if evidence == "emulated":
        built_in = f" {capacity_words.BY_CONSTRUCTION}." if outcome.verdict else ""
        return f"An emulated run is only a rehearsal, and says nothing about AWS.{built_in}"
    valid = sum(result.valid for result in outcome.results)
    return f"This rests on {plural(valid, 'valid trial')} on one day. AWS may vary from day to day." if valid else ""


def _findings(outcome: PlanOutcome) -> str:
    verdict, results, measured, spikes = outcome
    invalid = [result for result in results if not result.valid]
    if len(invalid) == len(results):
        return f"there is no result, because {'the' if len(results) == 1 else 'every'} trial is invalid"
    invalid_voters = sum(result.votes for result in invalid)
    clauses = [capacity_words.headline(verdict, measured, invalid_voters), spike_words.headline(spikes)]
    if invalid:
        verb = "is" if len(invalid) == 1 else "are"
        clauses.append(f"{len(invalid)} of {plural(len(results), 'trial')} {verb} invalid")
    if doubted := [result.name for result in results if result.grade == "unconfirmed"]:
        whose = "the figures" if len(doubted) == len(results) else f"the figures of {named(doubted)}"
        clauses.append(f"{whose} are unconfirmed")
    return "; ".join(filter(None, clauses))


def _next_step(evidence: Evidence, outcome: PlanOutcome) -> str:
    verdict, results, measured, spikes = outcome
    if invalid := next((result for result in results if not result.valid), None):
        return f'"{invalid.name}" is invalid. {invalid.problems[0].message}'
    candidates = judged_of(spikes)
    all_missed = bool(candidates) and not any(candidate.met for candidate in candidates)
    if evidence == "emulated" and not all_missed:
        return "To learn what AWS does, run the same trials with --aws."
    return capacity_words.next_step(verdict) if measured and not candidates else spike_words.next_step(spikes)
