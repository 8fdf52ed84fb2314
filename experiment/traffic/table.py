"""Find the table in a CSV file, below titles and above totals. Its top is read row by row, and its body by polars."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

import polars as pl

from experiment.errors import InputError
from experiment.traffic.cells import EMPTY, Cells, words
from experiment.traffic.choice import TRAFFIC_NAME
from experiment.traffic.column import MAX_COLUMNS, limit_rows
from experiment.traffic.times import is_number, is_time

ColumnKind = Literal["number", "time", "text"]

SAMPLE_ROWS = 200
_LINE = pl.col("line")
_DELIMITERS = "\t;|,"  # the comma last, since it also turns up inside numbers and dates
_SURELY_TIME = re.compile("time ?stamp|ts|epoch|time")
_TIME_NAME = re.compile(
    r"\b(t|time|timestamp|ts|date|datetime|epoch|elapsed|offset|(?<!per )(sec|second|minute|hour)s?)\b"
)


class Row(NamedTuple):
    lines_above: int
    texts: list[str]

    def cell(self, column: int) -> str:
        return self.texts[column] if column < len(self.texts) else ""


class CsvTable:
    def __init__(self, content: bytes) -> None:
        samples = {d: list(islice(filter(_has_content, _rows(content, d)), SAMPLE_ROWS)) for d in _DELIMITERS}
        shapes = {d: [tuple(map(_kind, row.texts)) for row in rows] for d, rows in samples.items()}
        # A log with a row for each message may have nothing but its times.
        is_data = _has_value if any(_has_value(shape) for d in shapes for shape in shapes[d]) else _has_time
        self.delimiter = max(
            shapes, key=lambda d: (sum(map(is_data, shapes[d])), any(len(shape) > 1 for shape in shapes[d]))
        )
        rows, kinds = samples[self.delimiter], shapes[self.delimiter]
        usual = Counter(filter(is_data, reversed(kinds)))
        if not usual:
            raise InputError(
                "no row has both a time and a number; it needs two columns, like time,rate and 0,500. If this is a log,"
                " cut out its times, one to a line, and give those with --values event"
            )
        self.kinds = usual.most_common(1)[0][0]
        first = kinds.index(self.kinds)
        # A row with one bad cell is data, which will be reported as bad, and not a heading.
        while first and any(a == b != "text" for a, b in zip(kinds[first - 1], self.kinds, strict=False)):
            first -= 1
        self.head, self.sample = rows[:first], rows[first:]  # CloudWatch spreads a column's name over five rows
        self.width = max(len(row.texts) for row in rows)
        self._lines_above = self.sample[0].lines_above
        self._body = self._tidied(content.split(b"\n", self._lines_above)[-1])
        self._read: dict[int, pl.Series] = {}

    def above(self, column: int) -> list[str]:
        """The heading cells above a column. A row with a single cell is a title, and is left out."""
        rows = [row for row in self.head if sum(map(bool, row.texts)) > 1 or self.width == 1]
        return [text for row in rows if (text := row.cell(column))]

    def name(self, column: int) -> str:
        return next((text for row in reversed(self.head) if (text := row.cell(column))), f"column {column + 1}")

    def heading(self, column: int) -> str:
        return words(" ".join(self.above(column)))

    def find(self, name: str) -> int | None:
        return next(
            (column for column in range(self.width) if name.casefold() in map(str.casefold, self.above(column))), None
        )

    @cached_property
    def numeric(self) -> list[int]:
        """The columns of numbers. A column that is empty throughout the sample counts, as a quiet queue's may be."""
        found = []
        for column in range(self.width):
            first = next((text for row in self.sample if (text := row.cell(column)) not in EMPTY), None)
            unseen = first is None and len(self.head) + len(self.sample) == SAMPLE_ROWS and bool(self.above(column))
            if self.kinds[column : column + 1] == ("number",) or is_number(first or "") or unseen:
                found.append(column)
        return found

    @cached_property
    def time_columns(self) -> list[int]:
        """The column of times, or two columns if the date and the time of day are separate."""
        times = [column for column, kind in enumerate(self.kinds) if kind == "time"]
        named = [column for column in self.numeric if _SURELY_TIME.fullmatch(self.heading(column))]
        if not times or (named and named[0] < times[0]):  # an address or a version only looks like a time
            likely = [column for column in self.numeric if _TIME_NAME.search(self.heading(column))]
            others = sorted(self.numeric, key=lambda column: bool(TRAFFIC_NAME.search(self.heading(column))))
            return (named or likely or others)[:1]
        days = [column for column in times if ":" not in self.sample[0].cell(column)]
        clocks = [column for column in times if re.match(r"\d+:", self.sample[0].cell(column))]
        return [days[0], clocks[0]] if days and clocks else times[:1]

    @cached_property
    def stamps(self) -> Cells:
        first, *others = map(self._texts, self.time_columns)
        texts = first + " " + others[0] if others else first
        stamps = self._cells(texts, self.time_columns[0]).where(self._is_data & (first != ""))
        limit_rows(len(stamps))
        return stamps

    def cells(self, column: int) -> Cells:
        """A column's cells, aligned row for row with `stamps`."""
        cells, timed = self._cells(self._texts(column), column), self._texts(self.time_columns[0]) != ""
        if len(lost := cells.where(self._is_data & ~timed & (cells.texts != ""))):
            raise lost.refused(0, "has no time; fill it in, or delete the row")
        return cells.where(self._is_data & timed)

    def refuse_split_numbers(self) -> None:
        """Refuse a row in which an unquoted number like 10,000 is split in two, as it would be read as 10."""
        if self.delimiter != ",":
            return
        width = max((len(row.texts) for row in self.head), default=0)
        width = width if width > 1 else min((len(row.texts) for row in self.sample if len(row.texts) > 1), default=1)
        field, digits = r'(?:(?:"[^"\n]*")+|[^,"\n]*),', " *[0-9.]+ *"
        too_long = rf"^(?:{field}){{{width - 1}}}(?:{digits},|(?:{field})+{digits}(?:,|$))"
        if found := _first_line(self._body, _LINE.str.contains(too_long)):
            index, line = found
            count = len(next(_rows(line.encode(), ",")).texts)
            raise InputError(
                f"line {self._lines_above + index + 1}: {line[:60]!r} has {count} fields, not {width};"
                " put a number that has a comma in quotes"
            )

    @cached_property
    def _is_data(self) -> pl.Series:
        """Which rows are data: not headings repeated where exports were joined, nor totals and notes at the end."""
        column = self.time_columns[0]
        times = self._texts(column)
        timed = (times != "").arg_true().tail(SAMPLE_ROWS).reverse()
        last = next((row for row in timed if not _is_footer(times[row])), -1)
        headings = [text for row in self.head if (text := row.cell(column))]
        return ~times.is_in(headings) & (pl.int_range(len(times), eager=True) <= last)

    def _cells(self, texts: pl.Series, column: int) -> Cells:
        rows = pl.int_range(len(texts), eager=True)
        return Cells(texts, rows, self._place, self.heading(column), point_first=self.delimiter == ",")

    def _place(self, index: int) -> str:
        """The line number of a row. A quoted cell may hold a line break, so the rows before it are parsed."""
        if b'"' in self._body:
            index = next((row.lines_above for row in islice(_rows(self._body, self.delimiter), index, None)), index)
        return f"line {self._lines_above + index + 1}"

    def _texts(self, column: int) -> pl.Series:
        if column not in self._read:
            try:
                frame = pl.scan_csv(
                    self._body,
                    has_header=False,
                    separator=self.delimiter,
                    schema={str(index): pl.String for index in range(self.width)},
                    truncate_ragged_lines=True,
                    missing_columns="insert",
                    extra_columns="ignore",
                )
                texts = frame.select(pl.col(str(column)).fill_null("").str.normalize("NFKC").str.strip_chars())
                self._read[column] = texts.collect().to_series()
            except pl.exceptions.PolarsError as error:
                raise InputError("not CSV that can be read: look for a quotation mark that is not closed") from error
        return self._read[column]

    def _tidied(self, body: bytes) -> bytes:
        """Blank out comments, and remove what polars refuses: space around a quoted cell, and quotes in a bare one."""
        mark, bare = f"[{self.delimiter}]", f'[^"{self.delimiter}]'
        sound = rf'^(?:(?:(?:"[^"]*")+|{bare}*)(?:{mark}|$))*$'
        if b"\n# " in body:
            body = re.sub(rb"\n# .*", b"\n", body)
        if b'"' in body and _first_line(body, ~_LINE.str.contains(sound)):
            body = re.sub(rf'(?m)(^|{mark}) *((?:"[^"]*")+) *|"'.encode(), rb"\1\2", body)
        return body


