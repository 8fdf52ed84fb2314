"""A child process that cannot outlive its parent, and whose stderr goes to the log."""

import json
import logging
import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO

from experiment.scrubbing import quote

log = logging.getLogger(__name__)
_saying = threading.Lock()


class Child(subprocess.Popen[bytes]):
    """A child in its own process group, so that Ctrl-C does not reach it.

    The module that it runs must exit when stdin closes, which also happens when the parent dies.
    """

    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def __init__(self, module: str, *args: str, env: Mapping[str, str] | None = None) -> None:
        command, pipe = [sys.executable, "-P", "-m", module, *args], subprocess.PIPE
        env = {**(os.environ if env is None else env), "PYTHONFAULTHANDLER": "1"}
        super().__init__(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, process_group=0)
        self._name = f"{module}[{self.pid}]"
        self._last_line = ""
        self._writing = threading.Lock()
        log.info("%s started", " ".join([self._name, *args]))
        self._listener = threading.Thread(target=self._log_stderr, daemon=True)
        self._listener.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def tell(self, message: object) -> None:
        """Write a line of JSON to the child's stdin. If the child has ended, do nothing: that is noticed elsewhere."""
        line = json.dumps(message).encode() + b"\n"
        with self._writing, suppress(BrokenPipeError, ValueError):
            self.stdin.write(line)
            self.stdin.flush()

    def ending(self) -> str:
        """Wait for the child to end, and say how it did. Its last line of stderr names the exception, if any."""
        status = self.wait()
        self._listener.join(1)
        if status == -signal.SIGKILL:
            return "killed, as when memory runs out"
        if status < 0:
            return f"signal {-status}, {signal.strsignal(-status)}"
        return f"exit status {status}" + (f", {quote(self._last_line)}" if status and self._last_line else "")

    def stop(self, timeout: float = 5) -> None:
        with suppress(BrokenPipeError):
            self.stdin.close()
        try:
            self.wait(timeout)
        except subprocess.TimeoutExpired:
            log.warning("%s did not end in %g s, and is killed", self._name, timeout)
            self.kill()
        log.info("%s ended: %s", self._name, self.ending())
        self.stdout.close()

    def _log_stderr(self) -> None:
        with self.stderr:
            for line in self.stderr:
                if text := line.decode(errors="replace").rstrip():
                    self._last_line = text
                    log.info("%s: %s", self._name, text)


def log_to_parent() -> None:
    """In a child: log to stderr, which the parent copies into its own log."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")


def exit_with_parent(on_line: Callable[[bytes], None] = lambda line: None) -> None:
    """In a child: hand each line of stdin to `on_line`, on a thread, and exit when stdin closes."""

    def watch() -> None:
        try:
            with os.fdopen(0, "rb", closefd=False) as stdin:
                for line in stdin:
                    on_line(line)
        except BaseException:
            log.exception("a line from the parent could not be handled")
            os._exit(1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def say(message: object) -> None:
    """In a child: write a line of JSON to the parent. If the parent has died, exit."""
    line = json.dumps(message, default=vars).encode() + b"\n"  # a dataclass is written as its fields
    try:
        with _saying:
            while line:
                line = line[os.write(1, line) :]
    except BrokenPipeError:
        os._exit(0)


def allow_open_files(wanted: int) -> int:
    """Raise the limit on open files, which can be as low as 256. Returns how many of `wanted` are now allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
