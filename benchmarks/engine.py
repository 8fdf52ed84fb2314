"""How much faster the model's engine is than `run --simulate`, and how long it takes to compile.

    python -m benchmarks.engine

Both simulate every message of the same spike, and are timed in CPU seconds. The engine's time includes building the
send times and judging the ages. The command's is that of its whole process, reports included. Exits 1 on a miss.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from analysis.model.prediction import Prediction
from analysis.model.simulation import simulate
from benchmarks.runs import whole_sample
from benchmarks.simulation import SIMULATE, measure
from experiment.plan.plans import parse_plan

REPEATS = 9
MAX_COMPILE_S = 20
SIZE = ["size", "--size", "3KB", "--duration", "250ms", "--peak", "100", "--hold", "10s", "--slo", "p99 < 10s"]
SPIKE = """[[trial]]
name = "spike"
min_pollers = 50
slo = "p99 < 60s"
profile = [{{ rate = {rate}, hold = "100s" }}]
{keys}
"""
PLAIN = 'size = "3KB"\nduration = "250ms"'
UNEVEN = """size = "p50=3KB,p99=40KB"
duration = "p50=180ms,p99=1.4s"
init = "1.8s"
record_failures = "0.5%"
visibility_timeout = "30s"
"""


class Case(NamedTuple):
    name: str
    plan: str
    min_ratio: int | None


CASES = (
    Case("Standard queue", SPIKE.format(rate=10_000, keys=PLAIN), 150),
    Case("FIFO, 5,000 groups", SPIKE.format(rate=10_000, keys=f"{PLAIN}\ngroups = 5000"), 50),
    Case("Tails, thin batches and failures", SPIKE.format(rate=2000, keys=UNEVEN), None),
)


def time_engine(plan: str, seed: int) -> tuple[float, int, float]:
    """CPU seconds, messages and the SLO's age."""
    (trial,), began = parse_plan(plan).trials, time.process_time()
    prediction = Prediction.of_trial(trial)
    run = simulate(prediction.consumer, whole_sample(prediction), seed)
    return time.process_time() - began, len(run.sample.sent), run.age_s


def time_command(plan: str, folder: Path) -> tuple[float, float]:
    """CPU seconds and the SLO's age."""
    folder.mkdir()
    (folder / "plan.toml").write_text(plan)
    cpu_s = measure(*SIMULATE, folder / "run", folder / "plan.toml").cpu_s
    (trial,) = json.loads((folder / "run/result.json").read_text())["trials"]
    return cpu_s, trial["slo_age_s"]


def main() -> int:
    missed = False
    print("| Spike | Engine | `run --simulate` | Ratio | Their p99 ages | Target |\n|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(CASES):
            time_engine(case.plan, REPEATS)  # loads the engine
            seconds, messages, ages = zip(*(time_engine(case.plan, seed) for seed in range(REPEATS)), strict=True)
            command_s, age_s = time_command(case.plan, Path(scratch, str(number)))
            ours, theirs = messages[0] / statistics.median(seconds), messages[0] / command_s
            met = ours / theirs >= (case.min_ratio or 0)
            missed |= not met
            target = f"{case.min_ratio}x: {'met' if met else 'MISSED'}" if case.min_ratio else ""
            cells = (
                f"{ours:,.0f} | {theirs:,.0f} | {ours / theirs:.0f}x | {statistics.median(ages):.1f} s, {age_s:.1f} s"
            )
            print(f"| {case.name} | {cells} | {target} |", flush=True)
        first, later = (measure(*SIZE, NUMBA_CACHE_DIR=f"{scratch}/cache") for _ in range(2))
    compile_s = first.cpu_s - later.cpu_s
    print(f"\nThe first `size` takes {first.wall_s:.1f} s, of which compiling takes {compile_s:.1f} CPU seconds.")
    print(f"At most {MAX_COMPILE_S} s: {'met' if compile_s <= MAX_COMPILE_S else 'MISSED'}")
    return int(missed or compile_s > MAX_COMPILE_S)


if __name__ == "__main__":
    sys.exit(main())
