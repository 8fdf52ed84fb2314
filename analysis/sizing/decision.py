"""Choose a setting, and work out all that the answer says about it."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from analysis.model.margin import margin_of, worst_minute_s
from analysis.model.prediction import Goal, Prediction
from analysis.model.throughput import Limit
from analysis.result import Setting
from analysis.sizing.advice import Advice
from analysis.sizing.alternatives import alternative, on_a_schedule, with_larger_batch, with_provisioned_concurrency
from analysis.sizing.designs import Design
from analysis.sizing.margins import concurrency_above_cap, contained, largest_burst, max_group_share
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.options import RankedSettings, cautious_age_s, is_far_miss, option_of, place_of
from analysis.sizing.remedies import remedies, support_increase
from analysis.sizing.result import (
    Alternative,
    Cap,
    Decision,
    Diagnosis,
    ExampleReading,
    Margin,
    Option,
    Tried,
    WhatIf,
)
from analysis.sizing.rules import first_breach, workable
from analysis.sizing.scenario import Scenario
from analysis.sizing.schedule import scheduled
from analysis.sizing.search import WORTHWHILE, Search
from experiment import limits
from experiment.plan.mapping import MappingSetting

_PROBLEMS: dict[Diagnosis, Literal["ceiling", "ramp"]] = {Diagnosis.CEILING: "ceiling", Diagnosis.RAMP: "ramp"}
_STEP_S = 60  # AWS gives its rates of scaling by the minute, and does not say that it scales more often


def decide(
    scenario: Scenario,
    *,
    working: bool = True,
    every_minimum: bool = False,
    on_try: Callable[[], object] = lambda: None,
) -> Decision:
    """Choose a setting. Without `every_minimum`, the options are only those that the answer names.

    Without `working`, a recommendation comes without the margin and the alternatives, which take half of the time.
    """
    breach = first_breach(scenario.today, scenario) if scenario.today else None
    scenario, peak, slo = replace(scenario, consumer=workable(scenario)), scenario.traffic.peak, scenario.slo
    current = scenario.predict(replace(scenario.consumer, mapping=scenario.current)) if scenario.current else None
    today = current and option_of(scenario, current, exactly=True)
    if today and slo and (breach or scenario.seen):
        today.meets_slo = today.meets_slo_oldest_first = bool(scenario.seen and scenario.seen.met)
    search, ranking, choice = _choose(scenario, current, on_try)
    if proven := _proven(scenario, choice):
        ranking, choice = search.ranking(chosen=False), proven
    consumer = ranking.scenario.consumer  # all that follows is about the batching that was chosen
    scenario = replace(scenario, consumer=consumer)
    choice, reserved, least_cap = contained(scenario, choice) if choice else (None, None, None)
    if proven and choice is not proven:  # no trial has tried its lower maximum
        choice, reserved, least_cap = proven, None, None
    # Production outranks the model.
    seen = scenario.seen if scenario.seen and scenario.seen.decides else None
    if seen:
        choice = scenario.predict(replace(consumer, mapping=seen.advised)) if seen.advised else None
        reserved, least_cap = seen.reserved_concurrency, None
    lifts_cap = bool(seen and choice and concurrency_above_cap(choice.consumer, scenario.cap))
    own_age_s = min(ranking.unsimulated(place).own_age_s for place in (0, len(ranking) - 1))
    working = working or not choice  # the alternatives then explain why no setting will do
    may_rebatch = working or bool(consumer.workload.per_message.high)
    with ThreadPoolExecutor() as pool:  # the engine lets other threads run
        doubts = _doubts(scenario) if slo and not proven else []
        doubted = replace(ranking.scenario, cap=None) if lifts_cap else ranking.scenario
        what_ifs = [pool.submit(_what_if, doubted, choice, one) for one in doubts if choice]
        burst, group_share = (
            choice and pool.submit(limit, scenario, choice) for limit in (largest_burst, max_group_share)
        )
        remedied = None if choice else pool.submit(remedies, RankedSettings(scenario), own_age_s)
        larger = pool.submit(with_larger_batch, ranking.scenario, choice) if choice and slo and may_rebatch else None
        warm = pool.submit(with_provisioned_concurrency, ranking, choice) if working else None
        may_schedule = choice and choice.consumer.provisioned and (working or scenario.peaks_at)
        schedule = pool.submit(scheduled, scenario, choice) if choice and may_schedule else None
        margin = pool.submit(_margin, choice) if choice and working else None
        worst_s = worst_minute_s(choice) if choice else None
        other_mode, oldest_first, no_ramp = [], None, None
        if working:
            other_mode = list(_best_in_other_mode(search, ranking, choice))
            oldest_first, no_ramp = proven or _likely_enough(ranking, choice), ranking.first_never_behind()
        if choice:
            ranking.put(choice)
        # A setting that has two roles is shown once, and the choice stands for any other with its minimum.
        named = [oldest_first, no_ramp, ranking[0], None if choice else ranking[-1], choice]
        named = [
            choice if one and choice and place_of(one.consumer) == place_of(choice.consumer) else one for one in named
        ]
        options = {one.consumer.mapping: option_of(scenario, one) for one in named if one}
    what_if, changes = [future.result() for future in what_ifs], remedied.result() if remedied else []
    oldest, never_behind, default, _, chosen = (options[one.consumer.mapping] if one else None for one in named)
    assert default
    if seen and chosen:
        chosen.meets_slo = chosen.meets_slo_oldest_first = True
    elif seen:  # production has refuted the settings that the model would pass
        oldest, other_mode, changes = None, [], []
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
    on_schedule, larger_batch = schedule.result() if schedule else None, larger.result() if larger else None
    others = [
        today and alternative("today", today),
        *other_mode,
        chosen and on_schedule and on_a_schedule(chosen, on_schedule),
        larger_batch,
        warm and warm.result(),
    ]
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
        margin=margin and margin.result(),
        worst_minute_s=None if worst_s is None else round(worst_s, 2),
        current=today,
        alternatives=[one for one in others if one],
        oldest_first=oldest,
        no_ramp=never_behind,
        what_if=what_if,
        example_reading=_example_reading(scenario, what_if),
        scheduled=on_schedule,
        cap=_cap(scenario) if working and not lifts_cap else None,
        cheaper_batch=_if_cheaper(larger_batch, chosen),
        burst=burst and burst.result(),
        max_group_share=group_share and group_share.result(),
        changes=([support] if support else []) + changes,
        options=ranking.options([*options.values(), default], every_minimum=every_minimum),
        tried=[_tried(scenario, one) for one in search.tried] if every_minimum else [],
        advice=choice and Advice.of(choice, reserved_concurrency=reserved or consumer.reserved_concurrency),
        least_cap=least_cap,
        is_proven=bool(proven and not seen),
        is_throttled=bool(choice and any(run.throttles for run in choice.runs)),
        capped_by_reservation=search.scenario.cap != scenario.cap,
        lifts_cap=lifts_cap,
        batching=consumer,
        own_age_s=own_age_s,
        default_mode=diagnosis,
        support_is_enough=bool(support) if past_limit else None,
    )


def recommended(scenario: Scenario) -> MappingSetting | None:
    """The mode, the minimum and the batching of the answer, without the rest of it."""
    scenario = replace(scenario, consumer=workable(scenario))
    current = scenario.predict(replace(scenario.consumer, mapping=scenario.current)) if scenario.current else None
    choice = _choose(scenario, current, lambda: None)[-1]
    return choice.consumer.mapping if choice else None


def _proven(scenario: Scenario, choice: Prediction | None) -> Prediction | None:
    """The setting that the plan's trials proved, unless the user has freed the batching and another one is cheaper."""
    if not scenario.proven:
        return None
    proven = scenario.predict(replace(scenario.consumer, mapping=scenario.proven))
    if concurrency_above_cap(proven.consumer, scenario.cap) or proven.expires:  # no trial outlasts the retention
        return None
    is_rebatched = choice and Design.of(choice.consumer) != Design.of(proven.consumer)
    usd = WORTHWHILE * monthly_cost(scenario, proven).likely
    return None if choice and is_rebatched and monthly_cost(scenario, choice).likely < usd else proven


