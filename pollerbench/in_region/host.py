"""What the build runs, in the unpacked bundle: the command, with its run folder mirrored to the bucket as it grows.

CodeBuild may end a build with no signal and no later phase. So the host stops the command itself, when the client asks
or the timeout nears, and keeps the bucket within a few seconds of the run's record.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from experiment.errors import AwsError, Exit
from experiment.store.runner import FOLDER, OUTCOME, STOP, STOP_MINUTES, runner_stack
from pollerbench.cloud.aws.account import Account
from pollerbench.cloud.aws.runner import Runner
from pollerbench.in_region.protocol import INPUTS, ORDER, SHOWN, RunnerOrder, RunnerResult

_POLL_S = 1
_MIRROR_S = 30  # the longest between uploads, while the record stays the same
_FOLDER, _ANSWER = Path(FOLDER), Path("answer.json")
_RECORD = _FOLDER / "run.json"
_ON_RUNNER = ("--aws", "--yes", "--on-runner", "--out", FOLDER, "--json")


class _Host:
    def __init__(self, order: RunnerOrder) -> None:
        account = Account.connect()
        self._order = order
        self._runner = Runner(account, runner_stack(order.run_id), os.environ["CODEBUILD_BUILD_ID"])
        build = self._runner.find_build()
        assert build
        self._timeout_minutes = build.timeout_minutes
        self._stop_at = time.monotonic() + build.deadline - account.now() - 60 * STOP_MINUTES
        self._stop = threading.Event()
        self._errors: dict[str, Exit] = {}
        self._mirrored: dict[Path, tuple[int, int]] = {}

    def run(self) -> None:
        self._look_for_stop()
        if self._timeout_minutes < self._order.timeout_minutes:
            self._errors[self._too_little_time()] = Exit.AWS_FAILED
            self._stop.set()
        finished = not self._stop.is_set() and self._run_command()
        if not finished and _RECORD.exists():
            self._supervise(["resume", FOLDER, "--json"])  # delete the mappings now, even with no client attached
        self._mirror()
        self._runner.put(OUTCOME, RunnerResult(finished=finished, errors=self._errors).model_dump_json().encode())

    def _run_command(self) -> bool:
        status = self._supervise(["run", f"{INPUTS}/plan.toml", *_ON_RUNNER, *self._order.arguments])
        answer = {}
        with suppress(ValueError):
            answer = json.loads(_ANSWER.read_bytes())
        if "finished" in answer:
            self._errors |= RunnerResult.model_validate(answer).errors
        elif "error" in answer or not self._stop.is_set():
            cause = answer.get(
                "error", f"The command ended with status {status}. Status -9 usually means too little memory."
            )
            self._errors[f"On the runner: {cause}"] = Exit.AWS_FAILED
        return "finished" in answer

    def _supervise(self, arguments: list[str]) -> int:
        """S3 is called on a thread, so that a slow call cannot delay the stop before the timeout."""
        command, ended = [sys.executable, "-P", "-m", "pollerbench", *arguments], threading.Event()
        stopped = self._stop.is_set()
        with _ANSWER.open("wb") as answer, subprocess.Popen(command, stdout=answer, stderr=subprocess.PIPE) as process:
            relay = threading.Thread(target=_relay, args=(process.stderr,), daemon=True)
            watch = threading.Thread(target=self._watch_bucket, args=(ended,), daemon=True)
            relay.start()
            watch.start()
            while process.poll() is None:
                if not self._stop.is_set() and time.monotonic() >= self._stop_at:
                    self._errors[self._out_of_time()] = Exit.AWS_FAILED
                    self._stop.set()
                if self._stop.is_set() and not stopped:
                    stopped = True
                    process.terminate()  # only once: a second signal would abandon the mappings
                time.sleep(0.2)
            ended.set()
            watch.join()
            relay.join(5)
        return process.returncode

    def _too_little_time(self) -> str:
        return (
            f"CodeBuild granted the build {self._timeout_minutes} minutes, but the run may need"
            f" {self._order.timeout_minutes}, so no trial was started. New accounts can have this limit: ask AWS"
            " Support to lift it, or drop --in-region."
        )

    def _out_of_time(self) -> str:
        return (
            f"The run was stopped {STOP_MINUTES} minutes before the build's timeout of {self._timeout_minutes} minutes."
            " To lengthen the timeout, raise --wait or, for `prove`, --max-cost."
        )

    def _watch_bucket(self, ended: threading.Event) -> None:
        mirrored_at = time.monotonic()
        while not ended.wait(_POLL_S):
            try:
                self._look_for_stop()
                if self._changed(_RECORD) or time.monotonic() - mirrored_at >= _MIRROR_S:
                    mirrored_at = time.monotonic()
                    self._mirror()
            except (AwsError, OSError) as error:
                print(f"The run folder could not be copied to S3, and will be tried again: {error}", flush=True)

    def _look_for_stop(self) -> None:
        if self._runner.get(STOP) is not None:
            self._stop.set()

    def _changed(self, path: Path) -> tuple[int, int] | None:
        """Return the file's modification time and size if it has changed since its last upload, and otherwise None."""
        if not path.is_file():
            return None
        status = path.stat()
        version = status.st_mtime_ns, status.st_size
        return None if version == self._mirrored.get(path) else version

    def _mirror(self) -> None:
        """Upload changed files. The record is read first and sent last, so the bucket has every file it refers to."""
        record_version = self._changed(_RECORD)
        record = _RECORD.read_bytes() if record_version else b""
        for path in sorted(_FOLDER.rglob("[!.]*")):
            if path != _RECORD and (version := self._changed(path)):
                self._runner.put(path.as_posix(), path.read_bytes())
                self._mirrored[path] = version
        if record_version:
            self._runner.put(_RECORD.as_posix(), record)
            self._mirrored[_RECORD] = record_version


def _relay(stderr: IO[bytes]) -> None:
    for line in stderr:
        print(f"{SHOWN}{line.decode(errors='replace').rstrip()}", flush=True)


if __name__ == "__main__":
    _Host(RunnerOrder.model_validate_json(Path(ORDER).read_bytes())).run()
