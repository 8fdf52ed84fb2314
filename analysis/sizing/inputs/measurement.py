"""A scenario with what was measured in place of what AWS documents: `--measured`."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from analysis.model.consumer import Consumer
from analysis.model.fit import refitted, with_throughput
from analysis.reports.wording import figure, printable
from analysis.result import CapacityResult, Result, SpikeResult, read_result
from analysis.sizing.scenario import Measured, Scenario
from analysis.sizing.wording.terms import consumer_words
from experiment.calibration import Calibration, is_calibration, read_calibration
from experiment.errors import InputError
from experiment.plan.distribution import Durations
from experiment.plan.trial import Capacity, Spike
from experiment.plan.workload import Workload

_MAX_LISTED = 8
_FULL = 0.99  # a batch counts as full from this share of the batch size
_ANY_PROFILE = [{"rate": 1, "hold": "1s"}]  # a placeholder: a result holds only the digest of a long profile


def with_measurement(scenario: Scenario, *paths: Path) -> Scenario:
    """Applies the last calibration in `paths`, and on top of it the last run, which must be of this very workload.

    A capacity run gives a poller's throughput, and a search its fitted model.
    """
    found = {path: read_calibration(path) if is_calibration(path) else _read_run(path) for path in paths}
    calibrations = [one for one in found.values() if isinstance(one, Calibration)]
    if calibrations:
        scenario = with_calibration(scenario, calibrations[-1])
    runs = [(path, one) for path, one in found.items() if isinstance(one, Result)]
    return _with_run(scenario, *runs[-1]) if runs else scenario


def _read_run(path: Path) -> Calibration | Result:
    result = read_result(path)
    return result.calibrated or result


def with_calibration(scenario: Scenario, calibration: Calibration) -> Scenario:
    consumer = scenario.consumer.calibrated(calibration).assuming(**scenario.assumed)
    evidence = "emulated" if scenario.evidence == "emulated" else calibration.evidence
    return replace(scenario, consumer=consumer, evidence=evidence)


def _with_run(scenario: Scenario, run: Path, result: Result) -> Scenario:
    try:
        return (_with_fit if result.search else _with_throughput)(scenario, result, run)
    except ValidationError as error:
        raise InputError(f"{run}: a trial's settings are damaged; write it again with `pollerbench report`") from error


def spikes_in(result: Result) -> list[tuple[Spike, SpikeResult]]:
    """The run's valid spike trials, each as its settings (with a placeholder profile) and its result."""
    return [
        (Spike.model_validate(found.settings | {"name": "-", "profile": _ANY_PROFILE}), found)
        for found in result.trials
        if isinstance(found, SpikeResult) and found.valid
    ]


def _with_fit(scenario: Scenario, result: Result, run: Path) -> Scenario:
    assert result.search
    if not (spikes := spikes_in(result)):
        raise InputError(f"--measured: {run} has no valid trial; run `pollerbench prove` again")
    consumers = [Consumer.of_trial(spike) for spike, _ in spikes]
    # Where the user left the batching open, it is the one that the run's own sizing chose.
    proved = {"batch": consumers[-1].mapping.batch, "batch_window": consumers[-1].mapping.batch_window_s}
    chosen = {key: value for key, value in proved.items() if scenario.may_change(key)}  # type: ignore[arg-type]
    scenario = replace(scenario, consumer=scenario.consumer.with_mapping(**chosen))
    if _work(scenario.consumer) not in map(_work, consumers):
        raise InputError(
            f"--measured: {run} proved another workload, and a measurement holds only for its own. Run `pollerbench"
            f" prove` on yours, or leave out --measured.\n  It proved: {printable(consumer_words(consumers[-1]))}"
            f"\n  Yours is: {consumer_words(scenario.consumer)}"
        )
    fitted = result.search.fitted
    worse = {name: high if name == "lag_s" else low for name, (low, high) in fitted.intervals.items()}
    likely, worst = (refitted(scenario.consumer, one) for one in (fitted, fitted.model_copy(update=worse)))
    ends = {key: value for key, value in worst.known.items() if value != likely.known[key]}
    return scenario.with_measured(replace(likely, worst={**likely.worst, **ends}), Measured(result))


def _with_throughput(scenario: Scenario, result: Result, run: Path) -> Scenario:
    """Of several trials of the workload, the slowest counts, at the low end of its interval."""
    trials = [found for found in result.trials if isinstance(found, CapacityResult)]
    matches = [found for found in trials if _is_of(found, scenario.consumer)]
    lows = [(found.eps_per_poller.low, found) for found in matches if found.eps_per_poller]
    low, trial = min(lows, key=lambda pair: pair[0], default=(0, None))
    if trial and low > 0:
        consumer = with_throughput(scenario.consumer, low, trial.batch_fill)
        return scenario.with_measured(consumer, Measured(result, trial))
    raise InputError(
        f"--measured: {run} has no valid capacity trial of this workload, and a measurement holds only for its own. Run"
        f" a plan with {_plan_keys(scenario.consumer)}, or leave out --measured to use the documented limits."
        + "".join(f"\n  {printable(line)}" for line in _what_it_has(trials, matches))
    )


def _consumer(found: CapacityResult) -> Consumer:
    return Consumer.of_trial(Capacity.model_validate(found.settings | {"name": "-"}))


def _is_of(found: CapacityResult, consumer: Consumer) -> bool:
    """Whether the trial measured this consumer's workload.

    A time for each message counts as part of the duration only if it is fixed and the batches were full.
    """
    measured = _consumer(found)
    full = (found.batch_fill or 0) >= _FULL * measured.mapping.batch
    return _work(measured) == _work(consumer) or (full and _work(_folded(measured)) == _work(_folded(consumer)))


def _work(consumer: Consumer) -> tuple[object, ...]:
    """All that bears on a busy poller's throughput."""
    keys, mapping = Workload.model_fields.keys() - {"memory", "init", "backlog", "delay"}, consumer.mapping
    return consumer.workload.model_dump(mode="json", include=keys), mapping.batch, mapping.batch_window_s


def _folded(consumer: Consumer) -> Consumer:
    """The consumer with a full batch's time for each message, if that is fixed, added to its duration instead."""
    duration, each = consumer.workload.duration, consumer.workload.per_message
    if duration.percentiles or not each.fixed:
        return consumer
    added = consumer.mapping.batch * each.low
    whole = Durations(duration.low + added, duration.limit + added)
    return consumer.with_workload(duration=whole, per_message=Durations(0, 0))


def _what_it_has(trials: list[CapacityResult], matches: list[CapacityResult]) -> list[str]:
    known = [f"It measured: {words}" for words in dict.fromkeys(_trial_words(one) for one in trials if one.valid)]
    if len(known) > _MAX_LISTED:
        known[_MAX_LISTED:] = ["..."]
    lines = known or ["It has no valid capacity trial at all."]
    if invalid := next((found for found in matches if not found.valid), None):
        lines.append(f"Trial {invalid.name!r} is invalid: {' '.join(one.message for one in invalid.problems[:1])}")
    return lines


def _trial_words(found: CapacityResult) -> str:
    words = consumer_words(consumer := _consumer(found))
    return f"{words} Messages in a batch: {figure(found.batch_fill)}." if consumer.workload.per_message.high else words


def _plan_keys(consumer: Consumer) -> str:
    keys = consumer.workload.model_dump(mode="json", exclude_defaults=True, exclude={"memory", "backlog", "delay"})
    keys["batch"] = consumer.mapping.batch
    if consumer.mapping.batch_window_s:
        keys["batch_window"] = f"{consumer.mapping.batch_window_s}s"
    return ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
