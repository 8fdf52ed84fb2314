"""The options of a scenario that are no key of a trial, and a plan's `[size]` table, which holds some of them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf, ValidationError

from analysis.sizing.scenario import TRAFFIC_KEYS, Database
from analysis.sizing.timetable import PeakTimes
from experiment import limits
from experiment.behaviours import Behaviours, parse_keys
from experiment.errors import InputError, suggest
from experiment.limits import Prices
from experiment.plan.fields import BadValue, Count, Keys, Number, Seconds, SloText, WholeSeconds, within
from experiment.plan.profile import MAX_RATE
from experiment.plan.units import format_duration, parse_count, parse_fraction
from experiment.traffic.series import MAX_SECONDS, Values

S = TypeVar("S", bound=Keys)

_MAX_COUNT = 10**9
# Options that mean nothing without one of some others.
_NEEDS = {
    **dict.fromkeys(("column", "values", "dates"), ("traffic",)),
    **dict.fromkeys(("headroom", "connections_per_invocation"), ("db_connections",)),
    **dict.fromkeys(("profile", "region", "start", "end"), ("mapping",)),
    "scale": ("traffic", "mapping", "source"),
    "hold": ("peak", "source"),
    "trial": ("source",),
}
_CLASHES = {
    ("peak", "traffic"): "--peak and --traffic both give the traffic: leave one out",
    ("peak", "scale"): "--scale: it multiplies recorded traffic, which --peak replaces; leave one out",
    ("cap", "db_connections"): "--cap and --db-connections both give the cap: leave one out",
}
# The keys of a plan's table that an option replaces, besides its own.
_REPLACES = {
    "cap": {"db_connections", "headroom", "connections_per_invocation"},
    "db_connections": {"cap"},
    "peak": {"traffic", "column", "values", "dates", "scale"},
    "traffic": TRAFFIC_KEYS | {"baseline"},
}
_EXAMPLES = {"size": "3KB", "duration": "250ms", "peak": "10000 --hold 20m, or --traffic FILE.csv", "hold": "20m"}


def flag(key: str) -> str:
    return {"source": "PLAN", "start": "--from", "end": "--to"}.get(key) or "--" + key.replace("_", "-")


def missing(key: str, *, looked_up: bool) -> InputError:
    lacking = ", and CloudWatch has no data to take it from" if looked_up else ""
    return InputError(f"{flag(key)} is missing{lacking}: add {flag(key)} {_EXAMPLES[key]}")


def given(model: type[Keys], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: values[key] for key in model.model_fields if values.get(key) not in (None, (), [])}


def validated(model: type[S], values: dict[str, Any]) -> S:
    """Validates the values. An error names the command-line option, where a plan's error would name the key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        bad = BadValue.first_in(error, model)
        raise InputError(f"{flag(bad.key)}: {bad.reason}") from error


def _share(text: object) -> float:
    share = parse_fraction(str(text))
    if share >= 1:
        raise InputError(f"{str(text)[:40]!r} is not a share below 100%: write it like 20% or 0.2")
    return share


def _cap(text: object) -> int | str:
    if str(text).strip().lower() == "none":
        return "none"
    if (cap := parse_count(str(text))) < limits.MIN_CONCURRENCY_CAP:
        raise InputError(f"must be at least {limits.MIN_CONCURRENCY_CAP}, or none")
    return min(cap, _MAX_COUNT)


