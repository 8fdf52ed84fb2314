"""An audit in sentences."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import get_args

from analysis.audit.result import Audit, MappingAudit, Status
from analysis.audit.wording.incidents import CAUSES, moment, prevention_words
from analysis.audit.wording.notes import notes_of
from analysis.reports import calibration as calibrated
from analysis.reports.wording import Tone, bare, dollars, figure, listed, money, plural, rounded_money, span
from analysis.result import Summary
from analysis.sizing.wording.terms import assumptions, setting_words
from experiment.calibration import Calibration
from experiment.cost import Usage, cost_of
from experiment.store.folder import Evidence

STATUSES: dict[Status, tuple[str, Tone]] = {
    "at_risk": ("at risk", "bad"),
    "wasteful": ("wasteful", "doubt"),
    "unknown": ("unknown", "plain"),
    "ok": ("ok", "good"),
}
_SOURCES = {"option": "from --slo", "alarm": "from the queue's age alarm", "assumed": "assumed; --slo sets another"}
_UNSEEN = "SQS reports the oldest message's age once a minute, so a backlog of under two minutes can pass unseen."


def described(
    mappings: list[MappingAudit],
    evidence: Evidence,
    region: str,
    period: tuple[datetime, datetime],
    metrics_read: int,
    alarms_error: str | None,
    assumed: Mapping[str, float],
    calibration: Calibration | None,
) -> Audit:
    mappings = sorted(mappings, key=_urgency)
    for mapping in mappings:
        mapping.notes = notes_of(mapping)
    confidence = ["The incidents come from CloudWatch's metrics."] if any(one.incidents for one in mappings) else []
    if any(one.recommended not in (None, one.setting) for one in mappings):
        confidence.append("Costs and recommendations come from a simulation, at us-east-1 prices.")
    confidence += [_UNSEEN] * any(one.status in ("ok", "wasteful") for one in mappings)
    confidence += [assumptions(assumed)] if assumed else []
    confidence += [f"In the simulation, {calibrated.source(calibration)}."] if calibration else []
    warnings = calibrated.doubts(calibration)
    if alarms_error:
        warnings.append(f"The queues' alarms could not be read, so each limit is assumed. {alarms_error}")
    elif any(one.slo_source == "assumed" and one.status != "unknown" for one in mappings):
        warnings.append("Where a queue has no alarm on its age, a limit of about a minute is assumed. Give your --slo.")
    points = {"Confidence": " ".join(confidence)} if confidence else {}
    if written := sum(bool(one.plan) for one in mappings):
        points["Plans"] = f"{plural(written, 'plan')} written, which `pollerbench check` can judge."
    return Audit(
        evidence=evidence,
        region=region,
        start=period[0],
        end=period[1],
        headline=_headline(mappings, region),
        mappings=mappings,
        notes=[*confidence, *warnings, *([points["Plans"]] if written else []), *_bill(metrics_read)],
        summary=Summary(points=points, warnings=warnings),
    )


def _urgency(mapping: MappingAudit) -> tuple[int, float, float, str]:
    overrun = max((one.max_age_s / (mapping.age_limit_s or 1) for one in mapping.incidents), default=0)
    return get_args(Status).index(mapping.status), -overrun, -(mapping.saving_usd_month or 0), mapping.uuid


def _headline(mappings: list[MappingAudit], region: str) -> str:
    if not mappings:
        return f"There is no SQS mapping in {region}."
    of = {status: [one for one in mappings if one.status == status] for status in STATUSES}
    saving = rounded_money(sum(one.saving_usd_month or 0 for one in of["wasteful"]))
    risk = "fell behind" if all(one.incidents for one in of["at_risk"]) else "fell behind or may do so"
    words = (risk, f"could cost {saving} a month less", "could not be judged", "kept up and can stay")
    parts = (f"{len(those):,} {text}" for those, text in zip(of.values(), words, strict=True) if those)
    return f"Of {plural(len(mappings), 'mapping')}, {listed(parts)}."


def _bill(metrics_read: int) -> Iterator[str]:
    if metrics_read:
        bill = dollars(float(cost_of(Usage(metric_reads=metrics_read)).metrics))
        yield f"Nothing in AWS changed. CloudWatch bills about {bill} for the {plural(metrics_read, 'metric')} read."


def scope(audit: Audit) -> str:
    return f"{audit.region}, from {moment(audit.start)} to {moment(audit.end)} UTC"


def title(mapping: MappingAudit) -> str:
    return f"{mapping.queue} to {mapping.function} ({mapping.uuid})" if mapping.queue else mapping.uuid[:80]


def in_short(mapping: MappingAudit) -> str:
    """A mapping's worst incident, what to change, and the notes that bear on that. Empty if there is none of those."""
    sentences, name = [], mapping.queue or mapping.uuid[:80]
    if worst := max(mapping.incidents, key=lambda one: one.max_age_s, default=None):
        times = f"{len(mapping.incidents):,} times, worst " if mapping.incidents[1:] else ""
        why = "and" if worst.cause == "unknown" else "because"
        sentences += [
            f"It fell behind {times}on {moment(worst.start)} UTC, {why} {CAUSES[worst.cause]}. The oldest message"
            f" reached {span(worst.max_age_s)} (limit: {span(mapping.age_limit_s or 0)}).",
            *(prevention_words(worst.replay) if worst.replay and worst.replay.reproduced else ()),
        ]
    elif mapping.status == "wasteful" and mapping.recommended:
        sentences.append(f"It kept up, and so would {setting_words(mapping.recommended)}.")
    if reserved := mapping.recommended_reserved_concurrency:
        sentences.append(f"The recommended setting needs a reserved concurrency of {reserved:,} on the function.")
    sentences += notes_of(mapping, in_short=True)
    return f"{name}: {' '.join(sentences)}" if sentences else ""


