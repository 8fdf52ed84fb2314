"""A trial second by second."""

import numpy as np
import polars as pl

from analysis.observations.observed import Observed
from experiment.arrays import Floats, Integers, Slots

_CHUNK = 2**15  # timestamps handled at once, so that the temporary arrays stay in the CPU cache
_COUNTS = ("second", "offered", "sent", "processed", "backlog", "concurrency")
SCHEMA = pl.Schema(
    dict.fromkeys(_COUNTS, pl.Int64())
    | dict.fromkeys(("age_p50", "age_p99", "age_max"), pl.Float64())
    | {"pollers": pl.Int64(), "model_backlog": pl.Float64()}
)


def timeline(seen: Observed, origin: float, seconds: int, *columns: pl.DataFrame) -> pl.DataFrame:
    """The columns that every trial has, joined by `second` with those of its kind. Any other column is null."""
    frame = pl.DataFrame(
        {
            "second": np.arange(seconds),
            "processed": np.bincount(slot_of(seen.ends, origin, seconds), seen.fresh, seconds),
            "concurrency": peak_concurrency(seen, origin, seconds),
        }
    )
    for more in (*columns, _pollers(seen, origin, seconds)):
        frame = frame.join(more.cast({"second": pl.Int64}), on="second", how="left", maintain_order="left")
    absent = {name: pl.lit(None) for name in SCHEMA if name not in frame.columns}
    return frame.with_columns(**absent).select(SCHEMA.names()).cast(SCHEMA)


def by_second(**columns: Floats | Integers) -> pl.DataFrame:
    """A frame of these columns, with a `second` column that counts from 0."""
    return pl.DataFrame(columns).with_row_index("second")


def slot_of(times: Floats, origin: float, slots: int, width: float = 1) -> Slots:
    """Which of `slots` spans of `width` seconds each time falls in. A time outside them goes to the nearest."""
    found = np.empty(len(times), np.int32)
    for first in range(0, len(times), _CHUNK):
        found[first : first + _CHUNK] = np.clip((times[first : first + _CHUNK] - origin) / width, 0, slots - 1)
    return found


def peak_concurrency(seen: Observed, origin: float, slots: int, width: float = 1) -> Integers:
    """The most invocations at once in each span of `width` seconds."""
    peaks = seen.running_at(origin + width * np.arange(slots))
    inside = (seen.starts >= origin) & (seen.starts < origin + slots * width)
    np.maximum.at(peaks, slot_of(seen.starts[inside], origin, slots, width), seen.running[inside])
    return peaks


def _pollers(seen: Observed, origin: float, seconds: int) -> pl.DataFrame:
    minutes = by_second(minute=(origin + np.arange(seconds)) // 60 * 60)
    counts = seen.series("ProvisionedPollers").group_by(pl.col("minute") // 60 * 60).agg(pollers=pl.col("value").max())
    return minutes.join(counts, on="minute").drop("minute")
