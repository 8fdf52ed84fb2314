from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from pollerbench.cli.run_options import RunOptions, with_run_options
from pollerbench.cli.scenario_options import takes_scenario


@takes_scenario
@with_run_options
def prove(
    typed: dict[str, Any],
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RATE|RUN",
            help="Messages a second before and after the peak, or the path of an earlier run to compare with."
            " Repeatable.",
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not stop the winning setting's last trial early.")] = False,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a plan with the proven setting and its trials.")
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Find the smallest MinimumPollers that survives a spike, by running trials.

    It takes the options of `size` and of `run`. The trials run on a local emulator unless you give --aws.
    """
    from pollerbench.cli.backends import starting_backend
    from pollerbench.cli.search_request import keep_proof, read_search

    request, space, scenario = read_search(typed, options, baseline or [], plan, full=full)
    with starting_backend(request) as connect:
        from pollerbench.cli.running import run_request

        raise typer.Exit(run_request(request, connect(), space, then=partial(keep_proof, scenario, plan)))