def _choose(
    scenario: Scenario, current: Prediction | None, on_try: Callable[[], object]
) -> tuple[Search, RankedSettings, Prediction | None]:
    """The search, the ranking of the settings with the chosen batching, and the cheapest setting that passes.

    The mapping itself should enforce a cap. Where it cannot, reserved concurrency within the cap enforces it too.
    """
    caps = [scenario.cap]
    if scenario.cap and (scenario.consumer.reserved_concurrency or math.inf) <= scenario.cap:
        todays = current.consumer.max_concurrency if current else 0
        caps += [todays, None] if todays > scenario.cap else [None]
    searches = [Search(replace(scenario, cap=cap), on_try) for cap in caps]
    # Today's setting is judged too, as the search tries only round numbers and a few maximums.
    if not current or concurrency_above_cap(current.consumer, scenario.cap) or scenario.rebatches:
        current = None
    for search in searches:
        if choice := search.cheapest:
            usd = WORTHWHILE * monthly_cost(scenario, choice).likely
            if current and monthly_cost(scenario, current).likely < usd and current.reaches(Goal.UNTHROTTLED):
                return search, search.ranking(chosen=False), current
            return search, search.ranking(chosen=True), choice
    if current and current.reaches(Goal.CAUTIOUS):
        return searches[-1], searches[-1].ranking(chosen=False), current
    ranking = searches[0].ranking(chosen=False)
    return searches[0], ranking, ranking.first(Goal.CAUTIOUS, ranking.places)  # with throttles that do no harm


