"""The answer for one consumer in words, with a deployment's values under AWS's names."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from analysis.gate.judgement import Gate, Judgement, Subject
from analysis.gate.result import CheckAnswer, DeployedSetting, Nearest, Outcome
from analysis.model.margin import margin_of
from analysis.model.prediction import Goal
from analysis.model.throughput import timeout_share
from analysis.reports.calibration import doubts
from analysis.reports.wording import bare, listed, plural, printable, rounded_money, span
from analysis.sizing.deployment import Deployment
from analysis.sizing.monthly import monthly_cost
from analysis.sizing.result import Margin
from analysis.sizing.wording.rules import NAMES, RESERVED, breach_cause, breach_result
from analysis.sizing.wording.terms import ONLY_EMULATED, assumptions, basis, consumer_words, setting_words
from experiment.infrastructure.mapping import NUMBERS, FoundMapping, Unknown
from experiment.plan.trial import Spike


def described(plan: str, subject: Subject, verdict: Judgement, nearest: Judgement | None) -> CheckAnswer:
    gate, resource = subject.gate, subject.found.id if subject.found else None
    agrees = not verdict.tried or (verdict.prediction and verdict.tried.met == verdict.prediction.reaches(Goal.LIKELY))
    margin = margin_of(verdict.prediction) if verdict.prediction and agrees else None
    who = f"{printable(resource) if resource else 'The mapping in the plan'}, with {_words(verdict.deployment)},"
    return CheckAnswer(
        **dict(outcome(gate, verdict)),
        plan=plan,
        evidence=gate.scenario.evidence,
        resource=resource,
        from_plan=subject.from_plan,
        slo=str(gate.slo),
        slo_s=gate.slo.seconds,
        margin=Margin(**margin._asdict()) if margin else Margin(traffic=None, duration=None),
        nearest=nearest and Nearest(setting=DeployedSetting.deployed(nearest.deployment), age_s=nearest.age_s),
        basis=basis(gate.scenario),
        headline=f"{'MISS' if verdict.cause else 'PASS'}: {who} {_result(gate, verdict)}.",
        advice=[_cause(gate, verdict), _remedy(gate, verdict, nearest)] if verdict.cause else [],
        notes=[*_notes(gate, verdict), *subject.notes],
        age_basis=_age_basis(gate, verdict),
    )


def outcome(gate: Gate, verdict: Judgement) -> Outcome:
    """The verdict and the cost. The cost uses the deployed memory, which the simulation otherwise ignores."""
    scenario, deployment = gate.scenario, verdict.deployment
    priced = replace(scenario, consumer=scenario.consumer.with_workload(memory=deployment.memory_mb))
    return Outcome(
        setting=DeployedSetting.deployed(deployment),
        meets_slo=verdict.cause in (None, "cap"),
        age_s=verdict.age_s,
        cause=verdict.cause,
        usd_month=monthly_cost(priced, verdict.prediction) if verdict.prediction else None,
    )


def _words(deployment: Deployment) -> str:
    values = _named(deployment)
    shown = ("MinimumPollers", "MaximumPollers", "MaximumConcurrency", RESERVED)
    parts = [f"{name} {values[name]:,}" for name in shown if values[name] is not None]
    return listed(parts if deployment.setting.poller_range else ["default mode", *parts])


def _result(gate: Gate, verdict: Judgement) -> str:
    slo, age_s = gate.slo, verdict.age_s
    if verdict.breach:
        return breach_result(verdict.breach, slo)
    if age_s is None:
        drains = verdict.prediction and verdict.prediction.backlog.drains
        return f"misses {slo}: {'too many messages are never processed' if drains else 'messages wait without end'}"
    age = f"the {slo.statistic} message age is {span(age_s)}"
    if verdict.cause is None:
        return f"meets {slo}: {age}"
    if verdict.cause == "cap":
        return f"meets {slo}, but exceeds the plan's cap"
    return f"misses {slo} by {span(age_s - slo.seconds)}: {age}" if age_s >= slo.seconds else "loses messages"


def _cause(gate: Gate, verdict: Judgement) -> str:
    deployment, prediction, peak = verdict.deployment, verdict.prediction, bare(gate.scenario.traffic.peak)
    if verdict.breach:
        return breach_cause(verdict.breach, deployment)
    assert prediction
    backlog, workload = prediction.backlog, prediction.consumer.workload
    waiting = f"{plural(workload.backlog, 'message')} wait at the start"
    demand = waiting if workload.backlog and backlog.ramp_s is not None else f"the peak is {peak} a second"
    retry = f"the queue's visibility timeout of {span(deployment.visibility_timeout_s)}"
    if verdict.cause == "cap":
        return _above_cap(gate, verdict)
    if verdict.tried:
        return (
            f"A trial with {_words(verdict.tried.deployment)} missed on this traffic, and that outranks the simulation."
        )
    match verdict.cause:
        case "ceiling":
            tight = ", which leaves too little to spare" if backlog.is_tight and backlog.ramp_s is not None else ""
            return f"It delivers at most {bare(backlog.scaler.ceiling)} messages a second, and {demand}{tight}."
        case "groups":
            each = bare(prediction.throughput.eps_per_group)
            hot = f", the hottest {workload.hot_groups.count:,} of them with most to do" if workload.hot_groups else ""
            return (
                f"A FIFO message group has one batch in flight at a time, and so delivers at most {each} messages a"
                f" second. The queue has {plural(workload.groups or 0, 'group')}{hot}, and {demand}."
            )
        case "cold_starts":
            return f"Each new execution environment holds its first batch for a cold start of {span(workload.init)}."
        case "retention":
            return f"Its oldest messages outlive the queue's retention of {span(deployment.retention_s)}."
        case "delay":
            return (
                f"The queue delays every message by {span(deployment.delay_s)} (DelaySeconds), which counts in its age."
            )
        case "timeout":
            share = bare(100 * timeout_share(prediction.consumer))
            return (
                f"The function's timeout of {span(deployment.timeout_s)} cuts off {share}% of full batches, whose"
                f" messages return only after {retry}.{_hindrance(deployment)}"
            )
        case "retries":
            return f"A message that fails returns only after {retry}.{_hindrance(deployment)}"
        case "throttles":
            limit = deployment.max_receives
            spent = f" With a maxReceiveCount of {limit:,}, some can end in the dead-letter queue." if limit else ""
            return (
                "To catch up, it scales past the concurrency that the function may use. Lambda then throttles it, and"
                f" those messages return only after {retry}.{spent}"
            )
        case "function":
            return "Even with no backlog, the batching window and the function's own time are too long."
    if workload.backlog:
        return f"It scales up too slowly, as {waiting}."
    return f"It needs {span(backlog.ramp_s or 0)} to scale up to the peak of {peak} messages a second."


def _hindrance(deployment: Deployment) -> str:
    """How a failure holds up other messages."""
    fifo = " Until then it blocks its FIFO group." if deployment.fifo else ""
    slowed = " Without ReportBatchItemFailures, each failed invocation also slows the mapping."
    return fifo + ("" if deployment.setting.partial_batch else slowed)


def _above_cap(gate: Gate, verdict: Judgement) -> str:
    return f"It can run {verdict.above_cap:,} invocations at once, above the plan's cap of {gate.scenario.cap:,}."


def _remedy(gate: Gate, verdict: Judgement, nearest: Judgement | None) -> str:
    if nearest is None:
        return "No setting of the mapping passes. `pollerbench size` on this plan lists what else would help."
    total = outcome(gate, nearest).usd_month
    cost = f", and the cost about {rounded_money(total.likely)} a month" if total else ""
    age = f"The {gate.slo.statistic} age is then {span(nearest.age_s or 0)}{cost}"
    return f"To pass, {_changes(verdict.deployment, nearest.deployment)}. {age}."


def _age_basis(gate: Gate, verdict: Judgement) -> str:
    """Where the headline's age comes from."""
    if verdict.tried and verdict.tried.met:
        return f"The age is the highest from the trials of {_words(verdict.tried.deployment)}."
    if verdict.tried or not (prediction := verdict.prediction) or verdict.age_s is None:
        return ""
    cautious = "The age is a cautious estimate, which allows for slow scaling and bad luck."
    if prediction.age_s < gate.slo.seconds <= prediction.cautious_age_s:
        command = "prove" if gate.scenario.consumer.calibration else "calibrate"
        return (
            f"{cautious} The likely age is {span(prediction.age_s)}, and `pollerbench {command} --aws` can show which"
            " holds."
        )
    return cautious


