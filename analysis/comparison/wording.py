"""A comparison in words: the answer, its table, what could not be matched, and what else a reader should know."""

from collections.abc import Iterator

from analysis.comparison.changes import AGE_ROOM, AGE_ROOM_S, DEFAULT_MODE_FIGURE, figures_of, newly_missed
from analysis.comparison.history import CALIBRATION_NAME, History, PastRun
from analysis.comparison.noise import ASSUMED_NOISE, ENOUGH_RUNS
from analysis.comparison.result import Change, Comparison, Differences, Measure, Outcome, Unmatched, VerdictChange
from analysis.reports.answer import Answer, Bullets, marked
from analysis.reports.calibration import BEHAVIOURS, spelled
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import NO_VALUE, bare, doubt_lines, figure, listed, mid_sentence, percent, plural, seconds

MEASURE_NAMES: dict[Measure, str] = {
    "eps_per_poller": "EPS per poller",
    "age_p50_s": "p50 age",
    "age_p99_s": "p99 age",
    "age_max_s": "max age",
    "processed_share": "share processed",
    "min_pollers": "recommended minimum",
    **{key: f"{mid_sentence(name)} ({key})" for key, name in BEHAVIOURS.items()},
}
_OUTCOMES: dict[Outcome, Toned] = {
    "regression": Toned("regression", "bad"),
    "improvement": Toned("improved", "good"),
    "unchanged": Toned("no change", "plain"),
}
_SURROUNDINGS = {"region": "Region", "runtime": "runtime", "tool_version": "version of pollerbench"}


def described(history: History, differences: Differences) -> Comparison:
    answer, next_step = _headline(differences, itself=history.has_no_other)
    return Comparison(
        **dict(differences),
        headline=marked(answer, differences.evidence),
        next_step=next_step,
        unmatched=list(_unmatched(history.earlier, history.last)),
        notes=[
            *_surroundings(differences),
            *_news(history, differences),
            *_ignored(history, differences),
            *_noise(differences),
        ],
    )


def _headline(differences: Differences, *, itself: bool) -> tuple[str, str]:
    """The answer in one sentence, and what to do."""
    against = f"against {plural(len(differences.runs) - 1, 'earlier run')}"
    worse, better = differences.having("regression"), differences.having("improvement")
    regression = f"Regression {against}: {_largest(worse)}." if worse else ""
    if differences.invalid:
        invalid = f"The last run cannot pass, because it has {plural(len(differences.invalid), 'invalid trial')}"
        also = f", and there is a {mid_sentence(regression)}" if worse else "."
        return invalid + also, "Fix the problems that its report names, and run it again."
    if not differences.changes:
        return "Nothing could be compared: every earlier match was invalid.", "Give an earlier run that is valid."
    if itself:
        return "The same run is on both sides, so nothing could differ.", "Give an earlier run first, then the new one."
    if worse:
        return regression, "Run the plan again; if the change holds, size your mappings again from the new run."
    if better:
        return f"No regression {against}, and {_largest(better)}.", ""
    beyond = f"both the run-to-run noise and the tolerance of {differences.tolerance * 100:g}%"
    return f"No regression {against}: no change is beyond {beyond}.", ""


def _unmatched(earlier: list[PastRun], last: PastRun) -> Iterator[Unmatched]:
    """Each trial that has nothing to be compared with, and why."""
    for key in last.trials:
        matches = [run for run in earlier if key in run.trials]
        if not any(figures_of(run, key) for run in matches):
            reason = "it was invalid in every earlier run" if matches else "no earlier run has its settings"
            yield Unmatched(trial=last.name_of(key), reason=reason)
    gone = {key: run.name_of(key) for run in earlier for key in run.trials if key not in last.trials}
    for name in gone.values():
        yield Unmatched(trial=name, reason="the last run has no trial with its settings")


def _news(history: History, differences: Differences) -> Iterator[str]:
    for trial in newly_missed(history.earlier[-1], history.last):
        yield f"{trial}: the SLO is missed, and was not in the run before."
    results = [run.result for run in (*history.earlier, history.last)]
    if any(result.recommended and result.recommended.mode == "default" for result in results):
        yield f"Where default mode was recommended, it counts as a minimum of {DEFAULT_MODE_FIGURE}."
    if any(result.search and result.search.ending == "none_passes" for result in results):
        yield "Where no setting passed, it counts as one more than the highest minimum that was tried."
    if history.last.result.calibration_confirmed is False:
        yield "The last calibration is unconfirmed: its report says why."
    for which, run in (("last calibration", history.last), ("calibration before it", history.earlier[-1])):
        if bounded := list(run.result.calibration_bounds or ()):
            yield f"The {which} has only bounds for {listed(bounded, None)}. The worse bound is what is compared."
    known = figures_of(history.last, CALIBRATION_NAME)
    if lost := [key for key in figures_of(history.earlier[-1], CALIBRATION_NAME) if key not in known]:
        yield f"The last calibration could not measure {listed(lost)}, as the one before it did."
    yield from doubt_lines(history.last.result.trials, " in the last run")
    yield from doubt_lines((trial for run in history.earlier for trial in run.result.trials), " in an earlier run")
    for change in differences.changes:
        if drift := change.quiet_drift:
            yield f"{change.trial}: {MEASURE_NAMES[change.measure]} has drifted by {percent(drift)} over these runs."
    if (verdict := differences.verdict) and verdict.after == "inconclusive":
        yield f"The verdict was {verdict.before} and is now inconclusive, which does not count as a change."


