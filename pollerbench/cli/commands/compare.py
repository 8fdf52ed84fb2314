from pathlib import Path
from typing import Annotated

import typer

from experiment.errors import InputError, parsed
from experiment.plan.units import parse_fraction
from pollerbench.cli.options import Explain, Json
from pollerbench.cli.output import answer_console, emit_json, note


def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN", help="Run folders or result.json files. The last is judged.")
    ],
    tolerance: Annotated[
        str, typer.Option(metavar="PERCENT", help="Ignore changes smaller than this, or than the noise.")
    ] = "5%",
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with the trend charts.")] = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Find regressions in the last run against earlier ones.

    A regression exits 1.
    """
    from analysis.comparison.answer import compare_runs
    from analysis.comparison.wording import answer_of
    from experiment.store.files import write_atomically
    from pollerbench.cli.terminal import show_answer

    if len(runs) < 2:
        raise InputError("compare needs at least two runs: give the earlier ones first, and the one to judge last")
    comparison = compare_runs(runs, parsed("--tolerance", tolerance, _tolerance))
    if html:
        from analysis.comparison.page import trend_html

        write_atomically(html, trend_html(comparison))
    show_answer(answer_of(comparison), answer_console(as_json), explain=explain)
    if html:
        note(f"\nTrend: {html}")
    if as_json:
        emit_json(comparison.model_dump(mode="json"))
    raise typer.Exit(comparison.exit)


def _tolerance(text: str) -> float:
    fraction = parse_fraction(text)
    if fraction >= 1 and "%" not in text:
        raise InputError(f"{text!r} would mean {fraction:.0%}, and let any drop pass: write {fraction:g}%")
    return fraction
