"""A scenario from a command's options, a plan and a live mapping, any of which may be absent.

Options outrank the rest. A plan says what the consumer must do, so it outranks the live mapping on the workload and the
traffic. The live mapping says what is deployed, so it outranks the plan on the setting.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from analysis.live import LiveMapping
from analysis.model.consumer import Consumer
from analysis.reports.wording import bare, plural, printable
from analysis.sizing.deployment import Deployment
from analysis.sizing.inputs.live import LearntKeys, learnt_from, seen_under
from analysis.sizing.inputs.measurement import with_measurement
from analysis.sizing.inputs.options import SizeOptions, SizeTable, flag, given, missing, validated
from analysis.sizing.inputs.traffic import read_source
from analysis.sizing.rules import breaches, with_enough_receives
from analysis.sizing.scenario import BATCHING, Scenario
from analysis.sizing.wording.rules import breach_cause
from experiment import limits
from experiment.errors import InputError, suggest
from experiment.plan.distribution import Durations
from experiment.plan.mapping import FIFO_BATCHING, Batching, MappingSetting
from experiment.plan.plans import Plan, find_plan, read_plan
from experiment.plan.trial import Spike
from experiment.plan.workload import Workload

_PEAKS_PER_MONTH = 30.0
_LONGEST_MONTH_DAYS = 31
_FULL = 0.99  # a batch counts as full from this share of the batch size
_BODY_KEYS = {"size", "payloads"}
_POLLER_KEYS = {"min_pollers", "max_pollers"}
_SCALING_KEYS = _POLLER_KEYS | {"max_concurrency"}


def read_scenario(typed: Mapping[str, Any], live: LiveMapping | None = None) -> Scenario:
    """`typed` holds the command's parameters. One that is absent or None was not given."""
    plan, table = _read_plan(typed["source"]) if typed.get("source") else (None, {})
    freed = {key for key in BATCHING if str(typed.get(key)).strip().lower() == "any"}
    typed = {key: value for key, value in typed.items() if key not in freed}
    if typed.get("max_pollers") or typed.get("max_concurrency"):  # either one is a cap too, and replaces the plan's
        table = {key: value for key, value in table.items() if key != "cap"}
    texts = SizeOptions.merged(typed, table)
    options = validated(SizeOptions, texts)
    trial, stated = _trial(plan, options) if plan else (None, {})
    if trial and trial.baseline and not typed.get("traffic"):
        texts = {"baseline": trial.baseline} | texts
    if live:  # the queue's delay is part of what is deployed
        stated.pop("delay", None)
    keys = _outranked(given(Workload, stated), given(Workload, typed))
    learnt = learnt_from(live, keys) if live else LearntKeys({}, {}, [])
    if live and "duration" in learnt.workload and (fill := live.batch_fill or 1) < _FULL * live.mapping.batch:
        texts = {"timed_fill": round(fill, 2)} | texts  # if CloudWatch cannot tell, each batch may have held one
    if typed.get("duration") or typed.get("per_message"):
        texts.pop("timed_fill", None)
    texts = learnt.options | texts
    options = validated(SizeOptions, texts)
    workload = _workload(_outranked(learnt.workload, keys), looked_up=bool(live))
    deployed = given(MappingSetting, live.mapping.model_dump(mode="json") if live else stated)
    setting = asked = _setting(deployed, given(MappingSetting, typed))
    if timed := options.timed_fill:
        is_unseen = any(typed.get(key) for key in ("peak", "traffic", "scale"))
        batch = deployed.get("batch", Batching().batch)
        held = "an unknown number" if live and not live.batch_fill else f"{bare(timed)} of {batch:,} messages"
        learnt.doubts.append(_thin_batches(held, in_proportion=is_unseen))
        if is_unseen:
            each = workload.slower(1 / max(1, timed)).duration
            workload = workload.model_copy(update={"duration": Durations(0, 0), "per_message": each})
            del texts["timed_fill"]
            options = validated(SizeOptions, texts)
    batching = setting.model_copy(update=dict.fromkeys(_SCALING_KEYS))
    timeout_s, visibility_s = _timeouts_s(options, trial, live, workload.named_invocation(setting.batch))
    reserved = trial.reserved_concurrency if trial else None
    reserved = None if reserved == options.advised_reservation else reserved
    concurrency = options.account_concurrency or limits.DEFAULT_ACCOUNT_CONCURRENCY
    if reserved or options.reserved:
        reserved = concurrency if typed.get("account_concurrency") or not reserved else reserved
        concurrency = max(concurrency, limits.DEFAULT_ACCOUNT_CONCURRENCY)
    consumer = Consumer(
        workload,
        batching,
        reserved_concurrency=reserved,
        timeout=timeout_s,
        visibility_timeout=visibility_s,
        max_receives=trial.max_receives if trial else limits.ADVISED_MAX_RECEIVES,
        retention_s=options.retention or limits.DEFAULT_RETENTION_S,
        account_concurrency=concurrency,
        known={**(live.behaviours if live else {}), **options.assumed},
    )
    source = read_source(options, trial, live, workload.backlog, setting.batch)
    slo = options.slo or (trial.slo if trial else None)
    if live or (trial and not given(MappingSetting, typed).keys() & _SCALING_KEYS):
        # Today's setting keeps the deployed batching: one that the user typed is a change to consider.
        now = live.mapping if live else _setting(deployed, {})
        setting = setting.model_copy(update={"batch": now.batch, "batch_window": now.batch_window_s})
    current = setting if live or "kind" in stated or setting.poller_range or setting.max_concurrency else None
    if current and not live and workload.fifo and (refused := current.refused_for_fifo):
        raise InputError(f"{flag(refused)}: today's setting is in default mode, and {FIFO_BATCHING}")
    scenario = Scenario(
        consumer=consumer,
        traffic=source.traffic,
        slo=slo and slo.amid(0 if source.spacing_s else source.traffic.before),  # a recording shows its own baseline
        current=current,
        cap=_cap(options, asked),
        fixed=frozenset(key for key in BATCHING - freed if typed.get(key) is not None or (key in stated and not live)),
        timed_fill=options.timed_fill,
        seen=seen_under(live, typed) if live else None,
        seen_fill=live.batch_fill if live and not (trial or options.peak or options.traffic) else options.batch_fill,
        assumed=options.assumed,
        peaks_per_month=_peaks_per_month(options, fills_month=source.fills_month),
        peaks_at=options.peaks_at,
        prices=options.prices(fifo=workload.fifo),
        x86=options.architecture == "x86_64",
        database=options.database_limit,
        evidence="emulated" if options.emulated else "documented",
        spacing_s=source.spacing_s,
        plan=replace(plan, trials=(trial,)) if plan and trial else None,
        profile=source.profile,
        traffic_words=source.words,
        doubts=(*learnt.doubts, *_time_held_constant(typed, consumer, deployed)),
        table=given(SizeTable, texts),
    )
    for breach, deployment in breaches(Deployment.of(consumer), scenario):
        if typed.get(key := breach.key.removesuffix("_s")):
            raise InputError(f"{flag(key)}: this is too short. {breach_cause(breach, deployment)}")
    scenario = replace(scenario, today=_today(scenario, trial, live))
    return with_measurement(scenario, *options.measured) if options.measured else scenario


