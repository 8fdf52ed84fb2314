"""What the capacity trials found, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from analysis.capacity.binding import DOCUMENTED, NEAR, ValidTrial
from analysis.capacity.verdict import FIT_FACTOR, fits, has_few_groups, misses, readings_of
from analysis.formula import predict
from analysis.reports.wording import amount, bare, listed, named, plural
from analysis.result import PollerLimit, Verdict
from experiment.plan.units import KB

GUIDE_TITLE = "Using Lambda with Amazon SQS"
GUIDE_URL = "https://docs.aws.amazon.com/lambda/latest/dg/with-sqs.html"
FORMULA_INTRODUCTION = "AWS's Lambda guide gives this formula for the events a second (EPS) that one poller delivers:"
FORMULA = "min(ceil(1024 / size in KB), ceil(10 / duration in seconds) * batch size, min(100, 10 * batch size))"
EXAMPLE = (
    "The guide's worked example takes 3 KB messages in batches of 10, and says 100 EPS for a function of 100 ms and"
    " 10 EPS for one of 1 s. The formula gives 100 for both, so at 1 s the example asks for ten times as many pollers."
)
BY_CONSTRUCTION = "The emulator is built to follow the formula, unless --emulate changes its pollers"

GuideReading = Literal["formula", "example"]

_ABOUT_ONE = 1.5  # a mean below this is one
_MAX_PERCENT = 1.5  # a larger ratio reads better as "times"
_FOLLOWED: dict[Verdict, str] = {
    "formula": "the pollers followed AWS's formula, not its worked example",
    "example": "the pollers followed AWS's worked example, not its formula",
    "neither": "the pollers followed neither AWS's formula nor its worked example",
}
# Each limit's name, its unit, and that unit's size.
_LIMITS: dict[PollerLimit, tuple[str, str, int]] = {
    "concurrency": ("concurrency", "invocations at once", 1),
    "polls": ("poll rate", "polls a second", 1),
    "bandwidth": ("byte rate", "KB a second", KB),
}


def headline(verdict: Verdict | None, measured: Sequence[ValidTrial], invalid_voters: int) -> str | None:
    if verdict == "inconclusive":
        why = "the measurement fits neither clearly"
        if invalid_voters:
            why = f"{plural(invalid_voters, 'deciding trial')} gave no figure"
        return f"the choice between AWS's formula and its worked example is still open, because {why}"
    if verdict:
        shown = next((trial for trial in measured if trial.result.votes and trial.result.reading == verdict), None)
        if shown is None:
            return f"{_FOLLOWED[verdict]} throughout, because some trials fit the one and some the other"
        predicted = shown.result.predicted
        unrounded = f" ({bare(predicted.limits)} before it rounds up)" if shown.is_rounded_up else ""
        return (
            f"{_FOLLOWED[verdict]}, each delivering {amount(shown.eps.value, 'event')} a second where the formula says"
            f" {bare(predicted.formula)}{unrounded} and the example {bare(predicted.example)}"
        )
    if not measured:
        return None
    rates = [trial.eps.value for trial in measured]
    return (
        f"one poller delivered {_range(bare(min(rates)), bare(max(rates)))} events a second,"
        f" {_ratios(measured, 'formula')} what AWS's formula says"
    )


def explanation(verdict: Verdict | None, measured: Sequence[ValidTrial]) -> Iterator[str]:
    if voters := [trial for trial in measured if trial.result.votes]:
        yield (
            f"In the {plural(len(voters), 'trial')} that can tell AWS's formula from its example, a poller delivered"
            f" {_ratios(voters, 'formula')} the formula's prediction, and {_ratios(voters, 'example')} the example's."
        )
    by_cause = defaultdict(list)
    for trial in voters or measured:
        by_cause[_cause(trial)].append(trial)
    yield from (_cause_line(why, trials) for why, trials in by_cause.items())
    if verdict == "formula":
        yield from _per_message_fit(measured)
    if others := [trial for trial in measured if not trial.result.votes]:
        yield _other_misses(verdict, others)
    yield from _overstated(measured)
    if counts := [_duplicates(trial) for trial in measured if trial.result.messages.duplicated]:
        yield f"Duplicates count towards a figure, as they are work that a poller did: {listed(counts)}."


def next_step(verdict: Verdict | None) -> str:
    if verdict == "inconclusive":
        return "Run the plan again with a longer window, or with settings at which formula and example differ more."
    basis = "" if verdict in (None, "formula") else "Do not size from the formula. "
    return f"{basis}Run `pollerbench calibrate --aws` once, and give its file to `pollerbench size` as --measured."


def poller_at_work(concurrency: float, fill: float, cycle_s: float) -> str:
    return (
        f"on average {amount(concurrency, 'invocation')} running, each with {amount(fill, 'message')},"
        f" and {bare(cycle_s)} s from one batch to the next"
    )


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _ratios(trials: Sequence[ValidTrial], reading: GuideReading) -> str:
    ratios = [trial.eps.value / getattr(trial.result.predicted, reading) for trial in trials]
    low, high = min(ratios), max(ratios)
    if high <= _MAX_PERCENT:
        return f"{_range(f'{low:.0%}', f'{high:.0%}')} of"
    return f"{_range(*(bare(float(f'{ratio:.2g}')) for ratio in (low, high)))} times"


def _in_units(limit: PollerLimit, value: float) -> str:
    _, unit, scale = _LIMITS[limit]
    return f"{bare(value / scale)} {unit}"


def _cause(trial: ValidTrial) -> str:
    """Why a poller delivered what it did. It is free of the trial's own figures, so that trials can share one."""
    limit, short = trial.result.binding_limit, trial.eps.value < NEAR * trial.result.predicted.limits
    if short and has_few_groups(trial.trial):
        return "the FIFO queue had fewer message groups than the pollers can serve at once"
    if short and trial.fill < _ABOUT_ONE < trial.trial.batch:
        return "batches arrived with one message each, whatever the batch size"
    singly = "a poller ran one invocation at a time"
    if limit is None:
        unknown = "the data cannot tell which limit set the pace (trials of other sizes and durations would)"
        if reached := listed(_in_units(one, DOCUMENTED[one]) for one in DOCUMENTED if trial.is_at_documented(one)):
            return f"a poller came to its documented {reached}, but {unknown}"
        return f"{singly}, but {unknown}" if short and trial.concurrency < _ABOUT_ONE else unknown
    if limit == "concurrency" and trial.concurrency < _ABOUT_ONE:
        return singly
    documented = _in_units(limit, DOCUMENTED[limit])
    if not trial.is_at_documented(limit):
        side = "below" if trial.used[limit] < DOCUMENTED[limit] else "above"
        return f"a poller's {_LIMITS[limit][0]} set the pace, {side} the {documented} that AWS documents"
    why = f"a poller reached its documented {documented}"
    if short:  # of the prediction, even so
        partial = trial.fill < NEAR * trial.trial.batch
        why += ", but batches arrived only partly full" if partial else ", but paused between invocations"
    return why


