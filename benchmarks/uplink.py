"""Whether a bad link between the generator and SQS can give a spike a valid result that is wrong.

    python -m benchmarks.uplink [FIRST_SEED [SEEDS]]

Each seed draws a small spike, runs it over a clean link, and puts its SLO 2% to 30% above or below what that run
measured. The same spike then runs once with a fault (a stall of 0.2 to 10 s, a link at 30% to 95% of the peak, or lost
replies), and once with a stall under 200 ms. The sender reports nothing amiss in either. A valid result is wrong if it
differs from the clean run's while clean runs with other seeds all agree. After a short stall, one that is marked
unconfirmed is counted apart. Exits 1 if a goal is missed.
"""

import math
import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from analysis.result import SpikeResult
from analysis.run.findings import analyse
from benchmarks.link import CLEAN, Link
from benchmarks.runs import simulate_run

FIRST_SEED = 30_000  # the rule was developed on lower ones
OTHER_CLEAN_RUNS = 3
MAX_SHORT_STALLS_INVALID = 0.05
FAULTS = ("stall", "slow link", "lost replies")
SHORT_STALL = "stall under 200 ms"
FLAGGED = "Differs, marked unconfirmed"


def draw_spike(chance: random.Random) -> tuple[str, float, float]:
    """A plan without its SLO, its peak rate and its length. The peak is 0.8 to 3 times the capacity at the start."""
    duration, batch = chance.choice([0.5, 1, 2]), chance.choice([1, 2, 5, 10])
    mode, slots = chance.choice(
        [
            ("min_pollers = 2\nmax_pollers = 2", 20),
            ("min_pollers = 2\nmax_pollers = 2\ngroups = 50", 20),
            ("min_pollers = 2\nmax_pollers = 10", 20),
            ("max_concurrency = 20", 10),
            ("", 10),
        ]
    )
    capacity = slots * batch / max(1, duration)
    base, peak = round(capacity * chance.uniform(0.1, 0.6), 1), round(capacity * chance.uniform(0.8, 3))
    before, hold, after = chance.randint(2, 6), chance.randint(2, 10), chance.randint(2, 6)
    steps = ", ".join(f'{{ rate = {r}, hold = "{s}s" }}' for r, s in ((base, before), (peak, hold), (base, after)))
    plan = f'name = "spike"\nsize = "100B"\nduration = "{duration}s"\nbatch = {batch}\n{mode}\nprofile = [{steps}]'
    return f'[[trial]]\nkind = "spike"\n{plan}\n', peak, before + hold + after


def draw_link(chance: random.Random, fault: str, peak: float, seconds: float) -> Link:
    if fault == "slow link":
        return Link(rate=peak * chance.uniform(0.3, 0.95))
    if fault == "lost replies":
        return Link(lost_replies=chance.uniform(0.01, 0.2), seed=chance.getrandbits(32))
    length = chance.uniform(0, 0.2) if fault == SHORT_STALL else 0.2 * math.exp(chance.uniform(0, math.log(50)))
    return Link(stalls=((chance.uniform(0, seconds), length),))


def run(plan: str, slo: str, seed: int, link: Link = CLEAN) -> SpikeResult:
    with tempfile.TemporaryDirectory() as scratch:
        (trial,) = analyse(simulate_run(f'{plan}slo = "{slo}"', [f"seed={seed}"], Path(scratch), link)).result.trials
    assert isinstance(trial, SpikeResult)
    return trial


def outcomes(seed: int) -> dict[str, str]:
    """What came of each of the seed's two faults."""
    chance = random.Random(seed)
    plan, peak, seconds = draw_spike(chance)
    statistic = chance.choice(["p90", "p99", "p99", "max"])
    age = run(plan, f"{statistic} < 100s", seed).slo_age_s
    assert age
    limit = round(age * (1 + chance.choice([-1, 1]) * chance.uniform(0.02, 0.3)), 3)
    slo, met, found = f"{statistic} < {limit * 1000:.0f}ms", age < limit, {}
    for fault in (FAULTS[seed % len(FAULTS)], SHORT_STALL):
        trial = run(plan, slo, seed, draw_link(chance, fault, peak, seconds))
        if not trial.valid:
            outcome = "Invalid"
        elif trial.slo_met == met:
            outcome = "Same"
        else:
            others = (run(plan, slo, seed + 10**6 * (n + 1)).slo_met for n in range(OTHER_CLEAN_RUNS))
            outcome = "Wrong" if all(other == met for other in others) else "Clean runs differ too"
            if outcome == "Wrong" and fault == SHORT_STALL and trial.grade == "unconfirmed":
                outcome = FLAGGED
        found[fault] = outcome
    return found


def main(first_seed: int = FIRST_SEED, seeds: int = 100) -> int:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(first_seed, first_seed + seeds):
        for fault, outcome in outcomes(seed).items():
            counts[fault][outcome] += 1
            if outcome == "Wrong":
                print(f"seed {seed}: wrong after a {fault}", file=sys.stderr)
    columns = ("Same", "Invalid", "Clean runs differ too", FLAGGED, "Wrong")
    print(f"emulated: seeds {first_seed} to {first_seed + seeds - 1}\n")
    print(f"| Fault | Trials | {' | '.join(columns)} |\n|---|--:|--:|--:|--:|--:|")
    for fault in (*FAULTS, SHORT_STALL):
        print(f"| {fault} | {counts[fault].total()} | {' | '.join(str(counts[fault][c]) for c in columns)} |")
    wrong = sum(count["Wrong"] for count in counts.values())
    return int(wrong > 0 or counts[SHORT_STALL]["Invalid"] > MAX_SHORT_STALLS_INVALID * seeds)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
