"""Judge every setting, and choose."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction
from analysis.model.throughput import Limit
from analysis.result import Setting
from analysis.sizing.advice import Advice
from analysis.sizing.deployment import Deployment
from analysis.sizing.margins import concurrency_above_cap, contained, largest_burst, max_group_share
from analysis.sizing.monthly import scheduled
from analysis.sizing.options import RankedSettings, option_of, place_of
from analysis.sizing.remedies import cheaper_batch, remedies, support_increase
from analysis.sizing.result import Cap, Decision, Diagnosis, ExampleReading, Option, WhatIf
from analysis.sizing.rules import first_breach, mended
from analysis.sizing.scenario import Scenario
from experiment import limits

_PROBLEMS: dict[Diagnosis, Literal["ceiling", "ramp"]] = {Diagnosis.CEILING: "ceiling", Diagnosis.RAMP: "ramp"}
_STEP_S = 60  # AWS gives its rates of scaling by the minute, and does not say that it scales more often


def decide(scenario: Scenario, *, every_minimum: bool = False) -> Decision:
    """Without `every_minimum`, the options are those that the answer names."""
    breach = first_breach(scenario.today, scenario) if scenario.today else None
    consumer = _workable(scenario)
    scenario, peak, slo = replace(scenario, consumer=consumer), scenario.traffic.peak, scenario.slo
    current = scenario.predict(replace(consumer, mapping=scenario.current)) if scenario.current else None
    today = current and option_of(scenario, current)
    if today and breach and slo:
        today.meets_slo = today.meets_slo_oldest_first = False
    ranking, choice = _choose(scenario, current)
    choice, reserved, least_cap = contained(scenario, choice) if choice else (None, None, None)
    own_age_s = min(ranking.scenario.predict(ranking.consumer(place)).own_age_s for place in (0, len(ranking) - 1))
    with ThreadPoolExecutor() as pool:  # the engine lets other threads run
        what_ifs = [pool.submit(_what_if, ranking.scenario, choice, one) for one in _doubts(scenario) if choice and slo]
        burst, group_share = (
            choice and pool.submit(margin, scenario, choice) for margin in (largest_burst, max_group_share)
        )
        remedied = None if choice else pool.submit(remedies, RankedSettings(scenario), own_age_s)
        oldest_first, no_ramp = ranking.first(Goal.LIKELY) if slo else None, ranking.first_never_behind()
        if choice:
            ranking.put(choice)
        # A setting that has two roles is shown once, and the choice stands for any other with its minimum.
        named = [oldest_first, no_ramp, ranking[0], None if choice else ranking[-1], choice]
        named = [
            choice if one and choice and place_of(one.consumer) == place_of(choice.consumer) else one for one in named
        ]
        options = {one.consumer.mapping: option_of(scenario, one) for one in named if one}
    what_if, changes = [future.result() for future in what_ifs], remedied.result() if remedied else []
    oldest, never_behind, default, _, chosen = (one and options[one.consumer.mapping] for one in named)
    assert default
    for index, remedy in enumerate(changes):
        if remedy.option and remedy.option.consumer.with_scaling() == consumer.with_scaling():
            changes[index] = replace(remedy, option=options.setdefault(remedy.option.consumer.mapping, remedy.option))
    if slo and not choice and own_age_s >= slo.seconds:
        diagnosis = Diagnosis.SLOW_FUNCTION
    else:
        diagnosis = Diagnosis.NOT_CAPACITY if no_ramp and not choice else _diagnose(ranking[0], default)
    needed = min(scenario.default.concurrency_for(peak), scenario.cap or math.inf, consumer.workload.groups or math.inf)
    past_limit = diagnosis == Diagnosis.CEILING and needed > limits.DEFAULT_MODE_CEILING
    support = support_increase(scenario) if past_limit else None
    provisioned = chosen if chosen and chosen.min_pollers else None
    return Decision(
        evidence=scenario.evidence,
        problem=_PROBLEMS.get(diagnosis, "neither"),
        slo_s=slo.seconds if slo else None,
        peak_eps=peak,
        total_messages=round(scenario.traffic.total),
        eps_per_poller=round(scenario.provisioned.eps_per_unit, 6),
        pollers_at_peak=scenario.pollers_at_peak,
        concurrency_at_peak=scenario.provisioned.concurrency_for(peak),
        recommended=chosen,
        reserved_concurrency=reserved,
        current=today,
        oldest_first=oldest,
        no_ramp=never_behind,
        what_if=what_if,
        example_reading=_example_reading(scenario, what_if),
        scheduled=provisioned and scheduled(scenario, ranking.scenario.predict(ranking.consumer(1)), provisioned),
        cap=_cap(scenario),
        cheaper_batch=provisioned and cheaper_batch(scenario, provisioned),
        burst=burst and burst.result(),
        max_group_share=group_share and group_share.result(),
        changes=([support] if support else []) + changes,
        options=ranking.options([*options.values(), default], every_minimum=every_minimum),
        advice=choice and Advice.of(choice, reserved_concurrency=reserved or consumer.reserved_concurrency),
        least_cap=least_cap,
        is_throttled=bool(choice and any(run.throttles for run in choice.runs)),
        capped_by_reservation=ranking.scenario is not scenario,
        own_age_s=own_age_s,
        default_mode=diagnosis,
        support_is_enough=bool(support) if past_limit else None,
    )


def _workable(scenario: Scenario) -> Consumer:
    """It keeps the rules that `check` applies. A timeout that was left open stays so, to suit any batch size."""
    consumer, before = scenario.consumer, Deployment.of(scenario.consumer)
    after = mended(before, scenario) or before
    if (after.timeout_s, after.visibility_timeout_s) != (before.timeout_s, before.visibility_timeout_s):
        return after.applied_to(consumer)
    return replace(consumer, max_receives=after.max_receives or consumer.max_receives, retention_s=after.retention_s)


def _choose(scenario: Scenario, current: Prediction | None) -> tuple[RankedSettings, Prediction | None]:
    """The cheapest that passes, and the settings that it was chosen from.

    It is better that the mapping holds a cap. Where it cannot, a reservation that is within the cap holds it too.
    """
    rankings = [RankedSettings(scenario)]
    if scenario.cap and (scenario.consumer.reserved_concurrency or math.inf) <= scenario.cap:
        todays = current.consumer.max_concurrency if current else 0
        rankings += [
            RankedSettings(replace(scenario, cap=cap)) for cap in ([todays, None] if todays > scenario.cap else [None])
        ]
    for ranking in rankings:
        if choice := ranking.first():
            return ranking, choice
    # Only one maximum is tried for each minimum, and today's may be another.
    fits = current and not concurrency_above_cap(current.consumer, scenario.cap) and not scenario.rebatches
    if current and fits and current.reaches(Goal.CAUTIOUS):
        return rankings[-1], current
    return rankings[0], rankings[0].first(Goal.CAUTIOUS)  # with throttles that do no harm, if at all


def _diagnose(prediction: Prediction, default: Option) -> Diagnosis:
    if default.ramp_s is None or (prediction.is_held_by_ceiling and not default.acceptable):
        return Diagnosis.SHORT_PEAK if default.meets_slo else Diagnosis.CEILING
    if default.acceptable:
        return Diagnosis.RAMP_IN_TIME if default.peak_backlog else Diagnosis.NEVER_BEHIND
    is_fifo_bound = default.ceiling_limit == Limit.GROUPS and prediction.backlog.never_stands
    return Diagnosis.NOT_CAPACITY if is_fifo_bound else Diagnosis.RAMP


def _as_in_the_example(scenario: Scenario) -> dict[str, int]:
    """The guide's worked example leaves the batch out of the formula, as if a poller held ten messages at a time."""
    return {"slots": max(1, round(limits.POLLER_CONCURRENCY / scenario.provisioned.fill))}


