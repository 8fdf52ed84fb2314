"""A sizing's terms, facts and remedies as sentences."""

import math
from collections.abc import Iterator, Mapping
from typing import assert_never

from analysis.model.consumer import Consumer
from analysis.model.margin import HIGHEST
from analysis.model.throughput import Limit
from analysis.reports import calibration
from analysis.reports.wording import (
    EVIDENCE,
    as_sentence,
    bare,
    listed,
    plural,
    printable,
    rounded_money,
    span,
    workload_words,
)
from analysis.result import Setting
from analysis.sizing.advice import Advice
from analysis.sizing.result import Cap, Margin, MonthlyCost, Option, Remedy, RemedyKind, Sizing
from analysis.sizing.scenario import Database, Measured, Scenario
from experiment import limits
from experiment.behaviours import CAUTIOUS_LAG_S, spell_key
from experiment.plan.mapping import MappingSetting, min_batch_window_s
from experiment.plan.units import format_size

_EMULATED = "the mapping was read from an emulator, and says nothing about AWS"
ONLY_EMULATED = (
    "Only the emulated trials make this setting pass: by the cautious estimate, it misses the SLO. Prove it with --aws"
    " before you deploy it."
)
LIMITS = {
    Limit.DEFAULT_MODE: f"default mode's limit of {limits.DEFAULT_MODE_CEILING:,} concurrent invocations",
    Limit.CAP: "the concurrency cap",
    Limit.POLLERS: "MaximumPollers",
    Limit.GROUPS: "the queue's FIFO message groups",
    Limit.IN_FLIGHT: f"SQS's limit of {limits.MAX_IN_FLIGHT:,} messages in flight",
    Limit.ACCOUNT: "the account's concurrency",
    Limit.INVOCATION_RATE: "the account's invocation rate, which is ten times its concurrency",
    Limit.SLOWDOWN: "the function's slowdown under load",
    Limit.ERRORS: "the mapping's back-off after failed invocations",
}


def basis(scenario: Scenario) -> str:
    """Where the figures come from, after the word for their evidence."""
    measured, calibrated = scenario.measured, scenario.consumer.calibration
    clauses = [calibration.source(calibrated)] if calibrated else []
    sources = [one.evidence for one in (calibrated, measured and measured.run, scenario.proof) if one]
    if scenario.evidence == "emulated" and "emulated" not in sources:
        clauses.insert(0, _EMULATED)
    if measured:
        clauses.append(_run_words(measured, is_calibrated=bool(calibrated)))
    if proof := scenario.proof:
        where = f"on AWS in {proof.region}" if proof.evidence == "aws" else "on an emulator, and say nothing about AWS"
        clauses.append(f"the plan's trials (run {proof.run}) ran on {proof.date} {where}")
    return printable(f"{scenario.evidence}: {'; '.join(clauses) or EVIDENCE['documented'][1]}.")


def basis_sentence(basis: str) -> str:
    return as_sentence(basis.partition(": ")[2])


def _run_words(measured: Measured, *, is_calibrated: bool) -> str:
    run, trial = measured.run, measured.trial
    source = f"the simulation was fitted to the trials of run {run.run_id}"
    if trial:
        source = f"a poller's throughput is the low end of trial {trial.name!r} in run {run.run_id}"
    if run.evidence == "emulated":
        source += ", which ran on an emulator and says nothing about AWS"
    else:
        source += ", measured on AWS" + ("; scaling rates are as documented" if trial and not is_calibrated else "")
    if trial and trial.grade == "unconfirmed":
        source += f". That figure is unconfirmed: {' '.join(doubt.message for doubt in trial.doubts).removesuffix('.')}"
    return source


def assumptions(assumed: Mapping[str, float]) -> str:
    pairs = [f"{key}={spell_key(key, value)}" for key, value in assumed.items()]
    return f"AWS is assumed to behave with {listed(pairs, None)}."


def consumer_words(consumer: Consumer) -> str:
    mapping = consumer.mapping
    is_chosen = mapping.batch_window_s > min_batch_window_s(mapping.batch)
    return workload_words(consumer.workload, mapping.batch, mapping.batch_window_s if is_chosen else 0)


def setting_words(scaling: Setting | MappingSetting) -> str:
    scaling = Setting.of(scaling) if isinstance(scaling, MappingSetting) else scaling  # with AWS's default bounds
    if scaling.min_pollers:
        return f"MinimumPollers {scaling.min_pollers} and MaximumPollers {scaling.max_pollers:,}"
    cap = f" with MaximumConcurrency {scaling.max_concurrency:,}" if scaling.max_concurrency else ""
    return f"default mode{cap}"


