"""The mappings in what `terraform show -json` prints for a saved plan or for the state."""

from functools import partial
from typing import Any

from pydantic.alias_generators import to_snake

from experiment.errors import InputError
from experiment.infrastructure.mapping import (
    NUMBERS,
    OTHER_SOURCE,
    FoundMapping,
    FunctionProperties,
    FunctionResource,
    MappingResource,
    Part,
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
from experiment.infrastructure.names import Names, SpelledName
from experiment.infrastructure.shown import Shown, TerraformResource
from experiment.plan.mapping import MappingSetting

_NOT_FOR_SQS = ("starting_position", "topics", "queues", "self_managed_event_source", "document_db_event_source_config")
_RENAMED = {"VisibilityTimeout": "visibility_timeout_seconds", "MessageRetentionPeriod": "message_retention_seconds"}
_SET_BOTH = "; set both minimum_pollers and maximum_pollers to numbers that the plan can work out"


def terraform_mappings(document: dict[str, Any]) -> list[Part]:
    if document.get("errored"):
        raise InputError("Terraform could not finish this plan; mend that first")
    shown = Shown(document)
    mappings = [
        MappingResource(
            mapping["address"],
            partial(_found, shown, mapping),
            partial(_reservation, shown, mapping),
            mapping["values"].get("uuid") or "",
            partial(_names, shown, mapping),
        )
        for mapping in shown.of_type("aws_lambda_event_source_mapping")
        if not any(map(mapping["values"].get, _NOT_FOR_SQS))
        and not OTHER_SOURCE.search(mapping["values"].get("event_source_arn") or "")
    ]
    functions = shown.of_type("aws_lambda_function")
    return [
        *mappings,
        *(FunctionResource(one["address"], _region(one), partial(_reserved, shown, one)) for one in functions),
    ]


def _region(resource: TerraformResource) -> str:
    """The resource's Region. The AWS provider gives it only from version 6."""
    return str(resource["values"].get("region") or "")


def _names(shown: Shown, mapping: TerraformResource) -> Names:
    function, arn = (mapping["values"].get(key) or "" for key in ("function_name", "event_source_arn"))
    functions = (
        [function] if function else [one["values"].get("function_name") for one in _functions(shown, mapping)[0]]
    )
    queues = [arn] if arn else [one["values"].get("name") for one in _queues(shown, mapping, arn)]
    return Names(
        [SpelledName(function_name(name or "")) for name in functions],
        [SpelledName((name or "").rpartition(":")[2]) for name in queues],
    )


def _found(shown: Shown, mapping: TerraformResource) -> FoundMapping:
    sure, possible = _functions(shown, mapping)
    arn = mapping["values"].get("event_source_arn") or ""
    queues = [
        QueueProperties.declared(partial(_property, shown, queue), partial(_max_receives, shown, queue))
        for queue in _queues(shown, mapping, arn)
    ]
    return FoundMapping(
        mapping["address"],
        _setting(shown, mapping),
        _property(shown, mapping, "Enabled", True),
        told(lambda: "ReportBatchItemFailures" in (shown.value(mapping, "function_response_types") or [])),
        told(shown.has_block, mapping, "filter_criteria"),
        function_among([_function(shown, one) for one in sure], maybe_here=bool(possible)),
        queue_among(queues, arn, maybe_here=not arn),
        sure[0]["address"] if len(sure) == 1 else None,
        _region(mapping),
    )


def _setting(shown: Shown, mapping: TerraformResource) -> MappingSetting:
    """The provider writes 0 for a number that is not set."""
    values = {}
    for key, place in NUMBERS.items():
        path = (_attribute(place.inside), 0) if place.inside else ()
        advice = _SET_BOTH if key.endswith("pollers") else "; set it to a value that the plan can work out"
        values[key] = shown.value(mapping, *path, _attribute(place.name), advice=advice) or None
    return setting_of(values)


def _attribute(name: str) -> str:
    """The Terraform provider's name for a property of the API."""
    return _RENAMED.get(name) or to_snake(name)


def _functions(shown: Shown, mapping: TerraformResource) -> tuple[list[TerraformResource], list[TerraformResource]]:
    """The functions that the mapping surely invokes, and the functions that it may invoke."""
    every = shown.of_type("aws_lambda_function")
    if name := mapping["values"].get("function_name"):
        by_name = shown.by_value("aws_lambda_function", "function_name")
        return by_name.get(function_name(name), []), by_name.get("", [])
    aliases = shown.named_by(mapping, "function_name", "aws_lambda_alias")  # the ARN is not known until apply
    sure = [
        one for holder in (mapping, *aliases) for one in shown.named_by(holder, "function_name", "aws_lambda_function")
    ]
    return sure, every


def _function(shown: Shown, function: TerraformResource) -> FunctionProperties:
    managed_instances = partial(shown.has_block, function, "capacity_provider_config")
    return FunctionProperties.declared(partial(_property, shown, function), managed_instances)


def _reserved(shown: Shown, function: TerraformResource) -> int | None:
    return None if (value := _property(shown, function, "ReservedConcurrentExecutions", -1)) == -1 else int(value)


def _reservation(shown: Shown, mapping: TerraformResource) -> Reservation | None:
    every = shown.of_type("aws_lambda_event_source_mapping")
    others = {other["address"]: other for other in every if other["address"] != mapping["address"]}
    return reservation_of(mapping, others, partial(_functions, shown), partial(_reserved, shown))


def _queues(shown: Shown, mapping: TerraformResource, arn: str) -> list[TerraformResource]:
    referred = shown.named_by(mapping, "event_source_arn", "aws_sqs_queue")
    if not arn:
        return referred
    every = shown.of_type("aws_sqs_queue")
    new = [queue for queue in every if not queue["values"].get("arn")]
    return (
        [queue for queue in every if queue["values"].get("arn") == arn]
        or [queue for queue in new if queue["values"].get("name") == arn.rpartition(":")[2]]
        or [queue for queue in referred if not queue["values"].get("arn")]
    )


def _max_receives(shown: Shown, queue: TerraformResource) -> int | None:
    """A separate redrive policy resource outranks the queue's attribute, which only shows what AWS held before."""
    holders = []
    for policy in shown.of_type("aws_sqs_queue_redrive_policy"):
        if url := policy["values"].get("queue_url"):
            holders += [policy] if url in (queue["values"].get("url"), queue["values"].get("id")) else []
        elif queues := shown.named_by(policy, "queue_url", "aws_sqs_queue"):
            holders += [policy] if queue in queues else []
        elif not queue["values"].get("url"):
            raise Unresolved(f"the plan does not say which queue {policy['address']} is for")
    counts = {max_receives_in(shown.value(holder, "redrive_policy") or "") for holder in holders or [queue]}
    if len(counts) > 1:
        raise Unresolved("the plan does not say which redrive policy its queue has")
    return counts.pop()


def _property(shown: Shown, resource: TerraformResource, name: str, default: Any) -> Any:
    return or_default(_attribute(name), shown.value(resource, _attribute(name)), default)
