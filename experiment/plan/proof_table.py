"""The `[proof]` table that `prove --plan` writes into a plan."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from experiment.plan.fields import Keys


class ProofTrial(Keys):
    """A trial of the plan's workload, traffic and SLO, with this scaling. With none, it ran in default mode."""

    min_pollers: Annotated[int, Field(gt=0)] | None = None
    max_pollers: Annotated[int, Field(gt=0)] | None = None
    max_concurrency: Annotated[int, Field(gt=0)] | None = None
    met: bool
    age_s: Annotated[float, Field(ge=0)]  # the SLO's statistic
    shortened: bool  # it was stopped once its result was certain


class ProofTable(Keys):
    evidence: Literal["aws", "emulated"]
    run: Annotated[str, Field(max_length=100)]
    date: datetime.date
    region: Annotated[str, Field(max_length=100)]
    account_concurrency: Annotated[int, Field(gt=0)]  # the concurrency that was assumed to be available
    digest: str  # of what was tried, so that the proof lapses when the plan is changed
    trials: Annotated[list[ProofTrial], Field(min_length=1)]
