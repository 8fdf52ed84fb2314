"""Add up the senders' per-second tallies into the report of one send."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from experiment.plan.profile import Profile
from experiment.problem import Code, Problem
from experiment.store.sending import ClientName, Lateness, SendSecond, SendSummary
from loadgen.accounting.causes import not_sent, with_native_remedy
from loadgen.accounting.diagnosis import fell_behind
from loadgen.accounting.tally import Tally, lateness_percentile
from loadgen.target import Target


@dataclass(frozen=True)
class SendReport:
    summary: SendSummary
    seconds: list[SendSecond]


class Ledger:
    """Each sender adds its tallies in order. `on_second` is called for a second once every sender has added it."""

    def __init__(
        self,
        target: Target,
        on_second: Callable[[SendSecond], None],
        senders: int = 1,
        client: ClientName | None = None,
    ) -> None:
        self._client = client
        self._target = target
        self._on_second = on_second
        self._seconds: list[Tally] = []
        self._late: Counter[int] = Counter()
        self._open: dict[int, Tally] = {}  # by sender
        self._planned: Counter[int] = Counter()  # by sender, in closed seconds
        self._sent = 0  # in closed seconds
        self._reached = [0] * senders
        self._announced = 0

    @property
    def sent(self) -> int:
        return self._sent + sum(tally.sent for tally in self._open.values())

    def planned_by(self, sender: int) -> int:
        return self._planned[sender] + (self._open[sender].planned if sender in self._open else 0)

    def add(self, tally: Tally, sender: int = 0, *, still_open: bool = False) -> None:
        """Add a sender's tally. One that is `still_open` is provisional, and the sender's next tally replaces it."""
        if still_open:
            self._open[sender] = tally
            return
        self._open.pop(sender, None)
        _merge(self._seconds, tally)
        self._late.update(tally.late)
        self._planned[sender] += tally.planned
        self._sent += tally.sent
        self._reached[sender] = tally.second + 1
        self._announce(min(self._reached))

    def close(self) -> None:
        """Call `on_second` for the last seconds, for which a sender that ended early never adds a tally."""
        self._announce(len(self._seconds))

    def report(
        self,
        elapsed: float,
        profile: Profile,
        *,
        stopped: bool = False,
        fault: str | None = None,
        lost: Sequence[Problem] = (),
    ) -> SendReport:
        """Return the report of a profile, including whether it was sent on time."""
        seconds = self._so_far()
        behind = None if lost else fell_behind(seconds, self._target, profile, stopped=stopped, fault=fault)
        if behind and behind.code == Code.GENERATOR_CPU and self._client is ClientName.AIOBOTO3:
            behind = with_native_remedy(behind)
        if not stopped:
            _write_off(seconds, profile)
        if behind:  # falling behind explains any fault, so the fault is not reported too
            return self._balance(seconds, elapsed, None, [behind])
        return self._balance(seconds, elapsed, fault, lost)

    def report_fill(self, elapsed: float, total: int, *, fault: str | None, lost: Sequence[Problem]) -> SendReport:
        """Return the report of a fill. Any of its `total` messages that no sender reached count as failed."""
        seconds = self._so_far() or [Tally(0)]
        seconds[-1].planned += total - sum(tally.planned for tally in seconds)
        return self._balance(seconds, elapsed, fault, lost)

    def _so_far(self) -> list[Tally]:
        seconds = [replace(tally) for tally in self._seconds]
        for tally in self._open.values():
            _merge(seconds, tally)
        return seconds

    def _balance(self, seconds: list[Tally], elapsed: float, fault: str | None, known: Sequence[Problem]) -> SendReport:
        planned, sent = sum(tally.planned for tally in seconds), sum(tally.sent for tally in seconds)
        # Messages with no known outcome, such as those in a lost sender's last requests, count as failed.
        if unsettled := planned - sent - sum(tally.failed for tally in seconds):
            seconds[-1].failed += unsettled
        problems = (*known, not_sent(planned - sent, planned, fault)) if fault and sent < planned else tuple(known)
        summary = SendSummary(planned, sent, planned - sent, self._lateness(seconds), elapsed, problems, self._client)
        return SendReport(summary, [tally.row() for tally in seconds])

    def _announce(self, end: int) -> None:
        for tally in self._seconds[self._announced : end]:
            self._on_second(tally.row())
        self._announced = max(self._announced, end)

    def _lateness(self, seconds: list[Tally]) -> Lateness:
        late = sum((Counter(tally.late) for tally in self._open.values()), self._late)
        max_ms = max((tally.lateness_ms for tally in seconds), default=0)
        p50, p99 = (min(lateness_percentile(late, share), max_ms) for share in (0.5, 0.99))
        return Lateness(round(p50, 3), round(p99, 3), round(max_ms, 3))


def _merge(seconds: list[Tally], tally: Tally) -> None:
    seconds.extend(Tally(second) for second in range(len(seconds), tally.second + 1))
    seconds[tally.second].add(tally)


def _write_off(seconds: list[Tally], profile: Profile) -> None:
    """Count as planned and failed the messages that a sender never reached, because it gave up or was lost."""
    if sum(tally.planned for tally in seconds) < profile.total:
        _merge(seconds, Tally(math.ceil(profile.duration) - 1))
        for tally in seconds:
            unreached = profile.count(tally.second + 1) - profile.count(tally.second) - tally.planned
            tally.planned += unreached
            tally.failed += unreached
