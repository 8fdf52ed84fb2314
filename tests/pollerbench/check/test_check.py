"""`check` on a plan alone, with a run's measurements, and as a pull request's gate."""

import json
import os
import shlex
import subprocess
from dataclasses import replace

import pytest
import yaml
from junitparser import JUnitXml

from analysis.gate.judgement import Gate
from analysis.sizing.deployment import Deployment
from analysis.sizing.scenario import Scenario
from analysis.sizing.trials import TriedDeployment
from command import COMMAND, ROOT, pollerbench, pollerbench_json
from consumers import consumer_of, spike
from experiment.errors import InputError
from experiment.plan.slo import Slo
from samples import capacity, made_up, program, saved

WORKFLOW = ROOT / "examples" / "github-pull-request.yml"
SLOW = """
[[trial]]
size = "3KB"
duration = "4s"
slo = "p99 < 9s"
min_pollers = 25
max_pollers = 60
baseline = 20
profile = [{ rate = 250, hold = "1m" }]
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def template(minimum, maximum):
    properties = {"ProvisionedPollerConfig": {"MinimumPollers": minimum, "MaximumPollers": maximum}}
    return {"Resources": {"Orders": {"Type": "AWS::Lambda::EventSourceMapping", "Properties": properties}}}


def test_the_plans_own_setting_is_judged_as_size_judges_it(check, plan):
    assert check()["meets_slo"]
    edit(plan, "min_pollers = 25", "min_pollers = 5")
    answer, sizing = check(), pollerbench_json("size", plan)
    assert (answer["meets_slo"], answer["age_s"]) == (False, sizing["current"]["age_random_s"])
    assert answer["nearest"]["setting"]["min_pollers"] == sizing["recommended"]["min_pollers"]
    assert "misses p99 < 5s by " in answer["headline"]


def test_only_a_stated_cap_limits_the_nearest_setting(check, plan):
    edit(plan, "max_pollers = 60", "max_pollers = 25")
    assert check()["nearest"]["setting"]["max_pollers"] > 25
    plan.write_text(plan.read_text() + "[size]\ncap = 250\n")
    assert check()["nearest"] is None
    assert any("above the plan's cap of 250" in note for note in check(template(5, 60))["notes"])


@pytest.mark.parametrize(
    ("properties", "options", "nearest"),
    [
        ({"ProvisionedPollerConfig": {"MinimumPollers": 25, "MaximumPollers": 60}}, [], {"max_pollers": 40}),
        ({"ProvisionedPollerConfig": {"MinimumPollers": 50, "MaximumPollers": 60}}, [], {"min_pollers": 40}),
        ({"ScalingConfig": {"MaximumConcurrency": 401}}, [], {"max_concurrency": 400}),
        ({}, [], {"max_concurrency": 400}),
        ({}, ["--reserved-concurrency", "400"], None),
        ({"ScalingConfig": {"MaximumConcurrency": 400}}, [], None),
    ],
)
def test_a_setting_that_can_exceed_the_database_fails(check, plan, properties, options, nearest):
    edit(plan, "< 5s", "< 30s")
    plan.write_text(plan.read_text() + "[size]\ndb_connections = 500\n")
    resource = {"Type": "AWS::Lambda::EventSourceMapping", "Properties": properties}
    answer = check({"Resources": {"Orders": resource}}, *options)
    assert (answer["meets_slo"], answer["cause"]) == (True, nearest and "cap")
    if nearest:
        assert answer["nearest"]["setting"].items() >= nearest.items()
        assert "above the plan's cap of 400" in answer["advice"][0]


def test_fifo_batching_that_aws_refuses_is_no_pass(check, plan):
    plan.write_text(plan.read_text() + "groups = 1000\n")
    properties = {"BatchSize": 100, "MaximumBatchingWindowInSeconds": 1}
    with pytest.raises(InputError, match="Orders would not deploy, as a FIFO queue"):
        check({"Resources": {"Orders": {"Type": "AWS::Lambda::EventSourceMapping", "Properties": properties}}})


def test_scaling_into_a_reservation_is_a_miss(check):
    answer = check(template(25, 60), "--reserved-concurrency", "83")
    assert (answer["cause"], answer["meets_slo"]) == ("throttles", False)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ('slo = "p99 < 5s"', "", [], "no SLO to check"),
        ("min_pollers = 25", "min_pollers = [5, 25]", [], "several settings; choose one with --trial"),
        ("", "", ["--resource", "Orders"], "no effect without --against"),
    ],
)
def test_a_plan_that_asks_no_one_scenario_is_refused(check, plan, old, new, options, message):
    edit(plan, old, new)
    with pytest.raises(InputError, match=message):
        check(None, *options)


def test_a_capacity_run_outranks_the_documented_limits(check, plan, tmp_path):
    (run,) = saved(tmp_path, made_up(capacity(40, duration="250ms")))
    answer = check(None, "--measured", run)
    assert (answer["evidence"], answer["meets_slo"]) == ("emulated", False)
    edit(plan, "250ms", "200ms")
    with pytest.raises(InputError, match="trial of this workload, and a measurement holds only for its own"):
        check(None, "--measured", run)


def test_a_pass_that_stopped_early_does_not_outrank_a_hot_groups_slow_backlog():
    consumer = consumer_of(duration="2s", groups=500, hot_groups="1=10%")
    scenario, deployment = Scenario(consumer, spike(52, 2400), Slo.parse("p99 < 60s")), Deployment.of(consumer)
    trials = [TriedDeployment(deployment, True, 7, early) for early in (True, False)]
    gates = [Gate(replace(scenario, tried=(trial,)), scenario.slo) for trial in trials]
    assert [gate.verdict(deployment).cause for gate in gates] == ["groups", None]


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    """The folder of a search for SLOW, on an emulator that scales slowly."""
    folder = tmp_path_factory.mktemp("proof")
    (folder / "plan.toml").write_text(SLOW)
    pollerbench("prove", folder / "plan.toml", "--simulate", "--emulate", "ramp=20", "--out", folder / "run")
    return folder / "run"


def test_only_the_misses_count_of_a_search_that_did_not_judge_the_baseline(check, plan, proof, tmp_path):
    plan.write_text(SLOW)
    result = json.loads((proof / "result.json").read_text())
    for trial in result["trials"]:
        del trial["settings"]["baseline"]
    (tmp_path / "result.json").write_text(json.dumps(result))
    missed = template(result["highest_missed"], 60)
    hopeful = [f"--assume={one}" for one in ("scale_lag=0.25s", "disorder=1s", "ramp=400")]
    assert check(missed, *hopeful)["meets_slo"]
    answer = check(missed, *hopeful, "--measured", tmp_path / "result.json")
    assert not answer["meets_slo"]
    assert "passes do not count" in " ".join(answer["notes"])


def test_what_prove_found_passes_and_what_it_saw_miss_fails(check, plan, proof, tmp_path):
    plan.write_text(SLOW)
    result = json.loads((proof / "result.json").read_text())
    found, missed = result["recommended"]["min_pollers"], result["highest_missed"]
    prompt = ["--assume", "scale_lag=0.25s", "--assume", "disorder=1s"]  # as the emulator is
    assert check(template(missed, 60), *prompt)["meets_slo"], "the documented ramp is five times as fast"
    answers = [check(template(minimum, 60), "--measured", proof) for minimum in (found, missed)]
    assert [(answer["evidence"], answer["meets_slo"]) for answer in answers] == [
        ("emulated", True),
        ("emulated", False),
    ]

    documented, fitted = (pollerbench_json("size", plan, *options) for options in (prompt, ["--measured", proof]))
    assert documented["recommended"]["min_pollers"] <= missed < fitted["recommended"]["min_pollers"]
    assert fitted["basis"].startswith("emulated: the simulation was fitted")
    assert f"the run that you gave found MinimumPollers {found}" in " ".join(fitted["conditions"])

    edit(plan, '"1m"', '"90s"')  # other traffic leaves only the fitted model
    assert not check(template(missed - 1, 60), "--measured", proof)["meets_slo"]

    def age_s(*options, **fitted):
        result["search"]["fitted"] = fitted
        (tmp_path / "result.json").write_text(json.dumps(result))
        return check(template(5, 60), "--measured", tmp_path / "result.json", *options)["age_s"]

    # The cautious age takes the worse end of each interval, unless that behaviour is assumed.
    unsure = {"ramp": 80, "lag_s": 2, "intervals": {"ramp": [60, 100], "lag_s": [0, 4]}}
    assert age_s(**unsure) == age_s(ramp=60, lag_s=4) > age_s(ramp=80, lag_s=2)
    assert age_s("--assume", "scale_lag=1s", **unsure) == age_s(ramp=60, lag_s=1)

    edit(plan, "3KB", "4KB")
    with pytest.raises(InputError, match="another workload, and a measurement holds only for its own"):
        check(None, "--measured", proof)


def test_several_values_after_one_parameter_are_refused_without_being_shown(plan):
    arguments = ["check", plan, "--against", plan, "--parameter", "A=1", "Pw=hunter2", "--verbose"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert (done.returncode, "each NAME=VALUE needs a --parameter of its own" in done.stderr) == (2, True)
    assert "hunter2" not in done.stdout + done.stderr


def test_an_unresolved_value_exits_2(plan, tmp_path):
    (tmp_path / "template.yaml").write_text(yaml.dump(template({"Fn::ImportValue": "minimum"}, 60)))
    assert "Fn::ImportValue" in pollerbench("check", plan, "--against", tmp_path / "template.yaml", expect=2).stderr


def test_the_workflow_passes_actionlint():
    done = subprocess.run([program("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflow_fails_a_lowered_minimum_without_credentials(plan, tmp_path):
    workflow = yaml.safe_load(WORKFLOW.read_text())
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["check"]["steps"]}
    script = f'pollerbench() {{ {shlex.join(COMMAND)} "$@"; }}\n{steps["Check out the base"]}\n{steps["Check"]}'
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "GIT_"))}
    environment |= workflow["env"] | {"GITHUB_STEP_SUMMARY": "summary", "AWS_EC2_METADATA_DISABLED": "true"}
    environment |= {"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"], "RUNNER_TEMP": str(tmp_path / "runner")}
    (tmp_path / "plans").mkdir()
    plan.rename(tmp_path / "plans/orders.toml")
    commit = (
        "git init -q && git add template.yaml && git -c user.name=test -c user.email=a@example.com commit -qm change"
    )
    for minimum, code, said in ((25, 0, ["PASS"]), (5, 1, ["set MinimumPollers to", "MinimumPollers from 25 to 5"])):
        (tmp_path / "template.yaml").write_text(yaml.dump(template(minimum, 60)))
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", f"{commit}\n{script}"], cwd=tmp_path, env=environment)
        summary = (tmp_path / "summary").read_text()
        assert (done.returncode, [words for words in said if words in summary]) == (code, said)
        assert JUnitXml.fromfile(str(tmp_path / "pollerbench-junit.xml")).failures == code
