"""A trial: one queue, one function and one mapping, with the load to put on them."""

import hashlib
import math
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from experiment import limits
from experiment.body import NUMBER_DIGITS
from experiment.plan.fields import BadValue, Count, Number, Seconds, SizesText, SloText, WholeSeconds, within
from experiment.plan.mapping import FIFO_BATCHING, PROPERTIES, Batching, MappingSetting, MinPollers
from experiment.plan.own_function import RELAY_MARGIN_S, RELAY_MEMORY_MB, OwnFunction
from experiment.plan.profile import MAX_RATE, Profile
from experiment.plan.slo import Slo
from experiment.plan.steps import Steps, profile_of, steps_of
from experiment.plan.units import format_duration, format_size
from experiment.plan.workload import Workload

# The tool's own limits. Findings take about 55 bytes of memory for each message.
MAX_MESSAGES = 50_000_000
MAX_SECONDS = 12 * 3600
MAX_REPEATS = 20
MAX_RETRY_WAIT_S = 3600

# A capacity trial's backlog, as multiples of what the pollers are predicted to take.
FILL_FACTOR = 1.5
FASTEST_FACTOR = 6.5  # enough for a poller five times faster than predicted to leave a deep backlog at the end
ENOUGH_WINDOW_S = 30  # all that the estimator needs; a faster poller gets only this window, to bound the cost


class _Trial(Batching, Workload):
    """The keys of a workload, of a mapping and of the trial itself, side by side as a plan spells them."""

    paced: ClassVar[bool]  # messages are sent on a schedule; if not, a backlog keeps every poller busy
    max_pollers_key: ClassVar[str]  # the plan's key that caps the pollers
    time_origin: ClassVar[str]  # what second 0 of its timeline is

    name: Annotated[str, Field(min_length=1, max_length=300, pattern=r"^[^\p{Cc}]+$")]
    kind: str
    # A body starts with its number.
    size: Annotated[SizesText, within(NUMBER_DIGITS, limits.MAX_MESSAGE_BYTES, format_size)]
    reserved_concurrency: Annotated[Count, within(1)] | None = None
    max_receives: Annotated[Count, within(1, limits.MAX_RECEIVES)] = 5
    repeat: Annotated[Count, within(1, MAX_REPEATS)] = 1
    # The defaults of these two follow from other settings: read them through the properties that end in `_s`.
    timeout: Annotated[WholeSeconds, within(1, limits.MAX_TIMEOUT_S, format_duration)] | None = None
    visibility_timeout: Annotated[WholeSeconds, within(0, limits.MAX_VISIBILITY_S, format_duration)] | None = None
    own_function: OwnFunction | None = None  # set by preflight where `function` is really invoked, through a relay

    @property
    def mapping(self) -> MappingSetting:
        """The mapping's setting. A key that this kind of trial does not take has its default."""
        return MappingSetting.model_construct(**{key: getattr(self, key) for key in PROPERTIES if hasattr(self, key)})

    @property
    def peak_eps(self) -> float:
        """The highest scheduled rate of sending. It is 0 for a backlog, which has no schedule."""
        return 0

    @property
    def step_count(self) -> int:
        return 0

    @property
    def may_throttle(self) -> bool:
        """Whether throttles are a finding. If not, they make the trial invalid."""
        return self.paced and self.reserved_concurrency is not None

    @property
    def may_fail(self) -> bool:
        """Whether retries are part of the workload, not counting those after a slow tail's timeouts."""
        return self.has_failures or self.own_function is not None

    @property
    def deployed_memory(self) -> int:
        return RELAY_MEMORY_MB if self.own_function else self.memory

    @property
    def billed_memory(self) -> float:
        return self.own_function.billed_memory if self.own_function else self.memory

    @property
    def invocations_per_batch(self) -> int:
        return 2 if self.own_function else 1

    @property
    def concurrency_per_batch(self) -> int:
        """The unreserved concurrency that one batch takes. An own function with reserved concurrency takes none."""
        return 1 if self.own_function and self.own_function.reserved_concurrency else self.invocations_per_batch

    def measured_span(self, first_start: float, last_end: float) -> tuple[float, float]:
        """The span of time that is measured, given the first invocation's start and the last one's end."""
        return first_start, last_end

    @property
    def invocation_s(self) -> float:
        """The mean time that the function holds a full batch."""
        return self.duration.mean + self.batch * self.per_message.mean

    @property
    def max_invocation_s(self) -> float:
        """The longest invocation. The timeout cuts off a tail, and alone bounds an own function or a slowdown."""
        is_unbounded = self.own_function or self.slowdown
        return self.timeout_s if is_unbounded else min(self.max_invocation(self.batch), self.timeout_s)

    @property
    def times_out(self) -> bool:
        """Whether its tail is expected to reach the timeout."""
        return self.max_invocation(self.batch) >= self.timeout_s

    @property
    def timeout_s(self) -> int:
        """The timeout of the function that the mapping invokes: the test function or the relay."""
        if own := self.own_function:
            roomy = min(limits.MAX_TIMEOUT_S, own.timeout + RELAY_MARGIN_S)
            return max(own.timeout, min(roomy, self.visibility_timeout or roomy))
        roomy = min(limits.MAX_TIMEOUT_S, math.ceil(2 * self.max_invocation(self.batch) + self.init) + 10)
        return self.timeout or min(roomy, self.visibility_timeout or roomy)

    @property
    def visibility_timeout_s(self) -> int:
        own = self.own_function
        advised = max(self.timeout_s, 6 * (own.timeout if own else self.timeout_s) + self.batch_window_s)
        return advised if self.visibility_timeout is None else self.visibility_timeout

    def table(self) -> dict[str, Any]:
        """The trial as a plan spells it, with every default written out."""
        derived = {
            "batch_window": self.batch_window_s,
            "timeout": self.timeout_s,
            "visibility_timeout": self.visibility_timeout_s,
        }
        table = self.model_copy(update=derived).model_dump(mode="json", exclude_none=True)
        return {"name": self.name, "kind": self.kind} | table

    def canonical_table(self, max_steps: int) -> dict[str, Any]:
        """`table()`, the same however the plan spelled it. A profile of more than `max_steps` becomes a digest."""
        return self.table()

    @model_validator(mode="after")
    def _aws_accepts_it(self) -> Self:
        if self.own_function and not self.function:
            raise BadValue("own_function", "a run records this about `function`, which the trial lacks; remove it")
        named_s = self.named_invocation(self.batch)
        if (own := self.own_function) and round(named_s, 9) > own.timeout + RELAY_MARGIN_S:
            raise BadValue("duration", f"a full batch would outlast the function's timeout of {own.timeout}s")
        if not own and round(named_s, 9) >= self.timeout_s:
            raise BadValue(
                "timeout",
                f"a full batch can take {format_duration(round(named_s, 3))}, which a timeout of"
                f" {self.timeout_s}s cuts off; shorten the duration, or raise timeout (at most 900s) and"
                " visibility_timeout",
            )
        if self.visibility_timeout_s < self.timeout_s:
            raise BadValue("visibility_timeout", f'AWS needs at least the function\'s timeout, "{self.timeout_s}s"')
        if self.fifo and (refused := self.mapping.refused_for_fifo):
            raise BadValue(refused, f"{FIFO_BATCHING}; set min_pollers")
        return self


