"""The settings that a search may try: default mode, and each minimum that the plan's maximum and caps allow."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from analysis.result import Minimum
from analysis.sizing.options import RankedSettings
from analysis.sizing.proof import spike_of
from analysis.sizing.scenario import Scenario
from analysis.spike.certainty import EarlyStop
from experiment import limits
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import Plan
from experiment.plan.slo import Slo
from experiment.plan.trial import Spike
from experiment.store.folder import SearchRecord

DEFAULT_MODE = 0  # stands for default mode among the minimums: it keeps no poller, and so costs least


@dataclass(frozen=True)
class Space:
    trial: Spike  # supplies every setting except the scaling
    record: SearchRecord

    @classmethod
    def of_scenario(cls, scenario: Scenario) -> Self:
        """A cap in either mode's terms holds for both, so that no answer takes more concurrency than it allows."""
        ranking = RankedSettings(scenario)
        cap = min(scenario.cap or math.inf, scenario.consumer.reserved_concurrency or math.inf)
        # The model's own maximum may be too low, just as its minimum may be, so it only ever raises AWS's default.
        roomy = max(limits.DEFAULT_MAX_POLLERS, ranking.consumer(len(ranking) - 1).mapping.max_pollers or 0)
        stated = scenario.current.max_pollers if scenario.current else None
        pollers = int(min(stated or roomy, cap / limits.POLLER_CONCURRENCY))
        settable = int(max(limits.MIN_CONCURRENCY_CAP, min(cap, limits.MAX_CONCURRENCY_LIMIT)))
        record = SearchRecord(
            max_pollers=pollers if pollers >= limits.MIN_POLLERS else None,
            max_concurrency=settable if cap < limits.DEFAULT_MODE_CEILING else None,
            baseline=scenario.traffic.before,
            peaks_per_month=scenario.peaks_per_month,
            prices=scenario.prices,
        )
        # The lowest minimum needs the longest warm-up and drain, and every trial must have the same profile.
        lowest = ranking.consumer(DEFAULT_MODE)
        if record.max_pollers:
            lowest = scenario.consumer.with_scaling(limits.MIN_POLLERS, pollers)
        return cls(spike_of(scenario, lowest), record)

    @classmethod
    def of_run(cls, plan: Plan, record: SearchRecord | None) -> Self | None:
        trial = plan.trials[0]
        return cls(trial, record) if record and trial.kind == "spike" else None

    def with_terms(self, max_usd: float, sized: MappingSetting | None, *, full: bool) -> Self:
        terms = {"max_usd": max_usd if max_usd < math.inf else None, "sized": sized or "none", "full": full}
        return replace(self, record=self.record.model_copy(update=terms))

    @cached_property
    def min_pass_s(self) -> float:
        """The fewest seconds of the profile on which a trial can pass."""
        return EarlyStop(self.trial).min_pass_s

    @property
    def slo(self) -> Slo:
        assert self.trial.judged_slo, "a search needs an SLO"
        return self.trial.judged_slo

    @property
    def minimums(self) -> range:
        return range(limits.MIN_POLLERS, min(self.record.max_pollers or 0, limits.MIN_POLLERS_LIMIT) + 1)

    @property
    def has_default_mode(self) -> bool:
        """A FIFO queue takes a batching window, and so a batch above 10, only in provisioned mode."""
        return not (self.trial.fifo and self.trial.batch_window_s)

    def trial_at(self, minimum: int, number: int = 1) -> Spike:
        """`number` counts the trials of that setting."""
        name = f"minimum {minimum}" if minimum else "default mode"
        own = {
            "name": f"{name} #{number}" if number > 1 else name,
            "repeat": 1,
            "min_pollers": minimum or None,
            "max_pollers": self.record.max_pollers if minimum else None,
            "max_concurrency": None if minimum else self.record.max_concurrency,
        }
        return self.trial.model_copy(update=own)


def minimum_of(trial: Spike) -> int:
    return trial.poller_range[0] if trial.poller_range else DEFAULT_MODE


def spelled(minimum: int | None) -> Minimum | None:
    """The minimum as `result.json` writes it."""
    return "default" if minimum == DEFAULT_MODE else minimum
