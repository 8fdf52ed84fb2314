"""What several consumers take together from an account's concurrency, a function's reservation and a database."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from analysis.gate.judgement import Judgement
from analysis.gate.result import SharedCode
from analysis.model.throughput import Throughput
from analysis.sizing.inputs.options import SizeTable
from analysis.sizing.scenario import Scenario
from experiment import limits

K = TypeVar("K", bound=Hashable)


class Demand(NamedTuple):
    """One plan's consumer. Two plans may be for one mapping, and two mappings may invoke one function."""

    plan: str
    mapping: str
    function: str
    region: str
    reserved: int | None
    planned_reserved: int | None  # what the function had when the plan was written
    peak: int  # the invocations that it runs at once at its peak
    most: int  # the most invocations at once that its setting allows
    table: SizeTable
    account_limit: int | None


class Reserved(NamedTuple):
    """A function's reserved concurrency, as the infrastructure code declares it."""

    function: str
    region: str
    concurrency: int


class Quota(NamedTuple):
    concurrency: int
    source: Literal["option", "plan", "lowest", "default"]  # `lowest`: the plans differ


class Use(NamedTuple):
    code: SharedCode
    name: str  # of the Region, the function or the database
    parts: dict[str, float]  # by plan, or for reservations by function; the empty name is for functions elsewhere
    allowed: float | None  # None if no limit is stated
    quota: Quota | None = None  # the account's concurrency, or the database's connections

    @property
    def used(self) -> float:
        return round(sum(self.parts.values()), 6)

    @property
    def is_exceeded(self) -> bool:
        return self.allowed is not None and self.used > self.allowed


def concurrency_of(verdict: Judgement, scenario: Scenario) -> tuple[int, int]:
    """The consumer's concurrency at its peak in a likely run, and the most that its setting allows."""
    deployment, prediction = verdict.deployment, verdict.prediction
    if not deployment.enabled or deployment.reserved_concurrency == 0:
        return 0, 0
    consumer = deployment.applied_to(scenario.consumer)
    most = min(
        consumer.max_concurrency, consumer.concurrency_limit, consumer.workload.groups or consumer.max_concurrency
    )
    if prediction and prediction.backlog.drains:
        return min(most, prediction.likely.first.peak_concurrency), most
    return most if prediction else min(most, Throughput(consumer).concurrency_for(scenario.traffic.peak)), most


def shared_uses(
    demands: Sequence[Demand],
    declared: Sequence[Reserved],
    before: Sequence[Reserved] | None,
    account_concurrency: int | None,
    *,
    together: bool,
) -> Iterator[Use]:
    """The use of each shared limit. Anything that names no Region may be deployed to any, and so counts in each.

    `before` is what `--base` declares. `together` means that the peaks may coincide.
    """
    regions = {one.region for one in demands if one.region} or {one.region for one in declared if one.region} or {""}
    for region in sorted(regions):
        if here := [one for one in demands if one.region in ("", region)]:
            functions = [one for one in declared if one.region in ("", region)]
            earlier = before and [one for one in before if one.region in ("", region)]
            name, quota = region if len(regions) > 1 else "", _quota(here, account_concurrency)
            yield from _account(name, here, functions, _elsewhere(here, functions, earlier), quota, together)
    for function, sharing in _grouped(demands, lambda one: one.function).items():
        if (reserved := sharing[0].reserved) and len(peaks := _peaks(sharing, together=True)) > 1:
            yield Use("shared_function", function, peaks if together else _peaks(sharing, together), reserved)
    named = [one for one in demands if one.table.database]
    for sharing in _grouped(named, lambda one: str(one.table.database).strip().casefold()).values():
        yield _database(sharing)


def _quota(demands: Sequence[Demand], given: int | None) -> Quota:
    if given:
        return Quota(given, "option")
    stated = {one.account_limit for one in demands if one.account_limit} or set(_unreserved(demands))
    if not stated:
        return Quota(limits.DEFAULT_ACCOUNT_CONCURRENCY, "default")
    return Quota(min(stated), "plan" if len(stated) == 1 else "lowest")


def _unreserved(demands: Iterable[Demand]) -> list[int]:
    tables = (one.table for one in demands)
    return [table.account_concurrency for table in tables if table.account_concurrency and not table.reserved]


def _elsewhere(demands: Sequence[Demand], declared: Sequence[Reserved], before: Sequence[Reserved] | None) -> int:
    """What the account's other functions reserve. A plan from a live account gives its quota and the unreserved part.

    The difference includes what the code had reserved then. Only `--base` can show that a reservation is new.
    """
    totals = [one.account_limit - free for one in demands if one.account_limit for free in _unreserved([one])]
    in_code = {one.function: one.concurrency for one in (declared if before is None else before)}
    in_code |= {one.function: one.planned_reserved or 0 for one in demands if one.account_limit or before is None}
    return max(0, max(totals, default=0) - sum(in_code.values()))


def _account(
    region: str, demands: Sequence[Demand], declared: Sequence[Reserved], elsewhere: int, quota: Quota, together: bool
) -> Iterator[Use]:
    parts: dict[str, float] = {one.function: one.reserved for one in demands if one.reserved}
    parts |= {one.function: one.concurrency for one in declared if one.function not in parts}
    parts |= {"": elsewhere} if elsewhere else {}
    if parts:
        yield Use("reservations", region, parts, max(0, quota.concurrency - limits.MIN_UNRESERVED), quota)
    if peaks := _peaks([one for one in demands if one.reserved is None], together):
        yield Use("peaks", region, peaks, max(0, quota.concurrency - sum(parts.values())), quota)


def _peaks(demands: Iterable[Demand], together: bool) -> dict[str, float]:
    each = _one_for_each_mapping(demands, lambda one: one.peak)
    return {one.plan: one.peak for one in (each if together else each[:1])}


def _database(demands: Sequence[Demand]) -> Use:
    """A cap must hold whenever the peaks come, as an outage leaves a backlog for every consumer at once."""
    parts: dict[str, float] = {}
    for sharing in _grouped(demands, lambda one: one.function).values():
        left = sharing[0].reserved or math.inf
        for one in _one_for_each_mapping(sharing, lambda one: one.most * one.table.connections_per_invocation):
            parts[one.plan] = min(one.most, left) * one.table.connections_per_invocation
            left -= min(one.most, left)
    name, tables = str(demands[0].table.database), [one.table for one in demands]
    stated = {(one.db_connections * (1 - one.headroom), one.db_connections) for one in tables if one.db_connections}
    if not stated:
        return Use("database", name, parts, None)
    allowed, connections = min(stated)
    quota = Quota(connections, "plan" if len(stated) == 1 else "lowest")
    return Use("database", name, parts, math.floor(round(allowed, 6)), quota)


def _one_for_each_mapping(demands: Iterable[Demand], size: Callable[[Demand], float]) -> list[Demand]:
    """The largest demand for each mapping, sorted with the largest first."""
    largest = (max(plans, key=size) for plans in _grouped(demands, lambda one: one.mapping).values())
    return sorted(largest, key=size, reverse=True)


def _grouped(demands: Iterable[Demand], key: Callable[[Demand], K]) -> dict[K, list[Demand]]:
    groups = defaultdict(list)
    for demand in demands:
        groups[key(demand)].append(demand)
    return groups
