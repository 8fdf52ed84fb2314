"""`audit` says that a mapping is healthy, or could save money, only where its metrics show it."""

import time

import numpy as np
import pytest

from benchmarks.served_account import Served, ServedAccount
from command import aimed_at, pollerbench, pollerbench_json

DAYS = 2
MINUTE = np.arange(DAYS * 1440)
AGE, BACKLOG = "ApproximateAgeOfOldestMessage", "ApproximateNumberOfMessagesVisible"
SENT, DELETED = "NumberOfMessagesSent", "NumberOfMessagesDeleted"
OF_SQS, EVENT_COUNTS = (AGE, BACKLOG, SENT, DELETED, "SentMessageSize"), ("InvokedEventCount", "DeletedEventCount")
HOUR_AGO = {"LastModified": time.time() - 3600}
DEFAULT = {"BatchSize": 10}


def pollers(low, high):
    return DEFAULT | {"ProvisionedPollerConfig": {"MinimumPollers": low, "MaximumPollers": high}}


def last_day(minutes, first=600):
    return (len(MINUTE) - 1440 + first <= MINUTE) & (len(MINUTE) - 1440 + first + minutes > MINUTE)


def daily(minutes):
    return (MINUTE % 1440 >= 600) & (600 + minutes > MINUTE % 1440)


def history(rate=500, running=np.nan, duration_ms=270, fill=10):
    """Of a mapping that keeps up with `rate` messages a second."""
    concurrency = np.ceil(rate / fill * duration_ms / 1000)
    return dict.fromkeys((SENT, DELETED, *EVENT_COUNTS), 60 * rate) | {
        **{AGE: 0, BACKLOG: 0, "SentMessageSize": 3072, "ProvisionedPollers": running, "Errors": 0},
        **{"Invocations": 60 * rate / fill, "Duration": duration_ms, "ConcurrentExecutions": concurrency},
    }


def without(series, names, when=True):
    return series | {name: np.where(when, np.nan, series[name]) for name in names}


def served(name, setting, series, **more):
    points = {}
    for metric, values in series.items():
        values = np.broadcast_to(np.array(values, float), len(MINUTE))
        points[metric] = np.column_stack([60 * MINUTE, np.ones(len(MINUTE)), values, values, values])[~np.isnan(values)]
    return Served(name, setting, points, **more)


def behind(sent, done, **more):
    """Rates a second. What is not done waits."""
    arrived, left = np.cumsum(60 * sent), np.cumsum(60 * done)
    age = 60 * (MINUTE - np.interp(left, arrived, MINUTE))
    return history(done, **more) | {SENT: 60 * sent, BACKLOG: arrived - left, AGE: age}


def overloaded(duration_ms, usual_fill=10, peak=3000):
    """The last daily peak meets 32 pollers, which do 2,000 a second for the 30 minutes that it takes them."""
    late = last_day(round(20 + 20 * (peak - 2000) / 1500))
    sent = np.where(last_day(20), peak, np.where(daily(20), 3000, 500))
    done = np.where(late, 2000, sent)
    done[np.flatnonzero(late)[-1]] += sent.sum() - done.sum()
    slowed = {"duration_ms": np.where(late, duration_ms, 270), "fill": np.where(late, 10, usual_fill)}
    return behind(sent, done, running=np.where(late | daily(20), 32, 10), **slowed)


def ramping(duration_ms, usual_fill):
    """The last day's peak meets a mapping that gains 300 messages a second each minute."""
    late = last_day(12)
    sent = np.where(last_day(8), 3000, 500)
    done = np.where(late, np.minimum(2400, 1000 + 300 * (MINUTE - np.flatnonzero(late)[0])), sent)
    done[np.flatnonzero(late)[-1]] += sent.sum() - done.sum()
    return behind(sent, done, duration_ms=np.where(late, duration_ms, 270), fill=np.where(late, 10, usual_fill))


def failing(share, when=True):
    series = history(50)
    lost = dict.fromkeys((DELETED, "DeletedEventCount"), np.where(when, 3000 * (1 - share), 3000))
    return series | lost | {"Errors": np.where(when, 300 * share, 0)}