def _first_line(content: bytes, wanted: pl.Expr) -> tuple[int, str] | None:
    found = pl.scan_lines(content, row_index_name="index").filter(wanted).head(1).collect()
    return found.row(0) if len(found) else None


def _kind(text: str) -> ColumnKind:
    """A cell's kind. A percentage is not a number here, since it may be the heading of a percentile."""
    return "number" if is_number(text) and "%" not in text else "time" if is_time(text) else "text"


def _has_value(shape: tuple[ColumnKind, ...]) -> bool:
    return "number" in shape and len(shape) - shape.count("text") >= 2


def _has_time(shape: tuple[ColumnKind, ...]) -> bool:
    return len(shape) > shape.count("text")


def _has_content(row: Row) -> bool:
    return any(row.texts) and not row.texts[0].startswith("# ")


def _is_footer(time: str) -> bool:
    return not time[:1].isdigit() and (
        _kind(time) == "text" or bool(re.match(r"[^\W\d]{4,}:? (?!\d\d?\b|\d{4}$)", time))
    )


def _rows(content: bytes, delimiter: str) -> Iterator[Row]:
    """Parse the rows. NFKC normalisation turns no-break spaces and full-width digits into plain ones."""
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"), delimiter=delimiter, skipinitialspace=True)
    lines_above = 0
    try:
        for fields in reader:
            if len(fields) > MAX_COLUMNS:
                raise csv.Error(f"more columns than the limit of {MAX_COLUMNS:,}")
            yield Row(lines_above, [unicodedata.normalize("NFKC", field).strip() for field in fields])
            lines_above = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not CSV that can be read: {error}") from error
