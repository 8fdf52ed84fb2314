"""One plan and one mapping, merged into the deployment that is judged."""

import math
from dataclasses import replace
from typing import Any

from analysis.gate.inputs.request import Request, Target
from analysis.gate.judgement import Gate, Subject
from analysis.gate.wording.consumer import differences, taken_from_plan
from analysis.model.consumer import Consumer
from analysis.result import Result, settings_of
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.measurement import with_measurement
from analysis.sizing.inputs.options import SizeTable
from analysis.sizing.inputs.proof_table import telling_trials, with_proof
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.rules import with_enough_receives
from analysis.sizing.scenario import Scenario
from analysis.sizing.trials import TriedDeployment
from experiment.errors import InputError
from experiment.infrastructure.mapping import NUMBERS, FoundMapping, Unknown
from experiment.plan.mapping import FIFO_BATCHING
from experiment.plan.trial import Spike


def subject_of(target: Target, found: FoundMapping | None, request: Request) -> Subject:
    asked, scenario, trial = _scenarios(target, found, request)
    assert asked.slo
    planned, _ = _deployment_of(None, trial, scenario)
    deployment, unknown = _deployment_of(found, trial, scenario)
    notes = [*taken_from_plan(deployment, unknown), *differences(found, trial), *found.remarks] if found else []
    if not found and deployment.max_receives != trial.max_receives:
        notes.append(f"The plan states no maxReceiveCount. This traffic needs at least {deployment.max_receives:,}.")
    if not deployment.fifo:
        scenario = replace(scenario, consumer=scenario.consumer.with_workload(groups=None, hot_groups=None))
    scenario = with_measurement(scenario, *request.measured)
    if measured := scenario.measured:  # a measurement holds only for its own batching
        planned = planned._replace(setting=deployment.setting)
        scenario = replace(scenario, tried=_trials(asked, measured.run)) if measured.run.search else scenario
        if measured.run.recommended and not scenario.proven:
            notes.append("The --measured run's passes do not count, as it had another profile, baseline or SLO.")
    if not scenario.tried:
        scenario = with_proof(scenario)
    unknown_keys = [key for key in unknown if key != "managed_instances"]
    return Subject(Gate(scenario, asked.slo), deployment, planned, found, unknown_keys, notes)


def _trials(asked: Scenario, result: Result) -> tuple[TriedDeployment, ...]:
    """A search's trials with this plan's traffic and SLO. A miss with no baseline counts, as one only adds windows."""
    from analysis.search.space import Space

    planned = settings_of(Space.of_scenario(asked).trial)
    return tuple(
        TriedDeployment(
            Deployment.of(Consumer.of_trial(spike)), bool(one.slo_met), one.slo_age_s or 0, bool(one.shortened)
        )
        for spike, one in telling_trials(result)
        if all(one.settings.get(key) == planned.get(key) for key in ("profile", "slo", "init", "backlog"))
        and (spike.baseline == planned.get("baseline") or not (spike.baseline or one.slo_met))
    )


def _scenarios(target: Target, found: FoundMapping | None, request: Request) -> tuple[Scenario, Scenario, Spike]:
    """The scenario as `prove` reads it, the one to judge by, and the plan's trial."""
    source = target.source
    batching = {"batch": found.setting.batch, "batch_window": f"{found.setting.batch_window_s}s"} if found else {}
    asked = read_scenario({"source": source, "trial": target.table.trial, "assume": request.assume, **batching})
    assert asked.plan
    table = SizeTable.model_validate(asked.plan.sizing)
    if asked.slo is None:
        raise InputError(f'{source}: there is no SLO to check; add slo = "p99 < 10s" to its trial')
    # The plan's own maximum is a setting to judge. It does not limit the search for the nearest setting that passes.
    cap = asked.cap if table.cap or table.db_connections else None
    # With `reserved`, the table's concurrency is the function's own reservation, and says nothing of the account.
    unreserved = None if table.reserved else table.account_concurrency
    concurrency = (
        request.account_concurrency or unreserved or target.table.account_limit or asked.consumer.account_concurrency
    )
    consumer = replace(asked.consumer, account_concurrency=concurrency)
    if found is None and asked.current is None:
        raise InputError(f"{source}: its trials have several settings; choose one with --trial, or give --against")
    (trial,) = asked.plan.trials
    assert isinstance(trial, Spike)
    if table.reserved and not trial.reserved_concurrency:
        trial = trial.model_copy(update={"reserved_concurrency": consumer.reserved_concurrency})
    return asked, replace(asked, consumer=consumer, cap=cap, doubts=()), trial


def _deployment_of(
    found: FoundMapping | None, trial: Spike, scenario: Scenario
) -> tuple[Deployment, dict[str, Unknown]]:
    """The deployment, where a file's values outrank the plan's; and the values that the file cannot tell, with why."""
    values: dict[str, Any] = {}
    if found:
        reserved = found.reservation.concurrency if found.reservation else Unknown("its function is declared elsewhere")
        values = found.function._asdict() | found.queue._asdict()
        values |= {"reserved_concurrency": reserved, "partial_batch": found.partial_batch, "enabled": found.enabled}
        trial = trial.model_copy(update={key: getattr(found.setting, key) for key in NUMBERS})
    unknown = {key: value for key, value in values.items() if isinstance(value, Unknown)}
    known = {key: value for key, value in values.items() if key not in {*unknown, "managed_instances"}}
    # A timeout that the plan leaves to its default follows from the file's batching, and from the other timeout.
    timeouts = {key: known[f"{key}_s"] for key in ("timeout", "visibility_timeout") if f"{key}_s" in known}
    planned = Consumer.of_trial(trial.model_copy(update=timeouts))
    deployment = Deployment.of(replace(planned, retention_s=scenario.consumer.retention_s)).changed(**known)
    if "timeout_s" in unknown and not trial.timeout:  # nothing states a timeout, so assume one that is long enough
        least_s = math.floor(trial.named_invocation(trial.batch)) + 1
        deployment = deployment._replace(timeout_s=max(deployment.timeout_s, least_s))
    if "max_receives" not in {*known, *trial.model_fields_set}:
        deployment = with_enough_receives(deployment, scenario)
    if found:
        _require_judgeable(found, deployment, trial, unknown)
    return deployment, unknown


def _require_judgeable(found: FoundMapping, deployment: Deployment, trial: Spike, unknown: dict[str, Unknown]) -> None:
    for key, value in unknown.items():
        if value.lacks_parameter and key != "memory_mb":  # memory changes no verdict
            raise InputError(f"{found.id}: {value.reason}")
    if found.function.managed_instances is True:
        raise InputError(
            f"{found.id} invokes a function on Lambda Managed Instances, which scale by the instance; `check` does not"
            " model that, so it gives no answer"
        )
    if deployment.fifo and not trial.fifo:
        raise InputError(f"{found.id} reads a FIFO queue, whose groups limit it; add groups = N to the plan")
    if deployment.fifo and deployment.setting.refused_for_fifo:
        raise InputError(f"{found.id} would not deploy, as {FIFO_BATCHING}")
