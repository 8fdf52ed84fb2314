"""Find and remove what runs left in an account, from the account alone. The mappings go first, through Lambda."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from experiment.store.runner import is_runner, runner_stack
from pollerbench.lifecycle.attempt import describe_failure
from pollerbench.seams import CREATE_STACK_S, Clock, LastingCloud, side_by_side

log = logging.getLogger(__name__)

# A stack with no schedule is still being created, or has failed. A live run removes a failed stack within this time.
_UNSCHEDULED_S = CREATE_STACK_S + 60


@dataclass
class Leftover:
    run_id: str
    stack: str
    expires: str | None = None  # UTC; None if Scheduler did not say
    action: Literal["remove", "removed", "kept", "failed"] = "kept"
    reason: str = ""
    mappings_deleted: bool = False


@dataclass
class _Found:
    leftover: Leftover
    made_at: float
    uuids: list[str] = field(default_factory=list)
    has_stack: bool = False  # CloudFormation listed it, with our tag
    ends_at: float | None = None


class Cleanup:
    """One cleanup. A failed step does not stop the next, and `errors` says why something may have been overlooked."""

    def __init__(self, clock: Clock, cloud: LastingCloud, run_id: str | None, *, dry_run: bool) -> None:
        self._clock, self._cloud, self._run_id, self._dry_run = clock, cloud, run_id, dry_run
        self._found: dict[str, _Found] = {}
        self.errors: list[str] = []

    @property
    def leftovers(self) -> list[Leftover]:
        return [found.leftover for _, found in sorted(self._found.items())]

    def run(self) -> None:
        if not self._run_id:
            self._identify()  # what has expired is judged on AWS's clock
        with self._looking():
            for mapping in self._cloud.find_mappings():
                self._add(mapping.run_id, mapping.stack, mapping.modified_at).uuids.append(mapping.uuid)
        side_by_side(self._clock, self._stop_if_due, list(self._found.values()))
        if self._run_id:
            self._identify()
        listed = self._list_stacks()
        if self._run_id and not self._dry_run and (runner := runner_stack(self._run_id)) in self._found:
            with self._looking():
                self._cloud.stop_runner(runner)
            listed = self._list_stacks()  # the runner may have begun another trial meanwhile
        self._decide()
        due = [found for found in self._found.values() if found.leftover.action == "remove"]
        if not self._dry_run:
            side_by_side(self._clock, self._delete_mappings, due)
            for runners in (False, True):  # runners go last, as their stacks hold the trials' permissions boundary
                turn = [found for found in due if is_runner(found.leftover.stack) == runners]
                side_by_side(self._clock, partial(self._remove, listed=listed), turn)

    def _list_stacks(self) -> bool:
        with self._looking():
            for stack in self._cloud.find_stacks():
                self._add(stack.run_id, stack.stack, stack.created_at).has_stack = True
            return True
        return False

    def _add(self, run_id: str, stack: str, made_at: float) -> _Found:
        found = _Found(Leftover(run_id, stack), made_at)
        return self._found.setdefault(stack, found) if self._run_id in (None, run_id) else found

    def _identify(self) -> None:
        with self._looking():
            self._cloud.identify()

    def _stop_if_due(self, found: _Found) -> None:
        """Delete a stack's mappings if its run was named, or if its own expiry has passed, even while its run lives."""
        if not self._dry_run and (self._run_id or self._expired([found])):
            self._delete_mappings(found)

    def _expired(self, run: list[_Found]) -> bool:
        """Whether all of these stacks have expired. A live run renews each stack's expiry until its teardown."""
        for found in run:
            if found.ends_at is None:
                with _failing(found.leftover):
                    scheduled = self._cloud.expires_at(found.leftover.stack)
                    found.ends_at = scheduled or found.made_at + _UNSCHEDULED_S
        return all(found.ends_at is not None and found.ends_at < self._clock.now() for found in run)

    def _decide(self) -> None:
        for run_id in {leftover.run_id for leftover in self.leftovers}:
            run = [found for found in self._found.values() if found.leftover.run_id == run_id]
            due = self._expired(run) or self._run_id
            ends = [found.ends_at for found in run if found.ends_at is not None]
            for found in run:
                if ends:
                    found.leftover.expires = f"{datetime.fromtimestamp(max(ends), UTC):%Y-%m-%dT%H:%M:%S}"
                if due:
                    found.leftover.action, found.leftover.reason = "remove", ""

    def _delete_mappings(self, found: _Found) -> None:
        if not found.leftover.mappings_deleted:
            with _failing(found.leftover):
                self._cloud.delete_mappings(found.leftover.stack, *found.uuids)
                found.leftover.mappings_deleted = True

    def _remove(self, found: _Found, *, listed: bool) -> None:
        leftover = found.leftover
        if not found.has_stack and not listed:
            leftover.action, leftover.reason = "failed", leftover.reason or "The stacks could not be listed."
            return
        with _failing(leftover):
            if found.has_stack:
                self._cloud.delete_stack(leftover.stack)
            self._cloud.delete_mappings(leftover.stack, *found.uuids)  # a half-made stack may have gained a mapping
            leftover.action, leftover.reason, leftover.mappings_deleted = "removed", "", True

    @contextmanager
    def _looking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("The account could not be searched in full", exc_info=True)
            if (sentence := describe_failure(error).message) not in self.errors:
                self.errors.append(sentence)


@contextmanager
def _failing(leftover: Leftover) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("%s: a call failed", leftover.stack, exc_info=True)
        leftover.action, leftover.reason = "failed", describe_failure(error).message
