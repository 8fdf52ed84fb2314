"""The validity checks. Each is a rule over an attempt's facts, with its sentences: the evidence, then the next step.

`CHECKS`, at the end, lists them all. docs/method-trials.md gives the reasoning.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.capacity.figures import MAX_MARGIN, CapacityFacts, NoFigure
from analysis.observations.facts import Facts, Validity
from analysis.observations.wording import conduct
from analysis.observations.work import errors_of, relayed_of
from analysis.reports.wording import bare, plural
from analysis.result import ValidityCheck
from analysis.spike.figures import SpikeFacts
from analysis.spike.shortened import ShortenedFacts
from analysis.validity import completeness
from experiment.plan.own_function import TAG_KEY
from experiment.problem import Code, Problem

MAX_UNPLANNED_SHARE = 0.1  # unplanned errors allowed, as a share of the planned ones
MAX_UNREACHED_SHARE = 0.001  # of a relay's calls: Invoke fails now and then, even for an event source mapping
# No load is exact. Jitter within both of these is normal, so a result that close to the SLO's limit is only doubted.
JITTER_S = 0.1
JITTER_SHARE = 0.1  # of the SLO's limit
# An error beyond both of these, for over 1% of the messages, leaves the figures meaningless.
MAX_ERROR_S = 1
MAX_ERROR_SHARE = 0.1  # of the p99 age


@dataclass(frozen=True)
class RuleResult:
    passed: bool | None
    detail: str
    code: Code | None = None
    if_invalid: "RuleResult | None" = None  # replaces this result if an earlier check has failed


ValidityRule = Callable[[Any], RuleResult | list[RuleResult]]  # an empty list, where the check does not apply

SKIPPED = RuleResult(None, "The trial did not get far enough.")


def passed(detail: str) -> RuleResult:
    return RuleResult(True, detail)


def failed(code: Code, detail: str) -> RuleResult:
    """A failed check, which makes the trial invalid."""
    return RuleResult(False, detail, code)


def doubted(code: Code, detail: str) -> RuleResult:
    """The figures stand, but something that should confirm them is missing."""
    return RuleResult(None, detail, code)


def check(facts: Facts) -> Validity:
    validity = Validity()
    # The common checks would blame AWS for what a damaged file has lost.
    common = {"Files": _damaged_files} if facts.seen.damaged else CHECKS[Facts]
    for name, rule in (common | CHECKS[type(facts)]).items():
        found = rule(facts)
        for outcome in found if isinstance(found, list) else [found]:
            if validity.problems and outcome.if_invalid:
                outcome = outcome.if_invalid
            problem = outcome.code and Problem(outcome.code, outcome.detail)
            detail = problem.message if problem else outcome.detail
            validity.checks.append(ValidityCheck(name=name, passed=outcome.passed, detail=detail))
            if problem:
                (validity.problems if outcome.passed is False else validity.doubts).append(problem)
    return validity


def _damaged_files(facts: Facts) -> RuleResult:
    files = ", ".join(f"trials/{facts.seen.record.id}/{name}" for name in facts.seen.damaged)
    return failed(
        Code.DATA_DAMAGED, f"The run folder is damaged in {files}. Restore it from a copy, or run the trial again."
    )


def _finished(facts: Facts) -> RuleResult:
    failure = facts.seen.record.failure
    return failed(failure.code, failure.message) if failure else passed("Nothing was recorded as cutting it short.")


def _settings(facts: Facts) -> RuleResult:
    def shown(value: object) -> object:
        return "absent" if value is None else value

    asked, found = facts.seen.record.asked, facts.seen.record.read_back
    if facts.unapplied is None:
        return SKIPPED
    if not facts.unapplied:
        return passed(f"All {len(asked)} were read back as asked.")
    differences = "; ".join(f"{name} is {shown(found.get(name))}, not {shown(asked[name])}" for name in facts.unapplied)
    return failed(
        Code.SETTINGS_NOT_APPLIED,
        f"AWS did not apply these settings: {differences}. Check that this Region or endpoint supports them, and"
        " that nothing else in the account changes new resources.",
    )


def _sending(facts: Facts) -> RuleResult | list[RuleResult]:
    if facts.sending_problems:
        return [failed(problem.code, problem.message) for problem in facts.sending_problems]
    sending = facts.seen.record.sending
    return passed(f"SQS acknowledged {sending.sent:,} of {sending.planned:,} messages.") if sending else SKIPPED


def _throttles(facts: Facts) -> RuleResult:
    """A throttle, like an error, counts as soon as it is seen. The check passes only once the metrics are in."""
    trial, guard, throttles = facts.trial, facts.seen.record.guard_concurrency, facts.seen.total("Throttles")
    if not throttles:
        what = "no invocation of the relay" if trial.own_function else "nothing"
        return passed(f"Lambda throttled {what}.") if _metrics_are_in(facts) else SKIPPED
    if trial.may_throttle:
        return passed(f"Lambda throttled {throttles:,}, which is expected under reserved_concurrency.")
    if trial.reserved_concurrency:
        cause = f"The trial's reserved_concurrency of {trial.reserved_concurrency:,} holds it back: remove or raise it."
    elif guard:
        cause = (
            f"pollerbench held the function to {plural(guard, 'concurrent invocation')} to protect the account: allow"
            " more with --max-share."
        )
    else:
        cause = "The account had too little concurrency free: run when other functions are quiet, or raise its quota."
    return failed(
        Code.THROTTLED,
        f"Lambda throttled {plural(throttles, 'invocation')}, so the pollers did not set the pace. {cause}",
    )


def _errors(facts: Facts) -> RuleResult:
    """Planned failures log themselves. A few unplanned ones among many planned do not change the workload."""
    planned, others = facts.seen.planned_errors, facts.seen.unplanned_errors
    if facts.trial.own_function:
        return _relay_errors(facts)
    if others > MAX_UNPLANNED_SHARE * planned:
        beyond = f", besides the {planned:,} that the workload declares" if planned else ""
        return failed(
            Code.FUNCTION_ERRORS,
            f"{others:,} of the function's invocations failed{beyond}, and errors make a mapping slow down. If they"
            " timed out or ran out of memory, raise timeout or memory; then run the trial again.",
        )
    if not _metrics_are_in(facts):
        return SKIPPED
    if not planned:
        return passed("No invocation failed.")
    more = f", and {others:,} more" if others else ""
    return passed(f"{plural(planned, 'invocation')} failed as the workload declares{more}.")


def _relay_errors(facts: Facts) -> RuleResult:
    """Failures of the user's function are findings, unless they set a capacity trial's pace. The relay's never are."""
    trial, seen, relayed = facts.trial, facts.seen, relayed_of(facts.seen)
    if denied := errors_of(seen, "denied"):
        return failed(
            Code.FUNCTION_ERRORS,
            f"The relay was denied {plural(denied, 'invocation')} of {trial.function}. Check that it still has the tag"
            f" {TAG_KEY}, and that no permissions boundary or service control policy denies lambda:InvokeFunction.",
        )
    if (lost := errors_of(seen, "unreached") + seen.unplanned_errors) > MAX_UNREACHED_SHARE * seen.invocations.height:
        return failed(
            Code.FUNCTION_ERRORS,
            f"The relay failed {plural(lost, 'time')} without an answer from {trial.function}. Check that"
            " `aws lambda invoke` can invoke it, and run the trial again.",
        )
    if not trial.paced and (relayed.throttles or (seen.returned.any() and (trial.fifo or not trial.partial_batch))):
        return failed(
            Code.THROTTLED if relayed.throttles else Code.FUNCTION_ERRORS,
            f"The function set the pace, not the pollers: try it in a spike trial. It {conduct(relayed)}",
        )
    return passed(f"{trial.function} {conduct(relayed)}") if _metrics_are_in(facts) else SKIPPED


