"""The user's side of a run in the Region: start the runner, follow it, fetch its folder, and remove it.

While a runner may exist, the run folder holds a marker file. The marker is empty until the runner's folder is fetched,
and then holds the outcome, so that `resume` can take over at any point.
"""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from experiment.errors import AwsError, Exit, UserError
from experiment.problem import Code, Problem
from experiment.scrubbing import quote
from experiment.store.files import write_atomically
from experiment.store.folder import RunFolder
from experiment.store.runner import (
    BUNDLE,
    FOLDER,
    FOLDER_DAYS,
    MARKER,
    OUTCOME,
    STOP,
    Build,
    is_unfetched,
    runner_stack,
)
from pollerbench.cloud.aws.account import Account
from pollerbench.cloud.aws.cloud import AwsCloud
from pollerbench.cloud.aws.runner import BuildState, Runner
from pollerbench.in_region.bundle import make_bundle
from pollerbench.in_region.protocol import SHOWN, RunnerResult
from pollerbench.lifecycle.context import Run
from pollerbench.lifecycle.resume import resume_run, stop_billing
from pollerbench.seams import NEVER, Interrupted, StackRefused, side_by_side

log = logging.getLogger(__name__)

_POLL_S = 2
_BEFORE_THE_RUN = {
    "SUBMITTED": "starting the build",
    "QUEUED": "waiting in CodeBuild's queue",
    "PROVISIONING": "starting the host",
    "DOWNLOAD_SOURCE": "starting the host",
    "INSTALL": "installing pollerbench",
    "PRE_BUILD": "installing pollerbench",
}
_NOT_RUN = Problem(Code.NOT_RUN, "The runner left no record of this trial. Run it again.")


