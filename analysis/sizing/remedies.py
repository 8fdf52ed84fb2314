"""When no setting will do: which change to the workload or its limits would. Each is tried on the model."""

import math
from collections.abc import Iterator
from dataclasses import replace

from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction, lowest_that_passes
from analysis.sizing.options import RankedSettings, option_of
from analysis.sizing.result import Remedy, RemedyKind
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.plan.distribution import Sizes
from experiment.plan.mapping import min_batch_window_s
from experiment.plan.units import KB

POINTER_BYTES = KB
_AS_GOOD = 1.03  # a ratio to the best age: a smaller gain is within the model's error, and not worth more pollers
_BATCHES = (1, 2, 5, 10, 20, 50, 100, 500)


def support_increase(scenario: Scenario) -> Remedy | None:
    """The free increase of default mode's limit, if default mode would then do."""
    consumer, ample = scenario.consumer, _ample(scenario.default.concurrency_for(scenario.traffic.peak))
    raised = replace(scenario, consumer=replace(_with_quota(consumer, ample), default_mode_ceiling=ample))
    if not (default := RankedSettings(raised)[0]).reaches(Goal.UNTHROTTLED):
        return None
    return Remedy(RemedyKind.DEFAULT_MODE_LIMIT, ample, _quota(consumer, ample), mapping=default.consumer.mapping)


def remedies(ranking: RankedSettings, own_age_s: float) -> list[Remedy]:
    """Of each kind of change, the first that works."""
    found: dict[RemedyKind, Remedy] = {}
    for remedy, changed in _candidates(ranking.scenario):
        if remedy.change not in found and (passing := RankedSettings(changed).any_passing()):
            remedy = replace(remedy, mapping=passing.consumer.mapping)
            found[remedy.change] = _least_cap(changed, remedy, passing) if remedy.change == RemedyKind.CAP else remedy
    return [*found.values(), *_last_resorts(ranking, own_age_s)] or [Remedy(RemedyKind.SEVERAL)]


def _other_batches(consumer: Consumer) -> Iterator[Consumer]:
    """The consumer with other batch sizes, nearest first. A smaller batch helps only if it takes less time."""
    batch, window_s = consumer.mapping.batch, consumer.mapping.batch_window_s
    chosen_s = window_s if window_s > min_batch_window_s(batch) else 0
    smaller = [other for other in reversed(_BATCHES) if other < batch and consumer.workload.per_message.high]
    for other in [*smaller, *(other for other in _BATCHES if other > batch)]:
        yield consumer.with_mapping(batch=other, batch_window=max(chosen_s, min_batch_window_s(other)))


def _least_cap(lifted: Scenario, remedy: Remedy, passing: Prediction) -> Remedy:
    """The remedy with the lowest cap that passes. `lifted` passes with no cap, and `remedy.value` is today's cap."""

    def best_within(cap: int) -> Prediction:
        probes = list(RankedSettings(replace(lifted, cap=cap)).probed())
        return next((one for one in probes if one.may_reach(Goal.UNTHROTTLED)), probes[0])

    most = max(passing.consumer.max_concurrency, int(remedy.value) + 1)
    least = lowest_that_passes(range(int(remedy.value) + 1, most), best_within, Goal.UNTHROTTLED) or most
    return replace(
        remedy, value=least, mapping=(RankedSettings(replace(lifted, cap=least)).first() or passing).consumer.mapping
    )


def _ample(concurrency: int) -> int:
    """Twice what the peak needs, as for MaximumPollers, in round hundreds."""
    return 100 * math.ceil(2 * concurrency / 100)


def _quota(consumer: Consumer, needed: int) -> int | None:
    return needed if needed > consumer.concurrency_limit else None


def _with_quota(consumer: Consumer, needed: int) -> Consumer:
    if not _quota(consumer, needed):
        return consumer
    return replace(consumer, account_concurrency=needed, reserved_concurrency=None)


