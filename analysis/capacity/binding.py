"""Which of a poller's three limits held each capacity trial back. The real limits may not be the documented ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.capacity.verdict import has_few_groups
from analysis.observations.observed import Observed
from analysis.result import CapacityResult, Interval, PollerLimit
from experiment import limits
from experiment.arrays import Flags
from experiment.plan.trial import Capacity

DOCUMENTED: dict[PollerLimit, float] = {
    "concurrency": limits.POLLER_CONCURRENCY,
    "polls": limits.POLLER_POLLS_PER_S,
    "bandwidth": limits.POLLER_BYTES_PER_S,
}
AT_LIMIT = 0.05  # a use this close to a documented limit is said to have reached it
SAME = 0.01  # two rates this close count as equal
NEAR = 0.9  # anything below this share is clearly less
UNEVEN = 0.25  # starts are uneven if they stray from an even pace by this share of a poller's gap between starts
PROMPT = 3  # starts are prompt if they keep this many times closer to the previous ends than to an even pace


class ValidTrial(NamedTuple):
    """A valid capacity trial."""

    trial: Capacity
    result: CapacityResult
    eps: Interval
    fill: float
    concurrency: float

    @property
    def held_s(self) -> float:
        """How long the function works on one batch."""
        return self.trial.duration.mean + self.fill * self.trial.per_message.mean

    @property
    def per_poll(self) -> float:
        """Messages in each poll. With a batching window there may have been more polls, with fewer in each."""
        return self.fill / max(1, math.ceil(round(self.fill / limits.MESSAGES_PER_POLL, 1)))

    @property
    def used(self) -> dict[PollerLimit, float]:
        """What one poller used of each limit: invocations at once, polls a second (at the least), bytes a second."""
        return {
            "concurrency": self.concurrency,
            "polls": self.eps.value / self.per_poll,
            "bandwidth": self.eps.value * self.trial.mean_size,
        }

    @property
    def is_rounded_up(self) -> bool:
        """Whether rounding up puts the formula's figure clearly above what the documented limits allow."""
        return self.result.predicted.limits < NEAR * self.result.predicted.formula

    def is_at_documented(self, limit: PollerLimit) -> bool:
        return abs(self.used[limit] / DOCUMENTED[limit] - 1) <= AT_LIMIT


def measured_of(trial: Capacity, result: CapacityResult) -> ValidTrial | None:
    eps, fill, concurrency = result.eps_per_poller, result.batch_fill, result.concurrency_per_poller
    return ValidTrial(trial, result, eps, fill, concurrency) if eps and fill and concurrency else None


def slots_bind(trial: Capacity, seen: Observed, inside: Flags) -> bool:
    """Whether the invocations `inside` this trial's window show, by themselves, that concurrency was the limit.

    If slots are the limit, they are hardly ever idle. That is also true of a slow function under a rate limit, but that
    limit keeps starts to an even pace, while a slot starts again as soon as it is free. Where both hold, as with one
    slot and a fixed duration, the trial cannot tell.
    """
    places = np.flatnonzero(inside)
    slots, rounds = int(seen.running[places].max()), len(places) // trial.pollers
    if rounds < 3 or not 0 < slots <= places[-1] or has_few_groups(trial):
        return False
    # One row for each start of every poller, so that pollers which keep step do not look uneven.
    starts = seen.starts[places[: rounds * trial.pollers]].reshape(rounds, -1) - seen.starts[places[0]]
    gap = (starts[-1] - starts[0]).mean() / (rounds - 1)
    off_pace = (starts - gap * np.arange(rounds)[:, None]).std(axis=0).mean()
    # With every slot in use, each start waits for the end that comes `slots` places before it.
    places = places[places >= slots]
    idle = seen.starts[places] - np.sort(seen.ends)[places - slots]
    held = np.mean(seen.ends[places] - seen.starts[places])
    return bool(held >= NEAR * (held + idle.mean()) and off_pace > max(UNEVEN * gap, PROMPT * idle.std()))


def binding_limits(trials: Sequence[ValidTrial]) -> list[PollerLimit | None]:
    """Name each trial's limit, if it is the only one left, or if the trial ran at a value that another trial proved.

    None if the data cannot tell. Matching a documented limit proves nothing, as another limit can give the same rate.
    """
    alone = [_only_limit_left(trial, trials) for trial in trials]
    proven = [(limit, trial) for limit, trial in zip(alone, trials, strict=True) if limit]
    return [limit or _proven_limit_reached(trial, proven) for limit, trial in zip(alone, trials, strict=True)]


def _only_limit_left(trial: ValidTrial, trials: Sequence[ValidTrial]) -> PollerLimit | None:
    """A limit is ruled out if another trial shows it allows clearly more. A shortage of FIFO groups never is."""
    left = [
        limit for limit in DOCUMENTED if all(trial.eps.high >= NEAR * _allowed(limit, trial, other) for other in trials)
    ]
    if trial.result.binding_limit in left:
        return trial.result.binding_limit
    return left[0] if len(left) == 1 and not has_few_groups(trial.trial) else None


def _proven_limit_reached(trial: ValidTrial, proven: Sequence[tuple[PollerLimit, ValidTrial]]) -> PollerLimit | None:
    reached = {limit for limit, other in proven if abs(_allowed(limit, trial, other) / trial.eps.value - 1) <= SAME}
    return reached.pop() if len(reached) == 1 else None


def _allowed(limit: PollerLimit, trial: ValidTrial, other: ValidTrial) -> float:
    """The fewest events a second that a limit allows `trial`, judging by how much of it `other` used."""
    if limit == "bandwidth":
        return other.used[limit] / trial.trial.mean_size
    if limit == "polls":
        per_poll = min(trial.per_poll, other.per_poll) if trial.trial.batch_window_s else trial.per_poll
        return other.used[limit] * per_poll
    pace = other.eps.value / other.fill  # invocations a second
    idle = max(0, other.concurrency / pace - other.held_s)
    invocations = other.concurrency / (trial.held_s + trial.trial.batch_window_s + idle)
    # Unless all slots were seen at work, there may be more of them, each idle for longer. A shorter function would then
    # gain next to nothing.
    return trial.fill * (invocations if other.result.binding_limit == "concurrency" else min(invocations, pace))
