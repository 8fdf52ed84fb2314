"""A whole deployment: its mapping, its function and its queue."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

from analysis.model.consumer import NO_LIMIT, Consumer
from experiment.plan.mapping import MappingSetting


class Deployment(NamedTuple):
    """A deployment as declared, with no value left to a default. Unlike a `Consumer`, it may be unable to work."""

    setting: MappingSetting  # its `partial_batch` is the mapping's ReportBatchItemFailures
    enabled: bool
    reserved_concurrency: int | None
    timeout_s: int
    memory_mb: int
    fifo: bool
    delay_s: int
    visibility_timeout_s: int
    max_receives: int | None  # None: the queue has no redrive policy
    retention_s: int

    @classmethod
    def of(cls, consumer: Consumer) -> Self:
        return cls(
            setting=consumer.mapping,
            enabled=True,
            reserved_concurrency=consumer.reserved_concurrency,
            timeout_s=consumer.timeout_s,
            memory_mb=consumer.workload.memory,
            fifo=consumer.workload.fifo,
            delay_s=consumer.workload.delay,
            visibility_timeout_s=consumer.visibility_timeout_s,
            max_receives=consumer.max_receives,
            retention_s=int(consumer.retention_s),
        )

    def applied_to(self, planned: Consumer) -> Consumer:
        """The `planned` consumer as deployed here. A function that raises on a bad record fails its whole batch."""
        reports_failures = planned.mapping.partial_batch or not planned.workload.record_failures
        return replace(
            planned.with_workload(delay=self.delay_s),
            mapping=self.setting.model_copy(update={"partial_batch": self.setting.partial_batch and reports_failures}),
            reserved_concurrency=self.reserved_concurrency,
            timeout=self.timeout_s,
            visibility_timeout=self.visibility_timeout_s,
            max_receives=self.max_receives or NO_LIMIT,
            retention_s=self.retention_s,
        )

    def changed(self, **keys: Any) -> Self:
        """A copy with other values for some of its own fields, or of its mapping's keys."""
        own = {key: keys.pop(key) for key in self._fields if key in keys}
        return self._replace(setting=self.setting.model_copy(update=keys), **own)
