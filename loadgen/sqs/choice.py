"""Choose the client for a send: aioboto3 if it needs at most a quarter of a core, and otherwise the native client."""

import math
import os
from statistics import fmean

from experiment.store.sending import ClientName
from loadgen.schedule import LINGER_S
from loadgen.target import Target

_MAX_SHARE = 0.25  # so that a machine that is busy, or two or three times slower, still keeps up

# The CPU seconds that a sender spends with aioboto3, pacing and accounting included, as measured on one core of an
# Arm server with Python 3.11. `python -m benchmarks.sender cost` sends nine loads of different shapes over TLS, and
# fits these three constants to the CPU that each took. The number of messages in a request made too little difference
# to need a constant.
_REQUEST_CPU_S = 1.3e-3
_ATTRIBUTE_CPU_S = 10e-6
_BYTE_CPU_S = 3.6e-9


class ClientChoice:
    """Sends that are open at the same time count together: fills share one process, and all share the machine."""

    def __init__(self) -> None:
        self._fills: dict[int, float] = {}  # the cores that aioboto3 needs, by send
        self._profiles: dict[int, float] = {}

    def choose(self, send: int, target: Target, rate: float, *, paced: bool) -> ClientName:
        cores, fills = aioboto3_cores(target, rate, paced=paced), sum(self._fills.values())
        in_process = cores if paced else cores + fills
        on_machine = cores + fills + sum(self._profiles.values())
        if in_process > _MAX_SHARE or on_machine > _MAX_SHARE * (os.cpu_count() or 1):
            return ClientName.NATIVE
        (self._profiles if paced else self._fills)[send] = cores
        return ClientName.AIOBOTO3

    def release(self, send: int) -> None:
        self._fills.pop(send, None)
        self._profiles.pop(send, None)


def aioboto3_cores(target: Target, rate: float, *, paced: bool) -> float:
    """The share of a core that aioboto3 needs for `rate` messages a second. A fill is not `paced`."""
    requests = rate / target.batch * fmean(math.ceil(target.batch / count) for count in target.fitting())
    if paced and rate * LINGER_S < target.batch - 1:  # requests leave before they are full
        together = math.floor(rate * LINGER_S) + 1
        requests = max(requests, rate / target.batch * math.ceil(target.batch / together))
    attributes = fmean(len(payload.attributes) for payload in target.payloads) if target.payloads else 0
    return requests * _REQUEST_CPU_S + rate * (attributes * _ATTRIBUTE_CPU_S + target.mean_size * _BYTE_CPU_S)
