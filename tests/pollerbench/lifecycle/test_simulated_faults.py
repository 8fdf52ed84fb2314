"""Stop a run in each phase, in each way, in virtual time. Nothing may keep billing, and nothing measured be lost."""

import errno
import math
import os
import threading

import pytest

from accounts import QUICK, SPIKE, write_plan
from emulator.settings import Settings
from experiment.errors import AwsError
from experiment.plan.plans import read_plan
from experiment.store import tables
from experiment.store.folder import RunFolder
from pollerbench.cli import ending
from pollerbench.cloud.simulated import SimulatedAccount
from pollerbench.lifecycle.context import Run
from pollerbench.lifecycle.preflight import Preflight
from pollerbench.lifecycle.resume import resume_run, stop_billing
from pollerbench.lifecycle.run import FixedPlan, new_record, run_attempts

EXPIRY_S = 10
# The calls that show a phase to have begun, and one that must have come before.
PHASES = {
    "deploy": ({"wait_for_stack"}, "create_stack"),
    "fill": ({"fill", "play"}, "rehearse_expiry"),
    "load": ({"queue_depth", "play"}, "enable_mapping"),
    "collect": ({"read_invocations"}, "delete_mappings"),
    "teardown": ({"delete_stack"}, "read_invocations"),
}
SAYS = {"stopped": "", "killed": "", "full disk": "could not be written", "cut off": "could not be reached"}


class Watched:
    """A seam that announces each call before it is made."""

    def __init__(self, seam, on_call):
        self._seam, self._on_call = seam, on_call

    def __getattr__(self, name):
        found = getattr(self._seam, name)
        if callable(found):
            self._on_call(name)
        return found


def full_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


def expected_exit(phase, fault):
    if fault == "cut off":  # no deletion can be read back; in `collect` none is due, and in `teardown` the stack's is
        return 4 if phase == "collect" else 5
    return {"stopped": 130, "full disk": 4}[fault]


def conclude(run):
    interrupted = run.stop.is_set()
    return ending.conclude(run.folder, run.errors, interrupted=interrupted, profile=None, as_json=False, explain=False)


@pytest.mark.parametrize("fault", SAYS)
@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("trial", [QUICK, SPIKE], ids=["capacity", "spike"])
def test_a_stopped_run_leaves_nothing(tmp_path, monkeypatch, capsys, trial, phase, fault):
    monkeypatch.setattr(ending, "write_reports", lambda folder, findings: None)
    simulation, out = SimulatedAccount(Settings()), tmp_path / "run"
    clock, cloud = simulation.clock, simulation.cloud
    (triggers, earlier), calls, struck, over = PHASES[phase], [], threading.Event(), threading.Event()
    disk = pytest.MonkeyPatch()

    def on_call(name):
        if name in triggers and earlier in calls and not struck.is_set():
            struck.set()
            if fault == "stopped":
                run.stop.set()
            if fault == "full disk":
                disk.setattr(os, "fsync", full_disk)
        calls.append(name)
        if struck.is_set() and fault == "killed":
            over.set()
            clock.sleep(math.inf)
        if struck.is_set() and fault == "cut off":
            raise AwsError("AWS could not be reached.")

    plan = read_plan(write_plan(tmp_path, trial))
    preflight = Preflight.of(plan, cloud, share=0.5, expiry_s=EXPIRY_S, wait_s=20)
    folder = RunFolder.create(out, plan, new_record("r", clock, preflight, local=False))
    run = Run(clock, Watched(cloud, on_call), folder, wait_s=20, last_chance=False)
    (record,) = folder.record.trials

    def has_mapping():
        return cloud.stack_exists(record.stack) and cloud._stacks[record.stack].state is not None

    def process():
        try:
            run_attempts(run, FixedPlan(preflight.waves), Watched(simulation.generator, on_call), EXPIRY_S)
        finally:
            over.set()

    try:
        task = clock.start(process)
        assert simulation.run(lambda: clock.sleep(3600, over))
        assert struck.is_set()
        if fault != "killed":
            task.result()
            assert conclude(run)[1] == expected_exit(phase, fault)
    finally:
        disk.undo()
    said = capsys.readouterr().err
    assert SAYS[fault] in said
    if fault == "cut off":
        assert "pollerbench cleanup --run r" in said
    if fault in ("stopped", "full disk"):
        assert not has_mapping()
    simulation.run(lambda: clock.sleep(EXPIRY_S + 1))
    assert not has_mapping(), "a mapping outlived its expiry"

    cloud.identify = lambda: None
    resumed = Run(clock, cloud, RunFolder.open(out), wait_s=20, last_chance=True)
    simulation.run(lambda: stop_billing(clock, cloud, resumed.folder.record, resumed.errors))
    simulation.run(lambda: resume_run(resumed))
    found, code = conclude(resumed)
    (result,) = found.model_dump(mode="json")["trials"]
    if phase in ("collect", "teardown") or (phase, fault) == ("load", "full disk"):
        assert (result["valid"], code) == (True, 0)
        if trial is SPIKE:
            assert (result["messages"]["processed"], result["slo_met"]) == (150, True)
            assert tables.SENDS.read(out / "trials/t01")["sent"].sum() == 150
        else:
            assert result["eps_per_poller"]["value"] == pytest.approx(100, rel=0.03)
    else:
        assert (result["valid"], code) == (False, 3)
    assert not cloud.stack_exists(record.stack)
