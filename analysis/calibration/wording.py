"""A calibration in words."""

from collections.abc import Iterator, Sequence

from analysis.calibration.findings import Calibrated
from analysis.reports.calibration import BEHAVIOURS, spelled
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import NO_VALUE, as_sentence, bare, listed, named, plural
from analysis.result import Summary, TrialResult
from experiment.behaviours import Behaviours
from experiment.calibration import FILE_NAME, MAX_ERROR, Calibration, Figure
from experiment.store.folder import Evidence

_DOCUMENTED = {"slots", "polls", "bandwidth", "fill", "ramp", "default_ramp"}
_POLLER = {"slots": "runs {} invocations at once", "polls": "polls {} times a second", "bandwidth": "reads {} a second"}


def headline(found: Calibrated) -> str:
    figures = {key: one.figure for key, one in found.readings.found.items()}
    does = [words.format(_about(key, figures[key])) for key, words in _POLLER.items() if key in figures]
    does = [words.replace(" 1 invocations", " 1 invocation") for words in does]
    clauses = [f"one poller {listed(does)}"] if does else []
    if "ramp" in figures:
        clauses.append(f"Lambda adds {_about('ramp', figures['ramp'])} pollers a minute")
    doubt = "" if found.is_confirmed else ", but the calibration is unconfirmed"
    return f"{', and '.join(clauses)}{doubt}" if clauses else "no poller could be measured"


def summary(found: Calibrated, verdict: str | None) -> Summary:
    """`verdict` is the clause on AWS's formula and its worked example."""
    confidence = "The spike with which the calibration tests itself gave no result."
    if found.test:
        state = "confirmed" if found.is_confirmed else "unconfirmed"
        confidence = (
            f"The calibration is {state}: it predicted how long the messages of a test spike took with an error of"
            f" {found.error:.1%}, where {MAX_ERROR:.0%} is allowed."
        )
    elif found.out_of_budget:
        confidence = (
            "The calibration did not test itself. Lambda scaled in such a way that the last two trials would have cost"
            " more than the estimate that you agreed to."
        )
    warnings = []
    if misfits := found.readings.misfits:
        warnings.append(f"In {named(misfits)}, the mapping behaved in a way that the simulation cannot reproduce.")
    if found.lacking:
        warnings.append(f"The trials did not show {listed(found.lacking)}, on which every answer depends.")
    points = {"Throughput": as_sentence(verdict)} if verdict else {}
    return Summary(points=points | {"Confidence": confidence}, warnings=warnings)


def explanation(found: Calibrated) -> Iterator[str]:
    if found.test:
        predicted, measured = found.test
        yield (
            f"For the test spike, the calibration predicted a median age of {bare(predicted.p50_s)} s and a p99 of"
            f" {bare(predicted.p99_s)} s. The spike gave {bare(measured.p50_s)} s and {bare(measured.p99_s)} s."
        )


def next_step(evidence: Evidence, found: Calibrated, results: Sequence[TrialResult]) -> str:
    if invalid := [result for result in results if not result.valid]:
        return (
            f"Run `calibrate` again, as {plural(len(invalid), 'trial')} gave no figure."
            f' "{invalid[0].name}" is invalid. {invalid[0].problems[0].message}'
        )
    if evidence == "emulated":
        return (
            f"This rehearsal's {FILE_NAME} describes the emulator, and says nothing about AWS. Run `pollerbench"
            " calibrate --aws`, for at most $2, and give its file to `size` as --measured."
        )
    use = f"Commit {FILE_NAME}, and give it to `size`, `check`, `audit` and `prove` as --measured."
    return use if found.is_confirmed else f"{use} Their answers allow for the error, but prove any that matters."


def _about(key: str, figure: Figure) -> str:
    return spelled(key, figure.value) if figure.value is not None else _range(key, figure)


def _range(key: str, figure: Figure) -> str:
    if figure.low is None or figure.high is None:
        return f"at {'most' if figure.low is None else 'least'} {spelled(key, figure.numbers[0])}"
    low, high = spelled(key, figure.low), spelled(key, figure.high)
    return low if low == high else f"{low} to {high}"


def usual(key: str) -> float:
    """What AWS documents, or what the model otherwise assumes."""
    return float(Behaviours().pollers_removed if key == "scale_down" else getattr(Behaviours(), key))


def behaviour_table(calibration: Calibration, *, only_news: bool = False) -> Table:
    """With `only_news`, it leaves out each behaviour whose measured interval holds the usual value."""

    def is_usual(key: str) -> bool:
        figure = calibration.behaviours.get(key)
        return bool(figure and figure.value is not None and (figure.low or 0) <= usual(key) <= (figure.high or 0))

    def row(key: str, name: str) -> list[Cell]:
        figure = calibration.behaviours.get(key)
        value = Toned("only bounds" if figure else "not measured", "doubt")
        return [
            f"{name} ({key})",
            spelled(key, figure.value) if figure and figure.value is not None else value,
            _range(key, figure) if figure else NO_VALUE,
            spelled(key, usual(key)) + ("" if key in _DOCUMENTED else " (assumed)"),
        ]

    columns = ["Behaviour", "Measured" if calibration.evidence == "aws" else "Emulated", "Interval", "AWS's guide"]
    terms = {
        "Interval": "Where a behaviour has only bounds, answers take the worse one.",
        "AWS's guide": "Where the guide gives no figure, this is what pollerbench assumes without a calibration.",
    }
    rows = [row(key, name) for key, name in BEHAVIOURS.items() if not (only_news and is_usual(key))]
    return Table(
        "What differs from AWS's guide, or is uncertain" if only_news else "How the pollers behave",
        columns,
        rows,
        terms,
    )
