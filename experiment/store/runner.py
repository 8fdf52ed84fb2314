"""The runner of an in-Region run: the CodeBuild machines, and the names that its stack, host and client agree on.

Sources: the CodeBuild guide ("Build environment compute modes and types", "Quotas", "Available runtimes").
"""

import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from experiment.store.folder import stack_name

RUNNER = "runner"  # takes the place of an attempt's id in the names of the runner's stack and template
MARKER = "runner.json"  # in a run folder, while its runner may exist
# The runner uses this machine's Python, for which the pinned versions were chosen. The image aws/codebuild/standard:7.0
# has 3.11 to 3.14.
PYTHON = "{}.{}".format(*min(sys.version_info[:2], (3, 14)))
# Set on the host to the ARN of the permissions boundary that the runner's stack made, if it made one.
BOUNDARY_VARIABLE = "POLLERBENCH_RUNNER_BOUNDARY"
MAX_BUILD_MINUTES = 2_160
QUEUE_MINUTES = 30  # a new account runs one build of a size at a time
START_MINUTES = 10  # allowed for starting the host and installing
STOP_MINUTES = 10  # CodeBuild promises no signal at a timeout, so the host stops the run this long before it

# The bucket's keys.
BUNDLE = "bundle.zip"  # pollerbench and the command's inputs
CONSTRAINTS = "constraints.txt"  # in the bundle
STOP = "stop"  # asks the host to stop the run
FOLDER = "run/"  # the run folder so far
OUTCOME = "outcome.json"  # written last
BUNDLE_DAYS, FOLDER_DAYS = 1, 14  # the bundle may hold payloads; the folder lasts as long as one-minute metrics do


@dataclass(frozen=True)
class Machine:
    """A CodeBuild machine size.

    Its limits are estimates: two vCPUs for each sender, and half the baseline bandwidth of a similar EC2 instance.
    """

    name: str  # as CodeBuild's quotas call it
    compute_type: str
    vcpus: int
    usd_minute: Decimal  # in us-east-1, as third parties reported it
    max_eps: int
    max_megabits: int
    max_messages: int  # of one trial, whose log lines are held in memory


MACHINES = (
    Machine("Linux/Small", "BUILD_GENERAL1_SMALL", 2, Decimal("0.005"), 3_000, 100, 2_000_000),
    Machine("Linux/Medium", "BUILD_GENERAL1_MEDIUM", 4, Decimal("0.01"), 30_000, 600, 10_000_000),
    Machine("Linux/Large", "BUILD_GENERAL1_LARGE", 8, Decimal("0.02"), 90_000, 1_250, 25_000_000),
    Machine("Linux/XLarge", "BUILD_GENERAL1_XLARGE", 36, Decimal("0.0798"), 500_000, 6_000, 50_000_000),
)


def machine_for(eps: float, megabits: float, messages: int) -> Machine:
    """The smallest machine that can carry the load, or else the largest."""
    fitting = (m for m in MACHINES if eps <= m.max_eps and megabits <= m.max_megabits and messages <= m.max_messages)
    return next(fitting, MACHINES[-1])


@dataclass(frozen=True)
class Build:
    machine: Machine
    timeout_minutes: int

    @property
    def max_usd(self) -> Decimal:
        return self.machine.usd_minute * self.timeout_minutes


def runner_stack(run_id: str) -> str:
    """The runner's stack name, which also names its CodeBuild project and ends its role's name."""
    return stack_name(run_id, RUNNER)


def is_runner(stack: str) -> bool:
    return stack.endswith(f"-{RUNNER}")


def is_unfetched(folder: Path) -> bool:
    """Whether the runner's results have yet to be fetched. The marker file is empty until they are in the folder."""
    marker = folder / MARKER
    return marker.exists() and not marker.stat().st_size


def bucket_name(stack: str, account: str) -> str:
    return f"{stack}-{account}"


def log_group_name(stack: str) -> str:
    return f"/aws/codebuild/{stack}"
