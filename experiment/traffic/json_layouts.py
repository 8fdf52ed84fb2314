"""Traffic in JSON: the output of the AWS CLI and of Prometheus."""

from collections.abc import Callable, Iterable
from typing import Any

import orjson
import polars as pl

from experiment.errors import InputError
from experiment.traffic.cells import Cells, words
from experiment.traffic.column import Column, limit_rows

_STATISTICS = ("Sum", "Average", "Maximum", "Minimum", "SampleCount", "ExtendedStatistics")
_MAX_COMMAS_A_ROW = 4


def json_columns(content: bytes) -> list[Column]:
    limit_rows(content.count(b",") / _MAX_COMMAS_A_ROW)
    try:
        document = orjson.loads(content)
        for key, read in {"MetricDataResults": _metric_data, "Datapoints": _statistics, "data": _prometheus}.items():
            if key in document:
                return read(document)
        raise LookupError
    except orjson.JSONDecodeError as error:
        if error.lineno > 1 and content.partition(b"\n")[0].rstrip().endswith(b"}"):
            raise InputError(
                "this is JSON Lines; if each line is a message, list their times with `jq -r .FIELD`, and give that"
                " list with --values event"
            ) from error
        raise InputError(f"line {error.lineno}: not JSON that can be read: {error.msg}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            "this JSON is not what `aws cloudwatch get-metric-data`, `get-metric-statistics` or Prometheus's"
            " query_range gives; export one of those, or a CSV"
        ) from error


def _metric_data(document: Any) -> list[Column]:
    """The CLI lists a query once for each page of its answer, and only the last page says whether it is complete."""
    pages: dict[tuple[str, str], list[Any]] = {}
    for result in document["MetricDataResults"]:
        pages.setdefault((str(result["Id"]), str(result.get("Label", result["Id"]))), []).append(result)
    return [
        Column(
            label,
            _loader(
                (time for page in results for time in page["Timestamps"]),
                (value for page in results for value in page["Values"]),
            ),
            words(label),
            aliases=(query,),
            number=number,
            is_series=True,
            on_grid=True,
            partial=results[-1].get("StatusCode", "Complete") != "Complete",
        )
        for number, ((query, label), results) in enumerate(pages.items(), 1)
    ]


def _statistics(document: Any) -> list[Column]:
    label, points = str(document["Label"]), document["Datapoints"]
    statistic = next((name for name in _STATISTICS if points and name in points[0]), "Sum")
    load = _loader((point["Timestamp"] for point in points), (point[statistic] for point in points))
    unit = points[0].get("Unit", "") if points else ""
    heading = words(label if unit in ("", "None", "Count") else f"{label} {unit}")
    return [Column(label, load, heading, is_metric=True, statistic=statistic, on_grid=True)]


def _prometheus(document: Any) -> list[Column]:
    """Prometheus's query_range. Only a raw metric keeps its `__name__`; the result of an expression has none."""
    columns = []
    for number, result in enumerate(document["data"]["result"], 1):
        labels = {key: str(value) for key, value in result["metric"].items()}
        metric = labels.pop("__name__", "")
        name = " ".join([metric, *(f"{key}={value}" for key, value in labels.items())]).strip() or f"series {number}"
        load = _loader((point[0] for point in result["values"]), (point[1] for point in result["values"]))
        columns.append(Column(name, load, words(metric), tuple(labels.values()), number, is_series=True))
    return columns


def _loader(times: Iterable[Any], values: Iterable[Any]) -> Callable[[], tuple[Cells, Cells]]:
    stamps, cells = _cells(times), _cells(values)
    if len(stamps) != len(cells):
        raise LookupError
    return lambda: (stamps, cells)


def _cells(values: Iterable[Any]) -> Cells:
    texts = pl.Series(["" if value is None else str(value) for value in values], dtype=pl.String)
    limit_rows(len(texts))
    return Cells(texts, pl.int_range(len(texts), eager=True), lambda index: f"point {index + 1}")
