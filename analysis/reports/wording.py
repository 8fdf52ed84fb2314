"""How findings, sizings and reports spell evidence, figures, lists and outcomes."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from analysis.result import Ending, MeasuredWork, Result, TrialResult
from experiment.errors import Exit
from experiment.plan.distribution import Distribution
from experiment.plan.trial import Trial
from experiment.plan.units import KB, format_share
from experiment.plan.workload import Workload

Tone = Literal["good", "bad", "doubt", "plain"]

NO_VALUE = "-"  # in a cell that has none
MAX_NAMED = 4

# A label and what it means, for each kind of evidence.
EVIDENCE = {
    "emulated": ("emulated", "these figures come from a local emulator, and say nothing about AWS"),
    "aws": ("measured on AWS", "every endpoint was AWS's own"),
    "documented": ("documented", "this simulates AWS's documented limits; nothing was measured"),
}

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "formula": ("Verdict: follows the formula", "good"),
    "example": ("Verdict: follows the example", "doubt"),
    "neither": ("Verdict: follows neither", "doubt"),
    "inconclusive": ("Verdict: inconclusive", "doubt"),
}

_ENDINGS: dict[Ending, tuple[str, Tone]] = {
    "proved": ("Setting proved", "good"),
    "none_passes": ("No setting passes", "bad"),
    "budget": ("Not proved: out of budget", "doubt"),
    "invalid": ("Not proved: invalid trials", "bad"),
    "cut_off": ("Not proved: cut off", "doubt"),
}

# Controls, which steer a terminal or break XML; the marks that reverse text; and XML's two non-characters.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def evidence_line(evidence: str) -> str:
    return "{}: {}.".format(*EVIDENCE[evidence])


def sourced(finding: str, evidence: str) -> str:
    """A run's headline, which begins with where the run took place."""
    return f"{'Emulated, not measured on AWS' if evidence == 'emulated' else 'Measured on AWS'}: {finding}."


def figure(value: float | None) -> str:
    """At least three significant digits, and never an exponent."""
    if value is None:
        return NO_VALUE
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(value) * 1.0005))  # 9.996 is shown as 10.0
    return f"{value:,.{max(int(magnitude < 3), 2 - magnitude)}f}"


def bare(value: float) -> str:
    """A figure without trailing zeros, which would claim a precision that a calculated figure does not have."""
    return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", figure(value))


def count(value: float | None) -> str:
    return NO_VALUE if value is None else f"{value:,.0f}"


def seconds(value: float | None) -> str:
    return NO_VALUE if value is None else f"{figure(value)} s"


def percent(change: float) -> str:
    return f"{change:+z,.1%}"


def dollars(value: float) -> str:
    """A cost with enough digits that a trial of a fraction of a cent does not read as free."""
    if 0 < value < 0.0001:
        return "<$0.0001"
    return f"${value:,.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(value: float, noun: str) -> str:
    """Like `plural`, for a number that need not be whole."""
    return plural(1, noun) if bare(value) == "1" else f"{bare(value)} {noun}s"


def listed(items: Iterable[str], max_named: int | None = MAX_NAMED) -> str:
    parts = list(items)
    if max_named and len(parts) > max_named + 1:
        parts[max_named:] = [f"{len(parts) - max_named} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def named(names: Iterable[str]) -> str:
    return listed(f'"{name}"' for name in names)


def mid_sentence(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:].removesuffix('.')}."


def spread(values: Distribution) -> str:
    """Sizes or times as a person would say them: "3 KB", "1 KB to 40 KB" or "180 ms (p99 1.4 s)"."""
    text = re.sub(r"(?<=\d)(?=[A-Za-z])", " ", str(values)).replace("..", " to ")
    first, *others = text.replace("=", " ").split(",")
    return f"{first.removeprefix('p50 ')} ({', '.join(others)})" if others else first


def workload_words(workload: Workload, batch: int, window_s: int = 0, function: str | None = None) -> str:
    """The messages and the function, as labelled facts. `function` is the user's own, if that does the work."""
    times = {"": workload.duration, " for each message": workload.per_message}
    shares = {"records": workload.record_failures, "whole invocations": workload.errors}
    hot, payloads = workload.hot_groups, workload.payloads
    of_function = {
        "Function duration": " plus ".join(f"{spread(time)}{unit}" for unit, time in times.items() if time.high),
        "Slowdown under load": workload.slowdown,
        "Cold start": workload.init and span(workload.init),
        "Failures": listed(f"{format_share(share)} of {what}" for what, share in shares.items() if share),
    }
    facts = {
        "Messages": (f"{plural(payloads.count, 'payload')} of " if payloads else "") + spread(workload.size),
        **({"Function": function} if function else of_function),
        "Batch size": f"{batch:,}",
        "Batching window": window_s and f"{window_s} s",
        "Queue delay": workload.delay and span(workload.delay),
        "FIFO message groups": workload.groups
        and f"{workload.groups:,}" + (f", of which {hot.count:,} carry {format_share(hot.share)}" if hot else ""),
    }
    return " ".join(f"{label}: {value}." for label, value in facts.items() if value)


