"""The setting of an event source mapping, and AWS's names for it.

`PROPERTIES` drives the stack, what a run asks for and reads back, and the text that `size` gives to paste.
"""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import model_validator

from experiment import limits
from experiment.plan.fields import BadValue, Count, Keys, WholeSeconds, within
from experiment.plan.units import format_duration

if TYPE_CHECKING:
    from experiment.plan.trial import Trial

FUNCTION_SUFFIX = "test"  # the test function is named <stack>-<this>
FIFO_BATCHING = "a FIFO queue takes more than 10 in a batch, or a window, only in provisioned mode"

Reply = Mapping[Any, Any]  # from AWS's API


class Property(NamedTuple):
    """Where a mapping holds a setting. The API and CloudFormation use the same names."""

    name: str
    inside: str | None = None  # the object that it is a field of
    listed_in: str | None = None  # the list that holds its name when it is on
    absent: int | None = None  # what AWS means by leaving it out

    def read(self, mapping: Reply) -> Any:
        if self.listed_in:
            return self.name in mapping.get(self.listed_in, [])
        return (mapping.get(self.inside, {}) if self.inside else mapping).get(self.name, self.absent)

    def write(self, mapping: dict[str, Any], value: Any) -> None:
        if self.listed_in:
            mapping.setdefault(self.listed_in, []).extend([self.name] if value else [])
        elif self.inside:
            mapping.setdefault(self.inside, {}).update({} if value is None else {self.name: value})
        elif value is not None:
            mapping[self.name] = value


PROPERTIES = {
    "batch": Property("BatchSize"),
    "batch_window": Property("MaximumBatchingWindowInSeconds", absent=0),
    "min_pollers": Property("MinimumPollers", inside="ProvisionedPollerConfig"),
    "max_pollers": Property("MaximumPollers", inside="ProvisionedPollerConfig"),
    "max_concurrency": Property("MaximumConcurrency", inside="ScalingConfig"),
    "partial_batch": Property("ReportBatchItemFailures", listed_in="FunctionResponseTypes"),
}

MinPollers = Annotated[Count, within(limits.MIN_POLLERS, limits.MIN_POLLERS_LIMIT)]


def min_batch_window_s(batch: int) -> int:
    """A batch that takes more than one receive needs a batching window."""
    return int(batch > limits.MESSAGES_PER_POLL)


class Batching(Keys):
    """The keys that every kind of trial takes."""

    batch: Annotated[Count, within(1, limits.MAX_BATCH)] = 10
    batch_window: Annotated[WholeSeconds, within(0, limits.MAX_BATCH_WINDOW_S, format_duration)] | None = None
    partial_batch: bool = True

    @property
    def batch_window_s(self) -> int:
        return min_batch_window_s(self.batch) if self.batch_window is None else self.batch_window

    @model_validator(mode="after")
    def _window_suits_batch(self) -> Self:
        if self.batch_window_s < min_batch_window_s(self.batch):
            raise BadValue("batch_window", 'a batch above 10 needs a window of at least "1s"')
        return self


class MappingSetting(Batching):
    """Batching and scaling. Either bound on the pollers turns provisioned mode on."""

    min_pollers: MinPollers | None = None
    max_pollers: Annotated[Count, within(limits.MIN_POLLERS, limits.MAX_POLLERS_LIMIT)] | None = None
    max_concurrency: Annotated[Count, within(limits.MIN_CONCURRENCY_CAP, limits.MAX_CONCURRENCY_LIMIT)] | None = None

    @classmethod
    def from_aws(cls, mapping: Reply) -> "MappingSetting":
        """Read a reply of GetEventSourceMapping, without validation: what AWS holds is taken as it is."""
        return cls.model_construct(**{key: place.read(mapping) for key, place in PROPERTIES.items()})

    @property
    def poller_range(self) -> tuple[int, int] | None:
        """MinimumPollers and MaximumPollers, or None in default mode."""
        if self.min_pollers is None and self.max_pollers is None:
            return None
        return self.min_pollers or limits.MIN_POLLERS, self.max_pollers or limits.DEFAULT_MAX_POLLERS

    @property
    def refused_for_fifo(self) -> str | None:
        """The key, if any, that AWS would refuse on a FIFO queue."""
        if self.poller_range:
            return None
        return "batch" if self.batch > limits.MESSAGES_PER_POLL else "batch_window" if self.batch_window_s else None

    def resolved(self) -> dict[str, Any]:
        """Each key's value, with the defaults that follow from other keys filled in."""
        min_pollers, max_pollers = self.poller_range or (None, None)
        derived = {"batch_window": self.batch_window_s, "min_pollers": min_pollers, "max_pollers": max_pollers}
        return {key: getattr(self, key) for key in PROPERTIES} | derived

    def properties(self, *, creating: bool = False) -> dict[str, Any]:
        """The setting as the API and CloudFormation spell it.

        An update clears a setting with an empty object or list. AWS may refuse those on a new mapping, which therefore
        gets only what is set.
        """
        mapping: dict[str, Any] = {}
        for key, value in self.resolved().items():
            place = PROPERTIES[key]
            if not creating or value != place.read({}):
                place.write(mapping, value)
        return mapping

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        if self.poller_range and self.max_concurrency:
            raise BadValue("max_concurrency", "AWS refuses it in provisioned mode; cap with max_pollers in its place")
        if self.poller_range and self.poller_range[0] > self.poller_range[1]:
            raise BadValue("max_pollers", f"must be at least min_pollers, {self.min_pollers}")
        return self


def asked_settings(trial: "Trial", guard_concurrency: int | None = None) -> dict[str, Any]:
    """The settings of a trial's mapping, function and queue, under AWS's names. None means that a setting is absent."""
    return {PROPERTIES[key].name: value for key, value in trial.mapping.resolved().items()} | {
        "ReservedConcurrentExecutions": trial.reserved_concurrency or guard_concurrency,
        "MemorySize": trial.deployed_memory,
        "Timeout": trial.timeout_s,
        "VisibilityTimeout": trial.visibility_timeout_s,
        "DelaySeconds": trial.delay,
        "maxReceiveCount": trial.max_receives,
        "FifoQueue": trial.fifo,
    }


def read_back_settings(mapping: Reply, function: Reply, concurrency: Reply, queue_attributes: Reply) -> dict[str, Any]:
    """What AWS holds for each key of `asked_settings`.

    From GetEventSourceMapping, GetFunctionConfiguration, GetFunctionConcurrency and GetQueueAttributes.
    """
    return {place.name: place.read(mapping) for place in PROPERTIES.values()} | {
        "ReservedConcurrentExecutions": concurrency.get("ReservedConcurrentExecutions"),
        "MemorySize": function["MemorySize"],
        "Timeout": function["Timeout"],
        "VisibilityTimeout": int(queue_attributes["VisibilityTimeout"]),
        "DelaySeconds": int(queue_attributes.get("DelaySeconds", 0)),
        "maxReceiveCount": int(json.loads(queue_attributes.get("RedrivePolicy", "{}")).get("maxReceiveCount", 0)),
        "FifoQueue": queue_attributes.get("FifoQueue") == "true",
    }
