"""The inputs and the outputs of a calibration's measurements."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from analysis.observations.observed import Observed
from analysis.result import Interval, TrialResult
from analysis.student import t_exceeded
from experiment.arrays import Flags, Floats
from experiment.behaviours import Behaviours
from experiment.calibration import KEYS, Figure
from experiment.plan.trial import Trial

CLOCK_S = 0.001  # SentTimestamp is in whole milliseconds


class Ran(NamedTuple):
    """A valid trial."""

    trial: Trial
    result: TrialResult
    seen: Observed

    @property
    def is_cold(self) -> Flags:
        """For each invocation, whether it was the first in its execution environment."""
        return np.asarray(self.seen.invocations["sequence"].to_numpy() == 1)

    @property
    def sent(self) -> Floats:
        """For each invocation, when its first message was sent."""
        return np.asarray(self.seen.invocations["sent_ms"].list.first().to_numpy() / 1000)

    def received(self, known: Behaviours) -> Floats:
        """For each invocation, when the poller took its batch from the queue."""
        return self.seen.starts - known.overhead - self.is_cold * (known.cold_start + self.trial.init)


class Reading(NamedTuple):
    """A behaviour's figure, and the points that show it."""

    figure: Figure
    x: Floats
    y: Floats
    fitted: Floats | None = None  # at each x, if the figure is not simply the level of the points


@dataclass
class Readings:
    """A calibration's readings. They are added one behaviour at a time, and later measurements use earlier ones."""

    trials: dict[str, Ran]  # by name
    found: dict[str, Reading] = field(default_factory=dict)
    misfits: list[str] = field(default_factory=list)  # the trials whose behaviour the model cannot reproduce

    def named(self, prefix: str) -> list[Ran]:
        return [one for name, one in self.trials.items() if name.startswith(prefix)]

    def add(self, key: str, figure: Figure, x: Floats, y: Floats, fitted: Floats | None = None) -> None:
        """Record a reading, with its numbers rounded and kept within the behaviour's allowed range."""
        minimum, maximum, _ = KEYS[key].metadata["bounds"]
        kind = round if KEYS[key].type is int else lambda number: float(f"{number:.4g}")
        numbers = {name: kind(min(max(number, minimum), maximum)) for name, number in figure if number is not None}
        self.found[key] = Reading(Figure(**numbers), x, y, fitted)

    @property
    def known(self) -> Behaviours:
        """The values so far, and the usual assumptions for the rest."""
        values = {key: one.figure.value for key, one in self.found.items() if one.figure.value is not None}
        return Behaviours(**values)  # type: ignore[arg-type]


def scaled(interval: Interval, factor: float) -> Figure:
    return Figure(**{name: float(number * factor) for name, number in interval})


def around(value: float, reach: float) -> Figure:
    return Figure(value=float(value), low=float(value - reach), high=float(value + reach))


def margin(samples: Floats) -> float:
    """How far the 95% interval of the samples' mean reaches each way."""
    return t_exceeded(min(len(samples) - 1, 100), 0.025) * float(samples.std(ddof=1)) / math.sqrt(len(samples))
