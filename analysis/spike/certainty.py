"""Whether a spike's outcome is certain before its whole profile has been sent. See docs/method-search.md.

A log line that has not come can only hold a verdict back: a miss counts just the messages known to be late, and a pass
counts every message not known to be prompt.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.observations.observed import CLOCK_ERROR_S, Observed
from analysis.observations.timeline import slot_of
from analysis.spike.chance import without_waiting
from analysis.windows import excess
from experiment.arrays import Flags, Floats, Integers, runs
from experiment.plan.trial import Spike

CALM_S = 60
_BLOCK_S = 5  # each block of this many seconds of sending is judged calm or not as a whole
_AFTER_STEP_S = 75  # a scaler that steps may take its pollers back a minute later, and a backlog needs time to show
_CALM_WAIT_S, _CALM_WAIT_SHARE = 1, 0.1  # half of a calm block's messages wait less than this, or this share of the SLO
_MAX_RISE = 0.05  # of the calm minute's rate: a later rise of more is a jump
_MAX_LEVEL_GAP = 0.2  # the largest gap between the rates of a gradual climb, as a share of the whole climb
# The unsent part must pass even if function time and queueing are this many times as long as in the calm minute.
_WORK_MARGIN, _WAIT_MARGIN = 1.1, 3
_DEVIATIONS = 3
_MAX_CHANCE = 0.005  # of a miss caused by the function alone; half the 1% of shortened verdicts that may be wrong
_BANDS = 20  # ages with those margins are counted in this many bands below the SLO's limit, and one above


def spread(counts: Integers, share: float) -> Integers:
    """Take `share` of each count, in whole messages, without letting rounding errors build up."""
    totals: Integers = np.ceil((counts.cumsum() * share).round(6)).astype(np.int64)
    return np.diff(totals, prepend=0)


class EarlyStop:
    """A profile's messages by the second in which they fall due. A backlog's are due in the first."""

    def __init__(self, trial: Spike) -> None:
        assert trial.judged_slo, "only an SLO has an outcome"
        self.trial, self.slo = trial, trial.judged_slo
        load = trial.load
        dues = np.array([load.due(second) for second in range(math.ceil(load.duration) + 1)])
        self._rates = np.diff(dues)
        self._ends = np.floor(dues[1:] + 1e-6).astype(np.int64) + trial.backlog
        self.due: Integers = np.diff(self._ends, prepend=0)

    def second_of(self, numbers: NDArray[np.integer]) -> Integers:
        return np.searchsorted(self._ends[:-1], numbers, side="right")

    def misses(self, late: Integers) -> bool:
        return bool((excess(late, self.due, self.slo) > 0).any())

    def stands_for_rest(self, start: int, end: int) -> bool:
        """Whether the profile after `end` never exceeds the rate between those seconds, nor jumps again."""
        return bool(end >= len(self._rates) or self._allows(self._rates[start:end].min(), end))

    def no_busier_than(self, start: int, end: int) -> Integers:
        """The seconds before `end` with about the rate since `start`, or less. A backlog's second never counts."""
        seconds = np.flatnonzero(self._rates[:end] <= (1 + _MAX_RISE) * self._rates[start:end].max())
        return seconds[seconds > 0] if self.trial.backlog else seconds

    @property
    def min_pass_s(self) -> float:
        """The fewest seconds of sending after which a pass can be certain."""
        settled = np.flatnonzero(self._allows(self._rates, slice(None)))
        return min(self.trial.load.duration, settled[0] + _AFTER_STEP_S + 2 * _BLOCK_S + self.trial.delay)

    @property
    def is_chancy(self) -> bool:
        """Whether a rare tail or failure, which the part sent may not hold, could turn the rest into a miss."""
        return without_waiting(self.trial, self.due, self.trial.batch) > _MAX_CHANCE

    def _allows(self, rate: Floats, since: int | slice) -> Flags:
        highest, rise = self._ahead
        return (highest[since] <= rate * (1 + 1e-9)) & (rise[since] <= _MAX_RISE * rate)

    @cached_property
    def _ahead(self) -> tuple[Floats, Floats]:
        """From each second on: the highest rate, and the largest rise."""
        highest = np.maximum.accumulate(self._rates[::-1])[::-1]
        return highest, np.maximum.accumulate((highest - self._rates)[::-1])[::-1]


