"""The expiry: delete the test function's mappings and release its reserved concurrency, from inside AWS."""

import os
import time
from contextlib import suppress
from typing import Any

import boto3

NO_MAPPING = "00000000-0000-0000-0000-000000000000"


def handler(event: dict[str, Any], context: Any) -> dict[str, bool]:
    client = boto3.client("lambda")
    gone = client.exceptions.ResourceNotFoundException
    busy = client.exceptions.ResourceInUseException, client.exceptions.ResourceConflictException
    target = os.environ["TARGET_FUNCTION"]

    def mappings() -> list[str]:
        pages = client.get_paginator("list_event_source_mappings").paginate(FunctionName=target)
        return [mapping["UUID"] for page in pages for mapping in page["EventSourceMappings"]]

    if event.get("rehearse"):
        # Test the permissions: make the schedule's call and this function's three calls in ways that change nothing.
        # A denial raises, and so reaches the caller.
        client.invoke(FunctionName=context.function_name, InvocationType="DryRun")
        mappings()
        with suppress(gone):
            client.delete_event_source_mapping(UUID=NO_MAPPING)
        client.delete_function_concurrency(FunctionName=context.function_name)
        return {"rehearsed": True}

    # A mapping in transition refuses deletion. If this times out, Lambda runs the event again, twice.
    while uuids := mappings():
        for uuid in uuids:
            with suppress(gone, *busy):
                client.delete_event_source_mapping(UUID=uuid)
        time.sleep(2)
    with suppress(gone):
        client.delete_function_concurrency(FunctionName=target)
    return {"expired": True}
