"""A search's answer in words: the setting, what stands behind it, and what to do."""

import math
from collections.abc import Iterator
from typing import Any

from analysis.formula import predict
from analysis.model.throughput import Limit
from analysis.reports.wording import (
    amount,
    as_sentence,
    bare,
    count,
    dollars,
    doubt_lines,
    listed,
    plural,
    sourced,
    span,
)
from analysis.result import Candidate, Fitted, Search, Setting, SpikeResult, Summary
from analysis.search.bracket import MAX_INVALID, MAX_MISS_CHANCE
from analysis.search.outcome import Bound, SearchState
from analysis.search.space import DEFAULT_MODE, minimum_of, spelled
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.wording.terms import cost_words, other_settings, setting_words
from analysis.spike import wording as spike
from experiment import limits
from experiment.plan.units import format_duration
from experiment.store.folder import Evidence

_ORDERS = ((0.25, "close to oldest first"), (0.6, "loosely oldest first"), (math.inf, "far from oldest first"))


def answer(evidence: Evidence, outcome: SearchState) -> dict[str, Any]:
    """The fields of a `Result` that a search gives."""
    bracket, space, fitted = outcome.bracket, outcome.space, outcome.forecast.fitted
    doubts = doubt_lines(one.result for one in outcome.trials)
    summary = Summary(points=dict(_points(evidence, outcome)), warnings=[*_warnings(evidence, outcome), *doubts])
    return {
        "verdict": None,
        "headline": sourced(_headline(outcome), evidence),
        "summary": summary,
        "explanation": [*summary.lines, *_working(outcome)],
        "next_step": _next_step(evidence, outcome),
        "candidates": [
            Candidate(name=space.trial_at(minimum).name, slo=str(space.slo), slo_met=bracket.met(minimum))
            for minimum in sorted({minimum_of(one.trial) for one in outcome.trials})
        ],
        "recommended": None if bracket.winner is None else Setting.of(space.trial_at(bracket.winner).mapping),
        "highest_missed": spelled(bracket.highest_missed),
        "search": Search(ending=outcome.ending, lowest_passed=spelled(bracket.lowest_passed), fitted=fitted),
    }


def slo_age(result: SpikeResult) -> str:
    """The SLO's statistic over the whole profile."""
    if result.slo_age_s is None:
        return "never processed"
    return f"{'at least ' if result.is_lower_bound else ''}{bare(result.slo_age_s)} s"


def _name(minimum: int) -> str:
    return f"MinimumPollers {minimum}" if minimum else "default mode"


def _headline(outcome: SearchState) -> str:
    bracket, slo = outcome.bracket, outcome.space.slo
    if bracket.winner == DEFAULT_MODE:
        return f"default mode meets {slo}, so no poller need be paid for"
    if bracket.winner:
        below = "" if bracket.highest_missed is None else f", and {_name(bracket.highest_missed)} does not"
        return f"{_name(bracket.winner)} meets {slo}{below}"
    if bracket.none_passes:
        surely = " reliably" if outcome.bound == Bound.CHANCE and bracket.least_miss_chance < 1 else ""
        return f"no setting{surely} meets {slo}, because {_bound(outcome)[0]}"
    stopped = {"budget": "the budget ran out", "invalid": "invalid trials ended the search"}
    ends = {"missed": bracket.highest_missed, "passed": bracket.lowest_passed}
    known = [f"{_name(minimum)} {how}" for how, minimum in ends.items() if minimum is not None]
    so_far = f"so far, {listed(known)}" if known else "no trial has passed or missed"
    return f"{stopped.get(outcome.ending, 'the search was cut off')} before a setting was proved for {slo}; {so_far}"


def _points(evidence: Evidence, outcome: SearchState) -> Iterator[tuple[str, str]]:
    bracket, slo = outcome.bracket, outcome.space.slo
    ages, best = [], bracket.lowest_passed
    if best is not None:
        advice, passes = outcome.forecast.advice(best), [one.result for one in outcome.trials_of(best, met=True)]
        label = "Setting" if bracket.winner is not None else "Lowest that passed, not yet proved"
        yield label, as_sentence(f"{setting_words(advice.mapping)}, with {listed(other_settings(advice), None)}")
        ages.append(
            f"The {slo.statistic} was {listed(map(slo_age, passes))} in {plural(len(passes), 'trial')}"
            f" (SLO: under {span(slo.seconds)})."
        )
    if (missed := bracket.highest_missed) is not None:
        ages.append(f"With {_name(missed)}, {_miss(outcome, outcome.trials_of(missed, met=False)[-1].result)}.")
    if ages:
        yield "Message age", " ".join(ages)
    if best is not None:
        yield "Cost", cost_words(monthly_cost(outcome.forecast.scenario, outcome.forecast.in_production(best)))
    if evidence == "emulated":
        yield "Confidence", "An emulated run is only a rehearsal, and says nothing about AWS."
    elif bracket.winner is not None:
        yield "Confidence", "The setting passed on a fresh stack each time. That holds for this workload and traffic."


