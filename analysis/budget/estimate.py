"""What a run may take of an account's concurrency and of its user's money, and which attempts fit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from analysis.budget.demand import Demand, collecting, demand_of
from experiment import limits
from experiment.cost import Usage, cost_of
from experiment.plan.plans import Attempt
from experiment.plan.trial import MAX_MESSAGES, Trial
from experiment.plan.units import MB
from experiment.store.runner import MAX_BUILD_MINUTES, START_MINUTES, STOP_MINUTES, Build, machine_for

# Every attempt polls the control plane, which allows the whole account 15 calls a second.
_MAX_SIDE_BY_SIDE = 20
# Loads that are sent on time share the generator and the uplink, so only light ones run together.
_MAX_PACED, _MAX_SHARED_EPS, _MAX_SHARED_BYTES = 3, 6_000, 20 * MB
_HEADROOM = 1.25  # times the expected concurrency, as being throttled by its guard makes an attempt invalid
_MIN_SLACK_S = 600  # the least time that the runner's build allows for each wave's waits


@dataclass(frozen=True)
class TooManyMessages:
    attempt: Attempt
    messages: int
    max_pollers: int | None  # the most pollers that would fit


@dataclass(frozen=True)
class TooMuchConcurrency:
    attempt: Attempt
    demand: Demand
    allowance: "Allowance"
    room: int  # the concurrency that the attempt may take
    # Each of these alone would make the attempt fit.
    min_unreserved: int
    min_share: float | None
    cap: tuple[str, int] | None  # a key of the plan, and its highest value


@dataclass(frozen=True)
class TooCostly:
    usd: float
    max_usd: float
    affordable: list[Attempt] | None  # attempts that fit the budget together; None if the user cannot choose them


Refusal = TooManyMessages | TooMuchConcurrency | TooCostly


@dataclass(eq=False)
class Refused(Exception):
    refusal: Refusal


@dataclass(frozen=True)
class Allowance:
    """A run's share of the unreserved concurrency that other functions leave free."""

    unreserved: int
    share: float
    others: int = 0
    mixes_loads: bool = False  # paced loads may run beside backlogs: they are light, and wait for the uploads

    @property
    def free(self) -> int:
        return self.unreserved - self.others

    @property
    def allowed(self) -> int:
        return math.floor(max(self.free, 0) * self.share + 1e-9)

    @property
    def reservable(self) -> int:
        return max(self.unreserved - limits.MIN_UNRESERVED, 0)

    def admit(self, attempt: Attempt) -> Attempt:
        """The attempt, with a guard (a reservation) if it could exceed the share. Raises Refused if it cannot fit."""
        demand = demand_of(attempt.trial)
        # Reading a plan has held a profile to this. A backlog's size follows from the prediction, made only here.
        if not attempt.trial.paced and demand.messages > MAX_MESSAGES:
            pollers = int(demand.worst_pollers * MAX_MESSAGES // demand.messages)
            raise Refused(TooManyMessages(attempt, demand.messages, pollers if pollers >= limits.MIN_POLLERS else None))
        if demand.expected_concurrency > self._room(demand):
            raise Refused(self._too_much(attempt, demand))
        return replace(attempt, guard_concurrency=self._guard(demand))

    def guarded(self, attempt: Attempt) -> Attempt:
        """Like `admit`, but never refuses. The guard still protects the account; a throttle makes the trial invalid."""
        return replace(attempt, guard_concurrency=self._guard(demand_of(attempt.trial)))

    def waves(self, attempts: Iterable[Attempt]) -> list[list[Attempt]]:
        """The admitted attempts, in groups that can run side by side. First fit, in their order."""
        admitted = [self.admit(attempt) for attempt in attempts]
        demands = _demands(admitted)
        waves: list[list[Attempt]] = []
        for attempt in admitted:
            if wave := next((wave for wave in waves if self._fit([*wave, attempt], demands)), None):
                wave.append(attempt)
            else:
                waves.append([attempt])
        return waves

    def roomy_share(self, trial: Trial) -> float:
        """The share, raised in steps of 5% until a guard leaves the trial headroom; 1 if no guard can."""
        demand = demand_of(trial)
        wanted = min(demand.worst_concurrency, _HEADROOM * demand.expected_concurrency)
        raised = replace(self, share=min(1, max(self.share, math.ceil(20 * wanted / max(self.free, 1)) / 20)))
        return raised.share if raised._guard(demand) is None or raised._room(demand) == raised.allowed else 1

    def _room(self, demand: Demand) -> int:
        """The concurrency that a trial may take: `allowed`, or less if it needs more reserved than is reservable."""
        reserves = self._guard(demand) is not None or demand.trial.reserved_concurrency
        return min(self.allowed, self.reservable * demand.trial.concurrency_per_batch) if reserves else self.allowed

    def _guard(self, demand: Demand) -> int | None:
        # If the whole account is allowed, its own limit is the guard. That does not hold for a backlog, which may reach
        # its worst case: the account's limit would then be measured in place of the pollers'.
        own_limit = self.allowed == self.unreserved and demand.trial.paced
        if own_limit or demand.worst_concurrency <= self.allowed:
            return None
        return min(self.allowed // demand.trial.concurrency_per_batch, self.reservable)

    def _fit(self, wave: list[Attempt], demands: dict[str, Demand]) -> bool:
        reserved = sum(attempt.guard_concurrency or attempt.trial.reserved_concurrency or 0 for attempt in wave)
        if len(wave) > _MAX_SIDE_BY_SIDE or _worst(wave, demands) > self.allowed or reserved > self.reservable:
            return False
        if any(attempt.trial.own_function for attempt in wave):  # trials cannot share its concurrency or metrics
            return False
        paced = [attempt.trial for attempt in wave if attempt.trial.paced]
        return (
            self.mixes_loads
            or not paced
            or (
                len(paced) == len(wave) <= _MAX_PACED
                and sum(trial.peak_eps for trial in paced) <= _MAX_SHARED_EPS
                and sum(trial.peak_eps * trial.mean_size for trial in paced) <= _MAX_SHARED_BYTES
            )
        )

    def _too_much(self, attempt: Attempt, demand: Demand) -> TooMuchConcurrency:
        trial, expected, room = attempt.trial, demand.expected_concurrency, self._room(demand)
        raised = replace(self, share=self.roomy_share(trial))
        share = raised.share if expected <= raised._room(demand) else None
        for_its_share = math.ceil(round(expected / self.share, 6)) + self.others
        quota = max(for_its_share, expected + limits.MIN_UNRESERVED, limits.DEFAULT_ACCOUNT_CONCURRENCY)
        batches = self.allowed // trial.concurrency_per_batch
        if trial.reserved_concurrency:
            key, most, least = "reserved_concurrency", room // trial.concurrency_per_batch, 1
        elif trial.poller_range:
            key, most = trial.max_pollers_key, batches // limits.POLLER_CONCURRENCY
            least = trial.poller_range[0] if key == "max_pollers" else limits.MIN_POLLERS  # `pollers` lowers both
        else:
            key, most, least = "max_concurrency", min(batches, limits.MAX_CONCURRENCY_LIMIT), limits.MIN_CONCURRENCY_CAP
        return TooMuchConcurrency(attempt, demand, self, room, quota, share, (key, most) if most >= least else None)


@dataclass(frozen=True)
class Estimate:
    """Upper bounds on what these waves of attempts take."""

    waves: list[list[Attempt]]
    expiry_s: float
    wait_s: float  # for late logs and metrics
    in_region: bool = field(default=False, kw_only=True)
    _of_whole: Mapping[str, Demand] | None = field(default=None, kw_only=True)  # reused from a larger estimate

    @cached_property
    def attempts(self) -> list[Attempt]:
        """In the plan's order."""
        return sorted((attempt for wave in self.waves for attempt in wave), key=lambda attempt: int(attempt.id[1:]))

    @cached_property
    def _demands(self) -> dict[str, Demand]:
        return {one.id: self._of_whole[one.id] for one in self.attempts} if self._of_whole else _demands(self.attempts)

    @property
    def usage(self) -> Usage:
        return sum((demand.usage + collecting(self.wait_s) for demand in self._demands.values()), Usage())

    @property
    def seconds(self) -> float:
        return sum(max(self._demands[attempt.id].seconds for attempt in wave) for wave in self.waves)

    @property
    def upload_bytes(self) -> int:
        return sum(demand.upload_bytes for demand in self._demands.values())

    @property
    def peak_megabits(self) -> float:
        """The peak megabits a second of the paced loads. A backlog is sent at whatever speed there is."""
        return max(sum(each.trial.peak_eps * each.trial.mean_size for each in wave) for wave in self.waves) * 8 / 1e6

    @property
    def build(self) -> Build | None:
        """The runner's machine and timeout, for a run in the Region."""
        if not self.in_region:
            return None
        demands = self._demands.values()
        machine = machine_for(
            eps=max(sum(attempt.trial.peak_eps for attempt in wave) for wave in self.waves),
            megabits=self.peak_megabits,
            messages=max(demand.messages for demand in demands),
        )
        fill_bytes = sum(one.trial.backlog * one.trial.mean_size for one in demands)
        fill_bytes += sum(one.upload_bytes for one in demands if not one.trial.paced)
        seconds = self.seconds + len(self.waves) * max(self.wait_s, _MIN_SLACK_S)
        seconds += fill_bytes * 8 / 1e6 / machine.max_megabits
        return Build(machine, min(START_MINUTES + math.ceil(seconds / 60) + STOP_MINUTES, MAX_BUILD_MINUTES))

    @property
    def expected_concurrency(self) -> int:
        return max(sum(self._demands[attempt.id].expected_concurrency for attempt in wave) for wave in self.waves)

    @property
    def worst_concurrency(self) -> int:
        return max(_worst(wave, self._demands) for wave in self.waves)

    @property
    def costs(self) -> dict[str, float]:
        """In dollars: by part, and the `total`."""
        by_wave = (sum((self._demands[attempt.id].abandoned for attempt in wave), Usage()) for wave in self.waves)
        abandoned = max(cost_of(usage).total for usage in by_wave)  # only one wave at a time can be left to its expiry
        duplicates = cost_of(sum((demand.duplicates for demand in self._demands.values()), Usage())).total
        parts = vars(cost_of(self.usage)) | {"duplicates": duplicates, "expiry": abandoned * Decimal(self.expiry_s)}
        if build := self.build:
            parts["build"] = build.max_usd
        return {name: float(usd) for name, usd in (parts | {"total": sum(parts.values())}).items()}

    def over(self, max_usd: float) -> TooCostly | None:
        total = self.costs["total"]
        if total <= max_usd:
            return None
        affordable: list[Attempt] = []
        for attempt in self.attempts:
            if self._only([*affordable, attempt]).costs["total"] <= max_usd:
                affordable.append(attempt)
        return TooCostly(total, max_usd, affordable)

    def _only(self, attempts: list[Attempt]) -> "Estimate":
        ids = {attempt.id for attempt in attempts}
        waves = [kept for wave in self.waves if (kept := [attempt for attempt in wave if attempt.id in ids])]
        return Estimate(waves, self.expiry_s, self.wait_s, in_region=self.in_region, _of_whole=self._demands)


def _demands(attempts: list[Attempt]) -> dict[str, Demand]:
    return {attempt.id: demand_of(attempt.trial) for attempt in attempts}


def _worst(wave: list[Attempt], demands: dict[str, Demand]) -> int:
    return sum(
        (attempt.guard_concurrency or 0) * attempt.trial.concurrency_per_batch or demands[attempt.id].worst_concurrency
        for attempt in wave
    )
