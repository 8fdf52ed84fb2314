"""Read a column's cells as times."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
from dateutil import parser

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.plan.units import parse_duration
from experiment.traffic.cells import QUANTITY, Cells, numbers, possible
from experiment.traffic.series import DAY_S, Dates

_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
_CLOCK = re.compile(r"(?<![\d:+])(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?!\d)(?: ?([ap])\.?m\b\.?)?", re.I)
_DURATION = re.compile(r"([\d.,]+ ?(ms|s|secs?|m|mins?|h) ?)+", re.IGNORECASE)
_DATE = re.compile(r"\d[-/.]\d+[-/.]\d|\d\d?[- ][a-z]{3,9}\.?[- ]\d\d|[a-z]{3,9}\.? \d\d?,? \d{4}", re.IGNORECASE)
_MONTH = re.compile(r"\d{4}[-/]\d\d|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]\d{4}", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(?<![\d/.-])(\d\d?)([-/.])(\d\d?)(?:\2(\d{4}|\d\d))?(?![\d:])")
_TIME_UNITS = {"ms|millis|milliseconds?": 0.001, "mins?|minutes?": 60, "h|hrs?|hours?": 3600, "days?": DAY_S}
_SUMMER_TIME = re.compile(r"\w+DT|[CEWM]EST|MESZ|BST")


def is_number(text: str) -> bool:
    return len(text) <= 80 and bool(QUANTITY.fullmatch(text)) and not _DOTTED_DATE.fullmatch(text)


def is_time(text: str) -> bool:
    """Whether the text is a date, a time of day or a duration. A bare number is none of these."""
    if len(text) > 80 or "://" in text or is_number(text):
        return False
    words = len(re.findall(r"[^\W\d_]{2,}", text))  # a weekday, a month, AM and a zone; more is a sentence
    dated = words <= 4 and (_CLOCK.search(text) or _DATE.search(text))
    return bool(dated or _DURATION.fullmatch(text) or _MONTH.fullmatch(text))


def seconds(cells: Cells, dates: Dates | None) -> Floats:
    """The times in seconds: since the epoch if the column gives dates, and otherwise from an arbitrary origin."""
    first = cells.texts[0][:80]
    if is_number(first):
        return _counted(cells)
    if _DURATION.fullmatch(first):
        return cells.each(cells.texts, _elapsed)
    if _CLOCK.fullmatch(first):
        return _clock_times(cells)
    orders = [dates] if dates else ["dmy", "mdy"] if _YEAR_LAST.search(first) else ["dmy"]
    hours, within = _split_at_hour(cells)
    readings = possible(lambda order: cells.each(hours, _date_reader(order)) + within, orders)
    apart = readings[0] - readings[-1]
    if len(doubtful := np.flatnonzero(abs(apart - apart[0]) > 1)):
        raise cells.refused(
            doubtful[0], 'could be day first or month first; give --dates dmy or mdy (in a plan, dates = "dmy")'
        )
    return readings[0]


def _counted(cells: Cells) -> Floats:
    """Read bare numbers as epoch times, a spreadsheet's serial days, or time elapsed in the heading's unit."""
    values, name = numbers(cells), cells.heading
    if np.isnan(values).any():
        raise cells.refused(int(np.isnan(values).argmax()), "is not a time; correct it or its row")
    for per_second in (1, 1e3, 1e6, 1e9):
        if 9e8 < values[0] / per_second < 4e9:
            return values / per_second
    if values[0] > 1e10:
        raise cells.refused(0, "is neither an epoch time nor a time elapsed; write times like 2026-03-14 09:00:00")
    if len(values) > 1 and not re.search(r"\b(s|secs?|seconds?)\b", name):
        step = np.median(abs(np.diff(values)))
        serial = 30_000 < values[0] < 80_000 and (step < 1 or "date" in name)  # days since 1900
        if serial or (values.max() < 1 and step < 0.05):
            return np.round(values * DAY_S)
    return values * next((factor for unit, factor in _TIME_UNITS.items() if re.search(rf"\b({unit})\b", name)), 1)


def _elapsed(text: str) -> float:
    try:
        return parse_duration(text)
    except InputError as error:
        raise ValueError("is not a time elapsed like the others; write it like 90s or 1m30s") from error


def _split_at_hour(cells: Cells) -> tuple[pl.Series, Floats]:
    """Split each time into its text with minutes and seconds zeroed, and the seconds past that hour.

    That leaves few distinct texts to parse. A text without valid minutes and seconds stays whole.
    """
    head, tail = (pl.col("text").str.splitn(":", 2).struct[part] for part in (0, 1))
    after = pl.col("tail").str.strip_chars_start("0123456789:.,")
    clock = pl.col("tail").str.strip_suffix(pl.col("after")).str.strip_chars_end(".,")
    sound = pl.col("clock").str.contains(r"^[0-5][0-9](:[0-5][0-9]([.,][0-9]+)?)?$")
    zeros = pl.when(pl.col("clock").str.len_bytes() > 2).then(pl.lit(":00:00")).otherwise(pl.lit(":00"))
    minute, second = (
        part.cast(pl.Float64, strict=False).fill_null(0)
        for part in (pl.col("clock").str.head(2), pl.col("clock").str.slice(3).str.replace(",", ".", literal=True))
    )
    split = (
        pl.LazyFrame({"text": cells.texts})
        .with_columns(head=head, tail=tail)
        .with_columns(after=after)
        .with_columns(clock=clock)
        .select(
            hour=pl.when(sound).then(pl.concat_str("head", zeros, "after")).otherwise("text"),
            within=pl.when(sound).then(minute * 60 + second).otherwise(0.0),
        )
        .collect()
    )
    return split["hour"], split["within"].to_numpy()


def _clock_times(cells: Cells) -> Floats:
    minutes_first = "mm ss" in cells.heading and "hh" not in cells.heading

    def read(text: str) -> float:
        clock = _CLOCK.fullmatch(text)
        if not clock:
            raise ValueError("is not a time of day like the others; correct it or its row")
        if int(clock[1]) > 24 and not clock[3] and not minutes_first:
            raise ValueError("could be hours or minutes; write all three of hours, minutes and seconds")
        return _since_midnight(clock)

    hours, within = _split_at_hour(cells)
    times = (cells.each(hours, read) + within) / (60 if minutes_first else 1)
    # Rows may run newest first, or past midnight, so each time is put on the day that is nearest to the previous row.
    return np.unwrap(times, period=DAY_S) if (np.diff(times) < 0).any() else times


def _since_midnight(clock: re.Match[str]) -> float:
    hours = int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])
    return hours * 3600 + int(clock[2]) * 60 + float((clock[3] or "0").replace(",", "."))


def _date_reader(order: str) -> Callable[[str], float]:
    """dateutil is slow, so it is given each distinct day and zone once, and the time of day is added."""

    def year_first(date: re.Match[str]) -> str:
        day, month = (date[1], date[3]) if order == "dmy" or date[2] == "." else (date[3], date[1])
        return f"{datetime(2000 + int(date[4] or 0) % 100, int(month), int(day)):%Y-%m-%d}"

    def zone(name: str | None, offset: int | None) -> int:
        # Only differences between times matter, so a named zone needs only to tell summer from winter.
        return offset if offset is not None else 3600 * bool(_SUMMER_TIME.fullmatch(name or ""))

    @cache
    def midnight(text: str) -> float:
        if not is_time(text) or _CLOCK.fullmatch(text):
            raise ValueError(text)
        # dateutil reads GMT+1 as POSIX does, an hour behind.
        plain = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", _YEAR_LAST.sub(year_first, text, count=1))
        return parser.parse(plain, default=datetime(2000, 1, 1, tzinfo=UTC), tzinfos=zone).timestamp()

    def read(text: str) -> float:
        clock = _CLOCK.search(text)
        try:
            if not clock:
                return midnight(text)
            if int(clock[1]) > 24:
                raise ValueError(text)
            return midnight(f"{text[: clock.start()]}00:00:00{text[clock.end() :]}") + _since_midnight(clock)
        except (ValueError, OverflowError) as error:
            raise ValueError("is not a date and time like the others; write it like 2026-03-14 09:00:00") from error

    return read
