"""`audit` replays what the emulator played, and `size --mapping` and `check` agree with it."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.audit import HOUR_S, score
from benchmarks.production import live
from benchmarks.served_account import ServedAccount
from command import aimed_at, pollerbench, pollerbench_json
from experiment.plan.slowdown import Slowdown
from pollerbench.cli.main import build_app

AGE = "ApproximateAgeOfOldestMessage"
SEEDS = {"healthy": 0, "ramp": 3, "ceiling": 100012, "throttles": 5, "overload": 100019, "stall": 100024}
SLO = "p99 < 45s"


def renamed(served, name, **points):
    return replace(served, name=name, points=served.points | points)


@pytest.fixture(scope="module")
def lives():
    found = {kind: live(seed) for kind, seed in SEEDS.items()}
    assert [life.kind for life in found.values()] == list(SEEDS)
    for kind, life in found.items():
        life.served.name = kind
    return found


@pytest.fixture(scope="module")
def account(lives):
    ceiling = lives["ceiling"].served
    older = renamed(ceiling, "unexplained", **{AGE: ceiling.points[AGE] * [1, 1, 3, 3, 3]})
    mended = replace(renamed(ceiling, "mended"), setting={"BatchSize": 2, "LastModified": 2e9})
    mappings = [*(life.served for life in lives.values()), older, mended, replace(ceiling, name="silent", points={})]
    with ServedAccount(mappings, HOUR_S) as account:
        yield account


def period(account):
    start, end = np.array([account.start, account.start + HOUR_S], "datetime64[s]").astype(str)
    return "--from", start, "--to", end


def audit(account, *arguments):
    answer = pollerbench_json("audit", *arguments, *period(account), env=aimed_at(account.server_port))
    return {mapping["uuid"]: mapping for mapping in answer["mappings"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plans")


@pytest.fixture(scope="module")
def found(account, folder):
    return audit(account, "--plans", folder, "--html", folder / "audit.html")


@pytest.mark.parametrize("kind", ["ramp", "ceiling"])
def test_the_replay_has_the_true_age_and_its_advice_prevents_the_incident(account, lives, found, kind):
    tally = score(lives[kind], found[kind], account.start)
    assert (tally["cause right"], tally["replay within 25%"], tally["advice prevents"]) == (1, 1, 1)
    assert found[kind]["recommended"] == found[kind]["incidents"][0]["replay"]["prevented_by"]


@pytest.mark.parametrize(
    ("kind", "cause", "slowed_by", "changes"),
    [
        ("overload", "slow_function", "load", ["lower_cap", "usual_duration"]),
        ("stall", "slow_function", "other", ["usual_duration"]),
        ("throttles", "throttles", None, ["more_concurrency"]),
    ],
)
def test_where_no_setting_would_have_prevented_it_something_else_is_named(found, kind, cause, slowed_by, changes):
    (incident,) = found[kind]["incidents"]
    assert (incident["cause"], incident["metrics"]["slowed_by"], found[kind]["recommended"]) == (cause, slowed_by, None)
    assert [remedy["change"] for remedy in incident["replay"]["remedies"]] == changes
    assert bool(found[kind]["slowdown"]) == (slowed_by == "load")


def test_the_slowdown_is_that_of_the_function(lives, found):
    durations = lives["overload"].served.points["Duration"]
    means = durations[:, 2] / durations[:, 1]
    learnt = Slowdown.parse(found["overload"]["slowdown"])
    assert learnt.at(lives["overload"].max_concurrency) == pytest.approx(means.max() / np.median(means), rel=0.15)


def test_an_incident_that_the_replay_does_not_reproduce_gets_no_advice(found):
    mapping = found["unexplained"]
    replay = mapping["incidents"][0]["replay"]
    assert (replay["reproduced"], replay["prevented_by"], replay["remedies"]) == (False, None, [])
    assert (mapping["recommended"], mapping["remarks"][0]) == (None, "not_reproduced")


def test_a_mapping_that_was_changed_since_is_replayed_with_the_setting_of_the_day(found):
    replay, day = found["mended"]["incidents"][0]["replay"], found["ceiling"]["setting"]
    assert (replay["reproduced"], replay["setting"]) == (True, day)
    assert found["mended"]["recommended"] == found["mended"]["setting"] != day


def test_the_page_draws_both_replays_and_the_duration(found, folder):
    page = (folder / "audit.html").read_text()
    for words in (
        "replayed with MaximumConcurrency 12",
        'replayed with default mode"',
        'aria-label="Function duration"',
    ):
        assert words in page


@pytest.mark.parametrize(("kind", "met"), [("healthy", True), ("ceiling", False), ("stall", False)])
def test_size_gives_the_same_verdict_setting_and_costs(account, kind, met):
    audited = audit(account, kind, "--slo", SLO)[kind]
    arguments = "size", "--mapping", kind, "--slo", SLO, *period(account)
    sized = pollerbench_json(*arguments, env=aimed_at(account.server_port), expect=int(not audited["recommended"]))
    assert (audited["status"] != "at_risk", sized["current"]["meets_slo"]) == (met, met)
    assert sized["current"]["usd_month"] == audited["usd_month"]
    chosen = sized["recommended"]
    assert (chosen and {key: chosen[key] for key in audited["setting"]}) == audited["recommended"]
    assert (chosen and chosen["usd_month"]) == audited["recommended_usd_month"]
    assert ("In production the oldest message reached" in sized["diagnosis"]) == (not met)


def test_a_further_option_does_not_let_size_pass_a_setting_that_missed(account):
    arguments = "size", "--mapping", "stall", "--slo", SLO, "--init", "300ms", *period(account)
    sized = pollerbench_json(*arguments, env=aimed_at(account.server_port), expect=1)
    assert (sized["current"]["meets_slo"], sized["recommended"]) == (False, None)


def test_there_is_no_advice_beside_a_worse_incident_that_nothing_explains(lives):
    ceiling, later = lives["ceiling"].served, {AGE: 3, "ConcurrentExecutions": 0.5}
    points = {
        metric: np.vstack([rows, np.add(rows, [HOUR_S, 0, 0, 0, 0]) * [1, 1, *3 * [later.get(metric, 1)]]])
        for metric, rows in ((metric, rows[rows[:, 0] < HOUR_S]) for metric, rows in ceiling.points.items())
    }
    with ServedAccount([replace(ceiling, points=points)], 2 * HOUR_S) as account:
        (found,) = pollerbench_json("audit", "--from", "4h", env=aimed_at(account.server_port))["mappings"]
    assert [one["replay"]["reproduced"] for one in found["incidents"]] == [True, False]
    assert (found["recommended"], found["remarks"][0]) == (None, "not_reproduced")


def test_a_period_needs_a_mapping():
    assert "--from: it has no effect without --mapping" in pollerbench("size", "--from", "2h", expect=2).stderr


def test_check_judges_the_plans_unedited_alone_and_against_the_live_mappings(
    account, found, folder, tmp_path, monkeypatch
):
    # The margins take most of the time, and check/test_many.py checks them.
    monkeypatch.setattr("analysis.gate.wording.consumer.margin_of", lambda prediction: None)
    assert (found["silent"]["plan"], found["silent"]["remarks"][-1]) == (None, "no_plan")
    listed = tmp_path / "mappings.json"
    listed.write_text(json.dumps({"EventSourceMappings": [one.described() for one in account.mappings.values()]}))
    for against in ((), ("--against", str(listed))):
        done = CliRunner().invoke(build_app(), ["check", str(folder), *against, "--json"], catch_exceptions=False)
        assert done.exit_code == 1
        answer = json.loads(done.stdout)
        checks = {
            tomllib.loads((folder / one["plan"]).read_text())["check"]["resource"]: one for one in answer["checks"]
        }
        assert len(checks) == len(found) - 1 and len(answer["unplanned"]) == len(against) // 2
        assert {kind: not checks[kind]["cause"] for kind in ("healthy", "mended", "ramp", "ceiling", "overload")} == {
            **dict.fromkeys(("healthy", "mended"), True),
            **dict.fromkeys(("ramp", "ceiling", "overload"), False),
        }
        assert answer["evidence"] == "emulated"
        assert not [note for note in checks["overload"]["notes"] if "could not tell" in note and "=1x" in note]
        assert checks["healthy"]["usd_month"]["likely"] == pytest.approx(found["healthy"]["cost_usd_month"], rel=0.01)


def test_only_what_was_not_edited_is_written_again(account, found, folder, tmp_path):
    for path in folder.glob("[hrc]*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    edited = [tmp_path / "ramp.toml", tmp_path / "ceiling.csv"]
    for path in edited:
        path.write_text(path.read_text() + "\n")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    again = audit(account, "healthy", "ramp", "ceiling", "--slo", "p99 < 7m", "--plans", tmp_path)
    assert [path.name for path, text in before.items() if path.read_text() != text] == ["healthy.toml"]
    assert [uuid for uuid, one in again.items() if "plan_edited" not in one["remarks"]] == ["healthy"]


def test_a_slow_function_is_found_where_a_backlog_always_stands_or_only_once_the_mapping_has_grown():
    lives = [live(seed) for seed in (210000, 210110)]
    with ServedAccount([life.served for life in lives], HOUR_S) as account:
        found = audit(account).values()
    assert [([one["cause"] for one in mapping["incidents"]], mapping["recommended"]) for mapping in found] == 2 * [
        (["slow_function"], None)
    ]


def test_no_cap_rests_on_a_minute_of_transition_or_goes_beyond_what_the_function_has_had():
    passing, unseen = live(212087), live(212142)
    with ServedAccount([passing.served, unseen.served], HOUR_S) as account:
        found = audit(account)
    assert found[passing.served.name]["recommended"] is None
    assert found[unseen.served.name]["recommended"]["max_concurrency"] == unseen.episodes[0].peak_concurrency
