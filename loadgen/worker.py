"""A worker's side of the generator: obey orders, send the shards, and give news of them."""

import asyncio
import copy
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from time import monotonic
from typing import Self

import uvloop

from experiment.plan.profile import Profile
from experiment.store.sending import ClientName
from loadgen.accounting.causes import crashed
from loadgen.accounting.tally import Tally
from loadgen.generator import LoadGenerator
from loadgen.protocol import Done, Extend, News, Order, Ping, Pong, Prepare, Second, Settled, Start, Stop
from loadgen.schedule import FlatOut, Paced
from loadgen.sender import GIVE_UP_S, Sender
from loadgen.sqs.access import Access, sign_in
from loadgen.sqs.channel import Channel
from loadgen.window import FlatOutWindow, PacedWindow

_MAX_WARM_CONNECTIONS = 256

log = logging.getLogger(__name__)


class InProcess(LoadGenerator):
    """The generator whose only worker is this process. The constructor signs in, and raises on unusable settings."""

    def __init__(self, client: ClientName = ClientName.NATIVE) -> None:
        super().__init__(client)
        self._access = Access(sign_in())

    def __enter__(self) -> Self:
        self._worker = Worker(lambda: self._access, lambda news: self._hear("local", news), self._crashed)
        self._roll_call(["local"])
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    def _tell(self, worker: str, order: Order) -> None:
        self._worker.obey(order)

    def _crashed(self, send: int, error: BaseException) -> None:
        log.error("a sender crashed", exc_info=error)
        self._hear("local", Done(send, crashed(error)))


class Worker:
    """Runs all its shards on one event loop, in a thread of its own. Callbacks are made from that thread."""

    def __init__(
        self, access: Callable[[], Access], say: Callable[[News], None], on_crash: Callable[[int, BaseException], None]
    ) -> None:
        self._on_crash = on_crash
        self._access = access
        self._say = say
        self._jobs: dict[int, _Job] = {}
        self._running: list[Future[None]] = []
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def obey(self, order: Order) -> None:
        """Raises `UserError` if this host's settings allow no sending."""
        if isinstance(order, Prepare):
            self._jobs[order.send] = _Job(order, Channel(self._access(), order.target, order.client), self._say)
            self._running.append(asyncio.run_coroutine_threadsafe(self._run(order.send), self._loop))
        elif job := self._jobs.get(order.send):
            self._loop.call_soon_threadsafe(job.hear, order)

    def close(self) -> None:
        """Wait for the shards, which must have been told to stop, and then close the event loop."""
        wait(self._running)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _run(self, send: int) -> None:
        try:
            await self._jobs[send].run()
        except BaseException as error:  # a panic in a library's Rust is no Exception
            self._on_crash(send, error)
        del self._jobs[send]


class _Job:
    """One shard of one send."""

    def __init__(self, order: Prepare, channel: Channel, say: Callable[[News], None]) -> None:
        self._order = order
        self._channel = channel
        self._say = say
        self._orders: asyncio.Queue[Order] = asyncio.Queue()
        self._stop = threading.Event()

    def hear(self, order: Order) -> None:
        if isinstance(order, Stop):
            self._stop.set()
        self._orders.put_nowait(order)

    async def run(self) -> None:
        try:
            await self._channel.open()
            segments = self._order.segments
            if sender := await (self._fill() if segments is None else self._play(Profile(segments))):
                self._report(sender.settle())
        finally:
            await self._channel.close()
        self._say(Done(self._order.send, sender.fault if sender else None))

    async def _fill(self) -> Sender | None:
        """Run a fill. Its connections, window and counts are kept from one `Extend` order to the next."""
        if not (start := await self._start()):
            return None
        schedule = FlatOut(self._order.shard, self._order.target.fitting())
        sender = Sender(self._channel, schedule, FlatOutWindow(self._order.target.batch_bytes), start.at, self._report)
        while isinstance(order := await self._orders.get(), Extend):
            schedule.total = order.total
            await sender.run(self._stop)
            if sender.fault:
                break
            self._say(Settled(order.send, copy.deepcopy(sender.settle())))
        return sender

    async def _play(self, profile: Profile) -> Sender | None:
        """The connections are warmed first, so that the profile can start on time."""
        schedule = Paced(profile, self._order.shard, self._order.target.fitting())
        window = PacedWindow(self._order.target.batch_bytes, schedule.peak_requests)
        await self._channel.warm_up(1)
        round_trip_s = await self._channel.warm_up(1)
        window.limit = window.needed(round_trip_s)
        await self._channel.warm_up(min(window.limit, _MAX_WARM_CONNECTIONS))
        if not (start := await self._start()):
            return None
        await asyncio.sleep(start.at - monotonic())
        sender = Sender(self._channel, schedule, window, start.at, self._report)
        await sender.run(self._stop, until=profile.duration, max_behind_s=GIVE_UP_S)
        return sender

    async def _start(self) -> Start | None:
        """Answer pings until the order to start. None if the send ends first."""
        while isinstance(order := await self._orders.get(), Ping):
            self._say(Pong(order.send, monotonic()))
        return order if isinstance(order, Start) else None

    def _report(self, tally: Tally) -> None:
        self._say(Second(self._order.send, self._order.target.queue_url.rpartition("/")[2], tally))
