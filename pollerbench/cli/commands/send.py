import re
import threading
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from experiment.errors import Exit, InputError, parsed
from experiment.plan import units
from experiment.store.sending import ClientName, SendSecond, SendSummary
from pollerbench.cli.environment import use_account
from pollerbench.cli.options import AwsProfile, Json, Region
from pollerbench.cli.output import emit_json, note
from pollerbench.cli.signals import stopping_on_signals

if TYPE_CHECKING:
    from experiment.plan.profile import Profile
    from loadgen.target import Target

_QUEUE_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.-]+)+")
_REGION_IN_HOST = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:queue\.|vpce\.)?(?:amazonaws|api\.aws)")


def send(
    queue_url: Annotated[str, typer.Option(metavar="URL", help="The queue to send to.")],
    size: Annotated[
        str, typer.Option("--size", metavar="SIZE", help="The size of a message: 3KB, 1KB..40KB or p50=3KB,p99=40KB.")
    ],
    rate: Annotated[str | None, typer.Option(metavar="N", help="Messages a second. It needs --for.")] = None,
    hold: Annotated[str | None, typer.Option("--for", metavar="TIME", help="How long to send, up to 12h.")] = None,
    count: Annotated[str | None, typer.Option(metavar="N", help="Send this many, as fast as possible.")] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="N", help="The number of message groups, for a FIFO queue.")
    ] = None,
    client: Annotated[ClientName, typer.Option(help="What sends the messages.")] = ClientName.NATIVE,
    profile: AwsProfile = None,
    region: Region = None,
    as_json: Json = False,
) -> None:
    """Send numbered messages to a queue, and count what SQS accepted."""
    target, load = _target(queue_url, size, groups), _load(rate, hold, count)
    named = _REGION_IN_HOST.search(urlsplit(target.queue_url).hostname or "")
    use_account(profile, region or (named[1] if named else None))
    stop = threading.Event()
    summary = _send(target, load, client, stop)
    _show(summary, as_json)
    raise typer.Exit(Exit.INTERRUPTED if stop.is_set() else summary.exit)


def _target(queue_url: str, size: str, groups: str | None) -> "Target":
    from experiment.plan.distribution import Sizes
    from loadgen.target import Target

    url = queue_url.strip().rstrip("/")
    if not _QUEUE_URL.fullmatch(url):
        example = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"
        raise InputError(f"--queue-url: {queue_url[:100]!r} is not a queue's URL, which looks like {example}")
    if url.endswith(".fifo") and groups is None:
        raise InputError("--groups: a FIFO queue needs message groups; add, for example, --groups 100")
    if groups is not None and not url.endswith(".fifo"):
        raise InputError("--groups: only a FIFO queue, whose name ends in .fifo, takes groups; leave it out")
    group_count = None if groups is None else parsed("--groups", groups, units.parse_count)
    return Target(url, parsed("--size", size, Sizes.parse), group_count)


def _load(rate: str | None, hold: str | None, count: str | None) -> "Profile | int":
    from experiment.body import NUMBER_DIGITS
    from experiment.plan.profile import Profile

    load: Profile | int
    if count is not None and rate is None and hold is None:
        total = load = parsed("--count", count, units.parse_count)
    elif count is None and rate is not None and hold is not None:
        load = Profile.hold(parsed("--rate", rate, units.parse_number), parsed("--for", hold, _duration))
        total = load.total
    else:
        raise InputError("say how much to send: either --rate N with --for TIME, or --count N alone")
    if not 1 <= total <= 10**NUMBER_DIGITS:
        options = "--count" if count else "--rate and --for"
        raise InputError(f"{options}: that makes {total:,} messages; send between 1 and {10**NUMBER_DIGITS:,}")
    return load


def _duration(text: str) -> float:
    from experiment.plan.trial import MAX_SECONDS

    if (seconds := units.parse_duration(text)) > MAX_SECONDS:
        raise InputError(f"the limit is {units.format_duration(MAX_SECONDS)}")
    return seconds


def _send(target: "Target", load: "Profile | int", client: ClientName, stop: threading.Event) -> SendSummary:
    from loadgen.worker import InProcess

    generator = InProcess(client)  # first, so that Ctrl-C can end a prompt
    with stopping_on_signals(stop), generator:
        if not isinstance(load, int):
            return generator.play(target, load, stop, _progress).summary
        with generator.fill(target, _progress) as fill:
            return fill.send(load, stop).summary


def _progress(second: SendSecond) -> None:
    retries = f", {second.retries:,} retries" if second.retries else ""
    note(f"second {second.second}: {second.sent:,} sent, replies in {second.latency_ms:,.1f} ms{retries}")


def _show(summary: SendSummary, as_json: bool) -> None:
    if as_json:
        emit_json(asdict(summary))
    late = summary.lateness_ms
    (note if as_json else print)(
        f"{summary.planned:,} planned, {summary.sent:,} sent, {summary.failed:,} failed in {summary.seconds:.1f} s."
        f" Messages left {late.p50:,.1f} ms late at the median, {late.p99:,.1f} ms at p99"
        f" and {late.max:,.1f} ms at most."
    )
    for problem in summary.problems:
        note(f"pollerbench: {problem.message}")
