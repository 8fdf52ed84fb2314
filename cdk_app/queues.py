"""A trial's queues. They are new each time, because a purge can swallow messages sent up to a minute after it."""

from aws_cdk import Aws, Duration
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from cdk_app.security import acknowledge
from experiment import limits
from experiment.plan.trial import Trial


class Queues(Construct):
    def __init__(self, scope: Construct, construct_id: str, *, trial: Trial) -> None:
        super().__init__(scope, construct_id)
        self._fifo = trial.fifo
        self.dead_letters = self._queue("dead", retention_s=limits.MAX_RETENTION_S)
        self.source = self._queue(
            "source",
            visibility_s=trial.visibility_timeout_s,
            delay_s=trial.delay,
            redrive=sqs.DeadLetterQueue(queue=self.dead_letters, max_receive_count=trial.max_receives),
        )
        # Nothing reads this queue. The generator tries the peak rate on it before the real load.
        self.probe = self._queue("probe", retention_s=60) if trial.paced else None
        if self.probe:
            acknowledge(self.probe, "SQS3", "Nothing reads this queue, so nothing can fail.")

    def _queue(
        self,
        suffix: str,
        *,
        retention_s: int = limits.DEFAULT_RETENTION_S,
        visibility_s: int = 30,
        delay_s: int = 0,
        redrive: sqs.DeadLetterQueue | None = None,
    ) -> sqs.Queue:
        return sqs.Queue(
            self,
            suffix.title(),
            queue_name=f"{Aws.STACK_NAME}-{suffix}" + (".fifo" if self._fifo else ""),
            # High-throughput mode makes the pollers the limit, and not FIFO's 300 calls a second.
            fifo=self._fifo or None,
            deduplication_scope=sqs.DeduplicationScope.MESSAGE_GROUP if self._fifo else None,
            fifo_throughput_limit=sqs.FifoThroughputLimit.PER_MESSAGE_GROUP_ID if self._fifo else None,
            max_message_size_bytes=limits.MAX_MESSAGE_BYTES,
            retention_period=Duration.seconds(retention_s),
            visibility_timeout=Duration.seconds(visibility_s),
            delivery_delay=Duration.seconds(delay_s) if delay_s else None,
            dead_letter_queue=redrive,
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
