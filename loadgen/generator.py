"""The generator, which fills a queue flat out or plays a profile on time.

Either way it gives each worker a shard, starts the workers together, and gathers their per-second tallies. They are
Locust workers (`fleet.Fleet`), or this process is the only worker (`worker.InProcess`).
"""

import itertools
import logging
import math
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from time import monotonic

from experiment.plan.profile import Profile
from experiment.store.sending import ClientName, SendSecond
from loadgen.accounting.causes import Loss, worker_lost
from loadgen.accounting.ledger import Ledger, SendReport
from loadgen.protocol import Done, Extend, Lost, News, Order, Ping, Pong, Prepare, Second, Settled, Start, Stop
from loadgen.schedule import Shard
from loadgen.sqs.choice import ClientChoice
from loadgen.target import Target

_PINGS = 5
_NOTICE_S = 0.05  # from the order to start until second 0, on top of the slowest round trip
_POLL_S = 0.05
_READY_TIMEOUT_S = 60
_SILENCE_TIMEOUT_S = 15  # a sender reports every second
_STOP_TIMEOUT_S = 5

log = logging.getLogger(__name__)


def _ignore(*_: object) -> None:
    pass


class LoadGenerator(ABC):
    """Methods block, and run their callbacks on the caller's thread. Several threads may use a generator at once."""

    def __init__(self, client: ClientName | None = None) -> None:
        """Without a `client`, the generator chooses one for each send."""
        self._client = client
        self._choice = ClientChoice()
        self._workers: list[str] = []
        self._sends: dict[int, _SharedSend] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    @contextmanager
    def fill(
        self, target: Target, on_second: Callable[[SendSecond], None] = _ignore, *, rate: float = math.inf
    ) -> Iterator["QueueFill"]:
        """Open a fill, which sends flat out. `rate`, the messages a second that it must reach, chooses the client."""
        with self._open(target, None, rate, on_second) as send:
            yield QueueFill(send)

    def play(
        self,
        target: Target,
        profile: Profile,
        stop: threading.Event,
        on_second: Callable[[SendSecond], None] = _ignore,
        on_start: Callable[[], None] = _ignore,
    ) -> SendReport:
        with self._open(target, profile, profile.peak, on_second) as send:
            start = send.start(stop)
            if start < math.inf and not stop.wait(start - monotonic()):
                on_start()
            send.gather(stop)
        send.ledger.close()
        elapsed = max(0, monotonic() - start)
        return send.ledger.report(elapsed, profile, stopped=stop.is_set(), fault=send.fault, lost=send.lost)

    @abstractmethod
    def _tell(self, worker: str, order: Order) -> None: ...

    def _hear(self, worker: str, news: News) -> None:
        """Queue a worker's news for the send that it belongs to. Any thread may call this."""
        if send := self._sends.get(news.send):
            send.news.put((worker, news, monotonic()))

    def _roll_call(self, present: list[str], how: Loss = Loss.LEFT, ending: str = "") -> None:
        """Record which workers are present. Later sends use those, and open sends are told that the others are lost."""
        with self._lock:
            gone, self._workers = set(self._workers) - set(present), present
            for worker, number in itertools.product(gone, self._sends):
                self._hear(worker, Lost(number, how, ending))

    @contextmanager
    def _open(
        self, target: Target, profile: Profile | None, rate: float, on_second: Callable[[SendSecond], None]
    ) -> Iterator["_SharedSend"]:
        with self._lock:
            number = next(self._numbers)
            client = self._client or self._choice.choose(number, target, rate, paced=profile is not None)
            send = self._sends[number] = _SharedSend(number, self._workers, self._tell, target, client, on_second)
        log.info("sending to %s with the %s client", target.queue_url.rpartition("/")[2], client)
        try:
            send.prepare(profile)
            yield send
        finally:
            send.stop()
            with self._lock:
                del self._sends[number]
                self._choice.release(number)


class QueueFill:
    """An open fill. Message numbers run on from 0 across calls to `send`, and second 0 is when the fill was opened."""

    def __init__(self, send: "_SharedSend") -> None:
        self._send = send
        self._opened = monotonic()
        self._started = False
        self._total = 0

    def send(self, count: int, stop: threading.Event, on_progress: Callable[[int], None] = _ignore) -> SendReport:
        """Send `count` more messages, wait until each is acknowledged or has failed, and report on the whole fill.

        After a fault or a lost worker, the messages fail at once.
        """
        send = self._send
        if not self._started:
            self._started = True
            send.start(stop, at=self._opened)
        self._total += count
        send.extend(self._total)
        send.gather(stop, on_progress)
        if stop.is_set():  # shards stop unevenly, so unsent numbers below the highest one taken count as failed
            self._total = send.numbers_reached()
        return send.ledger.report_fill(monotonic() - self._opened, self._total, fault=send.fault, lost=send.lost)


