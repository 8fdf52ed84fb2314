"""Create, find and delete the stacks of trials and runners."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError, WaiterError

from experiment.aws_errors import translate
from experiment.errors import AwsError
from experiment.plan.plans import AwsSettings
from experiment.store.folder import stack_name
from experiment.store.runner import RUNNER
from pollerbench.cloud.aws.account import Account
from pollerbench.seams import CREATE_STACK_S, ListedStack, StackRefused, tries

if TYPE_CHECKING:
    from types_boto3_cloudformation.type_defs import StackTypeDef

RUN_TAG = "pollerbench:run"
CREATE_MINUTES = CREATE_STACK_S // 60
DELETE_MINUTES = 15


def create_stack(
    account: Account, name: str, template: str, parameters: dict[str, str], *, run_id: str, aws: AwsSettings
) -> None:
    role: dict[str, Any] = {"RoleARN": aws.cloudformation_role} if aws.cloudformation_role else {}
    try:
        account.cloudformation.create_stack(
            StackName=name,
            TemplateBody=template,
            Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            Tags=[{"Key": key, "Value": value} for key, value in (aws.tags | {RUN_TAG: run_id}).items()],
            Capabilities=["CAPABILITY_NAMED_IAM"],
            TimeoutInMinutes=CREATE_MINUTES,
            ClientRequestToken=name,
            **role,
        )
    except ClientError as error:
        # The name is this run's own, so this can only be a retry whose first try got through.
        if _code_of(error) in ("AlreadyExistsException", "TokenAlreadyExistsException"):
            return
        if error.response["ResponseMetadata"].get("RetryAttempts"):  # the first try may have made a stack
            raise
        raise StackRefused(str(translate(error))) from error


def wait_until_created(account: Account, name: str, stop: threading.Event) -> StackTypeDef:
    for _ in tries(account.clock, CREATE_STACK_S + 60, stop):
        stack = describe_stack(account, name)
        if stack and stack["StackStatus"] == "CREATE_COMPLETE":
            return stack
        if stack and stack["StackStatus"] != "CREATE_IN_PROGRESS":
            raise AwsError(f"CloudFormation could not create {name}: {_first_reason(account, stack, 'CREATE_FAILED')}")
    raise AwsError(f"CloudFormation did not finish {name} in {CREATE_MINUTES} minutes: see its events.")


def describe_stack(account: Account, name: str) -> StackTypeDef | None:
    try:
        stack = account.cloudformation.describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if _code_of(error) == "ValidationError" and "does not exist" in str(error):
            return None
        raise
    return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack


def find_stacks(account: Account) -> Iterator[ListedStack]:
    """Each live stack that carries our tag and the name that goes with it."""
    for page in account.cloudformation.get_paginator("describe_stacks").paginate():
        for stack in page["Stacks"]:
            run_id = {tag["Key"]: tag["Value"] for tag in stack.get("Tags", [])}.get(RUN_TAG)
            named = run_id and re.fullmatch(stack_name(re.escape(run_id), rf"(t\d+|{RUNNER})"), stack["StackName"])
            if run_id and named and stack["StackStatus"] != "DELETE_COMPLETE":
                yield ListedStack(run_id, stack["StackName"], stack["CreationTime"].timestamp())


def delete_stack(account: Account, name: str) -> None:
    """Delete a stack, and wait until it is gone. CloudFormation uses the service role that created it, if any."""
    for _ in tries(account.clock, DELETE_MINUTES * 60):
        try:
            account.cloudformation.delete_stack(StackName=name)
            break
        except ClientError as error:
            if "cannot be deleted while in status" not in str(error):  # as while a failed creation rolls back
                raise
    else:
        raise AwsError(f"CloudFormation was too busy with {name} to delete it for {DELETE_MINUTES} minutes.")
    try:
        account.cloudformation.get_waiter("stack_delete_complete").wait(
            StackName=name, WaiterConfig={"Delay": 3, "MaxAttempts": DELETE_MINUTES * 20}
        )
    except WaiterError as error:
        if stack := describe_stack(account, name):
            reason = _first_reason(account, stack, "DELETE_FAILED")
            raise AwsError(f"CloudFormation could not delete {name}: {reason}") from error


def _code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _first_reason(account: Account, stack: StackTypeDef, status: str) -> str:
    """The reason for the earliest failure that another failure did not cause. Events come newest first."""
    pages = account.cloudformation.get_paginator("describe_stack_events").paginate(StackName=stack["StackName"])
    reasons = [
        f"{event['LogicalResourceId']} ({event['ResourceType']}): {event['ResourceStatusReason']}"
        for page in pages
        for event in page["StackEvents"]
        if event.get("ResourceStatus") == status
        and not re.fullmatch(r"|Resource creation cancelled", event.get("ResourceStatusReason", ""))
    ]
    return reasons[-1] if reasons else stack.get("StackStatusReason", f"it is in state {stack['StackStatus']}")
