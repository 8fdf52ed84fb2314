"""What a consumer can deliver while a backlog stands, in closed form. Rates are of messages that succeed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from statistics import NormalDist

import numpy as np

from analysis.model.backlog import Scaler
from analysis.model.consumer import Consumer
from analysis.model.traffic import NEGLIGIBLE
from experiment import limits
from experiment.arrays import Floats
from experiment.behaviours import ERROR_BACK_OFF
from experiment.plan.workload import Workload

SEND_EVERY_S = 0.01  # a trial's generator gathers messages for this long, and the model takes producers to do the same
_MAX_ROUNDS, _SETTLED = 200, 1.001  # when to end a search for the concurrency at which a slowdown settles
_TRIED = 8  # how many concurrencies are tried in a search for the one that delivers most


class Limit(StrEnum):
    """What can hold a mapping's throughput down."""

    DEFAULT_MODE = auto()
    CAP = auto()
    POLLERS = auto()
    GROUPS = auto()
    IN_FLIGHT = auto()
    ACCOUNT = auto()
    INVOCATION_RATE = auto()
    ERRORS = auto()
    SLOWDOWN = auto()


class FillLimit(StrEnum):
    """What keeps a batch below its size although messages wait."""

    RECEIVE = auto()  # without a batching window, a batch gets only one receive
    POLLS = auto()  # the receives that fit in the batching window
    BYTES = auto()  # the bytes that a poller can read within the batching window
    PAYLOAD = auto()
    GROUPS = auto()  # a batch gets one receive from each FIFO group


