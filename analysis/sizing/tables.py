"""A sizing's tables, for the terminal and the page."""

import math

from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import count, money, span
from analysis.sizing.result import Alternative, Option, Range, RemedyKind, Sizing
from analysis.sizing.wording.terms import setting_words, short_name

_KINDS = {
    "today": "today",
    "default": "",
    "provisioned": "",
    "scheduled": "scheduled",
    "larger_batch": "larger batch",
    "provisioned_concurrency": "provisioned concurrency",
}
_ROLES = {
    "Likely enough": "The cheapest setting that passes by its likely age alone. A spike on AWS may prove it.",
    "No scaling up": "The cheapest setting whose minimum carries the peak by itself. Messages can still wait for their"
    " batch, a retry or their FIFO group, or behind a backlog that was there at the start.",
}
_COLUMNS = {
    "Longest wait": "The likely longest time that a message spends in the queue, before its invocation starts.",
    "Monthly minimum": "What MinimumPollers costs. The total adds further pollers, SQS and Lambda.",
}


def roles(sizing: Sizing) -> dict[str, Option]:
    """The options that the answer names, by their role. One option can have several roles."""
    held = {"Recommended": sizing.recommended, "Likely enough": sizing.oldest_first, "No scaling up": sizing.no_ramp}
    return {role: option for role, option in held.items() if option}


def named(sizing: Sizing) -> list[tuple[str, Option]]:
    """The recommendation, its alternatives and the options that have a role. Each setting is there once."""
    held = [(role.lower(), option) for role, option in roles(sizing).items()]
    others = [(_KINDS[one.kind], one) for one in sizing.alternatives]
    best = [remedy.option for remedy in sizing.changes if remedy.change == RemedyKind.SLO and remedy.option]
    rows = [*held[: bool(sizing.recommended)], *others, *held, *(("lowest age", one) for one in best)]
    rows.append(("", sizing.options[0]))  # which the diagnosis is about
    found: dict[object, tuple[str, Option]] = {}
    for role, option in rows:
        kind = option.kind if isinstance(option, Alternative) and role else None
        name = short_name(option, beside=sizing.batching.mapping)
        found.setdefault((option.consumer.mapping, kind), (f"{name} ({role})" if role else name, option))
    return list(found.values())


def settings_table(sizing: Sizing) -> Table:
    def age(value: float, meets: bool | None) -> Cell:
        text = span(value) if math.isfinite(value) else "never processed"
        return text if meets is None else Toned(text, "good" if meets else "bad")

    def row(name: str, option: Option) -> list[Cell]:
        return [
            name,
            "never" if option.ramp_s is None else span(option.ramp_s),
            count(option.peak_backlog),
            span(option.max_wait_s),
            age(option.age_s, option.meets_slo_oldest_first),
            age(option.age_random_s, option.meets_slo),
            money(option.floor_usd_month),
            money(option.usd_month.likely),
        ]

    ages = [f"{kind} {sizing.statistic} age" for kind in ("Likely", "Cautious")]
    columns = ["Setting", "Time to scale up", "Peak backlog", "Longest wait", *ages, "Monthly minimum", "Monthly total"]
    rows = [row(*one) for one in named(sizing)]
    used = " ".join(str(name) for name, *_ in rows)
    terms = {term: meaning for term, meaning in _ROLES.items() if term.lower() in used}
    return Table("The settings side by side", columns, rows, terms | _COLUMNS)


def cost_table(option: Option, name: str = "") -> Table:
    cost = option.usd_month
    pollers = {"The minimum of pollers": cost.poller_floor, "Pollers above the minimum": cost.pollers_above}
    parts = {name: Range(low=usd, high=usd) for name, usd in pollers.items() if option.min_pollers} | {
        "SQS polling": cost.sqs_polling,
        "SQS sends and deletes": cost.sqs_send_delete,
        "Lambda": cost.function,
        "Total": cost.total,
    }
    title = f"The monthly cost of {name or setting_words(option)}, which is likely {money(cost.likely)}"
    if cost.total.low == cost.total.high:
        return Table(title, ["Part", "Cost"], [[name, money(part.low)] for name, part in parts.items()])
    columns = ["Part", "Low (full batches)", "High (small batches)"]
    return Table(title, columns, [[name, money(part.low), money(part.high)] for name, part in parts.items()])
