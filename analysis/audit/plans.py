"""The files that `audit --plans` writes: a plan with a mapping's current setting, and the period's traffic."""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from analysis.audit.metrics import HOUR_S, MINUTE_S
from analysis.audit.result import MappingAudit, Remark
from analysis.audit.verdict import Judged
from analysis.live import LiveMapping
from analysis.model.traffic import Traffic
from analysis.sizing.plan_file import is_replaceable, signed
from analysis.sizing.proof import spike_of
from analysis.sizing.scenario import MONTH_S, Scenario
from experiment import limits
from experiment.behaviours import spell_key
from experiment.errors import InputError
from experiment.plan.slo import Slo
from experiment.store.files import write_atomically
from experiment.traffic.series import DAY_S

_RESERVED_NAMES = ("calibration",)  # a calibration may lie among the plans


def file_names(queues: Mapping[str, str]) -> dict[str, str]:
    """Each plan's file name, by UUID: the queue's name, with a digest if it clashes with another, ignoring case."""
    stems = {uuid: re.sub(r"[^\w-]", "-", queue, flags=re.ASCII)[:80] for uuid, queue in queues.items()}
    uses = Counter([*(stem.lower() for stem in stems.values()), *_RESERVED_NAMES])
    return {
        uuid: f"{stem}.toml" if uses[stem.lower()] == 1 else f"{stem}-{_digest(uuid.encode())}.toml"
        for uuid, stem in stems.items()
    }


def write_plan(judged: Judged, path: Path) -> MappingAudit:
    """Write the plan and its traffic, unless either was edited. Returns the audit with the path, or with why not."""
    audit, traffic_path = judged.audit, path.with_suffix(".csv")
    if not is_replaceable(path, "audit") or not _is_as_written(traffic_path, path):
        return audit.model_copy(update={"remarks": [*audit.remarks, Remark.PLAN_EDITED]})
    try:
        tables = judged.scenario and _tables(judged.scenario, judged.live, audit, traffic_path)
    except InputError:  # no trial can describe this workload, as when every invocation times out
        tables = None
    if not (tables and judged.scenario):
        return audit.model_copy(update={"remarks": [*audit.remarks, Remark.NO_PLAN]})
    traffic = _csv(judged.scenario.traffic)
    source = "CloudWatch's metrics" if judged.live.evidence == "aws" else "an emulator's metrics, not AWS's"
    comments = [
        f"The setting is the one that was deployed, and the workload is taken from {source}.",
        "`check` and `size` judge all the traffic in the file that [size] names. `run` sends only the trial's profile.",
        *(["The SLO is only assumed: write your own in its place."] if audit.slo_source == "assumed" else []),
        *(["No metric counts message groups, so `groups` is the peak concurrency."] if judged.live.fifo else []),
        *judged.scenario.doubts,
        _fingerprint(traffic),
    ]
    text = "".join(f"# {line}\n" for line in comments)
    trial = tomli_w.dumps(tables.pop("trial"))
    write_atomically(traffic_path, traffic)
    write_atomically(path, signed(f"{text}\n{tomli_w.dumps(tables)}\n[[trial]]\n{trial}", "audit"))
    return audit.model_copy(update={"plan": str(path)})


def _tables(scenario: Scenario, live: LiveMapping, audit: MappingAudit, traffic_path: Path) -> dict[str, Any]:
    assert scenario.today
    deployed = scenario.today.applied_to(scenario.consumer)
    consumer = replace(
        deployed,
        timeout=min(deployed.timeout_s, limits.MAX_TIMEOUT_S, max(1, deployed.visibility_timeout_s)),
        max_receives=live.max_receives or limits.ADVISED_MAX_RECEIVES,
    )
    slo = Slo.parse(audit.slo) if audit.slo and audit.slo_source == "option" else scenario.slo
    spike = spike_of(replace(scenario, traffic=_busiest_hour(scenario.traffic), slo=slo), consumer)
    trial = spike.model_dump(mode="json", exclude_unset=True, exclude_none=True) | {"name": traffic_path.stem}
    trial |= {"max_receives": live.max_receives} if live.max_receives else {}
    trial["profile"] = trial.pop("profile")  # last, as it is long
    size = {key: value for key, value in scenario.table.items() if key not in ("slo", "assume", "measured")}
    size |= {"traffic": traffic_path.name, "values": "rate"}
    size |= {"batch_fill": round(scenario.seen_fill, 4)} if scenario.seen_fill else {}
    if scenario.traffic.duration < DAY_S:  # so short a file would be taken for one peak
        size["peaks_per_month"] = math.ceil(MONTH_S / scenario.traffic.duration)
    if known := {**live.behaviours, **scenario.assumed}:
        size["assume"] = [f"{key}={spell_key(key, value)}" for key, value in known.items()]
    if measured := scenario.table.get("measured"):
        size["measured"] = os.path.relpath(Path(measured[0]).resolve(), traffic_path.resolve().parent)
    check = {"resource": live.uuid, "function": live.function, "queue": live.queue, "account_limit": live.account_limit}
    return {"check": {key: value for key, value in check.items() if value}, "size": size, "trial": trial}


def _busiest_hour(traffic: Traffic) -> Traffic:
    """The hour of traffic around the highest rate."""
    start_s = max(0, float(traffic.times[traffic.rates.argmax()]) // MINUTE_S * MINUTE_S - HOUR_S // 4)
    return traffic.between(start_s, min(traffic.duration, start_s + HOUR_S))


def _csv(traffic: Traffic) -> bytes:
    """A row for each minute, and for each change within one. The last row lasts a minute, like most."""
    times = np.union1d(traffic.times[:-1].round(3), np.arange(0, round(traffic.duration), MINUTE_S))
    times = times[times <= round(traffic.duration) - MINUTE_S]
    rates = np.diff(traffic.sent_by(edges := np.append(times, traffic.duration))) / np.diff(edges)
    rows = (f"{time:.10g},{rate:.6g}\n" for time, rate in zip(times.tolist(), rates.round(4).tolist(), strict=True))
    return "".join(["seconds,messages per second\n", *rows]).encode()


def _is_as_written(traffic_path: Path, plan_path: Path) -> bool:
    """Whether the traffic file is absent or matches the digest in its plan. Git may have changed its line endings."""
    if not traffic_path.exists():
        return True
    is_pair = traffic_path.is_file() and plan_path.is_file()
    return is_pair and _fingerprint(traffic_path.read_bytes().replace(b"\r\n", b"\n")) in plan_path.read_text("utf-8")


def _fingerprint(traffic: bytes) -> str:
    return f"The traffic file's digest is {_digest(traffic)}."


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