def findings(mapping: MappingAudit) -> Iterator[str]:
    """A mapping's figures in sentences, apart from its incidents and its notes."""
    if mapping.slo_source and mapping.max_age_s is not None:
        delay = f" after the queue's delay of {span(mapping.delay_s)}" if mapping.delay_s else ""
        counted = f", which {'includes' if mapping.slo_source == 'option' else 'leaves out'} the delay" if delay else ""
        reached = f"The oldest message reached {span(mapping.max_age_s)}{delay}."
        yield f"{reached} The limit is {mapping.slo} ({_SOURCES[mapping.slo_source]}){counted}."
    if cost := mapping.usd_month:
        then = mapping.recommended_usd_month if mapping.recommended != mapping.setting else None
        changed = f" With the recommended setting it costs about {money(then.likely)}." if then else ""
        yield f"It costs about {money(cost.likely)} a month, of which pollers are {money(cost.pollers)}.{changed}"
    if mapping.slowdown:
        yield f'The function takes longer at a higher concurrency. In a plan, that is slowdown = "{mapping.slowdown}".'
    if reserved := mapping.recommended_reserved_concurrency:
        yield (
            f"With the recommended setting, give the function a reserved concurrency of {reserved:,}, so that it cannot"
            " take all of the account's."
        )
    if eps := mapping.eps_per_poller:
        guide = ""
        if eps.formula and eps.example:
            guide = f" AWS's formula gives {bare(eps.formula)}, and its example {bare(eps.example)}."
        yield (
            f"One poller delivered {figure(eps.value)} events a second (95% interval {figure(eps.low)} to"
            f" {figure(eps.high)}), over {plural(eps.minutes, 'minute')} with a backlog.{guide}"
        )


def seen_words(mapping: MappingAudit) -> str:
    """For `size --mapping`: what production showed, where that settles the verdict on today's setting."""
    if not mapping.incidents and mapping.status == "at_risk":
        return notes_of(mapping)[0]
    if not mapping.incidents:
        return f"In this period it kept up in production: SQS reported no age above {span(mapping.max_age_s or 0)}."
    worst = max(mapping.incidents, key=lambda one: one.max_age_s)
    age, replay = span(worst.max_age_s + (mapping.delay_s or 0)), worst.replay
    found = f"In production the oldest message reached {age} at {moment(worst.start)} UTC: {CAUSES[worst.cause]}."
    if mapping.recommended and replay and replay.prevented_by:
        return f"{found} In a replay, {setting_words(mapping.recommended)} prevents that."
    why = "No setting prevents that in a replay" if replay and replay.reproduced else "No replay reproduces that"
    return (
        f"{found} {why}; `pollerbench audit {mapping.uuid}` says more. To size for another period, give --from or --to."
    )


def why_unjudged(mapping: MappingAudit) -> str:
    return " ".join(["`audit` gives this period no verdict.", *notes_of(mapping)[:1]])
