"""The Locust master and worker, each a child process. Importing Locust monkey-patches, so nothing imports this module.

Both only relay. The master passes lines between its parent and the workers, and a worker between the master and its
sender children. Locust is used as a library: there is no locustfile and no user class, so no code crosses its wire.
"""

# ruff: noqa: E402
import gevent.events

# gevent would search every installed package for plugins at each step of patching: over a quarter of the start-up time.
gevent.events.notify_and_call_entry_points = gevent.events.notify

import locust  # noqa: F401, I001 (first, so that all that follows is patched for gevent)

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import gevent
from flask import Response, jsonify, request
from gevent.fileobject import FileObjectPosix
from locust import argument_parser, runners
from locust.env import Environment
from locust.exception import RPCError
from locust.rpc.protocol import Message
from locust.stats import StatsEntry, stats_history

from experiment.children import Child, log_to_parent, say
from loadgen.accounting.causes import Loss

_ROLL_CALL_S = 0.05
_SENDER = "loadgen.fleet.sender_child"


def _spawn(task: Callable[..., None], *args: object) -> gevent.Greenlet:
    """Run `task` in a greenlet. If it crashes, print the exception last and exit, so the parent can name the cause."""

    def run() -> None:
        try:
            task(*args)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    return gevent.spawn(run)


def _follow_parent(on_line: Callable[[bytes], None]) -> None:
    """Pass on each line of stdin until it closes.

    Other children read stdin on a thread, but here a thread would be a greenlet, and its read would block the others.
    """
    for line in FileObjectPosix(0, "rb", close=False):
        on_line(line)


class Master:
    def __init__(self, bind: str, port: int) -> None:
        self._environment = Environment(host="pollerbench (read-only)")
        try:
            self._runner = self._environment.create_master_runner(bind, port)
        except (RPCError, SystemExit):  # Locust exits when the port is taken
            _refuse(f"--bind: cannot listen on {bind}:{port}; name an address of this machine and a free port")
        self._runner.register_message("news", self._pass_up)

    def serve(self, web_port: int | None) -> None:
        if web_port is not None:
            self._show(web_port)
        say({"port": self._runner.server.port})
        _spawn(self._call_roll)
        _follow_parent(self._pass_down)
        self._runner.send_message("quit")
        gevent.sleep(0.05)  # for the message to leave

    def _pass_down(self, line: bytes) -> None:
        envelope = json.loads(line)
        self._runner.send_message("order", envelope["order"], client_id=envelope["worker"])

    def _pass_up(self, msg: Message, **_: object) -> None:
        say({"worker": msg.node_id, "news": msg.data})
        if msg.data["kind"] == "second":
            self._chart(msg.data["queue"], msg.data["tally"])

    def _call_roll(self) -> None:
        """Report each change in the workers present. Locust marks one missing after 4 s without a heartbeat."""
        known: list[str] = []
        beating = set()  # a worker is listed as soon as it connects, but takes orders only from its first heartbeat on
        heartbeats: Any = self._environment.events.heartbeat_sent
        heartbeats.add_listener(lambda client_id, **_: beating.add(client_id))
        while True:
            present = [w.id for w in self._runner.clients.all if w.id in beating and w.state != runners.STATE_MISSING]
            if present != known:
                say({"workers": (known := present)})
            if present:
                self._runner.state = runners.STATE_RUNNING  # in any other state the web UI offers to start a test
            gevent.sleep(_ROLL_CALL_S)

    def _show(self, port: int) -> None:
        # The start form's extra fields would be read from the user's locust.conf, and from our own arguments.
        argument_parser.ui_extra_args_dict = lambda args=None: {}
        web = self._environment.create_web_ui("127.0.0.1", port)
        assert web.app and web.greenlet is not None
        web.app.before_request(_refuse_changes)
        web.app.after_request(_hide_buttons)
        web.greenlet.join(timeout=0.05)
        if web.greenlet.dead:
            _refuse(f"--web-ui: cannot listen on port {port}; choose a free one")
        gevent.spawn(stats_history, self._runner)

    def _chart(self, queue: str, tally: dict[str, Any]) -> None:
        """Add a second to Locust's statistics, with each message as one request that took the second's mean latency."""
        stats, latency_ms, now = self._environment.stats, round(tally["latency_ms"]), time.time()
        if not (settled := tally["sent"] + tally["failed"]):
            return
        second = StatsEntry(stats, queue, "messages")
        second.num_requests = second.num_reqs_per_sec[int(now)] = settled
        second.num_failures = second.num_fail_per_sec[int(now)] = tally["failed"]
        second.response_times[latency_ms] = settled
        second.total_response_time = latency_ms * settled
        second.min_response_time = second.max_response_time = latency_ms
        second.last_request_timestamp = now
        stats.entries[queue, "messages"].extend(second)
        stats.total.extend(second)


