"""The kinds of value in a plan or an option: each reads what people type, and writes text that reads back the same."""

import math
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator
from pydantic_core import ValidationError

from experiment.errors import InputError, suggest
from experiment.plan import units
from experiment.plan.distribution import Distribution, Durations, ListedSizes, Sizes
from experiment.plan.messages import HotGroups
from experiment.plan.slo import Slo
from experiment.plan.slowdown import Slowdown

T = TypeVar("T")


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class BadValue(InputError):
    """A broken rule that spans several keys. It names the key to change, so that a command can name its own option."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"{key}: {reason}")
        self.key, self.reason = key, reason

    @classmethod
    def first_in(cls, error: ValidationError, model: type[Keys]) -> "BadValue":
        detail = error.errors()[0]
        cause = detail.get("ctx", {}).get("error", detail["msg"])
        if isinstance(cause, BadValue):
            return cause
        key, is_unknown = str(detail["loc"][0]), detail["type"] == "extra_forbidden"
        return cls(key, f"unknown key{suggest(key, model.model_fields)}" if is_unknown else str(cause))


def within(low: float, high: float = math.inf, spell: Callable[[Any], str] = "{:,.10g}".format) -> AfterValidator:
    """A validator for bounds. Its error spells them with `spell`, as a user would type them."""

    def check(value: Any) -> Any:
        if all(low <= each <= high for each in (value.named if isinstance(value, Distribution) else [value])):
            return value
        bounds = f"at least {spell(low)}" if high == math.inf else f"from {spell(low)} to {spell(high)}"
        raise InputError(f"must be {bounds}")

    return AfterValidator(check)


def _text(parse: Callable[[str], T]) -> Callable[[Any], T]:
    """Everything goes through its text, so that `size = 3` is refused for want of a unit and `true` is no number."""
    return lambda value: parse(str(value))


def _number(value: Any) -> float:
    """A float has been read by TOML already, so its point is a decimal one."""
    return units.parse_decimal(str(value), signed=False) if isinstance(value, float) else units.parse_number(str(value))


def _count(value: Any) -> int:
    if isinstance(value, float):
        # TOML reads 10.000, which is ten thousand in much of the world, as ten.
        raise InputError(f"{value} has a decimal point: write a whole number, like 10 or 10000")
    return units.parse_count(str(value))


def _whole_seconds(value: Any) -> int:
    seconds = units.parse_duration(str(value))
    if not seconds.is_integer():
        raise InputError(f"AWS takes whole seconds here, and {value!r} is not")
    return int(seconds)


def _megabytes(value: Any) -> int:
    """Lambda's own setting is a bare number of megabytes."""
    return _count(value) if str(value).strip().isdigit() else math.ceil(units.parse_size(str(value)) / units.MB)


Count = Annotated[int, BeforeValidator(_count)]
Number = Annotated[float, BeforeValidator(_number), PlainSerializer(lambda n: int(n) if n == int(n) else n)]
Megabytes = Annotated[int, BeforeValidator(_megabytes), PlainSerializer(units.format_megabytes)]
Seconds = Annotated[float, BeforeValidator(_text(units.parse_duration)), PlainSerializer(units.format_duration)]
WholeSeconds = Annotated[int, BeforeValidator(_whole_seconds), PlainSerializer(units.format_duration)]
Share = Annotated[float, BeforeValidator(_text(units.parse_share)), PlainSerializer(units.format_share)]
DurationsText = Annotated[Durations, PlainValidator(_text(Durations.parse)), PlainSerializer(str)]
SizesText = Annotated[
    Sizes,
    PlainValidator(lambda value: value if isinstance(value, ListedSizes) else Sizes.parse(str(value))),
    PlainSerializer(str),
    Field(exclude_if=lambda sizes: isinstance(sizes, ListedSizes)),  # a plan lists the payloads instead
]
HotGroupsText = Annotated[HotGroups, PlainValidator(_text(HotGroups.parse)), PlainSerializer(str)]
SlowdownText = Annotated[Slowdown, PlainValidator(_text(Slowdown.parse)), PlainSerializer(str)]
SloText = Annotated[Slo, PlainValidator(_text(Slo.parse)), PlainSerializer(str)]
