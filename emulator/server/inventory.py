"""What the control plane holds at one moment, in plain values that can cross from moto's thread to the model's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from emulator.model.mapping import Config
from emulator.model.sandbox import FunctionCode

# The only code that may run. The emulator checks no credentials, so it must not run whatever a local user sends it.
_INSTALLED = frozenset(
    path.read_text(encoding="utf-8") for path in Path(__file__).parents[2].glob("cdk_app/*/handler.py")
)
_REFUSAL = 'raise PermissionError("the emulator runs only the function code that this pollerbench deploys")'


@dataclass(frozen=True)
class QueueSpec:
    fifo: bool
    visibility_timeout: int
    max_bytes: int
    content_deduplication: bool
    redrive: tuple[str, int] | None  # the dead-letter queue's name, and maxReceiveCount
    delay: int = 0


@dataclass(frozen=True)
class FunctionSpec:
    code: FunctionCode
    region: str
    timeout: int
    reserved: int | None


@dataclass(frozen=True)
class MappingSpec:
    queue: str
    function: str
    config: Config
    polling: bool


@dataclass
class Inventory:
    """The account's resources in all Regions, by name or UUID."""

    queues: dict[str, QueueSpec] = field(default_factory=dict)
    functions: dict[str, FunctionSpec] = field(default_factory=dict)
    mappings: dict[str, MappingSpec] = field(default_factory=dict)
    log_groups: set[str] = field(default_factory=set)
    due: list[tuple[str, bytes]] = field(default_factory=list)  # function and input of schedules that just fell due


def trusted_code(function_name: str, source: str, variables: Mapping[str, str]) -> FunctionCode:
    """Keep `source` only if it is pollerbench's own. Any other function can be deployed, but fails when invoked."""
    return FunctionCode(function_name, source if source in _INSTALLED else _REFUSAL, dict(variables))
