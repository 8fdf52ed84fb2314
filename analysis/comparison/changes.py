"""What changed: each figure of each trial, and the verdict."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, mode

from analysis.comparison.history import History, PastRun
from analysis.comparison.noise import ASSUMED_NOISE, ENOUGH_RUNS, Figure, drift, noise_band, without_outliers
from analysis.comparison.result import Change, Differences, Measure, Outcome, RunEntry, VerdictChange
from analysis.result import SEARCH_PRECISION, Result, TrialResult
from experiment import limits
from experiment.calibration import MORE_IS_BETTER, Calibration
from experiment.errors import Exit
from experiment.plan.slo import Slo

# A spike is one event, so its ages have no interval. Each is given this much room either way, whichever is more.
AGE_ROOM = 0.05
AGE_ROOM_S = 0.125

DEFAULT_MODE_FIGURE = 1  # default mode as a minimum: below any real one, but above 0 so that it has a logarithm

_MORE_IS_BETTER = {"eps_per_poller", "processed_share", *MORE_IS_BETTER}
_OF_A_POLLER = {"eps_per_poller", "slots", "polls", "bandwidth", "fill"}  # these measures decide the verdict
# Smaller changes of these times move no answer, however large a share of the time they are.
_TIME_ROOM_S = {"overhead": 0.005, "cold_start": 0.05, "disorder": 0.25, "scale_lag": 0.5, "scale_every": 0.5}
_MIN_VALUE = 1e-4  # stands for zero, which has no logarithm


def judge(history: History, tolerance: float) -> Differences:
    earlier, last = history.earlier, history.last
    changes = _changes(earlier, last, tolerance)
    return Differences(
        evidence=last.result.evidence,
        tolerance=tolerance,
        runs=[RunEntry(**dict(run.result), path=str(run.path)) for run in (*earlier, last)],
        changes=changes,
        verdict=_verdict_change(earlier, last, changes),
        invalid=last.invalid,
    )


def newly_missed(previous: PastRun, last: PastRun) -> Iterator[str]:
    """The trials that miss an SLO, and did not in the run before."""

    def missed(run: PastRun, key: str) -> bool:
        if run.result.search:
            return run.result.exit == Exit.MISSED
        return any(trial.slo_met is False for trial in run.trials[key])

    for key in last.trials:
        if missed(last, key) and figures_of(previous, key) and not missed(previous, key):
            yield last.name_of(key)


def _changes(earlier: list[PastRun], last: PastRun, tolerance: float) -> list[Change]:
    rows = []
    for key, trials in last.trials.items():
        history = [figures_of(run, key) for run in earlier]
        for measure, figure in figures_of(last, key).items():
            before = [figures.get(measure) for figures in history]
            if any(before) and _matters(measure, trials, [*before, figure]):
                rows.append((last.name_of(key), measure, before, figure))
    return [_change(*row, figures=len(rows), tolerance=tolerance) for row in rows]


def _verdict_change(earlier: list[PastRun], last: PastRun, changes: list[Change]) -> VerdictChange | None:
    """Compare with the commonest clear verdict of the runs in which the same trials voted. The latest breaks a tie."""
    after, voters = last.result.verdict, _voters(last)
    verdicts = [run.result.verdict for run in reversed(earlier) if _voters(run) == voters]
    clear = [verdict for verdict in verdicts if verdict and verdict != "inconclusive"]
    if after is None or not clear:
        return None
    before = mode(clear)
    eps = {change.outcome for change in changes if change.measure in _OF_A_POLLER}
    outcome: Outcome = "regression"
    if after in (before, "inconclusive"):  # an inconclusive run is one whose noise hides the answer
        outcome = "unchanged"
    elif "regression" not in eps and ("improvement" in eps or after == "formula"):
        outcome = "improvement"
    return VerdictChange(before=before, after=after, outcome=outcome)


def _voters(run: PastRun) -> set[str]:
    return {key for key, trials in run.trials.items() if any(trial.votes for trial in trials)}


def figures_of(run: PastRun, key: str) -> dict[Measure, Figure]:
    if key not in run.trials:
        return {}
    if run.result.calibration:
        return _behaviours(calibration) if (calibration := run.result.calibrated) else {}
    return _search_figures(run.result) if run.result.search else _pooled(run.trials[key])


def _behaviours(calibration: Calibration) -> dict[Measure, Figure]:
    """A behaviour that has only bounds counts at its worse bound, so that losing its value is noticed too."""
    found = {}
    for key, figure in calibration.behaviours.items():
        numbers = figure.numbers
        value = figure.value if figure.value is not None else numbers[0 if key in MORE_IS_BETTER else -1]
        room = _TIME_ROOM_S.get(key, 0)
        found[key] = Figure(max(_MIN_VALUE, value), min(numbers[0], value - room), max(numbers[-1], value + room))
    return found


def _search_figures(result: Result) -> dict[Measure, Figure]:
    """Two searches of one system may end a bracket's width apart, so each answer gets half that width either way."""
    if result.exit == Exit.INVALID:
        return {}
    if result.recommended is None:
        value = max(limits.MIN_POLLERS, *(trial.settings.get("min_pollers", 0) + 1 for trial in result.trials))
    else:
        value = result.recommended.min_pollers or DEFAULT_MODE_FIGURE
    room = 0 if value == DEFAULT_MODE_FIGURE else max(1, SEARCH_PRECISION * value) / 2
    return {"min_pollers": Figure(value, value - room, value + room)}


