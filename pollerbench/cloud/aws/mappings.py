"""Enable, read back, find and delete a trial's mapping."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from analysis.budget.demand import ENABLE_S
from experiment.errors import AwsError
from experiment.plan.mapping import FUNCTION_SUFFIX, Reply, read_back_settings
from experiment.store.folder import STACK_PATTERN, Resources
from pollerbench.cloud.aws.account import Account, explained
from pollerbench.seams import ListedMapping, tries, wait_until

DELETE_MINUTES = 10

# Only the function's name shows that a mapping is ours, so it must hold a run id in exactly the form that runs use.
_OUR_FUNCTION = re.compile(rf":function:(?P<stack>{STACK_PATTERN})-{FUNCTION_SUFFIX}$")


def list_mappings(account: Account, **filters: Any) -> Iterator[Reply]:
    """List the Region's mappings, whatever their event source."""
    for page in account.lambda_.get_paginator("list_event_source_mappings").paginate(**filters):
        yield from page["EventSourceMappings"]


class MappingCalls:
    _account: Account

    @explained()
    def enable_mapping(self, resources: Resources, stop: threading.Event) -> None:
        client, uuid = self._account.lambda_, resources.mapping
        asked = False
        for _ in tries(self._account.clock, ENABLE_S, stop):
            if not asked:
                with suppress(*self._busy()):
                    client.update_event_source_mapping(UUID=uuid, Enabled=True)
                    asked = True
            mapping = client.get_event_source_mapping(UUID=uuid)
            if mapping["State"] == "Enabled":
                return
        state = f"{mapping['State']} ({mapping.get('StateTransitionReason', 'no reason given')})"
        raise AwsError(f"Mapping {uuid} was still {state} {ENABLE_S // 60} minutes after it was enabled.")

    @explained()
    def mapping_state(self, resources: Resources) -> str | None:
        return self._state(resources.mapping)

    @explained()
    def mapping_modified_at(self, resources: Resources) -> float:
        return self._account.lambda_.get_event_source_mapping(UUID=resources.mapping)["LastModified"].timestamp()

    @explained()
    def read_settings(self, resources: Resources) -> dict[str, Any]:
        client, sqs = self._account.lambda_, self._account.sqs
        mapping = client.get_event_source_mapping(UUID=resources.mapping)
        function = client.get_function_configuration(FunctionName=resources.function)
        reserved = client.get_function_concurrency(FunctionName=resources.function)
        # Asking a standard queue for FifoQueue by name is an error, so ask for all.
        queue = sqs.get_queue_attributes(QueueUrl=resources.queue_url, AttributeNames=["All"])["Attributes"]
        return read_back_settings(mapping, function, reserved, queue)

    def find_mappings(self) -> Iterator[ListedMapping]:
        """A mapping that has outlived its function is found too."""
        with explained():
            for found in list_mappings(self._account):
                if name := _OUR_FUNCTION.search(found["FunctionArn"]):
                    yield ListedMapping(name["run"], name["stack"], found["UUID"], found["LastModified"].timestamp())

    @explained()
    def delete_mappings(self, stack: str, *known_uuids: str) -> None:
        """Delete the stack's mappings, since only a deleted mapping surely costs nothing.

        They are found by the function's name, which follows from the stack's, so this works on a half-made stack too.
        """
        client = self._account.lambda_
        gone = client.exceptions.ResourceNotFoundException
        function = f"{stack}-{FUNCTION_SUFFIX}"
        accepted: set[str] = set()
        left = set(known_uuids)

        def all_gone() -> bool:
            for uuid in left - accepted:
                with suppress(gone, *self._busy()):
                    client.delete_event_source_mapping(UUID=uuid)
                    accepted.add(uuid)
            left.intersection_update([uuid for uuid in left if self._state(uuid)])
            return not left

        all_gone()  # the known ones first: listing may neither delay nor prevent their deletion
        try:
            with suppress(gone):
                left.update(mapping["UUID"] for mapping in list_mappings(self._account, FunctionName=function))
        finally:
            confirmed = wait_until(self._account.clock, all_gone, DELETE_MINUTES * 60)
        if not confirmed:
            raise AwsError(f"Mapping {', '.join(left)} was still there {DELETE_MINUTES} minutes after its deletion.")
        # A busy function keeps its reservation until its stack goes. That costs nothing, and the mapping is still gone.
        with suppress(gone, *self._busy()):
            client.delete_function_concurrency(FunctionName=function)

    def _busy(self) -> tuple[type[Exception], ...]:
        """The errors that Lambda gives for a mapping in transition. botocore retries neither."""
        errors = self._account.lambda_.exceptions
        return errors.ResourceInUseException, errors.ResourceConflictException

    def _state(self, uuid: str) -> str | None:
        try:
            return self._account.lambda_.get_event_source_mapping(UUID=uuid)["State"]
        except self._account.lambda_.exceptions.ResourceNotFoundException:
            return None
