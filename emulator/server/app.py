"""The emulator's HTTP server. It answers calls on messages, logs and invocations, and passes the rest to moto."""

import asyncio
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from aiohttp import web

from emulator.model.example import play_history
from emulator.server.account import EmulatedAccount
from emulator.server.control.calls import SERVICES, answer
from emulator.server.control.example import create_examples
from emulator.server.control.functions import Quota
from emulator.server.control.metrics import ModelMetrics
from emulator.server.control.survey import survey
from emulator.server.lambda_ import Invoker, account_settings
from emulator.server.logs import filter_log_events
from emulator.server.sqs import Sqs
from emulator.server.wire import Call, ErrorReply, reply
from emulator.settings import Settings
from experiment.plan.units import MB

TICK_S = 0.2
MAX_REQUEST_BYTES = 8 * MB  # a full batch, with every byte escaped

_SCOPE = re.compile(r"/\d{8}/[\w-]+/([\w-]+)/aws4_request")
_INVOKE = re.compile(r"/2015-03-31/functions/([^/]+)/invocations")


async def serve(settings: Settings, listener: socket.socket, ready: Callable[[], None]) -> None:
    endpoint = _Endpoint(settings, "http://{}:{}".format(*listener.getsockname()))
    server = web.Server(endpoint.handle, access_log=None, read_bufsize=MB)
    await asyncio.get_running_loop().create_server(server, sock=listener, backlog=4096)
    ready()
    while True:
        await endpoint.match()
        await asyncio.sleep(TICK_S)


class _Endpoint:
    def __init__(self, settings: Settings, url: str) -> None:
        self._account = EmulatedAccount(settings)
        Quota.concurrency = settings.account_concurrency
        if settings.example:
            self._account.world.metrics.update(play_history(settings, self._account.world.now))
            create_examples()
        self._moto_thread = ThreadPoolExecutor(1)  # moto is not thread-safe
        self._sqs = Sqs(self._account, self._control)
        self._invoker = Invoker(self._account, url)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            call = await _read(request)
            self._account.catch_up()
            try:
                return await self._route(call)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise ErrorReply("ValidationException", f"The request is malformed: {error!r}") from error
        except ErrorReply as refusal:
            return refusal.reply(xml=request.content_type == "application/x-www-form-urlencoded")

    async def match(self) -> None:
        """Bring the model into line with the control plane, and fire the schedules that have fallen due."""
        inventory = await asyncio.get_running_loop().run_in_executor(self._moto_thread, survey)
        self._account.match(inventory)
        for function, payload in inventory.due:
            if function in inventory.functions:
                self._invoker.start(function, payload)

    async def _route(self, call: Call) -> web.Response:
        match call.service:
            case "sqs":
                return await self._sqs.answer(call)
            case "logs" if call.operation == "FilterLogEvents":
                return reply(filter_log_events(self._account, call.json()))
            case "lambda" if call.path.startswith("/2016-08-19/account-settings"):
                return account_settings(self._account)
            case "lambda" if invoked := _INVOKE.match(call.path):
                if call.headers.get("X-Amz-Invocation-Type") == "DryRun":
                    return web.Response(status=204)
                return await self._invoker.invoke(unquote(invoked[1]).rpartition(":")[2], call.body)
            case "monitoring":
                self._account.world.publish_concurrency()
                ModelMetrics.readings = self._account.world.readings()
        return await self._control(call)

    async def _control(self, call: Call) -> web.Response:
        loop = asyncio.get_running_loop()
        status, headers, body = await loop.run_in_executor(self._moto_thread, answer, call)
        await self.match()
        return web.Response(status=status, headers=headers, body=body)


async def _read(request: web.BaseRequest) -> Call:
    """Read a request. Any key will do, but the request must be signed, because the signature names the service."""
    scope = _SCOPE.search(request.headers.get("Authorization", ""))
    if not scope:
        raise ErrorReply(
            "MissingAuthenticationToken", "The emulator takes requests signed with SigV4, by any key.", 403
        )
    service = scope[1]
    if service not in SERVICES:
        raise ErrorReply("UnknownOperationException", f"The emulator has no {service}, only {', '.join(SERVICES)}.")
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise ErrorReply("RequestEntityTooLargeException", "The request is too large.", 413)
    try:
        body = await request.content.read()
    except ConnectionError as error:
        raise ErrorReply("RequestAborted", "The client left in mid-request.") from error
    return Call(service, request.method, request.raw_path, request.headers, body)