class AgesSoFar:
    """What the logs have shown so far. Each message counts once, however often its line is read."""

    def __init__(self, early_stop: EarlyStop) -> None:
        self._outlook, self._trial, self._slo = early_stop, early_stop.trial, early_stop.slo
        seconds = len(early_stop.due)
        self._known = np.zeros(early_stop.due.sum(), bool)
        self._ages = np.zeros((seconds, _BANDS + 1), np.int64)
        self._late = np.zeros(seconds, np.int64)
        self._prompt, self._waited_s, self._longest_s, self._taken = np.zeros((4, seconds))
        self._origin = math.inf  # the profile's start, on SQS's clock
        self.newest = -math.inf  # when the last invocation that was read ended, in epoch seconds

    def read(self, seen: Observed) -> Floats:
        """Take in some log lines, and return the ages of the messages that were new."""
        numbers = seen.first("numbers").to_numpy()
        new = numbers < len(self._known)
        new[new] = ~self._known[numbers[new]]
        numbers, sent_at = numbers[new], seen.first("sent_ms").to_numpy()[new] / 1000
        self._known[numbers] = True
        seconds, in_profile = self._outlook.second_of(numbers), numbers >= self._trial.backlog
        self._origin = (sent_at - seconds)[in_profile].min(initial=self._origin)
        self.newest = seen.ends.max(initial=self.newest)
        sent_at[~in_profile] = origin = min(self._origin, (seen.record.sending_at or math.inf) + CLOCK_ERROR_S)
        waits, ages = (np.maximum(0, np.repeat(at, seen.fresh)[new] - sent_at) for at in (seen.starts, seen.ends))

        length = len(self._prompt)
        self._late += np.bincount(seconds[ages >= self._slo.seconds], minlength=length)
        waits = np.maximum(0, waits - (delay := self._trial.delay))  # a delay is no sign of a backlog
        queued = np.maximum(0, waits - self._trial.batch_window_s)
        worse = delay + _WORK_MARGIN * np.maximum(0, ages - delay - queued) + _WAIT_MARGIN * queued
        bands = np.minimum(worse / self._slo.seconds * _BANDS, _BANDS).astype(np.int64)
        self._ages += np.bincount(seconds * (_BANDS + 1) + bands, minlength=self._ages.size).reshape(self._ages.shape)
        prompt = waits <= self._trial.batch_window_s + max(_CALM_WAIT_S, _CALM_WAIT_SHARE * (self._slo.seconds - delay))
        self._prompt += np.bincount(seconds, prompt, length)
        self._waited_s += np.bincount(seconds, waits * prompt, length)
        first_try = seen.first("receives").to_numpy()[new] == 1
        np.maximum.at(self._longest_s, seconds, waits * first_try)
        self._taken += np.bincount(slot_of(sent_at + waits, origin, length), minlength=length)
        return np.asarray(ages)

    @property
    def late(self) -> int:
        return int(self._late.sum())

    @property
    def oldest_unknown(self) -> float:
        """No message that is still to be logged was sent before this epoch second."""
        return self._origin + self._first_unknown

    @property
    def has_missed(self) -> bool:
        return self._outlook.misses(self._late)

    def calm_minute(self, end_s: float) -> tuple[int, int] | None:
        """The last whole minute before `end_s`, if no backlog stood in it and its ages can stand for the rest."""
        end = int(end_s // _BLOCK_S * _BLOCK_S)
        return (end - CALM_S, end) if self._is_calm(end - CALM_S, end) else None

    def has_passed(self, sent_s: int) -> bool:
        """Whether a pass is certain once `sent_s` seconds of the profile have been sent."""
        # A message that is still unknown when it is as old as the SLO's limit is late, so nothing is gained by waiting.
        overdue = self.newest - self._origin - self._slo.seconds - 1
        calm = self.calm_minute(min(sent_s, max(self._first_unknown, overdue)))
        if calm is None:
            return False
        start, end = calm
        spell = self._longest_spell(end)
        gradual = self._climbed_gradually(*spell)
        if not self._is_calm(end - self._calm_needed_s(spell[1] - spell[0], gradual=gradual), end):
            return False
        # A lower rate fills a batch more slowly, and a backlog too small to stand may still be growing.
        growth = max(self._growth(start, end), self._growth_of_longest(end))
        limit_s = self._slo.seconds - self._trial.batch_window_s - growth * (len(self._late) - end)
        share = self._max_late_share(np.arange(start, end), limit_s)
        if not gradual:  # a scaler that steps may repeat any backlog that it has already allowed at this rate
            share = max(share, self._max_late_share(self._outlook.no_busier_than(start, end), limit_s))
        late = self._late + self._outlook.due - self._ages.sum(axis=1)
        late[end:] = spread(self._outlook.due[end:], share)
        return not self._outlook.misses(late)

    @property
    def _first_unknown(self) -> int:
        incomplete = np.flatnonzero(self._ages.sum(axis=1) < self._outlook.due)
        return int(incomplete[0]) if len(incomplete) else len(self._prompt)

    def _is_calm(self, start: int, end: int) -> bool:
        if start < 0 or self._backlog_stood(end)[start // _BLOCK_S :].any():
            return False
        return self._outlook.stands_for_rest(start, end)

    def _backlog_stood(self, end: int) -> Flags:
        """Whether a backlog stood in each block before `end`. The median message decides, as retries may wait long."""
        prompt, due = (counts[:end].reshape(-1, _BLOCK_S).sum(axis=1) for counts in (self._prompt, self._outlook.due))
        return np.asarray(2 * prompt < due)

    def _longest_spell(self, end: int) -> tuple[int, int]:
        """The start and end of the longest spell in which a backlog stood."""
        first, stop = max(runs(self._backlog_stood(end)), key=lambda spell: spell[1] - spell[0], default=(0, 0))
        return first * _BLOCK_S, stop * _BLOCK_S

    def _calm_needed_s(self, spell_s: int, *, gradual: bool) -> int:
        """How long the calm must last: a minute, or enough for the scaler to scale back and for retries to return."""
        needed = spell_s if gradual else spell_s + _AFTER_STEP_S
        retry_s = self._trial.visibility_timeout_s if self._trial.may_fail else 0
        return max(needed, CALM_S + math.ceil(retry_s / _BLOCK_S) * _BLOCK_S)

    def _climbed_gradually(self, start: int, stop: int) -> bool:
        """Whether deliveries passed through every level on their way to the rate of sending, and beyond it."""
        width = math.ceil(2 * max(1, self._trial.invocation_s))
        taken = self._taken[start + _BLOCK_S : stop]
        rates = taken[: len(taken) // width * width].reshape(-1, width).mean(axis=1)
        levels = np.sort(np.append(rates, self._outlook.due[max(0, stop - 1)]))
        return len(levels) > 1 / _MAX_LEVEL_GAP and bool(np.diff(levels).max() < _MAX_LEVEL_GAP * np.ptp(levels))

    def _max_late_share(self, seconds: Integers, limit_s: float) -> float:
        """The late share of the unsent part, if it fares somewhat worse than `seconds`. Nearly late counts as late."""
        trial, due = self._trial, self._outlook.due[seconds].sum()
        if not due:
            return 0
        late = due - self._ages[seconds, : max(0, int(limit_s / self._slo.seconds * _BANDS))].sum()
        if late or trial.may_fail or trial.delay + _WORK_MARGIN * trial.max_invocation_s >= limit_s:
            late += _DEVIATIONS * math.sqrt((late + trial.batch) * trial.batch)  # messages are late a batch at a time
        return min(1, float(late / due))

    def _growth(self, start: int, end: int) -> float:
        """Seconds of waiting gained each second, from the first half of the minute to the second."""
        waited_s, prompt = (counts[start:end].reshape(2, -1).sum(axis=1) for counts in (self._waited_s, self._prompt))
        first, second = waited_s / np.maximum(1, prompt)
        return max(0, float(second - first) / (CALM_S / 2))

    def _growth_of_longest(self, end: int) -> float:
        """Like `_growth`, for each block's longest wait since the last backlog: a minority may be falling behind.

        A FIFO message group is a queue of its own, so for FIFO the highest plausible growth counts. A standard queue
        has no groups, so only growth that is beyond doubt counts.
        """
        first = np.flatnonzero(self._backlog_stood(end)).max(initial=-1) + 1
        longest_s = self._longest_s[first * _BLOCK_S : end].reshape(-1, _BLOCK_S).max(axis=1)
        longest_s = longest_s[-max(CALM_S // _BLOCK_S, len(longest_s) // 2) :]  # a backlog's tail would hide growth
        (slope, _), covariance = np.polyfit(np.arange(len(longest_s)) * _BLOCK_S, longest_s, 1, cov=True)
        doubt = _DEVIATIONS * math.sqrt(covariance[0, 0])
        return float(slope + doubt if self._trial.fifo else slope - doubt)
