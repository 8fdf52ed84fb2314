"""How far the load that reached SQS strayed from its profile, and how far that can have moved a message's age.

Messages are alike, so what counts is when the k-th one arrived, against when the k-th was due. One straggler in a
fast stream is then next to no error. Lateness is counted from the promptest arrival: a delay that all messages share
only moves the whole spike, and so needs neither the sender's clock nor the true start.

The bound. Let every arrival be between 0 and E late. A queue that is served oldest first at a given capacity finishes
no message sooner for a later arrival, and finishes each exactly E later if all arrive E later. So each message ends
between 0 and E later than under the planned load. Its age is its end less its arrival. If it was itself e late, its
age under the planned load is therefore between age + e - E and age + e: a smoothed spike waits in the link, where no
age counts it, and a stall's burst waits in the queue, where the planned load would not have. A message that was sent
twice adds work, and W seconds of invocations shared among C at once hold up those behind them by W / C, which adds to
E. A percentile rises with every age, so it lies between its values for all ages at their lowest and at their highest.

A real mapping is less orderly: a burst starts its scaling early and fills its batches, a lull scales it down, and
delivery out of order stretches the tail of whatever backlog the link held back. None of that has a documented bound.
So the range is widened on each side by twice W / C, and by twice E once E is long enough to make a backlog. Above,
it is never widened by less than E, for the messages held back could have overtaken a prompt one. These are allowances,
not theory, and benchmarks/uplink.py puts them to the test.

Only what came before a message can move it, and not for ever. An error is held while any backlog stands, and for
`MEMORY_S` more, so one hiccup does not spoil the hours after it.

A backlog is due at second 0, and arrives when the pollers could first take it, however long its upload took. So if
they began before the profile did, or long after, that is lateness like any other.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from analysis.observations.observed import Observed
from analysis.observations.timeline import slot_of
from analysis.result import LoadError
from analysis.spike import ages
from experiment.arrays import Flags, Floats, Integers
from experiment.plan.profile import Profile
from experiment.plan.trial import Spike

TICKS_PER_S = 10  # the time resolution of the backlog and of the errors

MIN_BACKLOG_S = 0.2
ALLOWANCE = 2
MEMORY_S = 60
FIRST_START_S = 1  # from a first poll to the first invocation, besides the batching window and the function's init

_PART = 2**16  # messages handled at once, since all together would need several large temporary arrays

Singles = NDArray[np.float32]
SloAge = Callable[[NDArray[np.floating], int], float | None]  # takes ages, and how many unprocessed count as prompt


def sent_times(trial: Spike, seen: Observed) -> Floats:
    """`SentTimestamp` in order of delivery. A backlog's messages instead get the time when they are taken to arrive."""
    sent_at: Floats = seen.first("sent_ms").to_numpy() / 1000
    if trial.backlog and len(sent_at):
        sent_at[seen.first("numbers").to_numpy() < trial.backlog] = _backlog_arrival(trial, seen.as_delivered)
    return sent_at


def delayed(counts: Integers, delay_s: int) -> Integers:
    """Messages by the second in which they were sent, moved to the second in which they became visible."""
    return np.pad(counts, (delay_s, 0))[: len(counts)]


def _backlog_arrival(trial: Spike, seen: Observed) -> float:
    """When a backlog is taken to arrive: at the profile's start, or the nearest possible time of the first poll."""
    numbers = seen.first("numbers").to_numpy().astype(np.int64) - trial.backlog
    paced = (numbers >= 0) & (numbers < trial.load.total)
    due = due_times(trial.load, trial.load.total)[numbers[paced]]
    began = (seen.first("sent_ms").to_numpy()[paced] / 1000 - due).min() if len(due) else seen.record.sending_at or 0
    first = seen.starts[0]
    return float(np.clip(began, first - trial.init - trial.batch_window_s - FIRST_START_S, first))


