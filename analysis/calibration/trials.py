"""The trials of a calibration. Each isolates one thing, and docs/method-trials.md lists them.

They run in two rounds, since every round costs many minutes of deploying and deleting on AWS. The first needs to know
nothing about the pollers. The second is sized from what the first found.
"""

import math
from dataclasses import dataclass
from typing import Any

from experiment import limits
from experiment.behaviours import Behaviours
from experiment.plan.trial import Capacity, Spike, Trial

SLOW, DISPUTED, FAST, SINGLE, LARGE = "slow function", "1s", "fast function", "single messages", "large bodies"
COLD, LONE, JUMP, CLIMB = "cold starts", "lone messages", "jump", "climb"
DEFAULT_CLIMB, TEST = "climb in default mode", "test spike"

# One small message at a time, done at once. A poller then delivers about ten a second with little concurrency, so that
# a hundred pollers can be watched within a default account, and their number can be read from the rate of work.
_TICKS: dict[str, Any] = {"size": "100B", "duration": "1ms", "batch": 1}
_JUMP_RATE = 150  # messages a second: five times what the three pollers of a jump are documented to deliver
_TEST_EPS, _TEST_BATCH, _TEST_MIN_POLLERS = 15, 3, 3  # the test spike's EPS is per poller, and lower if polls are slow
_DEFAULT_MODE_SHARE = 0.7  # the most of the run's concurrency for default mode's climb; the test spike runs beside it


