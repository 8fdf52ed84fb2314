"""`--in-region`, against the emulator and a stand-in for CodeBuild that runs the real buildspec."""

import json
import signal

import pytest

from accounts import SPIKE, write_plan
from codebuild import ACCOUNT, CodeBuild
from command import finish, pollerbench, pollerbench_json, start
from gateway import refusal
from iam import DOCUMENTED, allows
from waiting import wait_until

LONG = SPIKE | {"profile": [{"rate": 20, "hold": "10m"}]}
ACTIONS = {
    "lambda:Invoke": "lambda:InvokeFunction",
    "sqs:SendMessageBatch": "sqs:SendMessage",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:DeleteObjects": "s3:DeleteObject",
}


@pytest.fixture
def aws(account, tmp_path):
    """Each test must leave the account empty, having made only calls that the policies allow."""
    with CodeBuild(account.port, tmp_path / "host") as aws:
        yield aws
    assert (account.contents(), aws.buckets) == ([], {})
    assert not (tmp_path / "run/runner.json").exists()
    role = aws.properties.get("AWS::IAM::Role", {"Policies": [{"PolicyDocument": None}]})["Policies"][0]
    for who, policy in {"user": DOCUMENTED, "build": role["PolicyDocument"]}.items():
        needed = {ACTIONS.get(call, call) for call in aws.made[who]} - {"sts:GetCallerIdentity"}  # needs no grant
        assert [action for action in needed if not allows(policy, action)] == [], who


def in_region(tmp_path, trial):
    return "run", write_plan(tmp_path, trial), "--aws", "--in-region", "--yes", "--out", tmp_path / "run", "--json"


def sending(aws, tmp_path):
    """The client, once the bucket shows that the runner's mapping is enabled, and messages flow."""
    client = start(*in_region(tmp_path, LONG), env=aws.env)

    def loading():
        records = [objects.get("run/run.json") for objects in aws.buckets.values()]
        calls = aws.calls[::-1]
        enabled = "lambda:UpdateEventSourceMapping"
        flowing = enabled in calls and calls[: calls.index(enabled)].count("sqs:SendMessageBatch") > 10
        return flowing and any(record and json.loads(record)["trials"][0]["phase"] == "load" for record in records)

    assert wait_until(lambda: loading() or client.poll() is not None, 200)
    assert client.poll() is None, client.communicate()
    return client


def kill(client):
    client.kill()
    client.communicate()


