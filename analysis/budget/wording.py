"""A run's estimate, and why a run is refused, in words."""

import math
from typing import NamedTuple

from analysis.budget.estimate import Estimate, Refusal, TooCostly, TooManyMessages, TooMuchConcurrency
from analysis.observations import wording as own_function
from experiment import limits
from experiment.plan.trial import MAX_MESSAGES
from experiment.plan.units import MB, format_duration

_HOME_MEGABITS = 20  # an uplink, to put a backlog's size in minutes


class AccountShown(NamedTuple):
    evidence: str
    id: str
    region: str
    unreserved: int
    others: int | None  # of it, what other functions used at the last day's peak; None if unknown


def estimate_text(estimate: Estimate, account: AccountShown) -> str:
    usd, usage = estimate.costs, estimate.usage
    parts = {
        "pollers": f"{usage.poller_seconds / 3600:,.2f} poller-hours",
        "sqs": f"{usage.sqs_requests + usage.fifo_requests:,.0f} requests",
        "function": f"{usage.invocations:,.0f} invocations, {usage.gb_seconds:,.0f} GB-seconds",
        "logs": f"{usage.log_bytes / MB:,.1f} MB",
        "metrics": f"{usage.metric_reads:,.0f} read from CloudWatch",
        "duplicates": "only if a standard queue delivers every message twice",
        "expiry": f"only if the run dies: {format_duration(estimate.expiry_s)} of idle pollers, until AWS stops them",
    }
    if build := estimate.build:
        parts["build"] = (
            f"CodeBuild {build.machine.name} ({build.machine.vcpus} vCPUs), which runs the plan in the Region, for at"
            f" most {build.timeout_minutes:,} minutes"
        )
    return "\n".join(
        [
            *_account_lines(estimate, account, _order(len(estimate.attempts), len(estimate.waves))),
            f"Upload       at most {estimate.upload_bytes / MB:,.0f} MB, {_speed(estimate)}",
            f"Time         about {math.ceil(estimate.seconds / 60)} minutes on AWS, plus the upload and any late logs",
            f"Cost         at most ${_up(usd['total'])}, at us-east-1 prices of {limits.AS_OF}",
            *(f"  {name:<10} ${usd[name]:.3f}  {detail}" for name, detail in parts.items() if usd[name]),
        ]
    )


def search_text(estimate: Estimate, account: AccountShown, usual_trials: int, max_usd: float | None) -> str:
    """The estimate of a search. Its concurrency is the first trial's, and its upload and time are a usual search's."""
    trials = f"usually {usual_trials} or so, one after another, starting with {estimate.attempts[0].name}"
    limit = "has no limit without --max-cost" if max_usd is None else f"is at most ${_up(max_usd)} (--max-cost)"
    runner = f", of which ${_up(float(build.max_usd))} is set aside for CodeBuild" if (build := estimate.build) else ""
    return "\n".join(
        [
            *_account_lines(estimate, account, trials),
            f"Upload       about {estimate.upload_bytes / MB:,.0f} MB, {_speed(estimate)}",
            f"Time         about {math.ceil(estimate.seconds / 60)} minutes on AWS, plus any late logs",
            f"Cost         the whole search {limit}{runner}, at us-east-1 prices of {limits.AS_OF}",
            "             each trial stops once its outcome is certain, or before its worst case could pass that limit",
        ]
    )


def search_refusal_text(min_usd: float, max_usd: float, *, full: bool) -> str:
    what = "A trial of the whole profile, which --full asks for," if full else "Even one shortened trial"
    return (
        f"{what} may cost ${_up(min_usd)} at worst, above --max-cost ${max_usd:g}. Nothing was deployed. Give"
        f" --max-cost {math.ceil(2 * min_usd)} to leave room for a search. A lower --max-pollers lowers the worst case,"
        " in which all of them stand idle until the expiry."
    )