def _notes(gate: Gate, verdict: Judgement) -> Iterator[str]:
    scenario = gate.scenario
    consumer = scenario.consumer.with_workload(delay=verdict.deployment.delay_s)
    traffic = f"{scenario.traffic_words}, with a peak of {bare(scenario.traffic.peak)} a second"
    yield f"{consumer_words(consumer)} Traffic: {traffic}."
    if scenario.proof and (proven := scenario.proven) and verdict.cause and not gate.trial_for(verdict.deployment):
        yield (
            f"The plan's proof is for {setting_words(proven)}, with the plan's function and queue, so the simulation"
            " judged this deployment."
        )
    if verdict.tried and not verdict.cause and scenario.evidence == "emulated":
        yield ONLY_EMULATED
    if scenario.assumed:
        yield assumptions(scenario.assumed)
    if verdict.above_cap and verdict.cause != "cap":
        yield _above_cap(gate, verdict)
    planned, batch = scenario.plan and scenario.plan.trials[0].batch, verdict.deployment.setting.batch
    if batch != planned and not scenario.consumer.workload.per_message.high:
        yield (
            f"Its batch of {batch:,} is taken to last as long as the plan's batch of {planned:,}. If the time grows"
            " with the batch, add per_message to the plan."
        )
    yield from scenario.doubts
    yield from doubts(scenario.consumer.calibration)


