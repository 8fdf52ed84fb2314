"""`run`, `calibrate` and `prove`, from preflight to the comparison."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from analysis.comparison.answer import check_baseline, compare_runs
from analysis.comparison.result import Comparison
from analysis.comparison.wording import answer_of
from analysis.observations.wording import invoked
from analysis.result import Result
from analysis.search.space import Space
from experiment.errors import Exit, InputError, gravest
from experiment.plan.plans import resolved_plan
from experiment.store.folder import CalibrationRecord, RunFolder, lock_folder, new_run_id, write_templates
from pollerbench.cli.backends import Backend
from pollerbench.cli.ending import abandon, billing_comes_first, conclude
from pollerbench.cli.log import keep_log_in
from pollerbench.cli.output import answer_console, emit_json, note
from pollerbench.cli.progress import ProgressDisplay
from pollerbench.cli.request import Request
from pollerbench.cli.signals import stopping_on_signals
from pollerbench.cli.terminal import show_answer
from pollerbench.in_region.protocol import RunnerResult
from pollerbench.lifecycle.calibration import CalibrationPreflight, CalibrationStrategy
from pollerbench.lifecycle.context import Run
from pollerbench.lifecycle.preflight import Preflight
from pollerbench.lifecycle.run import FixedPlan, Strategy, new_record
from pollerbench.lifecycle.search import SearchPreflight, SearchStrategy


def run_request(
    request: Request,
    backend: Backend,
    space: Space | None = None,
    calibration: CalibrationRecord | None = None,
    then: Callable[[Result], object] = lambda _: None,
) -> Exit:
    """Run the request's plan. With `space` the run is a search, and with `calibration` a calibration.

    The plan then holds only the first trials. `then` is called with the result, once that has been shown.
    """
    options, run_id = request.options, new_run_id()
    if request.shipped:
        run_id, space = request.shipped.run_id, Space.of_run(request.plan, request.shipped.search)
        calibration = request.shipped.calibration
    else:
        request = replace(request, plan=resolved_plan(request.plan, backend.find_function))
        space = space and Space.of_run(request.plan, space.record)
    path = options.out or Path("runs", run_id)
    preflight = _check(request, backend, space, calibration)
    if options.dry_run:
        _write_for_review(preflight, backend.templates(preflight), path, as_json=options.as_json)
        return Exit.PASSED
    if options.aws and not options.yes:
        _ask(invoked(request.plan.trials))
    with backend.prepared(preflight) as (templates, execute):
        record = new_record(run_id, backend.clock, preflight, local=not options.aws)
        folder = RunFolder.create(path, request.plan, record)
        lock_folder(path)
        keep_log_in(path)
        write_templates(path, templates)
        where = "on the runner" if options.on_runner else f"kept in {path}"
        progress = ProgressDisplay(f"Run {run_id} {'is emulated, and ' * (record.evidence == 'emulated')}is {where}.")
        run = Run(backend.clock, backend.cloud, folder, request.wait_s, last_chance=record.local, progress=progress)
        strategy = _strategy(preflight)
        if options.on_runner:  # the findings are drawn on the user's machine
            with stopping_on_signals(run.stop), progress.shown():
                execute(run, strategy)
            folder.save()
            emit_json(RunnerResult(finished=True, errors=run.errors).model_dump())
            return Exit.PASSED
        with stopping_on_signals(run.stop, partial(abandon, path, record, options.profile)):
            with billing_comes_first(path, record, options.profile), progress.shown():
                execute(run, strategy)
            result, code = conclude(
                folder,
                run.errors,
                interrupted=run.stop.is_set(),
                profile=options.profile,
                as_json=options.as_json,
                explain=options.explain,
            )
    comparison = None
    with billing_comes_first(path, record, options.profile):
        then(result)
        if options.baseline and (path / "result.json").exists():
            comparison = compare_runs([*options.baseline, path])
    _show_rest(result, comparison, as_json=options.as_json, explain=options.explain)
    return gravest([code, comparison.exit]) if comparison else code


def _strategy(preflight: Preflight) -> Strategy:
    if isinstance(preflight, CalibrationPreflight):
        return CalibrationStrategy(preflight)
    return SearchStrategy(preflight) if isinstance(preflight, SearchPreflight) else FixedPlan(preflight.waves)


def _show_rest(result: Result, comparison: Comparison | None, *, as_json: bool, explain: bool) -> None:
    document = result.model_dump(mode="json")
    if comparison:
        document["comparison"] = comparison.model_dump(mode="json")
        console = answer_console(as_json)
        console.print()
        show_answer(answer_of(comparison), console, explain=explain)
    if as_json:
        emit_json(document)


def _check(request: Request, backend: Backend, space: Space | None, calibration: CalibrationRecord | None) -> Preflight:
    options, cloud = request.options, backend.cloud
    if options.baseline:
        check_baseline(
            options.baseline,
            request.plan,
            cloud.evidence,
            search=space is not None,
            calibration=calibration is not None,
        )
    in_region = options.in_region or options.on_runner
    make = partial(SearchPreflight.of, space=space) if space else Preflight.of
    make = partial(CalibrationPreflight.of, short=calibration.short) if calibration else make
    preflight = make(
        request.plan, cloud, share=request.share, expiry_s=request.expiry_s, wait_s=request.wait_s, in_region=in_region
    )
    if options.dry_run:
        answer_console(options.as_json).print(preflight.text())
    elif options.aws and not options.on_runner:
        note(preflight.text())
    preflight.require_long_expiry()
    preflight.require_affordable(request.max_cost)
    backend.check(preflight)
    return preflight


def _ask(functions: str) -> None:
    if not sys.stdin.isatty():
        raise InputError("There is no terminal to ask at, and nothing was deployed: add --yes to agree to the above.")
    question = f"Deploy, and send every message to your own {functions}?" if functions else "Deploy and run?"
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was deployed.")


def _write_for_review(preflight: Preflight, templates: dict[str, str], path: Path, *, as_json: bool) -> None:
    write_templates(path, templates)
    where = str(path / "templates") if templates else None
    found = f"The templates are in {where}." if where else "A simulation has no templates."
    answer_console(as_json).print(f"Nothing was deployed. {found}")
    if as_json:
        emit_json(preflight.document() | {"templates": where})
