"""Logs that are not tables. Each reader gives the file's columns, or None if the layout is not its own."""

import re

import polars as pl

from experiment.traffic.cells import Cells
from experiment.traffic.column import Column, limit_rows
from experiment.traffic.csv_layouts import k6_metrics, whole_or_by_label

_HEAD_BYTES = 10_000
_INSTANT = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
_BALANCER = rf"^(?:(?:https?|h2|grpcs|wss?) )?(?P<time>{_INSTANT}) \S+ \S+:\d+ "


def log_columns(content: bytes) -> list[Column] | None:
    head = content[:_HEAD_BYTES].decode(errors="replace")
    return _gatling(head, content) or _load_balancer(head, content) or _k6(head, content)


def _gatling(head: str, content: bytes) -> list[Column] | None:
    """Gatling's simulation.log in its older, text format. Only REQUEST rows count, each at its start time."""
    if not re.search(r"^(RUN|USER)\t.*\t\d{13}\b", head, re.MULTILINE):
        return None
    rows = _matching(content, r"^REQUEST\t(?:.*\t)?(?P<name>[^\t]*)\t(?P<time>\d{13})\t\d{13}\t(?:OK|KO)")
    return whole_or_by_label(_column("REQUEST", rows), rows["name"])


def _load_balancer(head: str, content: bytes) -> list[Column] | None:
    """An Application or Classic Load Balancer's access log. Only the former has `request_creation_time`."""
    if not re.match(_BALANCER, head):
        return None
    rows = _matching(content, rf'{_BALANCER}(?:.*" -?\d+ (?P<created>{_INSTANT}) ")?')
    return [_column("requests", rows.with_columns(time=pl.coalesce("created", "time")))]


def _k6(head: str, content: bytes) -> list[Column] | None:
    """k6's `--out json`: a line for each sample of each metric. The order of its keys varies between versions."""
    if not re.match(r'\{(?=.*"type": ?"(Metric|Point)")(?=.*"metric": ?")(?=.*"data": ?\{)', head):
        return None
    rows = _matching(content, r'"data": ?\{"time": ?"(?P<time>[^"]+)"', metric=r'"metric": ?"([^"]+)"')
    rows = rows.drop_nulls("metric")  # a last line that was cut off has no metric
    return k6_metrics(_column("time", rows), rows["metric"])


def _matching(content: bytes, pattern: str, **others: str) -> pl.DataFrame:
    """The named groups of each line that has a `time`, and what the `others` find in it."""
    line = pl.col("line")
    more = {name: line.str.extract(other) for name, other in others.items()}
    lines = pl.scan_lines(content, row_index_name="index")
    rows = lines.select("index", line.str.extract_groups(pattern), **more).unnest("line").drop_nulls("time").collect()
    limit_rows(len(rows))
    return rows


def _column(name: str, rows: pl.DataFrame) -> Column:
    stamps = Cells(rows["time"], rows["index"], lambda index: f"line {index + 1}")
    return Column(name, lambda: (stamps, stamps), is_log=True)
