"""A workload: the messages, and the function that handles them. Plans and `size` spell it with the same keys."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, model_validator

from experiment import limits
from experiment.errors import InputError
from experiment.plan.distribution import Durations
from experiment.plan.fields import (
    BadValue,
    Count,
    DurationsText,
    HotGroupsText,
    Keys,
    Megabytes,
    Seconds,
    Share,
    SizesText,
    SlowdownText,
    WholeSeconds,
    within,
)
from experiment.plan.own_function import FunctionText
from experiment.plan.payloads import Payloads
from experiment.plan.units import format_duration, format_megabytes, format_share, format_size

_NO_TIME = Durations(0, 0)
_MAX_GROUPS = 10**9
MAX_FAILING = 0.5
_RARE_SIGMAS = 5
_UNLESS_ZERO = Field(exclude_if=lambda value: not value)  # a plan writes out these keys only if they are not zero

Failing = Annotated[Share, within(0, MAX_FAILING, format_share), _UNLESS_ZERO]


class Workload(Keys):
    size: Annotated[SizesText, within(1, limits.MAX_MESSAGE_BYTES, format_size)]
    duration: DurationsText = _NO_TIME  # of each invocation
    per_message: DurationsText = _NO_TIME  # added for each message of a batch
    slowdown: SlowdownText | None = None  # multiplies both times, by its factor for the concurrency at the start
    memory: Annotated[Megabytes, within(limits.MIN_MEMORY_MB, limits.MAX_MEMORY_MB, format_megabytes)] = (
        limits.MIN_MEMORY_MB
    )
    init: Annotated[Seconds, within(0, limits.MAX_INIT_S, format_duration)] = 0
    groups: Annotated[Count, within(1, _MAX_GROUPS)] | None = None  # of a FIFO queue
    hot_groups: HotGroupsText | None = None
    record_failures: Failing = 0  # the share of delivered records that a partial batch response reports as failed
    errors: Failing = 0  # the share of invocations that fail as a whole
    backlog: Annotated[Count, _UNLESS_ZERO] = 0  # messages that already wait when the profile starts
    delay: Annotated[WholeSeconds, within(0, limits.MAX_DELAY_S, format_duration), _UNLESS_ZERO] = 0  # DelaySeconds
    # The user's own; where it is not invoked, the keys above describe its imitation.
    function: FunctionText | None = None
    payloads: Payloads | None = None  # real message bodies, whose sizes replace `size`

    @property
    def mean_size(self) -> int:
        return round(self.size.mean)

    @property
    def fifo(self) -> bool:
        return self.groups is not None

    @property
    def has_tail(self) -> bool:
        """Whether percentiles or a slowdown give the function's time. If so, timeouts are part of the workload."""
        return bool(self.duration.percentiles or self.per_message.percentiles or self.slowdown)

    @property
    def has_failures(self) -> bool:
        return bool(self.record_failures or self.errors)

    @property
    def is_playable_on_aws(self) -> bool:
        """On AWS, the test function cannot slow down under load. Only the user's own function can."""
        return bool(self.function or not self.slowdown)

    def named_invocation(self, batch: int) -> float:
        """The longest invocation that the plan spells out. A tail may pass the timeout, but this time may not."""
        each = self.per_message
        rest = each.mean if each.percentiles else each.high
        return self.duration.named[-1] + each.named[-1] + (batch - 1) * rest

    def max_invocation(self, batch: int, slowed: float | None = None) -> float:
        """The longest invocation to plan for. One message of the batch is taken to be in the tail, and the rest slow.

        `slowed` is the slowdown's factor. By default it is the highest that the plan spells out.
        """
        each = self.per_message
        all_slowest = batch * each.high
        one_slowest = each.high + batch * each.mean + _RARE_SIGMAS * math.sqrt(batch * each.variance)
        alone_s = self.duration.high + (min(all_slowest, one_slowest) if each.percentiles else all_slowest)
        return alone_s * (slowed or (self.slowdown.worst if self.slowdown else 1))

    def slowed_at(self, concurrency: float) -> float:
        """The factor on the function's time."""
        return self.slowdown.at(concurrency) if self.slowdown else 1

    def slower(self, factor: float) -> Self:
        """This workload with its invocation times multiplied by `factor`. The cold start is unchanged."""
        times = {"duration": self.duration.times(factor), "per_message": self.per_message.times(factor)}
        return self.model_copy(update=times)

    @model_validator(mode="before")
    @classmethod
    def _payloads_give_the_size(cls, keys: Any, info: ValidationInfo) -> Any:
        if not isinstance(keys, dict) or keys.get("payloads") is None:
            return keys
        if "size" in keys:
            raise BadValue("size", "the payloads have sizes of their own; give only one of the two")
        try:
            payloads = Payloads.parse(keys["payloads"], (info.context or {}).get("folder", Path()))
        except InputError as error:
            raise BadValue("payloads", str(error)) from error
        return keys | {"payloads": payloads, "size": payloads.sizes}

    @model_validator(mode="after")
    def _hot_groups_are_some_of_the_groups(self) -> Self:
        if (hot := self.hot_groups) is None:
            return self
        if self.groups is None or self.groups <= hot.count:
            raise BadValue("hot_groups", f"needs a FIFO queue with more groups than the {hot.count:,} hot; set groups")
        if hot.share < hot.count / self.groups:
            even = f"{100 * hot.count / self.groups:.3g}%"
            problem = f"{hot.count:,} of {self.groups:,} groups carry {even} anyway; give a larger share"
            raise BadValue("hot_groups", problem)
        return self

    @model_validator(mode="after")
    def _takes_time(self) -> Self:
        if self.duration.named[-1] > limits.MAX_TIMEOUT_S:
            raise BadValue("duration", f"must be within Lambda's limit of {format_duration(limits.MAX_TIMEOUT_S)}")
        if self.duration.high or self.per_message.high:
            return self
        if "duration" in self.model_fields_set:
            raise BadValue("duration", 'must be above zero, like "250ms"')
        if self.function:
            raise BadValue("duration", 'missing; the estimate and local runs need a guess at it, like "250ms"')
        raise BadValue("duration", 'missing or zero; add duration = "1s" (per invocation), per_message or both')