def _cause_line(why: str, trials: Sequence[ValidTrial]) -> str:
    first = trials[0]
    limit = first.result.binding_limit
    work = poller_at_work(first.concurrency, first.fill, first.result.cycle_s or 0)
    if limit and limit != "concurrency" and not first.is_at_documented(limit):
        work += f", which is {_in_units(limit, first.used[limit])}"
    who = f'In "{first.result.name}", each' if len(trials) > 1 else "Each"
    return f"In {named(trial.result.name for trial in trials)}, {why}. {who} poller had {work}."


def _per_message_fit(measured: Sequence[ValidTrial]) -> list[str]:
    """The first trial that meets the example's figure when its duration is taken as each message's."""
    for trial, result, eps, fill, _ in measured:
        if trial.per_message.high and fill > _ABOUT_ONE:
            example = predict(trial.mean_size, trial.per_message.mean, trial.batch).example
            if fits(eps, example):
                return [
                    "The example is right too if its duration is per message, not per invocation: at"
                    f' {trial.per_message} for each message it says {bare(example)}, and "{result.name}" delivered'
                    f" {bare(eps.value)}."
                ]
    return []


def _other_misses(verdict: Verdict | None, others: Sequence[ValidTrial]) -> str:
    reading: GuideReading = "example" if verdict == "example" else "formula"
    missed = [
        f'"{trial.result.name}" ({bare(trial.eps.value)} against {bare(expected)})'
        for trial in others
        if misses(trial.eps, expected := getattr(trial.result.predicted, reading))
    ]
    margin = f"the {reading} by more than a factor of {FIT_FACTOR}"
    if not missed:
        return f"No {'other trial' if verdict else 'trial'} misses {margin}."
    which = "Other trials" if verdict else "Trials"
    return f"{which} whose EPS misses {margin}: {listed(missed, max_named=None)}."


def _overstated(measured: Sequence[ValidTrial]) -> list[str]:
    rounded, cut = [], []
    for trial in measured:
        name, predicted = trial.result.name, trial.result.predicted
        if trial.is_rounded_up:
            rounded.append(f'"{name}" ({bare(predicted.formula)} against {bare(predicted.limits)})')
        if 0 < (assured := min(readings_of(trial.trial).formula)) < NEAR * predicted.limits:
            cut.append(f'"{name}" (as few as {amount(assured, "event")} a second)')
    reasons = {
        "The formula rounds up, and so overstates the events a second that AWS's three limits allow": rounded,
        "The formula assumes full batches, and the batching window or the 6 MB payload may cut them": cut,
    }
    return [f"{reason}: {listed(trials)}." for reason, trials in reasons.items() if trials]


def _duplicates(trial: ValidTrial) -> str:
    messages = trial.result.messages
    return (
        f'{messages.duplicated:,} of {messages.processed + messages.duplicated:,} deliveries in "{trial.result.name}"'
    )
