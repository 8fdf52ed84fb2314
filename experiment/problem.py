"""A problem that puts a result in doubt or makes a trial invalid."""

from dataclasses import dataclass
from enum import StrEnum, auto

from experiment.scrubbing import scrub


class Code(StrEnum):
    """A problem's code, which programs may rely on. docs/reference-json.md explains each."""

    # What cut a trial short
    INTERRUPTED = auto()
    NOT_RUN = auto()
    NOT_COLLECTED = auto()
    AWS_FAILED = auto()
    DISK_FAILED = auto()
    INTERNAL_ERROR = auto()
    NO_DELIVERIES = auto()
    MAPPING_GONE = auto()
    MAPPING_CHANGED = auto()

    # The generator
    SEND_FAILED = auto()
    WORKER_LOST = auto()
    GENERATOR_CPU = auto()
    GENERATOR_BANDWIDTH = auto()
    GENERATOR_SQS = auto()

    # What the observations show
    SETTINGS_NOT_APPLIED = auto()
    THROTTLED = auto()
    FUNCTION_ERRORS = auto()
    LOGS_LOST = auto()
    METRICS_MISSING = auto()
    DATA_DAMAGED = auto()
    POLLER_COUNT = auto()
    POLLERS_UNCONFIRMED = auto()
    QUEUE_DRY = auto()
    NO_PLATEAU = auto()
    LOAD_DISTORTED = auto()
    UNDECIDED = auto()


@dataclass(frozen=True)
class Problem:
    code: Code
    message: str  # the evidence, then the next step

    def __post_init__(self) -> None:
        """Scrub the message. This also runs when a record is read, so a secret in a run folder reaches no report."""
        object.__setattr__(self, "message", scrub(self.message))
