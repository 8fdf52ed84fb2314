"""What the reports show of a search: its trials, the chart of age against the minimum, and the text to deploy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from analysis.reports.charts import BLUE, GREEN, GREY, ORANGE, RED, Chart, Plotly, axis, level
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import NO_VALUE, count, dollars, outcome
from analysis.result import Result, SpikeResult
from analysis.search.forecast import Forecast
from analysis.search.space import DEFAULT_MODE, Space, minimum_of
from analysis.search.wording import slo_age
from analysis.sizing.snippets.forms import FORMS, snippets
from experiment.plan.plans import Plan
from experiment.plan.slo import Slo
from experiment.store.folder import SearchRecord

_CURVE_POINTS = 25
_HEADROOM = 3  # the age axis reaches at least this many times the SLO's limit


@dataclass(frozen=True)
class SearchView:
    chart: Chart
    deploy: dict[str, str]  # the text to paste, by its form; empty without a recommendation

    @classmethod
    def of(cls, result: Result, plan: Plan, record: SearchRecord | None) -> Self | None:
        space = Space.of_run(plan, record)
        if space is None or result.search is None:
            return None
        forecast = Forecast(space, result.search.fitted)
        tried = [
            (minimum_of(trial), found)
            for trial, found in zip(plan.trials, result.trials, strict=True)
            if trial.kind == "spike" and found.kind == "spike"
        ]
        deploy = {}
        if result.recommended:
            advice = forecast.advice(result.recommended.min_pollers or DEFAULT_MODE)
            deploy = {FORMS[form]: text for form, text in snippets(advice, None)}
        return cls(_chart(forecast, tried), deploy)


def trials_table(trials: Sequence[SpikeResult]) -> Table:
    age = f"{Slo.parse(trials[0].slo or '').statistic} age"
    rows: list[list[Cell]] = [
        [
            trial.name,
            Toned(*outcome(trial)),
            slo_age(trial) if trial.valid else NO_VALUE,
            _sent(trial),
            dollars(trial.cost_usd.total),
        ]
        for trial in trials
    ]
    terms = {
        age: "The age in the SLO's worst window. A miss that was stopped early gives only a lower bound.",
        "Traffic sent": "A trial stops once its outcome is certain. After a pass that stopped early, the unsent"
        " messages are assumed to fare like those of the last minute.",
    }
    return Table("The trials, in order", ["Trial", "Result", age, "Traffic sent", "Cost"], rows, terms)


def _sent(trial: SpikeResult) -> str:
    if (part := trial.shortened) is None:
        return "all" if trial.valid else NO_VALUE
    return f"{count(part.sent_s)} of {count(part.profile_s)} s"


def _chart(forecast: Forecast, tried: list[tuple[int, SpikeResult]]) -> Chart:
    slo, allowed = forecast.space.slo, forecast.space.minimums
    aged = [(minimum, result) for minimum, result in tried if result.slo_age_s is not None]
    minimums = [minimum for minimum, _ in tried if minimum]
    shown = [m for m in allowed if 0.5 * min(minimums, default=0) - 3 <= m <= 1.3 * max(minimums, default=10) + 3]
    shown = sorted({*shown[:: math.ceil(len(shown) / _CURVE_POINTS) or 1], *shown[-1:]})
    ages = [age if math.isfinite(age := forecast.age_s(minimum)) else None for minimum in shown]
    model = "simulated, from these trials" if forecast.fitted.eps_per_poller else "simulated, from AWS's limits"
    traces: list[Plotly] = [{"name": model, "x": shown, "y": ages, "mode": "lines", "line": {"color": BLUE}}]
    marks = {
        "met": (GREEN, "circle", [one for one in aged if one[1].slo_met]),
        "missed": (ORANGE, "x", [one for one in aged if not one[1].slo_met and not one[1].is_lower_bound]),
        "missed, by at least this": (ORANGE, "triangle-up", [one for one in aged if one[1].is_lower_bound]),
    }
    for name, (colour, symbol, points) in marks.items():
        if points:
            x, y = [minimum for minimum, _ in points], [result.slo_age_s for _, result in points]
            marker = {"color": colour, "symbol": symbol, "size": 11}
            traces.append({"name": name, "x": x, "y": y, "mode": "markers", "marker": marker, "cliponaxis": False})
    top = max([_HEADROOM * slo.seconds, *(1.1 * (result.slo_age_s or 0) for _, result in aged)])
    layout: Plotly = {
        "xaxis": axis("MinimumPollers"),
        "yaxis": axis(f"{slo.statistic} age, seconds", range=[0, top]),
        "shapes": [level(slo.seconds, f"SLO {slo}", RED)],
        "annotations": [
            {"x": 0, "y": result.slo_age_s, "text": "default mode", "ax": 45, "ay": -20, "arrowcolor": GREY}
            for minimum, result in aged
            if minimum == DEFAULT_MODE
        ][:1],
    }
    return Chart("Age against MinimumPollers", traces, layout)
