"""`prove`, on slow functions, which need many pollers for few messages."""

import json
import threading
from xml.etree import ElementTree

import pytest

from accounts import write_plan
from analysis.run.findings import analyse
from analysis.search.space import Space
from benchmarks.runs import simulate_search
from benchmarks.search import whole_trial_passes
from command import pollerbench, pollerbench_json
from emulator.settings import Settings
from experiment.errors import AwsError, Exit
from experiment.store.folder import RunFolder
from pollerbench.cli.ending import conclude
from pollerbench.cloud.simulated import SimulatedAccount

# A poller delivers 1 a second by the formula, so the peak needs 14. Default mode takes half a minute to get there.
SLOW = {"size": "1KB", "duration": "9s..11s", "batch": "1", "peak": "14", "hold": "5m", "slo": "p99 < 15s"}
BRIEF = SLOW | {"hold": "40s"}


def words(options):
    return [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]


def test_it_finds_the_minimum_of_an_emulator_that_the_model_has_wrong(tmp_path):
    run, hidden = tmp_path / "run", ["--emulate", "slots=8", "--emulate", "ramp=40"]
    result = pollerbench_json("prove", *words(SLOW), "--baseline", "0.5", "--simulate", *hidden, "--out", run)
    best, trials = result["recommended"]["min_pollers"], result["trials"]
    assert result["recommended"] == {
        "mode": "provisioned",
        "min_pollers": best,
        "max_pollers": 200,
        "max_concurrency": None,
        "batch": 1,
        "batch_window_s": 0,
    }
    folder = RunFolder.open(run)
    space, emulator = Space.of_run(folder.plan, folder.record.search), Settings(slots=8, ramp=40, seed=1)
    assert [whole_trial_passes(space.trial_at(best + more), emulator, "t01", 0) for more in (-2, 1)] == [False, True]
    assert f"MinimumPollers {best - 1} passed too narrowly to rely on" in (run / "summary.md").read_text()
    assert result["search"]["fitted"]["eps_per_poller"] == pytest.approx(0.8, rel=0.15)
    assert result["search"]["fitted"]["ramp"] == pytest.approx(40, rel=0.25)
    assert [trial["slo_met"] for trial in trials if trial["name"] == "default mode"] == [False]
    assert all(trial["shortened"]["sent_s"] < 60 for trial in trials if not trial["slo_met"])

    first, second, *_ = (record for record in folder.record.trials if record.asked["MinimumPollers"] == best)
    for apart in (second.sending_at - first.sending_at, second.sending_at - second.enabled_at):
        assert 14 <= apart % 60 <= 46

    top, rest = (run / "summary.md").read_text().split("### The trials")
    for fact in (
        "Messages: 1 KB.",
        f"**Setting:** MinimumPollers {best} and MaximumPollers 200",
        "a month with SQS and Lambda",
        f"and MinimumPollers {result['highest_missed']} does not",
        "of the formula",
    ):
        assert fact in top
    assert f'"MinimumPollers": {best}' in top.replace('":', '": ').replace("  ", " ")
    assert " of 310 s" in rest
    assert all(
        part in (run / "report.html").read_text()
        for part in ("Age against MinimumPollers", "simulated, from these trials")
    )
    assert ElementTree.parse(run / "junit.xml").getroot().attrib["failures"] == "0"

    (run / "result.json").unlink()
    assert pollerbench_json("resume", run) == result


def test_when_nothing_passes_it_says_what_bound_it(tmp_path):
    profile = [{"rate": 14, "hold": "5m"}]
    trial = {key: SLOW[key] for key in ("size", "duration", "slo")} | {"batch": 1, "max_pollers": 4, "profile": profile}
    result = pollerbench_json("prove", write_plan(tmp_path, trial), "--simulate", "--out", tmp_path / "run", expect=1)
    assert (result["recommended"], result["highest_missed"]) == (None, 4)
    assert "because MaximumPollers is 4, and the peak needs about 1" in result["headline"]
    assert "--max-pollers" in result["next_step"]
    assert [trial["settings"].get("max_concurrency") for trial in result["trials"]] == [None, 40]


@pytest.mark.parametrize("assumed", ["slots=2", "ramp=20", "scale_every=60s"])
def test_the_first_trial_is_the_models_answer_under_what_was_assumed(tmp_path, assumed):
    def first_minimum(*more):
        ((name,),) = pollerbench_json("prove", *words(options), *more, "--simulate", "--dry-run", cwd=tmp_path)["waves"]
        return int(name.removeprefix("minimum "))

    options = SLOW | {"duration": "500ms", "baseline": "10", "peak": "400", "hold": "3m", "slo": "p99 < 5s"}
    likely = [word for key in (assumed, "scale_lag=250ms", "disorder=1s") for word in ("--assume", key)]
    sized = pollerbench_json("size", *words(options), *likely)["recommended"]["min_pollers"]
    first = first_minimum("--assume", assumed)
    assert first_minimum() < first == pytest.approx(sized, rel=0.1)


def test_full_confirms_on_the_whole_profile(tmp_path):
    easy = SLOW | {"peak": "1", "slo": "p99 < 30s"}
    result = analyse(simulate_search(easy, [], tmp_path / "run", full=True)).result
    assert result.recommended.mode == "default"
    assert [(trial.shortened is None, trial.messages.sent < 300) for trial in result.trials] == [
        (False, True),
        (True, False),
    ]


