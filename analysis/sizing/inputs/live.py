"""A live consumer as the keys of a workload, and what its metrics cannot tell."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

from analysis.live import LiveMapping, Seen
from analysis.model.prediction import Goal
from analysis.reports.wording import bare, listed, printable
from analysis.sizing.margins import concurrency_above_cap
from analysis.sizing.scenario import Scenario
from experiment import limits
from experiment.errors import InputError
from experiment.plan.mapping import MappingSetting
from experiment.plan.units import format_duration, format_share, format_size

_NEARLY_ALL = 0.99  # the share of the messages that a filter must pass for the model to apply
_LARGEST_Z = NormalDist().inv_cdf(0.9999)  # where the largest message is taken to stand among the sizes
_MAX_SIGMA = 1.5  # so that one huge message does not make all the others tiny

# Options that leave the question as `audit` asks it; and options that ask about another consumer or other traffic.
_AS_AUDITED = {"mapping", "start", "end", "slo", "assume", "measured", "price", "memory", "profile", "region"}
_NOT_AS_SEEN = {"source", "duration", "per_message", "slowdown", "peak", "traffic", "scale", "delay", "errors"}


class LearntKeys(NamedTuple):
    workload: dict[str, Any]
    options: dict[str, Any]  # as a plan's `[size]` table spells them
    doubts: list[str]


def learnt_from(live: LiveMapping, stated: Mapping[str, Any]) -> LearntKeys:
    """`stated` holds the keys of the workload that the user gave, which need not be learnt."""
    _require_modelled(live, stated)
    learnt = {
        "size": _sizes(live),
        "duration": None if "per_message" in stated else _durations(live),
        "slowdown": None if stated.keys() & {"duration", "per_message"} else live.slowdown and str(live.slowdown),
        "errors": live.error_rate and format_share(float(f"{live.error_rate:.3g}")),
        "memory": live.memory_mb,
        "delay": live.delay_s and format_duration(live.delay_s),
    }
    workload = {key: value for key, value in learnt.items() if value and key not in stated}
    options = {
        "account_concurrency": max(1, live.concurrency),
        "retention": format_duration(live.retention_s),
        "architecture": "x86_64" if live.x86 else "arm64",
    } | {key: True for key, holds in (("reserved", live.reserved), ("emulated", live.evidence == "emulated")) if holds}
    return LearntKeys(workload, options, list(_doubts(live, workload, stated)))


def seen_under(live: LiveMapping, typed: Mapping[str, Any]) -> Seen | None:
    """What production showed, as far as it still holds with those options. Only a miss holds for a harder workload."""
    given = {key for key, value in typed.items() if value not in (None, (), [])}
    if not live.seen or "slo" not in given or given & _NOT_AS_SEEN:
        return None
    if given <= _AS_AUDITED:
        return live.seen
    return None if live.seen.met else live.seen._replace(decides=False)


def with_production_first(scenario: Scenario) -> Scenario:
    """A model that passes a setting which missed in production is wrong about that period, whatever the options."""
    seen = scenario.seen
    if not seen or seen.met or seen.decides or not scenario.current:
        return scenario

    def passes(mapping: MappingSetting) -> bool:
        return scenario.predict(replace(scenario.consumer, mapping=mapping)).reaches(Goal.CAUTIOUS)

    if not passes(scenario.current):
        return scenario
    advised = seen.advised if seen.advised and not scenario.rebatches and passes(seen.advised) else None
    if advised and concurrency_above_cap(replace(scenario.consumer, mapping=advised), scenario.cap):
        advised = None
    return replace(scenario, seen=seen._replace(advised=advised, decides=True))


def _require_modelled(live: LiveMapping, stated: Mapping[str, Any]) -> None:
    if live.managed_instances:
        raise InputError(
            f"--mapping: {printable(live.function)} runs on Lambda Managed Instances, which scale and bill by the"
            " instance; `size` models neither, so it gives no answer"
        )
    if live.filtered and (live.passed_share or 0) < _NEARLY_ALL:
        passes = "an unknown share" if live.passed_share is None else f"{bare(100 * live.passed_share)}%"
        raise InputError(
            f"--mapping: its filter passes {passes} of the messages. Pollers read them all and the function gets only"
            " some, which `size` does not model. For a safe upper bound, leave out --mapping and give all the queue's"
            " traffic"
        )
    if live.fifo and "groups" not in stated:
        raise InputError(f"{live.queue} is a FIFO queue, so its message groups limit concurrency: add --groups N")


def _durations(live: LiveMapping) -> str | None:
    """Without percentiles, the times are taken to be spread evenly about their mean, up to the longest."""
    times = {point: min(seconds, limits.MAX_TIMEOUT_S) for point, seconds in sorted(live.duration_percentiles.items())}
    # CloudWatch's percentiles are approximate, and one may pass the maximum, which is exact.
    times = {point: min(seconds for above, seconds in times.items() if above >= point) for point in times}
    if len(times.keys() - {100}) > 1 and len(set(times.values())) > 1:
        return ",".join(
            f"{'max' if p == 100 else f'p{p:g}'}={format_duration(seconds)}" for p, seconds in times.items()
        )
    if not live.duration_s:
        return None
    mean_s = min(live.duration_s, limits.MAX_TIMEOUT_S)
    reach_s = min(mean_s, max(0, times.get(100, 0) - mean_s))
    return "..".join(dict.fromkeys(format_duration(round(mean_s + side * reach_s, 3)) for side in (-1, 1)))


def _sizes(live: LiveMapping) -> str | None:
    """The sizes as a lognormal with the queue's mean, since SQS publishes no percentiles.

    Its sigma follows from ln(largest / mean) = z sigma - sigma^2 / 2.
    """
    if not live.size or not live.size_range or live.size_range[1] <= live.size:
        return format_size(live.size) if live.size else None
    largest = live.size_range[1]
    sigma = min(_MAX_SIGMA, _LARGEST_Z - math.sqrt(max(0, _LARGEST_Z**2 - 2 * math.log(largest / live.size))))
    sizes = NormalDist(math.log(live.size) - sigma**2 / 2, sigma)
    p50, p99 = (format_size(math.ceil(math.exp(sizes.inv_cdf(share)))) for share in (0.5, 0.99))
    return f"p50={p50},p99={p99},max={format_size(largest)}"


def _doubts(live: LiveMapping, learnt: Mapping[str, Any], stated: Mapping[str, Any]) -> Iterator[str]:
    yield from live.doubts
    unknown = {
        "init": "the cold start (--init)",
        "record_failures": live.mapping.partial_batch and "records that fail (--record-failures)",
        "errors": live.error_rate is None and "invocations that fail (--errors)",
        "hot_groups": live.fifo and "hot groups (--hot-groups)",
        "duration": "duration" in learnt and len(live.duration_percentiles) < 2 and "the duration's tail (--duration)",
    }
    if parts := [words for key, words in unknown.items() if words and key not in stated]:
        yield f"CloudWatch does not show {listed(parts, None)}, so the answer assumes none."
    if "record_failures" in stated and not live.mapping.partial_batch:
        yield (
            "The mapping lacks ReportBatchItemFailures, so this assumes that the function raises an error when a record"
            " fails. If it reports failed records instead, Lambda deletes them: add ReportBatchItemFailures."
        )
    if "slowdown" in learnt:
        yield (
            f"The function took longer at a higher concurrency, so the answer assumes --slowdown {learnt['slowdown']}."
            " A trial with --function measures that curve more closely."
        )
    if "=" in learnt.get("size", ""):
        yield "SQS publishes only the mean and the largest size, so the sizes between are a guess (--size)."
    if live.shared_function and learnt.keys() & {"duration", "errors"}:
        yield "Other mappings invoke this function too, so its durations and errors are not this queue's alone."
    if live.shared_queue:
        yield "Other mappings read this queue too, and this one is sized to carry all of its traffic."