def _thin_batches(held: str, *, in_proportion: bool) -> str:
    timed = f"The function's duration was measured on batches that held {held}."
    if not in_proportion:
        return f"{timed} Under a backlog they are full: if that takes longer, give --per-message."
    return (
        f"{timed} Other traffic may fill them, so the function's time is taken to grow in proportion to the batch,"
        " which is the worst case. If a full batch takes less, give --duration, with or without --per-message."
    )


def _peaks_per_month(options: SizeOptions, *, fills_month: bool) -> float | None:
    """How many peaks a month has, or None if the traffic fills the month."""
    if not options.peaks_at:
        default = None if fills_month else _PEAKS_PER_MONTH
        return default if options.peaks_per_month is None else options.peaks_per_month
    daily = len(options.peaks_at.minutes)
    if (options.peaks_per_month or 0) > daily * _LONGEST_MONTH_DAYS:
        raise InputError(
            f"--peaks-at: it names {plural(daily, 'peak')} a day, which is fewer than --peaks-per-month; a schedule"
            " would leave the others short of pollers"
        )
    if options.peaks_per_month is None and not fills_month:
        return daily * limits.HOURS_PER_MONTH / 24
    return options.peaks_per_month


def _today(scenario: Scenario, trial: Spike | None, live: LiveMapping | None) -> Deployment | None:
    if not scenario.current:
        return None
    today = Deployment.of(replace(scenario.consumer, mapping=scenario.current))
    if live:
        timeouts = {"timeout_s": live.timeout_s or today.timeout_s, "visibility_timeout_s": live.visibility_timeout_s}
        return today.changed(**timeouts, max_receives=live.max_receives, retention_s=live.retention_s)
    return today if trial and "max_receives" in trial.model_fields_set else with_enough_receives(today, scenario)


