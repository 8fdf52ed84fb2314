"""One trial's stack. Every name derives from the stack's own, so one template serves any run of the trial."""

from aws_cdk import BootstraplessSynthesizer, CfnOutput, CfnParameter, Stack
from constructs import Construct

from cdk_app.consumer.construct import ConsumerConstruct
from cdk_app.expiry.construct import ExpiryConstruct
from cdk_app.queues import Queues
from experiment.plan.plans import AwsSettings
from experiment.plan.trial import Trial


class TrialStack(Stack):
    def __init__(
        self,
        scope: Construct,
        construct_id: str,
        *,
        trial: Trial,
        aws: AwsSettings,
        guard_concurrency: int | None = None,
    ) -> None:
        super().__init__(
            scope,
            construct_id,
            description="One pollerbench trial. `pollerbench cleanup` removes it once it has expired.",
            synthesizer=BootstraplessSynthesizer(),
            analytics_reporting=False,
            tags=aws.tags,
        )
        expires_at = CfnParameter(
            self,
            "ExpiresAt",
            description="When AWS deletes the mapping, in UTC, like 2027-01-02T15:04:05",
            allowed_pattern=r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d",
        )
        queues = Queues(self, "Queues", trial=trial)
        consumer = ConsumerConstruct(
            self, "Consumer", trial=trial, queue=queues.source, guard_concurrency=guard_concurrency, aws=aws
        )
        expiry = ExpiryConstruct(
            self, "Expiry", target=consumer.test.function, expires_at=expires_at.value_as_string, aws=aws
        )
        consumer.mapping.node.add_dependency(expiry.schedule)  # so the schedule exists whenever the mapping does

        # These outputs match the fields of experiment.store.folder.Resources.
        outputs = {
            "QueueUrl": queues.source.queue_url,
            "DeadLetterUrl": queues.dead_letters.queue_url,
            "Function": consumer.test.function.function_name,
            "LogGroup": consumer.test.log_group.log_group_name,
            "Mapping": consumer.mapping.ref,
            "ExpiryFunction": expiry.function.function_name,
        } | ({"ProbeUrl": queues.probe.queue_url} if queues.probe else {})
        if trial.own_function:
            outputs["OwnFunction"] = str(trial.function)
        for name, value in outputs.items():
            CfnOutput(self, name, value=value)