def _trial_figures(trial: TrialResult) -> dict[Measure, Figure]:
    if trial.kind == "capacity":
        eps = trial.eps_per_poller
        return {"eps_per_poller": Figure(eps.value, eps.low, eps.high)} if eps else {}
    found: dict[Measure, Figure] = {}
    if age := trial.age_s:
        found = {"age_p50_s": _roomy(age.p50), "age_p99_s": _roomy(age.p99), "age_max_s": _roomy(age.max)}
    # Ages cover only what was processed, so losing the slowest messages would look like a gain.
    share = trial.messages.processed / max(1, trial.messages.sent)
    return found | {"processed_share": Figure(share, share, share)}


def _roomy(age: float) -> Figure:
    room = max(AGE_ROOM * age, AGE_ROOM_S)
    return Figure(age, age - room, age + room)


def _pooled(repeats: list[TrialResult]) -> dict[Measure, Figure]:
    """The valid repeats' mean, with an interval that spans all of theirs."""
    found = defaultdict(list)
    for trial in repeats:
        if trial.valid:
            for measure, figure in _trial_figures(trial).items():
                found[measure].append(figure)
    return {
        measure: Figure(
            max(_MIN_VALUE, fmean(f.value for f in each)), min(f.low for f in each), max(f.high for f in each)
        )
        for measure, each in found.items()
    }


def _matters(measure: Measure, trials: list[TrialResult], figures: list[Figure | None]) -> bool:
    if measure == "age_max_s":  # one message decides it, so it is judged only where an SLO asks
        return any(trial.slo and Slo.parse(trial.slo).percentile > 99 for trial in trials)
    return measure != "processed_share" or any(figure and figure.value < 1 for figure in figures)


def _change(
    name: str, measure: Measure, before: list[Figure | None], last: Figure, *, figures: int, tolerance: float
) -> Change:
    known = [figure for figure in before if figure]
    usual = without_outliers(known)
    enough = len(known) >= ENOUGH_RUNS
    # Noise cannot explain lost messages, or a change in a limit that was counted exactly.
    always_whole = measure == "processed_share" and all(figure.value >= 1 for figure in usual)
    is_exact = measure in ("slots", "fill") and all(figure.low == figure.high for figure in (*usual, last))
    centre, low, high = noise_band(
        usual, last, figures, 0 if always_whole or is_exact else ASSUMED_NOISE, enough=enough
    )
    low, high = min(low, centre * (1 - tolerance)), max(high, centre * (1 + tolerance))
    outcome: Outcome = "unchanged"
    if not low <= last.value <= high:
        outcome = "improvement" if (last.value > high) == (measure in _MORE_IS_BETTER) else "regression"
    slow = drift([figure.value for figure in (*usual, last)], figures) if enough else 0.0
    return Change(
        trial=name,
        measure=measure,
        outcome=outcome,
        before=centre,
        after=last.value,
        change=last.value / centre - 1,
        low=max(0.0, low),
        high=high,
        noise="history" if enough else "assumed",
        outliers=len(known) - len(usual),
        drift=slow if abs(slow) > tolerance else None,
        values=[figure.value if figure else None for figure in (*before, last)],
    )
