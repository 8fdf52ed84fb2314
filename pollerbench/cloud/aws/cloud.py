"""The `Cloud` protocol, implemented with boto3. botocore's exceptions are translated here, and go no further."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from pydantic.alias_generators import to_snake

from cdk_app.templates import templates_for
from experiment.body import NUMBER_DIGITS, number_of
from experiment.errors import AwsError
from experiment.plan.plans import Attempt, AwsSettings
from experiment.store.folder import Resources
from experiment.store.runner import is_runner
from pollerbench.cloud.aws import stacks
from pollerbench.cloud.aws.account import Account, explained
from pollerbench.cloud.aws.mappings import MappingCalls
from pollerbench.cloud.aws.runner import Runner
from pollerbench.cloud.aws.telemetry import TelemetryCalls
from pollerbench.seams import Depth, ListedStack, tries

_DEAD_LETTER_READERS = 8
_CALLS_PER_ROUND = 100  # a round ends well within the visibility timeout of 30 s

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S"

# UpdateSchedule resets whatever it is not given, so everything that the template sets goes back in.
_KEPT = ("Name", "Target", "FlexibleTimeWindow", "ScheduleExpressionTimezone")


def timestamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime(_TIME_FORMAT)


class AwsCloud(MappingCalls, TelemetryCalls):
    """`pollerbench.seams.LastingCloud` says what each method promises."""

    def __init__(self, account: Account) -> None:
        self._account, self.region, self.evidence = account, account.region, account.evidence
        self._templates: dict[str, str] = {}
        self._expiry_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by stack

    @property
    def account_id(self) -> str:
        return self._account.id

    def identify(self) -> None:
        self._account.identify()

    @explained(before_deploying=True)
    def unreserved_concurrency(self) -> int:
        return self._account.lambda_.get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]

    def prepare(self, attempts: Sequence[Attempt], aws: AwsSettings) -> dict[str, str]:
        texts = templates_for(attempts, aws)
        templates = {attempt.id: text for attempt, text in zip(attempts, texts, strict=True)}
        self._templates |= templates
        return templates

    @explained()
    def create_stack(self, name: str, attempt: Attempt, *, run_id: str, expires_at: float, aws: AwsSettings) -> None:
        parameters = {"ExpiresAt": timestamp(expires_at)}
        stacks.create_stack(self._account, name, self._templates[attempt.id], parameters, run_id=run_id, aws=aws)

    @explained()
    def wait_for_stack(self, name: str, stop: threading.Event) -> Resources:
        outputs = stacks.wait_until_created(self._account, name, stop)["Outputs"]
        return Resources.model_validate({to_snake(output["OutputKey"]): output["OutputValue"] for output in outputs})

    @explained()
    def stack_exists(self, name: str) -> bool:
        return stacks.describe_stack(self._account, name) is not None

    def find_stacks(self) -> Iterator[ListedStack]:
        with explained():
            yield from stacks.find_stacks(self._account)

    @explained()
    def delete_stack(self, name: str) -> None:
        if is_runner(name):
            Runner(self._account, name).remove()
        else:
            stacks.delete_stack(self._account, name)

    def stop_runner(self, name: str) -> None:
        Runner(self._account, name).stop_build()

    @explained()
    def queue_depth(self, url: str) -> Depth:
        counts = self._account.sqs.get_queue_attributes(
            QueueUrl=url, AttributeNames=["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        )["Attributes"]
        return Depth(int(counts["ApproximateNumberOfMessages"]), int(counts["ApproximateNumberOfMessagesNotVisible"]))

    @explained()
    def take_dead_letters(self, resources: Resources, keep: Callable[[list[int]], None]) -> None:
        """Read in rounds, and hand each round's message numbers to `keep` before deleting its messages.

        They must be deleted, because a FIFO queue holds back a group while one of its messages is in flight, and any
        queue stops at 120,000 in flight.
        """
        sqs, url = self._account.sqs, resources.dead_letter_url

        def read(_: int) -> list[list[tuple[str, str]]]:
            batches = []
            for _ in range(_CALLS_PER_ROUND):
                # A long poll asks every server of the queue, so an empty reply means an empty queue.
                reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=1)
                if not reply.get("Messages"):
                    break
                batches.append([(m["Body"][:NUMBER_DIGITS], m["ReceiptHandle"]) for m in reply["Messages"]])
            return batches

        def delete(batch: list[tuple[str, str]]) -> None:
            sqs.delete_message_batch(
                QueueUrl=url, Entries=[{"Id": str(i), "ReceiptHandle": receipt} for i, (_, receipt) in enumerate(batch)]
            )

        with ThreadPoolExecutor(_DEAD_LETTER_READERS) as pool:
            while batches := list(chain.from_iterable(pool.map(read, range(_DEAD_LETTER_READERS)))):
                keep([number_of(head) for batch in batches for head, _ in batch if head.isdecimal()])
                list(pool.map(delete, batches))

    # A stack's expiry is a schedule that calls a function, which deletes the mapping.

    @explained()
    def expires_at(self, stack: str) -> float | None:
        if is_runner(stack):
            return Runner(self._account, stack).expires_at()
        if schedule := self._schedule(stack):
            return (
                datetime.strptime(schedule["ScheduleExpression"], f"at({_TIME_FORMAT})").replace(tzinfo=UTC).timestamp()
            )
        return None

    @explained()
    def stored_backup(self, stack: str) -> str | None:
        schedule = self._schedule(stack)
        backup: str | None = json.loads(schedule["Target"].get("Input", "{}")).get("backup") if schedule else None
        return backup

    @explained()
    def set_expiry(self, stack: str, at: float, backup: str | None = None) -> None:
        """A backup is stored in the schedule's input, where the expiry function ignores it."""
        with self._expiry_locks[stack]:  # this reads and then writes, so a concurrent renewal could erase a backup
            schedule: Any = self._account.scheduler.get_schedule(Name=stack)
            if backup:
                schedule["Target"]["Input"] = json.dumps({"backup": backup})
            kept = {key: schedule[key] for key in _KEPT if key in schedule}
            self._account.scheduler.update_schedule(ScheduleExpression=f"at({timestamp(at)})", **kept)

    @explained()
    def rehearse_expiry(self, resources: Resources, stop: threading.Event, timeout: float) -> None:
        """Have the expiry function make its calls in a way that changes nothing, to prove that it is allowed to."""
        rehearsal = json.dumps({"rehearse": True})
        for _ in tries(self._account.clock, timeout, stop):
            reply = self._account.lambda_.invoke(FunctionName=resources.expiry_function, Payload=rehearsal)
            payload = json.load(reply["Payload"])
            if "FunctionError" not in reply and payload == {"rehearsed": True}:
                return
        complaint = str(payload.get("errorMessage", payload) if isinstance(payload, dict) else payload)
        raise AwsError(
            f"The expiry, which stops the bill if this run dies, failed its test. So no load was started:"
            f" {complaint.rstrip('.')}."
            " Let its role make that call, in the permissions boundary and any service control policy."
        )

    def _schedule(self, stack: str) -> Any:
        try:
            return self._account.scheduler.get_schedule(Name=stack)
        except self._account.scheduler.exceptions.ResourceNotFoundException:
            return None