def work(trial: Trial) -> str:
    function = str(trial.function) if trial.own_function else None
    return workload_words(trial, trial.batch, trial.batch_window_s, function)


def measured_work(found: MeasuredWork) -> str:
    """What the function was measured to do, to set beside what `work` says was asked of it."""
    time, size = found.duration_s, found.size_bytes
    parts = [f"Invocations took {bare(time.p50)} s at p50 and {bare(time.p99)} s at p99"]
    if size:
        parts.append(f"bodies were {bare(size.p50 / KB)} KB at p50 and {bare(size.p99 / KB)} KB at p99")
    shares = {"records": found.record_failures, "whole invocations": found.errors}
    if failing := [f"{bare(100 * share)}% of {what}" for what, share in shares.items() if share]:
        parts.append(f"{listed(failing)} failed")
    if found.timeouts:
        parts.append(f"{plural(found.timeouts, 'invocation')} timed out")
    return "; ".join(parts)


def outcome(trial: TrialResult) -> tuple[str, Tone]:
    if not trial.valid:
        return "invalid", "bad"
    if trial.slo_met is not None:
        return graded("met", trial, "good") if trial.slo_met else ("missed", "bad")
    return graded("valid", trial)


def graded(finding: str, trial: TrialResult, tone: Tone = "plain") -> tuple[str, Tone]:
    return (f"{finding}, unconfirmed", "doubt") if trial.grade == "unconfirmed" else (finding, tone)


def doubt_lines(trials: Iterable[TrialResult], where: str = "") -> list[str]:
    """One sentence for each reason why figures are unconfirmed, which names its trials."""
    names: dict[str, dict[str, None]] = {}
    for trial in trials:
        if trial.grade == "unconfirmed":
            for doubt in trial.doubts:
                names.setdefault(doubt.message, {})[trial.name] = None
    return [f"The figures of {named(those)}{where} are unconfirmed. {reason}" for reason, those in names.items()]


def statuses(result: Result) -> list[tuple[str, Tone]]:
    """The run in a few words, the gravest first."""
    if result.search:
        doubted = any(trial.grade == "unconfirmed" for trial in result.trials)
        doubts: list[tuple[str, Tone]] = [("Some figures are unconfirmed", "doubt")] if doubted else []
        return [_ENDINGS[result.search.ending], *doubts]
    found: list[tuple[str, Tone]] = []
    if result.exit == Exit.INVALID:
        invalid = sum(not trial.valid for trial in result.trials)
        found.append((f"{invalid} of {plural(len(result.trials), 'trial')} invalid", "bad"))
    if unconfirmed := sum(trial.grade == "unconfirmed" for trial in result.trials):
        found.append((f"{unconfirmed} of {plural(len(result.trials), 'trial')} unconfirmed", "doubt"))
    for met, word in ((False, "missed"), (True, "met")):
        if number := sum(candidate.slo_met is met for candidate in result.candidates):
            share = f" by {number} of {len(result.candidates)}" if len(result.candidates) > 1 else ""
            found.append((f"SLO {word}{share}", "good" if met else "bad"))
    if result.calibration:
        is_confirmed = result.calibration_confirmed
        found.append(("Calibration confirmed", "good") if is_confirmed else ("Calibration unconfirmed", "doubt"))
    if result.verdict:
        found.append(_VERDICTS[result.verdict])
    return found or [("Every trial is valid", "good")]


def span(value: float) -> str:
    """A time in seconds, minutes, hours or days, whichever reads best."""
    if value == math.inf:
        return "endless"
    for unit, factor in (("days", 86_400), ("h", 3600), ("min", 60)):
        if value >= max(2 * factor, 600):
            return f"{bare(value / factor)} {unit}"
    return f"{bare(value)} s"


def money(usd: float) -> str:
    return f"${usd:,.2f}"


def rounded_money(usd: float) -> str:
    """An estimate in whole dollars, unless it is so small that its cents matter."""
    return f"${usd:,.0f}" if usd >= 10 else money(usd)
