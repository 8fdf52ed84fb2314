"""Trials of this very workload, traffic and SLO. What they showed outranks the model."""

import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

from analysis.sizing.deployment import Deployment
from experiment.plan.mapping import MappingSetting


class TriedDeployment(NamedTuple):
    """A trial's outcome. A pass also holds for settings that scale at least as far, and a miss for those below it."""

    deployment: Deployment
    met: bool
    age_s: float
    shortened: bool

    def settles(self, other: MappingSetting) -> bool:
        own = self.deployment.setting
        least, most = map(_scaling, (own, other) if self.met else (other, own))
        is_alike = (own.batch, own.batch_window_s, len(least)) == (other.batch, other.batch_window_s, len(most))
        return is_alike and all(map(operator.le, least, most))


def deciding(tried: Iterable[TriedDeployment], setting: MappingSetting) -> TriedDeployment | None:
    """The worst of the trials whose outcome holds for `setting`."""
    return max((one for one in tried if one.settles(setting)), key=lambda one: (not one.met, one.age_s), default=None)


def _scaling(setting: MappingSetting) -> tuple[float, ...]:
    return setting.poller_range or (setting.max_concurrency or math.inf,)