def _refuse_changes() -> Response | None:
    if request.method == "GET":
        return None
    return jsonify(success=False, message="This page only watches. To stop the run, press Ctrl-C in its terminal.")


def _hide_buttons(response: Response) -> Response:
    if request.path == "/":
        style = b"<style>header .MuiButton-root { display: none }</style>"
        response.set_data(response.get_data().replace(b"</head>", style + b"</head>"))
    return response


def _refuse(message: str) -> NoReturn:
    say({"refused": message})
    os._exit(0)


class LocustWorker:
    """Each profile gets its own sender child, to stay on time. Fills share one, since a delay only makes them longer.

    An idle child is kept, so that a send need not wait for Python to start.
    """

    def __init__(self) -> None:
        self._children = [Child(_SENDER)]
        self._keys: object = None
        self._sends: dict[int, Child] = {}
        self._fills: set[int] = set()

    def lend(self, line: bytes) -> None:
        """Pass the parent's AWS keys on to the sender children. The keys never go to Locust."""
        self._keys = json.loads(line)
        for child in list(self._children):
            child.tell(self._keys)

    def serve(self, host: str, port: int) -> None:
        child = self._children[0]
        if not child.stdout.readline():  # the child's first line says that it is ready
            raise RuntimeError(f"its sender process ended as it started: {child.ending()}")
        _spawn(self._pass_up, child)
        try:
            self._runner = Environment().create_worker_runner(host, port)
        except (ConnectionError, RPCError):  # no master answered, as the parent can tell from the silence
            return
        self._runner.register_message("order", self._pass_down)
        say({"joined": self._runner.client_id})
        self._runner.greenlet.join()

    def _pass_down(self, msg: Message, **_: object) -> None:
        send = msg.data["send"]
        if msg.data["kind"] == "prepare":
            self._assign(send, fill=msg.data["segments"] is None)
        if child := self._sends.get(send):
            child.tell(msg.data)

    def _assign(self, send: int, *, fill: bool) -> None:
        shared = [child for other, child in self._sends.items() if fill and other in self._fills]
        if not (usable := shared or [child for child in self._children if child not in self._sends.values()]):
            usable = [Child(_SENDER)]
            self._children += usable
            usable[0].tell(self._keys)
            _spawn(self._pass_up, usable[0])
        self._sends[send] = usable[0]
        if fill:
            self._fills.add(send)

    def _pass_up(self, child: Child) -> None:
        for line in child.stdout:
            news = json.loads(line)
            if news["kind"] == "done":
                del self._sends[news["send"]]
            if news["kind"] == "expired":
                say({"expired": news["access_key"]})
            elif news["kind"] != "idle":
                self._runner.send_message("news", news)
        self._children.remove(child)
        lost = [send for send, other in self._sends.items() if other is child]
        self._sends = {send: other for send, other in self._sends.items() if other is not child}
        for send in lost:
            news = {"kind": "lost", "send": send, "how": Loss.SENDER_ENDED.value, "ending": child.ending()}
            self._runner.send_message("news", news)


def main(role: str, host: str, port: str, web_port: str | None = None) -> None:
    log_to_parent()
    runners.HEARTBEAT_DEAD_INTERNAL = -sys.maxsize  # forgetting a missing worker would have Locust spawn users
    runners.MASTER_HEARTBEAT_TIMEOUT = 15  # a worker that has lost its master must not go on sending for a minute
    if role == "master":
        Master(host, int(port)).serve(None if web_port is None else int(web_port))
    else:
        worker = LocustWorker()
        gevent.wait([_spawn(_follow_parent, worker.lend), _spawn(worker.serve, host, int(port))], count=1)
    os._exit(0)  # the senders then exit too, because their stdin closes


if __name__ == "__main__":
    main(*sys.argv[1:])