def test_one_budget_holds_even_while_no_log_comes_and_every_message_comes_twice(tmp_path):
    options = SLOW | {"peak": "1", "hold": "10h", "memory": "10GB", "max_pollers": "3", "slo": "p99 < 30s"}
    simulation = SimulatedAccount(Settings(duplicate_rate=1))
    read = simulation.cloud.read_invocations

    def only_afterwards(resources, since):
        if simulation.cloud.mapping_state(resources):
            raise AwsError("Rate exceeded")
        return read(resources, since)

    simulation.cloud.read_invocations = only_afterwards
    folder = simulate_search(options, [], tmp_path / "run", max_cost="0.5", simulation=simulation)
    result = analyse(folder).result
    assert 0.3 < result.cost_usd.total <= 0.5
    assert (result.search.ending, result.recommended, result.exit) == ("budget", None, Exit.INVALID)
    assert result.search.lowest_passed == "default"
    assert "--max-cost" in result.next_step


def test_a_stop_keeps_the_finished_trials_and_gives_the_bracket(tmp_path):
    simulation, stop = SimulatedAccount(Settings()), threading.Event()
    read = simulation.cloud.read_invocations

    def stop_in_the_third(resources, since):
        if "t03" in resources.function:
            stop.set()
        return read(resources, since)

    simulation.cloud.read_invocations = stop_in_the_third
    folder = RunFolder.open(simulate_search(SLOW, [], tmp_path / "run", simulation=simulation, stop=stop).path)
    result = analyse(folder).result
    assert [trial.valid for trial in result.trials] == [True, True, False]
    assert folder.record.trials[2].sending.sent < 150
    assert not folder.record.may_be_billing
    assert (result.search.ending, result.recommended) == ("cut_off", None)
    assert result.highest_missed is not None
    assert "cut off" in result.headline


def test_a_failed_deployment_is_made_up_for(tmp_path):
    simulation = SimulatedAccount(Settings())
    wait = simulation.cloud.wait_for_stack

    def fail_once(name, stop):
        if name.endswith("t01"):
            raise AwsError("It was rolled back.")
        return wait(name, stop)

    simulation.cloud.wait_for_stack = fail_once
    folder = simulate_search(BRIEF | {"peak": "1"}, [], tmp_path / "run", simulation=simulation)
    result, code = conclude(
        folder, {"It was rolled back.": Exit.AWS_FAILED}, interrupted=False, profile=None, as_json=False, explain=False
    )
    assert ([trial.slo_met for trial in result.trials], code) == ([None, True, True], Exit.PASSED)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({key: value for key, value in SLOW.items() if key != "slo"}, "no SLO to prove"),
        (SLOW | {"max_cost": "0.01"}, "Even one shortened trial"),
        (SLOW | {"baseline": "runs/none"}, "nor is it the path of an earlier run"),
    ],
)
def test_what_cannot_be_searched_is_refused(tmp_path, options, complaint):
    assert complaint in pollerbench("prove", *words(options), "--simulate", cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / "runs").exists()


def test_a_search_in_real_time_stops_a_miss_early(tmp_path):
    """Default mode starts with 5 of the 60 slots that this needs, and gains 5 a second."""
    trial = {"size": "1KB", "duration": "1s", "batch": 1, "max_pollers": 8, "slo": "p90 < 4s"}
    plan = write_plan(tmp_path, trial | {"profile": [{"rate": 60, "hold": "8s"}, {"rate": 1, "hold": "12s"}]})
    done = pollerbench("prove", plan, "--out", tmp_path / "run", "--json", timeout=600)
    result = json.loads(done.stdout)
    assert (result["recommended"]["min_pollers"], result["highest_missed"]) == (2, "default")
    (missed,) = (trial for trial in result["trials"] if trial["slo_met"] is False)
    assert missed["shortened"]["sent_s"] < 20
    assert missed["messages"]["processed"] == missed["messages"]["sent"]


def test_a_poller_is_measured_behind_a_backlog_and_not_where_groups_set_the_pace(tmp_path):
    brief = {"size": "1KB", "duration": "1s", "batch": "1", "peak": "20", "hold": "20s", "slo": "p99 < 5s"}
    behind = analyse(simulate_search(brief | {"backlog": "500", "max_pollers": "3"}, [], tmp_path / "backlog")).result
    assert behind.search.fitted.eps_per_poller == pytest.approx(10 / 1.02, rel=0.1)
    grouped = analyse(simulate_search(brief | {"groups": "10"}, [], tmp_path / "groups")).result
    assert (grouped.search.fitted.eps_per_poller, grouped.exit) == (None, Exit.MISSED)
    assert "each group one batch at a time" in grouped.headline


def test_a_backlog_of_a_few_seconds_gives_no_wrong_figure_for_a_poller(tmp_path):
    """Slow batches at the baseline can leave more pollers than the minimum, which a fit takes for faster ones."""
    workload = {"size": "p50=3KB,p99=40KB", "duration": "p50=180ms,p99=1.4s", "init": "1.8s", "max_pollers": "16"}
    traffic = {"baseline": "50", "peak": "800", "hold": "1m", "slo": "p99 < 3s"}
    fitted = analyse(simulate_search(workload | traffic, [], tmp_path / "run")).result.search.fitted
    assert fitted.eps_per_poller in (None, pytest.approx(100, rel=0.15))
