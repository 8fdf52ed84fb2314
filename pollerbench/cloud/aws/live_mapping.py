"""Read a live mapping's settings and its recent traffic. Every call here only reads."""

import math
from collections.abc import Sequence
from functools import cache

from botocore.exceptions import ClientError

from analysis.live import HISTORY_S, LiveDeployment, LiveMapping
from experiment.errors import InputError
from experiment.infrastructure.mapping import max_receives_in
from experiment.plan.mapping import MappingSetting, Reply
from experiment.traffic import series as recorded
from pollerbench.cloud.aws.account import Account, explained
from pollerbench.cloud.aws.functions import on_managed_instances, read_function
from pollerbench.cloud.aws.mappings import list_mappings
from pollerbench.cloud.aws.telemetry import PERIOD_S, Metric, MetricSeries, read_series

_PERCENTILES = (50, 90, 99)


@explained(before_deploying=True)
def read_mapping(account: Account, uuid: str) -> LiveMapping:
    try:
        return _read(account, uuid)
    except account.lambda_.exceptions.ResourceNotFoundException as error:
        raise InputError(
            f"--mapping: {uuid[:80]!r}, or its function, is not in {account.region}; check --region and --profile,"
            " or list the UUIDs with `aws lambda list-event-source-mappings`"
        ) from error


def reads_sqs(mapping: Reply) -> bool:
    return bool(mapping.get("EventSourceArn", "").split(":")[2:3] == ["sqs"])


def queue_of(mapping: Reply) -> str:
    return str(mapping["EventSourceArn"].split(":")[5])  # arn:partition:sqs:region:owner:queue


def function_of(mapping: Reply) -> str:
    return str(mapping["FunctionArn"].split(":")[6])  # arn:partition:lambda:region:owner:function:name[:alias]


def read_deployment(account: Account, mapping: Reply, listed: Sequence[Reply]) -> LiveDeployment:
    """`listed` holds the Region's mappings."""
    others = [other for other in listed if other["UUID"] != mapping["UUID"] and other.get("State") != "Disabled"]
    owner, queue, name = mapping["EventSourceArn"].split(":")[4], queue_of(mapping), function_of(mapping)
    function = read_function(account, mapping["FunctionArn"])
    reserved = account.lambda_.get_function_concurrency(FunctionName=name).get("ReservedConcurrentExecutions")
    url = account.sqs.get_queue_url(QueueName=queue, QueueOwnerAWSAccountId=owner)["QueueUrl"]
    attributes = account.sqs.get_queue_attributes(
        QueueUrl=url, AttributeNames=["MessageRetentionPeriod", "VisibilityTimeout", "DelaySeconds", "RedrivePolicy"]
    )["Attributes"]
    return LiveDeployment(
        uuid=mapping["UUID"],
        mapping=MappingSetting.from_aws(mapping),
        enabled=mapping.get("State") not in ("Disabled", "Disabling"),
        modified_at=mapping["LastModified"].timestamp() if "LastModified" in mapping else None,
        # A mapping's key encrypts only its filter, which a listing then leaves out.
        filtered=bool(mapping.get("FilterCriteria", {}).get("Filters") or mapping.get("KMSKeyArn")),
        function=name,
        memory_mb=function["MemorySize"],
        timeout_s=function.get("Timeout"),
        x86="arm64" not in function.get("Architectures", []),
        managed_instances=on_managed_instances(function),
        reserved=reserved,
        # A reservation of zero pauses a function, and says nothing of what it may use when it runs again.
        concurrency=reserved or _unreserved(account),
        shared_function=any(function_of(other) == name for other in others),
        queue=queue,
        shared_queue=any(other.get("EventSourceArn") == mapping["EventSourceArn"] for other in others),
        foreign_queue=owner != mapping["FunctionArn"].split(":")[4],
        retention_s=int(attributes["MessageRetentionPeriod"]),
        visibility_timeout_s=int(attributes.get("VisibilityTimeout", 30)),
        delay_s=int(attributes.get("DelaySeconds", 0)),
        max_receives=max_receives_in(attributes.get("RedrivePolicy", "")),
    )


@cache
def _unreserved(account: Account) -> int:
    return account.lambda_.get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]


