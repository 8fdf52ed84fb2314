"""What the consumers share, and their result as a whole, in words."""

from collections.abc import Sequence

from analysis.gate.result import Change, CheckAnswer, CheckProblem, SharedLimit
from analysis.gate.shared import Quota, Use
from analysis.gate.wording.changes import signed_money
from analysis.reports.wording import count, listed, plural, printable
from experiment import limits

_QUOTA_SOURCES = {
    "option": "",
    "plan": "",
    "lowest": " That quota is the lowest that a plan states; --account-concurrency gives another.",
    "default": " That quota is AWS's default; if yours is higher, give --account-concurrency.",
}


def shared_limit(use: Use, plans: list[str]) -> SharedLimit:
    assert use.allowed is not None
    message = printable(_database(use) if use.code == "database" else _concurrency(use))
    return SharedLimit(code=use.code, used=use.used, allowed=use.allowed, plans=plans, message=message)


def unsized_database(use: Use) -> str:
    return printable(
        f"No plan says how many connections the database {use.name} has, so it was not judged. Add db_connections to"
        f" the [size] table of one of its plans: {listed(use.parts)}."
    )


def _concurrency(use: Use) -> str:
    used, allowed = count(use.used), count(use.allowed)
    apart = " If they never peak at the same time, give --separate-peaks." if len(use.parts) > 1 else ""
    if use.quota is None:
        sentence = (
            f"At their peaks, the mappings of {use.name} run {used} invocations at once, and it reserves {allowed}."
        )
        return f"{sentence} Lambda would throttle it. {_largest(use)}{apart}" if use.is_exceeded else sentence
    quota, where = f"the account's quota of {use.quota.concurrency:,}", f"In {use.name}, t" if use.name else "T"
    if use.code == "reservations":
        sentence = f"{where}he functions reserve {used} concurrency in all, and {quota} allows {allowed}."
        harm = f"Lambda keeps {limits.MIN_UNRESERVED} unreserved, so the deployment would fail. {_largest(use)}"
    else:
        sentence = (
            f"{where}he consumers without reserved concurrency run up to {used} invocations at once at their peaks,"
            f" and {allowed} of {quota} is unreserved."
        )
        harm = f"Lambda would throttle them, and the account's other functions too. {_largest(use)}{apart}"
    return f"{sentence} {harm}{_QUOTA_SOURCES[use.quota.source]}" if use.is_exceeded else sentence


def _database(use: Use) -> str:
    assert isinstance(use.quota, Quota)
    sentence = (
        f"The consumers of the database {use.name} can open {count(use.used)} connections together, and may have"
        f" {count(use.allowed)} of its {use.quota.concurrency:,}."
    )
    if use.quota.source == "lowest":
        sentence += " Its plans differ on db_connections or headroom, so the lowest was taken."
    remedy = "Lower their MaximumPollers, MaximumConcurrency or reserved concurrency."
    return f"{sentence} {_largest(use)} {remedy}" if use.is_exceeded else sentence


def _largest(use: Use) -> str:
    parts = sorted(use.parts.items(), key=lambda part: -part[1])
    named = (f"{name or 'functions declared elsewhere'} ({count(size)})" for name, size in parts)
    return f"That comes from {listed(named)}."


def without_plans(unplanned: Sequence[str]) -> str:
    return f"No plan was read for {listed(unplanned)}, and --require-plans asks for one for every mapping."


def headline(
    checks: Sequence[CheckAnswer], problems: Sequence[CheckProblem], unplanned: int, changes: Sequence[Change] | None
) -> str:
    missed, unjudged = sum(bool(one.cause) for one in checks), sum(one.code == "not_judged" for one in problems)
    exceeded = sum(one.code not in ("not_judged", "unreadable", "unplanned") for one in problems)
    unread = sum(one.code == "unreadable" for one in problems)
    total = len(checks) + unjudged
    clauses = [
        f"{len(checks) - missed:,} of {plural(total, 'plan')} passed",
        missed and f"{missed:,} missed",
        unjudged and f"{unjudged:,} could not be judged",
        exceeded and f"{plural(exceeded, 'shared limit')} would be exceeded",
        unread and f"{plural(unread, 'other input')} could not be used",
        unplanned and f"{plural(unplanned, 'mapping')} {'has' if unplanned == 1 else 'have'} no plan",
    ]
    if changes is not None:
        added = sum(one.usd_month or 0 for one in changes)
        partly = " where a plan gives it" if any(one.usd_month is None for one in changes) else ""
        cost = f" ({signed_money(added)} a month{partly})" if added else ""
        clauses.append(f"this changes {plural(len(changes), 'mapping') if changes else 'no mapping'}{cost}")
    word = "ERROR" if unjudged or unread else "MISS" if missed or problems else "PASS"
    return f"{word}: {listed((str(clause) for clause in clauses if clause), None)}."