def test_it_gives_the_direct_runs_verdict(account, aws, tmp_path):
    (tmp_path / "day.csv").write_text("seconds,rate\n0,40\n1,60\n2,50\n")
    (tmp_path / "orders.txt").write_text("PRIVATE-1\nPRIVATE-2 caf\u00e9\n", encoding="utf-8")
    trial = SPIKE | {"profile": "day.csv", "payloads": "orders.txt"}
    del trial["size"]
    plan, before = write_plan(tmp_path, trial), tmp_path / "direct"
    direct = pollerbench_json("run", plan, "--aws", "--yes", "--out", before, env=account.env)
    done = pollerbench(*in_region(tmp_path, trial), "--baseline", before, env=aws.env, expect=None)
    result = json.loads(done.stdout)
    assert result["comparison"]["changes"], done.stderr
    (ours,), (theirs,) = result["trials"], direct["trials"]
    for key in ("valid", "slo_met", "settings", "messages"):
        assert ours[key] == theirs[key], key
    assert ours["work"]["size_bytes"] == {"p50": 19, "p99": 25, "max": 25}
    assert not any(b"PRIVATE-" in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert (result["evidence"], ours["slo_met"]) == ("emulated", True)
    assert (done.stderr.count("Mbit/s at the peak"), done.stderr.count("burst: finished")) == (1, 1)
    assert "sqs:SendMessageBatch" in aws.made["build"] - aws.made["user"]
    assert aws.boundaries == {f"arn:aws:iam::{ACCOUNT}:policy/pollerbench-{result['run_id']}-runner"}
    assert "boundary" not in (tmp_path / "run/plan.toml").read_text()
    assert "--in-region" in json.loads((tmp_path / "run/run.json").read_text())["command"]
    assert (tmp_path / "run/runner.log").stat().st_size and (tmp_path / "run/report.html").exists()


def test_ctrl_c_stops_it_and_keeps_what_was_measured(account, aws, tmp_path):
    client = sending(aws, tmp_path)
    client.send_signal(signal.SIGINT)
    (trial,) = json.loads(finish(client, expect=130).stdout)["trials"]
    assert (account.mappings(), aws.build.status) == ([], "SUCCEEDED")
    assert "interrupted" in [problem["code"] for problem in trial["problems"]]
    assert (tmp_path / "run/trials/t01/sends.parquet").exists()
    pollerbench("resume", tmp_path / "run", env=aws.env, expect=3)  # as after a direct run, logs may have been late


def test_a_killed_client_leaves_the_run_going_and_resume_fetches_it(account, aws, tmp_path):
    client = start(*in_region(tmp_path, SPIKE), env=aws.env)
    assert wait_until(lambda: aws.build, 120)
    kill(client)
    assert wait_until(lambda: aws.build.status != "IN_PROGRESS", 200)
    assert account.mappings() == []
    assert "still on its runner" in pollerbench("report", tmp_path / "run", expect=2).stderr
    aws.meddle = lambda call: call.startswith("codebuild") and refusal(call, 400, "ExpiredTokenException", "Expired")
    assert "runner may still be at work" in pollerbench("resume", tmp_path / "run", env=aws.env, expect=5).stderr
    aws.meddle = lambda call: None
    assert "`pollerbench resume`" in pollerbench("cleanup", env=aws.env).stdout
    (trial,) = pollerbench_json("resume", tmp_path / "run", env=aws.env)["trials"]
    assert (trial["slo_met"], trial["messages"]["processed"]) == (True, 150)


def test_cleanup_ends_a_live_build_and_its_trial(account, aws, tmp_path):
    kill(sending(aws, tmp_path))
    run_id = json.loads((tmp_path / "run/run.json").read_text())["run_id"]
    swept = pollerbench_json("cleanup", "--run", run_id, env=aws.env)
    assert [stack["action"] for stack in swept["stacks"]] == ["removed", "removed"]
    assert (account.contents(), aws.build.status) == ([], "STOPPED")
    assert "removed before its results" in pollerbench("resume", tmp_path / "run", env=aws.env, expect=4).stderr


def test_a_build_that_times_out_without_warning_is_finished_by_the_client(aws, tmp_path):
    client = sending(aws, tmp_path)
    aws.build.end("TIMED_OUT")
    done = finish(client, expect=4)
    assert "The runner's build timed out" in done.stderr
    assert (tmp_path / "run/trials/t01/invocations.parquet").exists()


def test_the_host_stops_the_run_ahead_of_the_timeout(aws, tmp_path):
    aws.seconds_left = 600 + 8
    done = pollerbench(*in_region(tmp_path, LONG), env=aws.env, expect=4)
    assert "stopped 10 minutes before the build's timeout" in done.stderr
    assert aws.build.status == "SUCCEEDED"
    assert "lambda:DeleteEventSourceMapping" not in aws.made["user"]
    pollerbench("resume", tmp_path / "run", env=aws.env, expect=3)


def test_a_build_that_is_granted_less_time_than_was_asked_starts_no_trial(aws, tmp_path):
    aws.max_minutes, aws.seconds_left = 45, 600 + 15  # the latter only ends a run that wrongly starts
    hour = SPIKE | {"profile": [{"rate": 20, "hold": "1h"}]}
    said = pollerbench(*in_region(tmp_path, hour), env=aws.env, expect=4).stderr
    assert "cloudformation:CreateStack" not in aws.made["build"]
    assert f"granted the build 45 minutes, but the run may need {aws.build.project['TimeoutInMinutes']}" in said


def test_a_failed_install_is_quoted_after_a_smaller_machine_was_taken(aws, tmp_path):
    aws.machines, aws.build_env = ("SMALL",), {"PIP_ERROR": "ERROR: No matching distribution found for polars"}
    done = pollerbench(*in_region(tmp_path, SPIKE | {"profile": [{"rate": 4000, "hold": "3s"}]}), env=aws.env, expect=4)
    assert "allows no Linux/Medium build now, so the run uses Linux/Small" in done.stderr
    assert "build failed (INSTALL)" in done.stderr
    assert "No matching distribution found for polars" in done.stderr


def test_a_quota_of_no_builds_names_the_quota(aws, tmp_path):
    aws.machines = ()
    said = pollerbench(*in_region(tmp_path, SPIKE), env=aws.env, expect=4).stderr
    assert "Concurrently running builds for Linux/Small environment" in said


def test_a_refused_stack_leaves_nothing_to_resume(aws, tmp_path):
    aws.meddle = lambda call: call.endswith("CreateStack") and refusal(call, 403, "AccessDenied", "Not allowed")
    said = pollerbench(*in_region(tmp_path, SPIKE), env=aws.env, expect=4).stderr
    assert ("denied CreateStack" in said, "pollerbench resume" in said) == (True, False)


def test_ctrl_c_before_the_host_is_up_stops_the_build(aws, tmp_path):
    aws.provisioned.clear()
    client = start(*in_region(tmp_path, SPIKE), env=aws.env)
    assert wait_until(lambda: aws.build, 120)
    client.send_signal(signal.SIGINT)
    finish(client, expect=130)
    assert (aws.build.status, aws.made["build"]) == ("STOPPED", set())
