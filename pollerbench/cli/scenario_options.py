"""The options that describe a consumer and its traffic, for every command that takes them."""

from collections.abc import Mapping
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pollerbench.cli.options import Assume, AwsProfile, Region, gathering

if TYPE_CHECKING:
    from analysis.live import LiveMapping

Text = str | None


def _option(metavar: str, text: str, kind: Any = Text) -> Any:
    return Annotated[kind, typer.Option(metavar=metavar, help=text, show_default=False)]


_OPTIONS = {
    "source": Annotated[
        Text,
        typer.Argument(
            metavar="[PLAN]", help="A plan to read the workload from. Options override it.", show_default=False
        ),
    ],
    "trial": _option("NAME", "Which of the plan's spike trials to read."),
    "size": _option("BYTES", "The size of a message: 3KB, 1KB..40KB or p50=3KB,p99=40KB."),
    "payloads": _option("PATH", "Real bodies in place of --size: a file with one on each line, or a folder of files."),
    "function": _option("NAME", "Your own function, like orders:staging, for trials with --aws to invoke."),
    "duration": _option("TIME", "The function's time for a full batch: 250ms, 100ms..900ms or p50=180ms,p99=1.4s."),
    "per_message": _option("TIME", "The time that each message adds to an invocation, written like --duration."),
    "slowdown": _option("N=FACTOR,...", "How much slower the function is at each concurrency: 200=1x,400=2x,800=6x."),
    "init": _option("TIME", "How long the function's cold start takes.  [default: 0]"),
    "record_failures": _option("SHARE", "The share of records that the function reports as failed, like 0.5%."),
    "errors": _option("SHARE", "The share of invocations that fail as a whole, like 1%."),
    "groups": _option("N", "Makes it a FIFO queue with this many active message groups. Fair queues are not modelled."),
    "hot_groups": _option("N=SHARE", "With --groups, 3=50% says that three groups carry half of the messages."),
    "memory": _option("BYTES", "The function's memory, which sets its cost.  [default: 128MB]"),
    "architecture": _option("arm64|x86_64", "The function's architecture, which sets its cost.  [default: arm64]"),
    "slo": _option("TEXT", 'The limit on message age: "p99 < 10s" in every hour, or "p99 < 10s over 5m".'),
    "baseline": _option("RATE", "Messages a second before and after the peak.  [default: 0]"),
    "peak": _option("RATE", "Messages a second at the peak."),
    "hold": _option("TIME", "How long the peak lasts, like 20m."),
    "backlog": _option("N", "Messages that already wait at the start."),
    "traffic": _option("FILE", "A file of recorded traffic, in place of --peak.", Path | None),
    "column": _option(
        "NAME", "That file's column or series, by name or number. Repeat it to add several.", list[str] | None
    ),
    "values": Annotated[
        Literal["rate", "count", "counter", "event"] | None,
        typer.Option(
            help="What each row of that file holds. A counter is a running total, and an event is one message."
        ),
    ],
    "dates": Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="Whether that file's dates start with the day or the month.")
    ],
    "scale": _option("FACTOR", "Multiply the traffic of PLAN, --traffic or --mapping."),
    "mapping": _option("UUID", "Read the workload and the traffic of a live mapping, as `audit` does."),
    "start": Annotated[
        Text, typer.Option("--from", metavar="TIME", help="Read it from 2027-01-05T09:00, or 36h ago.  [default: 14d]")
    ],
    "end": Annotated[Text, typer.Option("--to", metavar="TIME", help="Read it up to this time.  [default: now]")],
    "batch": _option("N|any", "Keep this batch size.  [default: 10, or the cheapest with --per-message]"),
    "batch_window": _option("TIME|any", "Keep this batching window, like 0s.  [default: the cheapest]"),
    "min_pollers": _option("N", "Today's MinimumPollers, to compare with."),
    "max_pollers": _option("N", "Today's MaximumPollers. It also sets the default of --cap."),
    "max_concurrency": _option("N", "Today's MaximumConcurrency. It also sets the default of --cap."),
    "cap": _option("N|none", "The most concurrent invocations to allow.  [default: what today's maximum allows]"),
    "db_connections": _option("N", "Cap the concurrency to fit a database with this many connections."),
    "headroom": _option("SHARE", "The share of those connections to leave free.  [default: 20%]"),
    "connections_per_invocation": _option("N", "The connections that each invocation holds.  [default: 1]"),
    "account_concurrency": _option("N", "The concurrency that the function may use.  [default: 1,000]"),
    "retention": _option("TIME", "How long the queue keeps a message.  [default: 4d]"),
    "visibility_timeout": _option("TIME", "The queue's visibility timeout, which is how long a failed message waits."),
    "delay": _option("TIME", "The queue's DelaySeconds, which counts in every message's age."),
    "overhead": _option("TIME", "The time that Lambda adds to each invocation.  [default: 20ms]"),
    "assume": Assume,
    "measured": _option(
        "FILE",
        "A calibration.toml, or a run of the same workload. Given both, the run counts first.",
        list[Path] | None,
    ),
    "peaks_per_month": _option("N", "How often the peak comes, for the cost.  [default: 30]"),
    "peaks_at": _option("TIMES", 'When the peaks begin each day, for a schedule: "09:00,18:30 Europe/London".'),
    "price": _option("NAME=USD", "Override a price, like poller_hour=0.011. Repeatable.", list[str] | None),
    "profile": AwsProfile,
    "region": Region,
}
_PARAMETERS = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=one) for name, one in _OPTIONS.items()]
takes_scenario = gathering("typed", dict, _PARAMETERS, first=True)  # `typed` is for `read_scenario`


def live_mapping_of(typed: Mapping[str, Any]) -> "LiveMapping | None":
    """Read the mapping that `--mapping` names by its UUID or its ARN. None without that option."""
    if typed.get("mapping") is None:
        return None
    from analysis.sizing.inputs.scenario import require_valid_options
    from pollerbench.cli.environment import use_account

    require_valid_options(typed)
    use_account(typed.get("profile"), typed.get("region"))
    from experiment.calibration import is_calibration
    from pollerbench.audit import AuditOptions, read_mapping
    from pollerbench.cloud.aws.account import Account

    calibration = next(filter(is_calibration, reversed(typed.get("measured") or ())), None)
    assume = tuple(typed.get("assume") or ())
    options = AuditOptions(typed.get("start"), typed.get("end"), typed.get("slo"), assume, calibration)
    return read_mapping(Account.connect(), typed["mapping"].strip().rpartition(":")[2], options)
