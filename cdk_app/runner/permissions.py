"""The IAM permissions of a runner, and the permissions boundary of the roles that it creates."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_iam as iam

from cdk_app.consumer.construct import READ_QUEUE, invoke_statement
from experiment.plan.plans import AwsSettings
from experiment.store import runner
from experiment.store.folder import stack_name

_POLICY = Path(__file__).with_name("iam-policy.json")
# The actions that a runner does not need when CloudFormation has a service role, which then makes these calls.
_BY_CLOUDFORMATION = re.compile(
    r"iam:(?!PassRole)|(?!cloudformation)\w+:(Create|Put|Set|Tag|Delete(Queue|Function|LogGroup|Schedule|Data\w+)$)"
)


def own_statements() -> list[iam.PolicyStatement]:
    here = f"{Aws.REGION}:{Aws.ACCOUNT_ID}"
    bucket = f"arn:{Aws.PARTITION}:s3:::{runner.bucket_name(Aws.STACK_NAME, Aws.ACCOUNT_ID)}"
    log_group = f"arn:{Aws.PARTITION}:logs:{here}:log-group:{runner.log_group_name(Aws.STACK_NAME)}"
    grants = [
        (["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"], [log_group, f"{log_group}:*"]),
        # CodeBuild checks who owns its source's bucket. Without ListBucket, a missing key reads as denied.
        (["s3:GetBucketAcl", "s3:GetBucketLocation", "s3:ListBucket"], [bucket]),
        (["s3:GetObject", "s3:GetObjectVersion"], [f"{bucket}/{runner.BUNDLE}", f"{bucket}/{runner.STOP}"]),
        (["s3:PutObject"], [f"{bucket}/{runner.FOLDER}*", f"{bucket}/{runner.OUTCOME}"]),
        (["codebuild:BatchGetBuilds"], [f"arn:{Aws.PARTITION}:codebuild:{here}:project/{Aws.STACK_NAME}"]),
    ]
    return [iam.PolicyStatement(actions=actions, resources=resources) for actions, resources in grants]


def trial_statements(run_id: str, aws: AwsSettings, boundary: str | None) -> list[iam.PolicyStatement]:
    """Return the runner's permissions on trials: the documented policy, narrowed to one run, account and Region."""
    documented = json.loads(_POLICY.read_text(encoding="utf-8"))["Statement"]
    # The user's own function is looked up before a runner starts, so the runner needs no permission for that.
    documented = [statement for statement in documented if not statement["Sid"].startswith("OwnFunction")]
    for statement in documented:  # a runner never creates another runner
        resources = [statement["Resource"]] if isinstance(statement["Resource"], str) else statement["Resource"]
        statement["Resource"] = [resource for resource in resources if f"-{runner.RUNNER}" not in resource]
    statements = [_narrowed(statement, run_id) for statement in documented if statement["Resource"]]
    if aws.cloudformation_role:
        for statement in statements:
            statement["Action"] = [action for action in statement["Action"] if not _BY_CLOUDFORMATION.match(action)]
        statements.append(
            {
                "Action": "iam:PassRole",
                "Resource": aws.cloudformation_role,
                "Condition": {"StringEquals": {"iam:PassedToService": "cloudformation.amazonaws.com"}},
            }
        )
    else:  # the runner creates roles itself, and must not gain permissions through one of them
        statements.append(
            {
                "Effect": "Deny",
                "Action": ["iam:CreateRole", "iam:PutRolePermissionsBoundary"],
                "Resource": "*",
                "Condition": {"ArnNotEquals": {"iam:PermissionsBoundary": boundary}},
            }
        )
    return [iam.PolicyStatement.from_json(statement) for statement in statements if statement["Action"]]


def _narrowed(statement: dict[str, Any], run_id: str) -> Any:
    text = re.sub(r"pollerbench-\*(-t\*)?", stack_name(run_id, "t*"), json.dumps(statement))
    text = re.sub(r"arn:aws:(\w+):\*:\*:", rf"arn:{Aws.PARTITION}:\1:{Aws.REGION}:{Aws.ACCOUNT_ID}:", text)
    return json.loads(text.replace("arn:aws:iam::*:", f"arn:{Aws.PARTITION}:iam::{Aws.ACCOUNT_ID}:"))


def boundary_statements(run_id: str, own_functions: Sequence[str]) -> list[iam.PolicyStatement]:
    """Return the boundary for roles that the runner creates: what a trial's two roles need, for this run alone."""

    def arn(service: str, prefix: str = "") -> str:
        return f"arn:{Aws.PARTITION}:{service}:{Aws.REGION}:{Aws.ACCOUNT_ID}:{prefix}{stack_name(run_id, 't*')}"

    functions = arn("lambda", "function:")
    grants = [
        (READ_QUEUE, arn("sqs")),
        (["logs:CreateLogStream", "logs:PutLogEvents"], arn("logs", "log-group:/aws/lambda/")),
        (["lambda:InvokeFunction", "lambda:DeleteFunctionConcurrency"], functions),
        (["lambda:ListEventSourceMappings"], "*"),
    ]
    return [
        *(iam.PolicyStatement(actions=actions, resources=[resource]) for actions, resource in grants),
        iam.PolicyStatement(
            actions=["lambda:DeleteEventSourceMapping"],
            resources=["*"],
            conditions={"ArnLikeIfExists": {"lambda:FunctionArn": functions}},
        ),
        *map(invoke_statement, own_functions),
    ]
