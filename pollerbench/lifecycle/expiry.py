"""Each stack's expiry: a schedule that deletes the mapping, and so ends its bill, unless the run keeps postponing it.

If the end of a load cannot be saved to disk, it is stored in the schedule's input, where `resume` finds it.
"""

import base64
import logging
import threading
import zlib
from typing import Any

from pydantic import BaseModel

from experiment.errors import AwsError
from experiment.store.folder import AttemptRecord
from experiment.store.sending import SendSecond
from pollerbench.lifecycle.context import RunningAttempt
from pollerbench.lifecycle.loads import Load
from pollerbench.seams import MAX_BACKUP_CHARS

log = logging.getLogger(__name__)

_MAX_PAUSE_S = 120
# Longer than the timeout of a stack's creation, of a mapping's transition, or of all waits while a mapping is enabled.
_WAITS_S = 15 * 60


class Expiry:
    """Keeps the expiry `expiry_s` ahead, but never past the attempt's deadline, even if this process is stuck."""

    def __init__(self, load: Load[Any], expiry_s: float) -> None:
        self._load, self._attempt, self._expiry_s = load, load.attempt, expiry_s
        self._released = threading.Event()

    def next_time(self) -> float:
        return min(self._attempt.clock.now() + self._expiry_s, self._deadline())

    def hold(self) -> None:
        """Renew now, and then in the background. Only the first renewal must work: a later one gets two more tries."""
        self.renew()
        self._attempt.clock.start(self._keep_renewing)

    def release(self) -> None:
        self._released.set()

    def renew(self, backup: str | None = None) -> None:
        attempt, at = self._attempt, self.next_time()
        left = at - attempt.clock.now()
        if left <= 0:
            raise AwsError("The trial is past its deadline, so its mapping will now be deleted.")
        attempt.cloud.set_expiry(attempt.record.stack, at, backup)
        log.debug("%s expires in %.0f s", attempt.record.stack, left)

    def back_up(self) -> None:
        """Store the attempt's record and per-second sends in the expiry.

        Hours of sends do not fit, and are left out. Their totals are in the record, and their table stays as last
        saved.
        """
        record = self._attempt.record
        whole = _Backup(record=record, sends=self._attempt.sends).packed()
        self.renew(whole if len(whole) <= MAX_BACKUP_CHARS else _Backup(record=record).packed())

    def _deadline(self) -> float:
        """The latest allowed expiry, counted from the mapping's enabling, or before that from the fill's progress."""
        record, trial = self._attempt.record, self._attempt.trial
        if record.deleted_at is not None:  # nothing bills now, and the expiry only stops `cleanup` deleting the logs
            return record.deleted_at + trial.max_invocation_s + trial.init + self._attempt.run.wait_s + _WAITS_S
        return (record.enabled_at or self._load.uploaded_at or record.created_at or 0) + trial.load_s + _WAITS_S

    def _keep_renewing(self) -> None:
        attempt, stack = self._attempt, self._attempt.record.stack
        # The deadline can be nearer than `expiry_s`, and can move.
        while not attempt.clock.sleep(min(self._expiry_s / 4, _MAX_PAUSE_S), self._released):
            try:
                self.renew()
            except Exception as error:
                if not self._released.is_set():
                    log.warning("The expiry of %s was not renewed", stack, exc_info=True)
                    cause = error if isinstance(error, AwsError) else "See run.log."
                    attempt.run.progress.warn(f"The expiry of {stack} was not renewed, and may end its trial. {cause}")


class _Backup(BaseModel):
    record: AttemptRecord
    sends: list[SendSecond] = []

    def packed(self) -> str:
        return base64.b64encode(zlib.compress(self.model_dump_json().encode())).decode()


def restore_backup(attempt: RunningAttempt) -> None:
    if packed := attempt.cloud.stored_backup(attempt.record.stack):
        backup = _Backup.model_validate_json(zlib.decompress(base64.b64decode(packed)))
        for name, value in backup.record:
            if value is not None or name == "failure":  # this `resume` may know more, such as when the mapping went
                setattr(attempt.record, name, value)
        attempt.sends = backup.sends
