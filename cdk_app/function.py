"""A Python function with its own log group and role. Its code is inline, so the account needs no bootstrap."""

from collections.abc import Sequence
from pathlib import Path

from aws_cdk import Aws, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from cdk_app.security import plan_role
from experiment import limits
from experiment.plan.plans import AwsSettings


class InlineFunction(Construct):
    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        suffix: str,
        source: Path,
        variables: dict[str, str],
        statements: list[iam.PolicyStatement],
        aws: AwsSettings,
        timeout_s: int,
        memory_mb: int,
        reserved_concurrency: int | None = None,
        also_assumed_by: Sequence[iam.IPrincipal] = (),
    ) -> None:
        super().__init__(scope, construct_id)
        name = f"{Aws.STACK_NAME}-{suffix}"
        self.log_group = logs.LogGroup(
            self,
            "Logs",
            log_group_name=f"/aws/lambda/{name}",
            retention=logs.RetentionDays.TWO_WEEKS,  # as long as one-minute metrics last, for a late `resume`
            removal_policy=RemovalPolicy.DESTROY,
        )
        # Without logs:CreateLogGroup, a last invocation cannot bring the group back after the stack is gone.
        write = iam.PolicyStatement(
            actions=["logs:CreateLogStream", "logs:PutLogEvents"], resources=[self.log_group.log_group_arn]
        )
        assumed_by = iam.CompositePrincipal(iam.ServicePrincipal("lambda.amazonaws.com"), *also_assumed_by)
        self.role = plan_role(self, name, aws, assumed_by=assumed_by, statements=[write, *statements])
        self.function = lambda_.Function(
            self,
            "Function",
            function_name=name,
            runtime=lambda_.Runtime(limits.RUNTIME, lambda_.RuntimeFamily.PYTHON, supports_inline_code=True),
            architecture=lambda_.Architecture.ARM_64,
            code=lambda_.Code.from_inline(source.read_text(encoding="utf-8")),
            handler="index.handler",
            role=self.role,
            environment=variables,
            memory_size=memory_mb,
            timeout=Duration.seconds(timeout_s),
            reserved_concurrent_executions=reserved_concurrency,
            log_group=self.log_group,
            # Lambda's own three lines for each invocation would be most of the log bill. Only JSON format can mute
            # them. A plain `print` then stays text, and is given the level INFO (Lambda guide).
            logging_format=lambda_.LoggingFormat.JSON,
            system_log_level_v2=lambda_.SystemLogLevel.WARN,
            application_log_level_v2=lambda_.ApplicationLogLevel.INFO,
        )
