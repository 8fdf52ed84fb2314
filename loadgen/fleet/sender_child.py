"""A Locust worker's child, which does its sending. It never imports Locust, whose gevent patches break TLS."""

import json
import os
import queue
import traceback
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from experiment.children import exit_with_parent, log_to_parent, say
from experiment.errors import InputError, UserError
from loadgen.credentials.login import AccessKeys
from loadgen.protocol import Done, Order, Prepare
from loadgen.sqs.access import Access
from loadgen.worker import Worker

_ORDERS: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="kind")])


class _LentKeys:
    keys: AccessKeys  # the first keys arrive before any order

    def renew(self, access_key: str) -> None:
        say({"kind": "expired", "access_key": access_key})


def _crash(send: int, error: BaseException) -> None:
    """Exit with the exception as the last line of stderr, so that the Locust worker can name the cause."""
    traceback.print_exception(error)
    os._exit(1)


def _obey(worker: Worker, order: Order) -> None:
    try:
        if isinstance(order, Prepare) and order.version != (ours := version("pollerbench")):
            raise InputError(f"a worker runs pollerbench {ours}: install {order.version} there, as on the master")
        worker.obey(order)
    except UserError as error:
        say(Done(order.send, str(error)))


def main() -> None:
    log_to_parent()
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    exit_with_parent(lines.put)
    lent = _LentKeys()
    access = cache(partial(Access, lent))
    with suppress(UserError):  # only a warm-up: each send tries again, and reports any error
        access()
    worker = Worker(access, say, _crash)
    say({"kind": "idle"})
    while True:
        # Keys are a JSON array and an order is an object, so nothing from the network can pass for keys.
        if (line := lines.get()).startswith(b"["):
            lent.keys = AccessKeys(*json.loads(line))
        else:
            with suppress(ValidationError):
                _obey(worker, _ORDERS.validate_json(line))


if __name__ == "__main__":
    main()
