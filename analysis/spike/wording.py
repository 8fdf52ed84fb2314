"""What the spikes were and what they found, in plain words."""

from collections.abc import Sequence
from itertools import takewhile

from analysis.budget.demand import floor_usd_month
from analysis.reports.wording import as_sentence, bare, count, dollars, listed, measured_work, named, plural, work
from analysis.result import SpikeResult
from analysis.spike.candidates import Capped, Judged, Spiked, cheapest_pass, judged_of, rivals_of, under_one_cap
from experiment.plan.profile import Profile, Segment
from experiment.plan.trial import Spike
from experiment.plan.units import format_duration

_MAX_SEGMENTS_SPELLED = 5
_RAMP_ERROR = 0.15  # assumed, of an even climb's slope


def workload(trial: Spike) -> str:
    backlog = f", behind a backlog of {count(trial.backlog)}" if trial.backlog else ""
    return f"{work(trial)} Messages a second: {_profile(trial.load)} ({count(trial.load.total)} in all{backlog})."


def setting(trial: Spike) -> str:
    """A trial's scaling and reserved concurrency, under AWS's own names."""
    parts = [_minimum(trial)]
    if trial.poller_range:
        parts.append(f"MaximumPollers {trial.poller_range[1]}")
    if trial.max_concurrency:
        parts.append(f"MaximumConcurrency {trial.max_concurrency}")
    if trial.reserved_concurrency:
        parts.append(f"reserved concurrency {trial.reserved_concurrency}")
    return ", ".join(parts)


def headline(spikes: Sequence[Spiked]) -> str | None:
    valid = [result for _, result in spikes if result.valid]
    clauses = [_slo_clause(judged_of(spikes)), _cap_clause(under_one_cap(spikes))]
    if any(clauses) or not valid:
        return "; ".join(filter(None, clauses)) or None
    sent, processed = sum(r.messages.sent for r in valid), sum(r.messages.processed for r in valid)
    slowest = max((result.age_s.max for result in valid if result.age_s), default=0)
    return f"{processed:,} of {plural(sent, 'message')} were processed, the slowest after {bare(slowest)} s"


def explanation(spikes: Sequence[Spiked]) -> list[str]:
    capped = under_one_cap(spikes)
    lines = [_cap_line(one) for one in capped]
    if any(one.is_harsh for one in capped):
        lines.append(
            "The settings are harsh on purpose: short timeouts and few receives bring out within a minute the damage"
            " that throttling takes far longer to do under the settings that AWS advises."
        )
    described = {one.result.id for one in capped if not one.result.slo}
    lines += [_spike_line(result) for _, result in spikes if result.valid and result.id not in described]
    if len(judged_of(spikes)) > 1:
        workloads = rivals_of(spikes)
        lines += [_choice(rivals, among_others=len(workloads) > 1) for rivals in workloads]
    return lines


def setting_point(spikes: Sequence[Spiked]) -> dict[str, str]:
    """The cheapest setting that passed, or else the only one that was tried, under its label. It may be empty."""
    workloads, tried = rivals_of(spikes), {result.candidate: trial for trial, result in spikes}
    best = cheapest_pass(workloads[0]) if len(workloads) == 1 else None
    if not (trial := best or (next(iter(tried.values())) if len(tried) == 1 else None)):
        return {}
    cost = "It pays for no pollers."
    if trial.poller_range:
        cost = f"Keeping that minimum ready costs {dollars(floor_usd_month(trial))} a month."
    return {"Setting" if best else "Tried": f"{as_sentence(setting(trial))} {cost}"}


