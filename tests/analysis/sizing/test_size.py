"""`pollerbench size`, through the real command."""

import shlex

import pytest

from analysis.run.findings import analyse
from benchmarks.runs import simulate_run
from command import pollerbench, pollerbench_json, size

SALE = "--size 3KB --duration 250ms --batch 10 --baseline 500 --peak 10000 --hold 20m"
AS_A_FLUID = "--overhead 0 --assume scale_lag=0 --assume disorder=0"
FROM_IDLE = f"--baseline 0 --peak 10000 --hold 5m --batch 10 {AS_A_FLUID} --account-concurrency 10000"


def option(sizing, minimum):
    return next(option for option in sizing["options"] if option["min_pollers"] == minimum)


def test_ramp_backlog_wait_and_floor():
    table = [
        ("1s", None, 199, 990_025, 99.0, 0),
        ("250ms", None, 49, 240_100, 24.0, 0),
        ("250ms", 10, 54, 243_000, 24.3, 67.53),
        ("250ms", 50, 30, 75_000, 7.5, 337.63),
        ("250ms", 100, 0, 0, 0, 675.25),
    ]
    for duration, minimum, *expected in table:
        sizing = size(f"{FROM_IDLE} --size 3KB --duration {duration}")
        found = option(sizing, minimum)
        ramp_s, backlog, wait_s, floor_usd = expected
        assert (found["ramp_s"], found["floor_usd_month"]) == (ramp_s, floor_usd)
        # The table is for a fluid. The simulation moves whole batches, and adds whole pollers.
        assert found["peak_backlog"] == pytest.approx(backlog, rel=0.03, abs=2000)
        assert found["max_wait_s"] == pytest.approx(wait_s, abs=0.5)
        assert found["mode"] == ("provisioned" if minimum else "default")
        assert found["meets_slo"] is None
    assert [option["min_pollers"] for option in sizing["options"]] == [None, *range(2, 201)]
    assert (sizing["evidence"], sizing["eps_per_poller"], sizing["recommended"]["mode"]) == (
        "documented",
        100,
        "default",
    )


def test_large_messages_need_thousands_of_pollers_or_a_pointer():
    sizing = size(f"{FROM_IDLE} --size 256KB --duration 250ms --slo 'p99 < 10s'", expect=1)
    assert (sizing["eps_per_poller"], sizing["pollers_at_peak"]) == (4, 2500)
    assert sizing["recommended"] is None
    assert "pointer" in sizing["remedies"][0]


def test_ten_thousand_saturated_pollers():
    sizing = size(
        "--size 3KB --duration 100ms --baseline 1,000,000 --peak 1000k --hold 1s --account-concurrency 100000"
    )
    cost = option(sizing, 200)["usd_month"]
    assert option(sizing, 200)["max_pollers"] == 10_000
    assert cost["poller_floor"] + cost["pollers_above"] == 67_525
    assert cost["sqs_polling"] == {"low": 85_072, "high": 85_072}


def test_the_choice_is_the_cheapest_that_passes_by_the_cautious_age():
    sizing = size(f"{SALE} --batch-window 0s --slo 'p99 < 10s'")
    chosen, cheaper, no_ramp = (sizing[key]["min_pollers"] for key in ("recommended", "oldest_first", "no_ramp"))
    assert sizing["problem"] == "ramp"
    assert cheaper < chosen < no_ramp == 100
    assert [o["meets_slo"] for o in sizing["options"]] == [(o["min_pollers"] or 0) >= chosen for o in sizing["options"]]
    # 49 pollers: (10,000 - 4,900)^2 / (2 x 166.7) messages wait 7.8 s. With 100, an age is 270 ms and any poll.
    assert 7.8 < option(sizing, 49)["max_wait_s"] < 7.8 + 1.25  # the assumed disorder, and the lag of the scaler
    assert 0.27 <= option(sizing, 100)["age_s"] <= 0.37
    assert sizing["example_reading"]["pollers_at_peak"] == 270  # each delivers 10 messages in 270 ms
    assert sizing["example_reading"]["min_pollers"] is None  # even from 200, scaling up to 270 takes 47 s


def test_the_terminal_gives_the_answer_then_its_confidence_then_the_working(tmp_path):
    page = tmp_path / "size.html"
    text = pollerbench("size", *SALE.split(), "--slo", "p99 < 2m", "--show", "all", "--html", page, "--explain").stdout
    answer, _, working = text.partition("What was sized")
    assert answer.startswith("Leave provisioned mode off")
    assert "Confidence: This simulates AWS's documented limits" in answer
    assert "In its worst minute" in working
    assert "Default mode scales up in time" in working
    assert all(f"The setting as {form}" in answer for form in ("CDK", "CloudFormation", "Terraform", "AWS CLI"))
    assert "Leave provisioned mode off" in page.read_text()


