"""The expiry's schedule, and the function that the schedule invokes."""

from pathlib import Path

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_scheduler as scheduler
from constructs import Construct

from cdk_app.function import InlineFunction
from cdk_app.security import acknowledge
from experiment.plan.plans import AwsSettings


class ExpiryConstruct(Construct):
    def __init__(
        self, scope: Construct, construct_id: str, *, target: lambda_.IFunction, expires_at: str, aws: AwsSettings
    ) -> None:
        super().__init__(scope, construct_id)
        own_arn = f"arn:{Aws.PARTITION}:lambda:{Aws.REGION}:{Aws.ACCOUNT_ID}:function:{Aws.STACK_NAME}-expiry"
        statements = [
            iam.PolicyStatement(actions=["lambda:ListEventSourceMappings"], resources=["*"]),
            # The mapping is created later, so its ARN is unknown. Every mapping has a function, so IfExists admits only
            # the test function's mappings and mappings that do not exist, such as the one that the rehearsal deletes.
            iam.PolicyStatement(
                actions=["lambda:DeleteEventSourceMapping"],
                resources=["*"],
                conditions={"ArnEqualsIfExists": {"lambda:FunctionArn": target.function_arn}},
            ),
            iam.PolicyStatement(actions=["lambda:DeleteFunctionConcurrency"], resources=[target.function_arn, own_arn]),
            iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[own_arn]),
        ]
        # The schedule shares the function's role, so that the rehearsal can try the schedule's permission too.
        schedules = iam.ServicePrincipal(
            "scheduler.amazonaws.com", conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}}
        )
        handler = InlineFunction(
            self,
            "Handler",
            suffix="expiry",
            source=Path(__file__).with_name("handler.py"),
            variables={"TARGET_FUNCTION": target.function_name},
            statements=statements,
            aws=aws,
            timeout_s=300,
            memory_mb=256,
            also_assumed_by=[schedules],
        )
        reason = "Listing mappings takes no resource, and deleting them is held to one function by a condition."
        acknowledge(handler.role, "IAM5[Resource::*]", reason)
        self.function = handler.function
        self.schedule = scheduler.CfnSchedule(
            self,
            "Schedule",
            name=Aws.STACK_NAME,
            schedule_expression=f"at({expires_at})",
            schedule_expression_timezone="UTC",
            flexible_time_window=scheduler.CfnSchedule.FlexibleTimeWindowProperty(mode="OFF"),
            target=scheduler.CfnSchedule.TargetProperty(
                arn=self.function.function_arn,
                role_arn=handler.role.role_arn,
                input="{}",
                retry_policy=scheduler.CfnSchedule.RetryPolicyProperty(
                    maximum_event_age_in_seconds=86_400, maximum_retry_attempts=185
                ),
            ),
        )
