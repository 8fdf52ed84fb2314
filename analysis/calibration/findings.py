"""From a calibration's valid trials to its figures, and whether they are confirmed."""

from dataclasses import dataclass
from typing import Any

from analysis.calibration.order import measure_order
from analysis.calibration.poller import measure_poller
from analysis.calibration.prediction import error_of, outcome
from analysis.calibration.readings import Ran, Readings
from analysis.calibration.scaler import measure_scaler
from analysis.calibration.trials import TEST
from analysis.model.consumer import Consumer
from analysis.model.throughput import Throughput
from analysis.result import Interval
from experiment.calibration import KEYS, MAX_ERROR, NEEDED
from experiment.store.folder import CalibrationRecord, SpikeAges


@dataclass(frozen=True)
class Calibrated:
    readings: Readings
    test: tuple[SpikeAges, SpikeAges] | None  # predicted and measured
    out_of_budget: bool

    @classmethod
    def of(cls, trials: list[Ran], record: CalibrationRecord) -> "Calibrated":
        readings = Readings({one.trial.name: one for one in trials if one.result.valid})
        for measure in (measure_poller, measure_scaler, measure_order):
            measure(readings)
        readings.misfits += [name for name, one in readings.trials.items() if _contradicts(one, readings)]
        test = readings.trials.get(TEST)
        tested = outcome(test, readings.known, record.predicted) if test and record.predicted else None
        return cls(readings, tested, record.out_of_budget)

    @property
    def error(self) -> float | None:
        return self.test and round(error_of(*self.test), 4)

    @property
    def lacking(self) -> list[str]:
        return [key for key in NEEDED if key not in self.readings.found]

    @property
    def is_confirmed(self) -> bool:
        return self.error is not None and self.error <= MAX_ERROR and not (self.readings.misfits or self.lacking)

    @property
    def fields(self) -> dict[str, Any]:
        """The calibration's fields of the run's `Result`."""
        figures = {key: self.readings.found[key].figure for key in KEYS if key in self.readings.found}
        values = {key: Interval(**dict(one)) for key, one in figures.items() if one.value is not None}
        return {
            "calibration": dict.fromkeys(KEYS) | values,
            "calibration_bounds": {key: one for key, one in figures.items() if key not in values},
            "calibration_confirmed": self.is_confirmed,
            "prediction_error": self.error,
        }


def _contradicts(ran: Ran, readings: Readings) -> bool:
    """Whether a capacity trial delivered clearly less than the measured limits allow together."""
    if ran.result.kind != "capacity" or not ran.result.eps_per_poller:
        return False
    limits = {key: readings.found.get(key) for key in ("slots", "polls", "bandwidth", "fill")}
    least = {key: one.figure.numbers[0] for key, one in limits.items() if one}
    consumer = Consumer.of_trial(ran.trial).assuming(**least, overhead=readings.known.overhead)
    allowed = Throughput(consumer).eps_per_unit
    return len(least) == len(limits) and ran.result.eps_per_poller.high * (1 + MAX_ERROR) < allowed
