"""Which attempts fit an account's concurrency and a cost limit."""

import re

import pytest

from accounts import write_plan
from analysis.budget.demand import demand_of
from analysis.budget.estimate import Allowance, Estimate, Refused
from analysis.budget.wording import refusal_text
from command import pollerbench, pollerbench_json
from experiment.errors import InputError
from experiment.plan.plans import BUILT_IN, parse_plan, plan_text

BASE = '[[trial]]\nname = "a"\nsize = "3KB"\nduration = "1s"\n'
SPIKE = BASE + 'profile = [{ rate = 10, hold = "1s" }]\n'
HEAVY = BASE + 'profile = [{ rate = 700, hold = "30s" }]\n'


def plan_waves(attempts, unreserved, share, others=0):
    try:
        return Allowance(unreserved, share, others).waves(attempts)
    except Refused as refused:
        raise InputError(refusal_text(refused.refusal)) from None


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_plan_prints_reads_back_and_fits_a_default_account(name):
    plan = parse_plan(pollerbench("init", name).stdout)
    assert plan_text(parse_plan(plan_text(plan))) == plan_text(plan)
    waves = plan_waves(plan.attempts, 1000, 0.5)
    assert sorted(attempt.id for wave in waves for attempt in wave) == [attempt.id for attempt in plan.attempts]
    assert (
        max(
            sum(attempt.guard_concurrency or demand_of(attempt.trial).worst_concurrency for attempt in wave)
            for wave in waves
        )
        <= 500
    )


