"""The child process: `python -m emulator PORT [KEY=VALUE]...` prints a line of JSON, and serves until stdin closes."""

import asyncio
import gc
import os
import socket
import sys

from emulator.model.world import GC_THRESHOLDS
from emulator.settings import parse_settings
from experiment.children import allow_open_files, exit_with_parent, say

OPEN_FILES = 10_000  # senders that catch up open thousands of connections


def main(port: int, pairs: list[str]) -> None:
    exit_with_parent()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        say({"refused": f"--port: cannot listen on 127.0.0.1:{port} ({reason}); give another, or 0 for any free one"})
        return
    allow_open_files(OPEN_FILES)
    # Start-up makes a million objects that are never freed. The garbage collector would walk them again and again.
    gc.disable()
    from emulator.server.app import serve

    def ready() -> None:
        gc.freeze()
        gc.set_threshold(*GC_THRESHOLDS)
        gc.enable()
        say({"port": listener.getsockname()[1]})

    sys.setswitchinterval(0.001)  # the longest that moto's thread holds up SQS traffic at a time
    # uvloop is not used: it accepts one connection per turn of the loop, so under load new connections time out.
    asyncio.run(serve(parse_settings(pairs), listener, ready))


main(int(sys.argv[1]), sys.argv[2:])