class Capacity(_Trial):
    """Pin the pollers, keep a backlog, measure the plateau."""

    paced = False
    max_pollers_key = "pollers"
    time_origin = "the first invocation"

    kind: Literal["capacity"] = "capacity"
    pollers: MinPollers = limits.MIN_POLLERS
    window: Annotated[Seconds, within(1, 3600, format_duration)] = 30

    @property
    def min_pollers(self) -> int:
        return self.pollers

    @property
    def max_pollers(self) -> int:
        return self.pollers

    @property
    def poller_range(self) -> tuple[int, int]:
        return self.pollers, self.pollers

    @property
    def max_concurrency(self) -> None:
        """Provisioned mode excludes MaximumConcurrency."""

    @property
    def cycle_s(self) -> float:
        """About how long one of a poller's slots takes from one batch to the next."""
        return self.invocation_s + self.batch_window_s

    @property
    def warm_up_s(self) -> float:
        """The time from the first invocation until the measurement may start."""
        return self.cycle_s + self.init + 2

    @property
    def measure_s(self) -> float:
        """The measuring window, lengthened if need be to hold three whole cycles and a fourth that closes them."""
        return max(self.window, 4 * self.cycle_s)

    @property
    def load_s(self) -> float:
        """The longest that the mapping works, from the start of the load until it is deleted."""
        return self.warm_up_s + self.measure_s + 1

    def measured_span(self, first_start: float, last_end: float) -> tuple[float, float]:
        return first_start + self.warm_up_s, first_start + self.load_s

    def fill_count(self, predicted: float) -> int:
        """The messages sent before the mapping is enabled. Top-ups may follow, up to `max_messages` in all."""
        return self._backlog(FILL_FACTOR * predicted * self.load_s)

    def max_messages(self, predicted: float) -> int:
        """The most messages that are sent. `predicted` is the highest prediction, in events a second per poller."""
        enough_s = self.warm_up_s + max(min(self.window, ENOUGH_WINDOW_S), 4 * self.cycle_s) + 1
        return max(self.fill_count(predicted), self._backlog(FASTEST_FACTOR * predicted * enough_s))

    def _backlog(self, drained_per_poller: float) -> int:
        # Two rounds of batches on top: one is in flight when the trial ends, and one keeps the last polls full.
        return self.pollers * (math.ceil(drained_per_poller) + 2 * limits.POLLER_CONCURRENCY * self.batch)

    @model_validator(mode="after")
    def _pollers_set_the_pace(self) -> Self:
        spike = "use it in a spike trial, which has a profile"
        if self.backlog:
            raise BadValue("backlog", f"a capacity trial chooses its own backlog; {spike}")
        if self.delay:
            raise BadValue("delay", f"it does not change what a poller delivers; {spike}")
        if self.slowdown:
            raise BadValue("slowdown", f"a capacity trial would measure the function, not the pollers; {spike}")
        if self.hot_groups:
            raise BadValue("hot_groups", f"a capacity trial would measure those groups, not the pollers; {spike}")
        failures = {"record_failures": self.record_failures, "errors": self.errors, "timeout": self.times_out}
        if any(failures.values()) and (self.fifo or not self.partial_batch):
            cause = "blocks its FIFO group" if self.fifo else "slows a mapping that has partial_batch = false"
            key = next(key for key, fails in failures.items() if fails)
            raise BadValue(key, f"a failure {cause}, so a capacity trial would not measure the pollers; {spike}")
        return self


