"""The facts of a spike that a search stopped early. Only its SLO is judged on the whole profile."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from analysis.observations.facts import Validity
from analysis.observations.observed import Observed
from analysis.result import Shortened, SpikeResult, settings_of
from analysis.spike.certainty import AgesSoFar, EarlyStop, spread
from analysis.spike.figures import SpikeFacts
from analysis.windows import allowed_late, in_windows, lowest_age
from experiment.arrays import Integers
from experiment.plan.trial import Spike


@dataclass
class ShortenedFacts(SpikeFacts):
    """`trial` has only the part of the profile that was sent."""

    early_stop: EarlyStop = field(kw_only=True)  # built from the whole profile

    @classmethod
    def of(cls, whole: Spike, seen: Observed, resumable: bool) -> Self:
        return cls(whole.until(seen.record.sent_s or 0), seen, resumable, early_stop=EarlyStop(whole))

    @cached_property
    def _tally(self) -> AgesSoFar:
        tally = AgesSoFar(self.early_stop)
        tally.read(self.seen)
        return tally

    @cached_property
    def calm_s(self) -> tuple[int, int] | None:
        return self._tally.calm_minute(self.trial.load.duration)

    @property
    def undecided(self) -> bool:
        """Whether the part that was sent met the SLO, but gives no grounds for judging the unsent part."""
        if self.slo_met and self.seen.record.unsettled:
            return self.early_stop.is_chancy or not self._tally.has_passed(int(self.trial.load.duration))
        return bool(self.slo_met) and self.calm_s is None

    def slo_age(self, age_s: NDArray[np.floating], spared: int = 0) -> float | None:
        """The unsent part gets the calm minute's share of older messages; with no calm minute, none (a lower bound)."""
        early_stop, (start, end) = self.early_stop, self.calm_s or (0, 0)
        never = np.pad(self.unprocessed, (0, len(early_stop.due) - len(self.unprocessed)))
        sent = np.bincount(self.due_in, minlength=len(never)) + never
        rest, forgiven = (early_stop.due - sent).clip(min=0), in_windows(never, early_stop.slo).clip(max=spared)
        allowed = allowed_late(early_stop.due, early_stop.slo) + forgiven

        def holds(older: Integers) -> bool:
            late = older + spread(rest, older[start:end].sum() / max(1, sent[start:end].sum()))
            return bool((in_windows(late, early_stop.slo) <= allowed).all())

        return lowest_age(age_s, self.due_in, never, holds)

    @property
    def slo_window_start_s(self) -> None:
        """Always None, since the worst window may lie in the part that was not sent."""

    def result(self, validity: Validity) -> SpikeResult:
        whole = self.early_stop.trial
        part = Shortened(sent_s=round(self.trial.load.duration, 2), profile_s=whole.load.duration, calm_s=self.calm_s)
        return super().result(validity).model_copy(update={"settings": settings_of(whole), "shortened": part})
