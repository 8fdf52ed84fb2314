"""A decision in words: the headline, how today's setting and default mode fare, and how that was worked out."""

import math
from collections.abc import Iterator
from dataclasses import replace

from analysis.model.prediction import Goal
from analysis.model.throughput import Limit
from analysis.reports.wording import as_sentence, bare, listed, mid_sentence, plural, rounded_money, span
from analysis.result import Setting, Summary
from analysis.sizing.designs import Design
from analysis.sizing.margins import concurrency_above_cap
from analysis.sizing.result import Decision, Diagnosis, MonthlyCost, Option, Sizing
from analysis.sizing.rules import first_breach
from analysis.sizing.scenario import Scenario
from analysis.sizing.wording.alternatives import alternative_notes, schedule_words
from analysis.sizing.wording.conditions import calibration_offer, details, warnings
from analysis.sizing.wording.rules import breach_cause, breach_result
from analysis.sizing.wording.terms import (
    LIMITS,
    age_words,
    assumptions,
    basis,
    basis_sentence,
    consumer_words,
    cost_words,
    margin_words,
    other_settings,
    remedy_words,
    setting_words,
    statistic,
)
from experiment import limits
from experiment.plan.mapping import FIFO_BATCHING
from experiment.plan.units import format_duration

_NOTABLY_DEARER = 1.25  # the short answer gives the high end of the cost from this ratio up
_FIFO_CALLS_PER_S = 300  # for each action, outside high-throughput mode


def described(asked: Scenario, decision: Decision) -> Sizing:
    scenario = replace(asked, consumer=Design.of(decision.batching).batching(asked.consumer))
    choice, reasons = decision.recommended, list(_reasons(scenario, decision))
    diagnosis = [_diagnosis(scenario, decision), _provisioned_shortfall(decision)]
    if (seen := scenario.seen) and not seen.met:
        diagnosis = [seen.words, *(diagnosis if choice else ())]
    why, today = " ".join(filter(None, diagnosis)), decision.current and _today(scenario, decision, decision.current)
    headline, also = _headline(scenario, decision), " ".join(_also_set(asked, decision))
    assumed = assumptions(scenario.assumed) if scenario.assumed else ""
    confidence = [basis_sentence(basis(scenario)), assumed, calibration_offer(scenario, decision)]
    points = {
        "Also set": also,
        "Message age": choice and _ages(scenario, decision, choice),
        "Cost": choice and _cost(choice.usd_month),
        "Schedule": choice and scenario.peaks_at and schedule_words(decision),
        "Today": None if _is_as_today(scenario, decision) else today,
        "Why": why if not choice else seen.words if seen and not seen.met else None,
        "Traffic": as_sentence(_traffic(scenario, decision)) if _is_recorded(scenario) else None,
        "Confidence": " ".join(filter(None, confidence)),
    }
    summary = Summary(
        headline=headline,
        points={label: text for label, text in points.items() if isinstance(text, str) and text},
        warnings=list(warnings(asked, scenario, decision)),
    )
    whole = [f"{label}: {summary.points[label]}" for label in ("Also set", "Cost", "Schedule") if points[label]]
    return Sizing(
        **dict(decision),
        summary=summary,
        basis=basis(scenario),
        headline=" ".join([headline, *whole, *reasons]),
        today=today,
        fares=choice and _fares(scenario, decision, choice),
        diagnosis=why,
        conditions=[*summary.warnings, *details(asked, scenario, decision)],
        reasons=reasons,
        alternative_notes=list(alternative_notes(scenario, decision)),
        workload=consumer_words(scenario.consumer),
        traffic=_traffic(scenario, decision),
        slo=str(scenario.slo) if scenario.slo else None,
        statistic=statistic(scenario),
        remedies=[remedy_words(scenario, remedy) for remedy in decision.changes],
        notes=list(_method(scenario)),
    )


def _cost(cost: MonthlyCost) -> str:
    dearer = f" It is {rounded_money(cost.total.high)} if producers never batch."
    return cost_words(cost) + dearer * (cost.total.high > _NOTABLY_DEARER * cost.likely)