ONE_PEAK, PEAKS = np.where(last_day(20), 15_000, 500), np.where(daily(20), 15_000, 500)
REDRIVEN = np.where(last_day(5), 15_000, 500)  # a twentieth of all messages
STUCK = last_day(300)
MANAGED = {"CapacityProviderConfig": {"LambdaManagedInstancesCapacityProviderConfig": {}}}
WAITED = history(50) | {AGE: np.where(last_day(30), 600, 0), BACKLOG: np.where(last_day(30), 30_000, 0)}
RAISED = history(running=np.where(len(MINUTE) - 60 > MINUTE, 6, 160))
PEAK_IN_GAP = without(history(ONE_PEAK, 160), OF_SQS, last_day(20))
LATE_PEAKS = np.where(daily(20), 3000, 5)  # they begin on the hour, so most are sent in the hour before
HELD_BACK = history(LATE_PEAKS) | {SENT: 60 * np.roll(LATE_PEAKS, -15)}
ASLEEP = without(history(5 * daily(60), RAISED["ProvisionedPollers"]), OF_SQS, ~daily(420))
LONG_WINDOW = {"BatchSize": 1000, "MaximumBatchingWindowInSeconds": 300} | HOUR_AGO
THROTTLED = without(overloaded(1600, usual_fill=2), ["ProvisionedPollers"]) | {"Throttles": 50 * last_day(33)}
CAPPED = DEFAULT | {"ScalingConfig": {"MaximumConcurrency": 10}}

# A mapping, its status, and the remark or the cause that says why.
CASES = [
    (served("delayed-backlog", DEFAULT, WAITED, delay_s=900), "at_risk", None),
    (served("delayed-idle", pollers(50, 200), history(5, 50), delay_s=120, alarm_s=60), "wasteful", None),
    (served("delayed-healthy", DEFAULT, HELD_BACK, delay_s=900), "ok", None),
    (served("delayed-peaks", pollers(160, 200), HELD_BACK, delay_s=900), "wasteful", None),
    (served("steady", pollers(160, 200), history(running=160)), "wasteful", None),
    (served("redrive", pollers(160, 200), history(REDRIVEN, 160) | {SENT: 30_000}), "unknown", "uncounted_traffic"),
    (served("gap", pollers(160, 200), PEAK_IN_GAP), "unknown", "ages_missing"),
    (served("gap-in-default-mode", DEFAULT, without(PEAK_IN_GAP, EVENT_COUNTS)), "unknown", "ages_missing"),
    (
        served("gap-in-sends", pollers(160, 200), without(PEAK_IN_GAP, EVENT_COUNTS) | {AGE: 0}),
        "unknown",
        "uncounted_traffic",
    ),
    (served("hours-without-age", DEFAULT, without(history(), [AGE], STUCK)), "unknown", "ages_missing"),
    (
        served("lagging", pollers(160, 200), without(history(running=160), OF_SQS, MINUTE[-6] < MINUTE)),
        "wasteful",
        None,
    ),
    (served("sleeps", pollers(50, 200), without(history(5 * daily(60), 50), OF_SQS, ~daily(420))), "wasteful", None),
    (
        served("cut", pollers(2, 200) | HOUR_AGO, history(PEAKS, np.where(MINUTE[-60] > MINUTE, 160, 5))),
        "at_risk",
        "would_miss",
    ),
    (served("cut-safely", pollers(10, 200) | HOUR_AGO, history(np.where(daily(20), 900, 500), 160)), "ok", None),
    (served("cut-unseen", pollers(2, 200) | HOUR_AGO, history(PEAKS)), "unknown", "untested"),
    (served("capped", CAPPED | HOUR_AGO, history(np.where(daily(20), 3000, 50))), "at_risk", "would_miss"),
    (served("reserved", DEFAULT, history(np.where(daily(20), 3000, 50)), reserved=10), "at_risk", "would_miss"),
    (
        served("few-pollers", pollers(2, 4) | HOUR_AGO, history(np.where(daily(20), 3000, 50), 30)),
        "at_risk",
        "would_miss",
    ),
    (served("redeployed", DEFAULT | HOUR_AGO, history(PEAKS)), "ok", None),
    (served("raised", pollers(160, 200) | HOUR_AGO, RAISED), "unknown", "just_raised"),
    (served("raised-asleep", pollers(160, 200) | HOUR_AGO, ASLEEP), "unknown", "just_raised"),
    (
        served("raised-idle", pollers(160, 200) | HOUR_AGO, {"ProvisionedPollers": RAISED["ProvisionedPollers"]}),
        "unknown",
        "just_raised",
    ),
    (
        served(
            "raised-earlier", pollers(160, 200) | HOUR_AGO, history(running=np.where(MINUTE[-600] > MINUTE, 6, 160))
        ),
        "unknown",
        "just_raised",
    ),
    (served("not-raised", pollers(160, 200) | HOUR_AGO, history(running=160)), "wasteful", None),
    (served("long-window", LONG_WINDOW, history(1), alarm_s=60), "unknown", "long_window"),
    (served("long-window-filled", LONG_WINDOW, history(fill=1000), alarm_s=60), "ok", None),
    (served("disabled", DEFAULT | {"State": "Disabled"}, history()), "unknown", "paused"),
    (served("all-fail", DEFAULT, failing(1)), "at_risk", "errors"),
    (served("all-fail-briefly", pollers(50, 200), failing(1, last_day(10))), "at_risk", "errors"),
    (served("some-fail", pollers(50, 200), failing(0.05)), "unknown", "failing"),
    (served("few-fail", DEFAULT, failing(0.002)), "ok", None),
    (served("all-reported", DEFAULT, without(failing(1), EVENT_COUNTS) | {"Errors": 0}), "at_risk", "undeleted"),
    (served("reported-briefly", DEFAULT, failing(1, last_day(10)) | {"Errors": 0}), "unknown", "undeleted"),
    (served("message-timers", DEFAULT, HELD_BACK), "unknown", "undeleted"),
    (served("ageless", DEFAULT, without(history(), [AGE], STUCK) | {BACKLOG: 1e6 * STUCK}), "at_risk", "ages_inferred"),
    (served("slow", pollers(10, 32), overloaded(1600)), "at_risk", "slow_function"),
    (
        served("slow-throttled", DEFAULT, overloaded(1600) | {"Throttles": 50 * last_day(33)}),
        "at_risk",
        "slow_function",
    ),
    (served("fuller-batches", pollers(10, 32), overloaded(1600, usual_fill=2)), "at_risk", "slower_under_load"),
    (served("fuller-throttled", DEFAULT, THROTTLED, reserved=320), "at_risk", "slower_under_load"),
    (served("fuller-ramp", DEFAULT, ramping(1600, usual_fill=2)), "at_risk", "slower_under_load"),
    (served("thin", pollers(50, 200), history(5, 50, fill=1)), "wasteful", None),
    (served("ramp", DEFAULT, ramping(270, usual_fill=10)), "at_risk", "ramp"),
    (served("more-traffic", pollers(10, 32), overloaded(270, peak=5000), alarm_s=15), "at_risk", "raises_cap"),
    (served("managed", pollers(160, 200), history(running=160), function=MANAGED), "unknown", "managed_instances"),
]


