"""Find where a rate has settled, and estimate it with a 95% interval. docs/method-trials.md gives the reasoning.

A plain count over a window is off by up to one burst, and slow functions finish in lockstep. So each invocation's
messages are spread evenly over one turn (its running time, or the pause between starts if that is longer), and the
rate is averaged over spans of one whole period of whatever rhythm is left. Nothing here assumes a number of slots, or
that it stays the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.observations.observed import Span
from analysis.result import Interval
from analysis.student import t_exceeded
from experiment.arrays import Floats

DoneBy = Callable[[Floats], Floats]  # messages done by each time

STEPS = 1200  # in the time grid that covers the measured span
MIN_BLOCKS, MAX_BLOCKS = 3, 10
MIN_MARGIN = 0.005  # no interval is narrower, each way...
FEW_INVOCATIONS = 50  # ...and with fewer invocations than this, that floor rises in proportion
MAX_DRIFT = 0.10  # a change across the window that is larger, and beyond chance, means that there is no plateau
DRIFT_CHANCE = 1e-5  # each way, for each of up to nine shapes; small, as blocks are not quite normal or independent


@dataclass(frozen=True)
class Plateau:
    start: float
    end: float
    rate: Interval  # messages a second
    drift: float | None  # None if the rate settled; else its change over the window, as a share of its peak

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def margin(self) -> float:
        """The interval's reach each way, as a share of the rate."""
        return self.rate.high / self.rate.value - 1


def usual_pause(starts: Floats) -> float:
    """The gap between starts in which a random moment falls: the median, weighted by length."""
    gaps = np.diff(starts)
    return float(np.quantile(gaps, 0.5, weights=gaps, method="inverted_cdf")) if gaps.any() else 0


def progress(starts: Floats, ends: Floats, messages: Floats) -> DoneBy:
    speeds = messages / np.maximum(ends - starts, 1e-4)
    times = np.concatenate([starts, np.maximum(ends, starts + 1e-4)])
    order = np.argsort(times, kind="stable")
    times, speed = times[order], np.concatenate([speeds, -speeds])[order].cumsum()
    done = np.concatenate([[0.0], (speed[:-1] * np.diff(times)).cumsum()])
    return lambda at: np.interp(at, times, done)


def find_plateau(curves: Sequence[DoneBy], starts: Floats, span: Span, turn: float) -> Plateau:
    """Find the settled rate in `span`. The `curves` all have the same long-run slope, and the steadiest is used."""
    times = np.linspace(*span, STEPS + 1)
    step = (span[1] - span[0]) / STEPS
    done = min((curve(times) for curve in curves), key=lambda done: _roughness(done).min())
    lag = _period(done)
    rates = (done[lag:] - done[:-lag]) / (lag * step)
    memory = max(lag, turn / step)  # grid steps over which the rates are surely correlated

    first = _settled_from(rates, memory, latest=min(STEPS / 2, STEPS - 3 * memory))
    rates, start = rates[first:], float(times[first])
    invocations = max(1, int(np.count_nonzero((starts >= start) & (starts <= span[1]))))
    value = float(rates.mean())
    margin = max(_margin(rates, memory), value * MIN_MARGIN * max(1, FEW_INVOCATIONS / invocations))
    rate = Interval(value=value, low=max(0.0, value - margin), high=value + margin)
    blocks = _blocks(rates, _block_count(rates, memory))
    drifts = _has_trend(blocks) or _ends_off_level(blocks)
    early, late = float(blocks[0]), float(blocks[-1])
    return Plateau(start, span[1], rate, (late - early) / max(early, late) if drifts else None)


_LAGS = range(STEPS // 30, STEPS // 3 + 1)


def _roughness(done: Floats) -> Floats:
    """For each lag, the variance of what gets done in it. The first third is left out, as it may hold a ramp."""
    late = done[STEPS // 3 :]
    return np.array([(late[lag:] - late[:-lag]).var() for lag in _LAGS])


def _period(done: Floats) -> int:
    """The rhythm's period: the first lag with a good dip in roughness. The roughness of noise only grows with lag."""
    roughness = _roughness(done)
    return _LAGS[int(np.argmax(roughness <= 2 * roughness.min()))]


def _settled_from(rates: Floats, memory: float, latest: float) -> int:
    """The earliest start whose interval is not twice as wide as that of some later one.

    A ramp widens the interval of any window that holds it. Taking the narrowest outright (the MSER rule) would also
    cut away honest noise, and so overstate the precision.
    """
    firsts = np.linspace(0, max(0, latest), 21).astype(int)
    margins = np.array([_margin(rates[first:], memory) for first in firsts])
    return int(firsts[np.argmax(margins <= max(2 * margins.min(), MIN_MARGIN * rates.mean()))])


def _margin(rates: Floats, memory: float) -> float:
    """Half the t-interval over consecutive blocks, or over half as many if that is wider, as when the rate wanders."""
    blocks = _block_count(rates, memory)
    return max(_block_margin(rates, count, memory) for count in {blocks, max(MIN_BLOCKS, blocks // 2)})


def _block_margin(rates: Floats, count: int, memory: float) -> float:
    # Neighbouring blocks share `memory` steps, so their scatter understates the variance by up to this factor.
    shared = 1 + memory * count / len(rates)
    return t_exceeded(count - 1, 0.025) * float(np.sqrt(_blocks(rates, count).var(ddof=1) * shared / count))


def _block_count(rates: Floats, memory: float) -> int:
    return int(np.clip(len(rates) / memory, MIN_BLOCKS, MAX_BLOCKS))


def _blocks(rates: Floats, count: int) -> Floats:
    return np.array([block.mean() for block in np.array_split(rates, count)])


def _has_trend(blocks: Floats) -> bool:
    """Fit a slope, and a step at each place. The best fit counts if it is both large and beyond chance."""
    place = np.arange(len(blocks), dtype=float)
    shapes = [place, *((place >= edge).astype(float) for edge in range(2, len(blocks) - 1))]
    fits = [np.polyval(np.polyfit(shape, blocks, 1), shape) for shape in shapes]
    fit = min(fits, key=lambda fit: float(np.var(blocks - fit)))
    freedom = len(blocks) - 2
    beyond_chance = np.var(fit) * freedom > t_exceeded(freedom, DRIFT_CHANCE) ** 2 * np.var(blocks - fit)
    large = abs(fit[-1] - fit[0]) > MAX_DRIFT * blocks.mean()
    return bool(beyond_chance and large)


def _ends_off_level(blocks: Floats) -> bool:
    """Whether the last block strays from the first two thirds by more than chance: a change too late to fit a step."""
    level = blocks[: len(blocks) * 2 // 3]
    by_chance = t_exceeded(len(level) - 1, DRIFT_CHANCE) * level.std(ddof=1) * np.sqrt(1 + 1 / len(level))
    return bool(abs(blocks[-1] - level.mean()) > max(by_chance, MAX_DRIFT * level.mean()))
