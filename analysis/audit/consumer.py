"""A live mapping as the model takes it."""

import math

from analysis.audit.metrics import Metrics, peak, weighted_mean
from analysis.live import LiveDeployment
from analysis.model.consumer import Consumer
from experiment import limits
from experiment.plan.distribution import Durations, Sizes
from experiment.plan.workload import Workload


def consumer_of(deployment: LiveDeployment, metrics: Metrics) -> Consumer:
    """The consumer, with the mean size and duration that the metrics show. An unknown one holds nothing back."""
    size, duration_s = math.ceil(weighted_mean(metrics.size, metrics.sent) or 1), metrics.duration_s or 0
    workload = Workload.model_construct(
        size=Sizes(size, size),
        duration=Durations(duration_s, duration_s),
        memory=deployment.memory_mb,
        # No metric counts message groups, but there were at least as many as concurrent invocations.
        groups=max(1, int(peak(metrics.concurrency))) if deployment.fifo else None,
    )
    return Consumer(
        workload,
        deployment.mapping,
        reserved_concurrency=deployment.reserved or None,
        timeout=deployment.timeout_s,
        visibility_timeout=deployment.visibility_timeout_s,
        max_receives=deployment.max_receives or limits.ADVISED_MAX_RECEIVES,
        retention_s=deployment.retention_s - deployment.delay_s,  # an audit's ages start when the delay ends
        account_concurrency=max(1, deployment.concurrency),
    )