@pytest.fixture(scope="module")
def account():
    with ServedAccount([mapping for mapping, *_ in CASES], 60 * len(MINUTE)) as account:
        yield account


def audit(account, *arguments):
    answer = pollerbench_json("audit", *arguments, "--from", f"{DAYS}d", env=aimed_at(account.server_port))
    return {mapping["uuid"]: mapping for mapping in answer["mappings"]}


@pytest.fixture(scope="module")
def found(account):
    return audit(account)


@pytest.mark.parametrize(
    ("uuid", "status", "why"), [pytest.param(one.name, *rest, id=one.name) for one, *rest in CASES]
)
def test_the_status_and_its_grounds(found, uuid, status, why):
    mapping = found[uuid]
    assert (mapping["status"], mapping["error"]) == (status, None)
    assert why in [None, *mapping["remarks"], *(incident["cause"] for incident in mapping["incidents"])]
    assert ((mapping["saving_usd_month"] or 0) > 0) == (status == "wasteful")


def test_size_follows_an_audit_that_found_lost_messages_or_withheld_a_saving(account):
    def size(uuid, expect):
        options = "--mapping", uuid, "--slo", "p99 < 60s", "--from", f"{DAYS}d"
        return pollerbench_json("size", *options, env=aimed_at(account.server_port), expect=expect)

    lost, redriven = size("all-reported", 1), size("redrive", 0)
    assert (lost["current"]["meets_slo"], lost["recommended"]) == (False, None)
    assert redriven["recommended"]["min_pollers"] == redriven["current"]["min_pollers"] == 160
    assert "did not count all the messages" in " ".join(redriven["conditions"])


def test_a_minimum_that_was_cut_too_far_is_raised_again(found):
    assert 20 < found["cut"]["recommended"]["min_pollers"] <= 160


def test_a_maximum_that_is_enough_stays_and_needs_no_reservation():
    with ServedAccount([mapping for mapping, *_ in CASES if mapping.name == "cut"], 60 * len(MINUTE)) as account:
        account.unreserved = 1000
        cut = audit(account)["cut"]
    assert (cut["recommended"]["max_pollers"], cut["recommended_reserved_concurrency"]) == (200, None)


