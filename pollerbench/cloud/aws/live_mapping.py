"""Read a live mapping's settings. Every call here only reads."""

from collections.abc import Sequence
from functools import cache

from botocore.exceptions import ClientError

from analysis.live import LiveDeployment
from experiment.errors import InputError
from experiment.infrastructure.mapping import max_receives_in
from experiment.plan.mapping import MappingSetting, Reply
from pollerbench.cloud.aws.account import Account, explained
from pollerbench.cloud.aws.functions import on_managed_instances, read_function
from pollerbench.cloud.aws.mappings import list_mappings


@explained(before_deploying=True)
def find_mapping(account: Account, uuid: str) -> list[Reply]:
    """The mapping with this UUID, followed by all of the Region's mappings if they may be listed."""
    try:
        mapping = account.lambda_.get_event_source_mapping(UUID=uuid)
    except account.lambda_.exceptions.ResourceNotFoundException as error:
        raise InputError(
            f"--mapping: {uuid[:80]!r} is not in {account.region}; check --region and --profile, or list the UUIDs"
            " with `aws lambda list-event-source-mappings`"
        ) from error
    if not reads_sqs(mapping):
        raise InputError(f"--mapping: {uuid} does not read from an SQS queue, and only those can be sized")
    try:
        # A FunctionName filter would miss mappings on the function's other aliases.
        return [mapping, *list_mappings(account)]
    except ClientError:  # sizing one mapping needs no right to see the others
        return [mapping]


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
        # A mapping's KMS key encrypts only its filter, and ListEventSourceMappings then leaves the filter out.
        filtered=bool(mapping.get("FilterCriteria", {}).get("Filters") or mapping.get("KMSKeyArn")),
        function=name,
        memory_mb=function["MemorySize"],
        timeout_s=function.get("Timeout"),
        x86="arm64" not in function.get("Architectures", []),
        managed_instances=on_managed_instances(function),
        reserved=reserved,
        # A reservation of zero pauses a function, and says nothing of what it may use when it runs again.
        concurrency=reserved or account_limits(account)["UnreservedConcurrentExecutions"],
        account_limit=account_limits(account).get("ConcurrentExecutions"),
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
def account_limits(account: Account) -> Reply:
    return account.lambda_.get_account_settings()["AccountLimit"]
