"""How a minute's messages may have arrived within it. SQS's gauges can miss such a burst altogether."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analysis.audit.metrics import HOUR_MINUTES, HOUR_S, MINUTE_S, Metrics
from analysis.live import LiveDeployment
from analysis.model.traffic import NEGLIGIBLE, Traffic
from experiment.arrays import Flags, Floats

_BURST_S = 1
_SIGMAS = 5  # standard deviations above its mean that a count can reach when messages arrive independently
_JITTER = 1.1  # a quiet mapping may show this multiple of MinimumPollers, plus one poller
_HEADROOM = 2  # pollers that a scaler may run for each that the traffic needs


def even_traffic(minutes: Metrics) -> Traffic:
    rates = _rates(minutes)[_first(minutes) :]
    return Traffic(np.full(len(rates), float(MINUTE_S)), rates, before=float(rates[0]))


def bursty_traffic(hours: Metrics, minutes: Metrics) -> Traffic:
    """The worst case: a minute's messages all come at once, in each hour whose concurrency shows that they may have."""
    return uneven_traffic(minutes, _BURST_S, 0, np.repeat(_bunched(hours, minutes), HOUR_MINUTES)[: len(minutes)])


def uneven_traffic(minutes: Metrics, burst_s: float, at: float, bunched: Flags | None = None) -> Traffic:
    """The same messages in each minute, at a low rate for one part of it and a high rate for the other.

    A peak of one or two minutes arrives within `burst_s` of each, and a rise is as sudden as its neighbours allow.
    A lone peak lies at the start of its minute if `at` is 0, and at its end if that is 1.
    """
    rates = _rates(minutes)[_first(minutes) :]
    base = _base(rates) if bunched is None else np.where(bunched[_first(minutes) :], 0, _base(rates))
    peaked = rates > base
    low = np.where(peaked, base, _around(base).min(axis=1))
    high = np.where(peaked, base + (rates - base) * MINUTE_S / burst_s, _around(base).max(axis=1))
    high_s = MINUTE_S * (rates - low) / np.maximum(high - low, NEGLIGIBLE)
    before, _, after = _around(rates).T
    is_lone = peaked & (_around(peaked.astype(float)).sum(axis=1) == 1)
    lead_s = (MINUTE_S - high_s) * np.where(is_lone, at, after > before)
    seconds, levels = np.array([[lead_s, high_s, MINUTE_S - high_s - lead_s], [low, high, low]]).swapaxes(1, 2)
    return Traffic(seconds[seconds > NEGLIGIBLE], levels[seconds > NEGLIGIBLE], before=float(base[0]))


def has_peaks(minutes: Metrics) -> bool:
    """Whether the traffic has peaks that last only one or two minutes."""
    return bool(np.any(_rates(minutes) > _base(_rates(minutes))))


def _base(rates: Floats) -> Floats:
    """The rates without their short peaks. Peaks that chance explains stay, as the model allows for those itself."""
    lasting = _lasting(rates)
    return np.where(rates - lasting <= _SIGMAS * np.sqrt(rates / MINUTE_S), rates, lasting)


def outgrew_minimum(hours: Metrics, minutes: Metrics, deployment: LiveDeployment, eps_per_poller: float) -> bool:
    """Whether the mapping added far more pollers than its lasting traffic explains.

    If so, messages already wait at today's minimum, for a scaler or for pollers whose speed no metric has shown.
    """
    minimum, _ = deployment.mapping.poller_range or (0, 0)
    lasting = _around(_hourly_peaks(_lasting(_rates(minutes)))).max(axis=1)  # pollers may linger into the next hour
    explained = np.maximum(_JITTER * minimum + 1, _HEADROOM * np.ceil(lasting / eps_per_poller))
    since_set = hours.start + HOUR_S * np.arange(len(hours)) >= (deployment.modified_at or 0)
    return bool(np.any(since_set & (hours.pollers > explained)))


def _bunched(hours: Metrics, minutes: Metrics) -> Flags:
    """The hours with more concurrent invocations than their busiest minute takes when it is spread out."""
    per_message = np.minimum(1, hours.invocations / np.maximum(hours.sent, 1))
    mean = _hourly_peaks(_rates(minutes)) * per_message * hours.duration_ms / 1000
    return np.asarray(hours.concurrency > mean + _SIGMAS * np.sqrt(mean + 1))


def _hourly_peaks(rates: Floats) -> Floats:
    return np.maximum.reduceat(rates, np.arange(0, len(rates), HOUR_MINUTES))


def _lasting(rates: Floats) -> Floats:
    """The rates without the peaks that last only one or two minutes."""
    return np.asarray(_around(_around(rates).min(axis=1)).max(axis=1))


def _rates(minutes: Metrics) -> Floats:
    return np.nan_to_num(minutes.sent) / MINUTE_S


def _first(minutes: Metrics) -> int:
    return int(np.argmax(~np.isnan(minutes.sent)))


def _around(values: Floats) -> Floats:
    """A row for each value: the one before, itself, and the one after."""
    return sliding_window_view(np.pad(values, 1, mode="edge"), 3)
