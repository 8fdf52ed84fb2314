"""The end of `run` and `resume`: the findings, the reports, and what is left in the account."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from analysis.result import Result
from analysis.run.files import write_reports
from analysis.run.findings import analyse
from analysis.run.report import answer_of
from experiment.calibration import FILE_NAME
from experiment.errors import Exit, StillBillingError, gravest
from experiment.store.folder import RunFolder, RunRecord
from experiment.store.runner import FOLDER_DAYS, MARKER, is_unfetched
from pollerbench.cli.output import answer_console, note
from pollerbench.cli.streams import streams
from pollerbench.cli.terminal import show_answer
from pollerbench.lifecycle.attempt import describe_failure

log = logging.getLogger(__name__)


def conclude(
    folder: RunFolder, errors: dict[str, Exit], *, interrupted: bool, profile: str | None, as_json: bool, explain: bool
) -> tuple[Result, Exit]:
    """Write the reports and show the answer. What may still be billing is said last, even if the findings fail."""
    streams.answer_is_kept = True
    with billing_comes_first(folder.path, folder.record, profile):
        try:
            findings = analyse(folder)
            try:
                folder.save()
                write_reports(folder, findings)
                where = f"Report: {folder.path / 'report.html'}"
                where += f"\nCalibration: {folder.path / FILE_NAME}" if findings.result.calibrated else ""
            except OSError as error:
                log.warning("The reports were not written", exc_info=True)
                errors = errors | {describe_failure(error).message: Exit.AWS_FAILED}
                where = "No report was written."
            show_result(findings.result, folder.path, as_json=as_json, explain=explain)
            note(where)
        finally:
            for sentence in errors:
                note(f"pollerbench: {sentence}")
    message, left = _leftovers(folder.path, folder.record, profile)
    if message:
        note(f"pollerbench: {message}")
    codes = [_exit_of(findings.result, errors), Exit.INTERRUPTED if interrupted else Exit.PASSED, left]
    return findings.result, gravest(codes)


def show_result(result: Result, path: Path, *, as_json: bool, explain: bool) -> None:
    """The hint names `report`, so that nobody pays for a second run to see the working of the first."""
    hint = f"To see the working: {shlex.join(['pollerbench', 'report', str(path), '--explain'])}"
    show_answer(answer_of(result), answer_console(as_json), explain=explain, hint=hint)


@contextmanager
def billing_comes_first(path: Path, record: RunRecord, profile: str | None) -> Iterator[None]:
    """Whatever fails inside, what the run has left is said, and an unconfirmed mapping decides the exit code."""
    try:
        yield
    except StillBillingError:
        raise
    except BaseException as error:
        message, left = _leftovers(path, record, profile)
        if left == Exit.STILL_BILLING:
            log.warning("Failed while a mapping may still be billing", exc_info=True)
            cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else describe_failure(error).message
            raise StillBillingError(f"{cause}\n{message}") from error
        if message:
            note(f"pollerbench: {message}")
        raise


def abandon(path: Path, record: RunRecord, profile: str | None) -> tuple[str, Exit]:
    """What to say, and the exit code, at a second signal."""
    message, code = _leftovers(path, record, profile)
    return f"pollerbench: {message or 'Nothing is left in any account.'}", gravest([code, Exit.INTERRUPTED])


def _leftovers(path: Path, record: RunRecord, profile: str | None) -> tuple[str, Exit]:
    """What the run has left in the account, and the commands that finish it."""
    if (record.local or not record.unfinished) and not (path / MARKER).exists():
        return "", Exit.PASSED
    who = ["--profile", profile] if profile else []
    resume = shlex.join(["pollerbench", "resume", str(path), *who])
    cleanup = shlex.join(["pollerbench", "cleanup", "--run", record.run_id, "--region", record.region, *who])
    commands = f"\n  To finish collecting, and then clean up:  {resume}\n  To clean up only:  {cleanup}"
    if is_unfetched(path):
        going = "The runner may still be at work, and billing, until the run ends or its build times out."
        return f"{going} It keeps its results for {FOLDER_DAYS} days.{commands}", Exit.STILL_BILLING
    if record.may_be_billing:
        return f"Mappings may still be billing, until their expiry deletes them.{commands}", Exit.STILL_BILLING
    return (
        f"The mappings are deleted, so no poller is billing. The rest of the stacks is not known to be gone.{commands}",
        Exit.PASSED,
    )


def _exit_of(result: Result, errors: dict[str, Exit]) -> Exit:
    """A search that came to an answer has made up for whatever made one of its trials invalid."""
    if result.search and result.exit != Exit.INVALID:
        made_up_for = {problem.message for trial in result.trials for problem in trial.problems}
        errors = {sentence: code for sentence, code in errors.items() if sentence not in made_up_for}
    return gravest([*errors.values(), result.exit])
