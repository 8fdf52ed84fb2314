"""What a sizing's headline depends on: the warnings that could overturn it, and the details that it allows for."""

import math
from collections.abc import Iterator
from dataclasses import replace

from analysis.model.prediction import Goal
from analysis.model.throughput import FillLimit, Limit, Throughput
from analysis.reports import calibration
from analysis.reports.wording import bare, money, plural, rounded_money, span
from analysis.result import Setting
from analysis.sizing.margins import MIN_COARSE_S, can_take_the_account
from analysis.sizing.result import Burst, Decision, Option, WhatIf
from analysis.sizing.scenario import Scenario
from analysis.sizing.wording.terms import ONLY_EMULATED, age_words, setting_words, statistic
from experiment import limits

_FILL_LIMITS = {
    FillLimit.RECEIVE: "one receive gives no more",
    FillLimit.POLLS: "no more polls fit in the batching window; a longer window fills them further",
    FillLimit.BYTES: "a poller reads only 1 MB a second until the batching window closes",
    FillLimit.PAYLOAD: "an invocation's payload stops at 6 MB",
    FillLimit.GROUPS: "each FIFO group gives a batch only one receive",
}


def warnings(asked: Scenario, scenario: Scenario, decision: Decision) -> Iterator[str]:
    """What could overturn the answer, or beat it. `scenario` is `asked` with the batching that was chosen."""
    yield from _of_the_inputs(scenario, decision)
    if (choice := decision.recommended) is None:
        return
    yield from _of_the_traffic(scenario, decision)
    yield from _of_the_concurrency(scenario, decision, choice)
    is_capped = bool(scenario.cap) and not decision.lifts_cap
    yield from (_needs(one, choice, is_capped=is_capped) for one in _what_ifs(decision) if not one.meets_slo)
    yield from _of_the_batching(asked, decision, choice)


def details(asked: Scenario, scenario: Scenario, decision: Decision) -> Iterator[str]:
    """What the figures already allow for, and the numbers behind the warnings."""
    choice = decision.recommended
    option = choice or decision.options[-1]
    throughput, idle_poll_s = Throughput(option.consumer), option.consumer.behaviours.idle_poll
    if limit := throughput.fill_limit:
        yield (
            f"Batches fill to only {bare(throughput.fill)} of {option.batch:,} messages, because"
            f" {_FILL_LIMITS[limit]}. The figures count that."
        )
    if 0 < option.batch_window_s < idle_poll_s and scenario.traffic.is_sparse(option.batch_window_s):
        yield f"On a quiet queue, any window may hold a batch for {span(idle_poll_s)}. The ages count that."
    if choice is None:
        return
    yield from (_what_if(decision, one, age_words(one.age_s, statistic(scenario))) for one in _what_ifs(decision))
    if usd := _cost_of_doubt(scenario, decision):
        yield f"Not knowing how AWS's pollers behave may be costing {money(usd)} a month."
    if choice.batch_window_s > (window_s := asked.consumer.mapping.batch_window_s):
        yield (
            "The batching window fills the batches, and so they take fewer requests and invocations. To keep the"
            f" window as it is, give --batch-window {window_s}s."
        )
    if asked.timed_fill is not None and asked.slo:
        yield (
            "The batching stays as it is, because the duration was not measured on full batches. With --per-message,"
            " `size` looks for a cheaper batch size and window too."
        )


def calibration_offer(scenario: Scenario, decision: Decision) -> str:
    """A sentence, if measuring AWS could lower the cost or remove a risk."""
    pays_for_doubt = decision.recommended and (decision.recommended.min_pollers or 0) > limits.MIN_POLLERS
    is_risky = not all(one.meets_slo for one in decision.what_if)
    if scenario.slo and (pays_for_doubt or is_risky) and not (decision.is_proven or _is_calibrated(scenario)):
        return "`pollerbench calibrate --aws` measures AWS for at most $2."
    return ""


def _is_calibrated(scenario: Scenario) -> bool:
    return bool((found := scenario.consumer.calibration) and found.evidence == "aws")


