"""The test function and the mapping that feeds it."""

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from cdk_app import consumer
from cdk_app.function import InlineFunction
from experiment.plan.mapping import FUNCTION_SUFFIX
from experiment.plan.own_function import TAG_KEY, TAG_VALUE
from experiment.plan.plans import AwsSettings
from experiment.plan.trial import Trial

CfnMapping = lambda_.CfnEventSourceMapping
READ_QUEUE = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ChangeMessageVisibility"]


class ConsumerConstruct(Construct):
    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        trial: Trial,
        queue: sqs.IQueue,
        guard_concurrency: int | None,
        aws: AwsSettings,
    ) -> None:
        super().__init__(scope, construct_id)
        read = iam.PolicyStatement(actions=READ_QUEUE, resources=[queue.queue_arn])
        self.test = InlineFunction(
            self,
            "Test",
            suffix=FUNCTION_SUFFIX,
            source=consumer.RELAY_SOURCE if trial.own_function else consumer.SOURCE,
            variables=consumer.variables(trial),
            statements=[read, invoke_statement(str(trial.function))] if trial.own_function else [read],
            aws=aws,
            timeout_s=trial.timeout_s,
            memory_mb=trial.deployed_memory,
            reserved_concurrency=trial.reserved_concurrency or guard_concurrency,
        )
        # The L1 construct is used because the L2 refuses two things that AWS allows: over 2,000 pollers, and FIFO
        # batches above 10.
        self.mapping = CfnMapping(
            self,
            "Mapping",
            function_name=self.test.function.function_name,
            event_source_arn=queue.queue_arn,
            enabled=False,  # the run enables it once the expiry has passed its rehearsal and the queue is ready
            metrics_config=CfnMapping.MetricsConfigProperty(metrics=["EventCount"]),
        )
        for name, value in trial.mapping.properties(creating=True).items():
            self.mapping.add_property_override(name, value)


def invoke_statement(function: str) -> iam.PolicyStatement:
    """Allow invoking the user's function only while it has the opt-in tag, so removing the tag ends the invocations."""
    return iam.PolicyStatement(
        actions=["lambda:InvokeFunction"],
        resources=[f"arn:{Aws.PARTITION}:lambda:{Aws.REGION}:{Aws.ACCOUNT_ID}:function:{function}"],
        conditions={"StringEquals": {f"aws:ResourceTag/{TAG_KEY}": TAG_VALUE}},
    )
