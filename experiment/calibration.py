"""`calibration.toml`: how AWS's pollers behaved in one run of `calibrate`, for sizing any workload."""

import datetime
import math
import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, PlainSerializer, ValidationError, model_validator

from experiment.behaviours import CAUTIOUS_LAG_S, Behaviours
from experiment.errors import InputError, suggest
from experiment.plan.fields import Keys
from experiment.plan.units import KB

FORMAT = 1
FILE_NAME = "calibration.toml"
MAX_ERROR = 0.15  # a calibration that mispredicts its own test spike by more than this share is unconfirmed
# The assumed time between steps, if the scaler stepped only once: AWS gives its rates by the minute.
LONGEST_STEP_S = 60

KEYS = {one.name: one for one in fields(Behaviours)}
MORE_IS_BETTER = {"slots", "polls", "bandwidth", "fill", "ramp", "default_ramp"}
# Without these, an answer would rest on the very guesses that a calibration is meant to replace.
NEEDED = ("slots", "polls", "bandwidth", "ramp")
_Number = Annotated[float, Field(strict=True), PlainSerializer(lambda n: int(n) if n == int(n) else n)]
_MAX_BYTES = 64 * KB
_HEADING = """\
# Written by `pollerbench calibrate`. Give it to `size`, `check`, `audit` or `prove` as --measured.
# Times are in seconds, sizes in bytes, and rates of scaling per minute. `low` and `high` are the ends of an interval.
# A behaviour with no `value` is only known to lie within its bounds, and one that is absent was not measured.
"""


class Figure(Keys):
    """A measured value within its interval; or, with no value, one bound or two."""

    value: _Number | None = None
    low: _Number | None = None
    high: _Number | None = None

    @property
    def numbers(self) -> list[float]:
        return [number for number in (self.low, self.value, self.high) if number is not None]


class Calibration(Keys):
    format: int = FORMAT
    evidence: Literal["aws", "emulated"]
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")]
    date: datetime.date
    prediction_error: Annotated[float, Field(ge=0)] | None = None  # None: the test spike did not take place
    confirmed: bool
    behaviours: dict[str, Figure] = Field(default_factory=dict)

    @property
    def allowance(self) -> float:
        """The share by which answers lengthen their cautious message age.

        It is 0 for a complete, confirmed calibration, and otherwise the test's error, but at least `MAX_ERROR`.
        """
        error = self.prediction_error or 0
        is_tested = self.prediction_error is not None and error <= MAX_ERROR
        return 0 if self.confirmed and is_tested and not self.lacking else max(error, MAX_ERROR)

    @property
    def lacking(self) -> list[str]:
        return [key for key in NEEDED if key not in self.behaviours]

    @property
    def likely(self) -> dict[str, Any]:
        """The measured values, as arguments for `Behaviours`. Where there are only bounds, the worse one is used."""
        return self.worst | {
            key: _typed(key, one.value) for key, one in self.behaviours.items() if one.value is not None
        }

    @property
    def worst(self) -> dict[str, Any]:
        """The worse end of each interval. For an open end, the worse of the known bound and a cautious assumption."""
        cautious = Behaviours(disorder=math.inf, scale_every=LONGEST_STEP_S, scale_lag=CAUTIOUS_LAG_S)
        ends = {}
        for key, one in self.behaviours.items():
            worse, end = (min, one.low) if key in MORE_IS_BETTER else (max, one.high)
            assumed = cautious.pollers_removed if key == "scale_down" else getattr(cautious, key)
            ends[key] = _typed(key, worse(assumed, *one.numbers) if end is None else end)
        return ends

    @property
    def unmeasured(self) -> list[str]:
        """The behaviours that have no value, and so are still assumed."""
        return [key for key in KEYS if self.behaviours.get(key, Figure()).value is None]

    @model_validator(mode="after")
    def _figures_are_possible(self) -> Self:
        for key, figure in self.behaviours.items():
            if key not in KEYS:
                raise InputError(f"{key[:60]!r} is not one of AWS's behaviours{suggest(key, KEYS)}")
            minimum, maximum, unit = KEYS[key].metadata["bounds"]
            is_whole = figure.numbers and (figure.value is None or None not in (figure.low, figure.high))
            if not is_whole or figure.numbers != sorted(figure.numbers):
                raise InputError(f"{key}: give low, value and high, each at least as large as the one before")
            if figure.numbers[0] < minimum or figure.numbers[-1] > maximum:
                raise InputError(f"{key}: must be from {minimum:,} to {maximum:,}{unit}")
        return self

    def text(self) -> str:
        return _HEADING + tomli_w.dumps(self.model_dump(exclude_none=True))


def _typed(key: str, number: float) -> float:
    return round(number) if KEYS[key].type is int else float(number)


def is_calibration(name: str | Path) -> bool:
    """Whether an option's value names a calibration: a TOML file, or a folder that holds `calibration.toml`."""
    return str(name).lower().endswith(".toml") or os.access(Path(name, FILE_NAME), os.F_OK)


def read_calibration(path: Path) -> Calibration:
    path = path / FILE_NAME if path.is_dir() else path
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    refusal = f"{path} is not a calibration, such as the {FILE_NAME} that `pollerbench calibrate` writes"
    if len(content) > _MAX_BYTES:
        raise InputError(f"{refusal}: it is far too large")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{refusal}: it is not TOML in UTF-8 ({error})") from error
    if "format" not in document:
        raise InputError(f"{refusal}: it has no format")
    if document["format"] != FORMAT:
        found = str(document["format"])[:20]
        raise InputError(f"{path} has format {found!r}, and this pollerbench reads format {FORMAT}: upgrade it")
    try:
        return Calibration.model_validate(document)
    except ValidationError as error:
        detail = error.errors()[0]
        place = ".".join(map(str, detail["loc"][:3]))[:80]
        reason = detail.get("ctx", {}).get("error") or f"{place!r}: {detail['msg']}"
        raise InputError(f"{path}: {reason}") from error