def test_a_cap_with_its_delay():
    database = "--db-connections 500 --headroom 30% --connections-per-invocation 4"
    sizing = size(f"--size 3KB --duration 1s {AS_A_FLUID} --peak 1000 --hold 10m {database}")
    assert sizing["cap"] | {"concurrency": 87, "max_concurrency": 87, "max_pollers": 8} == sizing["cap"]
    assert [option["max_pollers"] for option in sizing["options"]] == [None, *[8] * 7]
    # 130 a second pile up for 600 s, with the 820^2 / (2 x 50) of the ramp; 870 a second clear them.
    assert sizing["cap"]["max_wait_s"] == pytest.approx((130 * 600 + 820**2 / 100) / 870, rel=0.01)
    assert sizing["cap"]["added_wait_s"] == pytest.approx(sizing["cap"]["max_wait_s"] - 950**2 / 100 / 1000, abs=0.5)


def test_a_csv_gives_the_same_answer_as_the_options(tmp_path):
    path = tmp_path / "traffic.csv"
    path.write_text("Zeit;Sum\n" + "".join(f"01.02.2026 09:0{minute};300000,0\n" for minute in range(5)))
    sizing = size(
        f"--traffic {path} --scale 2 --baseline 0 --size 3KB --duration 250ms {AS_A_FLUID} --account-concurrency 10000"
    )
    assert sizing["options"] == size(f"{FROM_IDLE} --size 3KB --duration 250ms")["options"]
    assert "'Sum' read as a count for each 60s" in sizing["traffic"]


def test_a_measurement_holds_for_its_own_workload_and_stays_emulated(tmp_path):
    plan = '[[trial]]\nsize = "3KB"\nduration = "1s"\npollers = [2, 3]'
    result = analyse(simulate_run(plan, ["slots=3"], tmp_path)).result
    (tmp_path / "result.json").write_text(result.model_dump_json())
    arguments = ["size", "--measured", tmp_path, "--size", "3KB", "--peak", "1000", "--hold", "1m", "--duration"]
    sizing = pollerbench_json(*arguments, "1000ms")
    assert sizing["evidence"] == "emulated"
    assert sizing["basis"].startswith("emulated")
    assert sizing["eps_per_poller"] == round(min(trial.eps_per_poller.low for trial in result.trials), 6) < 30
    assert option(sizing, 2)["usd_month"]["likely"] < option(sizing, 30)["usd_month"]["likely"]
    refusal = pollerbench(*arguments, "2s", expect=2).stderr
    assert "It measured: Messages: 3 KB. Function duration: 1 s. Batch size: 10." in refusal


def test_the_plan_passes_when_run_as_printed(short_answer, without_side_figures, tmp_path, monkeypatch):
    workload = "--size 1KB --duration 1s --peak 600 --hold 4s --slo 'max < 4.5s' --account-concurrency 150"
    monkeypatch.chdir(tmp_path)
    sizing = short_answer(f"{workload} --plan 'my plan.toml'")
    assert sizing["recommended"]["mode"] == "provisioned"
    command = shlex.split(sizing["plan"]["run_locally"])
    assert {"--max-share", "account_concurrency=150"} <= set(command)
    (trial,) = pollerbench_json(*command[1:], cwd=tmp_path)["trials"]
    assert (trial["slo_met"], trial["messages"]["processed"]) == (True, 2400)
    assert trial["settings"]["min_pollers"] == sizing["recommended"]["min_pollers"]


@pytest.mark.usefixtures("without_side_figures", "without_remedies")
@pytest.mark.parametrize(("bound", "low", "high"), [("--min-pollers 5", 5, 200), ("--max-pollers 50", 2, 50)])
def test_a_plan_of_todays_setting_names_the_bound_that_was_left_to_aws(bound, low, high, short_answer, tmp_path):
    hopeless = f"--size 1KB --duration 2s --peak 100 --hold 1m --slo 'p99 < 1s' {bound}"
    sizing = short_answer(f"{hopeless} --plan {tmp_path / 'plan.toml'}", expect=1)
    assert sizing["plan"]["notes"][0].startswith(f"It tries MinimumPollers {low} and MaximumPollers {high},")