@pytest.mark.parametrize(
    ("text", "unreserved", "share", "guards"),
    [
        (BUILT_IN["discrepancy"].read_text(), 1000, 0.5, [[None] * 6]),
        (BUILT_IN["discrepancy"].read_text(), 120, 0.5, [[None] * 3, [None] * 2, [None]]),
        (BUILT_IN["spike"].read_text(), 1000, 0.5, [[500]]),
        (BUILT_IN["spike"].read_text(), 1000, 0.95, [[900]]),  # a reservation must leave 100
        (BUILT_IN["spike"].read_text(), 1000, 1, [[None]]),
        (SPIKE + "repeat = 2", 1000, 0.5, [[500], [500]]),
        (SPIKE + "reserved_concurrency = [30, 31]", 150, 0.5, [[None], [None]]),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_waves_and_guards(text, unreserved, share, guards):
    waves = plan_waves(parse_plan(text).attempts, unreserved, share)
    assert [[attempt.guard_concurrency for attempt in wave] for wave in waves] == guards


@pytest.mark.parametrize(
    ("others", "share", "guard"), [(0, 0.5, 500), (700, 0.5, 150), (700, 1, 300), (50, 1, 900), (0, 1, None)]
)
def test_the_share_is_of_what_other_functions_leave_free(others, share, guard):
    ((attempt,),) = plan_waves(parse_plan(SPIKE).attempts, 1000, share, others)
    assert attempt.guard_concurrency == guard


@pytest.mark.parametrize("others", [0, 50, 300, 590, 700, 1000, 1200])
@pytest.mark.parametrize("text", [BASE + "pollers = 60", SPIKE.replace('10, hold = "1s"', '4000, hold = "9m"')])
def test_a_share_or_a_quota_that_a_refusal_offers_does_fit(text, others):
    attempts = parse_plan(text).attempts
    with pytest.raises(InputError) as refusal:
        plan_waves(attempts, 1000, 0.3, others)
    for share in re.findall(r"--max-share ([\d.]+)", str(refusal.value)):
        assert plan_waves(attempts, 1000, float(share), others)
    quota = re.search(r"leaves ([\d,]+) unreserved", str(refusal.value))[1]
    assert plan_waves(attempts, int(quota.replace(",", "")), 0.3, others)


@pytest.mark.parametrize(
    ("text", "cap"),
    [
        (HEAVY + "min_pollers = 10", []),
        (HEAVY + "min_pollers = 3", ["max_pollers = 3"]),
        (BASE + "pollers = 40", ["pollers = 3"]),
    ],
    ids=["above", "within", "fixed"],
)
def test_a_refusal_offers_the_least_quota_for_its_share_and_no_maximum_below_the_minimum(text, cap):
    attempts = parse_plan(text).attempts
    with pytest.raises(InputError) as refusal:
        plan_waves(attempts, 1000, 0.03)
    assert re.findall(r"\w*pollers = \d+", str(refusal.value)) == cap
    share = float(re.search(r"--max-share ([\d.]+)", str(refusal.value))[1])
    assert 1 <= 1000 * share / demand_of(attempts[0].trial).expected_concurrency <= 2
    quota = int(re.search(r"leaves ([\d,]+) unreserved", str(refusal.value))[1].replace(",", ""))
    assert plan_waves(attempts, quota, 0.03)
    with pytest.raises(InputError):
        plan_waves(attempts, quota - 1, 0.03)


@pytest.mark.parametrize("burst", ["", '{ rate = 60, hold = "1s" }, '])
def test_a_long_spike_is_expected_to_take_its_peak_although_no_message_waits_there(burst):
    """28 messages a second of 20 s each are 560 at once. The only waits are at the small jump, hours before."""
    quiet, jump = '{ rate = 0.1, hold = "70m" }, ', '{ rate = 3, hold = "10m" }, '
    profile = quiet + burst + jump + quiet + '{ rate = 28, ramp = "50m" }, { rate = 0.1, ramp = "10m" }'
    (trial,) = parse_plan(f'[[trial]]\nsize = "1KB"\nduration = "20s"\nbatch = 1\nprofile = [{profile}]').trials
    assert demand_of(trial).expected_concurrency == pytest.approx(560, rel=0.1)


def test_a_large_spike_in_which_no_message_waits_has_an_estimate():
    keys = (
        'size = "p50=8303B,p99=77706B,max=116558B"\nduration = "p50=3.992s,p99=22.361s"\ngroups = 2959\nbatch = 200\n'
    )
    keys += 'batch_window = "2s"\nmin_pollers = 16\nmax_pollers = 32\ninit = "762ms"\n'
    profile = 'profile = [{ rate = 360, hold = "60m" }, { rate = 1200, hold = "10s" }]'
    (trial,) = parse_plan(f"[[trial]]\n{keys}{profile}").trials
    assert 360 * 4 / 200 < demand_of(trial).expected_concurrency <= 320


def test_the_limit_on_messages_holds_for_a_backlog_too():
    hour = BASE + 'window = "1h"\npollers = '
    with pytest.raises(InputError, match=r"may need 108,\d+,\d+ messages, and the limit is 50,000,000.*pollers = 92;"):
        plan_waves(parse_plan(hour + "200").attempts, 10_000, 0.5)
    assert plan_waves(parse_plan(hour + "92").attempts, 10_000, 0.5)


def test_one_attempt_is_asked_about_against_what_is_left():
    first, second = parse_plan(SPIKE + "min_pollers = [2, 40]").attempts
    cheap, dear = (Estimate([[Allowance(1000, 0.5).admit(attempt)]], 900, 900) for attempt in (first, second))
    left = cheap.costs["total"]
    assert cheap.attempts[0].guard_concurrency == 500
    assert cheap.over(left) is None
    assert (dear.over(left).usd, dear.over(left).affordable) == (dear.costs["total"], [])
    assert Estimate([[first], [second]], 900, 900).over(left).affordable == [first]


def test_thin_batches_that_would_be_throttled_are_refused_before_they_cost_anything(tmp_path):
    """Each poller sends off a batch when its window closes, however few messages it holds."""
    trial = {"size": "1KB", "duration": "2s", "batch": 1000, "batch_window": "1s", "min_pollers": 10, "max_pollers": 40}
    plan = write_plan(tmp_path, trial | {"profile": [{"rate": 2000, "hold": "30s"}]})
    said = pollerbench("run", plan, "--simulate", "--max-share", "3%", "--out", tmp_path / "run", expect=2).stderr
    assert "--max-share" in said
    assert not (tmp_path / "run").exists()
    (measured,) = pollerbench_json("run", plan, "--simulate", "--out", tmp_path / "run")["trials"]
    expected = demand_of(parse_plan(plan.read_text()).trials[0]).expected_concurrency
    assert 1 <= expected / measured["peak_concurrency"] <= 1.25


def test_a_spikes_estimate_holds_when_every_message_comes_twice(tmp_path):
    trial = {"size": "1KB", "duration": "5s", "memory": "10GB", "batch": 1, "min_pollers": 20, "max_pollers": 20}
    plan = write_plan(tmp_path, trial | {"profile": [{"rate": 15, "hold": "30m"}]})
    estimate = pollerbench_json("run", plan, "--simulate", "--dry-run")["cost_usd"]
    ran = pollerbench_json("run", plan, "--simulate", "--emulate", "duplicate_rate=1", "--out", tmp_path / "run")
    assert estimate["total"] - estimate["duplicates"] < ran["cost_usd"]["total"] <= estimate["total"]