def _warnings(evidence: Evidence, outcome: SearchState) -> Iterator[str]:
    """What might do better than the answer, or disagrees with it."""
    bracket, space = outcome.bracket, outcome.space
    yield from _passed_over(outcome)
    yield from _against_size(evidence, outcome)
    has_ended = outcome.ending in ("proved", "none_passes")
    if has_ended and (held := outcome.forecast.with_lower_maximum(bracket.lowest_passed)):
        option = f"--max-pollers {held.max_pollers}" if held.max_pollers else f"--cap {held.max_concurrency}"
        yield (
            "The search did not try a lower maximum, which causes fewer cold starts. The simulation expects"
            f" {spike.setting(space.trial.model_copy(update=dict(held)))} to pass. To prove that, add {option}."
        )
    if bracket.is_undecided(DEFAULT_MODE):
        yield f"Default mode might pass too, at no charge for pollers: its {MAX_INVALID} trials were all invalid."
    if not space.has_default_mode:
        yield "Default mode was not tried: a FIFO queue takes this batching only in provisioned mode."


def _working(outcome: SearchState) -> Iterator[str]:
    yield spike.workload(outcome.space.trial)
    if outcome.bracket.lowest_passed is not None:
        peaks = outcome.forecast.scenario.peaks_per_month
        month = "this traffic all month" if peaks is None else f"{amount(peaks, 'peak')} a month"
        yield f"The cost is for {month}, at us-east-1 list prices."
    if any(one.result.valid and one.trial.poller_range for one in outcome.trials):
        yield _poller(outcome)
    if scaler := "; ".join(_scaler(outcome.forecast.fitted)):
        yield f"Under a backlog, {scaler}."


def _passed_over(outcome: SearchState) -> Iterator[str]:
    """The settings that were given up without a miss."""
    bracket = outcome.bracket
    best = math.inf if bracket.lowest_passed is None else bracket.lowest_passed
    cheaper = [one for one in outcome.tried if one.minimum < best]
    if close := [one.minimum for one in cheaper if bracket.is_too_close(one.minimum)]:
        chance = bracket.miss_chance(max(close))
        why = f"other draws of the function's durations and failures would miss {_in_runs(chance)}"
        if chance <= MAX_MISS_CHANCE:
            why = "its ages differed too much from trial to trial, for the little that they had to spare"
        yield as_sentence(f"{_name(max(close))} passed too narrowly to rely on, as {why}")
    if overshot := [one.minimum for one in cheaper if one.overshot and one.minimum > (bracket.highest_missed or 0)]:
        yield (
            f"{_name(max(overshot))} might pass too: catching up, it took more concurrency than this run allowed, and"
            " could not be judged. To try it, raise --max-share."
        )


def _against_size(evidence: Evidence, outcome: SearchState) -> Iterator[str]:
    """Why `size` gives another answer to the same question."""
    sized, trial, winner = outcome.space.record.sized, outcome.space.trial, outcome.bracket.winner
    if sized is None or outcome.ending not in ("proved", "none_passes") or (sized == "none" and winner is None):
        return
    advice = "These trials did better. Save them with --plan, and `size` and `check` accept their setting."
    if evidence == "emulated":
        advice = "Use that setting until trials on AWS have done better too."
    cautious = f"because it allows for delivery in any order, slow scaling and bad luck. {advice}"
    if sized == "none":
        yield f"`size` finds no setting, {cautious}"
        return
    minimum = sized.min_pollers or DEFAULT_MODE
    says = f"`size` recommends {_name(minimum)}"
    if (sized.batch, sized.batch_window_s) != (trial.batch, trial.batch_window_s):
        yield (
            f"{says} with a batch size of {sized.batch:,} and a batching window of {sized.batch_window_s} s, which it"
            " expects to do better. `prove` keeps the batching that it is given. To prove that setting, add"
            f" --batch {sized.batch} --batch-window {sized.batch_window_s}s."
        )
    elif winner is None or winner > minimum:
        yield f"{says}, from a simulation. These trials could not confirm that, and they outrank it."
    elif winner < minimum:
        yield f"{says}, {cautious}"


def _in_runs(chance: float) -> str:
    return "in nearly every run" if chance > 1 - MAX_MISS_CHANCE else f"in about {chance:.0%} of runs"


def _miss(outcome: SearchState, result: SpikeResult) -> str:
    if result.slo_age_s is None:
        return "too many messages were never processed"
    return f"the {outcome.space.slo.statistic} was {slo_age(result)}"