@dataclass(frozen=True)
class Design:
    """The sizes of the trials. Times are seconds."""

    window_s: int = 120  # of a capacity trial: enough to hold a whole minute of CloudWatch's metrics
    slow_s: int = 10  # a function so slow that no rate of polling holds it back
    large_window_s: int = 40  # shorter, as every second of it is 2 MB to upload
    lone_gaps_s: tuple[int, ...] = (45, 45, 45, 45)
    # These fall at different points of a minute, and also of 5, 15 and 30 seconds.
    jump_delays_s: tuple[float, ...] = (0, 18.75, 37.5, 56.25)
    jump_s: int = 40  # of sending
    jump_wait_s: int = 60  # the wait after the sending, for a scaler that steps once a minute
    # The climb's pollers are most of the cost. This many show two steps of the 100 a minute that AWS documents.
    climb_pollers: int = 140
    climb_messages: int = 90_000
    climb_s: int = 250  # with the quiet spell that follows it
    climb_concurrency: int = 260  # what the other trials leave of half a default account
    default_mode_concurrency: int = 130  # for a scaler without steps
    test_pollers: int = 32
    surge_s: int = 40
    concurrency: int = limits.DEFAULT_ACCOUNT_CONCURRENCY // 2  # of the second round, however large the account

    @staticmethod
    def of(*, short: bool) -> "Design":
        """A short design is for a rehearsal in real time. It sees only a scaler that reacts within a few seconds."""
        return Design(12, 3, 12, (), (0,), 4, 8, 20, 3000, 25, 40, 40, 12, 10) if short else Design()

    def first_round(self) -> list[Trial]:
        window = {"window": f"{self.window_s}s"}
        capacities: dict[str, Any] = {
            SLOW: window | {"size": "3KB", "duration": f"{self.slow_s}s"},
            DISPUTED: window | {"size": "3KB", "duration": "1s"},
            FAST: window | _TICKS | {"batch": limits.MESSAGES_PER_POLL},
            SINGLE: window | _TICKS,
            LARGE: _TICKS | {"size": "256KB", "batch": 4, "window": f"{self.large_window_s}s"},
        }
        spikes: dict[str, Any] = {COLD: self._cold(), **self._lone(), **self._jumps(), CLIMB: self._climb()}
        return [
            *(Capacity.model_validate(keys | {"name": name}) for name, keys in capacities.items()),
            *(Spike.model_validate(keys | {"name": name}) for name, keys in spikes.items()),
        ]

    def _cold(self) -> dict[str, Any]:
        """Five messages each start an execution environment, as the earlier ones are busy. Five more find them warm."""
        five = _hold(2, limits.DEFAULT_MODE_START / 2)
        return _TICKS | {"duration": "4s", "reserved_concurrency": 6, "profile": [five, _hold(0, 6), five]}

    def _lone(self) -> dict[str, dict[str, Any]]:
        """On a quiet queue, a batching window stays open until the idle poller's long poll returns."""
        profile = [step for gap_s in self.lone_gaps_s for step in (_hold(1, 1), _hold(0, gap_s))]
        keys = _TICKS | {"batch": 10, "batch_window": "1s", "reserved_concurrency": 5, "profile": profile}
        modes = {LONE: {"min_pollers": 2, "max_pollers": 2}, f"{LONE} in default mode": {}}
        return {name: keys | mode for name, mode in modes.items() if profile}

    def _jumps(self) -> dict[str, dict[str, Any]]:
        """Each jump has a mapping of its own, so that none has to wait for a scale-down."""
        keys = _TICKS | {"min_pollers": 2, "max_pollers": 3, "drain": f"{self.jump_wait_s}s"}
        return {
            f"{JUMP} {number}": keys | {"profile": [_hold(0, delay_s), _hold(_JUMP_RATE, self.jump_s)]}
            for number, delay_s in enumerate(self.jump_delays_s, 1)
        }

    def _climb(self) -> dict[str, Any]:
        keys = {"min_pollers": 2, "max_pollers": self.climb_pollers, "reserved_concurrency": self.climb_concurrency}
        quiet = [_hold(0, self.climb_s - 1), _hold(1, 1)]
        return _TICKS | keys | {"backlog": self.climb_messages, "profile": quiet, "drain": "2s"}

    def second_round(self, found: Behaviours, concurrency: int, max_pollers: int) -> list[Trial]:
        """The second round's trials, which together take at most `concurrency`. The test spike comes last."""
        step_s = math.ceil(found.scale_every)
        # Default mode's climb must hold a few of the scaler's steps.
        wanted = self.default_mode_concurrency + 3 * step_s * limits.DEFAULT_MODE_CONCURRENCY_PER_MINUTE // 60
        cap = min(wanted, int(_DEFAULT_MODE_SHARE * concurrency))
        keys = _TICKS | {"name": DEFAULT_CLIMB, "duration": "4s", "max_concurrency": cap, "profile": [_hold(1, 1)]}
        climb = Spike.model_validate(keys | {"backlog": cap * (step_s + 28) // 4, "drain": f"{self.climb_s // 2}s"})
        pollers = min(max_pollers, (concurrency - cap) // found.slots)
        return [climb, self._test(found, max(pollers, _TEST_MIN_POLLERS), concurrency - cap)]

    def _test(self, found: Behaviours, pollers: int, concurrency: int) -> Spike:
        """Unlike the fitted trials, the test spike has a baseline, mixed sizes and durations, and a slot-limited climb.

        Its surge is a little more than MaximumPollers can deliver, so its ages depend on the poller and on the scaler.
        """
        fill = min(_TEST_BATCH, found.fill)
        eps = min(_TEST_EPS, 0.6 * found.polls * fill)
        mean_ms = max(20, round(1000 * (found.slots * fill / eps - found.overhead)))
        # The rates are in pollers. The baseline takes half of the slots even if each batch holds only one message.
        rates = (_TEST_MIN_POLLERS / 2 / fill, 1.1 * pollers, pollers / 2)
        seconds = (self.surge_s / 4, self.surge_s, self.surge_s / 2)
        keys = {
            "name": TEST,
            "size": "200B..2KB",
            "duration": f"{mean_ms // 2}ms..{mean_ms * 3 // 2}ms",
            "init": "500ms",
            "batch": _TEST_BATCH,
            "min_pollers": _TEST_MIN_POLLERS,
            "max_pollers": pollers,
            "reserved_concurrency": concurrency,
            "profile": [_hold(math.ceil(eps * rate), hold_s) for rate, hold_s in zip(rates, seconds, strict=True)],
            "drain": f"{4 * self.surge_s}s",
        }
        return Spike.model_validate(keys)


def _hold(rate: int, seconds: float) -> dict[str, Any]:
    return {"rate": rate, "hold": f"{seconds}s"}
