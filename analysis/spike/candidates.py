"""Spikes side by side: which of them compare, the cheapest that passes, and those under one concurrency cap."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from analysis.result import SpikeResult
from experiment import limits
from experiment.plan.trial import Spike
from experiment.plan.workload import Workload

ADVISED_TIMEOUTS = 6  # the Lambda guide advises a visibility timeout of this many function timeouts

CapSetting = Literal["reserved concurrency", "MaximumConcurrency", "MaximumPollers"]  # AWS's own names
Spiked = tuple[Spike, SpikeResult]


class Judged(NamedTuple):
    """A spike that has an SLO, with the results of its repeats."""

    trial: Spike
    repeats: list[SpikeResult]

    @property
    def met(self) -> bool | None:
        """True only if every repeat met it; None if none missed but one is invalid."""
        outcomes = {result.slo_met for result in self.repeats}
        return False if False in outcomes else None if None in outcomes else True


class Capped(NamedTuple):
    trial: Spike
    result: SpikeResult
    setting: CapSetting
    concurrency: int

    @property
    def is_reserved(self) -> bool:
        return self.setting == "reserved concurrency"

    @property
    def is_harsh(self) -> bool:
        """Whether the trial has both a lower maxReceiveCount and a shorter visibility timeout than AWS advises."""
        is_short = self.trial.visibility_timeout_s < ADVISED_TIMEOUTS * self.trial.timeout_s
        return is_short and self.trial.max_receives < limits.ADVISED_MAX_RECEIVES


def judged_of(spikes: Sequence[Spiked]) -> list[Judged]:
    by_name: dict[str, Judged] = {}
    for trial, result in spikes:
        if trial.slo:
            by_name.setdefault(trial.name, Judged(trial, [])).repeats.append(result)
    return list(by_name.values())


def workload_key(trial: Spike) -> Hashable:
    """What the mapping is asked to do, as against how it is set."""
    return trial.load.segments, *(getattr(trial, key) for key in Workload.model_fields if key != "memory")


def rivals_of(spikes: Sequence[Spiked]) -> list[list[Judged]]:
    """The settings that were tried under each workload and SLO, the cheapest to keep ready first."""
    groups: dict[Hashable, list[Judged]] = defaultdict(list)
    for judged in judged_of(spikes):
        groups[workload_key(judged.trial), judged.trial.judged_slo].append(judged)
    return [sorted(group, key=lambda one: one.trial.poller_range or (0, 0)) for group in groups.values()]


def cheapest_pass(rivals: list[Judged]) -> Spike | None:
    return next((judged.trial for judged in rivals if judged.met), None)


def under_one_cap(spikes: Sequence[Spiked]) -> list[Capped]:
    """The valid trials with the same load and concurrency cap, if some set it by reserved concurrency and some not."""
    groups: dict[Hashable, list[Capped]] = defaultdict(list)
    for trial, result in spikes:
        if result.valid and (cap := _cap(trial)):
            groups[cap[1], workload_key(trial), trial.batch].append(Capped(trial, result, *cap))
    return next((group for group in groups.values() if len({capped.is_reserved for capped in group}) == 2), [])


def _cap(trial: Spike) -> tuple[CapSetting, int] | None:
    if trial.reserved_concurrency:
        return "reserved concurrency", trial.reserved_concurrency
    if trial.max_concurrency:
        return "MaximumConcurrency", trial.max_concurrency
    return ("MaximumPollers", trial.max_pollers * limits.POLLER_CONCURRENCY) if trial.max_pollers else None
