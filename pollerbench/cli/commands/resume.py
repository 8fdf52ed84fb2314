import threading
from pathlib import Path
from typing import Annotated

import typer

from experiment.errors import Exit, parsed
from experiment.plan.units import parse_duration
from pollerbench.cli.environment import use_account
from pollerbench.cli.options import AWS_WAIT, AwsProfile, Explain, Json, Region, Wait
from pollerbench.cli.output import emit_json, note


def resume(
    path: Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")],
    wait: Wait = None,
    profile: AwsProfile = None,
    region: Region = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Collect the results of a run that was cut off, and delete its stacks.

    For a run with --in-region, it reconnects to the CodeBuild host and fetches the results.
    """
    from experiment.store.folder import RunFolder, lock_folder
    from experiment.store.runner import MARKER
    from pollerbench.cli.ending import abandon, billing_comes_first, conclude
    from pollerbench.cli.log import keep_log_in
    from pollerbench.cli.progress import ProgressDisplay
    from pollerbench.cli.signals import ignore_hang_up, stopping_on_signals
    from pollerbench.cloud.aws.account import Account
    from pollerbench.cloud.aws.cloud import AwsCloud
    from pollerbench.in_region.client import Client
    from pollerbench.lifecycle.context import Run
    from pollerbench.lifecycle.resume import close_local, require_record, resume_run, stop_billing

    wait_s = parsed("--wait", wait or AWS_WAIT, parse_duration)
    record = require_record(path)
    lock_folder(path)
    keep_log_in(path)
    errors: dict[str, Exit] = {}
    stop = threading.Event()
    if has_runner := (path / MARKER).exists():
        ignore_hang_up()
    with stopping_on_signals(stop, lambda: abandon(path, record, profile)):
        with billing_comes_first(path, record, profile):
            cloud = None
            if has_runner or (not record.local and any(trial.phase != "done" for trial in record.trials)):
                use_account(profile, region or record.region)
                account = Account.open()
                clock, cloud = account.clock, AwsCloud(account)
                stop_billing(clock, cloud, record, errors)
            folder = RunFolder.open(path)
            folder.record = record
            if cloud:
                progress = ProgressDisplay(
                    f"Resuming run {record.run_id}{', which is emulated' * (record.evidence == 'emulated')}."
                )
                run = Run(clock, cloud, folder, wait_s, last_chance=True, progress=progress, stop=stop, errors=errors)
                with progress.shown():
                    if has_runner:
                        Client(run, account, note).attach()
                    else:
                        resume_run(run)
            elif record.local:
                close_local(record)
        result, code = conclude(
            folder, errors, interrupted=stop.is_set(), profile=profile, as_json=as_json, explain=explain
        )
    if as_json:
        emit_json(result.model_dump(mode="json"))
    raise typer.Exit(code)
