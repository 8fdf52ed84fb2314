"""A plan's `[proof]` table: what `prove` puts into it, and when it still counts."""

import hashlib
import json
from dataclasses import replace
from datetime import datetime

from analysis.result import Result, SpikeResult
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.measurement import spikes_in
from analysis.sizing.scenario import Scenario
from analysis.sizing.trials import TriedDeployment
from experiment.plan.proof_table import ProofTable, ProofTrial
from experiment.plan.trial import Spike

_SCALING = {"min_pollers", "max_pollers", "max_concurrency"}


def telling_trials(result: Result) -> list[tuple[Spike, SpikeResult]]:
    """A search's misses, and the passes of the setting that it recommends. Any other pass may have been luck."""
    return [
        (spike, one)
        for spike, one in spikes_in(result)
        if one.slo_age_s is not None
        and (not one.slo_met or (result.recommended and result.recommended.min_pollers == spike.mapping.min_pollers))
    ]


def table_of(result: Result, scenario: Scenario) -> ProofTable:
    """The `[proof]` table for a search's result. Its digest is added once the plan is written."""
    trials = [
        ProofTrial(
            **spike.mapping.model_dump(include=_SCALING),
            met=bool(one.slo_met),
            age_s=one.slo_age_s or 0,
            shortened=bool(one.shortened),
        )
        for spike, one in telling_trials(result)
    ]
    return ProofTable(
        evidence=result.evidence,
        run=result.run_id,
        date=datetime.fromisoformat(result.started).date(),
        region=result.region,
        account_concurrency=int(scenario.consumer.account_concurrency),
        digest="",
        trials=trials,
    )


def digest_of(scenario: Scenario, table: ProofTable) -> str:
    """A digest of the table itself, and of all that bears on the ages except the plan's scaling.

    For emulated trials it also covers measured behaviours, so that a later measurement makes the proof lapse.
    """
    consumer, traffic = scenario.consumer, scenario.traffic
    behaviours = consumer.known if table.evidence == "emulated" else scenario.assumed
    deployment = Deployment.of(consumer)._replace(memory_mb=0)
    parts = [
        table.model_dump(mode="json", exclude_defaults=True, exclude={"digest"}),
        consumer.workload.model_dump(mode="json", exclude_defaults=True, exclude={"memory", "payloads"}),
        deployment._asdict() | {"setting": deployment.setting.resolved()},
        [one.round(3).tolist() for one in (traffic.seconds, traffic.rates)],
        [round(float(traffic.before), 3), str(scenario.slo), dict(behaviours)],
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def with_proof(scenario: Scenario) -> Scenario:
    """The scenario with the trials of its plan's proof, unless it asks about something other than they tried."""
    if not (table := scenario.plan and scenario.plan.proof):
        return scenario
    planned, consumer, reason = Deployment.of(scenario.consumer), scenario.consumer, ""
    tried = tuple(
        TriedDeployment(planned.changed(**one.model_dump(include=_SCALING)), one.met, one.age_s, one.shortened)
        for one in table.trials
    )
    passes = (scenario.predict(replace(consumer, mapping=one.deployment.setting)) for one in tried if one.met)
    if table.digest != digest_of(scenario, table):
        reason = "it was edited, or the workload, traffic, SLO, batching, timeouts or assumptions have changed"
    elif consumer.account_concurrency < table.account_concurrency and any(one.takes_all_concurrency for one in passes):
        reason = f"its trials had a concurrency of {table.account_concurrency:,}, and the function now has too little"
    if reason:
        lapsed = f"The plan's proof of {table.date} does not count here, because {reason}. Run `prove --plan` again."
        return replace(scenario, doubts=(*scenario.doubts, lapsed))
    evidence = "emulated" if scenario.evidence == "emulated" else table.evidence
    return replace(scenario, proof=table, tried=tried, evidence=evidence)
