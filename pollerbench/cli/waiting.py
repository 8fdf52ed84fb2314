"""A sign of life from a command that works something out for longer than a person will wait without one."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pollerbench.cli.output import note

_QUIET_S, _PLAIN_EVERY_S, _TERMINAL_EVERY_S = 1, 5, 0.2
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def showing(status: Callable[[], str]) -> Iterator[None]:
    """On stderr, after a second. A terminal gets one line, which is rewritten and at last erased.

    Nothing is shown while the status is empty, which leaves the terminal free for a prompt such as MFA's.
    """
    done, is_terminal = threading.Event(), sys.stderr.isatty()

    def show() -> None:
        pause_s: float = _QUIET_S
        while not done.wait(pause_s):
            if not (text := status()):
                continue
            if is_terminal:
                print(f"{_CLEAR_LINE}{text}", end="", file=sys.stderr, flush=True)
            else:
                note(text)
            pause_s = _TERMINAL_EVERY_S if is_terminal else _PLAIN_EVERY_S
        if is_terminal and pause_s != _QUIET_S:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