def _metrics_are_in(facts: Facts) -> bool:
    return facts.complete and not completeness.missing_metrics(facts.seen)


def _metrics(facts: Facts) -> RuleResult | list[RuleResult]:
    if not facts.complete:
        return []
    if missing := completeness.missing_metrics(facts.seen):
        advice = "Check that Lambda's metrics reach CloudWatch in this Region, and run the trial again."
        return failed(missing.code, f"{missing.message} {advice}")
    return passed("Invocations has caught up with the logs.")


def _logs(facts: Facts) -> RuleResult:
    seen, again = facts.seen, "Run the plan again."
    if not seen.was_loaded:
        not_run = failed(Code.NOT_RUN, f"The run ended before this trial's load began. {again}")
        return replace(not_run, if_invalid=SKIPPED)
    if not facts.complete:
        # The finding names no path: it is shared, and its folder may have moved.
        step = "Finish it with `pollerbench resume RUN`, where RUN is the run's folder." if facts.resumable else again
        late = completeness.outstanding(seen) if seen.invocations.height else None
        then = f"{late.message} {step}" if late else step
        return failed(Code.NOT_COLLECTED, f"The run ended before this trial's logs and metrics were all in. {then}")
    if lost := completeness.lost_logs(seen):
        return failed(lost.code, f"{lost.message} Lost lines would distort the figures, so run the trial again.")
    return passed(f"{plural(seen.invocations.height, 'line')}, and none is missing.")


