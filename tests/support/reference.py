"""docs/reference-commands.md, from the commands' own options. Run this file to write that page again."""

import inspect
import re
from collections import Counter
from pathlib import Path

import typer

from pollerbench.cli.main import build_app
from pollerbench.cli.overview import COMMANDS

PAGE = Path(__file__).parents[2] / "docs/reference-commands.md"
END = "## Exit codes"  # from here on, the page is written by hand
_START = """# Reference: commands

This page lists the same options as `pollerbench COMMAND --help`. An option that several commands share is listed once,
under [shared options](#shared-options). Sizes and times need a unit, like `3KB` or `1m30s`.
"""
_GROUPS = {
    ("size", "prove"): "Options that describe a workload",
    ("calibrate", "prove", "run"): "Options that control a run",
}


def _rows(command):
    """Each option's name and its help, as --help has them."""
    records = filter(None, (one.get_help_record(typer.Context(command)) for one in command.params))
    return [(re.sub(r" <(str|path|list\[\w+\])>", "", name), re.sub(r"\s+", " ", text)) for name, text in records]


def _table(columns, rows):
    lines = [columns, ["---"] * len(columns), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def generated():
    commands = typer.main.get_command(build_app()).commands
    rows = {name: _rows(commands[name]) for name in COMMANDS}
    uses = Counter(row for own in rows.values() for row in own)
    users = {row: tuple(name for name in rows if row in rows[name]) for row in uses}
    blocks = [_START]
    for name, own in rows.items():
        links = [
            f"the [{title.lower()}](#{title.lower().replace(' ', '-')})"
            for those, title in _GROUPS.items()
            if name in those
        ]
        blocks += [f"## `{name}`\n", " ".join(inspect.cleandoc(commands[name].help).split()) + "\n"]
        blocks += [f"Example: `{COMMANDS[name]}`\n", *([f"It takes {' and '.join(links)}.\n"] if links else [])]
        if alone := [row for row in own if uses[row] == 1]:
            blocks.append(_table(["Option", "Meaning"], alone))
    for those, title in _GROUPS.items():
        names = ", ".join(f"`{name}`" for name in those[:-1]) + f" and `{those[-1]}`"
        blocks += [f"## {title}\n", f"{names} take these options.\n"]
        blocks.append(_table(["Option", "Meaning"], [row for row in users if users[row] == those]))
    others = [
        (*row, "All" if len(those) == len(rows) else ", ".join(f"`{name}`" for name in those))
        for row, those in users.items()
        if len(those) > 1 and those not in _GROUPS
    ]
    return "\n".join([*blocks, "## Shared options\n", _table(["Option", "Meaning", "Commands"], others), END])


if __name__ == "__main__":
    PAGE.write_text(generated() + PAGE.read_text().partition(END)[2])
