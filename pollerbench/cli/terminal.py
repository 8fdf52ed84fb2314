"""Lay out an answer in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from analysis.reports.answer import Answer, Bullets, Code, Part
from analysis.reports.tables import Cell, Table, Toned
from analysis.reports.wording import printable

_STYLES = {"good": "green", "bad": "bold red", "doubt": "yellow", "plain": ""}
_MAX_WIDTH = 100  # of prose on a terminal, since longer lines are hard to read
_HINT = "Add --explain to see the working."


def show_answer(answer: Answer, console: Console, *, explain: bool, hint: str = _HINT) -> None:
    """`hint` says how to get the working, where there is some and `explain` is false."""
    _show_wrapped(_text(answer.headline, f"bold {_STYLES[answer.tone]}"), console, indent="")
    if answer.points:
        console.print()
    for label, text in answer.points.items():
        _show_point(label, text, console)
    _show_parts(answer.parts, console, explain=explain)
    has_hint = any(answer.working) and not explain
    if answer.next_step or has_hint:
        console.print()
    if answer.next_step:
        _show_point("Next", answer.next_step, console)
    for command in answer.commands:
        console.print(_text(f"  {command}"), soft_wrap=True)
    if has_hint:
        _show_wrapped(_text(hint, "dim"), console)
    if explain:
        _show_parts(answer.working, console, explain=True)


def _show_parts(parts: Sequence[Part], console: Console, *, explain: bool) -> None:
    for part in filter(None, parts):
        console.print()
        if part.title:
            _show_wrapped(_text(part.title, "bold"), console)
        match part:
            case Bullets(lines=lines):
                for line in lines:
                    _show_wrapped(_text(f"- {line}"), console)
            case Code(text=text):
                console.print(text.rstrip(), soft_wrap=True)
            case Table(terms=terms):
                _show_table(part, console)
                for term, meaning in terms.items() if explain else ():
                    _show_point(term, meaning, console)


def _show_table(table: Table, console: Console) -> None:
    lines = box.SIMPLE_HEAD if console.is_terminal else None
    grid = RichTable(box=lines, show_edge=False, pad_edge=False, collapse_padding=console.is_terminal)
    cells = [[column, *(str(row[index]) for row in table.rows)] for index, column in enumerate(table.columns)]
    is_too_wide = sum(max(map(len, column)) + 2 for column in cells) > console.width
    grid.add_column(table.columns[0], overflow="fold")
    for heading, *figures in cells[1:]:
        # Where room is short, a heading wraps to the width of its figures, so that the rows' names stay whole.
        width = max(map(len, [*heading.split(), *figures])) if is_too_wide else None
        grid.add_column(heading, justify="right", width=width)
    for row in table.rows:
        grid.add_row(*map(_text, row))
    console.print(grid)


def _show_point(label: str, text: str, console: Console) -> None:
    _show_wrapped(Text.assemble((f"{label}:", "bold"), " ", _text(text)), console)


def _show_wrapped(text: Text, console: Console, indent: str = "  ") -> None:
    """Lines after the first are indented. Off a terminal the console is so wide that nothing wraps."""
    width = min(console.width, _MAX_WIDTH) if console.is_terminal else console.width
    for number, line in enumerate(text.wrap(console, width - len(indent))):
        line.rstrip()
        console.print(Text(indent if number else "") + line)


def _text(cell: Cell, style: str = "") -> Text:
    return Text(printable(str(cell)), _STYLES[cell.tone] if isinstance(cell, Toned) else style)
