"""What a CloudFormation mapping, its function and its queue will be once they are deployed."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from experiment.infrastructure.mapping import (
    DEFAULT_MAX_RECEIVES,
    NUMBERS,
    OTHER_SOURCE,
    FoundMapping,
    FunctionProperties,
    QueueProperties,
    Reservation,
    Unresolved,
    function_among,
    function_name,
    max_receives_in,
    or_default,
    queue_among,
    reservation_of,
    setting_of,
    told,
)
from experiment.infrastructure.names import DeclaredName, GeneratedName, Names, SpelledName
from experiment.infrastructure.stack import Resource, SharedByStacks, depending, is_call
from experiment.plan.mapping import MappingSetting

FUNCTION = "AWS::Lambda::Function"
_QUEUE = "AWS::SQS::Queue"
_QUALIFIERS = ("AWS::Lambda::Alias", "AWS::Lambda::Version")
_NOT_FOR_SQS = {"StartingPosition", "Topics", "Queues", "SelfManagedEventSource", "DocumentDBEventSourceConfig"}


def reads_sqs(mapping: Resource) -> bool:
    arn = mapping.properties.get("EventSourceArn")
    if _NOT_FOR_SQS & mapping.properties.keys() or OTHER_SOURCE.search(mapping.stack.spelled(arn)):
        return False
    types = {source.type for source in mapping.stack.resources_in(arn) if source}
    return not any(re.search("Kinesis|DynamoDB|MSK|AmazonMQ|DocDB", kind) for kind in types)


def found(mapping: Resource) -> FoundMapping:
    setting = _setting(mapping)
    sure, possible = _functions(mapping)
    return FoundMapping(
        mapping.full_id,
        setting,
        _property(mapping, "Enabled", True),
        told(lambda: "ReportBatchItemFailures" in (_field(mapping, "FunctionResponseTypes") or [])),
        told(_filtered, mapping),
        function_among([_function(one) for one in sure], maybe_here=bool(possible)),
        _queue_of(mapping),
        sure[0].full_id if len(sure) == 1 else None,
        mapping.stack.region,
    )


def reservation(mapping: Resource) -> Reservation | None:
    others = {
        other.full_id: other for other in _every(mapping.stack.shared, mapping.type) if other.full_id != mapping.full_id
    }
    return reservation_of(mapping, others, _functions, lambda one: _property(one, "ReservedConcurrentExecutions", None))


def reserved(function: Resource) -> int | None:
    """The function's reserved concurrency, which comes out of the account's quota."""
    if concurrency := _property(function, "ReservedConcurrentExecutions", None):
        _require_deployed(function)
    return concurrency and int(concurrency)


def names(mapping: Resource) -> Names:
    function = SpelledName(function_name(_spelled(mapping, "FunctionName")))
    queue = SpelledName(_spelled(mapping, "EventSourceArn").rpartition(":")[2])
    return Names(
        [_name(one, "FunctionName") for one in _functions(mapping)[0]] or [function],
        [_name(one, "QueueName") for one in _queues(mapping)] or [queue],
    )


def _name(resource: Resource, key: str) -> DeclaredName:
    if text := _spelled(resource, key):
        return SpelledName(text)
    stack, nested_id = resource.stack, None
    while stack.parent:
        stack, nested_id = stack.parent, stack.name.rpartition("/")[2]
    start = f"{stack.deployed_name}-{nested_id}" if stack.deployed_name and nested_id else stack.deployed_name
    return GeneratedName(resource.id, start or "", nested=bool(nested_id))


def _require_deployed(resource: Resource) -> None:
    if condition := resource.body.get("Condition"):
        with depending("whether it is deployed"):
            resource.stack.holds(condition)


def _setting(mapping: Resource) -> MappingSetting:
    transforms = mapping.stack.template.get("Transform") or []
    for transform in transforms if isinstance(transforms, list) else [transforms]:
        if not re.match("AWS::(Serverless|LanguageExtensions|SecretsManager|CodeDeploy)", str(transform)):
            raise Unresolved(f"the macro {str(transform)[:80]} may rewrite it; check the processed template")
    _require_deployed(mapping)
    names = dict.fromkeys(place.inside or place.name for place in NUMBERS.values())
    values = {name: value for name in names if (value := _field(mapping, name)) is not None}
    return setting_of({key: place.read(values) for key, place in NUMBERS.items()})


def _filtered(mapping: Resource) -> bool:
    stack = mapping.stack
    with depending("FilterCriteria"):
        criteria = stack.chosen(stack.chosen(mapping.properties).get("FilterCriteria"))
        return any(map(stack.chosen, stack.outer(criteria.get("Filters")) or []))


@cache
def _functions(mapping: Resource) -> tuple[list[Resource], list[Resource]]:
    """The functions that the mapping surely invokes and, if there are none, the functions that it may invoke."""
    if (referred := list(_referred_functions(mapping))) and None not in referred:
        return [function for function in referred if function], []
    wanted = function_name(_spelled(mapping, "FunctionName"))
    names = [
        (function, function_name(_spelled(function, "FunctionName")))
        for function in _every(mapping.stack.shared, FUNCTION)
    ]
    if sure := [function for function, name in names if name and name == wanted]:
        return sure, []
    # A function with no name gets a random one, which no other resource could have spelled out.
    return [], [function for function, name in names if not wanted or "${" in wanted + name]


def _referred_functions(resource: Resource) -> Iterator[Resource | None]:
    for target in resource.stack.resources_in(resource.properties.get("FunctionName")):
        if target is None or target.type == FUNCTION:
            yield target
        elif target.type in _QUALIFIERS:
            yield from _referred_functions(target)


def _function(function: Resource) -> FunctionProperties:
    def on_managed_instances() -> bool:
        with depending("CapacityProviderConfig"):
            return bool(function.stack.chosen(function.stack.chosen(function.properties).get("CapacityProviderConfig")))

    return FunctionProperties.declared(partial(_property, function), on_managed_instances)


def _queues(mapping: Resource) -> list[Resource]:
    name = _spelled(mapping, "EventSourceArn").rpartition(":")[2]
    referred = list(mapping.stack.resources_in(mapping.properties.get("EventSourceArn")))
    by_reference = re.fullmatch(r"\$\{\d+\}", name) and None not in referred
    queues = [queue for queue in referred if by_reference and queue and queue.type == _QUEUE]
    every = _every(mapping.stack.shared, _QUEUE)
    return queues or [queue for queue in every if name and _spelled(queue, "QueueName") == name]


def _queue_of(mapping: Resource) -> QueueProperties:
    declared = [
        QueueProperties.declared(partial(_property, queue), partial(_max_receives, queue)) for queue in _queues(mapping)
    ]
    referred = list(mapping.stack.resources_in(mapping.properties.get("EventSourceArn")))
    return queue_among(declared, _spelled(mapping, "EventSourceArn"), maybe_here=bool(referred))


def _max_receives(queue: Resource) -> int | None:
    """Read maxReceiveCount from a redrive policy, as an object or JSON text, even if the ARN in it is unknown."""
    stack = queue.stack
    with depending("RedrivePolicy"):
        policy = stack.branch(stack.chosen(queue.properties).get("RedrivePolicy"))
    if is_call(policy) and "Fn::ToJsonString" in policy:
        policy = policy["Fn::ToJsonString"]
    if is_call(policy) or not isinstance(policy, dict):
        return max_receives_in(stack.spelled(policy, secret_too=False))
    count = stack.field(policy, "maxReceiveCount")
    return or_default("maxReceiveCount", count, DEFAULT_MAX_RECEIVES) if policy else None


@cache  # here and elsewhere in this file, or each mapping would repeat the work for every other mapping
def _every(shared: SharedByStacks, kind: str) -> list[Resource]:
    return [one for stack in shared.stacks for one in stack.resources() if one.type == kind and not one.left_out]


@cache
def _spelled(resource: Resource, name: str) -> str:
    return resource.stack.spelled(resource.properties.get(name))


def _field(resource: Resource, name: str) -> Any:
    return resource.stack.field(resource.properties, name)


def _property(resource: Resource, name: str, default: Any) -> Any:
    return or_default(name, _field(resource, name), default)