def _backlog(facts: CapacityFacts) -> RuleResult:
    if facts.no_figure in (NoFigure.LOAD_CUT_SHORT, NoFigure.NEVER_INVOKED):
        return SKIPPED
    if facts.no_figure is NoFigure.RAN_DRY:
        return failed(
            Code.QUEUE_DRY,
            f"The queue ran dry: its backlog stayed deep for {facts.stretch.seconds:.1f} s after the warm-up, and a"
            f" figure needs {facts.min_deep_s:.1f} s. Either it was refilled too slowly, so run with --in-region"
            " or with fewer pollers; or a poller is over six times as fast as predicted, so measure it with a spike.",
        )
    return passed(f"The backlog kept every poller busy for {facts.stretch.seconds:.1f} s after the warm-up.")


def _plateau(facts: CapacityFacts) -> RuleResult:
    step = "Give the trial a longer window, and run it again."
    match facts.no_figure:
        case None:
            return passed(f"No drift over the {facts.plateau.seconds:.1f} s measured.")
        case NoFigure.LOAD_CUT_SHORT | NoFigure.RAN_DRY:
            return SKIPPED
        case NoFigure.NEVER_INVOKED:
            evidence = "The function was never invoked."
            step = "Check the mapping's last processing result, and run the trial again."
        case NoFigure.FELL_SILENT:
            evidence = (
                f"Deliveries stopped {facts.stretch.silent_s:.0f} s before the trial's end, although messages were"
                " waiting."
            )
            step = "Check that nothing else in the account disables or changes the mapping, and run the trial again."
        case NoFigure.TOO_SHORT:
            evidence = (
                f"Deliveries went on for {facts.stretch.seconds:.1f} s after the warm-up, and a figure needs"
                f" {facts.min_delivering_s:.1f} s."
            )
        case NoFigure.DRIFTED:
            drift, seconds = facts.plateau.drift or 0, facts.plateau.seconds
            change = f"{'rose' if drift > 0 else 'fell'} by {abs(drift):.0%} of its peak"
            evidence = f"The rate never settled: it {change} over the last {seconds:.0f} s."
        case NoFigure.NONE_DELIVERED:
            evidence = (
                f"Nothing was delivered in the last {facts.plateau.seconds:.0f} s, although messages were waiting."
            )
        case NoFigure.UNSTEADY:
            evidence = (
                f"The rate was too unsteady to size from: its 95% interval reaches {facts.plateau.margin:.0%} each way,"
                f" and a figure needs {MAX_MARGIN:.0%} or less."
            )
    return failed(Code.NO_PLATEAU, f"{evidence} {step}")


