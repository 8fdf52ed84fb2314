"""One budget for a whole search. No trial is given more of its profile than could, at worst, be paid for."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from analysis.budget.estimate import Estimate
from analysis.result import SpikeResult
from experiment.plan.plans import Attempt
from experiment.plan.trial import Spike
from experiment.store.folder import AttemptRecord

MAX_DELAY_S = 60  # a trial's start may be delayed by this much, to fall at another point in the minute


@dataclass(frozen=True)
class Budget:
    max_usd: float
    expiry_s: float
    wait_s: float

    def max_costs(self, trial: Spike, seconds: float) -> dict[str, float]:
        """The most that sending `seconds` of the profile costs, by part. A delayed start counts as a later expiry."""
        return Estimate([[Attempt("t01", "", trial.until(seconds))]], self.expiry_s + MAX_DELAY_S, self.wait_s).costs

    def affordable_s(self, trial: Spike, spent_usd: float) -> float:
        duration, left = trial.load.duration, self.max_usd - spent_usd
        if left == math.inf or self.max_costs(trial, duration)["total"] <= left:
            return duration
        seconds = range(1, math.ceil(duration))
        return bisect_left(seconds, True, key=lambda sent_s: self.max_costs(trial, sent_s)["total"] > left)

    def spent(self, trial: Spike, record: AttemptRecord, result: SpikeResult) -> float:
        """What the trial cost at list prices. An invalid trial's logs may be incomplete, so its upper bound counts."""
        sent_s = record.sending.seconds if record.sending else 0
        bound = self.max_costs(trial, max(1, sent_s))
        if result.valid or record.enabled_at is None:
            return result.cost_usd.total + bound["metrics"]
        return max(result.cost_usd.total, bound["total"] - bound["expiry"])
