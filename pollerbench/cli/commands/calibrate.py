import typer

from pollerbench.cli.run_options import RunOptions, with_run_options


@with_run_options
def calibrate(*, options: RunOptions) -> None:
    """Measure how Lambda's pollers behave, once for all your workloads.

    It writes calibration.toml, which the other commands take as --measured. With --aws it costs at most $2, plus the
    CodeBuild host with --in-region. --simulate rehearses every trial in seconds, and with neither option it
    rehearses shorter trials in real time.
    """
    from analysis.calibration.trials import Design
    from experiment.plan.plans import Plan
    from experiment.store.folder import CalibrationRecord
    from pollerbench.cli.backends import starting_backend
    from pollerbench.cli.request import Request

    asked = CalibrationRecord(short=not (options.aws or options.simulate))
    request = Request.of(Plan(tuple(Design.of(short=asked.short).first_round())), options)
    with starting_backend(request) as connect:
        from pollerbench.cli.running import run_request

        raise typer.Exit(run_request(request, connect(), calibration=asked))
