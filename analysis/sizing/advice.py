"""All that is to be deployed. The sentence, the text to paste, the plan and its commands come from one `Advice`."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from analysis.model.consumer import Consumer
from analysis.model.prediction import Goal, Prediction, predict
from analysis.model.rare import failure_share, receives_needed
from experiment import limits
from experiment.plan.slo import Slo
from experiment.plan.trial import Spike


@dataclass(frozen=True)
class Advice(Consumer):
    """A consumer, with what its queue and its alarms have to allow for."""

    slo: Slo | None = None
    max_age_s: float = 0  # the age that the slowest message is expected to reach, retries included
    least_receives: int = 1  # the lowest maxReceiveCount that will do
    longest_timeout_s: int | None = None  # the most for the visibility and function timeouts; None if any will do

    @classmethod
    def of(cls, prediction: Prediction, **changes: Any) -> Self:
        values = {key.name: getattr(prediction.consumer, key.name) for key in fields(Consumer)} | changes
        messages = prediction.consumer.workload.backlog + prediction.traffic.total
        advice = cls(**values, slo=prediction.slo, max_age_s=prediction.max_age_s)
        advice = replace(advice, least_receives=receives_needed(prediction.consumer, messages))
        if advice.retries and (advice.visibility_timeout or not advice._may_retry_late(prediction, messages)):
            return replace(advice, longest_timeout_s=advice.visibility_timeout_s)
        return advice

    @classmethod
    def of_proof(cls, trial: Spike, prediction: Prediction) -> Self:
        """Where the trial invoked the user's own function through a relay, the advice is about that function."""
        function = trial.own_function or trial
        own = {"reserved_concurrency": function.reserved_concurrency, "timeout": function.timeout}
        return cls.of(prediction, **own, visibility_timeout=trial.visibility_timeout)

    @property
    def retries(self) -> bool:
        """Whether some messages fail or time out, so that the answer rests on when and how they come back."""
        return self.workload.has_failures or self.trial.times_out

    @property
    def least_timeouts_s(self) -> tuple[int, int]:
        """The least function timeout and visibility timeout. With retries, a stated visibility timeout is kept."""
        work_s = self.workload.max_invocation(self.mapping.batch)
        window_s = self.mapping.batch_window_s  # a lone message outlasts it whenever the queue falls quiet
        held_s = (max(window_s, self.behaviours.idle_poll) if window_s else 0) + self.workload.init + work_s
        visibility_s = self.visibility_timeout if self.retries else None
        visibility_s = visibility_s or min(math.floor(held_s) + 1, self.visibility_timeout_s)
        return min(math.floor(work_s) + 1, self.timeout_s), visibility_s

    @property
    def reports_failures(self) -> bool:
        """Whether the answer rests on ReportBatchItemFailures, which also keeps failures from slowing the mapping."""
        return self.mapping.partial_batch and self.retries

    def _may_retry_late(self, prediction: Prediction, messages: float) -> bool:
        """Whether any visibility timeout will do.

        If the SLO holds with every retried message late, how late does not matter, unless they block others or expire.
        """
        failed = failure_share(self) * min(messages, prediction.traffic.peak * limits.MAX_VISIBILITY_S or messages)
        last_receive_s = self.workload.delay + (self.least_receives - 1) * limits.MAX_VISIBILITY_S
        if self.workload.fifo or failed > limits.MAX_IN_FLIGHT / 2 or last_receive_s >= self.retention_s:
            return False
        if not self.slo or self.visibility_timeout_s >= self.slo.seconds:
            return True
        late = replace(prediction.consumer, visibility_timeout=math.ceil(self.slo.seconds))
        return predict(late, prediction.traffic, self.slo).reaches(Goal.CAUTIOUS)