@dataclass(frozen=True)
class Throughput:
    """A consumer's throughput. A function that slows under load is evaluated at one concurrency, `running`.

    If `running` is None, it is evaluated where its curve delivers most, or at the mapping's maximum if that is lower.
    """

    consumer: Consumer
    running: float | None = None

    def work_for(self, fill: float) -> float:
        """The function's mean time for a batch of `fill` messages, before any slowdown."""
        return self.consumer.workload.duration.mean + fill * self.consumer.workload.per_message.mean

    def slot_for(self, fill: float) -> float:
        """How long a batch of `fill` messages holds one unit of concurrency, on average."""
        return self.slowed * self.work_for(fill) + self.consumer.behaviours.overhead

    @cached_property
    def slowed(self) -> float:
        """The factor by which the slowdown multiplies the function's time."""
        if not (slowdown := self.consumer.workload.slowdown):
            return 1
        return slowdown.at(self.most_useful if self.running is None else self.running)

    @cached_property
    def most_useful(self) -> float:
        """The concurrency beyond which the mapping, or the curve as far as it is given, has no more to offer."""
        slowdown = self.consumer.workload.slowdown
        assert slowdown
        return min(slowdown.best or slowdown.points[-1][0], self.most_running)

    def running_with(self, units: float) -> float:
        """The invocations that run at once while a backlog stands. A slot is idle during Lambda's overhead."""
        consumer, workload, work_s = self.consumer, self.consumer.workload, self.work_for(self.fill)
        slots = min(units * (consumer.behaviours.slots if consumer.provisioned else 1), workload.groups or math.inf)
        batches_per_s = units * self.intake / self.fill if consumer.provisioned else math.inf

        def follows(running: float) -> float:
            held_s = work_s * workload.slowed_at(running)
            return min(held_s * min(slots / (held_s + consumer.behaviours.overhead), batches_per_s), limit)

        limit = consumer.concurrency_limit
        return _settled(follows)

    def running_at(self, rate: float) -> float:
        """The invocations that run at once at a steady rate. Thin batches take more of them than full ones."""

        def follows(running: float) -> float:
            then = replace(self, running=running)
            fill = float(then.fill_at(rate))
            return min(self.most_running, rate / fill * then.slowed * then.work_for(fill))

        return _settled(follows)

    @cached_property
    def best_units(self) -> int | None:
        """The MaximumConcurrency, or in provisioned mode the MaximumPollers, at which the most is delivered.

        It is None unless there is a point beyond which more concurrency delivers no more.
        """
        slowdown = self.consumer.workload.slowdown
        if not (slowdown and slowdown.best):
            return None
        best = replace(self, running=slowdown.best)
        units = round(best._slowed_rate / best.eps_per_unit, 6)
        near = (max(limits.MIN_POLLERS, rounded(units)) for rounded in (math.floor, math.ceil))
        return max(near, key=lambda count: round(self.delivered_by(count), 6))

    def delivered_by(self, units: float) -> float:
        """The rate that `units` deliver while a backlog stands, with the slowdown that they cause."""
        return replace(self, running=self.running_with(units))._slowed_rate

    @property
    def _slowed_rate(self) -> float:
        return (self.running or 0) * self.fill * self.success_share / (self.slowed * self.work_for(self.fill))

    @cached_property
    def slot_s(self) -> float:
        return self.slot_for(self.fill)

    def error_share(self, fill: float) -> float:
        """The share of invocations with `fill` messages that fail as a whole."""
        consumer, workload = self.consumer, self.consumer.workload
        in_time = 1 - timeout_share(consumer, fill, self.slowed)
        records = 1 if consumer.mapping.partial_batch else (1 - workload.record_failures) ** fill
        return min(0.99, 1 - in_time * (1 - workload.errors) * records)

    @cached_property
    def success_share(self) -> float:
        """The share of deliveries that succeed, when batches are full."""
        alone = self.consumer.workload.record_failures if self.consumer.mapping.partial_batch else 0
        return (1 - alone) * (1 - self.error_share(self.fill))

    @property
    def per_receive(self) -> int:
        return min(self.consumer.max_batch, self.consumer.behaviours.fill)

    @cached_property
    def intake(self) -> float:
        """The messages a second that one poller can receive. Its poll rate or its bandwidth limits each receive."""
        behaviours, size = self.consumer.behaviours, self.consumer.workload.size
        poll_s, bytes_s = 1 / behaviours.polls, self.per_receive * size.mean / behaviours.bandwidth
        receive_s = max(poll_s, bytes_s)
        if spread := math.sqrt(self.per_receive * size.variance) / behaviours.bandwidth:
            z = abs(poll_s - bytes_s) / spread  # the mean of the longer, with a receive's bytes taken as normal
            above = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * math.erfc(z / math.sqrt(2)) / 2
            receive_s += min(poll_s, bytes_s, spread * above)
        return self.per_receive / receive_s

    @cached_property
    def _fills(self) -> dict[FillLimit, float]:
        consumer, behaviours, window_s = self.consumer, self.consumer.behaviours, self.consumer.mapping.batch_window_s
        heavy = consumer.workload.mean_size * self.per_receive * behaviours.polls > behaviours.bandwidth
        # Default mode documents no rate of receiving.
        in_window = window_s and (math.floor(self.intake * window_s + NEGLIGIBLE) if consumer.provisioned else math.inf)
        return {
            FillLimit.PAYLOAD: consumer.max_batch,
            FillLimit.RECEIVE if not window_s else FillLimit.BYTES if heavy else FillLimit.POLLS: max(
                behaviours.fill, in_window
            ),
            FillLimit.GROUPS: (consumer.workload.groups or math.inf) * behaviours.fill,
        }

    @cached_property
    def fill(self) -> float:
        """Messages in one invocation while a backlog stands."""
        return min(self._fills.values())

    @property
    def fill_limit(self) -> FillLimit | None:
        """What keeps batches below their size, or None if they can be full."""
        return min(self._fills, key=self._fills.__getitem__) if self.fill < self.consumer.mapping.batch else None

    def fill_at(self, rate: Floats | float) -> Floats:
        """The mean batch at a steady rate, which is thin while the mapping has receives and slots to spare."""
        consumer, behaviours, workload = self.consumer, self.consumer.behaviours, self.consumer.workload
        rate = np.maximum(rate, NEGLIGIBLE)
        units = np.clip(rate / self.eps_per_unit, self.min_units, self.max_units)
        gatherers, slots = (units, units * behaviours.slots) if consumer.provisioned else (1, units)
        spare = np.minimum(slots, min(workload.groups or math.inf, consumer.concurrency_limit))
        fills = (
            1 + rate * consumer.mapping.batch_window_s / gatherers,
            rate * SEND_EVERY_S,
            rate / (units * behaviours.polls) * consumer.provisioned,
            rate * self.slot_for(0) / np.maximum(spare - rate * self.slowed * workload.per_message.mean, NEGLIGIBLE),
        )
        return np.asarray(np.minimum(np.maximum.reduce(fills), self.fill))

    @cached_property
    def eps_per_slot(self) -> float:
        return self.fill * self.success_share / self.slot_s

    @cached_property
    def eps_per_unit(self) -> float:
        """The rate of one unit of scaling, which is a poller, or in default mode one concurrent invocation."""
        if not self.consumer.provisioned:
            return self.eps_per_slot
        return min(self.intake * self.success_share, self.consumer.behaviours.slots * self.eps_per_slot)

    @property
    def min_units(self) -> int:
        pollers = self.consumer.mapping.poller_range
        return pollers[0] if pollers else min(limits.DEFAULT_MODE_START, self.max_units)

    @property
    def max_units(self) -> int:
        pollers = self.consumer.mapping.poller_range
        return pollers[1] if pollers else self.consumer.max_concurrency

    @cached_property
    def eps_per_group(self) -> float:
        """The rate of a FIFO group that is never empty. It gives each batch one receive, and a failure blocks it."""
        consumer, fill = self.consumer, min(self.fill, self.per_receive)
        turn_s = self.slot_s + consumer.mapping.batch_window_s * (consumer.max_batch > self.per_receive)
        succeeds = (1 - self.error_share(fill)) * math.pow(1 - consumer.workload.record_failures, fill)
        return fill / (turn_s + (1 - succeeds) * consumer.visibility_timeout_s)

    def units_for(self, rate: float) -> int:
        return math.ceil(round(rate / self._carrying(rate).eps_per_unit, 6))

    def concurrency_for(self, rate: float) -> int:
        return math.ceil(round(rate / self._carrying(rate).eps_per_slot, 6))

    def _carrying(self, rate: float) -> "Throughput":
        """A copy with the slowdown that `rate` causes in full batches, or at its best if it cannot carry `rate`."""
        workload = self.consumer.workload
        if not workload.slowdown:
            return self
        alone = rate * self.work_for(self.fill) / self.fill / self.success_share
        most = self._most_delivering
        return replace(self, running=_settled(lambda running: min(most, alone * workload.slowed_at(running))))

    @cached_property
    def _at_ceiling(self) -> "Throughput":
        """A copy with the slowdown at its highest throughput, or at `running` if traffic drove it past that point."""
        if not self.consumer.workload.slowdown:
            return self
        return replace(self, running=max(self.running or 0, self._most_delivering))

    @cached_property
    def _most_delivering(self) -> float:
        """The concurrency that delivers most. Even if more always seems to help, timeouts set a limit."""
        slowdown = self.consumer.workload.slowdown
        if slowdown and slowdown.best:
            return self.most_useful
        tried = np.geomspace(self.most_running, self.most_useful, _TRIED).tolist()
        return float(max(tried, key=lambda running: replace(self, running=running)._slowed_rate))

    @cached_property
    def most_running(self) -> float:
        return self.running_with(self.max_units)

    @cached_property
    def outer_limits(self) -> dict[Limit, float]:
        """The rate that each limit beyond the mapping's own maximum allows."""
        consumer, hot = self.consumer, self.consumer.workload.hot_groups
        groups = hot.count / hot.share if hot else consumer.workload.groups or math.inf
        top = self._at_ceiling
        is_past_best = consumer.workload.slowdown and self.most_running > self._most_delivering
        return {
            Limit.SLOWDOWN: top._slowed_rate if is_past_best else math.inf,
            Limit.GROUPS: groups * (self if hot else top).eps_per_group,
            Limit.IN_FLIGHT: limits.MAX_IN_FLIGHT / top.slot_s,
            Limit.ACCOUNT: consumer.concurrency_limit * top.eps_per_slot,
            Limit.INVOCATION_RATE: consumer.concurrency_limit * limits.INVOCATIONS_PER_S_PER_CONCURRENCY * self.fill,
            Limit.ERRORS: self.backed_off * self.eps_per_slot,
        }

    @property
    def ceilings(self) -> dict[Limit, float]:
        mapping = self.consumer.mapping
        own = Limit.POLLERS if mapping.poller_range else Limit.CAP if mapping.max_concurrency else Limit.DEFAULT_MODE
        most = self.max_units * self._at_ceiling.eps_per_unit if self.ramp else self.min_units * self.eps_per_unit
        return {own: most} | self.outer_limits

    @property
    def ramp(self) -> float:
        behaviours = self.consumer.behaviours
        return behaviours.ramp if self.consumer.provisioned else behaviours.default_ramp

    @cached_property
    def scaler(self) -> Scaler:
        ceiling, growth = min(self.ceilings.values()), max(self.ramp, NEGLIGIBLE) * self.eps_per_unit / 60
        return Scaler(floor=min(self.min_units * self.eps_per_unit, ceiling), ceiling=ceiling, growth=growth)

    @property
    def backed_off(self) -> float:
        """The concurrency c at which failed invocations take as much away as the mapping regains.

        Each second c x errors / slot_s of them fail, and each takes away ERROR_BACK_OFF x (c - 5): a quadratic in c.
        """
        consumer, errors, start = self.consumer, self.error_share(self.fill), limits.DEFAULT_MODE_START
        if consumer.mapping.partial_batch or not errors:
            return math.inf
        per_minute = (
            limits.PROVISIONED_CONCURRENCY_PER_MINUTE if consumer.provisioned else consumer.behaviours.default_ramp
        )
        return start / 2 + math.sqrt(start**2 / 4 + per_minute / 60 * self.slot_s / (ERROR_BACK_OFF * errors))