class Client:
    def __init__(self, run: Run, account: Account, show: Callable[[str], None]) -> None:
        """`show` gets the lines of progress that the runner's command prints."""
        self._run, self._show, self._cloud = run, show, AwsCloud(account)
        self._record, self._path, self._marker = run.folder.record, run.folder.path, run.folder.path / MARKER
        self._runner = Runner(account, runner_stack(self._record.run_id))
        self._last_lines: deque[str] = deque(maxlen=5)  # of the build's own output

    def launch(self, template: str, build: Build, arguments: list[str]) -> None:
        """Deploy the runner, start its build, and follow the run to its end."""
        run, runner = self._run, self._runner
        bundle = make_bundle(run.folder, arguments, build.timeout_minutes)
        write_atomically(self._marker, "")
        try:
            self._say("deploy", "a bucket, a CodeBuild project and its role")
            runner.deploy(template, self._record.run_id, run.folder.plan.aws, run.stop)
            self._say("deploy", f"uploading pollerbench and the plan, {len(bundle) / 1e6:,.1f} MB")
            runner.put(BUNDLE, bundle)
            if not run.stop.is_set() and (machine := runner.start_build(build.machine, run.stop)) != build.machine:
                run.progress.warn(
                    f"This account's CodeBuild quota allows no {build.machine.name} build now, so the run uses"
                    f" {machine.name}. A trial whose load it cannot carry will be marked invalid."
                )
        except Interrupted:
            pass
        except StackRefused as error:
            run.errors[str(error)] = Exit.AWS_FAILED
            self._marker.unlink()
            self._finish_trials()
            return
        except UserError as error:
            log.warning("The runner was not started", exc_info=True)
            run.errors[str(error)] = Exit.AWS_FAILED
        self.attach()

    def attach(self) -> None:
        """Follow the build, fetch its results and remove the runner. If contact is lost, raise: the runner goes on."""
        run = self._run
        if is_unfetched(self._path):
            write_atomically(self._marker, self._see_through().model_dump_json())
        outcome = RunnerResult.model_validate_json(self._marker.read_bytes())
        run.errors |= outcome.errors
        if run.last_chance or not outcome.finished:
            self._finish_trials()
        self._say("teardown")
        try:
            if not outcome.finished:
                self._remove_unrecorded_stacks()
            if self._record.unfinished:
                self._runner.empty()  # its stack holds the trial roles' boundary, so `resume` or `cleanup` deletes it
                return
            self._runner.remove()
            self._marker.unlink()
            self._say("done")
        except AwsError as error:
            run.errors[str(error)] = Exit.AWS_FAILED

    def _see_through(self) -> RunnerResult:
        build = self._follow() if self._runner.is_deployed() else None
        if build is None:
            # An earlier error or a stop already explains the missing build.
            if self._run.errors or self._run.stop.is_set():
                return RunnerResult(finished=False)
            cause = "never started its build, or was removed before its results were fetched"
            return RunnerResult.failed(f"The runner {self._runner.stack} {cause}.")
        if written := self._runner.get(OUTCOME):
            outcome = RunnerResult.model_validate_json(written)
        else:
            self._delete_mappings()
            stopped = build.status == "STOPPED" and self._run.stop.is_set()
            outcome = RunnerResult(finished=False) if stopped else RunnerResult.failed(self._cut_short(build))
        self._fetch_folder()
        return outcome

    def _follow(self) -> BuildState | None:
        run, runner = self._run, self._runner
        asked = running = False
        while True:
            # Ask for the stop before reading the phase, so that a host that starts after the read finds the request.
            if run.stop.is_set() and not asked:
                runner.put(STOP, b"")
                asked = True
            if (build := runner.find_build()) is None:
                return None
            self._show_log(build)
            if build.ended:
                return build
            if asked and build.phase in _BEFORE_THE_RUN:
                runner.stop_build()
                continue
            if build.phase in _BEFORE_THE_RUN:
                self._say("start", _BEFORE_THE_RUN[build.phase])
            elif not running:  # from here on, the host's own output shows the progress
                running = True
                self._say("run")
                self._show(
                    "The run now goes on without this machine. If you disconnect, `pollerbench resume` reconnects."
                )
            run.clock.sleep(_POLL_S, NEVER if asked else run.stop)

    def _show_log(self, build: BuildState) -> None:
        with suppress(AwsError):  # the error is already logged, and the run does not depend on the build's log
            for line in self._runner.new_log_lines(build.log_stream) if build.log_stream else []:
                if line.startswith(SHOWN):
                    self._show(line.removeprefix(SHOWN))
                elif line.strip():
                    log.info("build: %s", line)
                    if not line.startswith("[Container]"):
                        self._last_lines.append(line)

    def _cut_short(self, build: BuildState) -> str:
        if build.status == "SUCCEEDED":
            return f"The runner's results have expired: it keeps them for {FOLDER_DAYS} days."
        status = {"TIMED_OUT": "timed out", "STOPPED": "was stopped"}.get(build.status, "failed")
        sentence = f"The runner's build {status} ({quote(build.failure or build.phase)})."
        if build.status != "FAILED" or not self._last_lines:
            return sentence
        return "\n  ".join([f"{sentence} Its output, which run.log has in full, ends:", *map(quote, self._last_lines)])

    def _delete_mappings(self) -> None:
        """Delete the run's mappings before the long download. `_finish_trials` tries again, and reports any failure."""
        with suppress(AwsError):
            ours = [found for found in self._cloud.find_mappings() if found.run_id == self._record.run_id]
            side_by_side(self._run.clock, lambda found: self._cloud.delete_mappings(found.stack, found.uuid), ours)

    def _fetch_folder(self) -> None:
        """Download the run folder. The plan and the record must agree, so they are written last, and together."""
        self._say("fetch", "the run folder")
        last = {name: self._runner.get(f"{FOLDER}{name}") for name in ("plan.toml", "run.json")}
        if not all(last.values()):
            return
        for name in (key.removeprefix(FOLDER) for key in self._runner.keys(FOLDER)):
            if name not in last:
                self._keep("runner.log" if name == "run.log" else name, self._runner.get(f"{FOLDER}{name}"))
        for name, content in last.items():
            self._keep(name, content)
        fetched = RunFolder.open(self._path)
        fetched.record.command = self._record.command
        vars(self._record).update(vars(fetched.record))  # in place, because the signal handlers hold this record too
        self._run.folder.plan = fetched.plan
        self._run.folder.save()

    def _keep(self, name: str, content: bytes | None) -> None:
        if content is not None and (self._path / name).resolve().is_relative_to(self._path.resolve()):
            write_atomically(self._path / name, content)

    def _finish_trials(self) -> None:
        run = self._run
        if run.errors:
            for trial in self._record.trials:
                if trial.phase == "planned":
                    trial.failure = _NOT_RUN
        stop_billing(run.clock, self._cloud, self._record, run.errors)
        resume_run(replace(run, last_chance=True))

    def _remove_unrecorded_stacks(self) -> None:
        """Delete the stacks that the record lacks, because they were begun just before the build was killed."""
        known = {self._runner.stack, *(trial.stack for trial in self._record.trials if trial.created_at)}
        for found in list(self._cloud.find_stacks()):
            if found.run_id == self._record.run_id and found.stack not in known:
                self._cloud.delete_stack(found.stack)
                self._cloud.delete_mappings(found.stack)

    def _say(self, phase: str, detail: str = "") -> None:
        self._run.progress.update("runner", phase, detail)