@pytest.mark.parametrize(
    ("uuid", "name", "value", "needed"),
    [
        ("capped", "MaximumConcurrency", 10, 87),  # 300 batches a second, of 270 ms and Lambda's own 20 ms
        ("reserved", "ReservedConcurrentExecutions", 10, 87),
        ("few-pollers", "MaximumPollers", 4, 30),
    ],
)
def test_a_cap_that_is_below_the_traffic_is_kept_and_named_first(found, uuid, name, value, needed):
    assert found[uuid]["recommended"] is None
    assert found[uuid]["notes"][0].startswith(f"{name} is {value}, and the busiest minute needs about {needed}")
    assert found[uuid]["low_caps"] == [{"name": name, "value": value, "needed": needed}]


@pytest.mark.parametrize("uuid", ["slow", "slow-throttled", "fuller-batches", "fuller-throttled", "fuller-ramp"])
def test_a_function_that_slowed_down_is_never_given_more_concurrency(found, uuid):
    assert (found[uuid]["recommended"], found[uuid]["low_caps"]) == (None, [])
    assert [incident["metrics"]["duration_s"] for incident in found[uuid]["incidents"]] == [[0.27, 1.6]]
    assert not any("raise the function's" in note for note in found[uuid]["notes"])


def test_a_recommendation_keeps_the_batching_although_the_batches_were_thin(found):
    assert found["thin"]["recommended"] == found["few-fail"]["setting"]
    assert (found["thin"]["recommended"]["batch"], found["thin"]["recommended"]["batch_window_s"]) == (10, 0)


def test_an_assumed_behaviour_changes_the_recommendation_and_is_said(account, found):
    arguments, env = ("audit", "cut", "--from", f"{DAYS}d", "--assume"), aimed_at(account.server_port)
    answer = pollerbench_json(*arguments, "ramp=20", env=env)
    assert answer["mappings"][0]["recommended"]["min_pollers"] > found["cut"]["recommended"]["min_pollers"]
    assert "AWS is assumed to behave with ramp=20" in " ".join(answer["notes"])
    before = len(account.calls)
    assert "--assume: 'rmp' is not a setting" in pollerbench(*arguments, "rmp=20", env=env, expect=2).stderr
    assert len(account.calls) == before


def test_no_new_maximum_lets_a_function_take_the_whole_account():
    burst = history(np.where(last_day(1), 1000, 5), 20, duration_ms=5000)  # 30,000 seconds of invocations
    mappings = [
        served("quiet", pollers(20, 100), history(5, 20)),
        served("idle", pollers(20, 100) | {"LastModified": 1e9}, {}),
        served("roomy", pollers(20, 100), burst, alarm_s=300),
        served("tight", pollers(20, 100), burst, alarm_s=122),
        served("ceiling", pollers(10, 32), overloaded(270, peak=5000), alarm_s=15),
    ]
    with ServedAccount(mappings, 60 * len(MINUTE)) as account:
        account.unreserved = 400
        found = audit(account)
    for uuid in ("quiet", "idle"):
        assert (found[uuid]["recommended"]["mode"], found[uuid]["recommended"]["max_concurrency"]) == ("default", None)
    assert 30_000 / 300 < found["roomy"]["recommended"]["max_concurrency"] < 200
    assert (found["tight"]["recommended"], found["tight"]["remarks"]) == (None, ["needs_the_account"])
    assert found["ceiling"]["recommended"]["max_pollers"] > 40
    assert found["ceiling"]["recommended_reserved_concurrency"] == 300  # AWS keeps 100 unreserved


def test_a_given_slo_counts_from_the_send_and_so_includes_the_delay(account):
    roomy = audit(account, "delayed-backlog", "delayed-healthy", "--slo", "p99 < 20m")
    assert [(one["status"], one["age_limit_s"]) for one in roomy.values()] == [("at_risk", 300), ("ok", 300)]
    (tight,) = audit(account, "delayed-healthy", "--slo", "p99 < 10m").values()
    assert (tight["status"], tight["remarks"]) == ("at_risk", ["delay_breaks_slo"])


def test_size_counts_the_live_queues_delay_whatever_the_plan_says(account, tmp_path):
    plan = tmp_path / "plan.toml"
    plan.write_text(
        '[[trial]]\nkind = "spike"\nsize = "1KB"\nduration = "100ms"\ndelay = "5s"\nslo = "p99 < 3m"\n'
        'profile = [{ rate = 5, hold = "1m" }]\n'
    )
    answer = pollerbench_json("size", plan, "--mapping", "delayed-idle", env=aimed_at(account.server_port))
    assert 120 < answer["recommended"]["age_s"] < 125