def _ignored(history: History, differences: Differences) -> Iterator[str]:
    if invalid := sum(len(run.invalid) for run in history.earlier):
        yield f"Left out of the earlier runs: {plural(invalid, 'invalid trial')}."
    if outliers := sum(change.outliers for change in differences.changes):
        yield f"Left out of the earlier runs: {plural(outliers, 'figure')} far from all the others."
    if history.repeats:
        yield f"A run counts once, however often it is given: {plural(history.repeats, 'repetition')} left out."
    *_, previous, last = differences.runs
    if last.started < previous.started:
        yield f"The run that is judged, {last.path}, is older than {previous.path}: the last given is judged."


def _largest(found: list[Change | VerdictChange]) -> str:
    phrases = [f"the verdict went from {v.before} to {v.after}" for v in found if isinstance(v, VerdictChange)]
    if changes := [change for change in found if isinstance(change, Change)]:
        largest = max(changes, key=lambda change: max(change.after / change.before, change.before / change.after))
        moved = f"{'rose' if largest.change > 0 else 'fell'} by {abs(largest.change):,.1%}"
        if largest.measure in BEHAVIOURS:
            moved = "went from {} to {}".format(*(_spelled(largest, one) for one in (largest.before, largest.after)))
        among = f", the largest of {len(changes)} such changes" if len(changes) > 1 else ""
        phrases.append(f'{MEASURE_NAMES[largest.measure]} {moved} in "{largest.trial}"{among}')
    return ", and ".join(phrases)


def _surroundings(differences: Differences) -> Iterator[str]:
    *earlier, last = differences.runs
    for key, name in _SURROUNDINGS.items():
        now = getattr(last, key)
        if others := sorted({getattr(run, key) for run in earlier} - {now}):
            yield f"The {name} changed from {' and '.join(others)} to {now}, which alone may move the figures."


def _noise(differences: Differences) -> Iterator[str]:
    few = [change for change in differences.changes if change.noise == "assumed"]
    if len(few) < len(differences.changes):
        figures = plural(len(differences.changes), "figure")
        yield (
            "The noise is how much the earlier runs differ from each other. The chance that it alone makes a regression"
            f" among the {figures} compared is at most 5%."
        )
    if few:
        some = "" if len(few) == len(differences.changes) else f" for {plural(len(few), 'figure')}"
        yield (
            f"With fewer than {ENOUGH_RUNS} earlier runs{some}, runs are assumed to differ by about {ASSUMED_NOISE:.0%}"
            " from day to day. If yours differ by more, a change may be chance: raise --tolerance."
        )
    if any(change.measure.startswith("age") for change in few):
        yield (
            f"A spike gives each age only once, so it is taken to be good to {AGE_ROOM:.0%} or {AGE_ROOM_S} s,"
            " whichever is more."
        )


def answer_of(comparison: Comparison) -> Answer:
    invalid = [f"{name}: it is invalid in the last run" for name in comparison.invalid]
    unmatched = [f"{trial.trial}: {trial.reason}" for trial in comparison.unmatched]
    return Answer(
        headline=comparison.headline,
        tone="bad" if comparison.exit else "good",
        parts=[_change_table(comparison), Bullets("Not compared", invalid + unmatched), Bullets("", comparison.notes)],
        next_step=comparison.next_step,
    )


def _change_table(comparison: Comparison) -> Table:
    rows = [_row(change) for change in comparison.changes]
    if verdict := comparison.verdict:
        outcome = _OUTCOMES[verdict.outcome]
        rows.append(["(the run)", "verdict", outcome, verdict.before, verdict.after, NO_VALUE, NO_VALUE])
    columns = ["Trial", "Figure", "Result", "Before", "Now", "Change", "Change that would count"]
    terms = {columns[-1]: "The smallest change that is beyond both the noise between runs and --tolerance."}
    return Table("The last run against the earlier ones", columns, rows if comparison.changes else [], terms)


def _spelled(change: Change, value: float) -> str:
    if change.measure in BEHAVIOURS:
        return spelled(change.measure, round(value, 3))
    forms = {"eps_per_poller": figure, "min_pollers": bare, "processed_share": "{:.1%}".format}
    return str(forms.get(change.measure, seconds)(value))


def _row(change: Change) -> list[Cell]:
    bound, is_from_zero = change.high if change.change > 0 else change.low, _spelled(change, change.before) == "0 s"
    counts = _spelled(change, bound) if is_from_zero else percent(bound / change.before - 1)
    return [
        change.trial,
        MEASURE_NAMES[change.measure],
        _OUTCOMES[change.outcome],
        _spelled(change, change.before),
        _spelled(change, change.after),
        NO_VALUE if is_from_zero else percent(change.change),
        NO_VALUE if _spelled(change, bound) == "0 s" else counts,
    ]
