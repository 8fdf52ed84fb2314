"""The generator of a run: a Locust master, and workers here or on other hosts."""

import json
import math
import threading
from contextlib import suppress
from dataclasses import asdict
from time import monotonic
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError

from experiment.errors import InputError, UserError
from experiment.plan.units import MB
from experiment.store.sending import ClientName
from loadgen.accounting.causes import Loss
from loadgen.credentials.login import Login
from loadgen.fleet.nodes import Node, WorkerNode
from loadgen.generator import LoadGenerator
from loadgen.protocol import News, Order
from loadgen.sqs.access import sign_in
from loadgen.target import Target

# Under half of what one core was measured to carry, which leaves room to catch up after a stall.
_REQUESTS_PER_WORKER = 3_000
_BYTES_PER_WORKER = 300 * MB

_LOCAL_START_S = 120
_REMOTE_START_S = 600

_NEWS: TypeAdapter[News] = TypeAdapter(Annotated[News, Field(discriminator="kind")])


def workers_needed(peak_rate: float, size: int) -> int:
    shares = (peak_rate / Target("", size).batch / _REQUESTS_PER_WORKER, peak_rate * size / _BYTES_PER_WORKER)
    return max(1, math.ceil(max(shares)))


class Fleet(LoadGenerator):
    """Entering the context starts the processes and does not wait for them. Port 0 is any free port."""

    def __init__(
        self,
        workers: int,
        remote_workers: int = 0,
        bind: str = "127.0.0.1",
        port: int = 0,
        web_port: int | None = None,
        login: Login | None = None,
        client: ClientName | None = None,
    ) -> None:
        super().__init__(client)
        self._login = login or sign_in()
        self._local = workers
        self._remote = remote_workers
        self._bind = bind
        self._port = port
        self._web_port = web_port
        self._locals: list[Node] = []
        self._refusal: str | None = None
        self._listening = threading.Event()  # also set when the master has ended and never will listen

    def __enter__(self) -> Self:
        web = [] if self._web_port is None else [self._web_port]
        self._master = Node("master", self._bind, self._port, *web)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):
            self._master.stdin.close()
        self._reader.join(timeout=5)
        for node in (self._master, *self._locals):
            node.stop()

    @property
    def address(self) -> str:
        """The address at which workers join. With port 0, this waits until the master has chosen a port."""
        if not self._port:
            self._listening.wait(_LOCAL_START_S)
        return f"{self._bind}:{self._port}"

    def wait_ready(self, stop: threading.Event) -> None:
        """Block until every worker has joined, or `stop` is set."""
        timeout = _REMOTE_START_S if self._remote else _LOCAL_START_S
        deadline, wanted = monotonic() + timeout, self._local + self._remote
        while len(self._workers) < wanted and not stop.wait(0.02):
            if self._refusal:
                raise InputError(self._refusal)
            if (endings := self._endings()) or not self._reader.is_alive():
                self._reader.join(timeout=1)  # a master that refuses says so before it ends
                if not self._refusal:
                    raise UserError(f"a Locust process ended before any load was sent ({endings or 'see the log'})")
            if monotonic() > deadline:
                raise UserError(
                    f"only {len(self._workers)} of {wanted} Locust workers joined in {timeout} s: check that each"
                    f" host runs `pollerbench worker --master HOST:{self._port}` and can reach that port"
                )

    def _endings(self) -> str:
        """Describe how each local Locust process that has exited ended."""
        return "; ".join({node.ending() for node in (self._master, *self._locals) if node.poll() is not None})

    def _tell(self, worker: str, order: Order) -> None:
        self._master.tell({"worker": worker, "order": asdict(order)})

    def _read(self) -> None:
        for line in self._master.stdout:
            self._hear_master(json.loads(line))
        self._listening.set()
        self._roll_call([], Loss.MASTER_ENDED, self._master.ending())

    def _hear_master(self, message: dict[str, Any]) -> None:
        match message:
            case {"refused": refusal}:
                self._refusal = refusal
            case {"port": port}:
                self._port = port
                host = "127.0.0.1" if self._bind in ("0.0.0.0", "[::]") else self._bind
                self._locals = [WorkerNode(host, self._port, self._login) for _ in range(self._local)]
                self._listening.set()
            case {"workers": workers}:
                self._roll_call(workers, Loss.LEFT, self._endings())
            case {"worker": worker, "news": data}:
                with suppress(ValidationError):
                    self._hear(worker, _NEWS.validate_python(data))
