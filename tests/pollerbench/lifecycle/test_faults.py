"""Stop the real command in each way, and in each phase. Nothing may keep billing, and nothing measured may be lost.

`test_simulated_faults` tries every pairing of the two, in virtual time.
"""

import json
import resource
import signal
import sys

import pytest

from accounts import QUICK, SPIKE, Family, write_plan
from command import finish, pollerbench, pollerbench_json, start
from experiment.store import tables
from gateway import HANG_UP, Gateway, refusal
from waiting import wait_until

EXPIRY_S = 10

# The call that shows a phase to have begun, and one that must have come before it.
PHASES = {
    "deploy": ("cloudformation:DescribeStacks", "cloudformation:CreateStack"),
    "fill": ("sqs:SendMessageBatch", "lambda:Invoke"),
    "load": ("sqs:GetQueueAttributes", "lambda:UpdateEventSourceMapping"),
    "collect": ("logs:FilterLogEvents", "lambda:DeleteEventSourceMapping"),
    "teardown": ("cloudformation:DeleteStack", "logs:FilterLogEvents"),
}
# What happens to the process once, and then to every call.
FAULTS = {
    "sigint": (lambda run: run.send_signal(signal.SIGINT), None),
    "sigterm": (lambda run: run.terminate(), None),
    "sigkill": (lambda run: run.kill(), None),
    "full disk": (lambda run: resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (0, 0)), None),
    "expired": (None, lambda call: refusal(call, 403, "ExpiredToken", "The security token is expired")),
    "throttled": (None, lambda call: refusal(call, 400, "ThrottlingException", "Rate exceeded")),
    "vanished": (None, lambda call: HANG_UP),
}
SAYS = {"sigint": "Stopping", "sigterm": "Stopping", "sigkill": "is kept in"}
SAYS |= {"full disk": "could not be written", "expired": "expired", "throttled": "throttl", "vanished": "reached"}
CASES = [(QUICK, "deploy", "sigint"), (QUICK, "fill", "expired"), (QUICK, "load", "vanished")]
CASES += [(QUICK, "collect", "throttled"), (QUICK, "teardown", "sigkill")]
CASES += [(SPIKE, "fill", "sigterm"), (SPIKE, "load", "sigkill"), (SPIKE, "load", "full disk")]


def expected_exit(phase, fault):
    if FAULTS[fault][1]:  # with AWS out of reach, no deletion can be read back; in `collect` none is due
        return 4 if phase == "collect" else 5
    return {"sigint": 130, "sigterm": 130, "sigkill": -signal.SIGKILL, "full disk": 4}[fault]


@pytest.mark.parametrize(("trial", "phase", "fault"), CASES, ids=lambda v: v["name"] if isinstance(v, dict) else v)
def test_a_stopped_run_leaves_nothing(account, tmp_path, trial, phase, fault):
    if fault == "full disk" and sys.platform != "linux":
        pytest.skip("only Linux can limit a running process's file size")
    (trigger, earlier), (strike, answer) = PHASES[phase], FAULTS[fault]
    if trial is SPIKE and phase == "load":
        trigger = "sqs:SendMessageBatch"
    family, out, struck = Family(), tmp_path / "run", []

    def meddle(call):
        if not struck and call == trigger and earlier in gateway.calls:
            struck.append(call)
            if strike:
                strike(run)
        return answer(call) if struck and answer else None

    with Gateway(account.port) as gateway:
        gateway.meddle = meddle
        env = gateway.env | family.env | {"AWS_MAX_ATTEMPTS": "2"}
        plan = write_plan(tmp_path, trial)
        run = start("run", plan, "--aws", "--yes", "--out", out, "--expiry", f"{EXPIRY_S}s", env=env)
        said = finish(run, expected_exit(phase, fault)).stderr

    assert struck
    assert SAYS[fault] in said
    if fault == "sigkill":
        assert ": deploying" in (out / "run.log").read_text()
    family.assert_gone()
    if fault in ("sigint", "sigterm", "full disk"):
        assert account.mappings() == []
    assert wait_until(lambda: not account.mappings(), EXPIRY_S + 15), "a mapping outlived its expiry"

    run_id = json.loads((out / "run.json").read_text())["run_id"]
    if answer:
        assert f"pollerbench cleanup --run {run_id}" in said
    if phase in ("collect", "teardown") or (phase, fault) == ("load", "full disk"):
        (result,) = pollerbench_json("resume", out, env=account.env)["trials"]
        assert result["valid"]
        if trial is SPIKE:
            assert (result["messages"]["processed"], result["slo_met"]) == (150, True)
            assert tables.SENDS.read(out / "trials/t01")["sent"].sum() == 150
        else:
            assert result["eps_per_poller"]["value"] == pytest.approx(100, rel=0.03)
    elif phase == "load" or fault == "sigkill":
        (result,) = pollerbench_json("resume", out, env=account.env, expect=3)["trials"]
        assert not result["valid"]
    else:
        pollerbench("cleanup", "--run", run_id, env=account.env)
    assert account.contents() == []
