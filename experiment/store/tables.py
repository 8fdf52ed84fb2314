"""The raw observations of a trial, each a Parquet file in its folder.

A file carries its own checksum, so that the two are written as one and any Parquet reader still opens it: the SHA-256
of its bytes, taken with zeros in the digest's place, in the footer's key-value metadata. A file without one, from an
older run or another program, can only be checked for values that no trial could give.
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from experiment.errors import InputError
from experiment.store.files import write_atomically

# A file has a checksum if it holds either of these, so that damage to one does not switch the check off.
_KEY, _LABEL = b"pollerbench.checksum", b"sha256-of-file:"
_BLANK = b"0" * 64

_DAY_S = 86_400
_PER_MESSAGE = ("numbers", "sent_ms", "receives")


class DamagedTable(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged: restore it from a copy, or run the trial again")


@dataclass(frozen=True, eq=False)
class StoredTable:
    name: str
    schema: pl.Schema
    possible: tuple[pl.Expr, ...] = ()  # conditions that every row of an undamaged table meets
    optional: tuple[str, ...] = ()  # columns that may be null, or absent

    def whole(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with exactly this table's columns and types."""
        absent = {name: pl.lit(None) for name in self.optional if name not in frame.columns}
        return frame.with_columns(**absent).select(self.schema.names()).cast(self.schema)

    def write(self, folder: Path, frame: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        metadata = {_KEY.decode(): (_LABEL + _BLANK).decode()}
        self.whole(frame).write_parquet(buffer, metadata=metadata)
        write_atomically(self.path(folder), _with_checksum(buffer.getvalue()))

    def read(self, folder: Path) -> pl.DataFrame:
        """Read the table. It is empty if the trial did not get far enough to write it."""
        path = self.path(folder)
        if not path.exists():
            return self.schema.to_frame()
        content = path.read_bytes()
        has_checksum = _KEY in content or _LABEL in content
        if has_checksum and content != _with_checksum(content):
            raise DamagedTable(path)
        try:
            frame = self.whole(self._columns(content))
            if has_checksum or self._is_possible(frame):
                return frame
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise DamagedTable(path) from error
        raise DamagedTable(path)

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.parquet"

    def _columns(self, content: bytes) -> pl.DataFrame:
        """Read each column into one chunk, which NumPy can use without a copy. Leave out all-null optional columns."""
        scan = pl.scan_parquet(content)
        columns = (scan.select(name).collect().to_series() for name in scan.collect_schema())
        return pl.DataFrame([one.rechunk() for one in columns if one.count() or one.name not in self.optional])

    def _is_possible(self, frame: pl.DataFrame) -> bool:
        return frame.drop(self.optional).drop_nulls().filter(True, *self.possible).height == frame.height


def _with_checksum(content: bytes) -> bytes:
    before, label, rest = content.rpartition(_LABEL)
    after = rest[len(_BLANK) :]
    digest = hashlib.sha256(b"".join((before, label, _BLANK, after))).hexdigest()
    return b"".join((before, label, digest.encode(), after))


def _near(times: pl.Expr, others: pl.Expr, days: int) -> pl.Expr:
    return (times - others).abs() <= days * _DAY_S


# One row for each second of sending: the fields of `experiment.store.sending.SendSecond`.
SENDS = StoredTable(
    "sends",
    pl.Schema(
        dict.fromkeys(("second", "planned", "sent", "failed", "requests", "retries", "throttled"), pl.Int64())
        | dict.fromkeys(("lateness_ms", "latency_ms", "cpu"), pl.Float64())
    ),
    (pl.all_horizontal(pl.all().is_between(0, 2**32)), pl.col("second") <= 2 * _DAY_S),
)

# One row for each logged invocation. `start` and `end` are epoch seconds, `sent_ms` is SentTimestamp.
# `experiment.store.log_line` explains the rest.
INVOCATIONS = StoredTable(
    "invocations",
    pl.Schema(
        {
            "environment": pl.String(),
            "sequence": pl.UInt32(),
            "start": pl.Float64(),
            "end": pl.Float64(),
            "numbers": pl.List(pl.UInt32()),
            "sent_ms": pl.List(pl.Int64()),
            "receives": pl.List(pl.UInt16()),
            "sizes": pl.List(pl.UInt32()),
            "failures": pl.UInt16(),
            "returned": pl.List(pl.UInt16()),
            "error": pl.String(),
        }
    ),
    (
        _near(pl.col("start"), pl.col("start").median(), days=2),
        _near(pl.col("end"), pl.col("start"), days=1),
        _near(pl.col("sent_ms").list.min() / 1000, pl.col("start"), days=2),
        _near(pl.col("sent_ms").list.max() / 1000, pl.col("start"), days=2),
        *(pl.col(name).list.drop_nulls().list.len() == pl.col("numbers").list.len() for name in _PER_MESSAGE),
        *(pl.col(name).list.len() == pl.col("numbers").list.len() for name in _PER_MESSAGE),
    ),
    optional=("sizes", "failures", "returned", "error"),
)

# One row for each CloudWatch data point; `minute` is the epoch second at which it starts. No row means unknown.
METRICS = StoredTable(
    "metrics",
    pl.Schema({"metric": pl.String(), "minute": pl.Float64(), "value": pl.Float64()}),
    (_near(pl.col("minute"), pl.col("minute").median(), days=30), pl.col("value").is_between(0, 2**40)),
)

# One row for each message found in the dead-letter queue.
DEAD_LETTERS = StoredTable("dead_letters", pl.Schema({"number": pl.UInt32()}))

# The metrics that are collected, by dimension, each with its statistic.
MAPPING_METRICS = {
    "ProvisionedPollers": "Maximum",
    "PolledEventCount": "Sum",
    "InvokedEventCount": "Sum",
    "DeletedEventCount": "Sum",
    "FailedInvokeEventCount": "Sum",
}
FUNCTION_METRICS = {"Invocations": "Sum", "Errors": "Sum", "Throttles": "Sum", "ConcurrentExecutions": "Maximum"}
# Statistics of Duration, in milliseconds, of the user's own function.
OWN_FUNCTION_METRICS = {"OwnDurationSum": "Sum", "OwnDurationCount": "SampleCount"}
