"""Run the commands that a page of the docs shows, as a reader would, on a terminal of 100 columns."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from accounts import SPIKE, emulated_account, write_plan
from benchmarks.runs import simulate_run
from command import ROOT, pollerbench
from ports import free_port

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The README's two commands install the project. The first one's answer is the same on the virtual clock.
INSTALLING = {
    "python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/pollerbench run": "pollerbench run --simulate",
    "python3 -m venv .venv && .venv/bin/pip install -e '.[dev]' && .venv/bin/pytest -n 8": "",
}
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
_EARLIER = '[[trial]]\nsize = "3KB"\nduration = "1s"\nwindow = "10s"'
_BETWEEN = "<next example>"


class Example(NamedTuple):
    commands: str
    shown: str | None  # the output that the page shows straight after them


def examples(page):
    return [Example(*found.groups()) for found in EXAMPLE.finditer(page.read_text())]


def outputs(page, folder, chosen=None):
    """What each example of the page, or each chosen one, prints on stdout when they are run in order in `folder`."""
    for seed, name in enumerate(("before", "after")):
        if f"runs/{name}" in page.read_text():
            pollerbench("report", simulate_run(_EARLIER, [f"seed={seed}"], folder / "runs" / name).path)
    write_plan(folder, SPIKE).rename(folder / "sale.toml")
    script = f"echo '{_BETWEEN}'\n".join(one.commands for one in chosen or examples(page)) + "wait"
    for line, instead in INSTALLING.items():
        script = script.replace(line, instead)
    with emulated_account() as account:
        url = account.client("sqs").create_queue(QueueName="orders")["QueueUrl"]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | account.env | {"PATH": path, "QUEUE_URL": url, "MASTER": f"127.0.0.1:{free_port()}"}
        env["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
        screen = _on_a_terminal(script, folder, env | {"TERM": "xterm", "COLUMNS": "100"})
        assert account.stacks() == []
        account.client("sqs").delete_queue(QueueUrl=url)
    return screen.split(f"{_BETWEEN}\n")


def _on_a_terminal(script, folder, env):
    (keyboard, stdin), (screen, stdout) = pty.openpty(), pty.openpty()
    fcntl.ioctl(stdout, termios.TIOCSWINSZ, struct.pack("4H", 50, 100, 0, 0))
    os.write(keyboard, b"y\n")
    with TemporaryFile("w+") as stderr:
        shell = subprocess.Popen(
            ["bash", "-exc", script], cwd=folder, env=env, stdin=stdin, stdout=stdout, stderr=stderr
        )
        os.close(stdout)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while more := os.read(screen, 65_536):
                shown += more
        stderr.seek(0)
        assert shell.wait() == 0, f"{shown.decode()}\n{stderr.read()}"
    for descriptor in (keyboard, stdin, screen):
        os.close(descriptor)
    return re.sub(r" *\r\n", "\n", re.sub(r"\x1b\[[\d;]*m", "", shown.decode()))