def require_valid_options(typed: Mapping[str, Any]) -> None:
    """Checks the options before any call to AWS, so that a mistake in them is found without credentials."""
    validated(SizeOptions, SizeOptions.merged(typed, _read_plan(typed["source"])[1] if typed.get("source") else {}))


def _time_held_constant(typed: Mapping[str, Any], consumer: Consumer, deployed: Mapping[str, Any]) -> Iterator[str]:
    """Warns of options that would change a real function's time, but that leave the modelled time as given."""
    workload, batch = consumer.workload, consumer.mapping.batch
    if batch != deployed.get("batch", Batching().batch) and not workload.per_message.high:
        yield (
            f"The function's time is held constant: a batch of {batch:,} takes {workload.duration}, like any other. If"
            " the time grows with the batch, give --per-message."
        )
    if typed.get("memory"):
        yield (
            "The function's time is held constant: --memory changes only the price. Lambda gives CPU in step with"
            f" memory, so give the --duration that it has at {workload.memory:,} MB."
        )


def _read_plan(source: str) -> tuple[Plan, dict[str, Any]]:
    path = find_plan(source)
    plan = read_plan(path)
    return plan, SizeTable.checked(plan.sizing, path)


def _trial(plan: Plan, options: SizeOptions) -> tuple[Spike, dict[str, Any]]:
    """The spike trial and its keys. Trials that differ only in scaling count as one, with no setting as today's."""
    spikes = {trial.name: trial for trial in plan.trials if isinstance(trial, Spike)}
    if not spikes:
        raise InputError(f"{options.source}: it has no spike trial to take the traffic from; give a trial a profile")
    if name := options.trial:
        if name not in spikes:
            raise InputError(f"--trial: {options.source} has no spike trial {name[:80]!r}{suggest(name, spikes)}")
        spikes = {name: spikes[name]}
    first, *others = spikes.values()
    varied = {"name", "profile", *(["kind", *_SCALING_KEYS] if others else [])}
    keys = first.model_dump(mode="json", exclude=varied, exclude_unset=True)
    if any(
        o.profile != first.profile or o.model_dump(exclude=varied) != first.model_dump(exclude=varied) for o in others
    ):
        names = printable(", ".join(map(repr, list(spikes)[:8])))
        raise InputError(f"{options.source}: its spike trials differ in more than scaling; add --trial, one of {names}")
    return first, keys


def _outranked(lower: Mapping[str, Any], higher: dict[str, Any]) -> dict[str, Any]:
    replaced = _BODY_KEYS if higher.keys() & _BODY_KEYS else set()
    return {key: value for key, value in lower.items() if key not in replaced} | higher


def _workload(values: dict[str, Any], *, looked_up: bool) -> Workload:
    if not values.keys() & _BODY_KEYS:
        raise missing("size", looked_up=looked_up)
    if not values.keys() & {"duration", "per_message"}:
        raise missing("duration", looked_up=looked_up)
    return validated(Workload, values)


def _setting(deployed: dict[str, Any], typed: dict[str, Any]) -> MappingSetting:
    """The deployed setting with the typed options on top.

    An option of one mode replaces the other mode's setting, and a mapping with no batching window takes the one that
    its batch size needs.
    """
    replaced = _POLLER_KEYS if "max_concurrency" in typed else set()
    if typed.keys() & _POLLER_KEYS:
        replaced = {"max_concurrency"}
    if not Batching.model_validate({"batch_window": deployed.get("batch_window")}).batch_window_s:
        replaced = replaced | {"batch_window"}
    return validated(MappingSetting, {key: value for key, value in deployed.items() if key not in replaced} | typed)


def _timeouts_s(
    options: SizeOptions, trial: Spike | None, live: LiveMapping | None, invocation_s: float
) -> tuple[int | None, int | None]:
    """The function's timeout and the visibility timeout. Each is None if today's cannot stay, so the advice chooses."""
    today = (trial.timeout, trial.visibility_timeout) if trial else (None, None)
    if live:
        today = (live.timeout_s, live.visibility_timeout_s)
    timeout_s, visibility_s = (None if live and (seconds or 0) <= invocation_s else seconds for seconds in today)
    visibility_s = options.visibility_timeout or visibility_s
    return None if timeout_s and visibility_s and timeout_s > visibility_s else timeout_s, visibility_s


def _cap(options: SizeOptions, current: MappingSetting) -> int | None:
    """Today's maximum may be all that protects a database, so it stands until the user gives another cap."""
    if database := options.database_limit:
        return database.cap
    if options.cap:
        return None if options.cap == "none" else options.cap
    return current.max_pollers * limits.POLLER_CONCURRENCY if current.max_pollers else current.max_concurrency
