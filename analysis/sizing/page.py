"""The page of `size --html`: what each setting costs, against how long messages wait under it."""

import math
from collections.abc import Iterable

from analysis.reports.answer import Code
from analysis.reports.charts import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Chart, Plotly, axis, level
from analysis.reports.page import render
from analysis.reports.wording import Tone
from analysis.result import Setting
from analysis.sizing.report import answer_of
from analysis.sizing.result import Option, Sizing
from analysis.sizing.snippets.forms import FORMS
from analysis.sizing.tables import cost_table, named, roles
from analysis.sizing.wording.terms import batching_words, setting_words, short_name

_PROBLEMS = {
    "ceiling": "Default mode cannot reach the peak",
    "ramp": "Default mode scales up too slowly",
    "neither": "Scaling is not a problem",
}
_MARKS = {
    "Recommended": {"symbol": "circle-open", "size": 22, "color": GREEN, "line": {"width": 3.5}},
    "Likely enough": {"symbol": "diamond-open", "size": 12, "color": BLUE, "line": {"width": 2}},
    "No scaling up": {"symbol": "square-open", "size": 12, "color": PURPLE, "line": {"width": 2}},
    "Default mode": {"symbol": "x", "size": 10, "color": GREY},
    "Provisioned mode": {"symbol": "cross", "size": 11, "color": GREY},
    "Today": {"symbol": "star", "size": 13, "color": RED},
    "Scheduled minimum": {"symbol": "triangle-left", "size": 13, "color": GREEN},
    "Larger batch": {"symbol": "triangle-up", "size": 13, "color": PURPLE},
    "Provisioned concurrency": {"symbol": "hexagon", "size": 13, "color": BLUE},
}
_KINDS = {
    "today": "Today",
    "default": "Default mode",
    "provisioned": "Provisioned mode",
    "scheduled": "Scheduled minimum",
    "larger_batch": "Larger batch",
    "provisioned_concurrency": "Provisioned concurrency",
}


def sizing_html(sizing: Sizing) -> str:
    choices = roles(sizing) | {_KINDS[one.kind]: one for one in sizing.alternatives}
    code = (Code(f"The setting and its alarms as {FORMS[form]}", text) for form, text in sizing.snippets or ())
    return render(
        "sizing.html",
        evidence=sizing.evidence,
        statuses=_statuses(sizing),
        answer=answer_of(sizing, more=tuple(code)),
        chart=_chart(sizing, choices),
        costs=[cost_table(option, name) for name, option in named(sizing) if option is not sizing.recommended],
    )


def _statuses(sizing: Sizing) -> list[tuple[str, Tone]]:
    problem: tuple[str, Tone] = (_PROBLEMS[sizing.problem], "plain")
    if not sizing.recommended:
        return [("No setting will do", "bad"), problem]
    return [(f"Meets {sizing.slo}", "good"), problem] if sizing.recommended.meets_slo else [problem]


def _points(points: Iterable[tuple[Setting, float, float]]) -> Plotly:
    """A trace of `points`, each of which is a setting, its total for a month and its age."""
    shown = [point for point in points if math.isfinite(point[2])]
    return {
        "x": [usd for _, usd, _ in shown],
        "y": [round(age_s, 2) for _, _, age_s in shown],
        "text": [f"{setting_words(one)}, {batching_words(one)}" for one, _, _ in shown],
        "hovertemplate": "%{text}<br>$%{x:,.2f} a month, %{y:,} s<extra></extra>",
    }


def _chart(sizing: Sizing, choices: dict[str, Option]) -> Chart:
    provisioned = [option for option in sizing.options if option.mode == "provisioned"]
    tried = _points((one, one.usd_month, one.age_s) for one in sizing.tried)
    traces = [tried | {"name": "tried", "mode": "markers", "marker": {"size": 6, "color": GREY, "opacity": 0.45}}]
    traces += [
        _points((option, option.usd_month.likely, getattr(option, age)) for option in provisioned)
        | {"name": name, "mode": "lines", "line": {"color": colour}}
        for name, age, colour in (("cautious age", "age_random_s", ORANGE), ("likely age", "age_s", BLUE))
    ]
    traces += [
        _points([(option, option.usd_month.likely, option.age_s if name == "Likely enough" else option.age_random_s)])
        | {"name": name.lower(), "mode": "markers", "marker": _MARKS[name]}
        for name, option in choices.items()
    ]
    layout = {
        "xaxis": axis("likely total for a month", tickprefix="$"),
        "yaxis": axis(f"{sizing.statistic} age in seconds", rangemode="tozero"),
        "shapes": [level(sizing.slo_s, f"SLO {sizing.slo}", RED)] if sizing.slo_s else [],
        "annotations": [_pointer(best)] if (best := sizing.recommended) and math.isfinite(best.age_random_s) else [],
        "hovermode": "closest",
    }
    subject = "each line varies MinimumPollers"
    return Chart("Cost against message age", traces, layout, subject, height=440)


def _pointer(option: Option) -> Plotly:
    arrow = {"ax": 30, "ay": -55, "standoff": 12, "arrowhead": 0, "arrowwidth": 1.5, "arrowcolor": GREEN}
    place = {"x": option.usd_month.likely, "y": option.age_random_s, "xanchor": "left"}
    return {"text": f"<b>{short_name(option)}</b>", "font": {"size": 14}, "bgcolor": "white", **place, **arrow}
