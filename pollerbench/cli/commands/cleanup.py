from dataclasses import asdict
from typing import Annotated

import typer

from experiment.errors import Exit, StillBillingError, UserError
from pollerbench.cli.environment import use_account
from pollerbench.cli.options import AwsProfile, Json, Region
from pollerbench.cli.output import answer_console, emit_json, note


def cleanup(
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Delete only this run, even if it has not expired.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")] = False,
    profile: AwsProfile = None,
    region: Region = None,
    as_json: Json = False,
) -> None:
    """Delete what expired runs left in an AWS account and Region."""
    from experiment.store.runner import is_runner
    from pollerbench.cloud.aws.account import Account
    from pollerbench.cloud.aws.cloud import AwsCloud
    from pollerbench.lifecycle.cleanup import Cleanup

    use_account(profile, region)
    try:
        account = Account.open()
    except UserError as error:
        if run_id and not dry_run:
            raise StillBillingError(f"{error}\nThe mappings of run {run_id} may still be billing.") from error
        raise
    work = Cleanup(account.clock, AwsCloud(account), run_id, dry_run=dry_run)
    work.run()
    leftovers = work.leftovers

    console = answer_console(as_json)
    found = "1 pollerbench stack" if len(leftovers) == 1 else f"{len(leftovers) or 'no'} pollerbench stacks"
    whose = f" of run {run_id}" if run_id else ""
    if not work.errors:
        console.print(f"{account.evidence}: account {account.id} in {account.region} had {found}{whose}.")
    for leftover in leftovers:
        state = "has no mapping now, but may still exist" if leftover.mappings_deleted else "may still be billing"
        outcome = {
            "remove": "would be removed",
            "removed": "removed",
            "kept": f"kept until {leftover.expires} UTC, unless you give --run {leftover.run_id}",
            "failed": f"{state}. {leftover.reason}",
        }
        console.print(f"{leftover.stack}: {outcome[leftover.action]}")
        if leftover.action == "kept" and is_runner(leftover.stack):
            console.print("  `pollerbench resume`, on the run's folder, fetches its results and then removes it.")
    if as_json:
        where = {"evidence": account.evidence, "account": account.id, "region": account.region}
        emit_json(where | {"stacks": [asdict(leftover) for leftover in leftovers], "errors": work.errors})
    for sentence in work.errors:
        note(f"pollerbench: The account could not be searched in full, so something may still be billing. {sentence}")
    unconfirmed = work.errors or any(leftover.action == "failed" for leftover in leftovers)
    raise typer.Exit(Exit.STILL_BILLING if unconfirmed else Exit.PASSED)
