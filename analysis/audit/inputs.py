"""A live mapping's metrics as inputs for `size`. `audit` and `size` both start here, so they agree on its cost."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from analysis.audit.bursts import even_traffic
from analysis.audit.incidents import History
from analysis.audit.metrics import MINUTE_S, Metrics, known, peak, total, weighted_mean
from analysis.audit.scan import Scan
from analysis.live import LiveMapping
from analysis.model.traffic import Traffic
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.scenario import Scenario
from experiment.errors import InputError
from experiment.store.folder import Evidence
from experiment.traffic.series import Series

_NEAR_TIMEOUT = 0.95  # a duration above this share of the timeout is taken as a timeout, and so as an error


@dataclass(frozen=True)
class Asked:
    """What the command knows besides the metrics."""

    evidence: Evidence
    assume: tuple[str, ...] = ()
    measured: Path | None = None  # a calibration


def live_mapping_of(scan: Scan, minutes: Metrics, history: History, evidence: Evidence) -> LiveMapping:
    """The function's figures come from the periods in which the mapping kept up, if there were any."""
    deployment, hours = scan.deployment, scan.all_hours
    calm = [part for part in history.timing.calm if total(part.invocations)] or [hours]
    invocations, errors = (sum(total(getattr(part, name)) for part in calm) for name in ("invocations", "errors"))
    duration_s = sum((part.duration_s or 0) * total(part.invocations) for part in calm) / max(1, invocations)
    duration_s = history.full_batch_s if history.slowdown and history.full_batch_s else duration_s
    times = {
        point: math.ceil(round(1000 * duration_s * by, 3)) / 1000 for point, by in history.timing.spread(hours).items()
    }
    size, polled = weighted_mean(hours.size, hours.sent), total(hours.polled)
    is_counted = known(hours.invoked) or not (deployment.filtered or deployment.shared_queue)
    fill = weighted_mean(hours.batch_fill(deployment.mapping.batch), hours.invocations)
    return LiveMapping(
        **vars(deployment),
        evidence=evidence,
        size=math.ceil(round(size, 6)) if size else None,
        size_range=(int(np.nanmin(hours.min_size)), int(peak(hours.max_size))) if known(hours.min_size) else None,
        duration_s=math.ceil(round(1000 * duration_s, 3)) / 1000 or None,
        duration_percentiles={p: s for p, s in times.items() if s < _NEAR_TIMEOUT * (deployment.timeout_s or math.inf)},
        error_rate=min(1, errors / invocations) if invocations else None,
        batch_fill=fill if is_counted and not deployment.shared_function else None,
        passed_share=max(0, 1 - total(hours.filtered_out) / polled) if polled and known(hours.filtered_out) else None,
        traffic=traffic_of(minutes, {}),
        slowdown=history.slowdown,
    )


def traffic_of(minutes: Metrics, replayed: dict[int, Traffic]) -> Series | None:
    """The traffic from the first data point on. `replayed` gives, by start time, parts that replace the even rates.

    A queue that was asleep as the period began starts cold.
    """
    if not total(minutes.sent):
        return None
    first = max(0, int(np.argmax(~np.isnan(minutes.sent))) - 1)
    sent = minutes.part(first, len(minutes))
    even = even_traffic(replace(sent, sent=np.nan_to_num(sent.sent)))
    starts, rates = even.times[:-1], even.rates
    for start, part in replayed.items():
        at_s = start - sent.start
        kept, added = (starts < at_s) | (starts >= at_s + round(part.duration)), at_s + part.times[:-1] >= 0
        starts, rates = (
            np.append(starts[kept], at_s + part.times[:-1][added]),
            np.append(rates[kept], part.rates[added]),
        )
    order = np.argsort(starts)
    return Series.of_steps(np.append(starts[order], even.duration), rates[order], MINUTE_S)


def scenario_of(scan: Scan, live: LiveMapping, asked: Asked) -> Scenario | None:
    """The scenario, or None where `size --mapping` would refuse, or would need more than CloudWatch has."""
    slo = replace(scan.slo, seconds=scan.slo.seconds + live.delay_s)
    typed: dict[str, Any] = {
        "slo": str(slo),
        "assume": list(asked.assume),
        "measured": [asked.measured] if asked.measured else [],
    }
    # No metric counts message groups, but there were at least as many as concurrent invocations.
    typed |= {"groups": max(1, int(peak(scan.all_hours.concurrency)))} if live.fifo else {}
    try:
        return read_scenario(typed, live)
    except InputError:
        return None
