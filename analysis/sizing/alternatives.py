"""The other designs that a reviewer will ask about, each with its age and its total for a month."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from analysis.model.prediction import Goal, Prediction
from analysis.sizing.designs import BATCHES, Design
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.options import RankedSettings, aside, option_of, place_of
from analysis.sizing.result import Alternative, AlternativeKind, Option, Range, Scheduled
from analysis.sizing.scenario import MONTH_S, Scenario
from analysis.sizing.search import WORTHWHILE
from experiment.cost import Usage, cents, cost_of
from experiment.plan.mapping import min_batch_window_s
from experiment.plan.units import GB, MB

_LARGER = 5  # times the batch size
# Provisioned concurrency's prices for a GB-second, kept ready and running, as shares of the price on demand. On Arm
# they are $0.0000033334 and $0.0000077778, and on x86 $0.0000041667 and $0.0000097222 (us-east-1, as reported).
_READY_PRICE, _RUNNING_PRICE = Decimal(1) / 4, Decimal(7) / 12


def alternative(kind: AlternativeKind, option: Option, **changes: Any) -> Alternative:
    return Alternative(**dict(option) | changes, kind=kind)


def on_a_schedule(option: Option, schedule: Scheduled) -> Alternative:
    """The option with a scheduled minimum. Its ages are those of the peaks, unless they are worse between them."""
    cost, ages = schedule.usd_month, {}
    if between := schedule.between:
        ages = {"age_s": between.age_s, "age_random_s": between.cautious_age_s}
    worst = {name: max(round(age_s, 2), getattr(option, name)) for name, age_s in ages.items()}
    return alternative("scheduled", option, **worst, usd_month=cost, floor_usd_month=cost.poller_floor, provable=False)


def with_larger_batch(scenario: Scenario, like: Prediction) -> Alternative | None:
    """The setting with a much larger batch. None if the figures were measured, as they hold only for their batches.

    Without a time for each message, the function is taken to need no longer for the larger batch.
    """
    now = Design.of(like.consumer)
    batch = next((batch for batch in BATCHES if batch >= _LARGER * now.batch), None)
    if not batch or scenario.measured or scenario.timed_fill is not None or like.consumer.max_batch < now.batch:
        return None
    if not (larger := Design(batch, max(now.window_s, min_batch_window_s(batch))).applied_to(scenario)):
        return None
    ranking = RankedSettings(replace(larger, fixed=frozenset({"batch"})))
    # More pollers than the smaller batch needs would save nothing.
    places = range(ranking.places.start, min(len(ranking), max(1, place_of(like.consumer)) + 1))
    if not places:
        return None
    found = ranking.enough(places) or ranking[max(places[0], min(places[-1], place_of(like.consumer)))]
    is_timed = bool(scenario.consumer.workload.per_message.high)
    return alternative("larger_batch", (option_of if is_timed else aside)(larger, found), provable=is_timed)


def with_provisioned_concurrency(ranking: RankedSettings, choice: Prediction | None) -> Alternative | None:
    """A setting with provisioned concurrency, if without cold starts one passes where none did, or a cheaper one."""
    scenario = ranking.scenario
    if not (scenario.slo and scenario.consumer.workload.init):
        return None
    consumer = scenario.consumer.with_workload(init=0).assuming(cold_start=0)
    warm = RankedSettings(replace(scenario, consumer=consumer))
    places = warm.places
    if choice:
        usd = WORTHWHILE * monthly_cost(scenario, choice).likely
        places = range(places.start, place_of(choice.consumer))
        while places and warm.usd(places[-1]) >= usd:
            places = places[:-1]
        if not (places and warm[places[-1]].may_reach(Goal.UNTHROTTLED)):
            return None
    if not (found := warm.enough(places)):
        return None
    prices = replace(scenario.prices, lambda_gb_second=scenario.prices.lambda_gb_second * _RUNNING_PRICE)
    option, environments = aside(replace(warm.scenario, prices=prices), found), found.peak_concurrency
    kept = Usage(gb_seconds=environments * MONTH_S * consumer.workload.memory * MB / GB)
    ready, cost = cents(cost_of(kept, scenario.prices).function * _READY_PRICE), option.usd_month

    def dearer(part: Range) -> Range:
        return Range(low=round(part.low + ready, 2), high=round(part.high + ready, 2))

    parts = {"function": dearer(cost.function), "total": dearer(cost.total), "likely": round(cost.likely + ready, 2)}
    return alternative(
        "provisioned_concurrency",
        option,
        usd_month=cost.model_copy(update=parts),
        provisioned_concurrency=environments,
        provable=False,
    )