class _SharedSend:
    """One fill or profile, shared among the workers."""

    def __init__(
        self,
        number: int,
        workers: Sequence[str],
        tell: Callable[[str, Order], None],
        target: Target,
        client: ClientName,
        on_second: Callable[[SendSecond], None],
    ) -> None:
        self.ledger = Ledger(target, on_second, len(workers), client)
        self.lost = [] if workers else [worker_lost("No Locust worker is left")]
        self.fault: str | None = None
        self._number = number
        self._tell = tell
        self._target = target
        self._client = client
        self._shards = {worker: Shard(target.batch, index, len(workers)) for index, worker in enumerate(workers)}
        self.news: queue.SimpleQueue[tuple[str, News, float]] = queue.SimpleQueue()
        self._active = set(workers)  # neither done nor lost
        # Deadlines count only time spent listening, so a process that was suspended blames no worker for it.
        self._listened_s = 0.0
        self._deadlines: dict[str, float] = {}  # for each worker from which news is expected
        self._stopping = False

    def prepare(self, profile: Profile | None) -> None:
        segments, ours = profile.segments if profile else None, version("pollerbench")
        for worker, shard in self._shards.items():
            order = Prepare(self._number, ours, self._target, segments, shard, self._client)
            self._order(worker, order, _READY_TIMEOUT_S)

    def start(self, stop: threading.Event, at: float | None = None) -> float:
        """Start the workers and return second 0 on this process's clock, or infinity if the send ended first.

        Second 0 is `at`, or else the earliest moment by which every worker can have the order.

        A sender reads its clock about halfway through a ping's round trip, so the quickest ping gives the offset of
        its clock from ours to within half that trip (Cristian's algorithm). No wall clock is involved.
        """
        trips: dict[str, list[tuple[float, float]]] = {worker: [] for worker in self._shards}
        asked = {worker: self._ping(worker) for worker in self._shards}
        while asked and not self._stopping:
            worker, news, heard = self._next(stop)
            if isinstance(news, Pong) and worker in asked:
                left = asked.pop(worker)
                trips[worker].append((heard - left, news.clock - (left + heard) / 2))
                if len(trips[worker]) < _PINGS:
                    asked[worker] = self._ping(worker)
        if self._stopping or not trips:
            return math.inf
        best = {worker: min(pings) for worker, pings in trips.items()}
        if at is None:
            at = monotonic() + _NOTICE_S + max(trip for trip, _ in best.values())
        for worker, (_, offset) in best.items():
            self._order(worker, Start(self._number, at + offset), _SILENCE_TIMEOUT_S)
        return at

    def extend(self, total: int) -> None:
        if not self._stopping:
            for worker in self._active:
                self._order(worker, Extend(self._number, total), _SILENCE_TIMEOUT_S)

    def gather(self, stop: threading.Event, on_progress: Callable[[int], None] = _ignore) -> None:
        """Add the workers' tallies to the ledger until every shard has settled, is done or is lost."""
        while self._deadlines:
            worker, news, _ = self._next(stop)
            if isinstance(news, Second | Settled):
                self.ledger.add(news.tally, self._shards[worker].index, still_open=isinstance(news, Settled))
                on_progress(self.ledger.sent)

    def numbers_reached(self) -> int:
        return max((shard.end_of(self.ledger.planned_by(shard.index)) for shard in self._shards.values()), default=0)

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            for worker in self._active:
                self._order(worker, Stop(self._number), _STOP_TIMEOUT_S)

    def _order(self, worker: str, order: Order, timeout: float) -> None:
        self._deadlines[worker] = self._listened_s + timeout
        self._tell(worker, order)

    def _ping(self, worker: str) -> float:
        left = monotonic()
        self._order(worker, Ping(self._number), _READY_TIMEOUT_S)
        return left

    def _next(self, stop: threading.Event) -> tuple[str, News | None, float]:
        """Return the next news, or None if none comes soon, with its worker and time of arrival.

        This also handles everything that ends a shard or the send: a stop, a missed deadline, and `Done` or `Lost`.
        """
        if stop.is_set():
            self.stop()
        for worker in [worker for worker, deadline in self._deadlines.items() if self._listened_s > deadline]:
            self._end(worker, Lost(self._number, Loss.SILENT))
        began = monotonic()
        try:
            worker, news, heard = self.news.get(timeout=_POLL_S)
        except queue.Empty:
            return "", None, began
        finally:
            self._listened_s += min(monotonic() - began, 2 * _POLL_S)
        if worker not in self._active:
            return worker, None, heard
        if isinstance(news, Done | Lost):
            self._end(worker, news)
        elif isinstance(news, Second):
            self._deadlines[worker] = self._listened_s + _SILENCE_TIMEOUT_S
        elif isinstance(news, Settled) and not self._stopping:
            self._deadlines.pop(worker, None)
        return worker, news, heard

    def _end(self, worker: str, news: Done | Lost) -> None:
        """End a worker's shard. A failure makes the whole send invalid, so the other shards stop too, to save money."""
        if isinstance(news, Lost):
            ending = f" ({news.ending})" if news.ending else ""
            self.lost.append(worker_lost(f"Locust worker {worker} {news.how}{ending}"))
        else:
            self.fault = self.fault or news.fault
        if self.lost or self.fault:
            self.stop()  # this worker too: one that is only silent may still be sending
        self._active.remove(worker)
        self._deadlines.pop(worker, None)