def _doubts(scenario: Scenario) -> list[dict[str, int]]:
    """The two readings of AWS's guide that the cautious age does not allow for, unless they are ruled out."""
    consumer, readings = scenario.consumer, {"scale_every": _STEP_S} | _as_in_the_example(scenario)
    return [
        {key: value}
        for key, value in readings.items()
        if key not in consumer.known and value != getattr(consumer.behaviours, key)
    ]


def _what_if(scenario: Scenario, choice: Prediction, assume: dict[str, int]) -> WhatIf:
    changed = replace(scenario, consumer=scenario.consumer.assuming(**assume))
    has_no_pollers = "slots" in assume and not choice.consumer.provisioned
    then = choice if has_no_pollers else changed.predict(choice.consumer.assuming(**assume))
    needed = then if then.reaches(Goal.CAUTIOUS) else RankedSettings(changed).first()
    return WhatIf(
        assume=dict(assume),
        meets_slo=needed is then,
        age_s=round(then.cautious_age_s, 2),
        needs=needed and Setting.of(needed.consumer.mapping),
    )


def _example_reading(scenario: Scenario, what_if: list[WhatIf]) -> ExampleReading | None:
    if "slots" in scenario.consumer.known:
        return None
    slower = replace(scenario, consumer=scenario.consumer.assuming(**_as_in_the_example(scenario)))
    needs = next((one.needs for one in what_if if "slots" in one.assume), None)
    return ExampleReading(
        eps_per_poller=round(slower.provisioned.eps_per_unit, 6),
        pollers_at_peak=slower.pollers_at_peak,
        min_pollers=needs.min_pollers if needs else None,
    )


def _cap(scenario: Scenario) -> Cap | None:
    if scenario.cap is None:
        return None
    consumer = RankedSettings(scenario).consumer(0)
    capped, free = (scenario.predict(one) for one in (consumer, consumer.with_mapping(max_concurrency=None)))
    pollers, run = min(scenario.cap // scenario.slots, limits.MAX_POLLERS_LIMIT), capped.longest_wait
    return Cap(
        concurrency=scenario.cap,
        max_concurrency=consumer.mapping.max_concurrency,
        max_pollers=pollers if pollers >= limits.MIN_POLLERS else None,
        max_wait_s=round(run.max_wait_s, 2),
        added_wait_s=max(0, round(run.max_wait_s - free.longest_wait.max_wait_s, 2)),
        drain_s=round(run.drain_s, 2) if capped.backlog.drains else None,
        outlives_retention=capped.expires,
    )
