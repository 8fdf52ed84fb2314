"""Why messages were not sent, in the sentences that a run folder keeps and a user reads."""

from enum import StrEnum

from experiment.problem import Code, Problem


class Loss(StrEnum):
    """How a worker was lost."""

    SILENT = "stopped reporting"
    LEFT = "left, or stopped answering"
    SENDER_ENDED = "lost its sender process"
    MASTER_ENDED = "was cut off, as the Locust master ended"


def not_sent(failed: int, planned: int, fault: str) -> Problem:
    """Describe a failed send. `fault` is the error from SQS, or from the network or proxy on the way."""
    return Problem(Code.SEND_FAILED, f"{failed:,} of {planned:,} messages were not sent, because {fault}.")


def worker_lost(loss: str) -> Problem:
    next_step = "If the log shows no crash, check that host's memory, load and network, then run again."
    return Problem(Code.WORKER_LOST, f"{loss}, so not every message was sent. {next_step}")


def with_native_remedy(short_of_cpu: Problem) -> Problem:
    remedy = "This load was sent with aioboto3, and --client native needs far less CPU."
    return Problem(short_of_cpu.code, f"{short_of_cpu.message} {remedy}")


def crashed(error: BaseException) -> str:
    return f"the sender itself failed, with {type(error).__name__}: {error}; please report this, with the log"
