"""The reports that programs read: `trials.csv`, `timeline.csv` and `junit.xml`."""

import csv
import io
import re
from functools import reduce
from typing import Any

import polars as pl
from junitparser import Error, Failure, TestCase, TestSuite

from analysis.reports.junit import junit_document
from analysis.reports.wording import evidence_line, printable
from analysis.result import Result, TrialResult
from analysis.run.report import KINDS
from analysis.spike.wording import slo_words
from experiment.errors import Exit
from experiment.problem import Problem

_SETTINGS = (
    *("size", "duration", "per_message", "batch", "batch_window", "memory", "groups", "pollers"),
    *("min_pollers", "max_pollers", "max_concurrency", "reserved_concurrency", "slo"),
)
_LAST_SETTINGS = ("record_failures", "errors", "hot_groups", "backlog", "slowdown")  # last, so no column moves
# Each column's place in a trial of `result.json`.
_COLUMNS = {
    "trial": "id",
    **{key: key for key in ("name", "kind", "valid")},
    **{key: f"settings.{key}" for key in _SETTINGS},
    "eps_per_poller": "eps_per_poller.value",
    "eps_low": "eps_per_poller.low",
    "eps_high": "eps_per_poller.high",
    **{f"predicted_{key}": f"predicted.{key}" for key in ("formula", "example", "limits")},
    **{key: key for key in ("binding_limit", "concurrency_per_poller", "batch_fill", "cycle_s")},
    **{f"age_{key}_s": f"age_s.{key}" for key in ("p50", "p99", "max")},
    **{key: key for key in ("slo_met", "over_slo", "peak_backlog", "recovery_s")},
    **{key: f"messages.{key}" for key in ("sent", "processed", "duplicated", "dead_lettered", "missing")},
    **{key: key for key in ("throttles", "peak_concurrency", "cold_starts")},
    "cost_usd": "cost_usd.total",
}
# Where a spreadsheet would start a formula. In much of the world it splits cells at semicolons.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')


def trials_csv(result: Result) -> str:
    """One row to a trial."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["evidence", "run_id", *_COLUMNS, "problems", "grade", "doubts", *_LAST_SETTINGS])
    for trial in result.trials:
        document = trial.model_dump()
        values = [_at(document, path) for path in _COLUMNS.values()]
        grade = [_codes(trial.problems), trial.grade, _codes(trial.doubts)]
        last = [trial.settings.get(key) for key in _LAST_SETTINGS]
        writer.writerow(map(_cell, [result.evidence, result.run_id, *values, *grade, *last]))
    return buffer.getvalue()


def timeline_csv(result: Result, timelines: dict[str, pl.DataFrame]) -> bytes:
    """One row to a second of a trial."""
    frames = [
        timelines[trial.id].select(
            pl.lit(result.evidence).alias("evidence"),
            pl.lit(trial.id).alias("trial"),
            pl.all(),
            grade=pl.lit(trial.grade),
            doubts=pl.lit(_codes(trial.doubts) or None, pl.String),
        )
        for trial in result.trials
    ]
    buffer = io.BytesIO()
    pl.concat(frames, how="diagonal_relaxed").write_csv(buffer, float_precision=3)
    return buffer.getvalue()


def junit_xml(result: Result) -> bytes:
    """One test case to a trial. A missed SLO is a failure, and an invalid trial an error."""
    # CI systems show cases apart from their suite, so each names its evidence too.
    title = f"{result.evidence}.pollerbench"
    suite = TestSuite(title)
    suite.timestamp = result.started
    for key in ("evidence", "run_id", "verdict", "headline", "region"):
        if value := getattr(result, key):
            suite.add_property(key, printable(value))
    if result.search:
        suite.add_testcase(_search_case(result, f"{title}.search"))
    else:
        suite.add_testcases([_case(result, trial, f"{title}.{trial.kind}") for trial in result.trials])
    return junit_document(suite)


def _search_case(result: Result, group: str) -> TestCase:
    """A search's trials miss on purpose, so it is one case."""
    case = TestCase("a setting meets the SLO", classname=group)
    if result.search and result.exit != Exit.PASSED:
        kind = Failure if result.exit == Exit.MISSED else Error
        case.result = [kind(printable(result.headline), result.search.ending)]
    case.system_out = "\n".join(map(printable, [evidence_line(result.evidence), result.headline, *result.explanation]))
    return case


def _case(result: Result, trial: TrialResult, group: str) -> TestCase:
    case = TestCase(printable(trial.name), classname=group)
    if not trial.valid:
        codes = ", ".join(problem.code for problem in trial.problems)
        case.result = [Error(printable(" ".join(problem.message for problem in trial.problems)), codes)]
    elif trial.slo_met is False:
        case.result = [Failure(f"missed the SLO of {trial.slo}: {slo_words(trial)}", "slo_missed")]
    tables = [*KINDS[trial.kind].answer_tables([trial]), *KINDS[trial.kind].working_tables([trial])]
    figures = [
        f"{column}: {cell}"
        for table in filter(None, tables)
        for column, cell in zip(table.columns[1:], table.rows[0][1:], strict=True)
    ]
    grade = [
        f"Grade: {trial.grade if trial.valid else 'invalid'}",
        *(printable(doubt.message) for doubt in trial.doubts),
    ]
    case.system_out = "\n".join([evidence_line(result.evidence), *figures, *grade])
    return case


def _codes(problems: list[Problem]) -> str:
    return " ".join(problem.code for problem in problems)


def _at(document: Any, path: str) -> Any:
    return reduce(lambda part, key: (part or {}).get(key), path.split("."), document)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub("'", printable(value)) if isinstance(value, str) else value
