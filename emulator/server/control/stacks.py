"""Patches to moto's CloudFormation: JSON templates, a trial's resource types, in-progress states, and rollback."""

import json
from contextlib import suppress
from typing import Any

from moto.awslambda import models as lambda_
from moto.awslambda.exceptions import UnknownFunctionException
from moto.cloudformation import models as cloudformation
from moto.cloudformation import parsing
from moto.cloudformation.exceptions import ValidationError
from moto.core.common_models import CloudFormationModel
from moto.iam.exceptions import NotFoundException
from moto.iam.models import Role
from moto.logs import models as logs
from moto.logs.exceptions import ResourceNotFoundException
from moto.scheduler.exceptions import ScheduleNotFound
from moto.scheduler.models import scheduler_backends
from moto.sqs import models as sqs
from moto.sqs.exceptions import QueueDoesNotExist

from emulator.server.control.patching import around, later


class _Schedule(CloudFormationModel):
    def __init__(self, name: str) -> None:
        self.physical_resource_id = name

    @staticmethod
    def cloudformation_type() -> str:
        return "AWS::Scheduler::Schedule"

    @staticmethod
    def cloudformation_name_type() -> str:
        return "Name"

    @classmethod
    def create_from_cloudformation_json(cls, name: str, resource: Any, account: str, region: str, **_: Any) -> Any:  # type: ignore[override]
        given = resource["Properties"]
        unset: Any = dict.fromkeys(("group_name", "kms_key_arn", "start_date", "end_date", "action_after_completion"))
        scheduler_backends[account][region].create_schedule(
            name=name,
            schedule_expression=given["ScheduleExpression"],
            schedule_expression_timezone=given.get("ScheduleExpressionTimezone"),
            flexible_time_window=given["FlexibleTimeWindow"],
            target=given["Target"],
            state=given.get("State"),
            description=given.get("Description"),
            **unset,
        )
        return cls(name)

    def delete(self, account: str, region: str) -> None:
        scheduler_backends[account][region].delete_schedule(None, self.physical_resource_id)


class _QueuePolicy(CloudFormationModel):
    """A queue policy is accepted and not enforced, like every other policy in the emulator."""

    physical_resource_id = "policy"

    @staticmethod
    def cloudformation_type() -> str:
        return "AWS::SQS::QueuePolicy"

    @classmethod
    def create_from_cloudformation_json(cls, *_: Any, **__: Any) -> Any:
        return cls()


_GONE = (QueueDoesNotExist, ResourceNotFoundException, NotFoundException, UnknownFunctionException, ScheduleNotFound)
_MODELS = (sqs.Queue, _QueuePolicy, logs.LogGroup, Role, lambda_.LambdaFunction, lambda_.EventSourceMapping, _Schedule)
_TYPES = {model.cloudformation_type(): model for model in _MODELS}
vars(parsing)["resource_class_from_type"] = _TYPES.__getitem__


@around(cloudformation.Stack, "_parse_template")
def _parse_template(_: Any, stack: Any) -> None:
    try:
        stack.template_dict = json.loads(stack.template)
        unknown = sorted({resource["Type"] for resource in stack.template_dict["Resources"].values()} - set(_TYPES))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValidationError(
            message=f"Template format error: the emulator takes JSON with Resources: {error}"
        ) from None
    if unknown:
        raise ValidationError(message=f"Template format error: Unrecognized resource types: {unknown}")


@around(parsing, "parse_and_create_resource")
def _create_resource(create: Any, logical_id: str, resource: Any, made: Any, account_id: str, region_name: str) -> Any:
    try:
        return create(logical_id, resource, made, account_id, region_name)
    except Exception as error:
        stack = cloudformation.cloudformation_backends[account_id][region_name].stacks[made.stack_id]
        if not any(event.resource_status == "CREATE_FAILED" for event in stack.events):
            stack._add_stack_event("CREATE_FAILED", getattr(error, "message", None) or repr(error))
            stack.events[-1].logical_resource_id, stack.events[-1].resource_type = logical_id, resource["Type"]
        raise


@around(cloudformation.Stack, "create_resources")
def _create_resources(_: Any, stack: Any) -> None:
    def enter(status: str, reason: str | None = None) -> None:
        if stack.status.endswith(("CREATE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS")):
            stack.status = status
            stack._add_stack_event(status, reason)

    stack.status = "CREATE_IN_PROGRESS"
    try:
        stack.resource_map.create(stack.template_dict)
    except Exception:
        enter("ROLLBACK_IN_PROGRESS", "A resource failed to create. Rollback requested by user.")
        stack.resource_map.delete()
        stack.output_map._output_json_map = {}
        later(lambda: enter("ROLLBACK_COMPLETE"))
    else:
        dict(stack.output_map)  # moto now caches the outputs; a first read after deletion would recreate resources
        later(lambda: enter("CREATE_COMPLETE"))


@around(parsing.ResourceMap, "_delete_resource")
def _delete_resource(delete: Any, made: Any, resource: Any, template: Any) -> None:
    """As on AWS, a resource that is already gone counts as deleted."""
    account, region = made._account_id, made._region_name
    with suppress(*_GONE):
        if isinstance(resource, logs.LogGroup):  # moto would leave it behind
            logs.logs_backends[account][region].delete_log_group(resource.name)
        elif isinstance(resource, lambda_.EventSourceMapping):  # delete it at once, even in a transition state
            lambda_.lambda_backends[account][region]._event_source_mappings.pop(resource.uuid, None)
        else:
            delete(made, resource, template)
