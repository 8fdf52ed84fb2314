"""Read the line that the test function logs for each invocation.

    pb1 <environment> <sequence> <start> <end> <numbers> <waits> <receives> [sizes=] [failures=] [returned=] [error=]

`sequence` counts an execution environment's invocations from 1. `start` and `end` are Lambda's epoch microseconds.
The next three are comma lists with one item for each message: its number, the start in milliseconds less its
`SentTimestamp` (shorter than the timestamp, and as exact), and its receive count.

The rest appear only where they apply. `sizes` has each body's bytes, if they vary. `failures` counts the records that
were made to fail, and `returned` has the places, from 0, of all that the function reported as failed. With `error`,
the whole invocation was made to fail: by the plan's `errors` (`error`), by a failed record where no partial response
is allowed (`record`), or by its tail (`timeout`). A relay's `error` says that the user's function failed (`error`),
timed out (`timeout`) or was throttled (`throttle`), or that Invoke was refused (`denied`) or failed (`unreached`).
"""

from collections.abc import Iterable
from functools import reduce
from itertools import islice

import polars as pl

from experiment.store import tables

_CHUNK = 50_000  # lines held as text at a time
_ROUNDING_S = 1e-3  # two readings of one line can differ in the last bit of its start
_KEY = ("environment", "sequence")
_ORDER = ("start", "environment")
_LINE = (
    r"pb1 (?<environment>[0-9a-f]+) (?<sequence>[0-9]+) (?<start>[0-9]+) (?<end>[0-9]+)"
    r" (?<numbers>[0-9,]+) (?<waits>[-0-9,]+) (?<receives>[0-9,]+)"
    r"(?<more>(?: [a-z]+=[0-9a-z,]+)*)"
)


def parse_lines(lines: Iterable[str]) -> pl.DataFrame:
    """The invocations table, in order of start. Other log lines are skipped, and a repeated line counts once."""
    remaining = iter(lines)
    chunks = iter(lambda: list(islice(remaining, _CHUNK)), [])
    return reduce(merged, map(_parse_chunk, chunks), tables.INVOCATIONS.schema.to_frame())


def merged(known: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """Merge two tables from `parse_lines`. Only the rows that overlap are copied, since a table can be 1 GB."""
    if known.is_empty() or found.is_empty():
        return found if known.is_empty() else known
    earlier = int((known["start"] < found["start"][0] - _ROUNDING_S).sum())
    overlap = pl.concat([known[earlier:], found]).unique(_KEY).sort(_ORDER)
    return pl.concat([known[:earlier], overlap], rechunk=False)


def _parse_chunk(lines: list[str]) -> pl.DataFrame:
    def items(text: pl.Expr) -> pl.Expr:
        return text.str.split(",").cast(pl.List(pl.Int64))

    def optional(name: str) -> pl.Expr:
        return pl.col("more").str.extract(f" {name}=([^ ]+)")

    start = pl.col("start").cast(pl.Int64)
    return (
        pl.Series("line", lines, pl.String)
        .str.extract_groups(_LINE)
        .struct.unnest()
        .drop_nulls()
        .select(
            "environment",
            "sequence",
            start=start / 1e6,
            end=pl.col("end").cast(pl.Int64) / 1e6,
            numbers=items(pl.col("numbers")),
            sent_ms=start // 1000 - items(pl.col("waits")),
            receives=items(pl.col("receives")),
            sizes=items(optional("sizes")),
            failures=optional("failures"),
            returned=items(optional("returned")),
            error=optional("error"),
        )
        .cast(tables.INVOCATIONS.schema)
        .unique(_KEY)
        .sort(_ORDER)
    )
