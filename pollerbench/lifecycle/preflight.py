"""Before anything is created: ask the account what is free, and refuse a run that does not fit."""

from dataclasses import dataclass
from typing import Any, Self

from analysis.budget.estimate import Allowance, Estimate, Refused
from analysis.budget.wording import AccountShown, estimate_text, refusal_text
from experiment.errors import InputError
from experiment.plan.plans import Attempt, Plan
from experiment.store.folder import CalibrationRecord, SearchRecord
from pollerbench.seams import CREATE_STACK_S, Cloud


@dataclass(frozen=True)
class Preflight(Estimate):
    account: AccountShown
    allowance: Allowance

    @classmethod
    def of(cls, plan: Plan, cloud: Cloud, *, share: float, **fields: Any) -> Self:
        """`fields` are those that the account does not decide, such as `expiry_s` and `wait_s`."""
        unreserved, others = cloud.unreserved_concurrency(), cloud.others_peak_concurrency()
        account = AccountShown(cloud.evidence, cloud.account_id, cloud.region, unreserved, others)
        allowance = cls.allowance_of(unreserved, share, others or 0)
        try:
            return cls(allowance.waves(plan.attempts), account=account, allowance=allowance, **fields)
        except Refused as refused:
            raise InputError(refusal_text(refused.refusal)) from None

    @staticmethod
    def allowance_of(unreserved: int, share: float, others: int) -> Allowance:
        return Allowance(unreserved, share, others)

    @property
    def planned(self) -> list[Attempt]:
        """The attempts that the run folder begins with."""
        return self.attempts

    def require_affordable(self, max_cost: float) -> None:
        if refusal := self.over(max_cost):
            raise InputError(refusal_text(refusal))

    def require_long_expiry(self) -> None:
        """Renewals begin once the stack exists. An expiry that fired before then would miss the mapping."""
        if self.account.evidence == "aws" and self.expiry_s <= CREATE_STACK_S:
            raise InputError(f"--expiry: AWS may take {CREATE_STACK_S // 60} minutes to create a stack, so give more")

    def document(self) -> dict[str, Any]:
        return {
            "evidence": self.account.evidence,
            "account": self.account.id,
            "region": self.account.region,
            "unreserved_concurrency": self.account.unreserved,
            "other_concurrency": self.account.others,
            "expected_concurrency": self.expected_concurrency,
            "worst_concurrency": min(self.account.unreserved, self.worst_concurrency),
            "guards": {
                attempt.name: attempt.guard_concurrency for attempt in self.attempts if attempt.guard_concurrency
            },
            "waves": [[attempt.name for attempt in wave] for wave in self.waves],
            "upload_bytes": self.upload_bytes,
            "peak_mbit_s": self.peak_megabits,
            "seconds": self.seconds,
            "cost_usd": self.costs,
        }

    def text(self) -> str:
        return estimate_text(self, self.account)

    @property
    def search(self) -> SearchRecord | None:
        return None

    @property
    def calibration(self) -> CalibrationRecord | None:
        return None
