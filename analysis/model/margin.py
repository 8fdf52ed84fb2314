"""How much more traffic, and how much slower a function, a setting survives; and how it fares in its worst minute.

All three go by the likely age, since they say what will happen, where the cautious age says what to rely on.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from analysis.model.prediction import Prediction

LOWEST, HIGHEST = 0.01, 100  # the range of the factors that are tried
_PRECISION = 1.06  # the search ends when a factor that passes and one that misses are within this ratio
_FIRST_STEP = 1.12  # the ratio of the first step from the closed form's guess; each further step squares it
_MINUTE_S = 60

Changed = Callable[[Prediction, float], Prediction]


class Margin(NamedTuple):
    """The factors at which the SLO is only just met. `HIGHEST` means at least that.

    Below 1, the setting misses the SLO as things are. None means that no factor would mend that.
    """

    traffic: float | None
    duration: float | None


def margin_of(prediction: Prediction) -> Margin | None:
    """The setting's two margins, or None without an SLO. Each factor takes about four simulations."""
    if not prediction.slo:
        return None
    return Margin(_factor(prediction, with_more_traffic), _factor(prediction, with_slower_function))


def worst_minute_s(prediction: Prediction) -> float | None:
    """The age at the SLO's percentile in the worst minute of sending. A whole hour can hide the start of a peak."""
    if not (slo := prediction.slo):
        return None
    if slo.window == _MINUTE_S or not slo.late_share:
        return prediction.age_s
    minute_s = Prediction(prediction.consumer, prediction.traffic, replace(slo, window=_MINUTE_S)).rough_age_s
    return max(minute_s, prediction.age_s) if slo.window > _MINUTE_S else minute_s


def with_more_traffic(prediction: Prediction, factor: float) -> Prediction:
    """Multiplies every rate, the baseline's too. A backlog at the start is multiplied only if there is no traffic."""
    consumer, traffic, slo = prediction.consumer, prediction.traffic, prediction.slo
    if not traffic.total:
        consumer = consumer.with_workload(backlog=math.ceil(factor * consumer.workload.backlog))
    more = replace(traffic, rates=factor * traffic.rates, before=factor * traffic.before, after=factor * traffic.after)
    return Prediction(consumer, more, slo and replace(slo, before=factor * slo.before, after=factor * slo.after))


def with_slower_function(prediction: Prediction, factor: float) -> Prediction:
    """The timeouts stay as they are, even those that followed from the function's time."""
    consumer = prediction.consumer
    fixed = replace(consumer, timeout=consumer.timeout_s, visibility_timeout=consumer.visibility_timeout_s)
    return Prediction(replace(fixed, workload=consumer.workload.slower(factor)), prediction.traffic, prediction.slo)


def _factor(prediction: Prediction, changed: Changed) -> float | None:
    """Factors are tried from the closed form's guess outwards, and then between the nearest pass and miss."""
    assert prediction.slo
    limit_s, passes = prediction.slo.seconds, prediction.age_s < prediction.slo.seconds and prediction.backlog.drains
    ages = {1.0: prediction.age_s if passes else max(limit_s, prediction.age_s)}
    low, high = (1.0, math.inf) if passes else (0.0, 1.0)
    factor, step = _guess(prediction, changed, *((1, HIGHEST) if passes else (LOWEST, 1))), _FIRST_STEP
    factor = max(factor, _PRECISION) if passes else min(factor, 1 / _PRECISION)
    is_bracketed = False
    while True:
        ages[factor] = changed(prediction, factor).rough_age_s
        was_pass = ages[factor] < limit_s
        low, high = (factor, high) if was_pass else (low, factor)
        if low >= HIGHEST or high <= LOWEST:
            return HIGHEST if was_pass else None
        if high <= _PRECISION * low * (1 + 1e-9):
            return _rounded_down(_between(low, high, ages, limit_s, 0))
        outwards = min(HIGHEST, factor * step) if was_pass else max(LOWEST, factor / step)
        is_bracketed = is_bracketed or not low < outwards < high
        if is_bracketed:
            # It aims a little past the crossing, so that the next try is likely to close the gap from the other side.
            aim = _between(low, high, ages, limit_s, 0.2) * _PRECISION ** (0.3 if was_pass else -0.3)
            factor = min(max(aim, low * _PRECISION**0.5), high / _PRECISION**0.5)
        else:
            factor, step = outwards, step**2


def _between(low: float, high: float, ages: dict[float, float], limit_s: float, edge: float) -> float:
    """The factor at which the age reaches the limit, if the age is a power of the factor.

    The result lies at least `edge` of the way in from `low` and from `high`.
    """
    is_known = ages[low] > 0 and ages[high] < math.inf
    share = math.log(limit_s / ages[low]) / math.log(ages[high] / ages[low]) if is_known else 0.5 if edge else 0
    return float(low * (high / low) ** min(max(share, edge), 1 - edge))


def _guess(prediction: Prediction, changed: Changed, low: float, high: float) -> float:
    """The factor that the closed forms give, once they are shifted to agree with the simulated age at a factor of 1."""
    assert prediction.slo
    unexplained_s = prediction.age_s - prediction.closed_form_age_s
    limit_s = prediction.slo.seconds - (unexplained_s if math.isfinite(unexplained_s) else 0)
    while high > _PRECISION * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if changed(prediction, middle).closed_form_age_s < limit_s else (low, middle)
    return low


def _rounded_down(factor: float) -> float:
    places = 2 if factor < 10 else 1
    return float(math.floor(round(factor * 10**places, 6)) / 10**places)
