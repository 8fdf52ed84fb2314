"""What an `Advice` changes in the mapping, the function and the queue, whichever form it is pasted in."""

import math
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from analysis.live import LiveDeployment
from analysis.reports.wording import span
from analysis.sizing.advice import Advice
from experiment import limits

POLLERS = "ProvisionedPollerConfig"
SCALING = "ScalingConfig"
RESPONSES = "FunctionResponseTypes"
RESERVED, TIMEOUT, VISIBILITY = "ReservedConcurrentExecutions", "Timeout", "VisibilityTimeout"
DEFAULTS_S = {TIMEOUT: 3, VISIBILITY: 30}  # AWS's defaults
ANY_S = limits.MAX_VISIBILITY_S
_REMARK_WIDTH = 110
_IF_IN_FORCE = {
    POLLERS: "Only if provisioned mode is on now, stop its pollers billing in the same change:",
    SCALING: "Only if the mapping has a MaximumConcurrency now, and you mean to lift that cap, in the same change:",
}

Value = int | list[str] | dict[str, int]  # an empty value clears the setting


class Edit(NamedTuple):
    """The changes to make, keyed by the names that AWS's API gives the settings."""

    changes: dict[str, Value]  # to the mapping
    function: dict[str, int]
    queue: dict[str, int]
    longest_s: int | None  # the most for both timeouts, whose values above are the least; None if any will do
    maybe_clear: list[str]  # settings that have to go, if the mapping has them
    remarks: list[str]
    is_live: bool


def edit_of(advice: Advice, live: LiveDeployment | None) -> Edit:
    """The changes that the advice needs, without any that the live deployment already has."""
    mapping = advice.mapping.properties()
    if not advice.reports_failures:
        del mapping[RESPONSES]
    most_s = advice.longest_timeout_s
    timeouts = dict(zip(DEFAULTS_S, advice.least_timeouts_s, strict=True))
    now: dict[str, Any] = {name: {} for name in _IF_IN_FORCE}
    if live:
        now = live.mapping.properties()
        now |= {RESERVED: live.reserved, TIMEOUT: live.timeout_s, VISIBILITY: live.visibility_timeout_s}
        timeouts = {name: min(max(least, now[name] or 0), most_s or ANY_S) for name, least in timeouts.items()}
    timeouts = {name: seconds for name, seconds in timeouts.items() if seconds > 1 or most_s}
    function = {RESERVED: advice.reserved_concurrency, TIMEOUT: timeouts.get(TIMEOUT)}
    queue = {VISIBILITY: timeouts.get(VISIBILITY)}

    def changed(wanted: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in wanted.items() if value is not None and value != now.get(name)}

    maybe_clear = [] if live else [name for name in _IF_IN_FORCE if not mapping[name]]
    edit = Edit(changed(mapping), changed(function), changed(queue), most_s, maybe_clear, [], bool(live))
    remarks = list(_left_to_the_owner(advice, live))
    if most_s and (edit.queue or TIMEOUT in edit.function):
        remarks.append(
            f"Lower both timeouts to {most_s} s if they are higher: failed messages have to return by then, and"
            " Lambda refuses a function timeout above the visibility timeout."
        )
    if not edit.changes:
        remarks.append("The mapping needs no change.")
    if RESPONSES in edit.changes and advice.workload.record_failures:
        remarks.append("The function must return its failed records as batchItemFailures.")
    return edit._replace(remarks=textwrap.wrap(" ".join(remarks), _REMARK_WIDTH))


def _left_to_the_owner(advice: Advice, live: LiveDeployment | None) -> Iterator[str]:
    """Remarks on what the answer rests on, but the text cannot set without overwriting unseen settings."""
    if advice.least_receives > ((live.max_receives or math.inf) if live else 1):
        yield f"If the queue has a redrive policy, raise its maxReceiveCount to at least {advice.least_receives}."
    if live and advice.retention_s > live.retention_s:
        yield f"Raise the queue's retention to {span(advice.retention_s)}."
    if not live:
        delay = f"a delivery delay of {span(advice.workload.delay)}" if advice.workload.delay else "no delivery delay"
        function = "" if advice.reserved_concurrency else ", and that the function has no reserved concurrency"
        yield f"This assumes that the queue has {delay} and a retention of {span(advice.retention_s)}{function}."


def comments(*lines: str) -> str:
    return "".join(f"# {line}\n" for line in lines)


def if_in_force(edit: Edit, clear: Callable[[str], str]) -> str:
    return "".join(comments(_IF_IN_FORCE[name], f"  {clear(name)}") for name in edit.maybe_clear)
