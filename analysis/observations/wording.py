"""What a run says of the user's own function: before it starts, and among its findings."""

from collections.abc import Iterable, Iterator, Sequence

from analysis.reports.wording import bare, listed, plural
from analysis.result import Relayed, TrialResult
from experiment.plan.own_function import RELAY_MEMORY_MB
from experiment.plan.slowdown import Slowdown
from experiment.plan.trial import Trial
from experiment.plan.units import format_duration, format_share
from experiment.plan.workload import MAX_FAILING


def invoked(trials: Iterable[Trial]) -> str:
    """The functions that these trials really invoke; empty if there is none."""
    return listed(dict.fromkeys(str(trial.function) for trial in trials if trial.own_function), max_named=None)


def estimate_lines(trials: Iterable[Trial]) -> list[str]:
    return [line for lines in dict.fromkeys(_estimate_lines(trial) for trial in trials) for line in lines]


def _estimate_lines(trial: Trial) -> tuple[str, ...]:
    if (own := trial.own_function) is None:
        return (
            (f"Function     the test function imitates {trial.function}: only --aws invokes it",)
            if trial.function
            else ()
        )
    bodies = plural(trial.payloads.count, "payload") + " in rotation" if trial.payloads else "bodies of filler letters"
    reserved = own.reserved_concurrency
    return (
        f"Function     your own {trial.function} gets every message ({bodies}), with all of its side effects",
        f"             a {RELAY_MEMORY_MB} MB relay invokes it, and "
        + (f"it runs within its own {reserved:,} reserved" if reserved else "the concurrency counts both"),
        f"             the cost counts both, as if it always failed at its timeout of {format_duration(own.timeout)};"
        " its logs and what it calls are extra",
    )


def explanation(trials: Sequence[Trial], results: Sequence[TrialResult]) -> Iterator[str]:
    """How the function behaved for each batch size and set of bodies, in the trial that invoked it most."""
    for name in dict.fromkeys(trial.function for trial in trials if trial.function and not trial.own_function):
        yield f"{name} was not invoked: without --aws, the test function imitates it."
    found = [(t, r, r.relayed) for t, r in zip(trials, results, strict=True) if r.relayed]
    found.sort(key=lambda one: one[2].invocations)
    for trial, result, relayed in {(one[0].function, one[0].batch, one[0].payloads): one for one in found}.values():
        yield f'In "{result.name}", {trial.function} {conduct(relayed)}'
        if relayed.invocations:
            yield _relay_time(relayed)
            yield _slowdown(relayed)
            yield (
                f"To imitate it, at {bare(relayed.records / relayed.invocations)} messages a batch and with"
                f" the relay's time, put these in place of function, duration and per_message: {_keys(relayed)}"
            )


def conduct(relayed: Relayed) -> str:
    counts = {"error": relayed.errors, "timeout": relayed.timeouts, "throttle": relayed.throttles}
    text = (
        f"ran {plural(relayed.invocations, 'time')}, with {listed(plural(n, what) for what, n in counts.items())}, and"
        f" reported {relayed.failed_records:,} of {plural(relayed.records, 'record')} as failed."
    )
    if relayed.throttles:
        text += (
            " A throttled batch waited out the visibility timeout, where a mapping of its own would try again sooner:"
            " give the function more concurrency, or cap the mapping below what it has."
        )
    return text


def _relay_time(relayed: Relayed) -> str:
    if relayed.relay_s is None:
        return (
            "The relay's own time makes the figures slightly pessimistic, by an unknown amount: CloudWatch's Duration"
            " for the function was missing, or counted other callers' invocations too."
        )
    return (
        f"The relay's call took {bare(1000 * relayed.relay_s)} ms longer on average than the function's Duration, its"
        " cold starts included, which makes the figures slightly pessimistic."
    )


def _slowdown(relayed: Relayed) -> str:
    if not (found := relayed.slowdown):
        return "Batches of like size did not run at concurrencies different enough to tell whether it slows under load."
    curve, (lowest, highest) = Slowdown.parse(found.curve), found.concurrency
    if curve.worst == 1:
        return f"It was not seen to slow down between a concurrency of {lowest:,} and {highest:,}."
    best = f" It delivers most at a concurrency of about {curve.best:,}." if curve.best else ""
    return (
        f"It slows under load: an invocation took {bare(curve.worst)} times as long at a concurrency of"
        f" {curve.points[-1][0]:,} as at {lowest:,}.{best}"
    )


def _keys(relayed: Relayed) -> str:
    """The keys of a plan that imitate the function. The duration leaves out any slowdown, which multiplies it."""
    slowed = relayed.slowdown if relayed.slowdown and Slowdown.parse(relayed.slowdown.curve).worst > 1 else None
    times = (f"{name}={max(1, round(1000 * seconds))}ms" for name, seconds in (slowed or relayed).duration_s.items())
    shares = {
        "record_failures": relayed.failed_records / relayed.records,
        "errors": (relayed.errors + relayed.timeouts) / relayed.invocations,
    }
    failing = {key: format_share(float(f"{min(share, MAX_FAILING):.2g}")) for key, share in shares.items() if share}
    keys = {"duration": ",".join(times)} | ({"slowdown": slowed.curve} if slowed else {}) | failing
    return "; ".join(f'{key} = "{value}"' for key, value in keys.items())
