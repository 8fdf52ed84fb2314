"""Two consumers with an hour of history, so that `audit` can be rehearsed without an AWS account."""

from typing import NamedTuple

from emulator.model.function import Function
from emulator.model.logs import LogGroup
from emulator.model.mapping import Config, Mapping
from emulator.model.metrics import Meter, MetricSource
from emulator.model.queue import Queue
from emulator.model.sandbox import FunctionCode
from emulator.model.world import World
from emulator.settings import Settings
from experiment.plan.units import KB

HISTORY_S, TIMEOUT_S = 3600, 10
_PEAK = range(1200, 1440)  # seconds of the history
_HANDLER = "import time\ndef handler(event, context):\n    time.sleep({})"


class Example(NamedTuple):
    name: str  # of the queue and of the function
    uuid: str
    config: Config
    duration_s: float
    baseline: int  # messages a second
    peak: int


EXAMPLES = (
    # Three pollers deliver under 150 messages a second, so the peak builds a backlog.
    Example("orders", "11111111-1111-4111-8111-111111111111", Config(10, 0, (2, 3), None), 2, 3, 220),
    # Twenty pollers stand nearly idle.
    Example("emails", "22222222-2222-4222-8222-222222222222", Config(10, 0, (20, 50), None), 0.5, 2, 2),
)


def play_history(settings: Settings, end: float) -> dict[MetricSource, Meter]:
    """Play the last sixty whole minutes before `end`, and return their metrics."""
    start = end - end % 60 - HISTORY_S
    world, queues = World(settings, start), []
    for one in EXAMPLES:
        code = FunctionCode(one.name, _HANDLER.format(one.duration_s), {})
        function = Function(world, code, TIMEOUT_S, LogGroup(world, one.name))
        queues.append(Queue(world, one.name, fifo=False))
        Mapping(world, one.uuid, queues[-1], function, one.config).start()
    sent = 0
    for second in range(HISTORY_S):
        for one, queue in zip(EXAMPLES, queues, strict=True):
            count = one.peak if second in _PEAK else one.baseline
            queue.send_numbered(range(sent, sent + count), [3 * KB], None)
            sent += count
        world.advance(start + second + 1)
    return world.metrics
