"""The options of a command that runs trials, as typed."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from experiment import defaults
from experiment.plan.units import format_duration
from experiment.store.sending import ClientName
from pollerbench.cli.options import AwsProfile, Explain, Json, Region, Wait, gathering


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    aws: Annotated[bool, typer.Option("--aws", help="Run in your AWS account, and not on the emulator.")] = False
    in_region: Annotated[
        bool, typer.Option("--in-region", help="With --aws, run from a CodeBuild host in the Region.")
    ] = False
    on_runner: Annotated[bool, typer.Option("--on-runner", hidden=True)] = False  # the plan is a shipped run folder's
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Run the emulator on a virtual clock, so that minutes take seconds.")
    ] = False
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the results.  [default: runs/<run id>]")
    ] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the run, and write its templates.")] = False
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before spending.")] = False
    max_cost: Annotated[
        str | None,
        typer.Option(
            metavar="USD", help=f"Refuse a run that could cost more.  [default: {defaults.MAX_COST_USD} with --aws]"
        ),
    ] = None
    max_share: Annotated[
        str, typer.Option(metavar="SHARE", help="The most that a run may take of the account's free concurrency.")
    ] = str(defaults.MAX_SHARE)
    expiry: Annotated[
        str, typer.Option(metavar="TIME", help="If this process dies, AWS deletes the mappings within this time.")
    ] = format_duration(defaults.EXPIRY_S)
    wait: Wait = None
    baseline: Annotated[
        list[Path] | None, typer.Option(metavar="RUN", help="Compare with this earlier run. Repeat for a history.")
    ] = None
    emulate: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Set up the emulator: slots=1, or a calibration.toml. Repeatable."),
    ] = None
    client: Annotated[
        ClientName | None,
        typer.Option(help="What sends the messages.  [default: aioboto3 for light loads, native for heavy ones]"),
    ] = None
    workers: Annotated[
        int | None, typer.Option(min=0, max=64, metavar="N", help="Locust workers on this host.  [default: as needed]")
    ] = None
    remote_workers: Annotated[
        int,
        typer.Option(min=0, max=256, metavar="N", help="Wait for this many `pollerbench worker` processes to join."),
    ] = 0
    bind: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="Where the Locust master listens.  [default: loopback]")
    ] = None
    web_ui: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="Serve Locust's web UI on this port of 127.0.0.1."),
    ] = None
    profile: AwsProfile = None
    region: Region = None
    explain: Explain = False
    as_json: Json = False


with_run_options = gathering("options", RunOptions, inspect.signature(RunOptions).parameters.values())