def _settled(follows: Callable[[float], float]) -> float:
    """The lowest fixed point of `follows`: where the concurrency comes to rest if it starts from zero."""
    running = follows(0)
    for _ in range(_MAX_ROUNDS):
        before, running = running, follows(running)
        if running <= _SETTLED * before:
            break
    return running


def slowed_at(workload: Workload, running: Floats) -> Floats:
    """`Workload.slowed_at`, for many concurrencies at once."""
    return workload.slowdown.at_each(running) if workload.slowdown else np.ones_like(running)


def timeout_share(consumer: Consumer, fill: float | None = None, slowed: float = 1) -> float:
    """The share of batches, full by default, that time out: by one slow draw, or by many that add up."""
    fill, once, each = fill or consumer.mapping.batch, consumer.workload.duration, consumer.workload.per_message
    if consumer.workload.max_invocation(math.ceil(fill), slowed) < consumer.timeout_s:
        return 0
    spare_s = consumer.timeout_s / slowed - once.mean - fill * each.mean
    in_time = (1 - once.share_above(once.mean + spare_s)) * math.pow(1 - each.share_above(each.mean + spare_s), fill)
    spread_s = math.sqrt(fill * each.variance)
    return max(1 - in_time, NormalDist().cdf(-spare_s / spread_s) if spread_s else 0)
