"""Rules that need no model, since no number of pollers would mend a breach. `size` and `check` share them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from analysis.model.consumer import Consumer
from analysis.model.rare import failure_share, receives_needed
from analysis.sizing.deployment import Deployment
from analysis.sizing.scenario import Scenario
from experiment import limits

Rule = Literal["refused", "disabled", "timeout", "visibility", "lost_records", "dead_letters", "retention"]

_MAX_FUNCTION_TIMEOUT_S = 1_800  # the most that Lambda accepts; the test function keeps to `limits.MAX_TIMEOUT_S`
# What AWS accepts, from the API references for CreateFunction, PutFunctionConcurrency and CreateQueue.
ACCEPTED = {
    "reserved_concurrency": (0, math.inf),
    "timeout_s": (1, _MAX_FUNCTION_TIMEOUT_S),
    "memory_mb": (limits.MIN_MEMORY_MB, limits.MAX_MEMORY_MB),
    "delay_s": (0, limits.MAX_DELAY_S),
    "visibility_timeout_s": (0, limits.MAX_VISIBILITY_S),
    "max_receives": (1, limits.MAX_RECEIVES),
    "retention_s": (limits.MIN_RETENTION_S, limits.MAX_RETENTION_S),
}


class Breach(NamedTuple):
    rule: Rule
    key: str  # the deployment's value that is at fault
    needed: int | None  # the nearest value that keeps the rule
    amount: float = 0  # the seconds that the work takes, or the messages that are expected to be lost


def first_breach(deployment: Deployment, scenario: Scenario) -> Breach | None:
    """Each rule is applied only to a deployment that has kept those before it."""
    rules = (_refused, _disabled, _too_short, _losing)
    return next((breach for rule in rules for breach in rule(deployment, scenario)), None)


def breaches(deployment: Deployment, scenario: Scenario) -> Iterator[tuple[Breach, Deployment]]:
    """Yields each breach with the deployment that has it, in which the earlier breaches are already mended."""
    tried = set()
    while deployment not in tried and (breach := first_breach(deployment, scenario)):
        yield breach, deployment
        tried.add(deployment)
        deployment = deployment.changed(**{breach.key: breach.needed})


def mended(deployment: Deployment, scenario: Scenario) -> Deployment | None:
    """The nearest deployment that keeps every rule. None if that needs a value that AWS would refuse."""
    nearest = deployment.changed(**{breach.key: breach.needed for breach, _ in breaches(deployment, scenario)})
    return None if first_breach(nearest, scenario) else nearest


def workable(scenario: Scenario) -> Consumer:
    """The scenario's consumer, changed to keep the rules. Unset timeouts stay unset if they can, to suit any batch."""
    consumer, before = scenario.consumer, Deployment.of(scenario.consumer)
    after = mended(before, scenario) or before
    if (after.timeout_s, after.visibility_timeout_s) != (before.timeout_s, before.visibility_timeout_s):
        return after.applied_to(consumer)
    return replace(consumer, max_receives=after.max_receives or consumer.max_receives, retention_s=after.retention_s)


def with_enough_receives(deployment: Deployment, scenario: Scenario) -> Deployment:
    """Raises maxReceiveCount as far as needed, for a deployment in which it is only a trial's default."""
    needed = receives_needed(deployment.applied_to(scenario.consumer), scenario.messages)
    return deployment._replace(max_receives=min(max(limits.ADVISED_MAX_RECEIVES, needed), limits.MAX_RECEIVES))


def _refused(deployment: Deployment, scenario: Scenario) -> Iterator[Breach]:
    for key, (low, high) in ACCEPTED.items():
        if (value := getattr(deployment, key)) is not None and not low <= value <= high:
            yield Breach("refused", key, int(min(max(value, low), high)) if key != "reserved_concurrency" else None)
    if _work_s(deployment, scenario) < deployment.visibility_timeout_s < deployment.timeout_s:  # else `_too_short`
        yield Breach("refused", "visibility_timeout_s", deployment.timeout_s, deployment.timeout_s)


def _disabled(deployment: Deployment, scenario: Scenario) -> Iterator[Breach]:
    if not deployment.enabled:
        yield Breach("disabled", "enabled", True)
    if deployment.reserved_concurrency == 0:
        yield Breach("disabled", "reserved_concurrency", None)


def _too_short(deployment: Deployment, scenario: Scenario) -> Iterator[Breach]:
    """Finds timeouts that are too short. A tail may time out and be retried, but no time that the plan states may."""
    setting, work_s = deployment.setting, _work_s(deployment, scenario)
    if work_s >= deployment.timeout_s:
        roomy_s = min(scenario.consumer.workload.max_invocation(setting.batch), limits.MAX_TIMEOUT_S - 1)
        yield Breach("timeout", "timeout_s", math.floor(max(work_s, roomy_s)) + 1, work_s)
    # A message is hidden from the moment it is received, and so while its batch is still being gathered.
    window_s, traffic = setting.batch_window_s if setting.batch > 1 else 0, scenario.traffic
    has_lone_retries = scenario.consumer.workload.has_failures and traffic.after * window_s < 1
    if window_s and (has_lone_retries or traffic.is_sparse(window_s)):  # a lone message outlasts its window
        window_s = max(window_s, math.ceil(scenario.consumer.behaviours.idle_poll))
    if window_s + work_s >= deployment.visibility_timeout_s:
        yield Breach("visibility", "visibility_timeout_s", window_s + deployment.timeout_s, window_s + work_s)


def _work_s(deployment: Deployment, scenario: Scenario) -> float:
    return round(scenario.consumer.workload.named_invocation(deployment.setting.batch), 9)


def _losing(deployment: Deployment, scenario: Scenario) -> Iterator[Breach]:
    planned = scenario.consumer
    if planned.workload.record_failures and planned.mapping.partial_batch and not deployment.setting.partial_batch:
        yield Breach("lost_records", "partial_batch", True, scenario.messages * planned.workload.record_failures)
    consumer = deployment.applied_to(planned)
    failing, receives = failure_share(consumer), receives_needed(consumer, scenario.messages)
    if deployment.max_receives and deployment.max_receives < receives:
        yield Breach("dead_letters", "max_receives", receives, scenario.messages * failing**deployment.max_receives)
    last_receive_s = deployment.delay_s + (receives - 1) * deployment.visibility_timeout_s
    if deployment.retention_s <= last_receive_s:
        needed = max(last_receive_s + 1, limits.DEFAULT_RETENTION_S)
        yield Breach("retention", "retention_s", needed, last_receive_s)