def _is_as_today(scenario: Scenario, decision: Decision) -> bool:
    """Whether today's setting passes and is the recommended one, so that there is nothing more to say of it."""
    choice, today = decision.recommended, decision.current
    if not (choice and today and today.acceptable) or (scenario.today and first_breach(scenario.today, scenario)):
        return False
    return Setting.of(choice.consumer.mapping) == Setting.of(today.consumer.mapping)


def _is_recorded(scenario: Scenario) -> bool:
    """Whether the traffic was read from a file or from CloudWatch, so that the user should check how it was read."""
    return bool(scenario.spacing_s or scenario.peaks_per_month is None or "traffic" in scenario.table)


def _traffic(scenario: Scenario, decision: Decision) -> str:
    backlog = scenario.consumer.workload.backlog
    waiting = f"{plural(backlog, 'message')} waiting, then " if backlog else ""
    read = f"a peak of {bare(decision.peak_eps)} a second and {plural(decision.total_messages, 'message')} in all"
    return f"{waiting}{scenario.traffic_words}" + (f", with {read}" if decision.peak_eps else "")


def _headline(scenario: Scenario, decision: Decision) -> str:
    choice, advice, limit = decision.recommended, decision.advice, LIMITS[Limit.DEFAULT_MODE]
    goal = f"meets {scenario.slo}" if scenario.slo else "clears the backlog before messages expire"
    if not choice and scenario.seen and scenario.seen.decides:
        return f"No setting can be shown to meet {scenario.slo} in this period."
    if choice is None or advice is None:
        answer = f"No setting{_restriction(scenario, decision)} {goal}."
    elif choice.mode == "default":
        verb = "Turn" if decision.current and decision.current.min_pollers else "Leave"
        answer = f"{verb} provisioned mode off: {setting_words(advice.mapping)} {goal}."
    else:
        answer = f"Use provisioned mode with {setting_words(advice.mapping)}."
    if choice and advice and _is_as_today(scenario, decision):
        subject = "Use the setting that you gave" if scenario.plan else "Keep today's setting"
        answer = f"{subject}, {setting_words(advice.mapping)}, which {goal}."
    if decision.support_is_enough:
        return f"First ask AWS Support to raise {limit}, which is free and enough; without that, {mid_sentence(answer)}"
    return answer


def _restriction(scenario: Scenario, decision: Decision) -> str:
    """Why today's setting is no answer, although it passes."""
    if not (decision.current and decision.current.acceptable):
        return ""
    if concurrency_above_cap(decision.current.consumer, scenario.cap):
        return f" within the cap of {scenario.cap:,} invocations at once"
    mapping = scenario.consumer.mapping
    return f" with a batch size of {mapping.batch:,} and a batching window of {mapping.batch_window_s} s"


def _diagnosis(scenario: Scenario, decision: Decision) -> str:
    """How default mode fares, or why neither mode is to blame."""
    default = decision.options[0]
    wait = f"messages wait up to {span(default.max_wait_s)}"
    ramp = f"it needs {span(default.ramp_s or 0)} to reach the peak, and {wait}"
    needs = f"the peak needs {plural(scenario.default.concurrency_for(scenario.traffic.peak), 'concurrent invocation')}"
    if backlog := scenario.consumer.workload.backlog:
        needs = f"{plural(backlog, 'message')} wait" if default.ramp_s is not None else needs
        if default.drain_s is not None:
            ramp = f"it takes the last of the backlog after {span(default.drain_s)}"
            if not scenario.slo and math.isfinite(default.age_s):
                ramp = f"it clears the backlog in {span(default.age_s)}, and {wait}"
    stops = (
        f"{needs}, and it is held to {bare(default.ceiling_eps)} messages a second by {LIMITS[default.ceiling_limit]}"
    )
    support = f" AWS Support raises {LIMITS[Limit.DEFAULT_MODE]} for free, but that alone is not enough here."
    held_by = (
        "earlier ones of their FIFO group" if scenario.consumer.workload.fifo else "their batch, or a free invocation"
    )
    in_time = f"Default mode scales up in time: {ramp}." if scenario.slo else f"Default mode must scale up: {ramp}."
    return {
        Diagnosis.SLOW_FUNCTION: "More pollers would not help: even with no wait for a poller, the SLO is missed with"
        f" {age_words(decision.own_age_s, statistic(scenario))}.",
        Diagnosis.NOT_CAPACITY: f"More pollers would not help: even with some to spare, messages wait for {held_by}.",
        Diagnosis.CEILING: f"Default mode cannot keep up: {stops}.{support * (decision.support_is_enough is False)}",
        Diagnosis.SHORT_PEAK: f"Default mode falls behind, but the peak ends in time: {stops}, and {wait}.",
        Diagnosis.RAMP: f"Default mode scales up too slowly: {ramp}.",
        Diagnosis.RAMP_IN_TIME: in_time + ("" if scenario.slo else " Give --slo to judge that."),
        Diagnosis.NEVER_BEHIND: "Default mode keeps up with the traffic, and no backlog builds.",
    }[decision.default_mode]


