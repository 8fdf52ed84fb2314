"""The page of `audit --html`: the overview, and each incident drawn from its minutes."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from analysis.audit.metrics import MINUTE_S, Metrics, known
from analysis.audit.report import heading
from analysis.audit.result import Audit, Incident, MappingAudit, Replay
from analysis.audit.wording import answer as sentences
from analysis.audit.wording import incidents
from analysis.reports.answer import Answer
from analysis.reports.charts import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Chart, Plotly, axis, level
from analysis.reports.page import render
from analysis.reports.wording import span
from experiment.arrays import Floats


def audit_html(audit: Audit, answer: Answer) -> str:
    present = {mapping.status for mapping in audit.mappings}
    return render(
        "audit.html",
        evidence=audit.evidence,
        audit=audit,
        answer=answer,
        heading=heading,
        sentences=sentences,
        incidents=incidents,
        statuses=[words for status, words in sentences.STATUSES.items() if status in present],
        charts_of=_charts,
    )


def _charts(mapping: MappingAudit, incident: Incident) -> list[Chart]:
    minutes, durations_s = incident.minutes, incident.metrics.duration_s
    usual_ms = np.full(len(minutes), 1000 * durations_s[0] if durations_s else np.nan)
    panels = {
        ("Age of the oldest message", "seconds"): [("age", minutes.age, BLUE), *_replays(incident.replay)],
        ("Traffic", "messages a second"): [
            ("sent", minutes.sent / MINUTE_S, GREY),
            ("processed", minutes.deleted / MINUTE_S, GREEN),
        ],
        ("Scaling", "at most, in each minute"): [
            ("pollers", minutes.pollers, PURPLE),
            ("concurrent invocations", minutes.concurrency, BLUE),
        ],
        ("Function duration", "milliseconds"): [("mean", minutes.duration_ms, BLUE), ("usual", usual_ms, GREY)],
        ("Failures", "in each minute"): [
            ("throttles", minutes.throttles, ORANGE),
            ("errors", minutes.errors, RED),
            ("failed events", minutes.failed, GREY),
        ],
    }
    charts = []
    for (name, unit), lines in panels.items():
        if traces := [_line(minutes, *line) for line in lines if known(line[1])]:
            layout = {"xaxis": axis("UTC", type="date"), "yaxis": axis(unit, rangemode="tozero")}
            line = level(mapping.age_limit_s or 0, f"limit {span(mapping.age_limit_s or 0)}", RED)
            limit = {"shapes": [line]} if unit == "seconds" else {}
            charts.append(Chart(name, traces, layout | limit, mapping.queue or "", height=280))
    return charts


def _replays(replay: Replay | None) -> Iterator[tuple[str, Floats, str]]:
    if replay:
        yield f"replayed with {incidents.scaling_words(replay.setting)}", replay.ages, ORANGE
    if replay and replay.prevented_ages is not None:
        yield f"replayed with {incidents.scaling_words(replay.prevented_by)}", replay.prevented_ages, GREEN


def _line(minutes: Metrics, name: str, values: Floats, colour: str) -> Plotly:
    start = incidents.moment(datetime.fromtimestamp(minutes.start, UTC))  # a number would be read as local time
    points = [None if math.isnan(value) else round(value, 2) for value in values.tolist()]
    look = {"mode": "lines+markers", "line": {"color": colour}, "marker": {"size": 3}}
    return {"name": name, "x0": start, "dx": MINUTE_S * 1000, "y": points, **look}
