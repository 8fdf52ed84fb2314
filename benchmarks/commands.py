"""How long each command keeps a person waiting, on small and large inputs, beside Python's bare start-up.

    python -m benchmarks.commands [REPEATS]

Each is the real command in a process of its own, after the engine has been compiled. Those that need an account get
an emulated one on loopback.
Exits 1 if a median or a peak misses its goal.
"""

import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

COMMAND = [sys.executable, "-P", "-m", "pollerbench"]
WORKLOAD = ["--size", "3KB", "--duration", "250ms", "--batch", "10", "--slo", "p99 < 10s"]
ORDERS = shlex.split(  # tails, cold starts and failures make more work than an even function does
    "--size p50=3KB,p99=40KB --duration p50=180ms,p99=1.4s --init 1.8s --record-failures 0.5% --visibility-timeout 30s "
    "--memory 512MB --slo 'p99 < 10s'"
)
PEAKS = ["--baseline", "500", "--hold", "20m", "--peaks-per-month", "60", "--peak"]
SPIKE = """[[trial]]
size = "3KB"
duration = "250ms"
slo = "p99 < 10s"
profile = [{{ rate = {baseline}, hold = "{rest}" }}, {{ rate = {peak}, hold = "{hold}" }}]
"""
MILLIONS = (3, 6, 12)
MAX_HTML_MB = 10


@dataclass(frozen=True)
class Case:
    name: str
    command: list[str | Path]
    most_s: float = math.inf
    most_mb: float = math.inf
    html: Path | None = None
    prepare: Callable[[], object] | None = None  # done before each repeat, and not timed


def cases(inputs: Path) -> Iterator[Case]:
    yield Case("Python's start-up", [sys.executable, "-P", "-c", "pass"])
    yield Case("--help", [*COMMAND, "--help"], 0.3)
    yield Case("init", [*COMMAND, "init"])
    for name, workload, peak in (("", WORKLOAD, "10000"), (" with tails and failures", ORDERS, "6000")):
        yield Case(f"size{name}", [*COMMAND, "size", *workload, *PEAKS, peak], 5)
        yield Case(f"size{name}, 15 days", [*COMMAND, "size", *workload, "--traffic", inputs / "traffic.csv"], 10)
    fortnight = [*COMMAND, "size", *WORKLOAD, "--traffic", inputs / "traffic.csv"]
    yield Case("size --explain, 15 days", [*fortnight, "--explain"], 10)
    yield Case("size, 15 days, an SLO over a week", [*fortnight, "--slo", "p99 < 10s over 7d"], 10)
    yield Case("size, a million rows", [*COMMAND, "size", *WORKLOAD, "--traffic", inputs / "million.csv"], 5, 1000)
    yield Case("check", [*COMMAND, "check", inputs / "plan.toml", "--against", inputs / "template.yaml"], 1.5)
    yield Case("run --simulate", [*COMMAND, "run", "--simulate"], 5)
    yield Case("calibrate --simulate", [*COMMAND, "calibrate", "--simulate"], 30)
    for name, plan in (("800 a second for a minute", "small.toml"), ("10,000 a second for 20 minutes", "plan.toml")):
        yield Case(f"prove --simulate, {name}", [*COMMAND, "prove", inputs / plan, "--simulate", "--max-share=1"], 60)
    yield Case("audit --simulate", [*COMMAND, "audit", "--simulate"])
    for name, run in {"discrepancy": "small", **{f"{n} million messages": f"large{n}" for n in MILLIONS}}.items():
        yield Case(f"report, {name}", [*COMMAND, "report", inputs / run], 10, 2000, inputs / run / "report.html")
    history = sorted((inputs / "history").iterdir())
    yield Case("compare, 2 runs", [*COMMAND, "compare", *history[:2]], 3)
    yield Case("compare, 100 runs", [*COMMAND, "compare", *history], 3)
    trend = inputs / "trend.html"
    yield Case("compare --html, 100 runs", [*COMMAND, "compare", *history, "--html", trend], 3, html=trend)


