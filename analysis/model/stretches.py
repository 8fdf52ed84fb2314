"""The stretches of long traffic that are worth simulating, picked by the closed-form backlog."""

from enum import Enum, auto

import numpy as np

from analysis.model.backlog import Backlog
from analysis.model.consumer import Consumer
from analysis.model.throughput import Throughput
from analysis.model.traffic import NEGLIGIBLE
from experiment.arrays import Floats
from experiment.plan.slo import DEFAULT_WINDOW_S, Slo

Stretch = tuple[float, float]  # its start and its end

_QUIET_EPS = 10  # below it, a few cold starts can be a large share of a window's messages
_WINDOWS = 500  # the worst window is taken to begin or end with one of this many roughest steps
_JUMPS, _RUNNERS_UP, _FURTHER = 2, 3, 4  # the most windows of each `Pick`; a jump takes a runner-up's place
_SAME = 0.1  # two jumps whose sizes, and whose rates, differ by less than this share are of one kind
_LAGS = 3  # the scaler's lags: one to see a backlog, one to stop its growth, and one to clear it


class Pick(Enum):
    WORST = auto()
    JUMPS = auto()  # the windows in which the rate rises furthest above the capacity
    RUNNERS_UP = auto()  # the next worst windows, and then the two that overlap the worst by half
    FURTHER = auto()  # the next worst after those


def is_slow_when_thin(consumer: Consumer, rate: float) -> bool:
    """Whether a low rate is a risk of its own: batches wait out their batching window, or many start cold."""
    return bool(consumer.mapping.batch_window_s or (consumer.workload.init and rate < _QUIET_EPS))