def _cost_of_doubt(scenario: Scenario, decision: Decision) -> float:
    """What the recommendation costs a month beyond the setting that passes by its likely age alone."""
    choice, likely = decision.recommended, decision.oldest_first
    if _is_calibrated(scenario) or not (choice and likely):
        return 0
    return max(0, choice.usd_month.likely - likely.usd_month.likely)


def _proof_overrules(scenario: Scenario, decision: Decision) -> bool:
    """Whether the recommendation passes only because of the plan's trials."""
    choice = decision.recommended
    return bool(decision.is_proven and choice and not scenario.predict(choice.consumer).reaches(Goal.CAUTIOUS))


def _of_the_inputs(scenario: Scenario, decision: Decision) -> Iterator[str]:
    consumer, cap, option = scenario.consumer, scenario.cap, decision.recommended or decision.options[-1]
    yield from scenario.doubts
    yield from calibration.doubts(consumer.calibration)
    is_todays = not (scenario.database or "cap" in scenario.table or decision.capped_by_reservation)
    if cap and is_todays and decision.lifts_cap:
        yield (
            f"This allows more than today's maximum of {cap:,} invocations at once. If that protects a database, give"
            " --db-connections."
        )
    elif cap and is_todays and option.ceiling_limit == Limit.CAP:
        yield f"Today's maximum allows {cap:,} invocations at once, and is kept as a cap. To lift it, give --cap none."
    if scenario.evidence == "emulated" and _proof_overrules(scenario, decision):
        yield ONLY_EMULATED
    workload = consumer.workload
    if workload.has_failures and consumer.visibility_timeout is None:
        retry = span(consumer.visibility_timeout_s)
        yield f"A failed message is taken to come back after {retry}. Give yours as --visibility-timeout."
    if scenario.measured and (proved := scenario.measured.run.recommended):
        found = f"MinimumPollers {proved.min_pollers}" if proved.min_pollers else "default mode"
        yield f"For its own traffic and SLO, the run that you gave found {found}, and trials outrank this simulation."
    varies = workload.duration.percentiles or workload.per_message.percentiles or workload.init or workload.has_failures
    if decision.recommended and scenario.slo and not varies:
        yield (
            "This assumes no slow invocations, cold starts or failures. Add them with --duration"
            " p50=180ms,p99=1.4s, --init and --errors."
        )


def _of_the_traffic(scenario: Scenario, decision: Decision) -> Iterator[str]:
    slo, worst_s = scenario.slo, decision.worst_minute_s
    if slo and worst_s is not None and worst_s >= slo.seconds and not _proof_overrules(scenario, decision):
        yield (
            f"The SLO is judged over {span(slo.window)}, which hides a minute with {age_words(worst_s, slo.statistic)}."
            f' To judge every minute, give --slo "{replace(slo, window=60)}".'
        )
    if share := decision.max_group_share:
        yield (
            f"No FIFO message group may carry over {math.floor(share * 1e4) / 100:g}% of the messages, which is"
            f" {bare(share * decision.peak_eps)} a second at the peak. If some carry more, give --hot-groups."
        )
    if scenario.spacing_s >= MIN_COARSE_S:
        yield f"Rows {span(scenario.spacing_s)} apart hide shorter bursts. {_burst(decision.burst)}"


