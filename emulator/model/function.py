"""A Lambda function: its execution environments, its share of the account's concurrency, its logs and its metrics."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

from emulator.model.logs import LogGroup
from emulator.model.metrics import MetricSource
from emulator.model.order import Message
from emulator.model.queue import records_of
from emulator.model.sandbox import FunctionCode, Handler
from emulator.model.world import Process, World


class Invoked(NamedTuple):
    duration: float  # of the handler
    response: Any
    failure: str | None  # the line that Lambda logs if the invocation failed


class _Environment:
    """An execution environment, with a clock of its own that only the handler's `time.sleep` moves.

    The handler runs to its end at once, and the model then waits for as long as that clock has moved.
    """

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.clock = 0.0
        self.deadline = math.inf  # of the invocation under way
        self.lines: list[str] = []
        self.handler: Handler | None = None
        self.time = SimpleNamespace(time=lambda: self.clock, sleep=self._sleep)

    def log(self, line: str) -> None:
        if self.clock <= self.deadline:
            self.lines.append(line)

    def remaining_ms(self) -> int:
        return int((self.deadline - self.clock) * 1000)

    def _sleep(self, seconds: float) -> None:
        self.clock += seconds


class Function:
    def __init__(self, world: World, code: FunctionCode, timeout: float, logs: LogGroup) -> None:
        self.code = code
        self.timeout = timeout
        self.logs = logs
        self.meter = world.metrics[MetricSource("AWS/Lambda", "FunctionName", code.function_name)]
        self._world = world
        self._random = world.random(f"function {code.function_name}")
        self._reserved: int | None = None
        self._running = 0
        self._idle: list[_Environment] = []

    def reserve(self, concurrency: int | None) -> None:
        self._world.reserved += (concurrency or 0) - (self._reserved or 0)
        self._reserved = concurrency

    def admit(self) -> bool:
        """Whether an invocation may start now. A refusal is a throttle."""
        world = self._world
        if self._reserved is None:
            others = world.settings.other_concurrency + world.settings.unseen_concurrency
            admitted = world.unreserved_running + others < world.unreserved
        else:
            admitted = self._running < self._reserved
        if not admitted:
            self.meter.record("Throttles", world.now, 1)
        return admitted

    def invoke(self, messages: list[Message]) -> Process[Invoked]:
        """Run one invocation. As on AWS, its metrics appear when it ends, under the minute in which it began."""
        world, began, unreserved = self._world, self._world.now, self._reserved is None
        self._running += 1
        world.running += 1
        world.unreserved_running += unreserved
        world.note_concurrency()
        self.meter.record("ConcurrentExecutions", began, self._running)
        environment = self._idle.pop() if self._idle else _Environment(f"[$LATEST]{self._random.getrandbits(128):032x}")
        duration, _, failure = outcome = self._execute(environment, messages)
        yield environment.clock - began
        for line in [*environment.lines, failure] if failure else environment.lines:
            self.logs.write(environment.stream, line)
        environment.lines.clear()
        if environment.handler:
            self._idle.append(environment)
        self._running -= 1
        world.running -= 1
        world.unreserved_running -= unreserved
        self.meter.record("Invocations", began, 1)
        self.meter.record("Errors", began, bool(failure))
        self.meter.record("Duration", began, duration * 1000)
        return outcome

    def _execute(self, environment: _Environment, messages: list[Message]) -> Invoked:
        """Run the handler. An execution environment survives an exception, but not a timeout or a crash."""
        start = environment.clock = self._world.now
        response = failure = None
        try:
            if environment.handler is None:
                environment.clock += self._world.settings.cold_start
                modules = {"time": environment.time, "random": self._random}
                environment.handler = self.code.load(
                    modules,
                    environment.log,
                    get_remaining_time_in_millis=environment.remaining_ms,
                    concurrency=lambda: self._running,  # Lambda's context has no such thing
                )
                start = environment.clock
            environment.deadline = start + self.timeout
            response = environment.handler({"Records": records_of(messages)})
        except Exception as error:
            failure = f"[ERROR] {type(error).__name__}: {error}\n"
        error_rate = self._world.settings.error_rate
        if environment.clock > start + self.timeout:
            environment.clock, environment.handler = start + self.timeout, None
            failure = f"Task timed out after {self.timeout:.2f} seconds\n"
        elif error_rate and self._random.random() < error_rate:
            environment.handler = None
            environment.lines.clear()
            failure = "Error: Runtime exited with error: signal: killed\n"
        return Invoked(environment.clock - start, response, failure)
