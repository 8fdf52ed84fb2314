"""Where a run takes place. Each backend imports only what it needs, so a simulation loads no boto3 or Locust."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Protocol

from experiment.errors import InputError
from experiment.plan.own_function import FunctionName, OwnFunction
from experiment.store.runner import MAX_BUILD_MINUTES, RUNNER
from pollerbench.cli.environment import use_account, use_emulator
from pollerbench.cli.output import note
from pollerbench.cli.request import Request
from pollerbench.cli.signals import ignore_hang_up
from pollerbench.seams import NEVER, Clock, Cloud, Generator

if TYPE_CHECKING:
    from pollerbench.lifecycle.context import Run
    from pollerbench.lifecycle.preflight import Preflight
    from pollerbench.lifecycle.run import Strategy

# The templates for the run folder, and what then executes the run.
Prepared = tuple[dict[str, str], Callable[["Run", "Strategy"], None]]


class Backend(Protocol):
    clock: Clock
    cloud: Cloud
    _request: Request

    def find_function(self, name: FunctionName) -> OwnFunction | None:
        """Look up the user's own function. None where the test function imitates it."""
        return None

    def check(self, preflight: Preflight) -> None:
        """Raise an error if this backend could not finish the run. A simulation always can."""
        return

    def templates(self, preflight: Preflight) -> dict[str, str]:
        return self.cloud.prepare(preflight.planned, self._request.plan.aws)

    def prepared(self, preflight: Preflight) -> AbstractContextManager[Prepared]:
        """Does all that can be done before anything is deployed."""


@contextmanager
def starting_backend(request: Request) -> Iterator[Callable[[], Backend]]:
    """Yield a function that connects to the backend. A local run's emulator starts in the meantime."""
    options = request.options
    if options.simulate:
        yield lambda: _Simulated(request)
    elif options.aws:
        backend = _InRegion if options.in_region else _RealTime
        yield lambda: backend(request, lambda: use_account(options.profile, options.region))
    else:
        from emulator.child import Emulator

        with Emulator(options.emulate or []) as emulator:
            yield lambda: _RealTime(request, lambda: use_emulator(emulator.wait_for_port()))


class _Simulated(Backend):
    def __init__(self, request: Request) -> None:
        from emulator.settings import parse_settings
        from pollerbench.cloud.simulated import SimulatedAccount

        self._request = request
        self._simulation = SimulatedAccount(parse_settings(request.options.emulate or []))
        self.clock, self.cloud = self._simulation.clock, self._simulation.cloud

    @contextmanager
    def prepared(self, preflight: Preflight) -> Iterator[Prepared]:
        job = partial(_run_attempts, self._request, self._simulation.generator)
        yield self.templates(preflight), lambda run, strategy: self._simulation.run(partial(job, run, strategy))


class _RealTime(Backend):
    """The wall clock, boto3 and Locust, on whichever endpoint the environment leads to."""

    def __init__(self, request: Request, set_environment: Callable[[], None]) -> None:
        from pollerbench.cloud.aws.account import Account
        from pollerbench.cloud.aws.cloud import AwsCloud

        set_environment()
        self._request, self._account = request, Account.connect()
        self.clock, self.cloud = self._account.clock, AwsCloud(self._account)

    def find_function(self, name: FunctionName) -> OwnFunction | None:
        from pollerbench.cloud.aws.functions import find_function

        return find_function(self._account, name) if self._request.options.aws else None

    def check(self, preflight: Preflight) -> None:
        from loadgen.sqs.access import Access

        Access(self._account.login)  # the senders' proxy and certificates must not first fail once stacks exist
        self._account.require_credentials_for(preflight.seconds + preflight.wait_s * len(preflight.waves))

    def templates(self, preflight: Preflight) -> dict[str, str]:
        note("Making the CloudFormation templates with CDK.")
        return super().templates(preflight)

    @contextmanager
    def prepared(self, preflight: Preflight) -> Iterator[Prepared]:
        """The workers join while CDK runs, and before anything is deployed, so nothing bills while a host is slow."""
        from loadgen.fleet.fleet import Fleet, workers_needed

        options, remote = self._request.options, self._request.options.remote_workers
        needed = max(workers_needed(trial.peak_eps, trial.mean_size) for trial in self._request.plan.trials)
        local = max(0, needed - remote) if options.workers is None else options.workers
        login = self._account.login
        with Fleet(local, remote, *self._request.bind, options.web_ui, login, options.client) as fleet:
            templates = self.templates(preflight)
            if remote:
                note(f"Waiting for {remote} to join with: pollerbench worker --master {fleet.address}")
            fleet.wait_ready(NEVER)
            if options.web_ui:
                note(f"Locust's web UI: http://127.0.0.1:{options.web_ui}")
            yield templates, partial(_run_attempts, self._request, fleet)


class _InRegion(_RealTime):
    """A CodeBuild host runs the trials and sends the load. This machine only follows its progress."""

    def check(self, preflight: Preflight) -> None:
        """The runner has credentials of its own, so these may expire meanwhile."""
        if preflight.seconds > 60 * MAX_BUILD_MINUTES:
            raise InputError(f"--in-region: a build lasts {MAX_BUILD_MINUTES // 60} hours at most, so split the plan")

    def templates(self, preflight: Preflight) -> dict[str, str]:
        return super().templates(preflight) | {RUNNER: self._runner_template(preflight)}

    @contextmanager
    def prepared(self, preflight: Preflight) -> Iterator[Prepared]:
        from pollerbench.in_region.client import Client

        note("Making the runner's CloudFormation template with CDK.")
        template, build, arguments = self._runner_template(preflight), preflight.build, self._request.runner_arguments
        assert build
        ignore_hang_up()
        yield {RUNNER: template}, lambda run, _: Client(run, self._account, note).launch(template, build, arguments)

    def _runner_template(self, preflight: Preflight) -> str:
        from cdk_app.templates import runner_template

        assert preflight.build
        functions = {str(attempt.trial.function) for attempt in preflight.attempts if attempt.trial.own_function}
        return runner_template(preflight.build, self._request.plan.aws, sorted(functions))


def _run_attempts(request: Request, generator: Generator, run: Run, strategy: Strategy) -> None:
    from pollerbench.lifecycle.run import run_attempts

    run_attempts(run, strategy, generator, request.expiry_s)
