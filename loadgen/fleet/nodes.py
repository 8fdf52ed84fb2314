"""Start Locust's processes, and parse the address at which workers join the master."""

import json
import os
import re
import threading
from typing import TYPE_CHECKING

from experiment.children import Child
from experiment.errors import InputError

if TYPE_CHECKING:
    from loadgen.credentials.login import Login

DEFAULT_PORT = 5557


class Node(Child):
    def __init__(self, role: str, *args: object) -> None:
        """Start the process without the user's LOCUST_* variables, which are meant for their own load tests."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("LOCUST_")}
        super().__init__("loadgen.fleet.locust_node", role, *map(str, args), env=env)


class WorkerNode(Node):
    """A Locust worker whose senders sign with this process's keys. The keys reach them only through pipes."""

    def __init__(self, host: str, port: int, login: "Login") -> None:
        super().__init__("worker", host, port)
        self.joined = False
        login.watch(self.tell)
        self._reader = threading.Thread(target=self._read, args=[login], daemon=True)
        self._reader.start()

    def ending(self) -> str:
        ending = super().ending()
        self._reader.join(1)
        return ending

    def _read(self, login: "Login") -> None:
        for line in self.stdout:
            match json.loads(line):
                case {"joined": _}:
                    self.joined = True
                case {"expired": access_key}:
                    login.renew(access_key)


def parse_address(text: str) -> tuple[str, int]:
    """Parse `HOST` or `HOST:PORT`. An IPv6 address goes in brackets."""
    match = re.fullmatch(r"(\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?", text.strip(), re.ASCII)
    if not match or not 0 < (port := int(match[2] or DEFAULT_PORT)) < 2**16:
        raise InputError(f"{text[:100]!r} is not an address: write HOST or HOST:PORT, like 10.0.0.5:{DEFAULT_PORT}")
    return match[1], port
