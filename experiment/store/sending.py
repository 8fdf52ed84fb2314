"""The generator's record of what it sent."""

from dataclasses import dataclass
from enum import StrEnum

from experiment.errors import Exit
from experiment.problem import Code, Problem


class ClientName(StrEnum):
    """What sends the messages."""

    AIOBOTO3 = "aioboto3"
    NATIVE = "native"


@dataclass
class SendSecond:
    """One second since sending began, on the sender's monotonic clock, summed over all senders."""

    second: int
    planned: int = 0  # messages that fell due
    sent: int = 0  # messages that SQS acknowledged
    failed: int = 0  # messages given up on
    requests: int = 0  # calls made, retries included
    retries: int = 0
    throttled: int = 0  # calls that SQS throttled
    lateness_ms: float = 0  # how late the most delayed request left
    latency_ms: float = 0  # the mean time to a reply
    cpu: float = 0  # the busiest sender's share of one core


@dataclass(frozen=True)
class Lateness:
    p50: float = 0
    p99: float = 0
    max: float = 0


@dataclass(frozen=True)
class SendSummary:
    """`planned` is always `sent + failed`."""

    planned: int = 0
    sent: int = 0
    failed: int = 0
    lateness_ms: Lateness = Lateness()
    seconds: float = 0
    # Any problem makes the trial invalid: the generator fell behind, lost a worker or failed to send.
    problems: tuple[Problem, ...] = ()
    client: ClientName | None = None  # None for a simulation, or where it was not recorded

    @property
    def exit(self) -> Exit:
        if any(problem.code == Code.SEND_FAILED for problem in self.problems):
            return Exit.AWS_FAILED
        return Exit.INVALID if self.problems else Exit.PASSED
