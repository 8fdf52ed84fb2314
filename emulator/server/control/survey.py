"""Read from moto the queues, functions, mappings and due schedules that the model must run."""

import io
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from moto.awslambda import models as lambda_
from moto.logs import models as logs
from moto.scheduler.models import scheduler_backends
from moto.sqs import models as sqs

from emulator.model.mapping import Config
from emulator.server.control.functions import transition_of
from emulator.server.control.patching import name_of, regions, settle
from emulator.server.inventory import FunctionSpec, Inventory, MappingSpec, QueueSpec, trusted_code
from experiment import limits


def survey() -> Inventory:
    settle()
    found = Inventory()
    for backend in regions(sqs.sqs_backends):
        found.queues |= {name: _queue_spec(queue) for name, queue in backend.queues.items()}
    for backend in regions(lambda_.lambda_backends):
        found.functions |= {f.function_name: _function_spec(f) for f in backend._lambdas.latest()}
        mappings = backend._event_source_mappings.values()
        found.mappings |= {m.uuid: _mapping_spec(m) for m in mappings if transition_of(m) != "Deleting"}
    found.log_groups = {name for backend in regions(logs.logs_backends) for name in backend.groups}
    found.due = list(_fall_due())
    return found


def _queue_spec(queue: Any) -> QueueSpec:
    policy = queue.redrive_policy
    return QueueSpec(
        fifo=queue.fifo_queue,
        visibility_timeout=queue.visibility_timeout,
        max_bytes=queue.maximum_message_size,
        content_deduplication=queue.content_based_deduplication,
        redrive=(name_of(policy["deadLetterTargetArn"]), policy["maxReceiveCount"]) if policy else None,
        delay=int(queue.delay_seconds),
    )


def _function_spec(function: Any) -> FunctionSpec:
    source = _inline_source(getattr(function, "code_bytes", b""))
    code = trusted_code(function.function_name, source, function.environment_vars)
    return FunctionSpec(code, function.region, function.timeout, function.reserved_concurrency)


@cache
def _inline_source(archive: bytes) -> str:
    try:
        return zipfile.ZipFile(io.BytesIO(archive)).read("index.py").decode()
    except (zipfile.BadZipFile, KeyError, UnicodeDecodeError):
        return ""


def _mapping_spec(mapping: Any) -> MappingSpec:
    asked = mapping.poller_config or {}
    pollers = asked.get("MinimumPollers", limits.MIN_POLLERS), asked.get("MaximumPollers", limits.DEFAULT_MAX_POLLERS)
    config = Config(
        batch=mapping.batch_size,
        window=mapping.max_batch_window or 0,
        pollers=pollers if asked else None,
        max_concurrency=(mapping.scaling_config or {}).get("MaximumConcurrency"),
        event_counts="EventCount" in (mapping.metrics or {}).get("Metrics", ()),
        partial_batch="ReportBatchItemFailures" in (mapping.function_response_types or ()),
    )
    polling = mapping.enabled and transition_of(mapping) != "Enabling"
    return MappingSpec(name_of(mapping.event_source_arn), name_of(mapping.function_arn), config, polling)


def _fall_due() -> Iterator[tuple[str, bytes]]:
    """Only `at(...)` schedules fire: once, and again if they are given another time."""
    for backend in regions(scheduler_backends):
        for schedule in [s for group in backend.schedule_groups.values() for s in group.schedules.values()]:
            expression = schedule.schedule_expression
            try:
                moment = datetime.strptime(expression, "at(%Y-%m-%dT%H:%M:%S)")
                zone = schedule.schedule_expression_timezone
                due = moment.replace(tzinfo=UTC if zone == "UTC" else ZoneInfo(zone)) <= datetime.now(UTC)
            except (ValueError, KeyError):
                continue
            if due and schedule.state != "DISABLED" and getattr(schedule, "fired", None) != expression:
                schedule.fired = expression
                yield name_of(schedule.target["Arn"]), schedule.target.get("Input", "{}").encode()
