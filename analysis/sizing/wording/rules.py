"""A broken rule in words."""

from analysis.reports.wording import plural, span
from analysis.sizing.deployment import Deployment
from analysis.sizing.rules import ACCEPTED, Breach
from experiment.plan.slo import Slo

RESERVED = "reserved concurrency"
NAMES = {
    "reserved_concurrency": RESERVED,
    "timeout_s": "Timeout",
    "memory_mb": "MemorySize",
    "delay_s": "DelaySeconds",
    "visibility_timeout_s": "VisibilityTimeout",
    "max_receives": "maxReceiveCount",
    "retention_s": "MessageRetentionPeriod",
}


def breach_result(breach: Breach, slo: Slo | None) -> str:
    """What the broken rule does, as the predicate of a sentence about the setting."""
    misses = f"misses {slo}" if slo else "cannot work"
    return {
        "refused": "would not deploy",
        "disabled": f"{misses}: messages wait without end",
        "timeout": f"{misses}: the function's timeout is shorter than its work",
        "visibility": "delivers messages again while they are still being worked on",
        "lost_records": "loses the records that its function reports as failed",
        "dead_letters": "sends messages to the dead-letter queue that a retry would have saved",
        "retention": "loses messages",
    }[breach.rule]


def breach_cause(breach: Breach, deployment: Deployment) -> str:
    setting, visibility = deployment.setting, span(deployment.visibility_timeout_s)
    lost = f"About {plural(round(breach.amount), 'message')}" if breach.amount >= 1 else "Now and then a message"
    match breach.rule:
        case "refused" if breach.amount:
            return (
                f"The queue's visibility timeout of {visibility} is shorter than the function's timeout of"
                f" {span(deployment.timeout_s)}, and Lambda refuses such a mapping."
            )
        case "refused":
            (low, high), value = ACCEPTED[breach.key], getattr(deployment, breach.key)
            limit = f"at least {low:,}" if value < low else f"at most {high:,}"
            return f"Its {NAMES[breach.key]} is {value:,}, and AWS accepts {limit}."
        case "disabled":
            return "A reserved concurrency of 0 stops the function." if deployment.enabled else "It is disabled."
        case "timeout":
            return (
                f"A batch of {setting.batch:,} can take {span(breach.amount)}, and the function's timeout is"
                f" {span(deployment.timeout_s)}. Lambda would end the invocation, and deliver the whole batch again."
            )
        case "visibility":
            holder = "The batching window and the function" if setting.batch_window_s else "The function"
            held = f"{holder} can hold a message for {span(breach.amount)}"
            return f"{held}, and the queue's visibility timeout is {visibility}."
        case "lost_records":
            return (
                "The plan's function reports failed records, but the mapping lacks ReportBatchItemFailures, so Lambda"
                f" deletes them with the rest of the batch. {lost} of this traffic would be lost. If the function"
                " raises an error instead, set partial_batch = false in the plan."
            )
        case "dead_letters":
            return (
                f"The queue's maxReceiveCount is {deployment.max_receives:,}. {lost} of this traffic would be"
                " dead-lettered after failing that many times in a row by chance."
            )
    waits = "delay" if deployment.delay_s >= deployment.retention_s else f"retries, {visibility} apart,"
    return (
        f"The queue deletes a message after its retention of {span(deployment.retention_s)}, and the {waits} can"
        f" keep one waiting for {span(breach.amount)}."
    )
