"""`pollerbench run`, with no account."""

import json
import signal

import pytest

from accounts import DEFAULT_EPS, QUICK, SPIKE, Family, run_trials, write_plan
from command import finish, pollerbench, pollerbench_json, start
from gateway import Gateway
from waiting import wait_until


def test_the_default_run_finds_the_formula_whatever_the_environment_holds(tmp_path):
    (tmp_path / "config").write_text("this is not [a config")
    with Gateway(9) as trap:
        trap.verify_request = lambda request, address: trap.calls.append(address)
        url = trap.env["AWS_ENDPOINT_URL"]
        hostile = dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS", "HTTP_PROXY", "all_proxy"), url) | {
            "AWS_PROFILE": "production",
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_CA_BUNDLE": "/missing",
            "NO_PROXY": "",
            "no_proxy": "",
        }
        output = pollerbench("run", env=hostile, cwd=tmp_path)
    assert trap.calls == []
    assert output.stdout.startswith("Emulated, not measured on AWS:")
    assert " is emulated, " in output.stderr.partition(": finished")[0]  # before any trial's line
    assert "\x1b" not in output.stdout + output.stderr

    (folder,) = (tmp_path / "runs").iterdir()
    result = json.loads((folder / "result.json").read_text())
    assert (result["evidence"], result["verdict"]) == ("emulated", "formula")
    assert [trial["eps_per_poller"]["value"] for trial in result["trials"]] == pytest.approx(DEFAULT_EPS, rel=0.02)
    trials = json.loads((folder / "run.json").read_text())["trials"]
    assert {trial["sending"]["client"] for trial in trials} == {"aioboto3"}
    assert pollerbench_json("report", folder) == result
    assert "never overwrites" in pollerbench("run", "--out", folder, expect=2).stderr


def test_waves_fifo_and_duplicates(tmp_path):
    fifo = QUICK | {"name": "fifo", "groups": 100}
    result = run_trials(tmp_path, QUICK | {"window": "5s"}, fifo, emulate="account_concurrency=60 duplicate_rate=0.1")
    standard, ordered = result["trials"]
    assert standard["messages"]["duplicated"] > 0
    assert standard["eps_per_poller"]["value"] == pytest.approx(100, rel=0.03)  # a repeat is work too
    assert ordered["valid"]
    first, second = json.loads((tmp_path / "run/run.json").read_text())["trials"]
    assert first["deleted_at"] <= second["created_at"]


def test_errors_lost_logs_and_a_stray_poller_are_read_from_the_account(tmp_path):
    emulate = "error_rate=0.2 log_loss=0.1 pollers_offset=1"
    (trial,) = run_trials(tmp_path, QUICK, emulate=emulate, expect=3, args=["--wait", "6s"])["trials"]
    assert (trial["valid"], trial["eps_per_poller"]) == (False, None)
    assert {"function_errors", "logs_lost", "poller_count"} <= {problem["code"] for problem in trial["problems"]}


def test_throttles_and_dead_letters_are_read_from_the_account(tmp_path):
    harsh = {"reserved_concurrency": 2, "timeout": "1s", "visibility_timeout": "1s", "max_receives": 1}
    spike = {"name": "harsh", "size": "100B", "duration": "500ms", "profile": [{"rate": 200, "hold": "2s"}]}
    (trial,) = run_trials(tmp_path, spike | harsh)["trials"]
    assert (trial["throttles"] > 0, trial["messages"]["dead_lettered"] > 0) == (True, True)
    assert trial["peak_concurrency"] == 2
    assert trial["messages"]["processed"] + trial["messages"]["dead_lettered"] == 400


def test_a_spike_tells_the_candidates_apart(tmp_path):
    spike = SPIKE | {"min_pollers": [2, 12], "max_pollers": 12, "profile": [{"rate": 1000, "hold": "6s"}]}
    result = run_trials(tmp_path, spike | {"slo": "max < 2.5s"}, expect=1, args=["--workers", "2"])
    assert [trial["slo_met"] for trial in result["trials"]] == [False, True]
    for trial in result["trials"]:
        assert (trial["messages"]["sent"], trial["messages"]["processed"]) == (6000, 6000)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_process_outlives_a_stopped_spike(tmp_path, number, code):
    family, sends = Family(), tmp_path / "run/trials/t01/sends.parquet"
    plan = write_plan(tmp_path, SPIKE | {"profile": [{"rate": 50, "hold": "5m"}]})
    process = start("run", plan, "--out", tmp_path / "run", env=family.env)
    assert wait_until(sends.exists, 120, max_pause=0.5)
    assert len(family.alive()) >= 5  # the command, the emulator, Locust's master and worker, and a sender
    process.send_signal(number)
    finish(process, code)
    family.assert_gone()
    (trial,) = pollerbench_json("resume", tmp_path / "run", expect=3)["trials"]
    assert trial["problems"][0]["code"] == "interrupted"
    assert trial["messages"]["sent"] > 400
    assert trial["messages"]["processed"] > 300 or number == signal.SIGKILL  # the logs died with the emulator


def test_a_short_calibration_in_real_time(tmp_path):
    emulate = ("--emulate", "slots=6", "--emulate", "ramp=150")
    result = pollerbench_json("calibrate", *emulate, "--out", tmp_path / "run")
    values = {key: result["calibration"][key]["value"] for key in ("slots", "polls", "bandwidth", "ramp")}
    assert values == pytest.approx({"slots": 6, "polls": 10, "bandwidth": 2**20, "ramp": 150}, rel=0.05)
    assert result["calibration_confirmed"]
    assert (tmp_path / "run/calibration.toml").exists()
