"""Tails, mixed sizes, failures, hot groups, backlogs and an SLO's window, through the command."""

import math

import polars as pl
import pytest

from accounts import QUICK, run_trials, write_plan
from experiment.errors import InputError
from experiment.plan.messages import HotGroups, group_of
from experiment.plan.plans import read_plan

BASE = {"size": "1KB", "duration": "100ms", "min_pollers": 10, "profile": [{"rate": 200, "hold": "10s"}]}
SOON = {"timeout": "2s", "visibility_timeout": "3s"}
SPIKED = [{"rate": 100, "hold": "60s"}, {"rate": 600, "hold": "2s"}, {"rate": 100, "hold": "60s"}]
TRIALS = {
    "real": BASE
    | {"size": "p50=3KB,p99=40KB", "duration": "p50=180ms,p99=1.4s", "record_failures": "0.5%", "errors": "2%"}
    | {"batch": 1, "min_pollers": 30, "profile": [{"rate": 200, "hold": "50s"}]},
    "retries": BASE | SOON | {"record_failures": "5%", "visibility_timeout": "10s", "slo": "p90 < 2s"},
    "whole": BASE | SOON | {"record_failures": "5%", "partial_batch": False, "max_receives": 2, "backlog": 1000},
    "fifo": BASE | SOON | {"record_failures": "1%", "groups": 50, "hot_groups": "2=20%", "max_receives": 20},
    "timeouts": BASE | SOON | {"duration": "p50=200ms,p90=1s", "batch": 1, "min_pollers": 30},
    "backlog": BASE | {"backlog": 40_000, "size": "10B", "min_pollers": 40, "max_pollers": 40, "slo": "max < 15s"},
    "hour": BASE | {"min_pollers": 2, "max_pollers": 2, "profile": SPIKED, "slo": "p80 < 2s"},
    "window": BASE | {"min_pollers": 2, "max_pollers": 2, "profile": SPIKED, "slo": "p80 < 2s over 10s"},
    "capacity": QUICK | {"window": "10s", "duration": "p50=50ms,p99=200ms", "record_failures": "5%"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workloads")


@pytest.fixture(scope="module")
def found(folder):
    trials = [trial | {"name": name} for name, trial in TRIALS.items()]
    result = run_trials(folder, *trials, args=["--simulate"], expect=1)
    assert [trial["problems"] for trial in result["trials"]] == [[]] * len(TRIALS)
    return {trial["name"]: trial for trial in result["trials"]}


def invocations(folder, trial):
    return pl.read_parquet(folder / "run/trials" / trial["id"] / "invocations.parquet")


def by_chance(share, draws):
    """A share of independent draws, to within four standard deviations."""
    return pytest.approx(share, abs=4 * math.sqrt(share * (1 - share) / draws))


def assert_as_asked(folder, trial, *, duration_s, size_bytes, record_failures):
    lines, work = invocations(folder, trial), trial["work"]
    for share, seconds in zip((0.5, 0.99), duration_s, strict=True):
        assert ((lines["end"] - lines["start"]) <= seconds).mean() == by_chance(share, lines.height)
    assert [work["size_bytes"][share] for share in ("p50", "p99")] == pytest.approx(size_bytes, rel=0.05)
    assert work["record_failures"] == by_chance(record_failures, lines.height)


def test_durations_sizes_and_failures_are_those_asked(found, folder):
    trial = found["real"]
    assert_as_asked(folder, trial, duration_s=(0.18, 1.4), size_bytes=(3072, 40960), record_failures=0.005)
    assert trial["work"]["errors"] == by_chance(0.02, 10_000)
    assert trial["messages"]["processed"] == trial["messages"]["sent"] == 10_000


def test_failures_are_fresh_in_each_trial_and_follow_from_the_emulators_seed(tmp_path):
    def failed(name):
        (folder := tmp_path / name).mkdir()
        trial = BASE | SOON | {"name": "failing", "record_failures": "5%", "batch": 1, "repeat": 2}
        trials = run_trials(folder, trial | {"profile": [{"rate": 100, "hold": "10s"}]}, args=["--simulate"])["trials"]
        first_tries = (pl.col("failures") > 0) & (pl.col("receives").list.first() == 1)
        return [set(invocations(folder, one).filter(first_tries)["numbers"].list.first()) for one in trials]

    first, second = failed("once")
    assert len(first & second) < len(first) / 4  # chance gives a twentieth
    assert failed("again") == [first, second]


def test_they_are_in_real_time_too_behind_a_backlog(tmp_path):
    workload = {"size": "p50=1KB,p99=8KB", "per_message": "p50=50ms,p99=300ms", "record_failures": "2%"}
    load = {"backlog": 2500, "profile": [{"rate": 100, "hold": "5s"}], "slo": "max < 5m"}
    mapping = {"batch": 1, "min_pollers": 60, "groups": 500, "hot_groups": "20=10%"}
    (trial,) = run_trials(tmp_path, {"name": "real"} | workload | load | mapping | SOON)["trials"]
    assert_as_asked(tmp_path, trial, duration_s=(0.05, 0.3), size_bytes=(1024, 8192), record_failures=0.02)
    assert trial["messages"]["processed"] == trial["messages"]["sent"] == 3000


def test_a_record_counts_when_it_succeeds_and_its_retries_count_in_its_age(found):
    trial = found["retries"]
    assert trial["messages"] | {"processed": 2000, "duplicated": 0, "missing": 0} == trial["messages"]
    assert trial["over_slo"] == 2000 - trial["receive_counts"]["1"]
    assert trial["over_slo"] / 2000 == by_chance(0.05, 2000)
    assert 10 < trial["age_s"]["p99"] < 11
    assert trial["slo_met"]
    # A message that waits for its retry is neither a backlog nor out of order.
    assert trial["peak_backlog"] < 50
    assert trial["disorder_s"]["max"] < 1


def test_without_partial_responses_a_record_fails_its_batch_and_dead_letters_are_not_processed(found, folder):
    trial = found["whole"]
    lines, messages = invocations(folder, trial), trial["messages"]
    failed = lines.filter(pl.col("failures") > 0)
    assert set(failed["error"]) == {"record"}
    assert trial["work"]["failed_deliveries"] == failed["numbers"].list.len().sum() > 2 * lines["failures"].sum()
    twice = failed["numbers"].explode(empty_as_null=False).value_counts().filter(pl.col("count") == 2).height
    assert messages["dead_lettered"] == twice == messages["sent"] - messages["processed"] > 0


def test_a_failure_holds_back_its_fifo_group(found, folder):
    trial = found["fifo"]
    lines = invocations(folder, trial)
    assert trial["work"]["failed_deliveries"] > lines["failures"].sum()
    by_group = {}
    for numbers, returned in lines.select("numbers", "returned").iter_rows():
        for place, number in enumerate(numbers):
            if place not in (returned or ()):
                by_group.setdefault(group_of(number, 50, HotGroups(2, 0.2)), []).append(number)
    assert all(numbers == sorted(set(numbers)) for numbers in by_group.values())
    assert sum(map(len, by_group.values())) == trial["messages"]["processed"] == 2000


def test_an_uncut_tail_times_out_as_declared(found, folder):
    trial = found["timeouts"]
    assert trial["work"]["timeouts"] / invocations(folder, trial).height == by_chance(0.0365, 2000)
    assert trial["messages"]["processed"] == 2000


def test_a_backlog_ages_from_the_start_of_the_profile_and_not_from_its_upload(found):
    """40 pollers take 4,000 a second, and the upload takes 2 s."""
    trial = found["backlog"]
    assert trial["messages"]["sent"] == trial["messages"]["processed"] == 42_000
    assert trial["peak_backlog"] == pytest.approx(40_000, rel=0.02)
    assert trial["slo_age_s"] == pytest.approx(10.3, abs=0.4)
    assert trial["load_error"]["lateness_s"]["max"] < 0.05


def test_an_slo_must_hold_in_its_worst_window(found):
    whole, worst = found["hour"], found["window"]
    assert (whole["slo_met"], whole["slo_window_start_s"]) == (True, None)
    assert worst["slo_met"] is False
    assert 52 <= worst["slo_window_start_s"] <= 62
    assert 2 < worst["load_error"]["slo_age_low_s"] <= worst["slo_age_s"] <= worst["load_error"]["slo_age_high_s"]


def test_a_capacity_trial_counts_failed_records_as_delivered(found):
    trial = found["capacity"]
    assert trial["eps_per_poller"]["value"] == pytest.approx(100, rel=0.03)
    assert trial["messages"]["missing"] == 0 < trial["work"]["failed_deliveries"]


def test_the_reports_state_the_workload(found, folder):
    rows = pl.read_csv(folder / "run/trials.csv").filter(name="fifo").select("record_failures", "hot_groups").rows()
    assert rows == [("1%", "2=20%")]
    summary = (folder / "run/summary.md").read_text()
    for words in ("groups: 50, of which 2 carry 20%", "Failures: 1% of records", "behind a backlog of 40,000"):
        assert words in summary


def test_failures_beyond_those_declared_void_the_trial(tmp_path):
    trials = [BASE | SOON | {"name": key, key: "1%"} for key in ("errors", "record_failures")]
    result = run_trials(tmp_path, *trials, emulate="error_rate=0.02", args=["--simulate"], expect=3)
    assert [trial["problems"][0]["code"] for trial in result["trials"]] == ["function_errors"] * 2


@pytest.mark.parametrize(
    ("trial", "says"),
    [
        (QUICK | {"backlog": 100}, "backlog: a capacity trial chooses its own backlog"),
        (QUICK | {"groups": 50, "hot_groups": "3=50%"}, "hot_groups: a capacity trial would measure those groups"),
        (QUICK | {"groups": 50, "errors": "1%"}, "errors: a failure blocks its FIFO group"),
        (QUICK | {"partial_batch": False, "record_failures": "1%"}, "record_failures: a failure slows a mapping"),
        (QUICK | SOON | {"groups": 50, "duration": "p50=200ms,p90=1s"}, "timeout: a failure blocks its FIFO group"),
        (BASE | {"hot_groups": "3=50%"}, "hot_groups: needs a FIFO queue"),
        (BASE | {"groups": 4, "hot_groups": "3=50%"}, "carry 75% anyway"),
        (BASE | {"record_failures": 0.5}, "with a percent sign"),
        (BASE | {"errors": "80%"}, "errors: must be from 0% to 50%"),
        (BASE | {"size": "p50=3KB,p99=2MB"}, "size: must be from 10B to 1MB"),
        (BASE | SOON | {"duration": "p50=1s,p99=3s"}, "timeout: a full batch can take 3s"),
        (BASE | {"backlog": 50_000_000}, "backlog: with the profile"),
    ],
)
def test_a_workload_that_cannot_be_run_is_refused(trial, says, tmp_path):
    with pytest.raises(InputError, match=says):
        read_plan(write_plan(tmp_path, trial | {"name": "bad"}))
