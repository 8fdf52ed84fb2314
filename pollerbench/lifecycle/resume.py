"""Pick up a run that was cut off, from its folder and what is left in the account."""

import logging
from pathlib import Path

from experiment.errors import Exit, InputError, StillBillingError
from experiment.problem import Code, Problem
from experiment.store.folder import AttemptRecord, RunRecord, read_record
from pollerbench.lifecycle.attempt import CUT_OFF, delete_mapping, describe_failure, finish_attempt, recording_failure
from pollerbench.lifecycle.context import Run, RunningAttempt
from pollerbench.lifecycle.expiry import restore_backup
from pollerbench.seams import Clock, Cloud, LastingCloud, side_by_side

log = logging.getLogger(__name__)

_REMOVED = Problem(Code.LOGS_LOST, "Its stack was removed before its logs were all collected. Run it again.")


def require_record(path: Path) -> RunRecord:
    try:
        return read_record(path)
    except (InputError, OSError) as error:
        if not any((path / name).exists() for name in ("run.json", "trials")):
            raise
        raise StillBillingError(
            f"{error}\nWithout it, this run's mappings cannot be found, and may still be billing. `pollerbench cleanup`"
            " needs no run folder: it lists the runs in the account, and `--run ID` removes one."
        ) from error


def stop_billing(clock: Clock, cloud: LastingCloud, record: RunRecord, errors: dict[str, Exit]) -> None:
    """Delete the run's mappings before any other call.

    The deletions are recorded only once the account is confirmed, since in another account they would find nothing.
    """
    trials = record.may_be_billing if (cloud.evidence, cloud.region) == (record.evidence, record.region) else []
    copies = [trial.model_copy() for trial in trials]

    def delete(trial: AttemptRecord) -> None:
        try:
            delete_mapping(clock, cloud, trial)
        except Exception as error:
            log.warning("%s: its mapping is not known to be gone", trial.name, exc_info=True)
            errors[describe_failure(error).message] = Exit.AWS_FAILED

    side_by_side(clock, delete, copies)
    cloud.identify()
    _require_same_account(record, cloud)
    for trial, copy in zip(trials, copies, strict=True):
        trial.deleted_at = clock.now() if copy.deleted_at else None


def _require_same_account(record: RunRecord, cloud: Cloud) -> None:
    ran, now = (record.evidence, record.account, record.region), (cloud.evidence, cloud.account_id, cloud.region)
    if ran != now:
        raise InputError(
            "The run was in {} account {} in {}, but your settings lead to {} account {} in {}:".format(*ran, *now)
            + " use the profile and endpoint that it was run with."
        )


def _mark_cut_off(record: AttemptRecord) -> None:
    if record.stopped_at is None and record.failure is None:
        record.failure = CUT_OFF


def _give_up_collecting(record: AttemptRecord) -> None:
    """Mark a trial whose stack is gone as collected, and as failed if its logs were still to be read."""
    if not record.collected and record.enabled_at is not None:
        record.failure = record.failure or _REMOVED
    record.collected = True


def close_local(record: RunRecord) -> None:
    """Mark a local run's trials as done. Its emulator ended with it, so there is nothing to collect or delete."""
    for trial in record.trials:
        _mark_cut_off(trial)
        _give_up_collecting(trial)
        trial.phase = "done"


def resume_run(run: Run) -> None:
    side_by_side(run.clock, _resume_attempt, [attempt for attempt in run.attempts() if attempt.record.phase != "done"])


def _resume_attempt(attempt: RunningAttempt) -> None:
    """Finish one attempt. If AWS cannot say what is left of it, everything stays for another `resume`."""
    record = attempt.record
    with recording_failure(attempt):
        if record.enabled_at is not None and not record.collected:
            restore_backup(attempt)
        _mark_cut_off(record)
        if record.phase != "planned" and not attempt.cloud.stack_exists(record.stack):
            _give_up_collecting(record)
        finish_attempt(attempt)
