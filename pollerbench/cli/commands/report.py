from pathlib import Path
from typing import Annotated

import typer

from pollerbench.cli.options import Explain, Json
from pollerbench.cli.output import answer_console, emit_json, note


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, like runs/<run id>.")],
    redact: Annotated[
        bool, typer.Option("--redact", help="Leave out account ids, ARNs, URLs, hosts, the AWS profile and paths.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write the reports here, not into the run folder.")
    ] = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Show a run's answer and write its reports again, offline."""
    from experiment.errors import InputError
    from experiment.store.folder import RunFolder
    from experiment.store.runner import is_unfetched

    if is_unfetched(run):
        raise InputError(f"The results of {run} are still on its runner: `pollerbench resume` fetches them")
    folder = RunFolder.open(run)
    out = out or run
    if (out / "run.json").exists() and not out.samefile(run):
        raise InputError(f"--out: {out} holds another run, whose reports would be lost; give a new folder")

    from analysis.run.files import REPORTS, write_reports
    from analysis.run.findings import analyse
    from analysis.run.report import answer_of
    from experiment.calibration import FILE_NAME
    from pollerbench.cli.terminal import show_answer

    result = write_reports(folder, analyse(folder), redact=redact, out=out)
    show_answer(answer_of(result), answer_console(as_json), explain=explain)
    note(f"Report: {out / 'report.html'}")
    if redact:
        note(f"Safe to share, in {out}: {', '.join([*REPORTS, *([FILE_NAME] if result.calibrated else [])])}.")
        note(f"Not redacted, so keep them to yourself: run.json, plan.toml, run.log, templates/ and trials/ in {run}.")
    if as_json:
        emit_json(result.model_dump(mode="json"))
    raise typer.Exit(result.exit)