def _poller(outcome: SearchState) -> str:
    trial, eps = outcome.space.trial, outcome.forecast.fitted.eps_per_poller
    formula = predict(trial.mean_size, trial.invocation_s, trial.batch).formula
    if eps is None:
        return f"AWS's formula gives a poller {bare(formula)} events a second. No backlog was deep enough to test it."
    share = f"{eps / formula:.0%} of the formula's {bare(formula)}"
    return (
        f"One poller delivered {_about(outcome.forecast.fitted, 'eps_per_poller')} events a second, which is {share}."
    )


def _about(fitted: Fitted, name: str) -> str:
    low, high = fitted.intervals[name]
    return f"about {bare(getattr(fitted, name))} ({bare(low)} to {bare(high)})"


def _scaler(fitted: Fitted) -> Iterator[str]:
    if fitted.ramp is not None:
        how = f", in steps {format_duration(fitted.step_s)} apart" if fitted.step_s else ""
        documented = f"where AWS documents up to {count(limits.POLLERS_PER_MINUTE)}"
        yield f"Lambda added {_about(fitted, 'ramp')} pollers a minute{how}, {documented}"
    if fitted.lag_s is not None:
        yield f"scaling started after {_about(fitted, 'lag_s')} seconds"
    if fitted.randomness is not None:
        yield f"delivery was {next(words for below, words in _ORDERS if fitted.randomness < below)}"


def _bound(outcome: SearchState) -> tuple[str, str]:
    """What made even the highest setting miss, and what would help."""
    trial, record, needed = outcome.space.trial, outcome.space.record, outcome.forecast.scenario.pollers_at_peak
    faster = "make each invocation do more (a shorter function or a larger batch)"
    least, own = outcome.bracket.least_miss_chance, ["time", *(["retries"] if trial.may_fail else [])]
    match outcome.bound:
        case Bound.CHANCE:
            why = "trials pass or miss by chance"
            if least > MAX_MISS_CHANCE:
                alone = listed([f"the function's {listed(own)}", *(["the queue's delay"] if trial.delay else [])])
                why = f"even with no wait for a poller, {alone} would miss it {_in_runs(least)}"
            remedy = ", make it fail less often, or shorten the visibility timeout" if trial.may_fail else ""
            return f"pollers are not what decides it: {why}", f"Shorten the function's slowest invocations{remedy}"
        case Bound.NO_BACKLOG:
            causes = ["the function's time", "cold starts", *(["retries"] if trial.has_failures else [])]
            causes += ["the batching window"] if trial.batch_window_s else []
            return f"even with no backlog, {listed(causes)} alone take too long", f"Shorten {listed(causes)}"
        case Bound.RAMP:
            return (
                f"the peak needs about {count(needed)} pollers, AWS keeps at most {limits.MIN_POLLERS_LIMIT} ready, and"
                " the rest come too slowly",
                f"Split the traffic over {max(2, math.ceil(needed / limits.MIN_POLLERS_LIMIT))} queues, or {faster}",
            )
        case Limit.POLLERS if needed > (record.max_pollers or 0):
            return (
                f"MaximumPollers is {record.max_pollers:,}, and the peak needs about {count(needed)}",
                f"Allow more with --max-pollers {math.ceil(1.2 * needed)}, and lift any cap below it; or {faster}",
            )
        case Limit.POLLERS:
            return f"MaximumPollers is {record.max_pollers:,}", f"Allow more with --max-pollers, or {faster}"
        case Limit.GROUPS:
            return "a FIFO queue works on each group one batch at a time", f"Use more and evener groups, or {faster}"
        case Limit.SLOWDOWN:
            return "the function slows down as its concurrency rises", "Relieve what slows it, or use a larger batch"
        case Limit.CAP:
            return "the cap on concurrency holds the mapping below the peak", f"Raise the cap, or {faster}"
        case _:
            return "AWS's limits hold the mapping below the peak", f"Split the traffic over more queues, or {faster}"


def _next_step(evidence: Evidence, outcome: SearchState) -> str:
    match outcome.ending:
        case "proved" if evidence == "emulated":
            return "To prove it on AWS, run this command with --aws, and without --simulate or --emulate."
        case "proved":
            return "Deploy it. report.html and summary.md have the code to paste."
        case "none_passes":
            return f"{_bound(outcome)[1]}; or relax the SLO. `pollerbench size` shows what each change would give."
        case "budget":
            spent = dollars(sum(one.result.cost_usd.total for one in outcome.trials))
            return (
                f"Run it again with a higher --max-cost. Its {plural(len(outcome.trials), 'trial')} used {spent} of"
                f" {dollars(outcome.space.record.max_usd or 0)}, and the rest could not cover another's worst case."
            )
        case "invalid":
            last = next(one.result for one in reversed(outcome.trials) if not one.result.valid)
            return f'"{last.name}" is invalid, as were the tries before it. {last.problems[0].message}'
        case "cut_off":
            return "Run it again to prove a setting. The trials that ended are all in this folder."
