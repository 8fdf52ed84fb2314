"""The two CloudWatch alarms that go with an `Advice`."""

import math
from typing import NamedTuple

from analysis.sizing.advice import Advice

PERIOD_S = 60


class Alarm(NamedTuple):
    name: str
    description: str
    namespace: str
    metric: str
    dimension: str
    comparison: str
    threshold: int
    periods: int


def pollers_alarm(advice: Advice, lowest: int | None = None) -> Alarm:
    """`lowest` is the minimum between the peaks, if a schedule lowers it."""
    minimum, maximum = advice.mapping.poller_range or (0, 0)
    if not maximum:
        description, comparison, threshold = "Provisioned mode is on and billing", "GreaterThanThreshold", 0
    elif minimum == maximum:
        description, comparison, threshold = "Fewer pollers than the minimum", "LessThanThreshold", lowest or minimum
    else:
        description, comparison, threshold = "Pollers are at their maximum", "GreaterThanOrEqualToThreshold", maximum
    metric = ("AWS/Lambda", "ProvisionedPollers", "EventSourceMappingUUID")
    return Alarm("Pollers", description, *metric, comparison, threshold, periods=5)


def age_alarm(advice: Advice) -> Alarm:
    """The metric is the age of the one oldest message, in flight or not, and leaves the queue's delay out.

    An SLO on `max` bounds that message's age. An SLO on a percentile does not: even while it holds, some message is
    always waiting for its retry.
    """
    slo, strict = advice.slo, advice.slo is not None and advice.slo.percentile == 100
    allowed_s = slo.seconds if slo else PERIOD_S + advice.workload.delay
    retried_s = allowed_s + advice.trial.visibility_timeout_s if advice.retries else 0  # however rare a failure is
    age_s = allowed_s if strict else max(allowed_s, min(max(advice.max_age_s, retried_s), advice.retention_s / 2))
    threshold = math.ceil(age_s - advice.workload.delay)
    metric = ("AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName")
    description = "Messages are waiting too long"
    if slo and age_s > slo.seconds:
        description = "Messages are waiting longer than retries and the planned peak explain"
    return Alarm("Age", description, *metric, "GreaterThanThreshold", threshold, periods=1 if strict else 3)
