"""How the emulated account behaves: the keys of `--emulate KEY=VALUE`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from experiment import limits
from experiment.behaviours import Behaviours, key, parse_keys
from experiment.calibration import is_calibration, read_calibration
from experiment.plan.units import parse_count, parse_decimal, parse_duration


@dataclass(frozen=True)
class Settings(Behaviours):
    """AWS's behaviours, the account's concurrency, and the faults that can be injected into a trial."""

    jitter: float = key(0.05, parse_decimal, 0, 1)
    account_concurrency: int = key(limits.DEFAULT_ACCOUNT_CONCURRENCY, parse_count, 1, 1_000_000)
    other_concurrency: int = key(0, parse_count, 0, 1_000_000)
    unseen_concurrency: int = key(0, parse_count, 0, 1_000_000)
    error_rate: float = key(0.0, parse_decimal, 0, 1)
    duplicate_rate: float = key(0.0, parse_decimal, 0, 1)
    log_loss: float = key(0.0, parse_decimal, 0, 1)
    log_delay: float = key(1.0, parse_duration, 0, 86_400, " seconds")
    pollers_offset: int = key(0, partial(parse_count, signed=True), -limits.MIN_POLLERS_LIMIT, limits.MIN_POLLERS_LIMIT)
    poller_metric: int = key(1, parse_count, 0, 1)
    idle_pollers: int = key(1, parse_count, 0, 1)
    drift: float = key(0.0, parse_decimal, -1, 1)
    example: int = key(0, parse_count, 0, 1)
    seed: int = key(0, parse_count, 0, 10**15)


def parse_settings(pairs: list[str]) -> Settings:
    """Parse items that are each KEY=VALUE or the path of a calibration. Of two values for one key, the later wins."""
    values: dict[str, Any] = {}
    for pair in pairs:
        values |= (
            read_calibration(Path(pair)).likely if is_calibration(pair) else parse_keys(Settings, [pair], "--emulate")
        )
    return Settings(**values)