class Stretches:
    """Ranks the windows of long traffic by roughness, which is a quick guess at how long a step's messages wait."""

    def __init__(self, throughput: Throughput, backlog: Backlog, slo: Slo) -> None:
        self._backlog, self._slo, self._consumer = backlog, slo, throughput.consumer
        traffic, behaviours, workload = backlog.traffic, self._consumer.behaviours, self._consumer.workload
        self._window_s = max(DEFAULT_WINDOW_S, slo.window)
        self._last_s = traffic.duration - self._window_s  # the latest that a window can start
        self._edges = np.union1d(traffic.times, (backlog.start + backlog.seconds).clip(max=traffic.duration))
        self._messages = np.diff(traffic.sent_by(self._edges))
        self._rates = rates = self._messages / np.diff(self._edges)
        self._messages[0] += workload.backlog
        # A rise adds cold starts, a high rate queues, and capacity stays short until the scaler reacts.
        rise = np.maximum(0, np.diff(rates, prepend=traffic.before)) / np.maximum(rates, NEGLIGIBLE)
        self._roughness = rise * (behaviours.cold_start + workload.init)
        self._roughness += throughput.slot_s * rates / max(traffic.peak, NEGLIGIBLE) / 4
        short = (1 - backlog.capacity / np.maximum(backlog.rate, NEGLIGIBLE)).clip(min=0)
        self._lag_s = lag_s = self._consumer.cautious.behaviours.scale_lag + behaviours.scale_every
        steps = np.searchsorted(self._edges[:-1], backlog.start, side="right") - 1
        np.add.at(self._roughness, steps, backlog.waits + short * lag_s)
        # A large jump from a high rate is a small share of that rate, yet the scaler needs longest to catch up with it.
        self._jumps = np.zeros(len(rates))
        np.add.at(self._jumps, steps, short * backlog.rate)

    def _worst(self) -> list[Stretch]:
        """The stretches around the worst window, the longest wait and, if thin traffic is a risk, the quietest."""
        traffic, window_s, felt = self._backlog.traffic, self._window_s, self._roughness * (self._messages > 0)
        if self._last_s <= window_s:
            return [(0, traffic.duration)]
        starts = [self._worst_window(self._roughness)[0], self._edges[felt.argmax()] - window_s / 2]
        if felt.max() == felt[self._within((starts[0], starts[0] + window_s))].max():
            starts.pop()
        if is_slow_when_thin(self._consumer, self._rates.min()):
            starts.append(self._worst_window(-self._rates)[0])
        if self._slo.before:  # the windows that reach into the baseline hold fewer messages, and so forgive fewer
            starts += [0, self._last_s] if self._backlog.end_s > traffic.duration else [0]
        found: list[Stretch] = []
        for start_s in np.clip(starts, 0, self._last_s).tolist():
            if not self._is_covered(start_s, found):
                found.append(self._around(start_s))
        return found

    def picked(self, pick: Pick) -> list[Stretch]:
        """The stretches of one kind. Roughness cannot rank similar windows, so there are kinds besides the worst."""
        worst = self._worst()
        if pick == Pick.WORST or self._last_s <= self._window_s:
            return worst if pick == Pick.WORST else []
        jumps = self._other_jumps(worst)
        if pick == Pick.JUMPS:
            return jumps
        found = self._next_worst(worst + jumps, _RUNNERS_UP - len(jumps))
        if pick == Pick.FURTHER:
            return self._next_worst(worst + jumps + found, _FURTHER)
        shifted = np.clip(worst[0][0] + np.array([-0.5, 0.5]) * self._window_s, 0, self._last_s).tolist()
        return found + [self._around(start_s) for start_s in shifted if found]

    def _other_jumps(self, taken: list[Stretch]) -> list[Stretch]:
        """The stretches whose messages meet the largest jumps on average, so that a climb is kept whole.

        A jump that recurs, as a scheduled job's does, counts once, so that it cannot crowd out the others.
        """
        found, jumps, kinds = list(taken), self._jumps.copy(), np.stack((self._jumps, self._rates), axis=1)
        for _ in range(_JUMPS):
            for steps in map(self._within, found):
                largest = kinds[steps][self._jumps[steps].argmax()]
                jumps[steps] = jumps[np.isclose(kinds, largest, _SAME).all(axis=1)] = 0
            starts = self._starts(jumps)
            felt = self._in_each(starts, self._messages * jumps)
            if felt.max() > NEGLIGIBLE:
                sent = np.maximum(self._in_each(starts, self._messages), 1)
                found.append(self._around(float(starts[(felt / sent).argmax()])))
        return found[len(taken) :]

    def _is_covered(self, start_s: float, stretches: list[Stretch]) -> bool:
        """Whether a stretch covers half of the window from `start_s`, or all of it if it is the first or last."""
        slack_s = self._window_s / 2 * (0 < start_s < self._last_s)
        return any(low <= start_s + slack_s and start_s + self._window_s - slack_s <= high for low, high in stretches)

    def _next_worst(self, taken: list[Stretch], count: int) -> list[Stretch]:
        found, roughness = list(taken), self._roughness.copy()
        for _ in range(count):
            for stretch in found:
                roughness[self._within(stretch)] = 0
            start_s, level = self._worst_window(roughness)
            if not level:
                break
            found.append(self._around(start_s))
        return found[len(taken) :]

    def _within(self, stretch: Stretch) -> slice:
        """The steps that overlap the stretch."""
        return slice(self._edges.searchsorted(stretch[0], "right") - 1, self._edges.searchsorted(stretch[1]))

    def _around(self, start_s: float) -> Stretch:
        """The window from `start_s`, widened to take in the whole of any backlog that stands at either end.

        The closed form's scaler reacts at once, so a real backlog lasts longer.
        """
        backlog, end_s = self._backlog, start_s + self._window_s
        spells = backlog.start[backlog.spells]
        met = (spells < end_s) & (spells + backlog.spell_seconds > start_s)
        end_s = float((spells + backlog.spell_seconds)[met].max(initial=end_s)) + _LAGS * self._lag_s
        return float(spells[met].min(initial=start_s)), min(end_s, backlog.traffic.duration)

    def _worst_window(self, roughness: Floats) -> tuple[float, float]:
        """The start and the roughness of the window whose roughness is highest at the SLO's percentile."""
        messages, starts = self._messages, self._starts(roughness)
        levels, sent = np.unique(roughness[messages > 0]), np.maximum(self._in_each(starts, messages), 1)
        low, high, best = 0, len(levels), 0
        while low < high:
            middle = (low + high) // 2
            shares = self._in_each(starts, messages * (roughness >= levels[middle])) / sent
            if shares.max() > self._slo.late_share + NEGLIGIBLE:
                low, best = middle + 1, int(shares.argmax())
            else:
                high = middle
        return float(starts[best]), float(levels[low - 1]) if low else 0

    def _starts(self, measure: Floats) -> Floats:
        """The starts of the windows that begin or end with one of the steps where `measure` is highest."""
        steps = np.argsort(np.where(self._messages > 0, -measure, np.inf), kind="stable")[:_WINDOWS]
        starts: Floats = np.concatenate((self._edges[steps], self._edges[steps + 1] - self._window_s))
        return starts.clip(0, self._last_s)

    def _in_each(self, starts: Floats, counts: Floats) -> Floats:
        edges, so_far = self._edges, np.append(0, np.cumsum(counts))
        return np.asarray(np.interp(starts + self._window_s, edges, so_far) - np.interp(starts, edges, so_far))