def _one_or_many(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _price_name(name: str) -> str:
    key, known = name.lower().replace("-", "_"), [field.name for field in fields(Prices)]
    if key not in known:
        raise InputError(f"{name[:60]!r} is not a price{suggest(key, known)}")
    return key


def _price_pair(pair: object) -> tuple[str, str]:
    name, _, usd = str(pair).partition("=")
    return name.strip(), usd.strip().removeprefix("$")


_Price = Annotated[
    tuple[Annotated[str, AfterValidator(_price_name)], Annotated[Number, within(0, 1000)]], BeforeValidator(_price_pair)
]


class SizeTable(Keys):
    """What a sizing rests on besides its trial. None leaves the value to the other inputs."""

    baseline: Annotated[Number, within(0, MAX_RATE)] | None = None
    # The start and the end of the plan's profile that only lead a trial to the baseline, and keep it there afterwards.
    warm_up: Seconds | None = None
    cool_down: Seconds | None = None
    spacing: Seconds | None = None  # the time between the rows that the profile was recorded in
    peak: Annotated[Number, within(0.001, MAX_RATE)] | None = None
    hold: Annotated[Seconds, within(1, MAX_SECONDS, format_duration)] | None = None
    traffic: Path | None = None
    column: tuple[str, ...] = ()
    values: Values | None = None
    dates: Literal["dmy", "mdy"] | None = None
    scale: Number = 1
    slo: SloText | None = None
    measured: Annotated[tuple[Path, ...], BeforeValidator(_one_or_many)] = ()
    overhead: Annotated[Seconds, within(0, limits.MAX_TIMEOUT_S, format_duration)] | None = None
    assume: tuple[str, ...] = ()
    retention: Annotated[Seconds, within(60, limits.MAX_RETENTION_S, format_duration)] | None = None
    account_concurrency: Annotated[Count, within(1, _MAX_COUNT)] | None = None
    reserved: bool = False  # `account_concurrency` is the function's own reserved concurrency
    emulated: bool = False  # the workload and the traffic were read from an emulator
    advised_reservation: Count | None = None  # a trial's reservation of this size was advised, so it is not a limit
    timed_fill: Annotated[Number, within(0, limits.MAX_BATCH)] | None = None  # the mean fill of the timed batches
    cap: Annotated[int | Literal["none"], BeforeValidator(_cap)] | None = None
    db_connections: Annotated[Count, within(1, _MAX_COUNT)] | None = None
    database: Annotated[str, Field(max_length=200, pattern=r"\S")] | None = None  # plans with the same name share it
    headroom: Annotated[float, BeforeValidator(_share)] = 0.2
    connections_per_invocation: Annotated[Number, within(0.01, _MAX_COUNT)] = 1
    architecture: Literal["arm64", "x86_64"] | None = None
    peaks_per_month: Annotated[Number, within(0, _MAX_COUNT)] | None = None
    peaks_at: Annotated[InstanceOf[PeakTimes], BeforeValidator(PeakTimes.parse)] | None = None
    # The messages that an invocation holds in production with the trial's setting. It bears only on the cost.
    batch_fill: Annotated[Number, within(1, limits.MAX_BATCH)] | None = None
    price: tuple[_Price, ...] = ()

    @classmethod
    def checked(cls, table: dict[str, Any], path: Path) -> dict[str, Any]:
        """The table of the plan at `path`, as options."""
        try:
            checked = cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"{path}: [size]: {BadValue.first_in(error, cls)}") from error
        parse_keys(Behaviours, checked.assume, f"{path}: [size]: assume")
        paths: dict[str, Any] = {key: path.parent / value for key, value in checked if isinstance(value, Path)}
        return (
            table | paths | ({"measured": [path.parent / one for one in checked.measured]} if checked.measured else {})
        )


class SizeOptions(SizeTable):
    source: str | None = None
    trial: str | None = None
    visibility_timeout: Annotated[WholeSeconds, within(1, limits.MAX_VISIBILITY_S, format_duration)] | None = None
    mapping: str | None = None
    profile: str | None = None
    region: str | None = None
    start: str | None = None
    end: str | None = None

    @classmethod
    def merged(cls, typed: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
        """`typed` holds the command's parameters, with None for each that was left out. They outrank `table`."""
        options = given(cls, typed)
        for name, others in _NEEDS.items():
            if name in options and not {**table, **options}.keys() & others:
                raise InputError(f"{flag(name)}: it has no effect without {' or '.join(map(flag, others))}")
        for names, complaint in _CLASHES.items():
            if options.keys() >= set(names):
                raise InputError(complaint)
        replaced = {key for name in options for key in _REPLACES.get(name, ())}
        for name in options.keys() & {"assume", "measured"}:  # where both say the same thing, the later one counts
            options[name] = [*table.get(name, ()), *options[name]]
        return {key: value for key, value in table.items() if key not in replaced} | options

    @property
    def assumed(self) -> dict[str, Any]:
        overhead = {} if self.overhead is None else {"overhead": self.overhead}
        return overhead | parse_keys(Behaviours, self.assume, "--assume")

    @property
    def database_limit(self) -> Database | None:
        if self.db_connections is None:
            return None
        database = Database(self.db_connections, self.connections_per_invocation, self.headroom)
        if database.cap < limits.MIN_CONCURRENCY_CAP:
            raise InputError(
                f"--db-connections: that leaves room for {database.cap} concurrent invocation(s), and the lowest"
                f" MaximumConcurrency is {limits.MIN_CONCURRENCY_CAP}; lower --headroom, or add a connection pool"
            )
        return database

    def prices(self, *, fifo: bool) -> Prices:
        unused = {name: f"`size` counts no {name}; leave it out" for name in ("logs", "metrics")}
        if fifo:
            unused["sqs"] = "a FIFO queue has prices of its own, like fifo_million"
        else:
            unused["fifo"] = "without --groups the queue is a standard one, with prices like sqs_million"
        for name, _ in self.price:
            if reason := unused.get(name.partition("_")[0]):
                raise InputError(f"--price: {name} has no effect: {reason}")
        listed = limits.X86_PRICES if self.architecture == "x86_64" else Prices()
        return replace(listed, **{name: Decimal(str(usd)) for name, usd in self.price})
