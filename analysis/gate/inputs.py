"""From the options of `check` to what it judges."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.model.consumer import Consumer
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.options import SizeTable
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.rules import with_enough_receives
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.errors import InputError, parsed
from experiment.infrastructure.files import find_mapping
from experiment.infrastructure.mapping import NUMBERS, FoundMapping, Reservation, Unknown
from experiment.plan.mapping import FIFO_BATCHING
from experiment.plan.trial import Spike
from experiment.plan.units import parse_count


def read_against(
    path: Path | None, resource: str | None, pairs: list[str], reserved: str | None
) -> FoundMapping | None:
    if path is None:
        if resource or pairs or reserved:
            raise InputError("--resource, --parameter and --reserved-concurrency have no effect without --against")
        return None
    if not all("=" in pair for pair in pairs):
        raise InputError("--parameter: write it as NAME=VALUE")
    parameters = {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}
    return find_mapping(path, resource, parameters, None if reserved is None else _reservation(reserved))


def _reservation(text: str) -> Reservation:
    return Reservation(None if text.strip().lower() == "none" else parsed("--reserved-concurrency", text, parse_count))


def read_plan_to_check(
    source: str, name: str | None, found: FoundMapping | None, assume: list[str]
) -> tuple[Scenario, Scenario, Spike]:
    """The scenario as `prove` reads it, the one to judge by, and the plan's trial."""
    batching = {"batch": found.setting.batch, "batch_window": f"{found.setting.batch_window_s}s"} if found else {}
    asked = read_scenario({"source": source, "trial": name, "assume": assume, **batching})
    assert asked.plan
    table = SizeTable.model_validate(asked.plan.sizing)
    if asked.slo is None:
        raise InputError(f'{source}: there is no SLO to check; add slo = "p99 < 10s" to its trial')
    # The plan's own maximum is a setting to judge, and no limit on the nearest one that passes.
    cap = asked.cap if table.cap or table.db_connections else None
    consumer = replace(
        asked.consumer, account_concurrency=table.account_concurrency or limits.DEFAULT_ACCOUNT_CONCURRENCY
    )
    if found is None and asked.current is None:
        raise InputError(f"{source}: it has several settings; choose one with --trial, or give --against")
    (trial,) = asked.plan.trials
    assert isinstance(trial, Spike)
    return asked, replace(asked, consumer=consumer, cap=cap, doubts=()), trial


def deployment_of(
    found: FoundMapping | None, trial: Spike, scenario: Scenario
) -> tuple[Deployment, dict[str, Unknown]]:
    """A file's values outrank the plan's. Also gives those that the file cannot tell, each with the reason."""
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
    if "timeout_s" in unknown and not trial.timeout:  # nobody has said that it is too short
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