def _of_the_concurrency(scenario: Scenario, decision: Decision, choice: Option) -> Iterator[str]:
    if can_take_the_account(choice.consumer) and not decision.reserved_concurrency:
        takes = f"The function can take all {scenario.consumer.account_concurrency:,.0f} of the account's concurrency"
        if decision.is_proven:
            yield f"{takes}, should it slow down. To prove a setting that cannot, give `prove` a --cap."
        else:
            yield (
                f"{takes}, and needs too much of it for a reservation to protect other functions. If they need some,"
                " raise the quota, or give what is left as --account-concurrency."
            )
    if decision.capped_by_reservation:
        yield (
            f"Only the function's reserved concurrency keeps it within the cap of {scenario.cap:,} invocations at"
            " once, so keep that. The mapping does not know of a reservation: should the function slow down, Lambda"
            " throttles it, and healthy messages wait out the visibility timeout or reach the dead-letter queue."
        )
    if decision.is_throttled:
        yield "At times Lambda throttles the function, as no setting that passes avoids that. The ages count it."
    throughput, workload = Throughput(choice.consumer), choice.consumer.workload
    if workload.slowdown and (units := throughput.best_units):
        name = "MaximumPollers" if choice.min_pollers else "MaximumConcurrency"
        yield (
            f"The function delivers most with {workload.slowdown.best:,} invocations running:"
            f" {bare(throughput.delivered_by(units))} messages a second. Do not raise {name} above {units:,}, since"
            " more concurrency then only slows it."
        )
    if not workload.is_playable_on_aws:
        yield (
            "The test function cannot slow down under load on AWS. To prove this setting there, give your own"
            " --function."
        )


def _of_the_batching(asked: Scenario, decision: Decision, choice: Option) -> Iterator[str]:
    given = asked.consumer.mapping
    if choice.batch_window_s > given.batch_window_s:
        if not given.batch_window_s:
            delay = span(choice.consumer.behaviours.idle_poll)
            yield f"If the queue falls quiet, the window can delay a message {delay}."
        if not (asked.consumer.workload.per_message.high or choice.batch == 1):
            yield f"--duration counts as the time for {choice.batch:,} messages (see --per-message)."
    if choice.batch > max(given.batch, limits.MESSAGES_PER_POLL):
        yield (
            f"The function must have the memory for {choice.batch:,} messages at once. AWS does not say how fast it"
            f" fills so large a batch, so prove this on AWS. To keep the batch size, give --batch {given.batch}."
        )
    if other := decision.cheaper_batch:
        yield (
            f"A batch of {other.batch:,} is cheaper: {setting_words(other)} will then do, for about"
            f" {rounded_money(other.usd_month.likely)} a month."
            + (" To search every batch size, give --batch any." if "batch" in asked.fixed else "")
        )


def _burst(burst: Burst | None) -> str:
    if burst is None:
        return "Give --slo to learn how sharp a burst the setting survives."
    busiest = f"the busiest row's {plural(burst.messages, 'message')}"
    if burst.seconds == 1:
        return f"The setting survives even {busiest} arriving in one second."
    return (
        f"The setting survives {busiest} arriving in {span(burst.seconds)}, at {bare(burst.eps)} a second. If your"
        " bursts are sharper, give one-second rows or --peak."
    )


def _what_ifs(decision: Decision) -> list[WhatIf]:
    """The other readings of AWS's guide that bear on the recommendation. One is only about pollers."""
    has_pollers = decision.recommended and decision.recommended.min_pollers
    return [one for one in decision.what_if if has_pollers or "slots" not in one.assume]


def _needs(what_if: WhatIf, choice: Setting, *, is_capped: bool) -> str:
    needs, then = what_if.needs, f"no setting{' within your cap' * is_capped} is enough"
    if needs:
        same_maximum = needs.min_pollers and needs.max_pollers == choice.max_pollers
        then = f"you need {f'MinimumPollers {needs.min_pollers}' if same_maximum else setting_words(needs)}"
    if "scale_every" in what_if.assume:
        return f"If Lambda scales up only once a minute, {then}."
    return f"If pollers are as slow as in AWS's worked example, {then}."


def _what_if(decision: Decision, what_if: WhatIf, age: str) -> str:
    result = f"this setting {'still meets' if what_if.meets_slo else 'misses'} the SLO, with {age}."
    if "scale_every" in what_if.assume:
        return f"AWS does not say how often it adds capacity. If it does so only once a minute, {result}"
    assert decision.example_reading
    return (
        f"A poller delivers {bare(decision.eps_per_poller)} messages a second by the formula in AWS's Lambda guide, and"
        f" {bare(decision.example_reading.eps_per_poller)} by the guide's own worked example. If the example is right,"
        f" {result}"
    )