def _account_lines(estimate: Estimate, account: AccountShown, trials: str) -> list[str]:
    where = "AWS" if account.evidence == "aws" else "emulated, not AWS:"
    unreserved, others = account.unreserved, account.others
    return [
        f"Account      {where} {account.id} in {account.region}",
        f"Trials       {trials}",
        *own_function.estimate_lines(attempt.trial for attempt in estimate.attempts),
        f"Concurrency  {estimate.expected_concurrency:,} expected, {min(unreserved, estimate.worst_concurrency):,}"
        f" at worst, of the account's {unreserved:,} unreserved",
        "             CloudWatch has no data on other functions' use in the last day"
        if others is None
        else f"             other functions used {others:,} of that at the last day's peak",
        *(
            f"             {attempt.name!r} could take more than --max-share allows, so its function is capped at"
            f" {attempt.guard_concurrency:,} (reserved concurrency)"
            for attempt in estimate.attempts
            if attempt.guard_concurrency
        ),
    ]


def _speed(estimate: Estimate) -> str:
    source = "the runner" if estimate.in_region else "this machine"
    if peak := estimate.peak_megabits:
        return f"and {peak:,.{0 if peak >= 10 else 1}f} Mbit/s at the peak, from {source}"
    speed = estimate.build.machine.max_megabits if estimate.build else _HOME_MEGABITS
    minutes = math.ceil(estimate.upload_bytes * 8 / 1e6 / speed / 60)
    return f"which takes {source} {minutes:,} min at {speed:,} Mbit/s; a slower link will do"


def refusal_text(refusal: Refusal) -> str:
    match refusal:
        case TooManyMessages(attempt, messages, max_pollers):
            reason = f"Trial {attempt.name!r} may need {messages:,} messages, and the limit is {MAX_MESSAGES:,}."
            fits = [*([f"pollers = {max_pollers}"] if max_pollers else []), "a shorter window"]
        case TooMuchConcurrency():
            reason, fits = _too_much_concurrency(refusal)
        case TooCostly(usd, max_usd, affordable):
            names = ", ".join(repr(attempt.name) for attempt in affordable or ())
            less = "fewer pollers, a shorter profile or window, or a shorter drain"
            reason = f"The plan may cost ${_up(usd)}, above --max-cost ${max_usd:g}."
            fits = [
                f"--max-cost {_up(usd)}",
                *([] if affordable is None else [f"a plan of only {names}" if names else less]),
            ]
    return f"{reason} Nothing was deployed. What would fit: {'; or '.join(fits)}."


def _too_much_concurrency(refusal: TooMuchConcurrency) -> tuple[str, list[str]]:
    allowance, demand = refusal.allowance, refusal.demand
    expected, worst = demand.expected_concurrency, demand.worst_concurrency
    need = f"may take {worst:,}"
    if expected > allowance.allowed or expected == worst:
        need = f"is expected to take {expected:,}"
    reason = (
        f"Trial {refusal.attempt.name!r} {need} concurrent invocations, and this run may take {allowance.allowed:,} of"
        f" the account's {allowance.unreserved:,} unreserved."
    )
    if refusal.attempt.trial.concurrency_per_batch > 1:
        reason += " Each batch takes two: one in the relay, and one in your function."
    if allowance.others:
        reason += (
            f" Other functions left {max(allowance.free, 0):,} of that free at the last day's peak, and --max-share is"
            " a share of those."
        )
    if refusal.room < expected <= allowance.allowed:
        reason += (
            f" It needs reserved concurrency as its cap, and AWS keeps {limits.MIN_UNRESERVED} unreserved, so at most"
            f" {refusal.room:,} can be reserved."
        )
    fits = ["{} = {}".format(*refusal.cap)] if refusal.cap else []
    if refusal.min_share:
        fits.append(f"--max-share {refusal.min_share:g}")
    quota = f'a "Concurrent executions" quota that leaves {refusal.min_unreserved:,} unreserved (ask in Service Quotas)'
    return reason, [*fits, quota]


def _order(attempts: int, waves: int) -> str:
    if attempts == 1:
        return "1"
    if waves == 1:
        return f"{attempts}, side by side"
    return f"{attempts}, one after another" if waves == attempts else f"{attempts}, in {waves} groups that take turns"


def _up(usd: float) -> str:
    return f"{math.ceil(usd * 100) / 100:.2f}"
