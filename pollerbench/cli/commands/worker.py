import threading
from typing import Annotated

import typer

from experiment.errors import Exit, UserError, parsed
from pollerbench.cli.environment import use_account
from pollerbench.cli.options import AwsProfile, Json, Region
from pollerbench.cli.output import emit_json, note
from pollerbench.cli.signals import stopping_on_signals


def worker(
    master: Annotated[
        str, typer.Option(metavar="HOST[:PORT]", help="Where `run --bind` listens. The usual port is 5557.")
    ],
    profile: AwsProfile = None,
    region: Region = None,
    as_json: Json = False,
) -> None:
    """Send a share of a run's load from this host, as a Locust worker.

    It uses this host's own AWS settings.
    """
    from loadgen.fleet.nodes import WorkerNode, parse_address
    from loadgen.sqs.access import Access, sign_in

    host, port = parsed("--master", master, parse_address)
    use_account(profile, region)
    login = sign_in()
    endpoint = Access(login).route.url
    stop = threading.Event()
    with stopping_on_signals(stop):
        note(f"Joining {host}:{port}, to send through {endpoint} until the run ends.")
        node = WorkerNode(host, port, login)
        while node.poll() is None and not stop.wait(0.05):
            pass
        crashed = bool(node.returncode)
        node.stop()
    if crashed:
        raise UserError(f"the Locust worker ended by itself ({node.ending()})")
    if not node.joined and not stop.is_set():
        raise UserError(
            f"no run answered at {host}:{port}: start one with --remote-workers and --bind, and open that port"
        )
    note("Stopped." if stop.is_set() else "The run has ended.")
    if as_json:
        emit_json({"master": f"{host}:{port}", "endpoint": endpoint, "interrupted": stop.is_set()})
    raise typer.Exit(Exit.INTERRUPTED if stop.is_set() else Exit.PASSED)
