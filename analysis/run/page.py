"""`report.html`."""

import shlex
from typing import Any

import polars as pl

from analysis.calibration import report as calibration
from analysis.capacity import report as capacity
from analysis.reports.page import render
from analysis.reports.timeline import TimelineView, seconds_per_pair
from analysis.result import TrialResult
from analysis.run import report as run
from analysis.run.findings import Findings
from analysis.search.report import SearchView
from experiment import limits
from experiment.plan.plans import plan_text
from experiment.plan.trial import Trial

# A replayed CSV can make a plan of megabytes, which the page leaves to plan.toml.
_MAX_STEPS_SHOWN = 3_000


def run_html(findings: Findings, recipe: run.Recipe, search: SearchView | None = None) -> str:
    result, timelines, calibrated = findings.result, findings.timelines, findings.calibrated
    pairs = run.pairs_of(result, recipe.plan)
    kinds = run.pairs_by_kind(pairs)
    capacities = kinds.get("capacity", [])
    details = capacity.detail_tables([found for _, found in capacities]) if capacities else []
    steps = sum(trial.step_count for trial in recipe.plan.trials)
    overviews = [] if search else [run.KINDS[kind].overview_charts(group) for kind, group in kinds.items()]
    if calibrated:
        overviews = [capacity.overview_charts(capacities)]
        results = [found for _, found in capacities]
        details = capacity.answer_tables(results) + capacity.working_tables(results) + details
    return render(
        "run.html",
        evidence=result.evidence,
        result=result,
        backgrounds=run.backgrounds(result, recipe.plan),
        search=search,
        answer=run.answer_of(result, search.deploy if search else None),
        calibration_charts=calibration.charts(calibrated) if calibrated else [],
        overviews=overviews,
        tables=details,
        curves=[] if calibrated else capacity.curve_charts(capacities),
        sections=[_section(trial, found, timelines[found.id], len(pairs)) for trial, found in pairs],
        costs=run.cost_table(result),
        prices_as_of=limits.AS_OF,
        recipe=recipe,
        command=shlex.join(["pollerbench", *recipe.command]),
        plan=plan_text(recipe.plan) if steps <= _MAX_STEPS_SHOWN else None,
    )


def _section(trial: Trial, result: TrialResult, seconds: pl.DataFrame, trials: int) -> dict[str, Any]:
    kind, span = run.KINDS[result.kind], seconds_per_pair(seconds, trials)
    timeline = TimelineView(result, seconds, span, trial.time_origin)
    charts = [] if seconds.is_empty() else kind.timeline_charts(trial, result, timeline)
    drawn = [chart for chart in charts if chart.traces]
    return {
        "trial": result,
        "about": kind.description(trial),
        "facts": run.facts(result),
        "charts": drawn,
        "span": span,
    }
