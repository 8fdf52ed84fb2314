"""Whether the generator kept to its profile and, if not, what held it back.

The lag is the time from the nth message falling due to the nth acknowledgement, so the order in which a link serves its
connections makes no difference. Slow replies give a level lag. A stall, or a step up in reply time, raises it once. A
link that carries the share c of the rate adds 1 - c seconds to it every second.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from experiment.plan.profile import Profile
from experiment.problem import Code, Problem
from loadgen.accounting.tally import OVERDUE_S, SLOTS, Tally
from loadgen.target import Target

# The share of messages that `slide` ignores at each end. Where reply times vary, the first acknowledgements are the
# quickest and the last the slowest, which would look like a growing lag.
_EDGE_SHARE = 0.05
_OVERDUE_SHARE = 0.01
_SLIDE_SHARE = 0.1  # in a short profile, a lag that grows by this share of the duration counts as falling behind
_MIN_SLIDE_S = 0.25
_QUEUED_SHARE = 0.25  # above this share of requests in flight with unsent bytes, the network counts as congested
_MIN_QUEUED_S = 3


class Delay(NamedTuple):
    seconds: float = 0
    first: int = 0  # the first and last second of the send in which the delay built up
    last: int = 0


class Lag(NamedTuple):
    """Bounds on the lag in one slot, which is a tenth of a second."""

    second: int
    settled: int  # messages acknowledged or given up before the slot
    min_s: float
    max_s: float


def lags_of(seconds: Sequence[Tally], profile: Profile, stragglers: int) -> list[Lag]:
    """Return a `Lag` for each slot with an acknowledgement. Its lower bound ignores `stragglers` slow messages."""
    lags, settled, total = [], 0, profile.total
    for tally in seconds:
        settled += tally.failed
        for slot, messages in enumerate(tally.acknowledged):
            if messages:
                start, oldest = tally.second + slot / SLOTS, settled + stragglers
                min_s = start - profile.time_of(oldest) if oldest < total else 0
                max_s = start + 1 / SLOTS - profile.time_of(min(settled + messages, total) - 1)
                lags.append(Lag(tally.second, settled, max(0, min_s), max_s))
                settled += messages
    return lags


def hold_up(lags: Sequence[Lag]) -> Delay:
    """Return the largest lag that was later made up, and so was not just the time that a reply takes."""
    worst, reply_s = Delay(), math.inf
    for lag in reversed(lags):
        reply_s = min(reply_s, lag.max_s)
        if lag.min_s - reply_s > worst.seconds:
            worst = Delay(lag.min_s - reply_s, max(0, math.floor(lag.second - lag.min_s)), lag.second)
    return worst


def slide(lags: Sequence[Lag], peak: float) -> Delay:
    """Return the growth in lag that was never made up, less its largest single step."""
    total = lags[-1].settled if lags else 0
    edge = min(_EDGE_SHARE * total, peak)
    inner = [lag for lag in lags if edge <= lag.settled <= total - edge]
    if not inner:
        return Delay()
    lowest = before = inner[0]
    step_s = grown_s = 0.0
    for lag in inner:
        if lag.max_s <= lowest.max_s:
            lowest = lag
        grown_s = max(0, lag.min_s - lowest.max_s)
        step_s = min(max(step_s, lag.min_s - before.min_s), grown_s)  # a step that was later made up is not deducted
        before = lag
    return Delay(grown_s - step_s, lowest.second, before.second)


def fell_behind(
    seconds: Sequence[Tally], target: Target, profile: Profile, *, stopped: bool, fault: str | None
) -> Problem | None:
    """Return the problem if the generator fell behind. Return None if it kept up, or if `fault` explains the delay."""
    never = 0 if stopped else profile.total - sum(tally.sent for tally in seconds)
    overdue = never + sum(tally.overdue for tally in seconds)
    allowed = min(_OVERDUE_SHARE * profile.total, profile.peak)
    lags = lags_of(seconds, profile, stragglers=int(allowed))
    held, slid = hold_up(lags), slide(lags, profile.peak)
    sliding = slid.seconds > min(OVERDUE_S, max(_MIN_SLIDE_S, _SLIDE_SHARE * profile.duration))
    delay = slid if sliding else held
    affected = seconds[delay.first : delay.last + 1]
    if never or overdue > allowed:
        evidence = f"{overdue:,} of {profile.total:,} messages were sent over {OVERDUE_S} s late, or not at all"
        affected = affected if sliding else _late_seconds(seconds)
    elif sliding or held.seconds > OVERDUE_S:
        when = f"between seconds {delay.first} and {delay.last + 1}"
        evidence = f"SQS's acknowledgements slipped {delay.seconds:.1f} s behind {when}"
    else:
        return None
    if not affected:
        return None
    code, cause = _bottleneck(affected, target, profile)
    # A choked uplink times some requests out while others get through. Any other fault is its own explanation.
    if fault and not (code == Code.GENERATOR_BANDWIDTH and any(tally.sent for tally in seconds[-5:])):
        return None
    return Problem(code, f"The generator fell behind its profile: {evidence}. {cause}")


def _late_seconds(seconds: Sequence[Tally]) -> list[Tally]:
    """The seconds in which messages were overdue, and those that led up to them."""
    late = {tally.second - back for tally in seconds if tally.overdue or tally.failed for back in range(OVERDUE_S + 2)}
    return [tally for tally in seconds if tally.second in late]


def _bottleneck(seconds: Sequence[Tally], target: Target, profile: Profile) -> tuple[Code, str]:
    """Name what held the generator back, trying the most direct evidence first."""
    requests, refused = sum(tally.requests for tally in seconds), sum(tally.refused for tally in seconds)
    cpu, host_cpu = fmean(tally.cpu for tally in seconds), fmean(tally.host_cpu for tally in seconds)
    stalled = sum(tally.stalled for tally in seconds)
    if refused > 0.05 * requests:
        throttled = sum(tally.throttled for tally in seconds)
        return Code.GENERATOR_SQS, (
            f"SQS was the cause: it refused {refused:,} of {requests:,} requests, {throttled:,} of them as throttled."
            " Lower the rate or, on a FIFO queue, use more groups and high-throughput mode."
        )
    if cpu > 0.85:
        return _short_of_cpu(f"a sender used {cpu:.0%} of a core")
    # The burst after a sender stalls fills the send queues only briefly. The kernel goes on sending during a stall, so
    # queues that stay full are caused by the link.
    lasting = sum(tally.uploading > _QUEUED_SHARE for tally in seconds) >= max(_MIN_QUEUED_S, len(seconds) / 2)
    if lasting or max(tally.uploading for tally in seconds) > max(_QUEUED_SHARE, 2 * stalled / len(seconds)):
        megabits = 8e-6 * target.mean_size
        carried, needed = megabits * fmean(tally.sent for tally in seconds), megabits * profile.peak
        return Code.GENERATOR_BANDWIDTH, (
            f"Bandwidth was the cause: requests queued for the network, which carried {carried:,.1f} Mbit/s where the"
            f" peak needs {needed:,.1f}. Send from inside the Region, or add hosts with --remote-workers."
        )
    if stalled > 0.2 * len(seconds):
        return _short_of_cpu(f"a sender was kept from running for {stalled:.1f} s")
    if host_cpu > 0.95:
        return _short_of_cpu(f"a sending host's cores were {host_cpu:.0%} busy")
    max_ms = max(tally.latency_ms for tally in seconds)
    return Code.GENERATOR_SQS, (
        f"SQS was the cause: with CPU and network to spare, its replies took up to {max_ms:,.0f} ms. Lower the rate, or"
        " check any proxy on the way."
    )


def _short_of_cpu(evidence: str) -> tuple[Code, str]:
    next_step = "Add workers with --workers, free some cores, or add hosts with --remote-workers."
    return Code.GENERATOR_CPU, f"CPU was the cause: {evidence}. {next_step}"