def next_step(spikes: Sequence[Spiked]) -> str:
    workloads = rivals_of(spikes)
    cheapest = [trial for rivals in workloads if (trial := cheapest_pass(rivals))]
    if cheapest and len(workloads) == 1:
        best = cheapest[0]
        advice = f"Use {_minimum(best)} for this load"
        if len(workloads[0]) > 1:
            advice += f', as in "{best.name}"'
        if not best.poller_range:
            return f"{advice}: it has no charge for pollers."
        lower = " A lower minimum may pass too." if len(workloads[0]) == 1 else ""
        return f"{advice}: {dollars(floor_usd_month(best))} a month to keep ready.{lower}"
    if cheapest and len(cheapest) == len(workloads):
        settings = listed((f'{_minimum(trial)} for "{trial.name}"' for trial in cheapest), max_named=None)
        return f"Each workload has its own answer: {settings}."
    if cheapest:
        unmet = named(rivals[0].trial.name for rivals in workloads if not cheapest_pass(rivals))
        return f"No setting has passed under the load of {unmet}: ask `pollerbench size` for one."
    if workloads:
        return "Ask `pollerbench size --plan FILE` for a setting that meets the SLO, and run FILE to prove it."
    if under_one_cap(spikes):
        return (
            "Cap a consumer on its mapping, with MaximumConcurrency or MaximumPollers, not with reserved concurrency."
        )
    return 'Add an SLO to the trial, such as slo = "p99 < 10s", to have it judged.'


def slo_words(result: SpikeResult) -> str:
    age = "too many were never processed" if result.slo_age_s is None else f"measured {bare(result.slo_age_s)} s"
    start = result.slo_window_start_s
    window, overall = ("", "") if start is None else (f" in the worst window, which began {_at(start)}", " in all")
    return f"{age}{window}, with {plural(result.over_slo or 0, 'message')} over the limit{overall}"


def _at(second: int) -> str:
    return (
        f"at second {second:,} of the profile" if second >= 0 else f"in the baseline, {-second:,} s before the profile"
    )


def ramp_words(result: SpikeResult) -> str | None:
    if not result.ramp or result.ramp.measured is None:
        return None
    unit = "poller" if result.ramp.unit == "pollers" else "concurrent invocation"
    low, high = (round(result.ramp.measured * (1 + side * _RAMP_ERROR)) for side in (-1, 1))
    added = f"{count(low)} to {plural(high, unit)}"
    return f"Lambda added {added} a minute, where AWS documents up to {count(result.ramp.documented)}"


def _profile(load: Profile) -> str:
    if len(load.segments) > _MAX_SEGMENTS_SPELLED:
        mean = bare(load.total / load.duration)
        return f"{mean} on average and {bare(load.peak)} at the peak, for {format_duration(load.duration)}"
    return ", then ".join(map(_segment, load.segments))


def _segment(segment: Segment) -> str:
    seconds, start, end = segment
    if start == end:
        return f"{bare(end)} for {format_duration(seconds)}"
    return f"from {bare(start)} to {bare(end)} over {format_duration(seconds)}"


def _minimum(trial: Spike) -> str:
    return f"MinimumPollers {trial.poller_range[0]}" if trial.poller_range else "default mode"


def _choice(rivals: list[Judged], *, among_others: bool) -> str:
    slo, best = rivals[0].trial.slo, cheapest_pass(rivals)
    load = f" under the load of {named(one.trial.name for one in rivals)}" if among_others else ""
    if best is None:
        return f"No setting was shown to meet {slo}{load}."
    line = f'Of the settings that met {slo}{load}, "{best.name}" costs least to keep ready: {_minimum(best)}.'
    if undecided := [one.trial.name for one in takewhile(lambda one: not one.met, rivals) if one.met is None]:
        line += f" {named(undecided)} might cost less, but gave no valid result."
    return line


def _slo_clause(candidates: Sequence[Judged]) -> str | None:
    decided = [one for one in candidates if one.met is not None]
    if not decided:
        return None
    if len(decided) == 1:
        return _one_candidate(decided[0])
    slos = {one.trial.slo for one in decided}
    slo = f"the SLO of {slos.pop()}" if len(slos) == 1 else "the SLO"
    met, missed = (named(one.trial.name for one in decided if one.met is outcome) for outcome in (True, False))
    if met and missed:
        return f"{met} met {slo}, and {missed} missed it"
    return f"{met} met {slo}" if met else f"{missed} missed {slo}"


