"""A live event source mapping, its function and its queue, as they are set today."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from experiment.plan.mapping import MappingSetting
from experiment.plan.slowdown import Slowdown
from experiment.store.folder import Evidence
from experiment.traffic.series import Series

HISTORY_S = 14 * 86_400  # CloudWatch keeps one-minute data for 15 days


@dataclass(frozen=True)
class LiveDeployment:
    uuid: str
    mapping: MappingSetting
    enabled: bool
    modified_at: float | None  # epoch seconds; a change of state counts too
    filtered: bool
    function: str  # without any version or alias
    memory_mb: int
    x86: bool
    managed_instances: bool  # billed by instance, not by invocation
    reserved: int | None
    concurrency: int  # the function's reservation, or else the account's unreserved concurrency
    shared_function: bool  # other mappings invoke it too
    queue: str
    shared_queue: bool  # other mappings read it too
    foreign_queue: bool  # in another account, whose CloudWatch holds its metrics
    retention_s: int
    visibility_timeout_s: int
    delay_s: int
    timeout_s: int | None = field(default=None, kw_only=True)  # the function's
    max_receives: int | None = field(default=None, kw_only=True)  # None: the queue has no redrive policy
    account_limit: int | None = field(default=None, kw_only=True)  # the whole concurrency quota

    @property
    def fifo(self) -> bool:
        return self.queue.endswith(".fifo")


class Seen(NamedTuple):
    """What `audit` finds about today's setting. This finding outranks the model's prediction."""

    met: bool
    words: str
    advised: MappingSetting | None
    reserved_concurrency: int | None  # the reservation that the advised setting needs
    decides: bool = True  # `size` was asked the same question as `audit`, so `audit`'s advice is the answer


@dataclass(frozen=True)
class LiveMapping(LiveDeployment):
    """A live mapping with its metrics. A figure is None when CloudWatch has no data for it."""

    evidence: Evidence
    size: int | None  # the mean; SQS publishes no percentiles
    size_range: tuple[int, int] | None
    duration_s: float | None  # the mean
    duration_percentiles: dict[float, float]  # seconds by percentile; the key 100 holds the maximum
    error_rate: float | None  # the share of invocations that failed
    batch_fill: float | None  # messages an invocation
    passed_share: float | None  # the share of events that pass the filter; None without a filter or event counts
    traffic: Series | None
    slowdown: Slowdown | None = None
    behaviours: Mapping[str, float] = field(default_factory=dict)  # as the mapping's own backlogs showed them
    seen: Seen | None = None  # None if the metrics cannot tell whether the SLO was met
    doubts: tuple[str, ...] = ()  # why the metrics cannot tell, or why they allow no saving