def cases_in_an_account(inputs: Path) -> Iterator[Case]:
    """These come last and import late, because a child's peak memory starts from its parent's."""
    from cdk_app.templates import templates_for
    from emulator.child import Emulator
    from experiment.plan.plans import parse_plan
    from experiment.store.folder import stack_name
    from pollerbench.cli.environment import use_emulator
    from pollerbench.cloud.aws import stacks
    from pollerbench.cloud.aws.account import Account
    from pollerbench.cloud.aws.cloud import timestamp

    def leave(count: int) -> None:
        expiry = {"ExpiresAt": timestamp(time.time() + 3600)}
        for number in range(count):
            stacks.create_stack(account, stack_name(left, f"t{number}"), template, expiry, run_id=left, aws=plan.aws)

    left = "20270101-000000-0000"
    use_emulator(port=9)
    plan = parse_plan((inputs / "brief.toml").read_text())
    (template,) = templates_for(plan.attempts[:1], plan.aws)
    with Emulator([]) as emulator:
        use_emulator(emulator.wait_for_port())
        account = Account.connect()
        queue = account.client("sqs").create_queue(QueueName="sink")["QueueUrl"]
        for count in (1, 200_000):
            yield Case(f"send, {count:,}", [*COMMAND, "send", "--queue-url", queue, "--size=1KB", f"--count={count}"])
        timed(Case("running", [*COMMAND, "run", inputs / "brief.toml", "--aws", "-y", "--out", "brief"]), inputs)
        yield Case("resume", [*COMMAND, "resume", inputs / "brief"])
        for count in (1, 30):
            yield Case(f"cleanup, {count} left", [*COMMAND, "cleanup", "--run", left], prepare=partial(leave, count))


def timed(case: Case, folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    if case.prepare:
        case.prepare()
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(case.command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{case.name} exited with {process.returncode}:\n{output.read().decode()}")
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def write_traffic(path: Path) -> None:
    """One-minute rates: a daily wave, with a sale of 20 minutes each noon."""
    rows = ["time,rate"]
    for minute in range(15 * 1440):
        rate = 600 - 400 * math.cos(minute / 1440 * math.tau) + minute * 37 % 101 + 8000 * (720 <= minute % 1440 < 740)
        rows.append(f"{datetime(2027, 1, 1) + timedelta(minutes=minute):%Y-%m-%d %H:%M},{rate:.1f}")
    path.write_text("\n".join(rows))


def write_million_rows(path: Path) -> None:
    with path.open("w") as file:
        file.write("time,rate\n")
        for second in range(1_000_000):
            rate = 600 - 400 * math.cos(second / 86_400 * math.tau) + second * 37 % 101
            file.write(f"{datetime(2027, 1, 1) + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ},{rate:.1f}\n")


def write_plans(folder: Path) -> None:
    (folder / "plan.toml").write_text(SPIKE.format(baseline=500, rest="1m", peak=10_000, hold="20m"))
    (folder / "small.toml").write_text(SPIKE.format(baseline=50, rest="1m", peak=800, hold="1m"))
    (folder / "brief.toml").write_text(SPIKE.format(baseline=10, rest="1s", peak=50, hold="2s"))
    mapping = "{Type: 'AWS::Lambda::EventSourceMapping', Properties: {ProvisionedPollerConfig: {MinimumPollers: 120}}}"
    (folder / "template.yaml").write_text(f"Resources: {{Orders: {mapping}}}")


def main(repeats: int = 5) -> int:
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch)
        write_traffic(inputs / "traffic.csv")
        write_million_rows(inputs / "million.csv")
        write_plans(inputs)
        timed(Case("compiling", [*COMMAND, "size", *WORKLOAD, *PEAKS, "1000"]), inputs)
        # In a process of its own: a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.command_runs", inputs, *map(str, MILLIONS)], check=True)
        print("| Command | Wall s | CPU s | x start-up | Peak MB | HTML MB | Goal |\n|:--|--:|--:|--:|--:|--:|:--|")
        start_up = None
        for case in chain(cases(inputs), cases_in_an_account(inputs)):
            walls, cpus, peaks = zip(*(timed(case, inputs) for _ in range(repeats)), strict=True)
            wall, start_up = median(walls), start_up or median(walls)
            html = case.html.stat().st_size / 1e6 if case.html else 0
            met = wall <= case.most_s and max(peaks) <= case.most_mb and html < MAX_HTML_MB
            missed |= not met
            goal = f"{case.most_s:g} s: {'met' if met else 'MISSED'}" if case.most_s < math.inf else ""
            cells = f"{wall:.2f} | {median(cpus):.2f} | {wall / start_up:.0f} | {max(peaks):.0f}"
            print(f"| {case.name} | {cells} | {f'{html:.1f}' if html else ''} | {goal} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
