"""What only a simulation can tell, and what AWS leaves open, through `size` and `check`."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from analysis.sizing.decision import decide
from command import pollerbench
from experiment.errors import InputError
from experiment.plan.plans import read_plan
from pollerbench.cli.main import build_app

pytestmark = pytest.mark.usefixtures("without_working")

APP = build_app()
SPIKE = 'size = "3KB"\nduration = "1s"\nslo = "p99 < 8s"\nprofile = [{ rate = 700, hold = "15s" }]'
ONE_MORE = 'profile = [{ rate = 1, hold = "1s" }]'
COLD = f'size = "1KB"\nduration = "800ms"\ninit = "9s"\nbatch = 1\nbacklog = 359\nslo = "max < 20s"\n{ONE_MORE}'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(arguments):
    done = CliRunner().invoke(APP, shlex.split(arguments), catch_exceptions=False)
    assert done.exit_code in (0, 1), done.output
    return done.stdout


def answer(arguments):
    return json.loads(command(f"{arguments} --json"))


def plan(*lines):
    Path("p.toml").write_text("\n".join(["[[trial]]", *lines]))
    return "p.toml"


def scaling(setting):
    return (f"{key} = {setting[key]}" for key in ("min_pollers", "max_pollers", "max_concurrency") if setting[key])


def simulated(*lines):
    return answer(f"run {plan(*lines)} --simulate --max-share 100% --out run")["trials"][0]


def test_each_answer_shows_a_stepping_scaler_and_the_worked_example_with_what_they_need():
    sizing = answer(f"size {plan(SPIKE)}")
    assert [one["assume"] for one in sizing["what_if"]] == [{"scale_every": 60}, {"slots": 1}]
    assert sizing["example_reading"]["min_pollers"] == sizing["what_if"][1]["needs"]["min_pollers"]
    warnings = " ".join(command("size p.toml").split())
    assert "only once a minute" in warnings
    assert "worked example" in warnings
    for one, assume in zip(sizing["what_if"], ("scale_every=60s", "slots=1"), strict=True):
        as_it_is = answer(f"check {plan(SPIKE, *scaling(sizing['recommended']))} --assume {assume}")
        assert (one["meets_slo"], one["age_s"]) == (False, as_it_is["age_s"])
        assert answer(f"check {plan(SPIKE, *scaling(one['needs']))} --assume {assume}")["meets_slo"]
        assert re.search(rf"you need MinimumPollers {one['needs']['min_pollers']}\b", warnings)


def test_thin_batches_that_are_throttled_are_a_miss(without_side_figures):
    trial = 'size = "3KB"\nduration = "1s"\nslo = "p99 < 10s"\nprofile = [{ rate = 20, hold = "5m" }]'
    checked = answer(f"check {plan(trial, 'min_pollers = 2', 'max_pollers = 50', 'reserved_concurrency = 5')}")
    assert (checked["cause"], checked["age_s"]) == ("throttles", pytest.approx(74, rel=0.15))


def test_a_lower_maximum_passes_by_starting_fewer_environments_cold(without_side_figures):
    checked = answer(f"check {plan(COLD)}")
    nearest = checked["nearest"]["setting"]
    assert (checked["cause"], nearest["min_pollers"]) == ("cold_starts", 2)
    assert nearest["max_pollers"] < 12
    sizing = answer("size p.toml")
    assert (sizing["recommended"]["min_pollers"], sizing["recommended"]["max_pollers"]) == (2, nearest["max_pollers"])
    assert sizing["options"][0]["max_concurrency"] is None, "default mode is diagnosed without a cap"
    assert simulated(COLD, *scaling(nearest))["slo_met"]
    assert answer(f"check {plan(COLD, 'min_pollers = 2', 'max_pollers = 12')} --assume scale_lag=0.25s")["meets_slo"]


@pytest.mark.parametrize("init", ["9s", "9.5s"])
def test_a_backlog_waits_for_its_cold_starts(init):
    text = command(f"size --size 1KB --duration 800ms --init {init} --batch 1 --backlog 359 --explain")
    assert float(
        text.partition("Default mode must scale up: it clears the backlog in ")[2].split()[0]
    ) == pytest.approx(28, abs=2)


def test_a_lone_message_waits_out_a_long_poll():
    lone = plan('size = "1KB"\nduration = "10ms"\nbatch_window = "5s"\nslo = "max < 10s"', ONE_MORE)
    checked, sizing = answer(f"check {lone}"), answer(f"size {lone}")
    assert (checked["cause"], checked["age_s"]) == ("function", pytest.approx(20, abs=1))
    assert (sizing["recommended"], sizing["current"]["meets_slo"]) == (None, False)
    assert sizing["remedies"][0].startswith("Set the batching window to 0")
    assert checked["nearest"]["setting"]["batch_window_s"] == 0


def test_a_cap_with_little_to_spare_is_named_and_not_the_ramp(without_side_figures, without_remedies):
    work = 'size = "1KB"\nduration = "p50=100ms,p99=4s"\nbatch = 1\nmax_concurrency = 40\nslo = "p99 < 8s"'
    tight = plan(work, 'profile = [{ rate = 106, ramp = "30s", hold = "10m" }]')
    checked = answer(f"check {tight}")
    assert checked["cause"] == "ceiling"
    assert "too little to spare" in checked["advice"][0]
    assert answer(f"size {tight}")["problem"] == "ceiling"


def test_a_rare_tail_counts_the_same_in_the_time_for_each_message(without_side_figures, without_remedies):
    steady = 'size = "1KB"\nbatch = 1\ntimeout = "60s"\nslo = "max < 13s"'
    steady += '\nprofile = [{ rate = 400, ramp = "1m", hold = "50m" }]'
    diagnoses = set()
    for work in ('duration = "p50=20ms,p99=400ms"', 'duration = "1ms"\nper_message = "p50=20ms,p99=400ms"'):
        assert answer(f"check {plan(steady, work)}")["cause"] == "function"
        diagnoses.add(answer("size p.toml")["diagnosis"])
    (diagnosis,) = diagnoses
    assert "no wait for a poller, the SLO is missed with a max age of" in diagnosis


def test_the_answer_holds_in_the_hour_that_ends_just_after_the_peak_begins(without_side_figures):
    sizing = answer("size --size 1KB --duration 1s --batch 1 --baseline 5 --peak 300 --hold 20m --slo 'p99 < 15s'")
    written_out = 'size = "1KB"\nduration = "1s"\nbatch = 1\nslo = "p99 < 15s"\nmax_pollers = 200'
    written_out += '\nprofile = [{ rate = 5, hold = "1h" }, { rate = 300, hold = "20m" }]'
    best = sizing["recommended"]["min_pollers"]
    passes = [answer(f"check {plan(written_out, f'min_pollers = {n}')}")["meets_slo"] for n in (best - 3, best + 1)]
    assert passes == [False, True]


def test_a_trial_judges_the_windows_that_reach_into_its_baseline():
    spike = 'size = "1KB"\nduration = "1s"\nslo = "p90 < 2s over 5m"\nprofile = [{ rate = 300, hold = "4m" }]'
    alone = simulated(spike)
    assert (alone["slo_met"], alone["slo_window_start_s"]) == (True, None)
    output = command(f"run {plan(spike, 'baseline = 1')} --simulate --out amid --explain")
    amid = json.loads(Path("amid/result.json").read_text())["trials"][0]
    assert (amid["slo_met"], amid["messages"]["sent"]) == (False, alone["messages"]["sent"])
    assert -300 < amid["slo_window_start_s"] < -290
    assert f"in the baseline, {-amid['slo_window_start_s']} s before the profile" in " ".join(output.split())


def test_a_baseline_whose_batches_wait_for_their_window_misses_however_well_the_peak_fares(
    without_side_figures, without_remedies
):
    asked = "--size 1KB --duration 100ms --batch 50 --batch-window 5s --baseline 2 --peak 1000 --hold 20m"
    sizing = answer(f"size {asked} --slo 'p99 < 3s'")
    assert sizing["recommended"] is None
    assert "no wait for a poller, the SLO is missed" in sizing["diagnosis"]


def test_the_proof_of_a_late_baseline_sends_it_and_misses(without_side_figures, without_remedies):
    asked = "--size 1KB --duration 100ms --batch 50 --batch-window 5s --baseline 0.1 --peak 300 --hold 30s"
    command(f"size {asked} --slo 'p99 < 3s over 5m' --min-pollers 3 --plan late.toml")
    assert not answer("check late.toml")["meets_slo"]
    (trial,) = answer("run late.toml --simulate --max-share 1")["trials"]
    assert (trial["settings"]["baseline"], trial["slo_met"]) == (0.1, False)
    command(f"size {asked} --slo 'p99 < 3s over 13h' --min-pollers 3 --plan long.toml")
    assert read_plan(Path("long.toml")).trials[0].load.duration == 6 * 3600 + 30


def test_a_late_baseline_is_sent_last_where_a_backlog_must_come_first(without_side_figures, without_remedies):
    asked = "--size 1KB --duration 100ms --batch 50 --batch-window 5s --baseline 0.1 --peak 300 --backlog 100"
    asked += " --slo 'p99 < 3s over 5m' --min-pollers 3"
    command(f"size {asked} --hold 30s --plan late.toml")
    (trial,) = answer("run late.toml --simulate --max-share 1")["trials"]
    assert trial["slo_met"] is False
    command(f"size {asked} --hold 2d --plan cut.toml")
    assert read_plan(Path("cut.toml")).trials[0].load.segments[-1] == (300, 0.1, 0.1)


def test_size_and_prove_agree_that_no_poller_mends_a_failure_in_a_thin_baseline(without_side_figures, without_remedies):
    asked = "--size 1KB --duration 200ms --errors 0.1% --baseline 0.02 --peak 300 --hold 1m --slo 'p99 < 10s'"
    asked += " --visibility-timeout 30s"
    assert "no wait for a poller, the SLO is missed" in answer(f"size {asked}")["diagnosis"]
    proved = answer(f"prove {asked} --simulate --max-share 1")
    assert proved["recommended"] is None
    assert len(proved["trials"]) < 3


@pytest.mark.parametrize("ramp", ["0", "0.001"])
def test_a_scaler_that_never_grows_needs_the_whole_peak_as_its_minimum(ramp, without_side_figures):
    spike = '--size 3KB --duration 250ms --baseline 500 --peak 2000 --hold 2m --slo "p99 < 1s"'
    sizing = answer(f"size {spike} --assume ramp={ramp} --assume default_ramp={ramp}")
    assert sizing["recommended"]["min_pollers"] in (20, 21)


def test_few_groups_are_named_as_the_cause():
    trial = 'size = "1KB"\nduration = "30s"\nbatch = 1\nbacklog = 10852\ngroups = 20\nslo = "max < 1h"'
    checked = answer(f"check {plan(trial, ONE_MORE)}")
    assert (checked["cause"], checked["nearest"]) == ("groups", None)
    assert "The queue has 20 groups" in checked["advice"][0]
    assert 1 < checked["age_s"] / (10_852 / 20 * 30) < 1.15  # some groups get more than their share


def test_hot_groups_are_named_as_the_cause_with_the_figures_of_a_simulated_trial(
    without_side_figures, without_remedies
):
    trial = 'size = "3KB"\nduration = "180ms"\ngroups = 2000\nhot_groups = "3=50%"\nslo = "p99 < 8s"'
    trial += '\nprofile = [{ rate = 600, hold = "30s" }]'
    sizing, checked = answer(f"size {plan(trial)}"), answer("check p.toml")
    assert (checked["cause"], sizing["no_ramp"]) == ("groups", None)
    assert "FIFO message groups" in sizing["diagnosis"]
    default, found = sizing["options"][0], simulated(trial)
    assert default["peak_backlog"] == pytest.approx(found["peak_backlog"], rel=0.1)
    assert default["max_wait_s"] == pytest.approx(found["age_s"]["max"], rel=0.1)
    assert default["age_s"] == pytest.approx(found["slo_age_s"], rel=0.1)


def test_less_traffic_needs_no_more_pollers(without_side_figures):
    asked = "size --size 1KB..40KB --duration 3s --baseline 0.1 --hold 20s --slo 'p99 < 5s'"
    minimums = [int(command(f"{asked} --peak {peak}").partition("MinimumPollers ")[2].split()[0]) for peak in (28, 40)]
    assert minimums == sorted(minimums)


def test_an_assumption_reaches_size_and_check_from_an_option_or_the_plan(without_side_figures, with_given_batching):
    setting = ("min_pollers = 5", "max_pollers = 14")
    usual, slow = (answer(f"check {plan(SPIKE, *setting)} {assume}") for assume in ("", "--assume ramp=1"))
    assert usual["age_s"] < slow["age_s"]
    assert "AWS is assumed to behave with ramp=1." in slow["notes"]
    assert answer("size p.toml --assume ramp=1 --plan written.toml")["current"]["age_random_s"] == slow["age_s"]
    assert "--emulate ramp=1" in Path("written.toml").read_text()
    assert "AWS is assumed to behave with ramp=1." in answer("check written.toml")["notes"]

    plan(SPIKE, *setting, "[size]", 'assume = ["ramp=1", "idle_poll=20s"]')
    assert answer("check p.toml")["age_s"] == answer("size p.toml")["current"]["age_random_s"] == slow["age_s"]
    outranked = answer("check p.toml --assume ramp=100")
    assert outranked["age_s"] == usual["age_s"]
    assert "AWS is assumed to behave with ramp=100 and idle_poll=20s." in outranked["notes"]


@pytest.mark.parametrize("name", ["size", "check"])
@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("scale_lagg=5s", "'scale_lagg' is not a setting; did you mean scale_lag"),
        ("seed=3", "'seed' is not a setting"),
        ("slots", "has no value: write KEY=VALUE"),
        ("slots=0", "slots: must be from 1 to 1,000"),
        ("scale_lag=soon", "scale_lag: 'soon' is not"),
    ],
)
def test_a_bad_assumption_is_refused_where_it_stands(name, pair, message):
    with pytest.raises(InputError, match=f"^--assume.*{message}"):
        command(f"{name} {plan(SPIKE)} --assume {pair}")
    table = f'[size]\nassume = ["{pair}"]'
    with pytest.raises(InputError, match=rf"^p.toml: \[size\]: assume.*{message}"):
        command(f"{name} {plan(SPIKE, table)}")


@pytest.mark.parametrize("name", ["size", "check"])
def test_the_same_input_gives_the_same_answer_in_another_process(name, monkeypatch):
    monkeypatch.setattr("analysis.sizing.answer.decide", decide)  # the working must be the same too
    noisy = plan(SPIKE.replace('"1s"', '"p50=500ms,p99=2s"').replace("700", "300"), 'errors = "0.1%"')
    other = pollerbench(name, noisy, "--assume", "disorder=random", "--json", expect=None)
    assert json.loads(other.stdout) == answer(f"{name} {noisy} --assume disorder=random")


def test_an_age_that_never_ends_is_null_in_json_and_a_sentence_elsewhere():
    overwhelmed = plan(
        'size = "1KB"\nduration = "5s"\nbatch = 1\nmax_concurrency = 2\nslo = "p99 < 10s"',
        'profile = [{ rate = 5, hold = "1m" }]\n[size]\nretention = "1m"',
    )
    current = answer(f"size {overwhelmed}")["current"]
    assert current["age_s"] is current["age_random_s"] is None
    checked = answer(f"check {overwhelmed}")
    assert checked["age_s"] is None
    assert "too many messages are never processed" in checked["headline"]
    text = command(f"size {overwhelmed} --cap 40 --html page.html --explain")
    for shown in (text, re.sub(r"(?s)<(script|style).*?</\1>", "", Path("page.html").read_text())):
        assert "never processed" in shown
        assert not {"inf", "endless", "nan"} & set(shown.lower().replace(".", " ").split())
