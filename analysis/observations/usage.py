"""What a trial really used, and its cost at list prices."""

import math

import numpy as np

from analysis.formula import limit_rates
from analysis.observations.observed import Observed
from analysis.result import Costs
from experiment import limits
from experiment.cost import Usage, billed_requests, cost_of, log_bytes, messages_per_send
from experiment.plan.trial import Trial
from experiment.plan.units import GB, MB


def costs_of(trial: Trial, seen: Observed) -> Costs:
    invocations = max(seen.invocations.height, seen.total("Invocations") or 0)
    busy_s = float((seen.ends - seen.starts).sum()) + trial.init * seen.invocations["environment"].n_unique()
    requests = _requests(trial, seen) + _idle_seconds(trial, seen, busy_s) / limits.LONG_POLL_S
    usage = Usage(
        poller_seconds=_poller_seconds(trial, seen, min_s=60),
        sqs_requests=0 if trial.fifo else requests,
        fifo_requests=requests if trial.fifo else 0,
        invocations=invocations * trial.invocations_per_batch,
        gb_seconds=busy_s * trial.billed_memory * MB / GB,
        log_bytes=log_bytes(invocations, int(seen.fills.sum())),
    )
    cost = cost_of(usage)
    return Costs(**{part: round(float(getattr(cost, part)), 6) for part in Costs.model_fields})


def _requests(trial: Trial, seen: Observed) -> float:
    in_full_batches, size = seen.record.probed + seen.record.backlog, trial.mean_size
    sent, calls = seen.messages.sent - seen.record.backlog, int(seen.sends["requests"].sum())
    sends = billed_requests(sent, size, sent / calls if sent and calls else messages_per_send(size))
    sends += billed_requests(in_full_batches, size, messages_per_send(size))
    polls = int(np.ceil(seen.fills / limits.MESSAGES_PER_POLL).sum())
    delivered = int(seen.fills.sum())
    receives = billed_requests(delivered, size, delivered / polls) if polls else 0
    return sends + receives + polls  # each receive has its delete


def _idle_seconds(trial: Trial, seen: Observed, busy_s: float) -> float:
    """Idle time, summed over the pollers. Empty receives leave no trace, so it is used to count them, as in `size`."""
    if trial.poller_range is None:
        start, end = _enabled_span(seen)
        return max(0, limits.DEFAULT_MODE_START * (end - start) - busy_s)
    eps = min(limit_rates(trial.mean_size, trial.invocation_s, trial.batch).values())
    return max(0, _poller_seconds(trial, seen, min_s=0) - int(seen.fills.sum()) / eps)


def _enabled_span(seen: Observed) -> tuple[float, float]:
    record, start = seen.record, seen.record.enabled_at
    if start is None:
        return 0, 0
    return start, max(start, record.deleted_at or record.stopped_at or seen.ends.max(initial=start))


def _poller_seconds(trial: Trial, seen: Observed, *, min_s: float) -> float:
    """Count each minute at its ProvisionedPollers, or else at MinimumPollers. Each poller counts at least `min_s`."""
    if trial.poller_range is None or seen.record.enabled_at is None:
        return 0
    start, end = _enabled_span(seen)
    spans = [(max(start, m), min(end, m + 60)) for m in range(math.floor(start / 60) * 60, math.floor(end) + 1, 60)]
    counts = [max(seen.pollers_between(*span), default=trial.poller_range[0]) for span in spans]
    return max(min_s * max(counts), sum(count * (b - a) for count, (a, b) in zip(counts, spans, strict=True)))
