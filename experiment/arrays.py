"""Type aliases for NumPy arrays, and a way to find the runs in an array of flags."""

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Slots = NDArray[np.int32]  # the second, or other slot of time, of each message


def runs(flags: Flags, max_gap: int = 0) -> list[tuple[int, int]]:
    """The start and exclusive end of each run of true values. A run may bridge up to `max_gap` false ones."""
    places = np.flatnonzero(flags)
    parts = np.split(places, np.flatnonzero(np.diff(places) > max_gap + 1) + 1)
    return [(int(part[0]), int(part[-1]) + 1) for part in parts if len(part)]
