"""The page of `compare --html`."""

from analysis.comparison.result import Change, Comparison
from analysis.comparison.wording import MEASURE_NAMES, answer_of
from analysis.reports.calibration import BEHAVIOURS
from analysis.reports.charts import BLUE, GREEN, GREY, RED, Chart, Plotly, axis, band, label, level
from analysis.reports.page import render
from analysis.reports.tables import Cell, Table
from analysis.reports.wording import NO_VALUE, Tone, mid_sentence, percent, plural
from experiment.errors import Exit

_UNITS = {
    "eps_per_poller": "messages a second for each poller",
    "processed_share": "share of the messages",
    "min_pollers": "MinimumPollers",
    "bandwidth": "bytes a second",
    **{key: mid_sentence(BEHAVIOURS[key]) for key in ("slots", "polls", "fill", "ramp", "default_ramp", "scale_down")},
}
_COLOURS = {"regression": RED, "improvement": GREEN, "unchanged": BLUE}
_STATUSES: dict[Exit, tuple[str, Tone]] = {
    Exit.PASSED: ("No regression", "good"),
    Exit.MISSED: ("Regression", "bad"),
    Exit.INVALID: ("Invalid trials", "bad"),
}


def trend_html(comparison: Comparison) -> str:
    days = [label(run.started[:10], 10) for run in comparison.runs]
    drifting = sum(bool(change.quiet_drift) for change in comparison.changes)
    statuses = [_STATUSES[comparison.exit]]
    if drifting:
        statuses.append((f"{plural(drifting, 'figure')} drifting", "doubt"))
    news_first = sorted(comparison.changes, key=lambda change: (change.outcome != "regression", not change.drift))
    return render(
        "trend.html",
        evidence=comparison.evidence,
        comparison=comparison,
        statuses=statuses,
        answer=answer_of(comparison),
        charts=[_chart(change, days) for change in news_first],
        runs=_run_table(comparison),
    )


def _chart(change: Change, days: list[str]) -> Chart:
    values = [value and float(f"{value:.5g}") for value in change.values]
    hover: Plotly = {"hovertemplate": "%{y:,.4~r} on %{text}"}
    line: Plotly = {
        "name": "each run",
        "x0": 1,
        "y": values,
        "text": days,
        "mode": "lines+markers",
        "connectgaps": True,
    }
    last: Plotly = {"name": "the last run", "x": [len(values)], "y": values[-1:], "text": days[-1:], "mode": "markers"}
    traces = [
        line | hover | {"line": {"color": GREY, "width": 1.5}, "marker": {"size": 5}},
        last | hover | {"marker": {"size": 12, "color": _COLOURS[change.outcome]}},
    ]
    low, *_, high = sorted([change.low, change.high, *filter(None, values)])
    room = (high - low) / 6 or high / 20
    layout = {
        "xaxis": axis(f"run, from {days[0]} to {days[-1]}", dtick=1 + len(values) // 12),
        "yaxis": axis(_UNITS.get(change.measure, "seconds"), range=[low - room, high + room]),
        "shapes": [
            band("no change", xref="paper", x0=0, x1=1, y0=change.low, y1=change.high),
            level(change.before, "earlier mean", GREEN),
        ],
    }
    drift = f", drifting {percent(change.quiet_drift)}" if change.quiet_drift else ""
    return Chart(f"{MEASURE_NAMES[change.measure]} {percent(change.change)}{drift}", traces, layout, change.trial)


def _run_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [f"{number}. {run.run_id}", run.started, run.region, run.runtime, run.tool_version, run.verdict or NO_VALUE]
        for number, run in enumerate(comparison.runs, 1)
    ]
    return Table("The runs", ["Run", "Started", "Region", "Runtime", "Version", "Verdict"], rows)
