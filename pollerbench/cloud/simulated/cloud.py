"""A simulated account, in which each stack is a few objects of the emulator's model."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from cdk_app import consumer
from emulator.model.function import Function
from emulator.model.logs import LogGroup
from emulator.model.mapping import Config, Mapping
from emulator.model.queue import Queue
from emulator.model.sandbox import FunctionCode
from emulator.model.world import Process, World
from experiment import limits
from experiment.body import number_of
from experiment.plan.mapping import FUNCTION_SUFFIX, asked_settings
from experiment.plan.plans import Attempt, AwsSettings
from experiment.store import tables
from experiment.store.folder import Evidence, Resources
from experiment.store.log_line import merged, parse_lines
from pollerbench.seams import Clock, Depth, Interrupted

ACCOUNT_ID = "123456789012"
REGION = "us-east-1"
DEPLOY_S = 1.0
TRANSITION_S = 0.3  # for a mapping to be enabled or deleted
_MAX_LOG_LINES = 20_000  # held as text, which takes more memory than the table
_LOG_CHECK_S = 5.0


class _Stack:
    """A simulated stack.

    Its parts are named after the attempt and not the stack: a name seeds a part's random draws, and the stack's name
    holds the run id, which differs each time.
    """

    def __init__(self, world: World, name: str, attempt: Attempt) -> None:
        trial = attempt.trial
        self.settings = asked = asked_settings(trial, attempt.guard_concurrency)
        self.resources = _resources(name, attempt)
        self.source = Queue(world, attempt.id, fifo=trial.fifo)
        self.dead_letters = Queue(world, f"{attempt.id}-dead", fifo=trial.fifo)
        self.source.visibility_timeout = asked["VisibilityTimeout"]
        self.source.delay = asked["DelaySeconds"]
        self.source.redrive = (self.dead_letters, asked["maxReceiveCount"])
        code = FunctionCode(attempt.id, consumer.SOURCE.read_text(encoding="utf-8"), consumer.variables(trial))
        self.function = Function(world, code, asked["Timeout"], LogGroup(world, attempt.id))
        self.function.reserve(asked["ReservedConcurrentExecutions"])
        config = Config(
            trial.batch,
            trial.batch_window_s,
            trial.poller_range,
            trial.max_concurrency,
            partial_batch=trial.partial_batch,
        )
        self.mapping = Mapping(world, attempt.id, self.source, self.function, config)
        self.state: str | None = "Disabled"
        self.modified_at = world.now
        self.expires_at = 0.0
        self.backup: str | None = None
        self._invocations = tables.INVOCATIONS.schema.to_frame()
        world.process(self._limit_log_text())

    def delete_mapping(self) -> None:
        self.mapping.stop(deleted=True)
        self.function.reserve(None)
        self.state = None

    def delete(self) -> None:
        """Free the log now. The model's objects refer to each other, so garbage collection would come much later."""
        self.delete_mapping()
        self.source.deleted = self.dead_letters.deleted = True
        self._invocations = self._invocations.clear()

    def parse_logs(self) -> pl.DataFrame:
        """Each line is parsed once, when it has arrived, and its text is then dropped."""
        logs = self.function.logs
        if arrived := len(logs.readable(0, math.inf)):
            found = parse_lines(message for _, _, message in logs.events[:arrived])
            self._invocations = merged(self._invocations, found)
            del logs.events[:arrived]
        return self._invocations

    def _limit_log_text(self) -> Process[None]:
        while self.state:
            yield _LOG_CHECK_S
            if len(self.function.logs.events) > _MAX_LOG_LINES:
                self.parse_logs()


