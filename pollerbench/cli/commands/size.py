from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from experiment.errors import Exit
from pollerbench.cli.options import Explain, Json
from pollerbench.cli.output import answer_console, emit_json
from pollerbench.cli.scenario_options import live_mapping_of, takes_scenario
from pollerbench.cli.waiting import showing

Show = Literal["cli", "cdk", "cloudformation", "terraform", "all"]


@takes_scenario
def size(
    typed: dict[str, Any],
    show: Annotated[Show | None, typer.Option(help="Print the setting and its alarms as code.")] = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a plan for `prove` and `check`.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page that plots cost against message age.")
    ] = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Recommend the cheapest setting that meets an SLO, from a simulation.

    It deploys nothing. Describe the workload with the options, with a plan, or with --mapping.
    """
    live, tried = live_mapping_of(typed), list[None]()
    with showing(lambda: f"Searching for the cheapest setting. Settings simulated so far: {len(tried)}."):
        from analysis.sizing.answer import answer
        from analysis.sizing.inputs.scenario import read_scenario
        from analysis.sizing.report import terminal_answer
        from experiment.store.files import write_atomically
        from pollerbench.cli.terminal import show_answer

        scenario, whole = read_scenario(typed, live), as_json or bool(html)
        sizing = answer(
            scenario, live, plan, working=whole or explain, every_minimum=whole, on_try=lambda: tried.append(None)
        )
    if html:
        from analysis.sizing.page import sizing_html

        write_atomically(html, sizing_html(sizing))
    code = ", or --show cdk for code" if sizing.snippets and not show else ""
    hint = f"Add --explain for details and alternatives{code}."
    shown = terminal_answer(sizing, show, is_scheduled=bool(scenario.peaks_at))
    show_answer(shown, answer_console(as_json), explain=explain, hint=hint)
    if as_json:
        emit_json(sizing.model_dump(mode="json"))
    raise typer.Exit(Exit.PASSED if sizing.recommended else Exit.MISSED)
