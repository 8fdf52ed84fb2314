"""What each alternative rests on, and why no trial can prove some of them."""

from collections.abc import Iterator

from analysis.reports.wording import money, rounded_money, span
from analysis.sizing.result import Alternative, Decision, Scheduled
from analysis.sizing.scenario import Scenario
from experiment.plan.mapping import FIFO_BATCHING


def alternative_notes(scenario: Scenario, decision: Decision) -> Iterator[str]:
    for one in decision.alternatives:
        if one.kind == "scheduled" and decision.scheduled:
            yield _scheduled(scenario, decision.scheduled)
        elif one.kind == "larger_batch" and not one.provable:
            yield (
                f"The larger batch holds only if the function needs no longer for {one.batch:,} messages. No trial with"
                " the test function can prove that. Give --per-message, and `size` chooses the batch size too."
            )
        elif one.provisioned_concurrency:
            yield (
                "Cold starts are part of the problem. A provisioned concurrency of"
                f" {one.provisioned_concurrency:,}, kept all month on an alias that the mapping invokes, removes them."
                " No trial can prove that, since trials deploy no provisioned concurrency."
            )
        elif scenario.fixed and scenario.consumer.workload.fifo and _is_ruled_out(one, decision):
            yield f"Default mode would cost less, but not with the batching that you gave: {FIFO_BATCHING}."


def _is_ruled_out(one: Alternative, decision: Decision) -> bool:
    choice = decision.recommended
    return one.kind == "default" and one.acceptable and not (choice and choice.usd_month.likely <= one.usd_month.likely)


def _scheduled(scenario: Scenario, plan: Scheduled) -> str:
    text = (
        f"The schedule raises the minimum {span(plan.lead_s)} before each peak ({plan.peaks_per_month:,g} a month), and"
        f" lowers it to {plan.min_pollers_between} afterwards, which saves {money(plan.saves_usd_month)} a month. A"
        " peak at any other time would miss the SLO. No trial can prove a schedule, since a trial keeps one setting."
    )
    if not scenario.peaks_at:
        return f'{text} If you know when the peaks come, give --peaks-at "09:00,18:30 Europe/London" to get the code.'
    if scenario.peaks_per_month is None:
        return f"{text} The recording's peaks fit the spacing of your times, but it cannot confirm their time of day."
    return text


def schedule_words(decision: Decision) -> str:
    """The answer to --peaks-at."""
    if plan := decision.scheduled:
        return (
            f"The code below keeps only {plan.min_pollers_between} pollers between the peaks, and a month then costs"
            f" about {rounded_money(plan.usd_month.likely)}. A peak at any other time would miss the SLO."
        )
    if decision.recommended and decision.recommended.min_pollers:
        return "There is no schedule, since the minimum cannot be lowered between those times by enough to save money."
    return "Default mode has no minimum, and so needs no schedule."