def _one_candidate(judged: Judged) -> str:
    slo, valid = judged.trial.slo, [result for result in judged.repeats if result.valid]
    outcome = f'"{judged.trial.name}" {"met" if judged.met else "missed"} its SLO of {slo}'
    ages = [result.slo_age_s for result in valid if result.slo_age_s is not None]
    if len(ages) < len(valid):
        return f"{outcome}, because too many messages were never processed"
    share = f"{slo.percentile:.9g}% of" if slo and slo.percentile < 100 else "all"
    worst = f" in the worst of {len(valid)} repeats" if len(valid) > 1 else ""
    if slo and any(result.slo_window_start_s is not None for result in valid):
        worst = f" in the worst {format_duration(slo.window)} of sending{worst}"
    within = "within" if judged.met else "only within"
    return f"{outcome}, with {share} messages processed {within} {bare(max(ages))} s{worst}"


def _spike_line(result: SpikeResult) -> str:
    processed = f'In "{result.name}", {result.messages.processed:,} of {plural(result.messages.sent, "message")}'
    sentences = [f"{processed} were processed"]
    if result.age_s:
        sentences[0] += f", 99% of them within {bare(result.age_s.p99)} s and all within {bare(result.age_s.max)} s"
    if result.over_slo:
        sentences.append(f"{plural(result.over_slo, 'message')} took longer than the SLO allows, or never finished")
    if result.slo_window_start_s is not None:
        sentences.append(f"The SLO's worst window began {_at(result.slo_window_start_s)}")
    if result.work:
        sentences.append(measured_work(result.work))
    if result.work and result.work.failed_deliveries:
        held = ", which holds up the rest of its FIFO group" if "groups" in result.settings else ""
        sentences.append(
            f"{plural(result.work.failed_deliveries, 'record')} went back to the queue, and a retry waits"
            f" for the visibility_timeout of {result.settings['visibility_timeout']}{held}"
        )
    if result.work and result.messages.dead_lettered:
        sentences.append(f"The dead-letter queue got {plural(result.messages.dead_lettered, 'message')}")
    if result.throttles:
        sentences.append(f"Lambda throttled {plural(result.throttles, 'invocation')}")
    backlog = f"The backlog peaked at {plural(result.peak_backlog or 0, 'message')}"
    if result.model:
        backlog += f" (AWS's documented limits predict {count(result.model.peak_backlog)})"
    if result.recovery_s != 0:
        backlog += f" and lasted {bare(result.recovery_s)} s" if result.recovery_s else " and never cleared"
    return ". ".join(filter(None, [*sentences, backlog, ramp_words(result)])) + "."


def _cap_clause(capped: Sequence[Capped]) -> str | None:
    if not capped:
        return None

    def harm(reserved: bool) -> str:
        results = [one.result for one in capped if one.is_reserved == reserved]
        throttles, dead = sum(r.throttles for r in results), sum(r.messages.dead_lettered for r in results)
        if not throttles and not dead:
            return "throttled nothing and dead-lettered nothing"
        return f"caused {plural(throttles, 'throttle')} and dead-lettered {plural(dead, 'healthy message')}"

    settings = "settings that are harsh on purpose" if any(one.is_harsh for one in capped) else "the same load"
    return (
        f"under {settings}, a cap by reserved concurrency {harm(True)}, while the same cap on the mapping {harm(False)}"
    )


def _cap_line(capped: Capped) -> str:
    result = capped.result
    again = sum(messages for receives, messages in result.receive_counts.items() if receives > 1)
    return (
        f'"{result.name}", capped by {capped.setting} at {plural(capped.concurrency, "invocation")} at once:'
        f" peak concurrency {result.peak_concurrency:,}, {plural(result.throttles, 'throttle')},"
        f" {plural(again, 'message')} processed only on a retry,"
        f" and {result.messages.dead_lettered:,} of {plural(result.messages.sent, 'healthy message')} dead-lettered."
    )
