from contextlib import suppress
from typing import Annotated

import typer

from experiment.errors import AwsError
from pollerbench.cli.environment import emulator_variables
from pollerbench.cli.options import Json
from pollerbench.cli.output import emit_json, note
from pollerbench.cli.streams import streams


def emulate(
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="The port. 0 picks a free one.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--emulate", metavar="KEY=VALUE", help="Set up the emulator: slots=3, or a calibration.toml. Repeatable."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve an emulated AWS account on 127.0.0.1, until Ctrl-C."""
    from emulator.child import Emulator

    with suppress(KeyboardInterrupt), Emulator(settings or [], port) as emulator:
        _announce(emulator.wait_for_port(), as_json)
        raise AwsError(f"the emulator ended by itself ({emulator.ending()})")
    streams.hurried = True


def _announce(port: int, as_json: bool) -> None:
    environment = emulator_variables(port)
    endpoint = environment["AWS_ENDPOINT_URL"]
    note(f"emulated AWS account at {endpoint}; Ctrl-C ends it and all that it holds")
    if as_json:
        emit_json({"evidence": "emulated", "endpoint": endpoint, "port": port, "environment": environment})
    else:
        print("\n".join(f"export {name}={value}" for name, value in environment.items()))
