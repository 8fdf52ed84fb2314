"""From a plan and one deployment to the answer of `check`."""

from dataclasses import replace
from pathlib import Path

from analysis.gate.inputs import deployment_of, read_plan_to_check
from analysis.gate.judgement import Gate, TriedDeployment
from analysis.gate.wording import CheckAnswer, described, differences, taken_from_plan
from analysis.model.consumer import Consumer
from analysis.result import Result, settings_of
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.measurement import spikes_in, with_measurement
from analysis.sizing.scenario import Scenario
from experiment.infrastructure.mapping import FoundMapping
from experiment.plan.mapping import MappingSetting


def check(
    source: str, name: str | None, found: FoundMapping | None, run: Path | None, assume: list[str]
) -> CheckAnswer:
    """With no `found`, it judges the plan's own setting."""
    asked, scenario, trial = read_plan_to_check(source, name, found, assume)
    assert asked.slo
    planned, _ = deployment_of(None, trial, scenario)
    deployment, unknown = deployment_of(found, trial, scenario)
    notes = [*taken_from_plan(deployment, unknown), *differences(found, trial), *found.remarks] if found else []
    if not found and deployment.max_receives != trial.max_receives:
        notes.append(f"The plan states no maxReceiveCount. This traffic needs at least {deployment.max_receives:,}.")
    if not deployment.fifo:
        scenario = replace(scenario, consumer=scenario.consumer.with_workload(groups=None, hot_groups=None))
    gate = Gate(with_measurement(scenario, run) if run else scenario, asked.slo)
    if measured := gate.scenario.measured:  # a measurement holds only for its own batching
        planned = planned._replace(setting=deployment.setting)
        gate = _with_trials(gate, asked, measured.run) if measured.run.search else gate
        if measured.run.recommended and not any(one.met for one in gate.tried):
            notes.append("The run's passes do not count here, because it had another profile, baseline or SLO.")
    verdict = gate.explained(deployment)
    nearest = gate.nearest(deployment, planned) if verdict.cause else None
    from_plan = [key for key in unknown if key != "managed_instances"]
    return described(gate, verdict, nearest, found.id if found else None, from_plan, notes)


def _with_trials(gate: Gate, asked: Scenario, result: Result) -> Gate:
    """With the search's trials, if they met this plan's traffic and SLO. A baseline only adds windows to miss."""
    from analysis.search.space import Space

    assert result.search
    planned = settings_of(Space.of_scenario(asked).trial)
    tried = [
        TriedDeployment(Deployment.of(Consumer.of_trial(spike)), bool(one.slo_met), one.slo_age_s, bool(one.shortened))
        for spike, one in spikes_in(result)
        if one.slo_age_s is not None
        and all(one.settings.get(key) == planned.get(key) for key in ("profile", "slo", "init", "backlog"))
        and (spike.baseline == planned.get("baseline") or not (spike.baseline or one.slo_met))
        and (not one.slo_met or _is_recommended(result, spike.mapping))
    ]
    return replace(gate, tried=tuple(tried))


def _is_recommended(result: Result, setting: MappingSetting) -> bool:
    """One pass may be luck: a search recommends only what passed twice."""
    return result.recommended is not None and result.recommended.min_pollers == setting.min_pollers
