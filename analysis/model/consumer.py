"""A consumer as the model takes it: a workload, a mapping's setting, and the function's and the queue's limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from experiment import limits
from experiment.behaviours import CAUTIOUS_LAG_S, Behaviours
from experiment.calibration import Calibration
from experiment.plan.mapping import MappingSetting
from experiment.plan.trial import Spike, Trial
from experiment.plan.workload import Workload

RECORD_METADATA_BYTES = 500  # beside each body in an invocation's payload; an estimate
NO_LIMIT = 10**9


@dataclass(frozen=True)
class Consumer:
    workload: Workload
    mapping: MappingSetting
    reserved_concurrency: int | None = None
    # If either timeout is None, a trial's default applies, which follows from the workload.
    timeout: int | None = None
    visibility_timeout: int | None = None
    max_receives: int = limits.ADVISED_MAX_RECEIVES
    retention_s: float = limits.DEFAULT_RETENTION_S
    account_concurrency: int = NO_LIMIT  # what the function may use if it has no reservation
    default_mode_ceiling: int = limits.DEFAULT_MODE_CEILING
    known: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the behaviours that were assumed or measured
    worst: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the worse ends of measured intervals
    calibration: Calibration | None = field(default=None, hash=False)  # its figures are in `known` and `worst`

    @classmethod
    def of_trial(cls, trial: Trial) -> Self:
        return cls(
            Workload.model_construct(**{key: getattr(trial, key) for key in Workload.model_fields}),
            trial.mapping,
            trial.reserved_concurrency,
            trial.timeout_s,
            trial.visibility_timeout_s,
            trial.max_receives,
        )

    def with_workload(self, **keys: object) -> Self:
        return replace(self, workload=self.workload.model_copy(update=keys))

    def with_mapping(self, **keys: object) -> Self:
        return replace(self, mapping=self.mapping.model_copy(update=keys))

    def with_scaling(
        self, min_pollers: int | None = None, max_pollers: int | None = None, max_concurrency: int | None = None
    ) -> Self:
        """A copy with this scaling. With no arguments, the copy is in default mode."""
        scaled = self.with_mapping(min_pollers=min_pollers, max_pollers=max_pollers, max_concurrency=max_concurrency)
        if self.workload.fifo and scaled.mapping.refused_for_fifo:
            return scaled.with_mapping(batch=min(self.mapping.batch, limits.MESSAGES_PER_POLL), batch_window=0)
        return scaled

    def assuming(self, **behaviours: Any) -> Self:
        worst = {key: value for key, value in self.worst.items() if key not in behaviours}
        return replace(self, known={**self.known, **behaviours}, worst=worst)

    def calibrated(self, calibration: Calibration | None) -> Self:
        """A copy with this calibration in place of any earlier one.

        Behaviours that were assumed, or measured on this very workload, outrank the calibration.
        """
        if calibration is None:
            return self
        earlier = self.calibration.likely if self.calibration else {}
        own = {key: value for key, value in self.known.items() if earlier.get(key) != value}
        worst = {key: value for key, value in calibration.worst.items() if key not in own}
        worst |= {key: value for key, value in self.worst.items() if key in own}
        return replace(self, known=calibration.likely | own, worst=worst, calibration=calibration)

    def unmeasured(self, assumed: Mapping[str, Any]) -> Self:
        """A copy without what a run measured on this workload. A calibration stays: it holds for any workload."""
        return replace(self, known={}, worst={}).calibrated(self.calibration).assuming(**assumed)

    def with_allowance(self, age_s: float) -> float:
        """An age, lengthened by the error of an unconfirmed calibration. The queue's delay is not in doubt."""
        allowance = self.calibration.allowance if self.calibration else 0
        return age_s + allowance * (age_s - self.workload.delay) if allowance else age_s

    @property
    def cautious(self) -> Self:
        """A copy with a slow scaler, unless its lag is known, and with the worse end of each measured interval."""
        return self.assuming(**{"scale_lag": CAUTIOUS_LAG_S, **self.known, **self.worst})

    @cached_property
    def behaviours(self) -> Behaviours:
        return Behaviours(**self.known)

    @property
    def provisioned(self) -> bool:
        return self.mapping.poller_range is not None

    @property
    def concurrency_limit(self) -> int:
        """The concurrency beyond which Lambda throttles the function."""
        return self.reserved_concurrency or self.account_concurrency

    @property
    def max_concurrency(self) -> int:
        """The most invocations that the mapping asks for at once."""
        if pollers := self.mapping.poller_range:
            return pollers[1] * self.behaviours.slots
        return self.mapping.max_concurrency or self.default_mode_ceiling

    @property
    def max_batch(self) -> int:
        """The batch size, or as many messages as an invocation's payload holds."""
        return min(self.mapping.batch, limits.MAX_PAYLOAD_BYTES // (self.workload.mean_size + RECORD_METADATA_BYTES))

    @property
    def timeout_s(self) -> int:
        return self.trial.timeout_s

    @property
    def visibility_timeout_s(self) -> int:
        return self.trial.visibility_timeout_s

    @cached_property
    def trial(self) -> Spike:
        """The consumer as a trial would deploy it. It has no traffic."""
        return Spike.model_construct(**{key: getattr(self.workload, key) for key in Workload.model_fields}, **self.keys)

    @property
    def keys(self) -> dict[str, Any]:
        """The consumer's settings as the keys of a trial, without those that are at their defaults."""
        keys = self.mapping.model_dump(exclude_defaults=True)
        keys |= {name: getattr(self, name) for name in ("reserved_concurrency", "timeout", "visibility_timeout")}
        keys |= {"batch": self.mapping.batch, "batch_window": self.mapping.batch_window_s or None}
        keys |= {"max_receives": None if self.max_receives == limits.ADVISED_MAX_RECEIVES else self.max_receives}
        return {key: value for key, value in keys.items() if value is not None}
