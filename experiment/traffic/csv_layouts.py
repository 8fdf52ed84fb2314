"""The layouts of a table. Each reader gives the table's columns, or None if the layout is not its own."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from experiment.errors import InputError
from experiment.traffic.cells import Cells, words
from experiment.traffic.column import MAX_COLUMNS, Column
from experiment.traffic.table import CsvTable

# eu-west-1:AWS/SQS QueueName:orders NumberOfMessagesSent Sum 60, or with the metric before its dimensions
_FULL_LABEL = re.compile(
    r"\S+ (?:\S+:\S* )*([^\s:]+) (?:\S+:\S* )*"
    r"(Sum|Average|M..imum|SampleCount|IQM|(?:p|[tw]m|t[cs])[\d.]+|[A-Z]{2}\(\S+\)) ([1-9]\d*)"
)


def table_columns(table: CsvTable, *, events: bool) -> list[Column]:
    if not events:
        table.refuse_split_numbers()
    last = _log if events else lambda table: _long(table) or _wide(table)
    return _cloudwatch(table) or _locust(table) or _k6(table) or _jmeter(table) or last(table)


def _wide(table: CsvTable) -> list[Column]:
    """A column for each series."""

    def load(column: int) -> tuple[Cells, Cells]:
        return table.stamps, table.cells(column)

    return [
        Column(table.name(c), partial(load, c), table.heading(c), tuple(table.above(c)), number=c + 1)
        for c in table.numeric
        if c not in table.time_columns
    ]


def _long(table: CsvTable) -> list[Column] | None:
    """A text column names each row's series, as in Grafana's "series as rows"."""
    texts = [c for c, kind in enumerate(table.kinds) if kind == "text" and c not in table.numeric]
    times = table.stamps.texts
    repeats = bool(texts) and (distinct := times.n_unique()) < len(times)
    for column in texts:
        named = re.fullmatch(r"(series|metric|queue)( name)?", table.heading(column))
        if not (named or repeats):
            continue
        keys = table.cells(column).texts
        tells_apart = repeats and pl.DataFrame({"key": keys, "time": times}).n_unique() > distinct
        if (named or tells_apart) and 1 < keys.n_unique() <= MAX_COLUMNS:
            values = _wide(table)
            return [series for value in values for series in split(value, keys, alone=len(values) == 1)]
    return None


def split(column: Column, keys: pl.Series, *, alone: bool = True) -> list[Column]:
    def load(key: str) -> tuple[Cells, Cells]:
        stamps, cells = column.load()
        return stamps.where(keys == key), cells.where(keys == key)

    names = keys.unique(maintain_order=True)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"more series than the limit of {MAX_COLUMNS:,}; export fewer")
    return [
        Column(
            key if alone else f"{key} {column.name}",
            partial(load, key),
            f"{words(key)} {column.heading}".strip(),
            is_series=True,
        )
        for key in names
    ]


def _log(table: CsvTable) -> list[Column]:
    """A row for each message."""
    return [Column(table.name(table.time_columns[0]), lambda: (table.stamps, table.stamps), is_log=True)]


def _cloudwatch(table: CsvTable) -> list[Column] | None:
    """The console's "Download as .csv"."""
    head = {row.cell(0): row for row in table.head}
    if "Full label" not in head:
        return None
    columns = []
    for column in _wide(table):
        index = (column.number or 0) - 1
        status = head["StatusCode"].cell(index) if "StatusCode" in head else ""
        column = replace(column, is_series=True, on_grid=True, partial=status not in ("", "Complete"))
        if label := _FULL_LABEL.fullmatch(head["Full label"].cell(index)[:2000]):
            metric, statistic, period = label.groups()
            column = replace(column, heading=words(metric), is_metric=True, statistic=statistic, period_s=int(period))
        columns.append(column)
    return columns


def _locust(table: CsvTable) -> list[Column] | None:
    """The history file of Locust's `--csv`. Locust's clock drifts, so a second may appear twice."""
    method, name, rate = table.find("Type"), table.find("Name"), table.find("Requests/s")
    if method is None or name is None or rate is None or table.find("User Count") is None:
        return None

    def last_of_each_second(load: Callable[[], tuple[Cells, Cells]]) -> tuple[Cells, Cells]:
        stamps, cells = load()
        last = stamps.texts.is_last_distinct()
        return stamps.where(last), cells.where(last)

    keys = (table.cells(method).texts + " " + table.cells(name).texts).str.strip_chars()
    columns = []
    for column in split(Column("", lambda: (table.stamps, table.cells(rate))), keys):
        column = replace(column, load=partial(last_of_each_second, column.load), heading=table.heading(rate))
        if column.name == "Aggregated":
            column = replace(column, is_default=True, aliases=(table.name(rate),), number=rate + 1)
        columns.append(column)
    return columns


def _k6(table: CsvTable) -> list[Column] | None:
    """k6's `--out csv`: a row for each sample of each metric."""
    metric = table.find("metric_name")
    if metric is None or table.find("metric_value") is None or table.find("scenario") is None:
        return None
    return k6_metrics(_log(table)[0], table.cells(metric).texts)


def k6_metrics(samples: Column, metrics: pl.Series) -> list[Column]:
    return [
        replace(column, is_log=True, is_metric=True, is_default=column.name == "http_reqs")
        for column in split(samples, metrics)
    ]


def _jmeter(table: CsvTable) -> list[Column] | None:
    """A .jtl file: a row for each sample."""
    label = table.find("label")
    if label is None or table.find("timeStamp") is None or table.find("elapsed") is None:
        return None
    return whole_or_by_label(_log(table)[0], table.cells(label).texts)


def whole_or_by_label(whole: Column, labels: pl.Series) -> list[Column]:
    """The whole log as the default column, and a column for each label, which --column can choose."""
    parts = split(whole, labels) if labels.n_unique() <= MAX_COLUMNS else []
    return [replace(whole, is_default=True), *(replace(part, heading="", is_log=True) for part in parts)]