def _provisioned_shortfall(decision: Decision) -> str:
    """Why the highest MinimumPollers is not enough either, where no setting is."""
    highest = decision.options[-1]
    if decision.recommended or decision.problem == "neither":
        return ""
    if not highest.min_pollers:
        return "The cap is too low for provisioned mode."
    if highest.ramp_s is None:
        limit = LIMITS[highest.ceiling_limit]
        return f"Provisioned mode is held to {bare(highest.ceiling_eps)} messages a second by {limit}."
    ramp = f"Even MinimumPollers {highest.min_pollers} needs {span(highest.ramp_s)} to scale up to the peak."
    return ramp if highest.ramp_s else ""


def _also_set(asked: Scenario, decision: Decision) -> Iterator[str]:
    """Every setting that the recommendation changes or needs, besides the mapping's scaling."""
    if (advice := decision.advice) is None:
        return
    mapping, today, fifo = advice.mapping, asked.current, asked.consumer.workload.fifo
    yield as_sentence(listed(other_settings(advice, today), None))
    if mapping.batch_window_s != decision.batching.mapping.batch_window_s:
        yield f"That differs from the batching that you gave, because {FIFO_BATCHING}."
    if today and today.max_concurrency and not mapping.max_concurrency:
        yield f"Remove MaximumConcurrency {today.max_concurrency:,}."
    if advice.retention_s != (retention_s := asked.consumer.retention_s):
        yield f"Raise the queue's retention from {span(retention_s)} to {span(advice.retention_s)}, to outlast retries."
    if fifo and decision.peak_eps > _FIFO_CALLS_PER_S:
        yield f"Turn on the queue's high-throughput mode: without it, FIFO takes {_FIFO_CALLS_PER_S} calls a second."


def _reasons(scenario: Scenario, decision: Decision) -> Iterator[str]:
    """Why the recommendation limits the function's concurrency as it does."""
    if (choice := decision.recommended) is None:
        return
    account, allowed = f"the account's {scenario.consumer.account_concurrency:,.0f}", choice.consumer.max_concurrency
    if reserved := decision.reserved_concurrency:
        reason = f"it needs most of {account}, and MaximumPollers keeps it within that reservation"
        if allowed > reserved:
            reason = (
                f"should it slow down, the pollers could otherwise ask for {allowed:,} of {account}, and starve other"
                " functions"
            )
        yield f"Give the function a reserved concurrency of {reserved:,}: {reason}."
    if least := decision.least_cap:
        yield (
            f"A cap of {least:,} would just do, and {allowed:,} leaves a margin of {allowed / least - 1:.0%}. Without a"
            f" cap, the function would take all of {account}."
        )
    elif choice.max_concurrency and not (
        scenario.slo or scenario.cap or choice.consumer.reserved_concurrency or scenario.default.best_units
    ):
        yield f"Without a cap, the function would take all of {account}. Give --slo to find the least that will do."


