"""Synthesise CloudFormation templates. CDK runs in a child process, so that Node has exited before the load starts.

This module is also that child: one JSON request on stdin, one JSON reply on stdout.
"""

import json
import os
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cdk_app.app import use_bundled_node
from experiment.children import Child, say
from experiment.errors import UserError
from experiment.plan.plans import Attempt, AwsSettings
from experiment.plan.trial import Trial
from experiment.scrubbing import quote
from experiment.store.runner import BOUNDARY_VARIABLE, Build


def templates_for(attempts: Sequence[Attempt], aws: AwsSettings) -> list[str]:
    """Return a JSON template for each attempt. The repeats of a trial share one template."""
    if boundary := os.environ.get(BOUNDARY_VARIABLE):  # it is deleted with the runner, so the plan does not name it
        aws = aws.model_copy(update={"permissions_boundary": boundary})
    stacks = [(attempt.trial, attempt.guard_concurrency) for attempt in attempts]
    distinct = list(dict.fromkeys(stacks))
    templates = _ask_cdk({"stacks": [(trial.table(), guard) for trial, guard in distinct], "aws": aws.model_dump()})
    return [templates[distinct.index(stack)] for stack in stacks]


def runner_template(build: Build, aws: AwsSettings, own_functions: Sequence[str]) -> str:
    spelled = TypeAdapter(Build).dump_python(build, mode="json")
    return _ask_cdk({"build": spelled, "aws": aws.model_dump(), "own_functions": own_functions})[0]


def _ask_cdk(request: dict[str, Any]) -> list[str]:
    with Child("cdk_app.templates") as child:
        child.tell(request)
        line = child.stdout.readline()
        reply = json.loads(line) if line else {"error": f"the CDK process ended without an answer ({child.ending()})"}
    if "error" in reply:
        raise UserError(f"CDK could not make the templates, and nothing was deployed: {quote(reply['error'])}")
    return list(reply["templates"])


def _synthesise(request: dict[str, Any]) -> list[str]:
    # CDK's own linter would triple the time, for templates that the tests already lint.
    os.environ["CDK_VALIDATION"] = "false"
    use_bundled_node()
    from aws_cdk import App, Stack

    from cdk_app.runner.stack import RunnerStack
    from cdk_app.stack import TrialStack

    aws = AwsSettings.model_validate(request["aws"])
    with tempfile.TemporaryDirectory() as outdir:
        app = App(outdir=outdir, stack_traces=False, tree_metadata=False)
        stacks: list[Stack] = []
        for trial, guard in TypeAdapter(list[tuple[Trial, int | None]]).validate_python(request.get("stacks", [])):
            stacks.append(TrialStack(app, f"Trial{len(stacks)}", trial=trial, aws=aws, guard_concurrency=guard))
        if "build" in request:
            build = TypeAdapter(Build).validate_python(request["build"])
            stacks.append(RunnerStack(app, "Runner", build=build, aws=aws, own_functions=request["own_functions"]))
        app.synth()
        return [Path(outdir, stack.template_file).read_text(encoding="utf-8") for stack in stacks]


if __name__ == "__main__":
    try:
        say({"templates": _synthesise(json.loads(sys.stdin.readline()))})
    except Exception as error:  # the parent shows it as a sentence
        traceback.print_exc()
        say({"error": f"{type(error).__name__}: {error}"})
