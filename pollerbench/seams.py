"""The three things that carry a run's life cycle: a clock, a cloud and a generator.

A real run plugs in the wall clock, boto3 and Locust's fleet. A simulated one plugs in the emulator's model, where
waiting advances virtual time. The life cycle knows only what is written here.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from experiment.errors import AwsError

if TYPE_CHECKING:
    import polars as pl

    from experiment.plan.plans import Attempt, AwsSettings
    from experiment.plan.profile import Profile
    from experiment.store.folder import Evidence, Resources
    from experiment.store.sending import SendSecond
    from loadgen.accounting.ledger import SendReport
    from loadgen.target import Target

T = TypeVar("T")

NEVER = threading.Event()

CREATE_STACK_S = 10 * 60  # after this, CloudFormation gives up
MAX_BACKUP_CHARS = 200_000  # a schedule's input holds 256 KB
_MAX_SIDE_BY_SIDE = 20


class Interrupted(Exception):
    """The run was told to stop."""


class StackRefused(AwsError):
    """The stack's creation was refused outright, so there is nothing to delete."""


class Task(Generic[T]):
    """A job that a clock runs beside its caller, and what became of it."""

    def __init__(self, clock: Clock, job: Callable[[], T]) -> None:
        self.ended = threading.Event()
        self._clock, self._job = clock, job
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._value = self._job()
        except BaseException as error:
            self._error = error
            if isinstance(error, KeyboardInterrupt):
                raise  # Ctrl-C is meant for the whole simulation, whichever job happened to be running
        finally:
            self.ended.set()

    def wait(self, timeout: float) -> bool:
        """Wait up to `timeout`, and return whether the job has ended."""
        return self.ended.is_set() or self._clock.sleep(timeout, self.ended)

    def result(self) -> T:
        """Wait for the job to end, and return its value or raise its exception."""
        self.wait(math.inf)
        if self._error is not None:
            raise self._error
        return self._value


class Clock(Protocol):
    def now(self) -> float:
        """Epoch seconds on AWS's clock, good to about a second. It keeps counting while a laptop sleeps."""

    def monotonic(self) -> float:
        """For measuring how long something took."""

    def sleep(self, seconds: float, stop: threading.Event = NEVER) -> bool:
        """Sleep, and return whether `stop` was set, which ends the sleep early."""

    def start(self, job: Callable[[], T]) -> Task[T]:
        """Run the job beside the caller. It may wait only through the seams, and never keeps the process alive."""


def tries(clock: Clock, timeout: float, stop: threading.Event = NEVER, *, max_pause: float = 5) -> Iterator[None]:
    """Yields at once, and after each pause until time runs out. Unlike botocore's waiters, this can be interrupted.

    The pause is a fifth of the time waited so far. So a quick change is seen quickly, and a slow one costs few of the
    15 calls a second that Lambda's control plane allows the whole account.
    """
    began = clock.monotonic()
    yield
    # A sleep of under a microsecond might not move a clock that counts in floats.
    while (waited := clock.monotonic() - began) < timeout - 1e-6:
        if clock.sleep(min(max(0.4, waited / 5), max_pause, timeout - waited), stop):
            raise Interrupted
        yield


def wait_until(
    clock: Clock,
    condition: Callable[[], object],
    timeout: float,
    stop: threading.Event = NEVER,
    *,
    max_pause: float = 5,
) -> bool:
    """Whether the condition held in time."""
    return any(condition() for _ in tries(clock, timeout, stop, max_pause=max_pause))


def side_by_side(clock: Clock, job: Callable[[T], None], items: Sequence[T]) -> None:
    """Do the job for each item. All have ended before the first failure is raised."""
    waiting = iter(items)  # shared, so that each item is taken once
    failures: list[Exception] = []

    def work() -> None:
        for item in waiting:
            try:
                job(item)
            except Exception as error:
                failures.append(error)

    for task in [clock.start(work) for _ in range(min(len(items), _MAX_SIDE_BY_SIDE))]:
        task.result()
    if failures:
        raise failures[0]


class Depth(NamedTuple):
    """A queue's messages: approximate, and up to a minute old."""

    waiting: int
    in_flight: int