class SimulatedCloud:
    account_id = ACCOUNT_ID
    region = REGION
    evidence: Evidence = "emulated"

    def __init__(self, world: World, clock: Clock) -> None:
        self._world, self._clock = world, clock
        self._stacks: dict[str, _Stack] = {}

    def unreserved_concurrency(self) -> int:
        return self._world.unreserved

    def others_peak_concurrency(self) -> int | None:
        return self._world.settings.other_concurrency or None

    def prepare(self, attempts: Sequence[Attempt], aws: AwsSettings) -> dict[str, str]:
        return {}

    def create_stack(self, name: str, attempt: Attempt, *, run_id: str, expires_at: float, aws: AwsSettings) -> None:
        self._stacks[name] = _Stack(self._world, name, attempt)
        self.set_expiry(name, expires_at)

    def wait_for_stack(self, name: str, stop: threading.Event) -> Resources:
        if self._clock.sleep(DEPLOY_S, stop):
            raise Interrupted
        return self._stacks[name].resources

    def stack_exists(self, name: str) -> bool:
        return name in self._stacks

    def delete_stack(self, name: str) -> None:
        if stack := self._stacks.pop(name, None):
            stack.delete()

    def rehearse_expiry(self, resources: Resources, stop: threading.Event, timeout: float) -> None:
        """There is nothing to rehearse: the model has no permissions that could deny the expiry."""

    def set_expiry(self, stack: str, at: float, backup: str | None = None) -> None:
        def expire() -> None:
            if (found := self._stacks.get(stack)) and found.expires_at == at:
                found.delete_mapping()

        held = self._stacks[stack]
        held.expires_at, held.backup = at, backup or held.backup
        self._world.later(max(0.0, at - self._world.now), expire)

    def stored_backup(self, stack: str) -> str | None:
        return self._stacks[stack].backup if stack in self._stacks else None

    def enable_mapping(self, resources: Resources, stop: threading.Event) -> None:
        if self._clock.sleep(TRANSITION_S, stop):
            raise Interrupted
        stack = self._stack_of(resources)
        if stack.state == "Disabled":
            stack.state, stack.modified_at = "Enabled", self._world.now
            stack.mapping.start()

    def mapping_state(self, resources: Resources) -> str | None:
        return self._stack_of(resources).state

    def mapping_modified_at(self, resources: Resources) -> float:
        return self._stack_of(resources).modified_at

    def read_settings(self, resources: Resources) -> dict[str, Any]:
        return dict(self._stack_of(resources).settings)

    def delete_mappings(self, stack: str, *known_uuids: str) -> None:
        self._clock.sleep(TRANSITION_S)
        if stack in self._stacks:
            self._stacks[stack].delete_mapping()

    def queue_depth(self, url: str) -> Depth:
        queues = {stack.resources.dead_letter_url: stack.dead_letters for stack in self._stacks.values()}
        return Depth(*(self.source_queue(url) or queues[url]).approximate)

    def take_dead_letters(self, resources: Resources, keep: Callable[[list[int]], None]) -> None:
        queue = self._stack_of(resources).dead_letters
        if queue.visible:
            received = queue.receive(queue.visible, limits.MAX_VISIBILITY_S)
            keep([number_of(message.head) for message in received.messages])
            queue.delete(received)

    def read_invocations(self, resources: Resources, since: float) -> pl.DataFrame:
        every = self._stack_of(resources).parse_logs()
        return every.filter(pl.col("end") >= since) if since else every

    def read_metrics(self, resources: Resources, since: float, names: Iterable[str]) -> pl.DataFrame:
        """Return all of the stack's data points. `since` can be ignored, as none precedes the mapping's enabling."""
        stack, wanted = self._stack_of(resources), set(names)
        meters = ((stack.mapping.meter, tables.MAPPING_METRICS), (stack.function.meter, tables.FUNCTION_METRICS))
        rows = [
            (metric, minute, float(getattr(point, statistics[metric].lower())))
            for meter, statistics in meters
            for (metric, minute), point in meter.points.items()
            if metric in statistics and metric in wanted
        ]
        return pl.DataFrame(sorted(rows), tables.METRICS.schema, orient="row")

    def source_queue(self, url: str) -> Queue | None:
        """The source queue at this URL. It is None for a probe queue, which nothing reads and so keeps no messages."""
        return next((stack.source for stack in self._stacks.values() if stack.resources.queue_url == url), None)

    def _stack_of(self, resources: Resources) -> _Stack:
        return self._stacks[resources.function.removesuffix(f"-{FUNCTION_SUFFIX}")]


def _resources(stack: str, attempt: Attempt) -> Resources:
    queues, function = f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT_ID}/{stack}", f"{stack}-{FUNCTION_SUFFIX}"
    return Resources(
        queue_url=f"{queues}-source",
        dead_letter_url=f"{queues}-dead",
        probe_url=f"{queues}-probe",
        function=function,
        log_group=f"/aws/lambda/{function}",
        mapping=f"00000000-0000-4000-8000-{attempt.id.removeprefix('t'):0>12}",
        expiry_function=f"{stack}-expiry",
    )
