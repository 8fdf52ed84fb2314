"""What the trials so far prove, and which setting to try next. A guess only ever chooses within the bracket.

More pollers are taken never to do worse, so a miss rules out every lower minimum, even one that once passed by luck.
A setting that passed too narrowly to pass again counts as one that missed.
Default mode scales in its own way, so nothing is inferred of it, and it always gets a trial.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from analysis.result import SEARCH_PRECISION
from analysis.search.space import DEFAULT_MODE
from analysis.student import t_exceeded

MAX_MISS_CHANCE = 0.05  # at most, for a proved setting: nine times in ten, it then passes at least nine of ten trials
MIN_PASSES = 2
_PASSES_FOR_SCATTER = 4  # passes needed to judge how much a setting's ages differ
_PASSES_PER_FLIP, _MAX_PASSES = 2, 10
_MAX_SETBACKS = 6
MAX_INVALID = 3  # invalid trials of one setting, after which it is given up
_TRUSTED_TRIALS = 3  # after this many in a row with the same outcome, each step is at least twice the last
_MAX_GUESSES = 8  # after this many guesses the search bisects


class Tried(NamedTuple):
    minimum: int
    met: bool | None  # None: it was invalid
    whole: bool = False  # all of the profile was sent
    spare_s: float = 0  # the margin by which a pass stayed within the SLO
    miss_chance: float = 0  # for a pass, the chance of a miss if durations and failures were drawn again
    calm: bool = False  # no backlog stood
    overshot: bool = False  # invalid because scaling up hit the concurrency guard, which the minimum alone could not


@dataclass(frozen=True)
class Bracket:
    tried: Sequence[Tried]
    minimums: range
    has_default_mode: bool = True
    full: bool = False  # one of the winner's passes must send the whole profile
    least_miss_chance: float = 0  # the chance of a miss that no setting can get below

    def met(self, minimum: int) -> bool | None:
        """One miss outweighs any passes."""
        return min((one.met for one in self.tried if one.minimum == minimum and one.met is not None), default=None)

    def passed_whole(self, minimum: int) -> bool:
        return any(one.whole for one in self._passes(minimum))

    def miss_chance(self, minimum: int) -> float:
        return statistics.fmean([one.miss_chance for one in self._passes(minimum)] or [0])

    def is_too_close(self, minimum: int) -> bool:
        """Whether the setting never missed, but the function's luck or the scatter of its ages says that it will."""
        scatters = len(self._passes(minimum)) >= _PASSES_FOR_SCATTER and not self._has_room(minimum)
        return bool(self.met(minimum)) and (scatters or self.miss_chance(minimum) > MAX_MISS_CHANCE)

    @cached_property
    def chance_decides(self) -> bool:
        """Whether the function misses too often by itself, or settings keep failing where fewer pollers have passed."""
        if self.least_miss_chance > MAX_MISS_CHANCE:
            return any(one.met is not None for one in self.tried)
        # With twice the pollers of a pass, and no backlog, there is little left for pollers to mend.
        calm = {one.minimum for one in self.tried if one.calm and one.minimum >= 2 * self._lowest_that_ever_passed}
        return sum(map(self._is_out, calm)) > 1 or self._setbacks >= _MAX_SETBACKS

    @property
    def highest_missed(self) -> int | None:
        """The highest minimum that missed. None if default mode passed, since no setting costs less."""
        if self.lowest_passed == DEFAULT_MODE:
            return None
        return max((one.minimum for one in self.tried if one.met is False), default=None)

    @cached_property
    def lowest_passed(self) -> int | None:
        if self.chance_decides:
            return None
        if self.met(DEFAULT_MODE) and self._default_mode_is_open:
            return DEFAULT_MODE
        return min((one.minimum for one in self.tried if one.met and one.minimum > self._low), default=None)

    @property
    def winner(self) -> int | None:
        """The lowest that passed, once nothing cheaper is left to try and it has passed again."""
        best = self.lowest_passed
        if best is None or not self._is_confirmed(best):
            return None
        return best if best == DEFAULT_MODE or (self._is_narrow and not self._default_mode_is_open) else None

    @property
    def none_passes(self) -> bool:
        default_missed = not self.has_default_mode or self._is_out(DEFAULT_MODE)
        return self.chance_decides or (default_missed and self._is_exhausted)

    def is_undecided(self, minimum: int) -> bool:
        """Whether the setting was given up, because too many of its trials were invalid."""
        return sum(one.minimum == minimum and one.met is None for one in self.tried) >= MAX_INVALID

    @property
    def is_stuck(self) -> bool:
        """Whether invalid trials have ended the search. Those in default mode end it only once no minimum is left."""
        if any(self.is_undecided(one.minimum) for one in self.tried if one.minimum):
            return True
        return self.is_undecided(DEFAULT_MODE) and self._is_exhausted

    def next(self, guess: Callable[[range], int]) -> int | None:
        """The next minimum to try. `guess` gives the lowest in a range that should pass, or one past its end."""
        if self.winner is not None or self.none_passes or self.is_stuck:
            return None
        last = self.tried[-1]
        if last.met is None and not last.overshot and not self.is_undecided(last.minimum):
            return last.minimum
        if self._default_mode_is_open:
            return DEFAULT_MODE
        if self._is_narrow:
            return self.lowest_passed
        return self._within(guess)

    def _is_confirmed(self, minimum: int) -> bool:
        """Whether the setting has passed often enough. More passes are needed once results have been seen to flip."""
        needed = min(_MAX_PASSES, MIN_PASSES + _PASSES_PER_FLIP * self._flips)
        is_whole_enough = not self.full or self.passed_whole(minimum)
        return len(self._passes(minimum)) >= needed and is_whole_enough and self._has_room(minimum)

    def _has_room(self, minimum: int) -> bool:
        """Whether the setting's passes agree so well that, by Student's t, another would seldom use up their margin."""
        spare_s = [one.spare_s for one in self._passes(minimum)]
        reach = t_exceeded(len(spare_s) - 1, MAX_MISS_CHANCE) * math.sqrt(1 + 1 / len(spare_s))
        return statistics.fmean(spare_s) >= reach * statistics.stdev(spare_s)

    def _within(self, guess: Callable[[range], int]) -> int:
        low, high = self._low, self.lowest_passed
        untried = range(low + 1, high or self.minimums.stop)
        middle = untried[len(untried) // 2]
        judged = dict.fromkeys(one.minimum for one in self.tried if one.met is not None or one.overshot)
        outcomes = [not self._is_out(minimum) for minimum in judged if minimum]
        if len(outcomes) >= _MAX_GUESSES:
            return middle
        # A trial need be no nearer to either end of the bracket than the gap at which the bracket closes.
        choice = max(guess(untried), min(2 * low, middle) if self.tried[-1].overshot else low + self._gap(low))
        choice = min(choice, high - self._gap(high) if high else untried[-1])
        streak = len(list(takewhile(lambda met: met == outcomes[-1], reversed(outcomes))))
        if streak > _TRUSTED_TRIALS:
            step = self._gap(high or low) * 2 ** (streak - _TRUSTED_TRIALS)
            if high and outcomes[-1]:
                choice = min(choice, max(high - step, middle))
            elif not outcomes[-1]:
                choice = max(choice, min(low + step, middle))
        return choice

    @cached_property
    def _low(self) -> int:
        """The bracket's lower end: every minimum up to this one is ruled out."""
        return max([self.minimums.start - 1, *(one.minimum for one in self.tried if self._is_out(one.minimum))])

    @property
    def _is_exhausted(self) -> bool:
        return self._low + 1 not in self.minimums

    @property
    def _is_narrow(self) -> bool:
        high = self.lowest_passed
        return high is not None and high - self._low <= self._gap(high)

    @property
    def _default_mode_is_open(self) -> bool:
        return self.has_default_mode and not self._is_out(DEFAULT_MODE) and not self.is_undecided(DEFAULT_MODE)

    def _is_out(self, minimum: int) -> bool:
        """Whether the setting is ruled out. An overshoot counts, as a higher minimum sees less backlog to scale for."""
        overshot = any(one.overshot for one in self.tried if one.minimum == minimum)
        return self.met(minimum) is False or overshot or self.is_too_close(minimum)

    def _passes(self, minimum: int) -> list[Tried]:
        return [one for one in self.tried if one.minimum == minimum and one.met]

    @cached_property
    def _lowest_that_ever_passed(self) -> float:
        return min((one.minimum for one in self.tried if one.minimum and one.met), default=math.inf)

    @property
    def _flips(self) -> int:
        """The number of misses at or above the lowest minimum that ever passed."""
        return sum(one.met is False and one.minimum >= self._lowest_that_ever_passed for one in self.tried)

    @cached_property
    def _setbacks(self) -> int:
        """Minimums that passed, and were then ruled out."""
        return sum(map(self._is_out, {one.minimum for one in self.tried if one.minimum and one.met}))

    def _gap(self, minimum: int) -> int:
        """How close to a miss the answer must be. Setbacks widen the gap, or chance could keep the search going."""
        return max(1, math.floor(SEARCH_PRECISION * minimum)) << max(0, self._setbacks - 1)