class Spike(_Trial, MappingSetting):
    """Send a profile, and watch the mapping keep up."""

    paced = True
    max_pollers_key = "max_pollers"
    time_origin = "the profile began"

    kind: Literal["spike"] = "spike"
    slo: SloText | None = None
    # The rate before and after the profile in production. It counts towards the SLO, but is not sent.
    baseline: Annotated[Number, within(0, MAX_RATE)] | None = None
    drain: Annotated[Seconds, within(0, MAX_SECONDS, format_duration)] | None = None  # to wait for an empty queue
    profile: Steps

    @cached_property
    def load(self) -> Profile:
        return profile_of(self.profile)

    @property
    def judged_slo(self) -> Slo | None:
        return self.slo and self.slo.amid(self.baseline or 0)

    def until(self, elapsed: float) -> "Spike":
        """This trial, with only the start of its profile."""
        keys = {key: getattr(self, key) for key in self.model_fields_set}  # a copy would keep the cached `load`
        keys["profile"] = tuple(steps_of(self.load.until(elapsed)))
        return Spike.model_construct(**keys)

    @property
    def drain_s(self) -> float:
        """The wait for an empty queue. By default it allows for retries, and for a message to surely miss the SLO."""
        if self.drain is not None:
            return self.drain
        fails = self.may_fail or self.times_out
        retries_s = min(MAX_RETRY_WAIT_S, self.max_receives * self.visibility_timeout_s) if fails else 0
        return max(300, 2 * self.slo.seconds if self.slo else 0) + self.max_invocation_s + retries_s

    @property
    def load_s(self) -> float:
        return self.load.duration + self.delay + self.drain_s

    @property
    def peak_eps(self) -> float:
        return self.load.peak

    @property
    def step_count(self) -> int:
        return len(self.profile)

    def max_messages(self, predicted: float) -> int:
        return self.backlog + self.load.total

    def canonical_table(self, max_steps: int) -> dict[str, Any]:
        min_pollers, max_pollers = self.poller_range or (None, None)
        segments = [tuple(map(float, segment)) for segment in self.load.segments]
        short = len(segments) <= max_steps
        steps = tuple(steps_of(self.load)) if short else ()
        table = self.model_copy(
            update={"min_pollers": min_pollers, "max_pollers": max_pollers, "profile": steps}
        ).table()
        if not short:
            digest = hashlib.sha256(repr(segments).encode()).hexdigest()[:16]
            table["profile"] = f"{len(segments)} steps, sha256 {digest}"
        return table

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.delay and self.backlog:
            raise BadValue(
                "delay",
                "a trial cannot have both a backlog and a delay, since the backlog would be worked off before the"
                " first new message appeared; remove delay, and take it off the SLO",
            )
        if self.load.duration > MAX_SECONDS:
            raise BadValue("profile", f"lasts longer than the limit of {format_duration(MAX_SECONDS)}; shorten it")
        if not 1 <= self.load.due(self.load.duration) + 1e-6 <= MAX_MESSAGES + 1:
            raise BadValue(
                "profile",
                f"sends {self.load.due(self.load.duration):,.0f} messages; change the rates or times so"
                f" that it sends between 1 and {MAX_MESSAGES:,}",
            )
        if self.backlog + self.load.total > MAX_MESSAGES:
            raise BadValue("backlog", f"with the profile, it comes to over {MAX_MESSAGES:,} messages; lower it")
        if self.slo and self.drain_s < self.slo.seconds:
            raise BadValue("drain", f"must be at least the SLO's {format_duration(self.slo.seconds)}, to judge it")
        return self


Trial = Capacity | Spike
