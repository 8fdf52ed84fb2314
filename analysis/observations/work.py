"""What the function was measured to do: the test function, if its workload varies or fails, or the user's own."""

import polars as pl

from analysis.observations.observed import Observed
from analysis.observations.slowdown import curve_of
from analysis.result import MeasuredSlowdown, MeasuredWork, Percentiles, Relayed
from experiment.plan.trial import Trial
from experiment.store import tables

NEVER_RAN = ("throttle", "denied", "unreached")  # a log line's `error` when the user's function did not run

_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
_MAX_COUNT_ERROR = 0.01


def errors_of(seen: Observed, *kinds: str) -> int:
    return int(seen.invocations["error"].is_in(kinds).sum())


def work_of(trial: Trial, seen: Observed) -> MeasuredWork | None:
    """The measured work. None if nothing was delivered, or if the workload has no tail, mixed sizes or failures."""
    lines, delivered = seen.invocations, int(seen.fills.sum())
    if not delivered or not (trial.has_tail or trial.may_fail or not trial.size.fixed):
        return None
    return MeasuredWork(
        duration_s=_percentiles(lines["end"] - lines["start"]),
        size_bytes=_percentiles(seen.as_delivered.first("sizes")) if not lines["sizes"].has_nulls() else None,
        record_failures=round(lines["failures"].sum() / delivered, 6),
        errors=round(errors_of(seen, "error") / lines.height, 6),
        timeouts=errors_of(seen, "timeout"),
        failed_deliveries=delivered - seen.successes,
    )


def relayed_of(seen: Observed) -> Relayed:
    """What the relay saw of the user's own function."""
    ran = seen.invocations.filter(~pl.col("error").is_in(NEVER_RAN).fill_null(False))
    seconds, records = ran["end"] - ran["start"], int(ran["numbers"].list.len().sum())
    return Relayed(
        invocations=ran.height,
        records=records,
        failed_records=int(ran["failures"].sum()),
        errors=errors_of(seen, "error"),
        timeouts=errors_of(seen, "timeout"),
        throttles=errors_of(seen, "throttle"),
        duration_s={name: _quantile(seconds, share) for name, share in _PERCENTILES.items()} if ran.height else {},
        relay_s=_relay_s(seen, ran) if ran.height else None,
        slowdown=_slowdown(seen, ran),
    )


def _slowdown(seen: Observed, ran: pl.DataFrame) -> MeasuredSlowdown | None:
    """Leaves out each relay's first call, which mostly meets a cold start: those are commoner as concurrency rises."""
    warm = ran.filter((pl.col("sequence") > 1) & pl.col("error").ne_missing("error"))
    running, seconds = seen.running_at(warm["start"].to_numpy()), (warm["end"] - warm["start"]).to_numpy()
    if not (curve := curve_of(running, warm["numbers"].list.len().to_numpy(), seconds)):
        return None
    alone = pl.Series(seconds / curve.slowdown.at_each(running))
    return MeasuredSlowdown(
        curve=str(curve.slowdown),
        concurrency=(curve.lowest, curve.highest),
        duration_s={name: _quantile(alone, share) for name, share in _PERCENTILES.items()},
    )


def _percentiles(values: pl.Series) -> Percentiles:
    return Percentiles(p50=_quantile(values, 0.5), p99=_quantile(values, 0.99), max=_quantile(values, 1))


def _quantile(values: pl.Series, share: float) -> float:
    return round(values.quantile(share, "equiprobable") or 0, 6)


def _relay_s(seen: Observed, ran: pl.DataFrame) -> float | None:
    """The relay's mean time beyond the function's Duration. None unless that metric counted exactly these calls."""
    during = pl.col("minute").is_between(seen.starts[0] - 60, seen.ends.max(), closed="right")
    total_ms, count = (float(seen.series(name).filter(during)["value"].sum()) for name in tables.OWN_FUNCTION_METRICS)
    if abs(count - ran.height) > _MAX_COUNT_ERROR * ran.height or not total_ms:
        return None
    return round(max(0, float((ran["end"] - ran["start"]).sum()) / ran.height - total_ms / count / 1000), 6)
