"""What every layout's reader gives: the file's columns, each with what the file says of it."""

from collections.abc import Callable
from dataclasses import dataclass

from experiment.errors import InputError
from experiment.traffic.cells import Cells

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000


@dataclass(frozen=True)
class Column:
    name: str
    load: Callable[[], tuple[Cells, Cells]]  # loads its times and values; only a chosen column is read in full
    heading: str = ""  # all that describes it, in lower-case words
    aliases: tuple[str, ...] = ()  # what else --column may call it
    number: int | None = None  # in a table, from 1
    is_series: bool = False  # one of several series of the same kind, so its name does not show which is wanted
    is_default: bool = False
    is_log: bool = False  # it has a row for each message
    is_metric: bool = False  # the heading is a metric's own name, and not a label that somebody chose
    statistic: str | None = None
    period_s: float | None = None
    on_grid: bool = False  # rows are whole periods apart, and a quiet period has none
    partial: bool = False


def limit_rows(count: float) -> None:
    if count > MAX_ROWS:
        raise InputError(f"more rows than the limit of {MAX_ROWS:,}; export a shorter time or a longer period")
