"""One line for each trial: a row of a live table on a terminal, and elsewhere a line when the trial ends."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from pollerbench.cli.output import note
from pollerbench.lifecycle.context import Progress

_MAX_SILENCE_S = 120  # off a terminal, since CI systems may end a job that prints nothing for long
_MAX_ROWS = 24
_PHASES = {
    "deploy": "deploying",
    "fill": "sending",
    "load": "measuring",
    "collect": "reading logs",
    "teardown": "deleting",
    "done": "finished",
}

log = logging.getLogger(__name__)


class ProgressDisplay(Progress):
    def __init__(self, title: str) -> None:
        self._title = title
        self._rows: dict[str, tuple[str, str]] = {}  # each trial's phase and its detail
        self._began = self._printed_at = time.monotonic()
        self._live = Console(stderr=True).is_terminal and sys.stderr.isatty()

    def update(self, name: str, phase: str, detail: str) -> None:
        is_new_phase = phase != self._rows.get(name, ("", ""))[0]
        self._rows[name] = phase, detail
        line = f"{self._clock()} {name}: {_PHASES.get(phase, phase)}{f', {detail}' if detail else ''}"
        is_due = (is_new_phase and phase == "done") or time.monotonic() - self._printed_at >= _MAX_SILENCE_S
        if is_due:
            self._printed_at = time.monotonic()
        if is_due and not self._live:
            note(line)
        elif is_due or is_new_phase:
            log.info("%s", line)

    def warn(self, text: str) -> None:
        note(f"pollerbench: {text}")

    @contextmanager
    def shown(self) -> Iterator[None]:
        if not self._live:
            note(self._title)
            yield
            note("")
            return
        with Live(get_renderable=self._table, console=Console(stderr=True), refresh_per_second=2, transient=True):
            yield

    def _clock(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        return f"{minutes:2}:{seconds:02}"

    def _table(self) -> Table:
        table = Table(box=None, show_header=False, pad_edge=False, expand=True)
        table.title, table.title_justify = Text(f"{self._title} {self._clock()}", "bold"), "left"
        table.add_column(no_wrap=True, max_width=30)
        table.add_column(no_wrap=True, width=max(map(len, _PHASES.values())))
        table.add_column(no_wrap=True, ratio=1)
        for name, (phase, detail) in list(self._rows.items())[-_MAX_ROWS:]:
            state = Text(_PHASES.get(phase, phase), "green" if phase == "done" else "cyan")
            table.add_row(Text(name), state, Text(detail))
        return table
