"""An event source mapping as read from infrastructure code, whatever the format."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

from pydantic import ValidationError

from experiment import limits
from experiment.errors import InputError
from experiment.infrastructure.names import Names
from experiment.plan.fields import BadValue
from experiment.plan.mapping import PROPERTIES, MappingSetting

OTHER_SOURCE = re.compile(r":(kinesis|dynamodb|kafka|mq|rds):")  # in an ARN
NUMBERS = {key: place for key, place in PROPERTIES.items() if not place.listed_in}  # the settings that are read
DEFAULT_MAX_RECEIVES = 10  # for a redrive policy that gives no maxReceiveCount, per SQS's API reference
NO_DEFAULT = "which has no default"

T = TypeVar("T")
Read = Callable[[str, Any], Any]  # reads a resource's property by its CloudFormation name, or gives the default


class Unresolved(InputError):
    """The file does not say what a value will be."""


@dataclass(frozen=True)
class Unknown:
    """Stands for a value that cannot be worked out from the file. Test for it with `isinstance`."""

    reason: str  # a clause that can follow "because", such as "its queue is declared elsewhere"

    def __bool__(self) -> NoReturn:
        raise TypeError("an unknown value is neither true nor false")

    @property
    def lacks_parameter(self) -> bool:
        """Whether the value is unknown only because a parameter without a default was not given."""
        return f"{NO_DEFAULT}; give --parameter" in self.reason


class Reservation(NamedTuple):
    concurrency: int | None
    shared_with: tuple[str, ...] = ()  # the file's other mappings that invoke the function


class FunctionProperties(NamedTuple):
    timeout_s: int | Unknown
    memory_mb: int | Unknown
    managed_instances: bool | Unknown

    @classmethod
    def declared(cls, read: Read, managed_instances: Callable[[], bool]) -> Self:
        """The defaults are AWS's, for a function that is declared without the property."""
        return cls(told(read, "Timeout", 3), told(read, "MemorySize", limits.MIN_MEMORY_MB), told(managed_instances))


class QueueProperties(NamedTuple):
    fifo: bool | Unknown
    delay_s: int | Unknown
    visibility_timeout_s: int | Unknown
    max_receives: int | Unknown | None  # None: it has no redrive policy
    retention_s: int | Unknown

    @classmethod
    def declared(cls, read: Read, max_receives: Callable[[], int | None]) -> Self:
        """The defaults are AWS's, for a queue that is declared without the property."""
        return cls(
            told(read, "FifoQueue", False),
            told(read, "DelaySeconds", 0),
            told(read, "VisibilityTimeout", 30),
            told(max_receives),
            told(read, "MessageRetentionPeriod", limits.DEFAULT_RETENTION_S),
        )


class FoundMapping(NamedTuple):
    """A mapping with its function and its queue.

    Each value is what would be deployed: the file's own, or AWS's default where the file declares the resource and
    leaves the property out. It is an `Unknown` where the resource is declared elsewhere, or the value is known only at
    deployment. The function's and the queue's numbers are as written, and may be ones that AWS would refuse.
    """

    id: str
    setting: MappingSetting  # only the keys of `NUMBERS` are read, so ignore its `partial_batch`
    enabled: bool
    partial_batch: bool | Unknown  # whether FunctionResponseTypes has ReportBatchItemFailures
    filtered: bool | Unknown  # whether it has an event filter
    function: FunctionProperties
    queue: QueueProperties
    function_id: str | None  # the same for the mappings of one function; None if the file does not say which it is
    # The account and Region, if the file gives them. Mappings with the same text share a concurrency quota.
    region: str = ""
    reservation: Reservation | None = None  # None: its function is declared elsewhere
    remarks: tuple[str, ...] = ()  # whole sentences for the answer, each on one line


@dataclass(frozen=True)
class MappingResource:
    """A mapping whose values are resolved on demand, so that one unclear mapping does not hide the others."""

    id: str
    found: Callable[[], FoundMapping]  # without its reservation, which the user may give
    reservation: Callable[[], Reservation | None]
    path: str = ""  # another name for it, such as CDK's construct path
    names: Callable[[], Names] = lambda: Names([], [])


class FunctionResource(NamedTuple):
    """Any function of the file. Its reservation comes out of the account's quota, whatever invokes it."""

    id: str
    region: str
    reserved: Callable[[], int | None]


class Skipped(NamedTuple):
    """A part of the file that is, or may hold, a mapping, and is not judged."""

    id: str
    reason: str
    deployed: bool = True
    path: str = ""


Part = MappingResource | FunctionResource | Skipped


