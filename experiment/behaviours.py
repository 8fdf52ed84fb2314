"""How Lambda's event source mappings behave: what AWS documents, and what is assumed where it says nothing.

`--emulate KEY=VALUE` sets a key in the emulator, and `--assume KEY=VALUE` sets it in the model. The two share this list
and no logic.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from experiment import limits
from experiment.errors import InputError, parsed, suggest
from experiment.plan.units import (
    GB,
    format_duration,
    format_size,
    parse_count,
    parse_decimal,
    parse_duration,
    parse_number,
    parse_size,
)

# The Lambda guide says that a mapping lowers its concurrency after throttles and errors, but not by how much.
THROTTLE_BACK_OFF = 0.2  # Assumed: a throttle takes away this share of the concurrency...
THROTTLE_BACK_OFF_GAP_S = 1.0  # ...at most this often.
FIRST_THROTTLE_RETRY_S = 1.0  # Assumed: the mean of a throttled batch's first random pause, which doubles each time.
# Each failed invocation takes away this share of the concurrency above the five that a mapping starts with. It is
# chosen to match the one measurement that was found (rehanvdm.com, "ESM vs Lambda Errors").
ERROR_BACK_OFF = 0.07

# Assumed: a poller that had to wait for a free slot may then catch up on its rate limits, by this long plus the
# batching window. Otherwise, with uneven durations, two nearly equal limits would deliver less than either allows. An
# idle poller earns no such credit.
CREDIT_S = 1.0
SCALER_TICK_S = 0.1  # Assumed: the scaler looks at the queue this often...
EMPTY_S = 0.25  # ...and scales down if the queue was empty at any time within this long.
CAUTIOUS_LAG_S = 5.0  # AWS promises only that provisioned mode reacts "within seconds"


def key(default: float | None, parse: Callable[[str], float], minimum: float, maximum: float, unit: str = "") -> Any:
    """A field that KEY=VALUE can set."""
    return field(default=default, metadata={"parse": parse, "bounds": (minimum, maximum, unit)})


def _disorder(text: str) -> float:
    return math.inf if text.lower() == "random" else parse_duration(text)


@dataclass(frozen=True)
class Behaviours:
    """The behaviours that can be set by name. Times are in seconds and sizes in bytes."""

    # One poller's limits: concurrent invocations (slots), receives a second, bytes a second, and messages per receive.
    slots: int = key(limits.POLLER_CONCURRENCY, parse_count, 1, 1000)
    polls: float = key(limits.POLLER_POLLS_PER_S, parse_decimal, 0.01, 10_000)
    bandwidth: int = key(limits.POLLER_BYTES_PER_S, parse_size, 1, 10 * GB, " bytes")
    fill: int = key(limits.MESSAGES_PER_POLL, parse_count, 1, limits.MAX_BATCH)
    # Assumed: how long a batch holds its slot beyond the function's own time, and what Lambda adds to a cold start.
    overhead: float = key(0.02, parse_duration, 0, 900, " seconds")
    cold_start: float = key(0.15, parse_duration, 0, 900, " seconds")
    idle_poll: float = key(limits.LONG_POLL_S, parse_duration, 0.1, 900, " seconds")  # between idle receives
    # Assumed: a standard queue hands out each message as if it had been sent up to this much later.
    disorder: float = key(1.0, _disorder, 0, math.inf)
    # The scaler. Its two rates of growth are documented, and the rest is assumed.
    ramp: float = key(limits.POLLERS_PER_MINUTE, parse_number, 0, 1_000_000, " pollers a minute")
    default_ramp: float = key(limits.DEFAULT_MODE_CONCURRENCY_PER_MINUTE, parse_number, 0, 1_000_000, " a minute")
    scale_down: float | None = key(None, parse_number, 0, 1_000_000, " pollers a minute")  # None: as fast as `ramp`
    scale_every: float = key(0.0, parse_duration, 0, 3600, " seconds")  # 0: the scaler acts continuously
    scale_lag: float = key(0.25, parse_duration, 0, 3600, " seconds")

    @property
    def pollers_removed(self) -> float:
        """The number of pollers that the scaler removes in a minute."""
        return self.ramp if self.scale_down is None else self.scale_down


def parse_keys(kind: type[Behaviours], pairs: Iterable[str], option: str) -> dict[str, Any]:
    """Parse KEY=VALUE pairs. If a key is given twice, the later value wins."""
    known = {setting.name: setting.metadata for setting in fields(kind)}
    values: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        name = name.lower().replace("-", "_")
        if not equals:
            raise InputError(f"{option}: {pair[:60]!r} has no value: write KEY=VALUE, like slots=3")
        if name not in known:
            raise InputError(f"{option}: {name[:60]!r} is not a setting{suggest(name, known)}")
        values[name] = parsed(f"{option} {name}", text, known[name]["parse"])
        minimum, maximum, unit = known[name]["bounds"]
        if not minimum <= values[name] <= maximum:
            raise InputError(f"{option} {name}: must be from {minimum:,} to {maximum:,}{unit}")
    return values


def spell_key(name: str, value: float) -> str:
    """A behaviour's value, as KEY=VALUE takes it."""
    parse = next(setting.metadata["parse"] for setting in fields(Behaviours) if setting.name == name)
    if parse in (parse_duration, _disorder):
        return "random" if value == math.inf else format_duration(value)
    return format_size(round(value)) if parse is parse_size else f"{value:.6g}"
