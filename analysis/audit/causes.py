"""Why a mapping fell behind. A cause is named only where the metrics show it and speak against the others."""

import numpy as np

from analysis.audit.bursts import even_traffic
from analysis.audit.consumer import consumer_of
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total, weighted_mean
from analysis.audit.result import IncidentCause
from analysis.audit.slowdown import SLOW, Slowed
from analysis.live import LiveDeployment
from analysis.model.backlog import Scaler, backlog_of
from analysis.model.throughput import Throughput
from experiment import limits
from experiment.arrays import Flags, Floats

_FAILING = 0.05  # this share of failing invocations reportedly costs three quarters of the throughput
_SOME_FAILING = 0.01  # this share reportedly costs a fifth
_BROKEN = 0.2  # this share explains a backlog whatever the concurrency was
_LASTING = 1 / 3  # a sign is lasting if it shows in this share of the minutes in which the backlog built
_AT_TOP = 0.95  # of a limit on concurrency, which a busy mapping hovers just below
_GROWTH = 1.05  # from one minute to the next


def queued(metrics: Metrics, limit_s: float) -> bool:
    """Whether a backlog stood that could explain an age above the limit.

    By Little's law such a backlog is the rate times the limit; a quarter of that is enough, besides a few retries.
    """
    rate = total(metrics.sent) / (len(metrics) * metrics.period)
    retries = limits.MESSAGES_PER_POLL if peak(metrics.failing) else 0
    return peak(metrics.backlog) > rate * limit_s / 4 + retries


def cause_of(
    building: Metrics, whole: Metrics, deployment: LiveDeployment, limit_s: float, slow: Slowed | None
) -> IncidentCause:
    """`building` ends with the backlog's peak, and `whole` with the incident. Both start just before the backlog."""
    after = building.part(1, len(building))
    throughput = Throughput(consumer_of(deployment, whole).assuming(overhead=0))  # at its best
    scaling = "unknown" if deployment.managed_instances else _scaling_cause(building, whole, throughput, limit_s)
    if deployment.shared_queue:
        return "unknown"
    if deployment.shared_function:  # event counts can rule out errors and throttles, but cannot tell them apart
        return scaling if known(after.invoked) and peak(after.failing) < _SOME_FAILING else "unknown"
    # One throttle a minute is enough: the mapping backs off after each, so their number stays low.
    throttled, failing = _lasting(after.throttles > 0), _lasting(after.failing >= _FAILING)
    if slow and slow.is_cause and not failing:  # a slow function fills any cap, so it explains a ceiling or throttles
        return "slow_function"
    if slow and slow.by and slow.during_s >= SLOW * slow.usual_s and scaling != "ramp" and not (throttled or failing):
        return "unknown"  # fuller batches may have filled the cap, but so may a function that slowed down
    if throttled == failing:
        return "unknown" if throttled else _undisturbed(scaling, after, whole, throughput, limit_s)
    # Throttles and errors both lower the concurrency. If it stayed at the mapping's cap, the cap may be at fault too.
    capped = scaling == "ceiling" and not deployment.mapping.poller_range and not _lasting(~_at_top(after, throughput))
    if capped and not _lasting(after.failing >= _BROKEN):
        return "unknown"
    return "throttles" if throttled else "errors"


def _lasting(flags: Flags) -> bool:
    return bool(flags.sum() >= max(1, _LASTING * len(flags)))


def _undisturbed(
    scaling: IncidentCause, after: Metrics, whole: Metrics, throughput: Throughput, limit_s: float
) -> IncidentCause:
    """The cause if no throttles or errors lasted. A few may still have slowed the mapping, or made retries late."""
    if known(whole.backlog) and not queued(whole, limit_s):
        throttled, failing = bool(total(whole.throttles)), bool(peak(whole.failing))
        return "unknown" if throttled == failing else "throttles" if throttled else "errors"
    few = total(after.throttles) or (weighted_mean(after.failing, after.invocations) or 0) > _SOME_FAILING
    # Only in default mode does reaching the maximum show that those few did not hold the mapping back.
    unhindered = not throughput.consumer.provisioned and _at_top(whole, throughput).any()
    return scaling if unhindered or not few else "unknown"


def _units(metrics: Metrics, throughput: Throughput) -> Floats:
    """What the mapping scales: its pollers, or in default mode its concurrency."""
    return metrics.pollers if throughput.consumer.provisioned else metrics.concurrency


def _at_top(metrics: Metrics, throughput: Throughput) -> Flags:
    """The minutes at today's maximum. A value well above it means that the mapping then had another setting."""
    share = _units(metrics, throughput) / throughput.max_units
    return (share >= _AT_TOP) & (share <= 2 - _AT_TOP)


def _scaling_cause(building: Metrics, whole: Metrics, throughput: Throughput, limit_s: float) -> IncidentCause:
    working = np.fmax(whole.invocations, whole.invoked) > 0
    if not queued(whole, limit_s) or np.any((whole.min_backlog > 0) & ~working):  # no backlog, or nothing read it
        return "unknown"
    at_top = _at_top(whole, throughput)
    if not at_top.any():
        return "ramp" if _grew(building, whole, throughput) else "unknown"

    def is_enough(eps: float) -> bool:
        """Whether the mapping would have kept up, had it delivered `eps` messages a second from the start."""
        if not 0 < eps < np.inf:
            return eps > 0
        backlog = backlog_of(even_traffic(whole), Scaler(floor=eps, ceiling=eps, growth=eps))
        return backlog.max_wait_s <= min(limit_s, peak(whole.age) / 2)

    least, most = _eps_at_top(whole, at_top, throughput)
    if at_top[0] or _held(whole, at_top) or not is_enough(most):
        return "ceiling"
    return "ramp" if is_enough(least) and _grew(building, whole, throughput) else "unknown"


def _held(whole: Metrics, at_top: Flags) -> bool:
    """Whether the backlog went on growing for a whole minute while the mapping was at its maximum."""
    return bool(np.any(at_top[:-2] & at_top[1:-1] & at_top[2:] & (whole.backlog[2:] > _GROWTH * whole.backlog[1:-1])))


def _grew(building: Metrics, whole: Metrics, throughput: Throughput) -> bool:
    """Whether capacity grew for most of the time that the backlog did, and for long enough to explain the wait."""
    units = _units(whole, throughput)
    if not known(units):
        return False
    highest = np.maximum.accumulate(np.nan_to_num(units))
    rose = highest[1:] > _GROWTH * highest[:-1]
    waiting = (whole.min_backlog[1 : len(building)] > 0) & ~_at_top(whole, throughput)[1 : len(building)]
    stalled = np.sum(waiting & ~rose[: len(waiting)])
    return bool(stalled <= len(waiting) / 4 and rose.any() and peak(whole.age) <= (rose.sum() + 1) * MINUTE_S)


def _eps_at_top(whole: Metrics, at_top: Flags, throughput: Throughput) -> tuple[float, float]:
    """Bounds on the EPS at the maximum: the best minute's rate, and what the model allows at the concurrency seen."""
    done = whole.deleted if known(whole.deleted) else whole.sent[1:] - np.diff(whole.backlog)
    least, standing = peak(done) / MINUTE_S, whole.min_backlog > 0
    if known(whole.deleted) and np.any(at_top[:-2] & at_top[1:-1] & standing[1:-1] & standing[2:]):
        return least, least  # a whole minute was spent flat out
    if not throughput.slot_s:
        return least, np.inf
    return least, max(least, peak(whole.concurrency) * throughput.fill / throughput.slot_s)
