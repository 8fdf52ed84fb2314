"""`pollerbench calibrate`, and what the other commands make of its file."""

import json
import shutil
import threading
import tomllib

import pytest

from analysis.calibration.trials import TEST
from analysis.run.findings import analyse
from benchmarks.calibration import calibrated, emulator_of, misfit
from benchmarks.runs import simulate_calibration
from command import pollerbench, pollerbench_json
from experiment.calibration import KEYS, read_calibration
from pollerbench.cloud.simulated.cloud import SimulatedCloud

TRUTH = {
    "slots": ("4", 4),
    "polls": ("16", 16),
    "bandwidth": ("600KB", 600 * 1024),
    "fill": ("8", 8),
    "overhead": ("60ms", 0.06),
    "cold_start": ("400ms", 0.4),
    "idle_poll": ("12s", 12),
    "disorder": ("3s", 3),
    "ramp": ("70", 70),
    "default_ramp": ("200", 200),
    "scale_down": ("40", 40),
    "scale_every": ("4s", 4),
    "scale_lag": ("6s", 6),
}
WORKLOAD = (
    "--size",
    "2KB",
    "--duration",
    "1.1s",
    "--batch",
    10,
    "--batch-window",
    "0s",
    "--peak",
    300,
    "--hold",
    "30s",
)
SLO = ("--slo", "p99 < 9s")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("calibrate") / "run"
    emulate = [word for key, (text, _) in TRUTH.items() for word in ("--emulate", f"{key}={text}")]
    done = pollerbench("calibrate", "--simulate", "--out", path, *emulate)
    assert done.stdout.startswith("Emulated, not measured on AWS:")
    assert f"Calibration: {path / 'calibration.toml'}" in done.stderr
    return path


def test_it_measures_every_behaviour(run):
    result = json.loads((run / "result.json").read_text())
    assert result["calibration"].keys() == KEYS.keys()
    for key, (_, truth) in TRUTH.items():
        figure = result["calibration"][key]
        assert figure["low"] <= truth <= figure["high"], key
        assert figure["value"] == pytest.approx(truth, rel=0.05, abs=1 if key == "scale_lag" else 0), key
    assert result["prediction_error"] < 0.15
    assert (result["calibration_confirmed"], result["verdict"]) == (True, "neither")


def test_its_file_is_small_and_does_not_name_the_account(run):
    text, record = (run / "calibration.toml").read_text(), json.loads((run / "run.json").read_text())
    assert tomllib.loads(text).keys() == {
        *("format", "evidence", "region", "date", "prediction_error", "confirmed", "behaviours")
    }
    assert record["account"] not in text
    assert len(text) < 2000
    assert read_calibration(run / "calibration.toml").evidence == "emulated"


def test_its_page_charts_each_figure_and_calls_none_of_them_awss(run):
    page = (run / "report.html").read_text()
    charts = page.partition('<div class="charts">')[2].partition("</div>")[0]
    assert charts.count("<figure") == len(KEYS)  # the climb shows two figures, and the test spike has a chart too
    assert ">Emulated</th>" in page
    assert ">Measured</th>" not in page


def test_another_workload_is_sized_from_it_and_passes_on_that_emulator(run, tmp_path):
    file, plan = shutil.copy(run / "calibration.toml", tmp_path), tmp_path / "plan.toml"
    sizing = pollerbench_json("size", *WORKLOAD, *SLO, "--measured", file, "--plan", plan)
    assert sizing["evidence"] == "emulated"
    assert sizing["eps_per_poller"] == pytest.approx(4 * 8 / 1.16, rel=0.01)
    assert tomllib.loads(plan.read_text())["size"]["measured"] == "calibration.toml"
    assert pollerbench_json("check", plan)["evidence"] == "emulated"
    (trial,) = pollerbench_json("run", plan, "--simulate", "--emulate", file, cwd=tmp_path)["trials"]
    assert trial["slo_met"]
    assert trial["slo_age_s"] == pytest.approx(sizing["recommended"]["age_s"], rel=0.25)


def test_compare_follows_each_behaviour(run, tmp_path):
    later = json.loads((run / "result.json").read_text())
    later["calibration"] |= {"ramp": {"value": 35, "low": 34, "high": 36}, "scale_every": None, "cold_start": None}
    later["calibration_bounds"] = {"scale_every": {"low": 45}}
    (tmp_path / "later.json").write_text(json.dumps(later))
    found = pollerbench_json("compare", run, tmp_path / "later.json", "--html", tmp_path / "trend.html", expect=1)
    outcomes = {change["measure"]: change["outcome"] for change in found["changes"]}
    assert outcomes == dict.fromkeys(KEYS.keys() - {"cold_start"}, "unchanged") | {
        "ramp": "regression",
        "scale_every": "regression",
    }
    assert "(scale_every) went from 4 s to 45 s" in found["headline"]
    assert any("could not measure cold_start" in note for note in found["notes"])


