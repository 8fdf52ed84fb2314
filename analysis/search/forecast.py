"""What the model, as fitted so far, expects of the settings that a search may try."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from typing import Any

from analysis.model.consumer import Consumer
from analysis.model.fit import refitted
from analysis.model.prediction import Goal, Prediction, predict
from analysis.model.traffic import Traffic
from analysis.result import Fitted
from analysis.search.space import DEFAULT_MODE, Space
from analysis.sizing.advice import Advice
from analysis.sizing.options import RankedSettings
from analysis.sizing.scenario import Scenario
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import Plan


class Forecast:
    def __init__(self, space: Space, fitted: Fitted, **given: Any) -> None:
        """`given` are the behaviours that were assumed, or measured before the search."""
        self.space, self.fitted = space, fitted
        self.consumer = refitted(Consumer.of_trial(space.trial).assuming(**given), fitted)
        self._traffic = Traffic.of(space.trial.load)

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario that gives a month's cost, in which the baseline runs between the peaks."""
        record = self.space.record
        traffic = replace(self._traffic, before=record.baseline, after=record.baseline)
        return Scenario(
            self.consumer, traffic, self.space.slo, peaks_per_month=record.peaks_per_month, prices=record.prices
        )

    def in_production(self, minimum: int) -> Prediction:
        return self.scenario.predict(replace(self.consumer, mapping=self.space.trial_at(minimum).mapping))

    def advice(self, minimum: int) -> Advice:
        return Advice.of_proof(self.space.trial, self.in_production(minimum))

    def age_s(self, minimum: int) -> float:
        """The SLO's statistic in one run. A setting must pass wherever a scaler's steps fall, so they fall badly."""
        consumer = replace(self.consumer, mapping=self.space.trial_at(minimum).mapping)
        prediction = predict(consumer, self._traffic, self.space.slo)
        # A cautious run would also send hot groups' messages at random, which a trial does not.
        is_unlucky = consumer.known.get("scale_every") and not consumer.workload.hot_groups
        return prediction.first_run(Goal.CAUTIOUS if is_unlucky else Goal.LIKELY).age_s

    def lowest_passing(self, minimums: range) -> int:
        """The lowest of `minimums` that is expected to pass, or one more than the last if none is."""
        return minimums.start + bisect_left(minimums, True, key=lambda one: self.age_s(one) < self.space.slo.seconds)

    def with_lower_maximum(self, minimum: int | None) -> MappingSetting | None:
        """A setting below `minimum`, if any, that passes only because its lower maximum causes fewer cold starts."""
        if not self.consumer.workload.init or minimum == DEFAULT_MODE:
            return None
        if (found := RankedSettings(self.scenario).first()) is None:
            return None
        setting, lower = found.consumer.mapping, found.consumer.mapping.min_pollers or DEFAULT_MODE
        searched = self.in_production(lower)
        is_held = found.consumer.max_concurrency < searched.consumer.max_concurrency
        return setting if is_held and lower < (minimum or math.inf) and not searched.reaches(Goal.LIKELY) else None


def first_plan(space: Space, scenario: Scenario) -> Plan:
    """The search's first plan. Its one trial is the model's answer, under what the scenario assumes or has measured."""
    forecast, minimums = Forecast(space, Fitted(), **scenario.consumer.known), space.minimums
    if space.has_default_mode and (not minimums or forecast.age_s(DEFAULT_MODE) < space.slo.seconds):
        first = DEFAULT_MODE
    else:
        first = min(forecast.lowest_passing(minimums), minimums[-1])
    return replace(scenario.plan or Plan(()), trials=(space.trial_at(first),))
