"""One column's rows as a series."""

from dataclasses import replace

import numpy as np

from experiment.arrays import Floats
from experiment.errors import InputError
from experiment.traffic import meaning
from experiment.traffic.cells import Cells, numbers, unit_of, words
from experiment.traffic.choice import OR_EVENTS
from experiment.traffic.column import Column
from experiment.traffic.series import DAY_S, Reading, Series, Values


def of_events(column: Column, times: Floats) -> tuple[Series, Reading]:
    """Count events by the second, or by the minute, hour or day if the times are no finer than that."""
    period = next((length for length in (DAY_S, 3600, 60) if not (times % length).any()), 1)
    starts, counts = np.unique(np.floor(times), return_counts=True)
    return Series.of_counts(starts, counts, period), Reading(column.name, "event", period)


def of_values(
    column: Column, stamps: Cells, cells: Cells, times: Floats, given: Values | None, batch: int | None
) -> tuple[Series, Reading]:
    column = replace(column, heading=f"{words(unit_of(cells))} {column.heading}".strip())
    times, amounts = _in_order(stamps, times, numbers(cells))
    steps = np.round(np.diff(times), 3)
    try:
        values = meaning.values_of(column, steps, amounts, given, batch)
    except InputError as error:
        raise InputError(f"{cells.place(cells.rows[0])}: {column.name[:60]!r} {error}") from error
    empty, factor = np.isnan(amounts), meaning.factor(column.heading)
    reading = Reading(column.name, values, factor=factor, empty_rows=int(empty.sum()), partial=column.partial)
    amounts = np.nan_to_num(amounts) * factor
    if values == "counter":
        return _of_counter(times[~empty], amounts[~empty]), reading
    if values == "rate":
        per = meaning.rate_period(column.heading) or 1
        return Series.of_steps(_edges(times), amounts / per, _spacing(times)), replace(reading, period_s=per)
    if period := _period(column, times, steps):
        gaps = int((steps > 1.5 * period).sum())
        return Series.of_counts(times, amounts, period), replace(reading, period_s=period, gaps=gaps)
    edges = _edges(times)
    return Series.of_steps(edges, amounts / np.round(np.diff(edges), 3), _spacing(times)), reading


def _in_order(stamps: Cells, times: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Sort the rows, oldest first. A duplicate row counts once, but is refused if every value is 1, as in a log."""
    order = np.argsort(times, kind="stable")
    times, amounts = times[order], amounts[order]
    again = np.diff(np.round(times - times[0], 3), prepend=-1) == 0
    clashes = again & (np.diff(np.nan_to_num(amounts), prepend=0) != 0)
    if clashes.any():
        raise stamps.refused(
            order[clashes.argmax()],
            "is there twice with different values; keep one row for each time, and export in UTC if clocks changed."
            f" {OR_EVENTS}",
        )
    if again.any() and (amounts == 1).all():
        raise stamps.refused(order[again.argmax()], f"is there twice, and every value is 1. {OR_EVENTS}")
    return times[~again], amounts[~again]


def _spacing(times: Floats) -> float:
    if len(times) < 2:
        raise InputError("it needs rows at two or more times, to show how long each value lasts")
    return round(float(np.quantile(np.diff(times), 0.5, method="lower")), 3)


def _are_months(times: Floats) -> bool:
    instants = times.astype("datetime64[s]")
    return _spacing(times) >= 28 * DAY_S and bool((instants == instants.astype("datetime64[M]")).all())


def _edges(times: Floats) -> Floats:
    """The rows' boundaries. Each row lasts until the next; the last lasts the usual spacing, or to its month's end."""
    if _are_months(times):
        following = np.datetime64(int(times[-1]), "s").astype("datetime64[M]") + 1
        return np.append(times, following.astype("datetime64[s]").astype(float))
    return np.append(times, times[-1] + _spacing(times))


def _period(column: Column, times: Floats, steps: Floats) -> float | None:
    """The time that each count covers, if all cover the same."""
    if column.period_s:
        if steps.min(initial=np.inf) < column.period_s:
            raise InputError(
                f"rows are {steps.min():g} s apart, but the heading gives a period of {column.period_s:g} s;"
                " export it again, and do not let a spreadsheet round its times"
            )
        return column.period_s
    if _are_months(times):
        return None
    if column.on_grid and not (steps % 1).any():
        return float(np.gcd.reduce(steps.astype(np.int64)))
    periods = steps / steps.min()
    return float(steps.min()) if (abs(periods - np.round(periods)) < 1e-3).all() else None


def _of_counter(times: Floats, totals: Floats) -> Series:
    """The rates from a running total. A fall means that the counter restarted from zero."""
    spacing, rises = _spacing(times), np.diff(totals)
    return Series.of_steps(times, np.where(rises < 0, totals[1:], rises) / np.round(np.diff(times), 3), spacing)