@pytest.mark.parametrize(("slots", "expect"), [(9, 1), (40, 0)])
def test_compare_counts_a_small_exact_fall_and_takes_a_faster_poller_for_a_gain(run, tmp_path, slots, expect):
    for name, count, verdict in (("before", 10, "formula"), ("after", slots, "formula" if expect else "neither")):
        result = json.loads((run / "result.json").read_text()) | {"verdict": verdict}
        result["calibration"]["slots"] = dict.fromkeys(("value", "low", "high"), count)
        (tmp_path / name).write_text(json.dumps(result))
    found = pollerbench_json("compare", tmp_path / "before", tmp_path / "after", expect=expect)
    assert ("(slots) went from 10 to" in found["headline"]) and found["verdict"]["outcome"] != "regression"


def test_prove_and_the_emulator_take_the_runs_folder(run, tmp_path):
    """The peak needs three documented pollers, and eleven of these."""
    asked = (*WORKLOAD, "--slo", "p99 < 2s", "--measured", run)
    result = pollerbench_json("prove", *asked, "--simulate", "--emulate", run, cwd=tmp_path)
    sized = pollerbench_json("size", *asked)["recommended"]
    assert 10 <= result["trials"][0]["settings"]["min_pollers"] <= sized["min_pollers"]
    assert 10 <= result["recommended"]["min_pollers"] <= sized["min_pollers"]


def test_pollers_that_take_one_message_at_a_time_are_measured_too_and_compared_with_a_baseline(run, tmp_path):
    options = ("--simulate", "--emulate", "fill=1", "--baseline", run)
    result = pollerbench_json("calibrate", *options, cwd=tmp_path, expect=1)
    assert all(trial["valid"] for trial in result["trials"])
    assert (result["calibration"]["fill"]["value"], result["calibration_confirmed"]) == (1, True)
    assert {one["measure"]: one["outcome"] for one in result["comparison"]["changes"]}["fill"] == "regression"


def test_pollers_that_share_one_small_limit_give_no_ramp(tmp_path, monkeypatch):
    pooled = property(lambda mapping: min(1, 3 / max(1, mapping._employed)), lambda *_: None)
    monkeypatch.setattr("emulator.model.mapping.Mapping.strength", pooled, raising=False)
    result = analyse(simulate_calibration([], tmp_path / "run", short=True)).result
    assert "ramp" not in result.calibrated.behaviours
    assert any("the simulation cannot reproduce" in line for line in result.explanation)


def test_the_end_of_the_backlog_is_not_taken_for_a_second_step():
    found = calibrated(emulator_of(201191)).behaviours  # it adds 94 pollers every 60 s
    assert (found["ramp"].value, found["scale_every"].value) == (None, None)
    assert 85 < found["ramp"].low <= 94 and 50 < found["scale_every"].low <= 60


def test_on_aws_it_takes_two_dollars_half_an_hour_and_half_the_account_at_most(tmp_path):
    estimate = pollerbench_json("calibrate", "--simulate", "--dry-run", "--wait", "15m", cwd=tmp_path)
    assert estimate["cost_usd"]["total"] <= 2
    assert estimate["seconds"] <= 30 * 60
    assert estimate["worst_concurrency"] <= 500
    refused = pollerbench("calibrate", "--simulate", "--max-cost", 1, cwd=tmp_path, expect=2).stderr
    assert "Nothing was deployed" in refused
    assert "plan of only" not in refused


def test_the_prediction_is_on_disk_before_its_spike_is_deployed_and_a_misfit_is_unconfirmed(tmp_path, monkeypatch):
    create, on_disk = SimulatedCloud.create_stack, {}

    def watched(cloud, stack, attempt, **options):
        on_disk[attempt.name] = json.loads((tmp_path / "run/run.json").read_text())["calibration"]["predicted"]
        create(cloud, stack, attempt, **options)

    monkeypatch.setattr(SimulatedCloud, "create_stack", watched)
    with misfit(100_024) as (fault, _):
        assert "pooled as for 8 pollers" in fault
        folder = simulate_calibration([], tmp_path / "run", short=True)
    assert on_disk[TEST] == folder.record.calibration.model_dump()["predicted"] != []
    result = analyse(folder).result
    assert result.calibration_confirmed is False
    assert result.calibration["ramp"] is None
    assert any("the simulation cannot reproduce" in line for line in result.explanation)


def test_a_run_that_is_cut_off_keeps_what_it_measured_as_unconfirmed(tmp_path, monkeypatch):
    stop, create = threading.Event(), SimulatedCloud.create_stack

    def interrupted(cloud, stack, attempt, **options):
        create(cloud, stack, attempt, **options)
        if attempt.name == TEST:
            stop.set()

    monkeypatch.setattr(SimulatedCloud, "create_stack", interrupted)
    simulate_calibration([], tmp_path / "run", short=True, stop=stop)
    result = pollerbench_json("resume", tmp_path / "run", expect=3)
    assert (result["prediction_error"], result["calibration"]["slots"]["value"]) == (None, 10)
    calibration = read_calibration(tmp_path / "run/calibration.toml")
    assert "ramp" in calibration.behaviours  # so where a short calibration gives none, its length is not why
    assert (calibration.confirmed, calibration.allowance) == (False, 0.15)
