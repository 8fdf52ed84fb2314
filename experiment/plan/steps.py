"""A profile as a plan spells it: holds, ramps, repeats and CSV replays."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from experiment.errors import InputError
from experiment.plan.fields import Count, Keys, Number, Seconds, within
from experiment.plan.profile import Profile

MAX_STEPS = 100_000


class Step(Keys):
    """Move from the previous rate (zero at first) to `rate` over `ramp`, then stay there for `hold`."""

    rate: Number
    ramp: Seconds | None = None
    hold: Seconds | None = None

    @model_validator(mode="after")
    def _takes_time(self) -> Self:
        if self.ramp is None and self.hold is None:
            raise InputError('a step needs a time: add hold = "30s", ramp = "10s" or both')
        return self


class Repeat(Keys):
    repeat: Annotated[Count, within(1)]
    steps: "Steps"


class Replay(Keys):
    csv: str  # relative to the plan
    scale: Annotated[Number, Field(gt=0)] = 1
    column: Annotated[tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = ()
    values: Literal["rate", "count", "counter", "event"] | None = None
    dates: Literal["dmy", "mdy"] | None = None


def _flatten(value: Any, info: ValidationInfo) -> list[Step]:
    """Repeats and replays become plain steps, so that a resolved plan stands alone."""
    context: dict[str, Any] = {"folder": Path(), "batch": (info.data or {}).get("batch"), **(info.context or {})}
    flat: list[Step] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        table = {"csv": item} if isinstance(item, str) else item
        keys = table.keys() if isinstance(table, dict) else set()
        times = 1
        if "csv" in keys:
            steps = _replay(Replay.model_validate(table), context["folder"], context["batch"])
        elif keys & {"repeat", "steps"}:
            repeat = Repeat.model_validate(table, context=context)
            steps, times = list(repeat.steps), repeat.repeat
        else:
            steps = [Step.model_validate(table)]
        _refuse_too_many(len(flat) + len(steps) * times)
        flat += steps * times
    return flat


Steps = Annotated[tuple[Step, ...], BeforeValidator(_flatten), Field(min_length=1)]


def _refuse_too_many(steps: int) -> None:
    if steps > MAX_STEPS:
        raise InputError(f"a profile holds at most {MAX_STEPS:,} steps: use fewer repeats or a shorter CSV")


def _replay(replay: Replay, folder: Path, batch: int | None) -> list[Step]:
    from experiment.traffic.files import read_traffic

    try:
        path = folder / Path(replay.csv).expanduser()
    except RuntimeError as error:
        raise InputError(f"csv: {replay.csv[:100]!r} names a home folder that does not exist") from error
    series, _ = read_traffic(
        path, scale=replay.scale, columns=replay.column, values=replay.values, dates=replay.dates, batch=batch
    )
    _refuse_too_many(len(series.rates))
    return steps_of(series.profile())


def steps_of(profile: Profile) -> list[Step]:
    steps = []
    rate = 0.0
    for seconds, start, end in profile.segments:
        if start == end:
            steps.append(Step.model_construct(rate=end, hold=seconds))
        else:
            if start != rate:
                steps.append(Step.model_construct(rate=start, hold=0.0))
            steps.append(Step.model_construct(rate=end, ramp=seconds))
        rate = end
    return steps


def profile_of(steps: Iterable[Step]) -> Profile:
    segments = []
    rate = 0.0
    for step in steps:
        segments += [(step.ramp or 0, rate, step.rate), (step.hold or 0, step.rate, step.rate)]
        rate = step.rate
    return Profile(segments)
