from typing import Annotated

import typer

from pollerbench.cli.run_options import RunOptions, with_run_options


@with_run_options
def run(
    plan: Annotated[
        str, typer.Argument(help="A TOML file, or one of discrepancy, sweep, spike and backpressure.")
    ] = "discrepancy",
    *,
    options: RunOptions,
) -> None:
    """Run a plan's trials: deploy, send load, measure, clean up and report.

    The trials run on a local emulator unless you give --aws. The default plan tests AWS's formula for a poller.
    """
    from pollerbench.cli.backends import starting_backend
    from pollerbench.cli.request import Request

    request = Request.of(plan, options)
    with starting_backend(request) as connect:
        from pollerbench.cli.running import run_request

        raise typer.Exit(run_request(request, connect()))
