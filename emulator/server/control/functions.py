"""Patches to moto's Lambda: the properties that it drops, the concurrency quota, and mappings' transition states."""

from typing import Any, ClassVar

from moto.awslambda import models as lambda_
from moto.awslambda.exceptions import InvalidParameterValueException

from emulator.server.control.patching import around, later, name_of, regions
from emulator.server.wire import ErrorReply
from experiment import limits


class Quota:
    concurrency: ClassVar[int] = limits.DEFAULT_ACCOUNT_CONCURRENCY


@around(lambda_.LambdaFunction, "create_from_cloudformation_json")
def _create_function(create: Any, name: str, resource: Any, *place: Any, **options: Any) -> Any:
    given = resource["Properties"]
    _check_reservation(name, given.get("ReservedConcurrentExecutions"))
    function = create(name, resource, *place, **options)
    function.architectures = given.get("Architectures", function.architectures)
    function.logging = given.get("LoggingConfig", {})
    return function


@around(lambda_.LambdaFunction, "get_configuration")
def _describe_function(describe: Any, function: Any, *args: Any, **options: Any) -> Any:
    logging = {"LogFormat": "Text", "LogGroup": function.logs_group_name} | getattr(function, "logging", {})
    return describe(function, *args, **options) | {"LoggingConfig": logging}


@around(lambda_.LambdaFunction, "invoke")
def _never_start_a_container(*_: Any, **__: Any) -> None:
    raise InvalidParameterValueException("The emulator invokes functions only from a mapping, a schedule or Invoke.")


@around(lambda_.LambdaBackend, "put_function_concurrency")
def _reserve(reserve: Any, backend: Any, name: str, concurrency: int) -> Any:
    _check_reservation(name_of(name), concurrency)
    return reserve(backend, name, concurrency)


def _check_reservation(name: str, concurrency: int | None) -> None:
    functions = [function for backend in regions(lambda_.lambda_backends) for function in backend._lambdas.latest()]
    others = sum(function.reserved_concurrency or 0 for function in functions if function.function_name != name)
    if concurrency and Quota.concurrency - others - concurrency < limits.MIN_UNRESERVED:
        raise InvalidParameterValueException(
            "Specified ReservedConcurrentExecutions for function decreases account's UnreservedConcurrentExecution"
            f" below its minimum value of [{limits.MIN_UNRESERVED}]."
        )


def transition_of(mapping: Any) -> str | None:
    return getattr(mapping, "transition", None)


def _begin(backend: Any, uuid: str, state: str) -> Any:
    mapping = backend.get_event_source_mapping(uuid)
    if mapping is None:
        raise ErrorReply("ResourceNotFoundException", "The resource you requested does not exist.", 404)
    if transition_of(mapping):
        raise ErrorReply("ResourceInUseException", "Cannot change the event source mapping because it is in use.")
    mapping.transition = state
    return mapping


@around(lambda_.LambdaBackend, "update_event_source_mapping")
def _update_mapping(update: Any, backend: Any, uuid: str, changes: Any) -> Any:
    mapping = _begin(backend, uuid, {True: "Enabling", False: "Disabling", None: "Updating"}[changes.get("Enabled")])
    later(lambda: delattr(mapping, "transition"))
    return update(backend, uuid, changes)


@around(lambda_.LambdaBackend, "delete_event_source_mapping")
def _delete_mapping(delete: Any, backend: Any, uuid: str) -> Any:
    mapping = _begin(backend, uuid, "Deleting")
    later(lambda: delete(backend, uuid))
    return mapping


@around(lambda_.LambdaBackend, "list_event_source_mappings")
def _list_mappings(find: Any, backend: Any, event_source_arn: str, function_name: str | None) -> Any:
    """A function may be given by name or by ARN."""
    mappings = find(backend, event_source_arn, None)
    return [m for m in mappings if not function_name or name_of(m.function_arn) == name_of(function_name)]


@around(lambda_.EventSourceMapping, "get_configuration")
def _describe_mapping(describe: Any, mapping: Any) -> Any:
    described = {"MaximumBatchingWindowInSeconds": 0, "FunctionResponseTypes": []} | describe(mapping)
    return described | {"State": transition_of(mapping) or described["State"]}


@around(lambda_.EventSourceMapping, "_get_service_source_from_arn")
def _source_kind(kind: Any, *args: Any) -> Any:
    """Treat a FIFO queue as standard, because moto limits FIFO batches to 10 and provisioned mode no longer does."""
    return kind(*args).removesuffix("-fifo")
