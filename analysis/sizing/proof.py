"""The spike trial that would prove a setting, and what a run of it must be allowed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from analysis.budget.demand import demand_of
from analysis.budget.estimate import Allowance, Estimate
from analysis.model.backlog import SETTLE_S
from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction
from analysis.model.traffic import Traffic
from analysis.sizing.scenario import TRAFFIC_KEYS, Scenario
from experiment import defaults, limits
from experiment.errors import InputError
from experiment.plan.plans import Plan, parse_plan
from experiment.plan.profile import Profile
from experiment.plan.steps import steps_of
from experiment.plan.trial import MAX_MESSAGES, MAX_SECONDS, Spike
from experiment.plan.units import format_duration

_STRETCH_S = 3600  # how much is replayed of a recording that is too long to replay whole
_MAX_STEPS = 10_000


@dataclass(frozen=True)
class Cut:
    """The stretch that a trial replays, when the whole traffic is too much for one trial."""

    start_s: float
    seconds: float


@dataclass(frozen=True)
class Proof:
    trial: Spike  # its SLO is the scenario's, or what the model expects of a stretch that is worse than the whole
    table: dict[str, Any]  # the plan's `[size]` table
    cut: Cut | None
    account_concurrency: int  # the scenario's, or more if the run needs it
    share: float
    # For `prove`, which tries other settings too.
    search_share: float
    search_cap: int | None  # a cap on concurrency, if the plan's would not keep the search within the account
    max_usd: float
    search_trial_usd: float  # the most that one trial of the search can cost


class _ProofLoad(NamedTuple):
    """A trial's profile. Its first and last seconds may be there only to stand for the baseline."""

    profile: Profile
    before: float = 0
    warm_up_s: float = 0
    cool_down_s: float | None = None  # None: the traffic ends in silence
    cut: Cut | None = None


def spike_of(scenario: Scenario, consumer: Consumer) -> Spike:
    """The trial of this setting under the scenario's workload, traffic and SLO. Its warm-up suits the setting."""
    return _spike(scenario, consumer, _load(scenario, consumer))


