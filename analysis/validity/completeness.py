"""Whether an attempt's logs and metrics are all in. The collector waits on the same rules that later judge it."""

from analysis.observations.observed import Observed
from experiment.plan.trial import Trial
from experiment.problem import Code, Problem


def outstanding(seen: Observed) -> Problem | None:
    """What the collector should still wait for."""
    return (lost_logs(seen) or missing_metrics(seen)) if seen.was_loaded else None


def lost_logs(seen: Observed) -> Problem | None:
    """Whether something counted more invocations, or more messages, than the logs account for."""

    def lost(evidence: str) -> Problem:
        return Problem(Code.LOGS_LOST, f"Log lines are missing: {evidence}.")

    lines = seen.invocations.height
    errors = seen.unplanned_errors  # each may take a sequence number, and logs no line
    # Selected first, because grouping copies all that it is given.
    last = seen.invocations.select("environment", "sequence").group_by("environment").max()
    numbered = int(last["sequence"].sum())
    if numbered - errors > lines:
        return lost(f"the function's sequence numbers skip {numbered - errors - lines:,} of {numbered:,} invocations")
    invoked = seen.total("Invocations")
    if invoked is not None and invoked - errors > lines:
        return lost(f"Lambda counted {invoked - errors:,} successful invocations, and the logs hold {lines:,}")
    deleted, logged = seen.total("DeletedEventCount"), seen.successes
    if deleted is not None and deleted > logged:
        return lost(f"the mapping deleted {deleted:,} messages, and the logs hold {logged:,}")
    if seen.record.drained and seen.messages.missing:
        return lost(
            f"the queue drained, yet {seen.messages.missing:,} of {seen.messages.sent:,} messages are neither in the"
            " logs nor in the dead-letter queue"
        )
    return None


def missing_metrics(seen: Observed) -> Problem | None:
    """A minute without a throttle may have no data point, so only `Invocations` can show that none is still to come."""
    invoked, lines = seen.total("Invocations"), seen.invocations.height
    if invoked is not None and invoked >= lines:
        return None
    counted = "no data" if invoked is None else f"{invoked:,}"
    evidence = f"CloudWatch's Invocations has {counted} against {lines:,} logged"
    return Problem(Code.METRICS_MISSING, f"{evidence}, so throttles and errors cannot be ruled out.")


def lacks_poller_count(trial: Trial, seen: Observed) -> bool:
    """The metric is not expected of a trial that was cut short, or whose mapping was read back without pollers."""
    record = seen.record
    dropped = bool(record.read_back) and record.read_back.get("MinimumPollers") is None
    expected = trial.poller_range is not None and not dropped and not record.failure and seen.was_loaded
    return expected and not seen.pollers_between(*seen.loaded_span(trial))
