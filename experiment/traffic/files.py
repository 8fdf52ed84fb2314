"""A file of recorded traffic, as it was exported."""

import codecs
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import charset_normalizer
import numpy as np

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.plan.units import MB, format_size
from experiment.traffic import rows
from experiment.traffic.cells import Cells, unit_of, words
from experiment.traffic.choice import EXPORT, choose, refusal
from experiment.traffic.column import Column, limit_rows
from experiment.traffic.csv_layouts import table_columns
from experiment.traffic.json_layouts import json_columns
from experiment.traffic.log_layouts import log_columns
from experiment.traffic.series import DAY_S, MAX_SECONDS, Dates, Recording, Series, Values
from experiment.traffic.table import SAMPLE_ROWS, CsvTable
from experiment.traffic.times import seconds

MAX_BYTES = 100 * MB
_DETECTED_BYTES = 100_000
# The start of a run's record, and a length-prefixed version.
_BINARY_GATLING = re.compile(rb"\x00{4}[\x05-\x20]3\.\d+\.\d")


def read_traffic(
    path: Path,
    *,
    scale: float = 1,
    columns: Sequence[str] = (),
    values: Values | None = None,
    dates: Dates | None = None,
    batch: int | None = None,
) -> Recording:
    """Read a traffic file, adding up `columns`. Invocations count as messages only if the mapping's `batch` is 1."""
    try:
        chosen = choose(_columns(path, events=values == "event"), columns, told=values is not None)
        series, readings = _read(chosen, values, dates, batch)
        return Recording(series.scaled(scale), readings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _content(path: Path) -> bytes:
    """The file's content in UTF-8, with Unix line ends."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"larger than the limit of {format_size(MAX_BYTES)}; export fewer columns or less time")
    if _BINARY_GATLING.match(content):
        raise InputError(
            "this is Gatling's binary log, whose format is not public; export the requests a second from its report"
            " as a CSV, like time,rate"
        )
    # Trying every encoding on all of a large file takes seconds. This cut splits no character, in UTF-16 either.
    cut = (content.find(b"\n", _DETECTED_BYTES) + 1) // 2 * 2
    matches = charset_normalizer.from_bytes(content[: cut or None], threshold=0.5, cp_exclusion=["ascii"])
    # A table has too few words to detect a language from, and what decodes as UTF-8 is hardly ever anything else.
    found = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if found is None or content.startswith(b"PK\x03\x04"):
        raise InputError('not text; unpack it, or in a spreadsheet save it as "CSV UTF-8"')
    content = content.decode(found.encoding, "replace").encode().removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _columns(path: Path, *, events: bool) -> list[Column]:
    content = _content(path)
    if columns := log_columns(content):
        return columns
    if content[:1000].lstrip().startswith((b"{", b"[{", b"[\n")):
        return json_columns(content)
    limit_rows(content.count(b"\n") - SAMPLE_ROWS)
    return table_columns(CsvTable(content), events=events)


def _read(columns: list[Column], values: Values | None, dates: Dates | None, batch: int | None) -> Recording:
    @cache  # a table's columns share their times
    def times_of(stamps: Cells) -> Floats:
        times = seconds(stamps, dates)
        if np.ptp(times) > MAX_SECONDS:
            reason = f"is more than {MAX_SECONDS // DAY_S} days after the earliest time; check both"
            raise stamps.refused(int(times.argmax()), reason)
        return times

    parts, readings = [], []
    for column in columns:
        name, (stamps, cells) = repr(column.name[:60]), column.load()
        if reason := refusal(column, words(unit_of(cells))):
            raise InputError(f"{name} {reason}; {EXPORT}")
        if column.is_log and values != "event":
            raise InputError("this is a log, with a row for each request; give --values event to count its rows")
        if values == "event" and not column.is_log:
            raise InputError(f"{name} has a row for each period, not for each message; leave out --values event")
        if not len(stamps):
            raise InputError(f"{name} has no rows; check the time range and the names in the query")
        times = times_of(stamps)
        if column.is_log:
            series, reading = rows.of_events(column, times)
        else:
            series, reading = rows.of_values(column, stamps, cells, times, values, batch)
        parts.append((np.floor(times.min()) if column.is_log else times.min(), series))
        readings.append(reading)
    return Recording(_added(parts), tuple(readings))


def _added(parts: list[tuple[float, Series]]) -> Series:
    """Add up several series, each given with the time at which it starts."""
    if len(parts) == 1:
        return parts[0][1]
    origin = min(start for start, _ in parts)
    each = [np.round(start - origin + np.cumsum(np.append(0, series.seconds)), 3) for start, series in parts]
    edges = np.unique(np.concatenate(each))
    if edges[-1] > MAX_SECONDS + max(series.spacing_s for _, series in parts):
        raise InputError(f"together, the series last more than {MAX_SECONDS // DAY_S} days; check their times")
    rates = np.zeros(len(edges) - 1)
    for own, (_, series) in zip(each, parts, strict=True):
        rates += np.pad(series.rates, 1)[np.searchsorted(own, edges[:-1], side="right")]
    return Series.of_steps(edges, rates, max(series.spacing_s for _, series in parts))