def proof_of(scenario: Scenario, consumer: Consumer, *, meets_slo: bool) -> Proof:
    setting, slo = consumer.mapping, scenario.slo
    load = _load(scenario, consumer)
    if load.cut and slo and meets_slo and load.cut.seconds < slo.window:  # the cut omits the calm part of the window
        planned = Prediction(consumer, Traffic.of(load.profile), slo)
        if not planned.reaches(Goal.CAUTIOUS) and math.isfinite(planned.cautious_age_s):
            slo = replace(slo, seconds=math.ceil(planned.cautious_age_s))
    trial = _spike(replace(scenario, slo=slo), consumer, load)
    account = max(
        scenario.consumer.account_concurrency,
        demand_of(trial).expected_concurrency + (limits.MIN_UNRESERVED if consumer.reserved_concurrency else 0),
    )
    allowance = Allowance(account, defaults.MAX_SHARE)
    searched = list(_searched(scenario, trial))
    search_cap = setting.max_concurrency
    outgrows = any(demand_of(other).expected_concurrency > account for other in searched)
    if outgrows and setting.max_pollers and setting.max_pollers * limits.POLLER_CONCURRENCY <= account:
        search_cap = account
    pollers = max(limits.MIN_POLLERS, consumer.max_concurrency // limits.POLLER_CONCURRENCY)
    lowest = _spike(scenario, consumer.with_scaling(limits.MIN_POLLERS, pollers), load)
    max_usd, search_trial_usd = (  # every trial of a search may drain for as long as its lowest minimum needs
        Estimate([Plan((one,)).attempts], defaults.EXPIRY_S, defaults.WAIT_S).costs["total"]
        for one in (trial, trial.model_copy(update={"drain": max(trial.drain_s, lowest.drain_s)}))
    )
    table = _table(scenario, load, trial)
    if consumer.reserved_concurrency != scenario.consumer.reserved_concurrency:
        table["advised_reservation"] = consumer.reserved_concurrency
    if consumer.retention_s != scenario.consumer.retention_s:
        table["retention"] = format_duration(consumer.retention_s)
    share, search_share = allowance.roomy_share(trial), max(map(allowance.roomy_share, searched))
    search_cap = None if search_cap == scenario.cap else search_cap
    return Proof(trial, table, load.cut, account, share, search_share, search_cap, max_usd, search_trial_usd)


def _searched(scenario: Scenario, trial: Spike) -> Iterator[Spike]:
    """The settings of a search that take the most concurrency. A mapping that starts lower overshoots further."""
    trial = trial.model_copy(update={"reserved_concurrency": scenario.consumer.reserved_concurrency})
    yield trial
    if trial.poller_range:
        yield trial.model_copy(update={"min_pollers": limits.MIN_POLLERS})
        yield trial.model_copy(update={"min_pollers": None, "max_pollers": None, "max_concurrency": scenario.cap})


def _table(scenario: Scenario, load: _ProofLoad, trial: Spike) -> dict[str, Any]:
    """What `size` needs besides the trial, to give the same answer from the plan."""
    table = {key: value for key, value in scenario.table.items() if key not in ("slo", "advised_reservation")}
    if len(table.get("measured", ())) == 1:
        (table["measured"],) = table["measured"]
    if not scenario.database:
        table["cap"] = scenario.cap or "none"
    if load.cut and table.keys() & {"peak", "traffic"}:
        return table | ({"slo": str(scenario.slo)} if str(trial.slo) != str(scenario.slo) else {})
    times = {"warm_up": load.warm_up_s or None, "cool_down": load.cool_down_s, "spacing": scenario.spacing_s or None}
    table = {key: value for key, value in table.items() if key not in {*TRAFFIC_KEYS, "baseline"}}
    table |= {"baseline": round(load.before, 6)} if load.before and not trial.baseline else {}
    return table | {key: format_duration(seconds) for key, seconds in times.items() if seconds is not None}


def _spike(scenario: Scenario, consumer: Consumer, load: _ProofLoad) -> Spike:
    workload, profile, slo = consumer.workload, load.profile, scenario.slo
    keys: dict[str, Any] = {"name": "proof", "kind": "spike"}
    if scenario.plan:
        keys["name"] = scenario.plan.trials[0].name
    keys |= workload.model_dump(mode="json", include={"memory", *workload.model_fields_set})
    keys |= consumer.trial.model_dump(mode="json", include=set(consumer.keys)) | {
        "batch_window": format_duration(consumer.mapping.batch_window_s),  # even 0, or `size` would choose it again
        "slo": slo and str(slo),
        "baseline": round(load.before, 6) if slo and slo.before else None,
        "profile": [step.model_dump(mode="json", exclude_none=True) for step in steps_of(profile)],
    }
    try:
        (trial,) = parse_plan(tomli_w.dumps({"trial": {k: v for k, v in keys.items() if v is not None}})).trials
    except InputError as error:
        raise InputError(f"no trial can try this workload: {error}") from error
    assert isinstance(trial, Spike)
    left_s = Prediction(consumer, Traffic.of(profile)).backlog.end_s - profile.duration
    if workload.function and trial.drain_s >= 2 * left_s:  # the default grows once the function's timeout is known
        return trial
    return trial.model_copy(update={"drain": math.ceil(min(MAX_SECONDS, max(trial.drain_s, 2 * left_s)))})


def _load(scenario: Scenario, consumer: Consumer) -> _ProofLoad:
    """The trial's load: all the traffic if a trial can hold it, or else a stretch from the worst backlog on."""
    if scenario.profile:
        return _ProofLoad(scenario.profile)
    prediction = scenario.predict(consumer)
    traffic, backlog = scenario.traffic, prediction.backlog
    waiting = consumer.workload.backlog  # it stands from the first second, so nothing may come before it
    settle_s: float = SETTLE_S
    late_s: float = 0  # how long the baseline is sent at the end, where it cannot come first
    if scenario.slo and prediction.late_baseline:  # it must be sent, as a trial takes an unsent baseline as on time
        settle_s = min(scenario.slo.window, MAX_SECONDS // 2, MAX_MESSAGES // 2 // traffic.before)
        late_s = settle_s if waiting else 0
    if len(traffic.rates) <= _MAX_STEPS:
        warm_up = [] if waiting else backlog.scaler.warm_up(traffic.before, settle_s)
        after = traffic.before if late_s else traffic.after
        tail_s = math.ceil(backlog.end_s - traffic.duration) * backlog.drains + late_s if after else None
        whole = Profile([*warm_up, *_steps(traffic), (tail_s or 0, after, after)])
        if waiting and not whole.total:  # a trial must send something
            return _ProofLoad(Profile([*whole.segments, (1, 1, 1)]), cool_down_s=1)
        if waiting + whole.total <= MAX_MESSAGES and whole.duration <= MAX_SECONDS:
            return _ProofLoad(whole, traffic.before, Profile(warm_up).duration, tail_s)
    start_s = 0 if waiting else _worst_start_s(prediction)
    stretch_s = max(_STRETCH_S, scenario.slo.window if scenario.slo else 0)
    stretch = traffic.between(start_s, start_s + (MAX_SECONDS if len(traffic.rates) == 1 else stretch_s))
    warm_up = [] if waiting else backlog.scaler.warm_up(stretch.before, settle_s)
    lead, replay = Profile(warm_up), Profile(_steps(stretch)[:_MAX_STEPS])
    tail = Profile.hold(traffic.before, late_s)
    room = MAX_MESSAGES - waiting - lead.total - tail.total - 1
    seconds = min(math.floor(MAX_SECONDS - lead.duration - late_s), replay.duration)
    if replay.count(seconds) > room:
        seconds = math.floor(replay.time_of(room - 1)) if room > 0 else 0
    if seconds <= 0:
        raise InputError(f"one trial sends at most {MAX_MESSAGES:,} messages, too few to reach this peak")
    kept = Profile([*warm_up, *_steps(stretch.between(0, seconds)), *tail.segments])
    return _ProofLoad(kept, stretch.before, lead.duration, late_s or None, Cut(start_s, seconds))


def _worst_start_s(prediction: Prediction) -> float:
    """The start of the worst backlog in the worst window, or of the peak if no message waits."""
    backlog, traffic = prediction.backlog, prediction.traffic
    if not len(backlog.spells):
        return float(traffic.times[traffic.rates.argmax()])
    starts = backlog.start[backlog.spells]
    worst = prediction.likely.sample
    inside = (starts + backlog.spell_seconds > worst.start_s) & (starts < worst.start_s + len(worst.stand_ins))
    return float(starts[np.lexsort((backlog.spell_waits, inside))[-1]])


def _steps(traffic: Traffic) -> list[tuple[float, float, float]]:
    return [(s, rate, rate) for s, rate in zip(traffic.seconds.tolist(), traffic.rates.tolist(), strict=True)]