def _likely_enough(ranking: RankedSettings, choice: Prediction | None) -> Prediction | None:
    """The cheapest setting that passes by its likely age.

    On a FIFO queue, default mode has no batching window, and so it may cost more than the pollers that were chosen.
    """
    if not ranking.scenario.slo:
        return None
    if not choice:
        return ranking.first(Goal.LIKELY, ranking.places)
    place = place_of(choice.consumer)
    first = ranking.places.start if ranking.usd(0) <= ranking.usd(place) else 1
    return ranking.first(Goal.LIKELY, range(first, place + 1)) or choice


def _best_in_other_mode(search: Search, ranking: RankedSettings, choice: Prediction | None) -> Iterator[Alternative]:
    """The best setting of each mode that was not chosen.

    If none of a mode's settings passes, its largest is shown, with the chosen batching.
    """
    if not choice or choice.consumer.provisioned:
        yield alternative("default", option_of(ranking.scenario, search.best_in(provisioned=False) or ranking[0]))
    if (not choice or not choice.consumer.provisioned) and len(ranking) > 1:
        yield alternative("provisioned", option_of(ranking.scenario, search.best_in(provisioned=True) or ranking[-1]))


def _margin(choice: Prediction) -> Margin | None:
    return Margin(**found._asdict()) if (found := margin_of(choice)) else None


def _if_cheaper(other: Alternative | None, chosen: Option | None) -> Option | None:
    if not (other and chosen and other.provable and other.acceptable):
        return None
    is_cheaper = other.usd_month.likely < WORTHWHILE * chosen.usd_month.likely
    return Option(**{name: getattr(other, name) for name in Option.model_fields}) if is_cheaper else None


def _tried(scenario: Scenario, prediction: Prediction) -> Tried:
    age_s, usd = round(prediction.glance.age_s, 2), monthly_cost(scenario, prediction).likely
    return Tried(**dict(Setting.of(prediction.consumer.mapping)), age_s=age_s, usd_month=usd)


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
    ranking = RankedSettings(changed)
    places = range(place_of(choice.consumer), len(ranking))
    needed = then if then.reaches(Goal.CAUTIOUS) else ranking.enough(places)
    return WhatIf(
        assume=dict(assume),
        meets_slo=needed is then,
        age_s=round(cautious_age_s(then, roughly=is_far_miss(then)), 2),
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