def one_line(text: str) -> str:
    """Make text one printable line, with nothing that a CI runner would take for a command."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"^ *:(?=:)|##(?=\[)", r"\g<0> ", text)


def told(read: Callable[..., T], *arguments: Any) -> T | Unknown:
    try:
        return read(*arguments)
    except Unresolved as error:
        return Unknown(one_line(str(error)))


def function_among(candidates: Sequence[FunctionProperties], *, maybe_here: bool) -> FunctionProperties:
    """The properties that the candidates agree on. `maybe_here`: a function that was not found may be in the file."""
    absent = _unknown("function", maybe_here)
    return FunctionProperties(*_agreed("function", candidates or [FunctionProperties(absent, absent, absent)]))


def queue_among(candidates: Sequence[QueueProperties], arn: str, *, maybe_here: bool) -> QueueProperties:
    """The properties that the candidates agree on. With none, the end of the ARN may still show a FIFO queue.

    `${...}` in the ARN stands for an unknown part.
    """
    absent, end = _unknown("queue", maybe_here), arn.rpartition("}")[2]
    fifo = end.endswith(".fifo") or (absent if ".fifo".endswith(end) else False)
    return QueueProperties(*_agreed("queue", candidates or [QueueProperties(fifo, absent, absent, absent, absent)]))


def _unknown(kind: str, maybe_here: bool) -> Unknown:
    return Unknown(f"the file does not say which {kind} it uses" if maybe_here else f"its {kind} is declared elsewhere")


def _agreed(kind: str, candidates: Sequence[tuple[Any, ...]]) -> list[Any]:
    unclear = _unknown(kind, maybe_here=True)
    return [values[0] if len(set(values)) == 1 else unclear for values in zip(*candidates, strict=True)]


def max_receives_in(policy: str) -> int | None:
    """The maxReceiveCount of a redrive policy that is written as JSON, or None if there is no policy."""
    try:
        fields = json.loads(policy or "{}")
    except ValueError:
        raise Unresolved("its redrive policy is not JSON before deployment") from None
    if not fields:
        return None
    if "${" in str(count := fields.get("maxReceiveCount", DEFAULT_MAX_RECEIVES)):
        raise Unresolved("maxReceiveCount is known only at deployment")
    return whole_number("maxReceiveCount", count)


def whole_number(name: str, value: Any) -> int:
    if not re.fullmatch(r"-?\d{1,9}(\.0*)?", text := str(value).strip()):
        raise InputError(f"{name} is {text[:60]!r}, which is not a whole number")
    return int(float(text))


def or_default(name: str, value: Any, default: Any) -> Any:
    """A property's value, or else the default. It is read as a bool if the default is one, and otherwise as an int."""
    if value is None:
        return default
    if not isinstance(default, bool):
        return whole_number(name, value)
    if (text := str(value).lower()) not in ("true", "false"):
        raise InputError(f"{name} is {text[:60]!r}, which is neither true nor false")
    return text == "true"


def setting_of(values: Mapping[str, Any]) -> MappingSetting:
    """Build a setting from a value, or None, for each key of `NUMBERS`."""
    keys = {key: whole_number(NUMBERS[key].name, value) for key, value in values.items() if value is not None}
    try:
        return MappingSetting.model_validate(keys | {"batch_window": f"{keys.get('batch_window', 0)}s"})
    except ValidationError as error:
        bad = BadValue.first_in(error, MappingSetting)
        name, value = NUMBERS[bad.key].name, keys.get(bad.key, 0)
        reason = re.sub("m(in|ax)_pollers", lambda match: NUMBERS[match[0]].name, bad.reason)
        raise InputError(f"it would not deploy, as {name} is {value}: {reason}") from error


def function_name(name_or_arn: str) -> str:
    """The bare function name, without account, version or alias."""
    return name_or_arn.rpartition(":function:")[2].partition(":")[0]


def reservation_of(
    mapping: T, others: Mapping[str, T], functions: Callable[[T], tuple[list[T], list[T]]], reserved: Callable[[T], Any]
) -> Reservation | None:
    """The reserved concurrency of the mapping's function. An unknown function is an error only if it may have some."""
    sure, possible = functions(mapping)
    if len(found := set(map(reserved, sure))) == 1:
        sharing = (name for name, other in others.items() if any(one in sure for one in functions(other)[0]))
        return Reservation(concurrency := found.pop(), tuple(sharing) if concurrency else ())
    if found or set(map(reserved, possible)) - {None}:
        raise Unresolved("the file does not say which function it invokes, and some have reserved concurrency")
    return None