def other_settings(advice: Advice, today: MappingSetting | None = None) -> list[str]:
    """What an advice needs besides the mapping's scaling. Batching that differs from `today` names both values."""
    mapping, (timeout_s, visibility_s), most_s = advice.mapping, advice.least_timeouts_s, advice.longest_timeout_s
    today = today or mapping
    window = f"batching window {mapping.batch_window_s} s" if mapping.batch_window_s else "no batching window"
    parts = [
        f"batch size {mapping.batch:,}" + f" (now {today.batch:,})" * (today.batch != mapping.batch),
        window + f" (now {today.batch_window_s} s)" * (today.batch_window_s != mapping.batch_window_s),
    ]
    if advice.reports_failures:
        parts.append("ReportBatchItemFailures")
    if timeout_s > 1:
        parts.append(f"function timeout {timeout_s:,} s or more")
    if visibility_s == most_s:
        parts.append(f"visibility timeout {most_s:,} s")
    elif most_s:
        parts.append(f"visibility timeout {visibility_s:,} to {most_s:,} s")
    elif visibility_s > 1:
        parts.append(f"visibility timeout {visibility_s:,} s or more")
    if advice.least_receives > 1:
        parts.append(f"maxReceiveCount {advice.least_receives:,} or more")
    if reserved := advice.reserved_concurrency:
        parts.append(f"reserved concurrency {reserved:,}")
    return parts


def cost_words(cost: MonthlyCost) -> str:
    total = f"About {rounded_money(cost.likely)} a month"
    if not cost.pollers:
        return f"{total} for SQS and Lambda, and nothing for pollers."
    return f"{total} with SQS and Lambda, of which pollers are {rounded_money(cost.pollers)}."


def margin_words(margin: Margin) -> str:
    traffic, duration = (
        f"{'at least ' * (factor >= HIGHEST)}{factor:g} times" for factor in (one or 1 for _, one in margin)
    )
    return (
        f"It likely still meets the SLO with {traffic} the traffic, or with a function that takes {duration} as long."
    )


def age_words(age_s: float, name: str) -> str:
    """A phrase such as "a p99 age of 3 s", to follow the word "with"."""
    return f"a {name} age of {span(age_s)}" if math.isfinite(age_s) else "too many messages that are never processed"


def batching_words(setting: Setting) -> str:
    return f"batch {setting.batch:,}, {_window_words(setting)}"


def _window_words(setting: Setting) -> str:
    return f"{setting.batch_window_s} s window" if setting.batch_window_s else "no window"


def short_name(option: Option, beside: MappingSetting | None = None) -> str:
    """A setting's name for a table. It gives the batch size and the window where they differ from those of `beside`."""
    parts = [f"minimum {option.min_pollers}" if option.min_pollers else "default mode"]
    if beside and option.batch != beside.batch:
        parts.append(f"batch {option.batch:,}")
    if beside and option.batch_window_s != beside.batch_window_s:
        parts.append(_window_words(option))
    return ", ".join(parts)


def facts(sizing: Sizing) -> Iterator[str]:
    """The rule by which a setting passes, and what the peak needs."""
    if sizing.slo:
        unknown = f"for delivery in any order, and for Lambda taking {CAUTIOUS_LAG_S:g} s to start scaling"
        allows = f" and, unless you measured or assumed otherwise, {unknown}"
        if sizing.batching.calibration:
            allows = ", and takes the worse end of each figure that was calibrated"
        yield f"A setting must meet the SLO by the cautious estimate of its age. That allows for bad luck{allows}."
    if (cheaper := sizing.oldest_first) and cheaper is not sizing.recommended:
        yield f"By the likely age alone, {setting_words(cheaper)} would do."
    needs = f"{plural(sizing.pollers_at_peak, 'poller')} and {plural(sizing.concurrency_at_peak, 'invocation')} at once"
    delivers = f"One poller delivers {bare(sizing.eps_per_poller)} messages a second"
    yield f"{delivers}, so the peak needs {needs}." if sizing.peak_eps else f"{delivers}."
    if sizing.cap and not sizing.capped_by_reservation:
        yield from _cap(sizing.cap)