def _ages(scenario: Scenario, decision: Decision, choice: Option) -> str:
    """The recommendation's message age beside the SLO, and default mode's if that is why pollers are needed."""
    if not (slo := scenario.slo):
        oldest = f"The oldest message likely reaches {span(choice.age_s)}." if math.isfinite(choice.age_s) else ""
        return f"{oldest} Give --slo to hold messages to a limit.".lstrip()
    name, limit = "maximum" if slo.percentile == 100 else slo.statistic, f"(SLO: under {span(slo.seconds)})"
    if decision.is_proven:
        passes = listed(span(one.age_s) for one in scenario.tried if one.met)
        return f"The {name} was {passes} in the plan's trials {limit}."
    text = f"The {name} is likely {span(choice.age_s)}, and {span(choice.age_random_s)} by a cautious estimate {limit}."
    default = decision.options[0]
    if choice.min_pollers and default.meets_slo is False and slo.seconds <= default.age_random_s < math.inf:
        text += f" Default mode could reach {span(default.age_random_s)}."
    return text


def _fares(scenario: Scenario, decision: Decision, choice: Option) -> str | None:
    """The recommendation's ages beside the SLO, its worst minute and its margin."""
    if not (scenario.slo and decision.margin and decision.worst_minute_s is not None):
        return None
    ages, minute = _ages(scenario, decision, choice), ""
    if decision.is_proven:
        ages += " Those trials outrank the simulation."
        if not scenario.predict(choice.consumer).reaches(Goal.LIKELY):
            return f"{ages} The simulation expects this setting to miss, and so cannot give its margin."
    if scenario.slo.late_share:
        minute = f" In its worst minute it has {age_words(decision.worst_minute_s, statistic(scenario))}."
    return f"{ages}{minute} {margin_words(decision.margin)}"


def _today(scenario: Scenario, decision: Decision, current: Option) -> str:
    subject = f"Today's setting, {setting_words(current)},"
    if scenario.today and (breach := first_breach(scenario.today, scenario)):
        cause = breach_cause(breach, scenario.today)
        if scenario.seen and scenario.seen.met:
            return f"{subject} met the SLO in production, but is at risk. {cause}"
        return f"{subject} {breach_result(breach, scenario.slo)}. {cause}"
    age = age_words(current.age_random_s, statistic(scenario))
    if scenario.seen:
        result = f"{'met' if scenario.seen.met else 'missed'} the SLO in production"
    elif current.outlives_retention:
        result = "lets messages expire"
    elif scenario.slo:
        result = f"{'meets' if current.meets_slo else 'misses'} the SLO with {age}"
    else:
        result = f"runs with {age}"
    if concurrency_above_cap(current.consumer, scenario.cap):
        result += f", can exceed the cap of {scenario.cap:,} invocations at once"
    return f"{subject} {result}, and costs about {rounded_money(current.usd_month.likely)} a month."


def _method(scenario: Scenario) -> Iterator[str]:
    consumer, slo = scenario.consumer, scenario.slo
    yield (
        "A message's age runs from its sending to the end of its processing. It includes any cold start or retry, and"
        f" {format_duration(round(consumer.behaviours.overhead, 3))} of overhead."
    )
    if slo:
        short = " Traffic that is shorter than that must also meet it by itself." * (
            scenario.traffic.duration < slo.window
        )
        yield f"The SLO must hold for the messages that are sent in any {span(slo.window)}.{short}"
    if consumer.workload.fifo and consumer.mapping.refused_for_fifo:
        yield f"Default mode is judged with no window and a batch of at most 10, as {FIFO_BATCHING}."
    if scenario.assumed:
        yield assumptions(scenario.assumed)
    if scenario.peaks_per_month is None:
        month = "this traffic all month"
    else:
        peaks = "1 such peak" if scenario.times_per_month == 1 else f"{bare(scenario.times_per_month)} such peaks"
        month = f"{peaks} a month, with the baseline in between"
    prices = "the prices given" if scenario.table.get("price") else f"us-east-1 list prices of {limits.AS_OF}"
    yield (
        f"Costs are for {month}, a {consumer.workload.memory} MB {'x86' if scenario.x86 else 'Arm'} function and"
        f" {prices}. Idle pollers deliver small batches, which take more requests and invocations. The likely total"
        " assumes that producers send messages in batches. If they send them one by one, expect the higher figure."
    )
