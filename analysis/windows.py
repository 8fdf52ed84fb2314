"""An SLO must hold for the messages of every window of sending. A window starts on each second.

Arrays of counts have one item for each second of sending. With fewer seconds than a window, they are all one window.
With a baseline around the sending, the windows that hold only its start or its end count too.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from experiment.arrays import Integers, Slots
from experiment.plan.slo import Slo

_GLANCE = 2000  # about this many ages are sampled to choose where to split them all


def by_second(seconds: Slots, length: int) -> Integers:
    """`np.bincount`, without its copy of 8 bytes for each message."""
    counts = np.zeros(length, np.int64)
    np.add.at(counts, seconds, 1)
    return counts


def _edges(seconds: int, slo: Slo) -> tuple[Integers, Integers]:
    """Where each window's part of the sending starts and ends."""
    width = min(slo.window, seconds)
    starts = np.arange(1 - width if slo.before else 0, seconds if slo.after else seconds - width + 1)
    return np.maximum(starts, 0), np.minimum(starts + width, seconds)


def in_windows(counts: Integers, slo: Slo) -> Integers:
    """The sum of the counts in each window of `_edges`. It takes slices, which are much quicker than those indices."""
    width = min(slo.window, len(counts))
    before, after = (width if slo.before else 1), (width - 1 if slo.after else 0)
    so_far = np.zeros(before + len(counts) + after, np.int64)
    np.cumsum(counts, out=so_far[before : before + len(counts)])
    so_far[before + len(counts) :] = so_far[before + len(counts) - 1]
    totals: Integers = so_far[width:] - so_far[: len(so_far) - width]
    return totals


def worst_start(late: Integers, sent: Integers, slo: Slo) -> int | None:
    """The second at which the worst window starts: negative in the baseline, None if it covers all the sending."""
    worst = excess(late, sent, slo).argmax()
    start, end = (int(edges[worst]) for edges in _edges(len(sent), slo))
    return None if end - start == len(sent) else start or end - slo.window


def excess(late: Integers, sent: Integers, slo: Slo) -> Integers:
    """In each window, the late messages beyond those allowed. Above 0 is a miss."""
    return in_windows(late, slo) - allowed_late(sent, slo)


def allowed_late(sent: Integers, slo: Slo) -> Integers:
    """In each window, the late messages that its nearest-rank percentile allows."""
    starts, ends = _edges(len(sent), slo)
    baseline = np.where(starts, slo.after, slo.before) * (ends - starts < len(sent))
    total = in_windows(sent, slo) + (baseline * (slo.window - ends + starts)).astype(np.int64)
    rank = np.ceil((slo.percentile / 100 * total).round(6)).astype(np.int64).clip(min=total.clip(max=1))
    found: Integers = total - rank
    return found


def worst_age(
    ages: NDArray[np.floating], seconds: Slots, unprocessed: Integers, slo: Slo, spared: int = 0
) -> float | None:
    """The SLO's statistic in its worst window; None where it falls on a message never processed.

    `seconds` is when each processed message was sent. In any window, `spared` of the unprocessed count as prompt.
    """
    sent = by_second(seconds, len(unprocessed)) + unprocessed
    allowed = allowed_late(sent, slo) + in_windows(unprocessed, slo).clip(max=spared)
    return lowest_age(ages, seconds, unprocessed, lambda older: bool((in_windows(older, slo) <= allowed).all()))


def lowest_age(
    ages: NDArray[np.floating],
    seconds: Slots,
    unprocessed: Integers,
    holds: Callable[[Integers], bool],
    first_cut: float = 0.5,
) -> float | None:
    """The lowest age at which `holds` accepts the counts of older messages.

    Each try halves the ages left, except the first, which cuts them at the quantile `first_cut`.
    """

    def count(of: Slots) -> Integers:
        return by_second(of, len(unprocessed))

    worst, older, cut = None, unprocessed, first_cut  # `older` counts those that are older than every age still to try
    while len(ages):
        some = np.sort(ages[:: 1 + len(ages) // _GLANCE])
        age, cut = some[min(len(some) - 1, int(cut * len(some)))], 0.5
        above = np.flatnonzero(ages > age)
        if holds(older + count(seconds[above])):
            left = np.flatnonzero(ages < age)
            worst, older = float(age), older + count(seconds.compress(ages >= age))
        else:
            left = above
        ages, seconds = ages[left], seconds[left]
    return worst
