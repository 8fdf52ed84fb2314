from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from experiment.errors import InputError
from pollerbench.cli.environment import use_account, use_emulator
from pollerbench.cli.options import Assume, AwsProfile, Explain, Json, Region, as_words
from pollerbench.cli.output import answer_console, emit_json, note
from pollerbench.cli.waiting import showing

_TIME = "like 2027-01-05T09:00 (UTC unless it has an offset), or 36h for 36 hours ago"


def audit(
    uuids: Annotated[
        list[str] | None, typer.Argument(metavar="[UUID]...", help="The mappings.  [default: every SQS mapping]")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help=f"The start, {_TIME}.  [default: 14d]")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The end of the period.  [default: now]")
    ] = None,
    slo: Annotated[
        str | None,
        typer.Option(
            "--slo",
            metavar="SLO",
            help='The limit on message age, like "p99 < 30s".  [default: from an alarm, or 1 minute]',
        ),
    ] = None,
    assume: Assume = None,
    measured: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The calibration.toml that `calibrate` wrote."),
    ] = None,
    plans: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write a plan for each mapping, for `check DIR` to judge."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write a page that draws each incident.")
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Rehearse on an emulated account with two example mappings.")
    ] = False,
    profile: AwsProfile = None,
    region: Region = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Find the live mappings that fell behind or cost too much, and say why.

    It only reads. It replays each incident to find the setting that would have prevented it.
    """
    from analysis.audit.report import answer_of
    from experiment.store.files import write_atomically
    from pollerbench.audit import AuditOptions, run_audit
    from pollerbench.cli.terminal import show_answer

    options, progress = AuditOptions(start, end, slo, tuple(assume or ()), measured), [""]
    with showing(lambda: progress[-1]), _account(profile, region, simulate=simulate):
        found = run_audit(uuids or [], options, plans, progress.append)
    given = {"--from": start, "--to": end, "--measured": measured, "--profile": profile, "--region": region}
    pairs = [*given.items(), *(("--assume", one) for one in assume or ())]
    answer = answer_of(found, as_words(pairs))
    if simulate:
        answer = replace(answer, next_step="To audit your own account, leave out --simulate.", commands=())
    show_answer(answer, answer_console(as_json), explain=explain)
    if html:
        from analysis.audit.page import audit_html

        write_atomically(html, audit_html(found, answer))
    if as_json:
        emit_json(found.model_dump(mode="json"))


@contextmanager
def _account(profile: str | None, region: str | None, *, simulate: bool) -> Iterator[None]:
    """Point this process at the user's account, or at an emulator that lasts as long as the context."""
    if not simulate:
        use_account(profile, region)
        note("Connecting to AWS.")
        yield
        return
    if profile or region:
        raise InputError("--profile and --region are for your own account, which --simulate does not read: drop them")
    from emulator.child import Emulator

    with Emulator(["example=1"]) as emulator:
        use_emulator(emulator.wait_for_port())
        yield