def _read(account: Account, uuid: str) -> LiveMapping:
    mapping = account.lambda_.get_event_source_mapping(UUID=uuid)
    if not reads_sqs(mapping):
        raise InputError(f"--mapping: {uuid} does not read from an SQS queue, and only those can be sized")
    try:
        listed = list(list_mappings(account))  # asked for one function's, Lambda would go by its alias too
    except ClientError:  # sizing one mapping needs no right to see the others
        listed = []
    deployment = read_deployment(account, mapping, listed)
    series, totals = _history(account, deployment.queue, deployment.function), _totals(account, deployment)
    if deployment.foreign_queue:  # what this account has under that name is another queue's
        series |= {"sent": {}, "size": {}}
        totals.pop("max_size", None)
    size, duration_ms = _mean(series["size"], series["sent"]), _mean(series["duration"], series["invocations"])
    percentiles = {float(p): math.ceil(totals[f"p{p}"]) / 1000 for p in (*_PERCENTILES, 100) if f"p{p}" in totals}
    invocations, polled = sum(series["invocations"].values()), totals.get("polled")
    alone = not (deployment.filtered or deployment.shared_queue)
    events = None if deployment.shared_function else totals.get("invoked", sum(series["sent"].values()) if alone else 0)
    return LiveMapping(
        **vars(deployment),
        evidence=account.evidence,
        size=math.ceil(size) if size else None,
        size_range=(int(totals["min_size"]), int(totals["max_size"]))
        if totals.keys() >= {"min_size", "max_size"}
        else None,
        duration_s=math.ceil(duration_ms) / 1000 if duration_ms else None,
        duration_percentiles=percentiles if len(percentiles) > len(_PERCENTILES) else {},
        error_rate=min(1, totals.get("errors", 0) / invocations) if invocations else None,
        batch_fill=min(max(1, events / invocations), deployment.mapping.batch) if invocations and events else None,
        passed_share=max(0, 1 - totals["filtered"] / polled) if polled and "filtered" in totals else None,
        traffic=_traffic(series["sent"], account.now()),
    )


def _totals(account: Account, deployment: LiveDeployment) -> dict[str, float]:
    """The whole history as one period, since percentiles of shorter ones cannot be combined."""
    function = ("FunctionName", deployment.function)
    metrics = {f"p{p}": Metric("AWS/Lambda", "Duration", f"p{p}", *function) for p in _PERCENTILES} | {
        "p100": Metric("AWS/Lambda", "Duration", "Maximum", *function),
        "errors": Metric("AWS/Lambda", "Errors", "Sum", *function),
        "invoked": Metric("AWS/Lambda", "InvokedEventCount", "Sum", "EventSourceMappingUUID", deployment.uuid),
        "min_size": Metric("AWS/SQS", "SentMessageSize", "Minimum", "QueueName", deployment.queue),
        "max_size": Metric("AWS/SQS", "SentMessageSize", "Maximum", "QueueName", deployment.queue),
    }
    if deployment.filtered:
        for key, name in (("polled", "PolledEventCount"), ("filtered", "FilteredOutEventCount")):
            metrics[key] = Metric("AWS/Lambda", name, "Sum", "EventSourceMappingUUID", deployment.uuid)
    end = account.now() // PERIOD_S * PERIOD_S + PERIOD_S
    series = read_series(account, metrics, end - HISTORY_S, end, whole=True, period=HISTORY_S)
    return {key: max(points.values()) for key, points in series.items() if points}


def _history(account: Account, queue: str, function: str) -> dict[str, MetricSeries]:
    metrics = {
        "sent": Metric("AWS/SQS", "NumberOfMessagesSent", "Sum", "QueueName", queue),
        "size": Metric("AWS/SQS", "SentMessageSize", "Average", "QueueName", queue),
        "invocations": Metric("AWS/Lambda", "Invocations", "Sum", "FunctionName", function),
        "duration": Metric("AWS/Lambda", "Duration", "Average", "FunctionName", function),
    }
    return read_series(account, metrics, account.now() - HISTORY_S, account.now() + PERIOD_S, whole=True)


def _mean(averages: MetricSeries, counts: MetricSeries) -> float | None:
    """Each minute weighs as much as it carried, so that the busy ones decide."""
    weight = sum(counts.get(minute, 0) for minute in averages)
    return (
        round(sum(value * counts.get(minute, 0) for minute, value in averages.items()) / weight, 6) if weight else None
    )


def _traffic(sent: MetricSeries, now: float) -> recorded.Series | None:
    """From the first data point until now. A queue that was idle as the history began starts cold."""
    if not any(sent.values()):
        return None
    idle = {min(sent) - PERIOD_S: 0.0} if min(sent) > now - HISTORY_S + 2 * PERIOD_S else {}
    counts = idle | {now // PERIOD_S * PERIOD_S - PERIOD_S: 0.0} | sent
    return recorded.Series.of_counts(list(counts), list(counts.values()), PERIOD_S)
