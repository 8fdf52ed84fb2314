"""One attempt from deploy to teardown. Whatever goes wrong, its mapping is deleted first."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from experiment.errors import Exit, UserError, own_fault
from experiment.plan.plans import Attempt
from experiment.problem import Code, Problem
from experiment.store.folder import AttemptRecord
from pollerbench.lifecycle.collect import collect
from pollerbench.lifecycle.context import InvalidTrial, Run, RunningAttempt
from pollerbench.lifecycle.expiry import Expiry
from pollerbench.lifecycle.loads import Load
from pollerbench.seams import Clock, Cloud, Interrupted, StackRefused

log = logging.getLogger(__name__)

_SAVE_FIRST_S = 5  # how long the disk may delay the deletion of a mapping

CUT_OFF = Problem(Code.INTERRUPTED, "The run was cut off before this trial's load had ended. Run it again.")


def run_attempt(run: Run, planned: Attempt, load_of: Callable[[RunningAttempt], Load[Any]], expiry_s: float) -> None:
    record = next(record for record in run.folder.record.trials if record.id == planned.id)
    attempt = RunningAttempt(run, planned.trial, record)
    load = load_of(attempt)
    expiry = Expiry(load, expiry_s)
    try:
        with recording_failure(attempt, invalidates=True):
            _deploy(attempt, planned, expiry)
            expiry.hold()
            run.cloud.rehearse_expiry(attempt.resources, run.stop, attempt.timeouts.new_role_s)
            load.run()
        record.stopped_at = run.clock.now()
        saved = False
        with recording_failure(attempt):  # save now, so that a complete load survives a crash in the next minute
            saved = attempt.try_save(_SAVE_FIRST_S)
        if record.phase != "planned":
            with recording_failure(attempt):
                attempt.say("deleting the mapping")
                delete_mapping(run.clock, run.cloud, record)
        if not saved and record.enabled_at is not None:
            with recording_failure(attempt):
                expiry.back_up()
        finish_attempt(attempt, expiry.release)
    finally:
        expiry.release()


def _deploy(attempt: RunningAttempt, planned: Attempt, expiry: Expiry) -> None:
    record, run = attempt.record, attempt.run
    if run.stop.is_set():
        raise Interrupted
    record.created_at = run.clock.now()
    attempt.enter("deploy")
    try:
        run.cloud.create_stack(
            record.stack,
            planned,
            run_id=run.folder.record.run_id,
            expires_at=expiry.next_time(),
            aws=run.folder.plan.aws,
        )
    except StackRefused:
        record.phase = "planned"
        raise
    record.resources = run.cloud.wait_for_stack(record.stack, run.stop)
    attempt.save()


def delete_mapping(clock: Clock, cloud: Cloud, record: AttemptRecord) -> None:
    """Delete the attempt's mapping. This calls only Lambda, so it works when other services do not."""
    cloud.delete_mappings(record.stack, *([record.resources.mapping] if record.resources else []))
    # While CloudFormation is still creating, a mapping may yet appear: only the stack's end rules that out.
    record.deleted_at = clock.now() if record.resources else None
    log.info("%s: no mapping is left", record.name)


def finish_attempt(attempt: RunningAttempt, release_expiry: Callable[[], None] = lambda: None) -> None:
    """Collect the results, then delete the stack. The stack stays while it holds data that the run folder lacks."""
    record = attempt.record
    if record.phase == "planned":
        record.collected = True
        attempt.enter("done", "not deployed")
        return
    clear = record.enabled_at is None
    record.collected |= clear
    if not clear and record.deleted_at is not None:
        with recording_failure(attempt):
            if not record.collected:
                attempt.enter("collect")
                collect(attempt)
            attempt.save()
            clear = record.collected
    if clear:
        release_expiry()
        with recording_failure(attempt, code=Exit.STILL_BILLING):
            _tear_down(attempt)
    else:
        attempt.say("its stack is kept for `pollerbench resume`")


def _tear_down(attempt: RunningAttempt) -> None:
    attempt.enter("teardown")
    attempt.cloud.delete_stack(attempt.record.stack)
    if attempt.record.deleted_at is None:
        attempt.cloud.delete_mappings(attempt.record.stack)
        attempt.record.deleted_at = attempt.clock.now()
    attempt.enter("done")


@contextmanager
def recording_failure(
    attempt: RunningAttempt, *, invalidates: bool = False, code: Exit = Exit.AWS_FAILED
) -> Iterator[None]:
    """Record any failure instead of raising it, so that the next step always runs.

    `invalidates` is for the steps up to the load's end: only a failure in those makes the trial invalid.
    """
    problem = None
    try:
        yield
    except Interrupted:
        problem = CUT_OFF
    except InvalidTrial as invalid:
        problem = invalid.problem
    except BaseException as error:  # even a library's panic or exit; signals never raise on a trial's thread
        log.error("%s: failed in phase %s", attempt.record.name, attempt.record.phase, exc_info=True)
        problem = describe_failure(error)
        attempt.run.errors[problem.message] = code
    if invalidates:
        attempt.record.failure = problem
        log.info("%s: the load ended: %s", attempt.record.name, problem.message if problem else "nothing cut it short")


def describe_failure(error: BaseException) -> Problem:
    if isinstance(error, UserError):
        return Problem(Code.AWS_FAILED, str(error))
    if isinstance(error, OSError) and error.filename:
        return Problem(Code.DISK_FAILED, f"The run folder could not be written ({error.strerror}): make room for it.")
    return Problem(Code.INTERNAL_ERROR, own_fault(error))
