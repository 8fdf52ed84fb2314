"""The commands in the order in which they are used, each with an example. `--help` and the reference show this."""

import inspect
import textwrap
from typing import Any

from typer.core import TyperGroup

EXAMPLES = {
    "From a guess to a proven setting": {
        "calibrate": "--simulate",
        "size": '--size 3KB --duration 250ms --peak 800 --hold 1m --slo "p99 < 3s" --plan orders.toml',
        "prove": "orders.toml --simulate --plan orders.toml",
        "check": "orders.toml",
        "audit": '--simulate --slo "p99 < 30s"',
    },
    "Running your own trials": {
        "init": "spike > spike.toml",
        "run": "--simulate --out runs/after",
        "report": "runs/after --explain",
        "compare": "runs/before runs/after",
    },
    "After a run was cut off": {"resume": "runs/after", "cleanup": "--dry-run"},
    "The load generator and the emulator by themselves": {
        "send": '--queue-url "$QUEUE_URL" --size 3KB --rate 200 --for 5s',
        "worker": "--master 10.0.0.5",
        "emulate": "--port 4566",
    },
}
COMMANDS = {name: f"pollerbench {name} {options}" for group in EXAMPLES.values() for name, options in group.items()}
_INDENT = " " * (2 + max(map(len, COMMANDS)) + 2)


class Overview(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in EXAMPLES.items():
            formatter.write(f"\n{title}:\n")
            for name in names:
                purpose = inspect.cleandoc(self.commands[name].help or "").partition("\n")[0]
                first = f"  {name}".ljust(len(_INDENT))
                lines = textwrap.wrap(purpose, formatter.width, initial_indent=first, subsequent_indent=_INDENT)
                formatter.write("\n".join([*lines, f"{_INDENT}$ {COMMANDS[name]}\n"]))