class Arrivals:
    """When the processed messages reached SQS. `origin` is the profile's start, in epoch seconds on SQS's clock.

    At 50 million messages an array over them takes 400 MB, so each is worked on in place and dropped early.
    """

    def __init__(self, trial: Spike, seen: Observed) -> None:
        self._trial, self._seen = trial, seen
        at, late = _in_order_of_arrival(trial, seen)
        self.origin = float(late.min() if len(late) else seen.record.sending_at or 0)
        late -= self.origin
        self._late_by_tick = np.zeros(int((at.max(initial=self.origin) - self.origin) * TICKS_PER_S) + 2)
        for part in _parts(len(at)):
            ticks = slot_of(at[part], self.origin, len(self._late_by_tick), 1 / TICKS_PER_S)
            np.maximum.at(self._late_by_tick, ticks, late[part])
        self._lateness = ages.summary(late, overwrite=True)

    def error(self, age_s: Floats, stands: Flags, slo_age: SloAge | None) -> LoadError | None:
        """`age_s` is in order of delivery, and `stands` says at which ticks a backlog stood."""
        seen, copies = self._seen, _copies(self._seen)
        late, held_up = (part.astype(np.float32) for part in self._errors(copies, stands))  # half the memory
        errors = late + held_up
        age_error = ages.summary(np.repeat(errors, seen.fresh), overwrite=True)
        if self._lateness is None or age_error is None:
            return None
        found = LoadError(lateness_s=self._lateness, sent_twice=int(copies.sum()), age_error_s=age_error)
        if slo_age:
            allowance = ALLOWANCE * (np.where(late > MIN_BACKLOG_S, late, 0) + held_up)
            # A burst can cause dead letters, so as many messages as it held might have been prompt without it.
            spared = min(seen.unprocessed, math.ceil(self._trial.load.peak * float(allowance[seen.fresh > 0].max())))
            own_late = _own_lateness(self._trial, seen, self.origin)
            own_late.clip(0, np.repeat(errors, seen.fresh), out=own_late)
            from_due = np.add(own_late, age_s, out=own_late, dtype=np.float32)
            low = slo_age(self._shifted(from_due, -errors - allowance), spared)
            high = slo_age(self._shifted(from_due, np.maximum(allowance, errors)), 0)
            found.slo_age_low_s, found.slo_age_high_s = low and round(max(0, low), 3), high and round(high, 3)
        return found

    def _shifted(self, age_s: Singles, by_invocation: Singles) -> Singles:
        shifts = np.repeat(by_invocation, self._seen.fresh)
        shifts += age_s
        return shifts

    def _errors(self, copies: Integers, stands: Flags) -> tuple[Floats, Floats]:
        """For each invocation, the errors E and W / C that the module's docstring defines."""
        seen, ticks, memory = self._seen, len(stands), MEMORY_S * TICKS_PER_S
        late = np.zeros(ticks)
        visible_in = np.arange(len(self._late_by_tick)) + self._trial.delay * TICKS_PER_S
        np.maximum.at(late, visible_in.clip(max=ticks - 1), self._late_by_tick)
        began_in = slot_of(seen.starts, self.origin, ticks, 1 / TICKS_PER_S)
        work = np.bincount(began_in, (seen.ends - seen.starts) * copies / np.maximum(seen.fills, 1), ticks)

        # At a calm tick, only the last `memory` ticks count. From then until the next, nothing is forgotten.
        calm = pl.col("stands").cast(pl.Int8).rolling_max(memory, min_samples=1) == 0
        done = pl.col("work").cum_sum()
        held = pl.DataFrame({"late": late, "work": work, "stands": stands}).select(
            recent=pl.col("late").rolling_max(memory, min_samples=1),
            episode=calm.cum_sum(),
            work=done - pl.when(calm).then(done.shift(memory)).forward_fill().fill_null(0),
        )
        held_late = held.select(pl.col("recent").cum_max().over("episode")).to_series().to_numpy()
        return held_late[began_in], held["work"].to_numpy()[began_in] / np.maximum(seen.running, 1)


def _parts(end: int, start: int = 0) -> list[slice]:
    return [slice(first, min(end, first + _PART)) for first in range(start, end, _PART)]


def _due_by_number(trial: Spike, highest: int) -> Floats:
    """When each message up to number `highest` was due. A number beyond the result belongs to a stray message."""
    due = due_times(trial.load, min(trial.load.total, max(1, highest + 1 - trial.backlog)))
    return np.pad(due, (trial.backlog, 0)) if trial.backlog else due


def _in_order_of_arrival(trial: Spike, seen: Observed) -> tuple[Floats, Floats]:
    """When the k-th message arrived, and that time minus the time at which the k-th was due."""
    at, numbers = sent_times(trial, seen), seen.first("numbers").to_numpy()
    due = _due_by_number(trial, int(numbers.max(initial=0)))
    planned = numbers < len(due)
    if not planned.all():
        at, numbers = at[planned], numbers[planned]
    if len(numbers) < len(due):
        arrived = np.zeros(len(due), bool)
        arrived[numbers] = True
        due = due[arrived]
    at.sort()
    return at, np.subtract(at, due, out=due)


def _own_lateness(trial: Spike, seen: Observed, origin: float) -> Singles:
    """How long after its own due time each message arrived, in order of delivery."""
    late, numbers = sent_times(trial, seen), seen.first("numbers").to_numpy()
    due = _due_by_number(trial, int(numbers.max(initial=0)))
    for part in _parts(len(late)):
        late[part] -= due[np.minimum(numbers[part], len(due) - 1)]
    del due
    late -= origin
    return late.astype(np.float32)


def due_times(profile: Profile, count: int) -> Floats:
    """`Profile.time_of` for the first `count` messages, by their numbers."""
    times = np.arange(1.0, count + 1)
    edges = pairwise(math.floor(due + 1e-6) for due in profile.dues)
    for index, (first, last) in enumerate(edges):
        seconds, start, end = profile.segments[index]
        for part in _parts(min(last, count), first):
            left = times[part] - profile.dues[index]
            root = start if start == end else np.sqrt(np.maximum(0, start * start + 2 * (end - start) / seconds * left))
            times[part] = profile.times[index] + np.minimum(seconds, 2 * left / (start + root))
    return times


def _copies(seen: Observed) -> Integers:
    """The messages in each invocation that the generator sent again. A redelivery keeps its `SentTimestamp`."""
    if not seen.messages.duplicated:
        return np.zeros(len(seen.fills), np.int64)
    again = seen.invocations.filter(seen.fresh < seen.fills)["numbers"].explode(empty_as_null=False)
    copies = (
        seen.invocations.lazy()
        .select("numbers", "sent_ms")
        .with_row_index("invocation")
        .explode("numbers", "sent_ms", empty_as_null=False)
        .filter(pl.col("numbers").is_in(again.implode()))
        .unique(["numbers", "sent_ms"], keep="first", maintain_order=True)
        .filter(~pl.col("numbers").is_first_distinct())
        .collect()
    )
    return np.bincount(copies["invocation"].to_numpy(), minlength=len(seen.fills))
