"""How far a standard queue strays from handing out its oldest message first.

Once a jump's sending has ended, its whole backlog is there to choose from. The gap between the `SentTimestamp`s of two
messages that then come one after the other grows with the disorder, up to a third of the jump's length for a random
order. The figure is the disorder with which the model's own rule gives the same mean gap.
"""

import numpy as np

from analysis.calibration.readings import Readings
from analysis.calibration.trials import JUMP
from experiment.arrays import Floats
from experiment.calibration import Figure

_MIN_S = 0.05  # a smaller disorder cannot be told from the pollers' own timing
_NEARLY_RANDOM = 0.7  # of a random order's gap. Beyond it, the gap hardly grows with the disorder.
_MIN_GAPS = 100
_DRAWS = 3  # random draws of the model's order, for each disorder that is tried
_STRAGGLERS = 0.99  # this share of the gaps is within the disorder, however they are spread


def measure_order(readings: Readings) -> None:
    tried = np.geomspace(_MIN_S / 5, 1000, 40)
    gaps, expected, random_gap_s = [], [], 0.0
    for jump in readings.named(JUMP):
        assert jump.trial.kind == "spike"
        seconds, total = jump.trial.load.segments[-1].seconds, jump.trial.load.total
        order = np.argsort(received := jump.received(readings.known))
        sent = jump.sent[order] - jump.sent.min(initial=np.inf)
        first = int(np.searchsorted(received[order], jump.sent.min(initial=np.inf) + seconds))
        if len(sent) - first > _MIN_GAPS:
            gaps.append(np.abs(np.diff(sent[first:])))
            expected.append([_gap_s(np.linspace(0, seconds, total), one, slice(first, len(sent))) for one in tried])
            random_gap_s, shown = seconds / 3, (received[order] - received.min(), sent)
    if not gaps:
        return
    pooled = np.concatenate(gaps)
    curve = np.maximum.accumulate(np.average(expected, axis=0, weights=[len(one) for one in gaps]))

    def disorder_s(gap_s: float) -> float:
        return float(np.exp(np.interp(np.log(max(gap_s, curve[0])), np.log(curve), np.log(tried))))

    # Neighbouring gaps share a message, and the model's gaps are drawn too, so the reach is twice the plain one.
    mean_s, reach_s = pooled.mean(), 4 * pooled.std() / np.sqrt(len(pooled))
    high = max(disorder_s(mean_s + reach_s), float(np.quantile(pooled, _STRAGGLERS)))
    figure = Figure(value=disorder_s(mean_s), low=disorder_s(mean_s - reach_s), high=high)
    if mean_s > _NEARLY_RANDOM * random_gap_s:
        figure = Figure(low=disorder_s(_NEARLY_RANDOM * random_gap_s - reach_s))
    elif disorder_s(mean_s) < _MIN_S:
        figure = Figure(value=0, low=0, high=max(high, _MIN_S))
    readings.add("disorder", figure, *shown, np.sort(shown[1]))


def _gap_s(sent: Floats, disorder_s: float, delivered: slice) -> float:
    """The model's mean gap, when each message is ordered as if it had been sent up to `disorder_s` later."""
    places = sent + disorder_s * np.random.default_rng(0).random((_DRAWS, len(sent)))
    return float(np.abs(np.diff(sent[places.argsort()[:, delivered]])).mean())
