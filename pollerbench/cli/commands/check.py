from pathlib import Path
from typing import Annotated

import typer

from experiment.errors import InputError, UserError
from pollerbench.cli.options import Assume, Explain, Json, as_words
from pollerbench.cli.output import answer_console, emit_json


def check(
    plans: Annotated[
        list[str], typer.Argument(metavar="PLAN...", help="Plans with a spike trial and an SLO, or folders of them.")
    ],
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A CloudFormation or SAM template, a cdk.out folder, or the output of `terraform show -json`."
            "  [default: each plan's own setting]",
        ),
    ] = None,
    base: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same file before the change, to show what changes.")
    ] = None,
    resource: Annotated[
        str | None, typer.Option(metavar="ID", help="With one plan, which mapping to judge if there are several.")
    ] = None,
    parameter: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="The value of a template's parameter. Repeatable.")
    ] = None,
    reserved_concurrency: Annotated[
        str | None,
        typer.Option(metavar="N|none", help="With one plan, the function's reserved concurrency if unknown."),
    ] = None,
    account_concurrency: Annotated[
        str | None, typer.Option(metavar="N", help="The account's concurrency quota.  [default: the plans', or 1,000]")
    ] = None,
    separate_peaks: Annotated[
        bool, typer.Option("--separate-peaks", help="Assume that no two mappings peak at the same time.")
    ] = False,
    require_plans: Annotated[bool, typer.Option("--require-plans", help="Fail if a mapping has no plan.")] = False,
    measured: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE|RUN",
            help="A calibration.toml, or a run of the same workload. Given both, the run counts first.",
        ),
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of a plan's spike trials to judge by.")
    ] = None,
    assume: Assume = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the answer as Markdown.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the answer as JUnit XML.")] = None,
    explain: Explain = False,
    as_json: Json = False,
) -> None:
    """Fail a pull request whose setting would miss a plan's SLO.

    It judges each mapping with its function and its queue, needs no AWS account, and exits 1 on a miss.
    """
    from analysis.gate import answer, report
    from analysis.gate.inputs.request import Request, plans_in, require_apart
    from pollerbench.cli.terminal import show_answer

    require_apart([markdown, junit], [*map(Path, plans), against, base, *(measured or [])])
    one = None
    try:
        sources = plans_in(plans, has_parameters=bool(parameter))
        many = sources != plans or len(plans) > 1 or require_plans
        if many and (resource or reserved_concurrency):
            raise InputError(
                "--resource and --reserved-concurrency are for one plan; with several, put resource and"
                " reserved_concurrency in each plan's [check] table"
            )
        if require_plans and not against:
            raise InputError("--require-plans has no effect without --against")
        request = Request.read(
            against,
            base,
            parameter or [],
            resource,
            reserved_concurrency,
            account_concurrency,
            trial,
            measured or [],
            assume or [],
        )
        if many:
            checks = answer.check_many(sources, request, require_plans=require_plans, together=not separate_peaks)
        elif request.base_error:
            raise request.base_error
        else:
            one = answer.check_one(sources[0], request)
            checks = answer.alone(one, request)
    except (UserError, OSError) as error:
        report.write_files(answer.refused(error), markdown, junit)  # or CI would show an earlier answer, or none
        raise
    given = [("--trial", trial), *(("--measured", run) for run in measured or ())]
    given += [("--assume", pair) for pair in assume or ()]
    shown = report.answer_of_one(one, as_words(given)) if one else report.answer_of_many(checks)
    show_answer(shown, answer_console(as_json), explain=explain)
    report.write_files(checks, markdown, junit)
    if as_json:
        emit_json((one or checks).model_dump(mode="json"))
    raise typer.Exit(checks.exit_code)