class Cloud(Protocol):
    """One account in one Region. A failed call raises `AwsError`, and a wait that is stopped raises `Interrupted`."""

    region: str
    evidence: Evidence

    @property
    def account_id(self) -> str: ...

    def unreserved_concurrency(self) -> int: ...

    def others_peak_concurrency(self) -> int | None:
        """The peak concurrency of other functions in the last day, or None if that is unknown."""

    def prepare(self, attempts: Sequence[Attempt], aws: AwsSettings) -> dict[str, str]:
        """Get ready to deploy these attempts. Returns their templates by attempt id, if this cloud uses templates."""

    def create_stack(self, name: str, attempt: Attempt, *, run_id: str, expires_at: float, aws: AwsSettings) -> None:
        """Start creating the stack, without waiting for it. The mapping starts out disabled."""

    def wait_for_stack(self, name: str, stop: threading.Event) -> Resources: ...

    def stack_exists(self, name: str) -> bool: ...

    def delete_stack(self, name: str) -> None:
        """Delete the stack, and return once it is read back as gone."""

    def rehearse_expiry(self, resources: Resources, stop: threading.Event, timeout: float) -> None:
        """Raise an error unless the expiry has the permissions that it needs to delete the mapping."""

    def set_expiry(self, stack: str, at: float, backup: str | None = None) -> None: ...

    def stored_backup(self, stack: str) -> str | None: ...

    def enable_mapping(self, resources: Resources, stop: threading.Event) -> None:
        """Enable the mapping, and return once it is read back as enabled."""

    def mapping_state(self, resources: Resources) -> str | None:
        """The mapping's State, or None once it is deleted."""

    def mapping_modified_at(self, resources: Resources) -> float:
        """The mapping's LastModified: when it was last updated, or its state changed."""

    def read_settings(self, resources: Resources) -> dict[str, Any]:
        """What AWS now holds for each key of `experiment.plan.mapping.asked_settings`."""

    def delete_mappings(self, stack: str, *known_uuids: str) -> None:
        """Delete the stack's mappings, wait until they are gone, and release the function's reserved concurrency."""

    def queue_depth(self, url: str) -> Depth: ...

    def take_dead_letters(self, resources: Resources, keep: Callable[[list[int]], None]) -> None:
        """Empty the dead-letter queue, handing message numbers to `keep` before their messages are deleted."""

    def read_invocations(self, resources: Resources, since: float) -> pl.DataFrame:
        """The `INVOCATIONS` table, from the log lines that were written after `since` and have arrived."""

    def read_metrics(self, resources: Resources, since: float, names: Iterable[str]) -> pl.DataFrame:
        """The `METRICS` table. No row means unknown, never zero."""


class ListedMapping(NamedTuple):
    run_id: str
    stack: str
    uuid: str
    modified_at: float


class ListedStack(NamedTuple):
    run_id: str
    stack: str
    created_at: float


class LastingCloud(Cloud, Protocol):
    """A cloud that outlives the process, so that `resume` and `cleanup` can look for what was left in it."""

    def identify(self) -> None:
        """Learn `account_id`, and set the clock to AWS's. Deleting a mapping needs neither."""

    def find_mappings(self) -> Iterator[ListedMapping]:
        """The mappings of every run, found with calls to Lambda alone."""

    def find_stacks(self) -> Iterator[ListedStack]: ...

    def expires_at(self, stack: str) -> float | None:
        """When the stack expires, or None if it has no expiry now. A runner has one while it runs or holds results."""

    def stop_runner(self, name: str) -> None:
        """Stop the runner's build, and return once it has ended and so can create no more stacks."""


class Fill(Protocol):
    """Sends to one queue as fast as it can. Message numbers continue from 0, and second 0 is when the fill opened."""

    def send(self, count: int, stop: threading.Event, on_progress: Callable[[int], None]) -> SendReport:
        """Send `count` more messages, and return the report of the whole fill so far once each is sent or given up.

        `on_progress` is called with the number sent so far.
        """


class Generator(Protocol):
    """Sends the load. Its calls block, and call back on the caller's thread. Several trials may use it at once."""

    def fill(self, target: Target, *, rate: float = ...) -> AbstractContextManager[Fill]:
        """Open a fill that can keep up with `rate` messages a second. Without `rate`, it is as quick as possible."""

    def play(
        self,
        target: Target,
        profile: Profile,
        stop: threading.Event,
        on_second: Callable[[SendSecond], None] = ...,
        on_start: Callable[[], None] = ...,
    ) -> SendReport:
        """Send the profile on time."""
