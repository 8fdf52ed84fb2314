"""What the reports show of capacity trials: measured EPS against the predictions of AWS's guide."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from analysis.capacity import wording as words
from analysis.reports.charts import BLUE, GREEN, GREY, RED, Chart, Plotly, axis, band, level, trial_axis
from analysis.reports.tables import Background, Cell, Table, Toned
from analysis.reports.timeline import TimelineView
from analysis.reports.wording import (
    NO_VALUE,
    bare,
    count,
    figure,
    graded,
    measured_work,
    outcome,
    plural,
    seconds,
    work,
)
from analysis.result import CapacityResult
from experiment.plan.trial import Capacity

_CapacityPairs = Sequence[tuple[Capacity, CapacityResult]]

_EPS = "EPS for each poller"
# The markers nest, so that figures which agree all stay visible.
_PREDICTIONS = {
    "formula": {"symbol": "circle-open", "size": 17, "color": GREEN, "line": {"width": 2}},
    "example": {"symbol": "diamond-open", "size": 12, "color": RED, "line": {"width": 2}},
    "limits": {"symbol": "cross-thin-open", "size": 17, "color": GREY, "line": {"width": 1.2}},
}
_LEGEND = {"formula": "formula", "example": "example", "limits": "formula, unrounded"}
# The settings that a curve can run over: the axis's title, and the setting as a number.
_AXES: dict[str, tuple[str, Callable[[Capacity], float]]] = {
    "size": ("message size", lambda trial: trial.mean_size),
    "duration": ("duration", lambda trial: trial.duration.mean),
    "per_message": ("time per message", lambda trial: trial.per_message.mean),
    "batch": ("batch size", lambda trial: trial.batch),
    "pollers": ("pollers", lambda trial: trial.pollers),
}
# By default these follow from the settings above, so they differ along a curve.
_FOLLOWERS = {"name", "repeat", "window", "batch_window", "timeout", "visibility_timeout"}
_EXAMPLE_TERM = "What the worked example implies for this trial: the formula without the batch size in its middle term."
_LIMIT_TERMS = {
    "Formula unrounded": (
        "The formula without its rounding up: what a poller's three documented limits allow, which are 1 MB a second"
        " (bandwidth), 10 invocations at once (concurrency) and 10 polls a second (polls)."
    ),
    "Limited by": "The limit that held the pollers back. It is unclear where more than one would explain the data.",
}


def answer_tables(trials: Sequence[CapacityResult]) -> list[Table]:
    def row(trial: CapacityResult) -> list[Cell]:
        eps, predicted = trial.eps_per_poller, trial.predicted
        return [
            trial.name,
            Toned(*(graded(figure(eps.value), trial) if eps else outcome(trial))),
            f"{figure(eps.low)} to {figure(eps.high)}" if eps else NO_VALUE,
            count(predicted.formula),
            count(predicted.example),
        ]

    columns = ["Trial", "Delivered", "95% interval", "AWS's formula", "AWS's example"]
    title = "Events a second (EPS) for each poller"
    return [Table(title, columns, [row(trial) for trial in trials], {"AWS's example": _EXAMPLE_TERM})]


def working_tables(trials: Sequence[CapacityResult]) -> list[Table]:
    rows: list[list[Cell]] = [
        [trial.name, bare(trial.predicted.limits), trial.binding_limit or "unclear"] for trial in trials if trial.valid
    ]
    return [Table("What limited the pollers", ["Trial", *_LIMIT_TERMS], rows, _LIMIT_TERMS)]


def detail_tables(trials: Sequence[CapacityResult]) -> list[Table]:
    rows: list[list[Cell]] = [
        [
            trial.name,
            count(trial.pollers),
            figure(trial.concurrency_per_poller),
            figure(trial.batch_fill),
            seconds(trial.cycle_s),
            f"{trial.eps_per_poller.value / trial.predicted.formula:.0%}",
            trial.reading if trial.votes and trial.reading else NO_VALUE,
        ]
        for trial in trials
        if trial.eps_per_poller
    ]
    columns = ["Trial", "Pollers", "Invocations at once", "Messages in a batch", "Cycle", "Share of formula", "Fits"]
    terms = {
        "Cycle": "The time from one batch to the next. EPS is invocations at once, times messages, over the cycle.",
        "Fits": "Given only for the trials in which formula and example lie far enough apart to decide the verdict.",
    }
    return [Table("What each poller's EPS is made of", columns, rows, terms)]


def background(_: _CapacityPairs, evidence: str) -> Background:
    remarks = [words.EXAMPLE]
    if evidence == "emulated":
        remarks.append(f"{words.BY_CONSTRUCTION}. So this run tests pollerbench, and cannot tell which is right.")
    link = (words.GUIDE_TITLE, words.GUIDE_URL)
    return Background("What AWS's guide says", [words.FORMULA_INTRODUCTION], words.FORMULA, remarks=remarks, link=link)


def description(trial: Capacity) -> str:
    return f"{plural(trial.pollers, 'poller')}, kept busy by a backlog. {work(trial)}"


def facts(trial: CapacityResult) -> Iterator[tuple[str, str]]:
    if eps := trial.eps_per_poller:
        parts = words.poller_at_work(trial.concurrency_per_poller or 0, trial.batch_fill or 0, trial.cycle_s or 0)
        yield "Each poller", f"{figure(eps.value)} events a second: {parts}"
    if trial.work:
        yield "The function", measured_work(trial.work)


def timeline_charts(_: Capacity, trial: CapacityResult, timeline: TimelineView) -> list[Chart]:
    # The mapping's deletion cuts the last second short, which would look like a collapse.
    draw = replace(timeline, seconds=timeline.seconds.head(max(1, timeline.seconds.height - 1))).chart
    window, plateau = [], []
    if trial.window_s and trial.eps_per_poller:
        window = [band("measured window", x0=trial.window_s[0], x1=trial.window_s[1], yref="paper", y0=0, y1=1)]
        plateau = [level(trial.eps_per_poller.value * trial.pollers, "estimate", RED)]
    return [
        draw(f"Throughput of {trial.pollers} pollers", "messages a second", ["processed"], window + plateau),
        draw("Concurrency and pollers", "count", ["concurrency", "pollers"], window),
    ]


def overview_charts(pairs: _CapacityPairs) -> list[Chart]:
    trials = [result for _, result in pairs]
    layout = {
        "xaxis": axis(f"{_EPS} (log scale)", type="log", dtick="D2"),
        "yaxis": trial_axis(trials),
        "hovermode": "y unified",
    }
    traces = _traces(trials, {"y": list(range(len(trials))), "mode": "markers"}, "x")
    return [Chart("Measured against predicted", traces, layout, "with 95% intervals", 180 + 32 * len(trials))]


def curve_charts(pairs: _CapacityPairs) -> list[Chart]:
    curves = [curve for key in _AXES for curve in _curves(pairs, key)]
    # Two points make a poor curve: show those only when there is no better.
    min_points = min(3, max((points for points, _ in curves), default=0))
    return [chart for points, chart in curves if points >= min_points]


def _curves(pairs: _CapacityPairs, key: str) -> Iterator[tuple[int, Chart]]:
    """A chart, with its number of points, for each group of trials that differ in `key` alone."""
    title, number = _AXES[key]
    groups = defaultdict(list)
    for trial, result in sorted(pairs, key=lambda pair: number(pair[0])):
        if number(trial) > 0:
            rest = {name: value for name, value in result.settings.items() if name not in {key, *_FOLLOWERS}}
            groups[json.dumps(rest, sort_keys=True)].append((number(trial), result))
    for points in groups.values():
        places, group = [place for place, _ in points], [result for _, result in points]
        ticks = {place: str(result.settings[key]) for place, result in points}
        if len(ticks) > 1:
            layout = {
                "xaxis": axis(title, type="log", tickvals=list(ticks), ticktext=list(ticks.values())),
                "yaxis": axis(_EPS, **_eps_scale(group)),
            }
            traces = _traces(group, {"x": places, "mode": "lines+markers"}, "y")
            yield len(ticks), Chart(f"EPS by {title}", traces, layout, _held(group[0], key), height=340)


def _eps_scale(trials: list[CapacityResult]) -> Plotly:
    """An axis that starts at zero while the figures are close, so that a difference of 1% does not fill the chart."""
    values = [getattr(trial.predicted, name) for trial in trials for name in _PREDICTIONS]
    return {"type": "log", "dtick": "D2"} if max(values) > 10 * min(values) else {"rangemode": "tozero"}


def _held(trial: CapacityResult, varied: str) -> str:
    forms = {"size": "{}", "duration": "{}", "per_message": "{}/message", "batch": "batch {}", "pollers": "{} pollers"}
    return ", ".join(
        form.format(trial.settings[key]) for key, form in forms.items() if key != varied and trial.settings[key] != "0s"
    )


def _traces(trials: list[CapacityResult], shared: Plotly, along: str) -> list[Plotly]:
    """The predictions, then the measurement with its interval, with EPS along the axis `along`."""
    shared = shared | {"hovertemplate": f"%{{{along}:,.4~r}}"}
    predictions = [
        shared
        | {"name": _LEGEND[name], along: [getattr(trial.predicted, name) for trial in trials], "marker": marker}
        | {"line": {"color": marker["color"], "width": 1, "dash": "dot"}}
        for name, marker in _PREDICTIONS.items()
    ]
    found = [trial.eps_per_poller for trial in trials]
    interval = {
        "array": [eps and eps.high - eps.value for eps in found],
        "arrayminus": [eps and eps.value - eps.low for eps in found],
        "color": BLUE,
    }
    measured = {"name": "measured", along: [eps and eps.value for eps in found], "legendrank": 1}
    return [*predictions, shared | measured | {f"error_{along}": interval, "marker": {"size": 9, "color": BLUE}}]
