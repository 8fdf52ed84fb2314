"""What `prove` was asked to do: `size`'s scenario, as the settings to search and the first trial."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.reports.wording import listed
from analysis.result import Result
from analysis.search.forecast import first_plan
from analysis.search.space import Space
from analysis.sizing.decision import recommended
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.plan_file import require_room_for_proof, write_proven
from analysis.sizing.scenario import Scenario
from emulator.settings import parse_settings
from experiment import limits
from experiment.behaviours import Behaviours
from experiment.calibration import KEYS
from experiment.errors import InputError
from experiment.plan.units import format_duration, parse_number
from pollerbench.cli.output import note
from pollerbench.cli.request import Request
from pollerbench.cli.run_options import RunOptions
from pollerbench.cli.scenario_options import live_mapping_of


def read_search(
    typed: Mapping[str, Any], options: RunOptions, baselines: list[str], plan: Path | None, *, full: bool
) -> tuple[Request, Space, Scenario]:
    rate, runs = _rate_and_runs(baselines)
    if plan:
        require_room_for_proof(plan, on_aws=options.aws)
    # --profile and --region say where the mapping is read, and with --aws, where the trials run.
    reads_mapping, account = typed.get("mapping"), {"profile": None, "region": None}
    typed = {**typed, "baseline": rate, **({} if reads_mapping else account)}
    scenario = read_scenario(typed, live_mapping_of(typed))
    if scenario.slo is None:
        raise InputError('There is no SLO to prove: add --slo "p99 < 10s", or slo = "p99 < 10s" to the plan\'s trial')
    if not options.aws:
        quota = max(scenario.consumer.account_concurrency, limits.DEFAULT_ACCOUNT_CONCURRENCY)
        options = replace(options, emulate=[f"account_concurrency={quota}", *(options.emulate or [])])
        options = replace(options, profile=None, region=None) if reads_mapping else options
        if plan:
            _require_same_behaviours(scenario, options.emulate or [])
    space = Space.of_scenario(scenario)
    if (sent_s := space.trial.load.duration) < scenario.traffic.duration - 1:
        note(f"One trial cannot hold all of the traffic, so each replays its worst {format_duration(round(sent_s))}.")
    request = Request.of(first_plan(space, scenario), replace(options, baseline=runs))
    return request, space.with_terms(request.max_cost, recommended(scenario), full=full), scenario


def _require_same_behaviours(scenario: Scenario, emulate: list[str]) -> None:
    """A plan's proof is read under the plan's assumptions, so the emulator has to play just those."""
    calibration, played = scenario.consumer.calibration, parse_settings(emulate)
    assumed = Behaviours(**{**(calibration.likely if calibration else {}), **scenario.assumed})
    if keys := [key for key in KEYS if getattr(played, key) != getattr(assumed, key)]:
        raise InputError(
            f"--plan: the emulator and the plan would differ in {listed(keys)}, so the proof would not be of that plan."
            " Give --emulate the same as --assume and --measured"
        )


def keep_proof(scenario: Scenario, plan: Path | None, result: Result) -> None:
    if plan and result.recommended:
        write_proven(scenario, result, plan)
        then = "Commit it, and run `pollerbench check` on it."
        if result.evidence == "emulated":
            then = "It is only a rehearsal, so replace it with a proof from --aws before you rely on it."
        note(f"Plan: {plan} now holds this proof. {then}")
    elif plan:
        note(f"{plan} was not written, because no setting was proved.")


def _rate_and_runs(baselines: list[str]) -> tuple[str | None, list[Path]]:
    """Split --baseline into a rate, as `size` takes it, and earlier runs, as `run` does. A number is always a rate."""
    rates, runs = [], []
    for text in baselines:
        try:
            parse_number(text)
        except InputError as error:
            if not Path(text).exists():
                raise InputError(f"--baseline: {error}; nor is it the path of an earlier run") from error
            runs.append(Path(text))
        else:
            rates.append(text)
    if len(rates) > 1:
        raise InputError("--baseline: give one rate; for a run whose folder's name is a number, write ./ before it")
    return next(iter(rates), None), runs