def _named(deployment: Deployment) -> dict[str, int | None]:
    keys = deployment.setting.resolved()
    mapping = {place.name: keys[key] for key, place in NUMBERS.items()}
    return mapping | {name: getattr(deployment, key) for key, name in NAMES.items()}


def _changes(before: Deployment, after: Deployment) -> str:
    old, new = _named(before), _named(after)
    steps = [] if before.enabled else ["enable it"]
    if after.setting.partial_batch and not before.setting.partial_batch:
        steps.append("add ReportBatchItemFailures to FunctionResponseTypes")
    steps += [f"remove {name}" for name, value in new.items() if value is None and old[name] is not None]
    if values := [f"{name} to {value:,}" for name, value in new.items() if value not in (None, old[name])]:
        steps.append(f"set {listed(values, None)}")
    return listed(steps, None)


def taken_from_plan(deployment: Deployment, unknown: Mapping[str, Unknown]) -> Iterator[str]:
    """One sentence for each reason why the file could not tell."""
    reserved, receives = deployment.reserved_concurrency, deployment.max_receives
    values = {
        "reserved_concurrency": f"a reserved concurrency of {reserved:,}" if reserved else "no reserved concurrency",
        "timeout_s": f"a timeout of {span(deployment.timeout_s)}",
        "memory_mb": f"{deployment.memory_mb:,} MB of memory",
        "managed_instances": "no Managed Instances",
        "fifo": "a FIFO queue" if deployment.fifo else "a standard queue (not FIFO)",
        "delay_s": f"a delay of {span(deployment.delay_s)}" if deployment.delay_s else "no delay",
        "visibility_timeout_s": f"a visibility timeout of {span(deployment.visibility_timeout_s)}",
        "max_receives": f"a maxReceiveCount of {receives}",
        "retention_s": f"a retention of {span(deployment.retention_s)}",
        "partial_batch": f"ReportBatchItemFailures {'on' if deployment.setting.partial_batch else 'off'}",
    }
    if keys := [key for key in values if key in unknown]:
        reasons = listed(dict.fromkeys(printable(unknown[key].reason) for key in keys), None)
        option = " If it has another reservation, give --reserved-concurrency." * ("reserved_concurrency" in keys)
        yield f"Because {reasons}, the plan's values are used: {listed((values[key] for key in keys), None)}.{option}"


def differences(found: FoundMapping, trial: Spike) -> Iterator[str]:
    """What the file declares that the plan's workload may not allow for."""
    if trial.fifo and found.queue.fifo is False:
        yield "Its queue is a standard queue, so the plan's message groups were left out."
    if found.filtered is not False:
        has = "has" if found.filtered is True else "may have"
        yield (
            f"The mapping {has} an event filter, and was judged as if every message passed it. Lambda deletes the"
            " messages that do not."
        )
    if found.reservation and (others := found.reservation.shared_with):
        yield (
            f"The function is also invoked by {printable(listed(others))}. This answer gives all of its reserved"
            " concurrency to this mapping, and so holds only while they are idle."
        )
    if isinstance(memory := found.function.memory_mb, int) and memory != trial.memory:
        yield (
            f"The function has {memory:,} MB of memory, and the plan has {trial.memory:,} MB. Lambda gives CPU in step"
            f" with memory, so the answer holds only if the plan's durations are those at {memory:,} MB."
        )
