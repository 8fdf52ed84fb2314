"""The three seams on the emulator's model, in virtual time: no server, CDK, Locust or boto3."""

import gc
import time
from collections.abc import Callable
from typing import TypeVar

from emulator.model.world import GC_THRESHOLDS, World
from emulator.settings import Settings
from pollerbench.cloud.simulated.clock import VirtualClock
from pollerbench.cloud.simulated.cloud import SimulatedCloud
from pollerbench.cloud.simulated.generator import Link, SimulatedGenerator

T = TypeVar("T")


class SimulatedAccount:
    """A simulated account for one run. The same settings give the same observations, apart from their date.

    Its clock reads `now`, by default the present, until it is run. Metrics are cut at whole minutes, so the job then
    begins at a second of the next minute that the seed alone chooses. Spikes are sent over `link`.
    """

    def __init__(self, settings: Settings, *, now: float | None = None, link: Link | None = None) -> None:
        self.world = world = World(settings, time.time() if now is None else now)
        self.clock = VirtualClock(world, begins_at=(world.now // 60 + 1) * 60 + settings.seed * 7 % 60)
        self.cloud = SimulatedCloud(world, self.clock)
        self.generator = SimulatedGenerator(world, self.clock, self.cloud.source_queue, link)

    def run(self, job: Callable[[], T]) -> T:
        """Run the job in virtual time. Anything that waits through the seams must happen inside it."""
        gc.set_threshold(*GC_THRESHOLDS)
        return self.clock.run(job)