def _cap(cap: Cap) -> Iterator[str]:
    default = f"set MaximumConcurrency {cap.max_concurrency:,}" if cap.max_concurrency else "nothing needs setting"
    provisioned = f"provisioned mode needs a cap of at least {limits.MIN_POLLERS * limits.POLLER_CONCURRENCY}"
    if cap.max_pollers:
        provisioned = f"in provisioned mode, keep MaximumPollers within {cap.max_pollers:,}"
    yield f"The cap is {cap.concurrency:,} concurrent invocations. In default mode, {default}; {provisioned}."
    if cap.drain_s is None:
        yield "The baseline alone is more than that can carry, so the backlog never drains and messages expire."
    else:
        verdict = "longer than the queue keeps messages: some would be lost"
        if not cap.outlives_retention:
            verdict = "and no message expires"
        adds = f"the cap adds {span(cap.added_wait_s)} to the longest wait. The" if cap.added_wait_s else "the"
        yield f"In default mode {adds} backlog lasts {span(cap.drain_s)}, {verdict}."


def statistic(scenario: Scenario) -> str:
    return scenario.slo.statistic if scenario.slo else "max"


def remedy_words(scenario: Scenario, remedy: Remedy) -> str:
    value, option = int(remedy.value), remedy.mapping
    quota = f"raise the account's concurrency quota to {remedy.quota or 0:,}"
    also = f", and {quota}" if remedy.quota else ""
    unmeasured = " (judged by the documented limits, as that workload was not measured)" if remedy.unmeasured else ""
    enough = f"then {Setting.of(option).mode} mode is enough" if option else ""
    then = f"{unmeasured}{also}: {enough}."
    match remedy.change:
        case RemedyKind.DEFAULT_MODE_LIMIT:
            return f"Have AWS Support raise the limit of {limits.DEFAULT_MODE_CEILING:,} to {value:,}{then}"
        case RemedyKind.BATCH:
            if scenario.consumer.workload.per_message.high:
                return f"Use a batch of {value}{then}"
            return f"Use a larger batch of {value}, if the function takes no longer for it{then}"
        case RemedyKind.NO_WINDOW:
            smaller = f", with a batch of {value}" if value < scenario.consumer.mapping.batch else ""
            return f"Set the batching window to 0{smaller}{then}"
        case RemedyKind.NO_FAILURES:
            blocks = ", and so does the rest of its FIFO group" if scenario.consumer.workload.fifo else ""
            waits = f"as a failed message waits {span(scenario.consumer.visibility_timeout_s)} for its retry{blocks}"
            return f"Handle failures inside the function, {waits}{then}"
        case RemedyKind.POINTER:
            return f"Put the {format_size(value)} payload in S3 and send a pointer to it{then}"
        case RemedyKind.GROUPS:
            return f"Spread the messages over {value:,} groups{then}"
        case RemedyKind.EVEN_GROUPS:
            return f"Split the hot groups, so that every group carries as much as another{then}"
        case RemedyKind.CAP:
            assert option
            raised = f"Raise the cap from {scenario.cap:,} to {value:,} invocations at once, the least that will do"
            return f"{raised} ({_way_to_cap(scenario.database, value)}){also}: then use {setting_words(option)}."
        case RemedyKind.QUOTA:
            return f"{quota.capitalize()}: {enough}."
        case RemedyKind.FASTER_FUNCTION:
            return f"{_shorten(scenario.consumer)}."
        case RemedyKind.QUEUES:
            return (
                f"Split the traffic over {value:,} queues, each with a minimum of {limits.MIN_POLLERS_LIMIT} pollers"
                f"{also}: then none has to scale up."
            )
        case RemedyKind.SLO:
            assert option
            best = f"{span(remedy.value)}, under {setting_words(option)}"
            return f"Relax the SLO: the best {statistic(scenario)} age of any setting is {best}."
        case RemedyKind.RETENTION:
            return f"Raise the queue's retention to {span(remedy.value)}: the backlog drains within that."
        case RemedyKind.SEVERAL:
            return "No one change is enough: combine a faster function, a larger batch, higher limits and more queues."
    assert_never(remedy.change)


def _shorten(consumer: Consumer) -> str:
    workload = consumer.workload
    parts = {
        "the function": True,
        "its cold start": workload.init,
        "the queue's delay": workload.delay,
        "the batching window": consumer.mapping.batch_window_s,
        "the visibility timeout, after which a failure is retried": workload.errors or workload.record_failures,
    }
    return "Shorten " + " or ".join(part for part, counts in parts.items() if counts)


def _way_to_cap(database: Database | None, cap: int) -> str:
    if database is None:
        return f"--cap {cap}"
    used = cap * database.per_invocation
    more = f"--db-connections {math.ceil(round(used / (1 - database.headroom), 6))}"
    headroom = math.floor(round(100 * (1 - used / database.connections), 6))
    if headroom < 0:
        return f"{more}, or a connection pool"
    return f"--headroom {f'{headroom}%' if headroom else 0}, or {more}"