def _capacity_pollers(facts: CapacityFacts) -> RuleResult:
    if not facts.load_ran:
        return SKIPPED
    counted, asked = facts.pollers, facts.trial.poller_range
    if counted == asked and facts.may_have_lost_pollers:
        return failed(
            Code.POLLERS_UNCONFIRMED,
            "The rate of deliveries fell after the start, as it would if pollers had stopped. ProvisionedPollers"
            " cannot rule that out: it gives each minute's highest count, and no minute began during the measurement."
            ' Run the trial again with window = "2m".',
        )
    if counted:
        return _right_count(counted) if counted == asked else _wrong_count(counted, asked)
    implied, absent = facts.implied_pollers, "ProvisionedPollers has no data for the minutes measured"
    if implied.as_asked:
        outcome = doubted(
            Code.POLLERS_UNCONFIRMED,
            f"{absent}, so the mapping's own setting gives the number of pollers, and the invocations agree with it.",
        )
    else:
        outcome = failed(
            Code.POLLERS_UNCONFIRMED,
            f"{absent}, and the invocations do not fit the {facts.trial.pollers:,} pollers that were set: up to"
            f" {implied.peak_concurrency:,} ran at once, doing the work of {implied.needed:,.1f} pollers at AWS's"
            " documented limits. Either the number of pollers or their limits differ, and the data cannot tell which."
            " Run the trial again, for longer; if the metric still never comes, take the mapping's UUID in run.json to"
            " AWS Support.",
        )
    return replace(outcome, if_invalid=SKIPPED)  # the invocations of an invalid trial show nothing of its pollers


def _spike_pollers(facts: SpikeFacts) -> RuleResult | list[RuleResult]:
    """A spike tests the pollers that are ready before it starts, so a count reached only under load is not enough."""
    if (asked := facts.trial.poller_range) is None:
        return []
    if not facts.load_ran:
        return SKIPPED
    counted, (min_pollers, max_pollers) = facts.pollers, asked
    if counted is None:
        evidence = "has no data for the minutes of the spike"
    elif counted[1] > max_pollers or (counted[0] < min_pollers and facts.short_of_pollers(min_pollers)):
        return _wrong_count(counted, asked)
    elif counted[0] < min_pollers:
        evidence = f"was as low as {counted[0]:,} while pollers may have been idle, which AWS may not count"
    elif facts.seen.record.minimum_unseen and facts.pollers_before_sending < min_pollers:
        evidence = "did not show the minimum before the spike began"
    else:
        return _right_count(counted)
    doubt = doubted(
        Code.POLLERS_UNCONFIRMED, f"ProvisionedPollers {evidence}, so the pollers are known only from their settings."
    )
    if facts.slo_met is False and not _slo_undecided(facts):  # too few pollers can explain a miss, but not a pass
        missed = f"The SLO was missed, but perhaps on fewer pollers than the plan asks for. {doubt.detail}"
        return replace(failed(Code.POLLERS_UNCONFIRMED, missed), if_invalid=doubt)
    return doubt


def _right_count(counted: tuple[int, int]) -> RuleResult:
    return passed(f"ProvisionedPollers was {_count_range(*counted)}.")


def _wrong_count(counted: tuple[int, int], asked: tuple[int, int]) -> RuleResult:
    return failed(
        Code.POLLER_COUNT,
        f"ProvisionedPollers was {_count_range(*counted)} during the measurement, and the plan asks for"
        f" {_count_range(*asked)}. Run the trial again; if the count still differs, take the mapping's UUID in run.json"
        " to AWS Support.",
    )


