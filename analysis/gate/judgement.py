"""One deployment against an SLO, and the smallest change that would let it pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

from analysis.model.consumer import NO_LIMIT, Consumer
from analysis.model.prediction import Goal, Prediction, lowest_that_passes
from analysis.model.throughput import Limit, timeout_share
from analysis.sizing.deployment import Deployment
from analysis.sizing.margins import capped, concurrency_above_cap
from analysis.sizing.options import RankedSettings, binding_limit
from analysis.sizing.rules import Breach, Rule, first_breach, mended
from analysis.sizing.scenario import Scenario
from analysis.sizing.trials import TriedDeployment, deciding
from experiment import limits
from experiment.infrastructure.mapping import FoundMapping
from experiment.plan.slo import Slo

# Why a deployment misses. `ramp`: capacity reaches the peak too late. `ceiling`: capacity never reaches the peak.
# `function`: messages are late with no backlog. `cap`: the concurrency can exceed the plan's cap.
# `groups`, `delay`, `retries` and `cold_starts`: the thing named makes messages late.
MissCause = Literal[
    Rule, "ceiling", "throttles", "function", "ramp", "groups", "delay", "retries", "cold_starts", "cap"
]


class Judgement(NamedTuple):
    deployment: Deployment
    cause: MissCause | None  # None: it passes
    prediction: Prediction | None = None  # None: it broke a rule
    tried: TriedDeployment | None = None  # the trial that overruled the model
    above_cap: int | None = None  # the invocations that it can run at once, if the plan allows fewer
    breach: Breach | None = None

    @property
    def age_s(self) -> float | None:
        """The cautious age, or that of the trial. None if messages wait without end or are lost, or it broke a rule."""
        if self.tried or not self.prediction or not self.prediction.backlog.drains:
            return self.tried.age_s if self.tried else None
        return round(age_s, 2) if math.isfinite(age_s := self.prediction.cautious_age_s) else None


@dataclass(frozen=True)
class Gate:
    """The scenario gives the work and the traffic. All that is deployed comes from the deployment that is judged."""

    scenario: Scenario
    slo: Slo

    def verdict(self, deployment: Deployment) -> Judgement:
        if breach := first_breach(deployment, self.scenario):
            return Judgement(deployment, breach.rule, breach=breach)
        prediction = self._predict(deployment)
        verdict = Judgement(deployment, _cause(prediction), prediction)
        tried = self.trial_for(deployment)
        # No trial lasts as long as the retention, and one that stopped early may have missed a group's slow backlog.
        is_unseen = verdict.cause == "retention" or (verdict.cause == "groups" and tried and tried.shortened)
        if tried and tried.met != (verdict.cause is None) and not is_unseen:
            verdict = verdict._replace(cause=None if tried.met else "ramp", tried=tried)
        above_cap = concurrency_above_cap(prediction.consumer, self.scenario.cap)
        return verdict._replace(cause=verdict.cause or "cap", above_cap=above_cap) if above_cap else verdict

    def explained(self, deployment: Deployment) -> Judgement:
        """The verdict, with a miss blamed on the first cause without which the deployment would pass."""
        verdict = self.verdict(deployment)
        if verdict.tried or not verdict.prediction or verdict.cause not in ("function", "ramp", "ceiling", "groups"):
            return verdict
        consumer = verdict.prediction.consumer
        untimed, window_s = replace(consumer, timeout=NO_LIMIT), consumer.mapping.batch_window_s
        # A few retries can tip a consumer that is short of pollers, and then it is the shortage that needs mending.
        short = verdict.cause in ("ramp", "ceiling")
        retried = consumer.workload.has_failures and not (short and self._ranking(deployment).any_passing())
        without: dict[MissCause, Consumer | None] = {
            "timeout": untimed if timeout_share(consumer) else None,
            "retries": untimed.with_workload(errors=0, record_failures=0) if retried else None,
            "delay": consumer.with_workload(delay=0),
            "groups": consumer.with_workload(groups=None, hot_groups=None),
            "function": consumer.with_mapping(batch_window=0) if window_s >= self.slo.seconds else None,
            "cold_starts": consumer.with_workload(init=0),
        }
        if deployment.delay_s >= self.slo.seconds:
            return verdict._replace(cause="delay")
        for cause, other in without.items():
            if other and other != consumer and self.scenario.predict(other).reaches(Goal.CAUTIOUS):
                return verdict._replace(cause=cause)
        return verdict

    def trial_for(self, deployment: Deployment) -> TriedDeployment | None:
        """The trial whose outcome applies to this deployment, if there is one."""
        alike = (
            one
            for one in self.scenario.tried
            if one.settles(deployment.setting) and self._conditions(one.deployment) == self._conditions(deployment)
        )
        return deciding(alike, deployment.setting)

    def _conditions(self, deployment: Deployment) -> tuple[object, ...]:
        """Everything but scaling that affects the ages. A trial applies only to deployments that share all of it."""
        workload = self.scenario.consumer.workload
        timeouts = timeout_share(deployment.applied_to(self.scenario.consumer))
        reserved = deployment.reserved_concurrency
        reserved = reserved if reserved and self._predict(deployment).takes_all_concurrency else None
        retried = workload.has_failures or timeouts or reserved
        retries = (deployment.visibility_timeout_s, deployment.setting.partial_batch) if retried else None
        return reserved, deployment.fifo, deployment.delay_s, timeouts, retries, reserved and deployment.max_receives

    def nearest(self, deployment: Deployment, planned: Deployment) -> Judgement | None:
        """The least changed deployment that passes. `planned` gives other values to try."""
        starts = [
            self._within_cap(start)
            if concurrency_above_cap(start.applied_to(self.scenario.consumer), self.scenario.cap)
            else start
            for start in dict.fromkeys(mended(one, self.scenario) for one in self._starts(deployment, planned))
            if start
        ]
        changes = (change(one) for change in (self._one_change, self._rescaled) for one in starts)
        hopeful = (
            one for one in chain(starts, *changes) if self.scenario.tried or self._predict(one).may_reach(Goal.CAUTIOUS)
        )
        verdicts = map(self.verdict, hopeful)
        return next((verdict for verdict in verdicts if verdict.cause is None), None)

    def _starts(self, deployment: Deployment, planned: Deployment) -> Iterator[Deployment]:
        """Deployments to start from, with and without the plan's batching: as is, each value eased, and all eased."""
        workload, cause = self.scenario.consumer.workload, self.verdict(deployment).cause
        batching = {"batch": planned.setting.batch, "batch_window": planned.setting.batch_window_s}
        eased: dict[str, Any] = {"delay_s": min(deployment.delay_s, planned.delay_s)}
        if cause == "retention":
            eased["retention_s"] = max(deployment.retention_s, limits.DEFAULT_RETENTION_S)
        if timeout_share(deployment.applied_to(self.scenario.consumer)):
            eased["timeout_s"] = max(deployment.timeout_s, planned.timeout_s)
        if workload.has_failures:
            eased["visibility_timeout_s"] = min(deployment.visibility_timeout_s, planned.visibility_timeout_s)
            eased["partial_batch"] = deployment.setting.partial_batch or planned.setting.partial_batch
        for keys in ({}, *({key: value} for key, value in eased.items()), eased):
            yield deployment.changed(**batching, **keys)
            yield deployment.changed(**keys)
        if cause == "function" and deployment.setting.batch_window_s:
            yield deployment.changed(batch=min(deployment.setting.batch, limits.MESSAGES_PER_POLL), batch_window=0)

    def _within_cap(self, deployment: Deployment) -> Deployment:
        cap, pollers = self.scenario.cap or 0, deployment.setting.poller_range
        if pollers and (most := cap // self.scenario.slots) >= limits.MIN_POLLERS:
            return deployment.changed(min_pollers=min(pollers[0], most), max_pollers=most)
        return _with_setting(deployment, self._ranking(deployment).consumer(0))

    def _one_change(self, deployment: Deployment) -> Iterator[Deployment]:
        setting, scenario = deployment.setting, self.scenario
        room = min(deployment.applied_to(self.scenario.consumer).concurrency_limit, scenario.cap or NO_LIMIT)
        if setting.poller_range:
            low, high = setting.poller_range
            yield from self._least(
                deployment, "max_pollers", high, min(room // scenario.slots, limits.MAX_POLLERS_LIMIT)
            )
            yield from self._least(deployment, "min_pollers", low, min(high, limits.MIN_POLLERS_LIMIT))
        elif setting.max_concurrency:
            most = min(room, limits.MAX_CONCURRENCY_LIMIT)
            yield from self._least(deployment, "max_concurrency", setting.max_concurrency, most)
        yield from self._more_reserved(deployment)

    def _rescaled(self, deployment: Deployment) -> Iterator[Deployment]:
        """What `size` would choose: within the reservation, and then beyond it."""
        for reserved in dict.fromkeys([deployment.reserved_concurrency, None]):
            ranking = self._ranking(deployment._replace(reserved_concurrency=reserved))
            if found := ranking.first():
                rescaled = _with_setting(deployment, capped(ranking.scenario, found).prediction.consumer)
                yield rescaled
                yield from self._more_reserved(rescaled)
        # Where the model finds no passing setting, a trial may have found one.
        yield from (deployment._replace(setting=one.deployment.setting) for one in self.scenario.tried if one.met)

    def _more_reserved(self, deployment: Deployment) -> Iterator[Deployment]:
        if reserved := deployment.reserved_concurrency:
            most = self.scenario.consumer.account_concurrency
            yield from self._least(deployment, "reserved_concurrency", reserved, most)

    def _least(self, deployment: Deployment, key: str, now: int, most: int) -> Iterator[Deployment]:
        """Raise `key` to the model's lowest passing value, or to values from trials, which outrank the model."""
        numbers = range(now + 1, most + 1)
        found = lowest_that_passes(numbers, lambda n: self._predict(deployment.changed(**{key: n})), Goal.CAUTIOUS)
        tried = [getattr(one.deployment.setting, key, None) for one in self.scenario.tried]
        for number in sorted(set(numbers) & {found, *tried, *(value + 1 for value in tried if value)}):
            yield deployment.changed(**{key: number})

    def _ranking(self, deployment: Deployment) -> RankedSettings:
        unscaled = deployment.applied_to(self.scenario.consumer).with_mapping(
            min_pollers=None, max_pollers=None, max_concurrency=None
        )
        return RankedSettings(replace(self.scenario, consumer=unscaled))

    def _predict(self, deployment: Deployment) -> Prediction:
        return self.scenario.predict(deployment.applied_to(self.scenario.consumer))


class Subject(NamedTuple):
    """What one plan asks about one mapping."""

    gate: Gate
    deployment: Deployment
    planned: Deployment  # the plan's own
    found: FoundMapping | None
    from_plan: list[str]  # the deployment's values that the file could not tell
    notes: list[str]


def _with_setting(deployment: Deployment, consumer: Consumer) -> Deployment:
    return deployment._replace(setting=consumer.mapping).changed(partial_batch=deployment.setting.partial_batch)


def _cause(prediction: Prediction) -> MissCause | None:
    if prediction.reaches(Goal.CAUTIOUS):
        return None
    assert prediction.slo
    backlog, limit = prediction.backlog, binding_limit(prediction)
    ceiling: MissCause = "groups" if limit == Limit.GROUPS else "ceiling"
    if not backlog.drains:
        return ceiling
    if any(run.expires for run in prediction.runs):
        return "retention"
    if prediction.own_age_s >= prediction.slo.seconds:
        return "function"
    if backlog.ramp_s is None:
        return ceiling
    if any(run.throttles for run in prediction.runs):
        return "throttles"
    if prediction.is_held_by_ceiling:
        return ceiling
    return "function" if backlog.never_stands else "ramp"
