"""A column's cells as text, and their reading as numbers. One number format is chosen for the whole column."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.plan.units import plain_number

EMPTY = ("", "null", "NaN", "undefined")  # as Grafana and Prometheus write a missing value

_MAX_NUMBER = 1e100  # far from where a sum of them would overflow
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}
# As Grafana formats a value: 1.20K req/s
QUANTITY = re.compile(
    r"(?P<number>[-+]?[.,]?\d[\d.,' _]*?([eE][-+]?\d+)?) ?(?P<factor>k|K|Mil|M)??"
    r" ?(?P<unit>([a-z]*|[kKMG]?i?B)/(s|sec|m|min|h)|[ermtq]ps|%)?"
)


class BadCell(InputError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


@dataclass(frozen=True, eq=False)
class Cells:
    texts: pl.Series
    rows: pl.Series  # where each is in the file, as `place` takes it
    place: Callable[[int], str]
    heading: str = ""  # in lower-case words
    point_first: bool = True  # where commas separate the fields, 1.250 is a decimal

    def __len__(self) -> int:
        return len(self.texts)

    def where(self, wanted: pl.Series) -> Self:
        return replace(self, texts=self.texts.filter(wanted), rows=self.rows.filter(wanted))

    def refused(self, index: int, reason: str) -> BadCell:
        return BadCell(f"{self.place(self.rows[int(index)])}: {self.texts[int(index)][:60]!r} {reason}", index)

    def each(self, keys: pl.Series, read: Callable[[str], float]) -> Floats:
        """Call `read` once for each distinct key; it refuses a key with a ValueError. A null key gives NaN."""
        distinct, values = keys.drop_nulls().unique(maintain_order=True), []
        for key in distinct:
            try:
                values.append(read(key))
            except ValueError as error:
                raise self.refused((keys == key).arg_true()[0], str(error)) from error
        return keys.replace_strict(distinct, values, default=None, return_dtype=pl.Float64).to_numpy()


def words(text: str) -> str:
    """The text as lower-case words, so `msgsPerSec` and `msgs/sec` match, without CloudWatch's `[avg: 28,500]`."""
    text = re.sub(r"\[\w+: [^\]%]*\]", "", text[:2000]).replace("/", " per ").replace("%", " percent ")
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def unit_of(cells: Cells) -> str:
    """What follows the column's numbers, like `req/s`."""
    first = next((text for text in cells.texts.head(10_000) if text not in (*EMPTY, "0")), "")
    quantity = QUANTITY.fullmatch(first[:80])
    return (quantity and quantity["unit"]) or ""


def numbers(cells: Cells) -> Floats:
    """The column's numbers, with NaN where a cell is empty."""
    texts = cells.texts.str.strip_suffix(unit_of(cells)).str.strip_chars_end()
    decimal_commas = texts.str.contains(",", literal=True).any() or not cells.point_first
    readings = possible(lambda mark: _numbers(cells, texts, mark), ".," if decimal_commas else ".")
    first, second = readings[0], readings[-1]
    if not cells.point_first and len(doubtful := np.flatnonzero(abs(first - second) > 0)):
        at = doubtful[0]
        raise cells.refused(at, f"could be {first[at]:g} or {second[at]:g}; save the file without thousands separators")
    return first


def possible(read: Callable[[str], Floats], spellings: Iterable[str]) -> list[Floats]:
    """Read the column in each spelling that fits all of it. If none does, raise the error that came furthest down."""
    readings, failures = [], []
    for spelling in spellings:
        try:
            readings.append(read(spelling))
        except BadCell as error:
            failures.append(error)
    if not readings:
        raise max(failures, key=lambda failure: failure.index)
    return readings


def _numbers(cells: Cells, texts: pl.Series, mark: str) -> Floats:
    """polars converts plain numbers, and `plain_number` reads the rest."""

    def read(text: str) -> float:
        quantity = QUANTITY.fullmatch(text) if len(text) < 40 else None
        plain = plain_number(quantity["number"], mark) if quantity and not quantity["unit"] else None
        if not quantity or plain is None or float(plain) >= _MAX_NUMBER:
            raise ValueError("is not a number of zero or more, spelled like the others; correct it or its row")
        return round(float(plain) * _FACTORS[quantity["factor"]], 6) if quantity["factor"] else float(plain)

    bare = texts.str.contains(rf"^[0-9]{{1,30}}([{mark}][0-9]*)?([eE][-+]?0?[0-9])?$")
    values = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    return np.where(bare.to_numpy(), values, cells.each(texts.set(bare | texts.is_in(EMPTY), None), read))