def _count_range(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _arrival(facts: SpikeFacts) -> RuleResult:
    """A badly distorted load counts as soon as it is seen. Smaller errors count only if the load ran to its end."""
    error, slo = facts.load_error, facts.trial.slo
    if error is None:
        return SKIPPED
    error_s = error.age_error_s.p99
    distorted = error_s > MAX_ERROR_S and error_s > MAX_ERROR_SHARE * float(np.quantile(facts.ages, 0.99))
    if not (facts.load_ran or distorted):
        return SKIPPED
    late = error.lateness_s
    found = f"Messages reached SQS up to {bare(late.max)} s behind the profile (99% within {bare(late.p99)} s)"
    if error.sent_twice:
        found += f", and lost replies added {plural(error.sent_twice, 'duplicate')}"
    off = f"{found}, so ages may be off by {bare(error_s)} s"
    step = "Run it again over a steadier or faster link, best with --in-region."

    if slo is None or not facts.load_ran:
        return failed(Code.LOAD_DISTORTED, f"{off}. {step}") if distorted else passed(f"{found}.")
    low, high = error.slo_age_range_s
    planned = f"Under the planned load, {slo.statistic} {_age_range(low, high)}"
    if _slo_undecided(facts):
        return failed(Code.LOAD_DISTORTED, f"{found}. {planned}, so {slo} cannot be judged. {step}")
    if low < slo.seconds <= high:
        return doubted(
            Code.LOAD_DISTORTED,
            f"{found}. {planned}, which is too near the limit of {slo} for this link's jitter: another run may have"
            " the other outcome. Choose a setting with more room.",
        )
    if distorted:
        return doubted(Code.LOAD_DISTORTED, f"{off}. {planned}, so the outcome for {slo} stands.")
    return passed(f"{found}. {planned}.")


def _slo_undecided(facts: SpikeFacts) -> bool:
    """Whether the planned load might have had the other outcome."""
    error, slo = facts.load_error, facts.trial.slo
    if error is None or slo is None:
        return False
    low, high = error.slo_age_range_s
    return low < slo.seconds <= high and error.age_error_s.max > min(JITTER_S, JITTER_SHARE * slo.seconds)


def _certainty(facts: ShortenedFacts) -> RuleResult:
    sent = (
        f"{bare(facts.trial.load.duration)} s of the profile's {bare(facts.early_stop.trial.load.duration)} s were sent"
    )
    if not facts.load_ran:
        return SKIPPED
    if facts.undecided:
        cause = "If the budget stopped it, raise --max-cost; if not, a backlog came back at the end, so run it again."
        return failed(Code.UNDECIDED, f"Only {sent}, which does not settle the outcome. {cause}")
    if facts.calm_s is None:
        return passed(f"{sent}, and more messages were late than the SLO allows for the whole profile.")
    first, last = facts.calm_s
    return passed(f"{sent}. The unsent messages are assumed to fare like those of seconds {first:,} to {last:,}.")


def _age_range(low: float, high: float) -> str:
    if low == math.inf:
        return "would also fall on a message never processed"
    return f"could be {bare(low)} s or more" if high == math.inf else f"could be from {bare(low)} to {bare(high)} s"


# Every trial's checks, then each kind's. Causes come before effects, so that the first problem is the one to act on.
CHECKS: dict[type, dict[str, ValidityRule]] = {
    Facts: {
        "Finished": _finished,
        "Settings": _settings,
        "Sending": _sending,
        "Throttles": _throttles,
        "Errors": _errors,
        "Metrics": _metrics,
        "Logs": _logs,
    },
    CapacityFacts: {"Backlog": _backlog, "Plateau": _plateau, "Pollers": _capacity_pollers},
    SpikeFacts: {"Pollers": _spike_pollers, "Arrival": _arrival},
}
CHECKS[ShortenedFacts] = CHECKS[SpikeFacts] | {"Certainty": _certainty}
