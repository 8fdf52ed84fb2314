"""Hand a request to moto, with no socket in between."""

import re
from functools import cache
from typing import Any, cast
from urllib.parse import parse_qs

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.test import Client

from emulator.server.control import stacks  # noqa: F401 (importing it patches moto)
from emulator.server.control.patching import settle
from emulator.server.wire import Call, ErrorReply

# moto's name for each service, by the name that requests are signed for.
SERVICES = {name: name for name in ("cloudformation", "iam", "lambda", "logs", "scheduler", "sqs", "sts")}
SERVICES["monitoring"] = "cloudwatch"
# Only these actions are allowed: for others, moto reads templates with a YAML loader that can run code.
STACK_ACTIONS = re.compile(r"CreateStack|DeleteStack|GetTemplate|(List|Describe)Stack(s|Events|Resources?)")


def answer(call: Call) -> tuple[int, dict[str, str], bytes]:
    settle()
    if call.service == "cloudformation":
        action = ", ".join(parse_qs(call.body.decode()).get("Action", []))
        if not STACK_ACTIONS.fullmatch(action) or call.path != "/" or call.operation:
            raise ErrorReply("InvalidAction", f"The emulator has no {action}.")
    stale = ("content-encoding", "content-length")  # aiohttp has already unzipped the body
    headers = {name: value for name, value in call.headers.items() if name.lower() not in stale}
    reply = _client(call.service).open(call.path, method=call.method, headers=headers, data=call.body)
    kept = {name: value for name, value in reply.headers if name.lower().startswith(("x-amz", "content-type"))}
    return reply.status_code, kept, reply.data


@cache
def _client(service: str) -> Client:
    return Client(create_backend_app(cast(Any, SERVICES[service])), use_cookies=False)