def _candidates(scenario: Scenario) -> Iterator[tuple[Remedy, Scenario]]:
    """Each change alone, and then with the quota that it may need too."""
    ample = _ample(
        max(mode.concurrency_for(scenario.traffic.peak) for mode in (scenario.default, scenario.provisioned))
    )
    alone = [(remedy, replace(scenario, consumer=other)) for remedy, other in _workload_changes(scenario, ample)]
    if scenario.cap:
        alone.append((Remedy(RemedyKind.CAP, scenario.cap), replace(scenario, cap=None)))
    yield from alone
    if quota := _quota(scenario.consumer, ample):
        for remedy, changed in [(Remedy(RemedyKind.QUOTA), scenario), *alone]:
            yield replace(remedy, quota=quota), replace(changed, consumer=_with_quota(changed.consumer, quota))


def _workload_changes(scenario: Scenario, ample: int) -> Iterator[tuple[Remedy, Consumer]]:
    consumer, workload, mapping = scenario.consumer, scenario.consumer.workload, scenario.consumer.mapping
    # A measurement belongs to its own size and batch, so these go back to the documented limits.
    documented, unmeasured = consumer.unmeasured(scenario.assumed), scenario.measured is not None
    for other in _other_batches(documented):
        yield Remedy(RemedyKind.BATCH, other.mapping.batch, unmeasured=unmeasured), other
    if mapping.batch_window_s:
        batch = min(mapping.batch, limits.MESSAGES_PER_POLL)
        yield (
            Remedy(RemedyKind.NO_WINDOW, batch, unmeasured=unmeasured),
            documented.with_mapping(batch=batch, batch_window=0),
        )
    if workload.has_failures:
        yield Remedy(RemedyKind.NO_FAILURES), consumer.with_workload(errors=0, record_failures=0)
    pointer = documented.with_workload(size=Sizes(POINTER_BYTES, POINTER_BYTES))
    if limits.POLLER_BYTES_PER_S / workload.mean_size < replace(scenario, consumer=pointer).provisioned.eps_per_unit:
        yield Remedy(RemedyKind.POINTER, workload.mean_size, unmeasured=unmeasured), pointer
    if workload.groups and workload.groups < (groups := ample or 10 * workload.groups):
        yield Remedy(RemedyKind.GROUPS, groups), consumer.with_workload(groups=groups)
    if workload.hot_groups:
        yield Remedy(RemedyKind.EVEN_GROUPS), consumer.with_workload(hot_groups=None)


def _last_resorts(ranking: RankedSettings, own_age_s: float) -> Iterator[Remedy]:
    scenario, probed = ranking.scenario, list(ranking.probed())
    consumer, slo = scenario.consumer, scenario.slo
    queues = math.ceil(scenario.pollers_at_peak / limits.MIN_POLLERS_LIMIT)
    if slo and own_age_s >= slo.seconds:
        yield Remedy(RemedyKind.FASTER_FUNCTION)
    elif queues > 1 and not (scenario.cap or consumer.workload.fifo):
        yield Remedy(
            RemedyKind.QUEUES, queues, _quota(consumer, scenario.provisioned.concurrency_for(scenario.traffic.peak))
        )
    keeping = [one for one in probed if not one.expires and math.isfinite(one.glance.age_s)]
    if slo and keeping:
        best = min(keeping, key=lambda one: one.glance.age_s)
        relaxed = replace(scenario, slo=replace(slo, seconds=_AS_GOOD * best.cautious_age_s))
        best = scenario.predict((RankedSettings(relaxed).first() or best).consumer)
        if math.isfinite(best.cautious_age_s):
            option = option_of(scenario, best)
            yield Remedy(RemedyKind.SLO, option.age_random_s, mapping=best.consumer.mapping, option=option)
    elif not slo and any(one.backlog.drains and one.backlog.max_wait_s < limits.MAX_RETENTION_S for one in probed):
        yield Remedy(RemedyKind.RETENTION, limits.MAX_RETENTION_S)
