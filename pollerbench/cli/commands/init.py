from typing import Annotated

import typer

from experiment.errors import InputError, suggest
from pollerbench.cli.options import Json
from pollerbench.cli.output import emit_json


def init(
    name: Annotated[str, typer.Argument(help="One of discrepancy, sweep, spike and backpressure.")] = "discrepancy",
    as_json: Json = False,
) -> None:
    """Print a built-in plan of trials, to start your own from."""
    from experiment.plan.plans import BUILT_IN

    if name not in BUILT_IN:
        raise InputError(f"{name}: no such built-in plan{suggest(name, BUILT_IN)}")
    text = BUILT_IN[name].read_text(encoding="utf-8")
    if as_json:
        emit_json({"name": name, "plan": text})
    else:
        print(text, end="")
