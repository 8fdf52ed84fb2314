"""One run's runner: its stack, its bucket and its build. botocore's exceptions are translated here."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from experiment.errors import AwsError
from experiment.plan.plans import AwsSettings
from experiment.scrubbing import quote
from experiment.store.runner import FOLDER, FOLDER_DAYS, MACHINES, Machine, bucket_name, log_group_name
from pollerbench.cloud.aws import stacks
from pollerbench.cloud.aws.account import Account, explained
from pollerbench.seams import tries, wait_until

_NEW_ROLE_S = 60  # IAM is eventually consistent, so CodeBuild may be refused its role at first
_STOP_BUILD_S = 300
_MAKING_CLIENTS = threading.Lock()  # `cleanup` removes runners side by side, and a boto3 session is not thread-safe
_NEVER_USED = ("CREATE_IN_PROGRESS", "CREATE_FAILED", "ROLLBACK_")


class BuildState(NamedTuple):
    status: str
    phase: str
    ended: bool
    timeout_minutes: int  # as CodeBuild applies it
    deadline: float  # epoch seconds
    log_stream: str | None
    failure: str  # the phase that did not succeed, and what CodeBuild says of it


class Runner:
    def __init__(self, account: Account, stack: str, build_id: str | None = None) -> None:
        self._account, self.stack, self._build_id = account, stack, build_id
        with _MAKING_CLIENTS:
            self._s3, self._codebuild = account.client("s3"), account.client("codebuild")
        self._log_cursor: dict[str, Any] = {}

    @explained()
    def deploy(self, template: str, run_id: str, aws: AwsSettings, stop: threading.Event) -> None:
        stacks.create_stack(self._account, self.stack, template, {"RunId": run_id}, run_id=run_id, aws=aws)
        stacks.wait_until_created(self._account, self.stack, stop)

    @explained()
    def is_deployed(self) -> bool:
        """Whether the runner's stack was created. If not, it holds no object and runs no build."""
        return self._deployed_at() is not None

    @explained()
    def expires_at(self) -> float | None:
        """While the runner runs or holds results, it expires when its bucket's objects do. Otherwise this is None."""
        if (deployed_at := self._deployed_at()) and (self._is_building() or self.keys(FOLDER)):
            return deployed_at + FOLDER_DAYS * 86_400
        return None

    @explained()
    def remove(self) -> None:
        """Empty the bucket and delete the stack. CloudFormation deletes only an empty bucket."""
        self.empty()
        stacks.delete_stack(self._account, self.stack)

    @explained()
    def empty(self) -> None:
        self.stop_build()  # or it could fill the bucket again
        if self.is_deployed():
            for keys in self._pages_of_keys(""):
                self._s3.delete_objects(**self._bucket, Delete={"Objects": [{"Key": key} for key in keys]})

    @explained()
    def put(self, key: str, content: bytes) -> None:
        self._s3.put_object(**self._bucket, Key=key, Body=content)

    @explained()
    def get(self, key: str) -> bytes | None:
        with suppress(self._s3.exceptions.NoSuchKey, self._s3.exceptions.NoSuchBucket):
            return bytes(self._s3.get_object(**self._bucket, Key=key)["Body"].read())
        return None

    @explained()
    def keys(self, prefix: str) -> list[str]:
        return [key for keys in self._pages_of_keys(prefix) for key in keys]

    @explained()
    def start_build(self, wanted: Machine, stop: threading.Event) -> Machine:
        """Start the build on the largest size, up to `wanted`, that is allowed, and return that size.

        Each size has a quota of its own, which may be 0.
        """
        for machine in reversed(MACHINES[: MACHINES.index(wanted) + 1]):
            try:
                self._start_on(machine, stop)
            except self._codebuild.exceptions.AccountLimitExceededException as error:
                refusal = error.response["Error"]["Message"]
            else:
                return machine
        raise AwsError(
            f"CodeBuild allows this account no build now ({quote(refusal)}), as is common for a new one. Ask in Service"
            f' Quotas for "Concurrently running builds for {wanted.name} environment", or drop --in-region.'
        )

    @explained()
    def find_build(self) -> BuildState | None:
        """The state of the runner's build, if it has one. It never has more."""
        if not self._build_id:
            with suppress(self._codebuild.exceptions.ResourceNotFoundException):
                ids = self._codebuild.list_builds_for_project(projectName=self.stack)["ids"]
                self._build_id = next(iter(ids), None)
        if not self._build_id:
            return None
        for _ in tries(self._account.clock, 30):  # a build that has only just started may not be listed yet
            if builds := self._codebuild.batch_get_builds(ids=[self._build_id])["builds"]:
                return _state_of(builds[0])
        raise AwsError(f"CodeBuild no longer knows build {self._build_id}.")

    @explained()
    def stop_build(self) -> None:
        """Stop the build, and return once it has ended. Its processes get no warning."""
        if self.is_deployed() and self._is_building():
            with suppress(self._codebuild.exceptions.InvalidInputException):  # it has ended meanwhile
                self._codebuild.stop_build(id=self._build_id)
            if not wait_until(self._account.clock, lambda: not self._is_building(), _STOP_BUILD_S):
                raise AwsError(f"CodeBuild did not stop build {self._build_id} in {_STOP_BUILD_S // 60} minutes.")

    @explained()
    def new_log_lines(self, stream: str) -> list[str]:
        """The lines logged since the last call. A page may be empty in mid-stream, so read until the token repeats."""
        client, lines = self._account.logs, []
        where: dict[str, Any] = {"logGroupName": log_group_name(self.stack), "logStreamName": stream}
        cursor = self._log_cursor
        with suppress(client.exceptions.ResourceNotFoundException):  # until the build has written to it
            while True:
                page = client.get_log_events(**where, **cursor, startFromHead=True)
                lines += [line for event in page["events"] for line in event["message"].splitlines()]
                sent, cursor = cursor, {"nextToken": page["nextForwardToken"]}
                if cursor == sent:
                    break
        self._log_cursor = cursor
        return lines

    def _deployed_at(self) -> float | None:
        stack = stacks.describe_stack(self._account, self.stack)
        return stack["CreationTime"].timestamp() if stack and not stack["StackStatus"].startswith(_NEVER_USED) else None

    def _is_building(self) -> bool:
        build = self.find_build()
        return build is not None and not build.ended

    @cached_property
    def _bucket(self) -> dict[str, str]:
        if not self._account.id:
            self._account.identify()
        return {"Bucket": bucket_name(self.stack, self._account.id), "ExpectedBucketOwner": self._account.id}

    def _pages_of_keys(self, prefix: str) -> Iterator[list[str]]:
        with suppress(self._s3.exceptions.NoSuchBucket):
            for page in self._s3.get_paginator("list_objects_v2").paginate(**self._bucket, Prefix=prefix):
                if keys := [found["Key"] for found in page.get("Contents", [])]:
                    yield keys

    def _start_on(self, machine: Machine, stop: threading.Event) -> None:
        for _ in tries(self._account.clock, _NEW_ROLE_S, stop):
            try:
                self._build_id = self._codebuild.start_build(
                    projectName=self.stack,
                    computeTypeOverride=machine.compute_type,
                    idempotencyToken=f"{self.stack}-{machine.vcpus}",  # so that a retry starts no second run
                )["build"]["id"]
                return
            except self._codebuild.exceptions.InvalidInputException as error:
                refusal = error.response["Error"]["Message"]
                if "sts:AssumeRole" not in refusal:
                    raise
        raise AwsError(f"CodeBuild could not use the runner's role: {quote(refusal)}")


def _state_of(build: dict[str, Any]) -> BuildState:
    phases = build.get("phases", [])
    # The build's timeout excludes the time spent queued, which has a timeout of its own.
    began = next((phase for phase in phases if phase["phaseType"] == "PROVISIONING"), build)["startTime"]
    failures = [
        ": ".join([phase["phaseType"], *(said["message"] for said in phase.get("contexts", []) if said.get("message"))])
        for phase in phases
        if phase.get("phaseStatus") not in (None, "SUCCEEDED", "IN_PROGRESS")
    ]
    return BuildState(
        status=build["buildStatus"],
        phase=build["currentPhase"],
        ended=build["buildComplete"],
        timeout_minutes=build["timeoutInMinutes"],
        deadline=began.timestamp() + 60 * build["timeoutInMinutes"],
        log_stream=build.get("logs", {}).get("streamName"),
        failure=next(iter(failures), ""),
    )
