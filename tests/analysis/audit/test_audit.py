"""`audit`, through the real command, on accounts whose histories are known."""

import json
import re
import time
from datetime import UTC, datetime

import boto3
import numpy as np
import pytest

from benchmarks.audit import accuracy
from benchmarks.production import live
from benchmarks.served_account import ACCOUNT, Served, ServedAccount
from command import ROOT, pollerbench, pollerbench_json
from experiment.errors import InputError
from pollerbench.audit import AuditOptions, period_of, read_mapping, run_audit
from pollerbench.cloud.aws.account import Account
from pollerbench.cloud.aws.survey import age_alarm

MINUTES = 120
AGE, BACKLOG = "ApproximateAgeOfOldestMessage", "ApproximateNumberOfMessagesVisible"
QUIET = {AGE: 0, BACKLOG: 0, "NumberOfMessagesSent": 300, "SentMessageSize": 3072, "Invocations": 300, "Errors": 0}
QUIET |= {"Duration": 1000, "ConcurrentExecutions": 8, "InvokedEventCount": 300, "DeletedEventCount": 300}


def pollers(low, high):
    return {"BatchSize": 10, "ProvisionedPollerConfig": {"MinimumPollers": low, "MaximumPollers": high}}


def served(name, setting, series, **more):
    """A value holds for every minute; NaN leaves one out."""
    points = {}
    for metric, values in series.items():
        values = np.broadcast_to(np.array(values, float), MINUTES)
        rows = np.column_stack([60 * np.arange(MINUTES), np.ones(MINUTES), values, values, values])
        points[metric] = rows[~np.isnan(values)]
    return Served(name, setting, points, **more)


def during(usual, values, first=60):
    return np.concatenate([np.full(first, usual), values, np.full(MINUTES - first - len(values), usual)])


def saturated(eps=80, **changes):
    """For ten minutes, twice what five pollers deliver; they take ten more to catch up."""
    done, rise = 5 * eps * 60, np.r_[1:11, 9:0:-1]
    flat_out = during(300, [done] * 20)
    series = {
        AGE: during(0, 30 * np.arange(1, 20)),
        BACKLOG: during(0, done * rise),
        "NumberOfMessagesSent": during(300, [2 * done] * 10),
        "ProvisionedPollers": during(2, [5] * 20),
        "ConcurrentExecutions": during(8, [50] * 20),
        "Invocations": during(300, [done / 10] * 20),
        "InvokedEventCount": flat_out,
        "DeletedEventCount": flat_out,
    }
    return QUIET | series | changes


def source(queue, owner=ACCOUNT):
    return {"EventSourceArn": f"arn:aws:sqs:us-east-1:{owner}:{queue}"}


ONE_RETRY = QUIET | {AGE: during(0, [0, 0, 180]), "Errors": during(0, [1])}
NO_COUNTS = {"InvokedEventCount": np.nan, "DeletedEventCount": np.nan}
OTHER_ALIAS = {"FunctionArn": f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:shared-function:other"}
BUSY = QUIET | dict.fromkeys(("NumberOfMessagesSent", "InvokedEventCount", "DeletedEventCount"), 30_000)
BUSY |= {"Invocations": 3000, "ConcurrentExecutions": 60, "ProvisionedPollers": 100}


def one_burst(count, **changes):
    """The age and the backlog were sampled on either side of it."""
    events = during(30_000, [30_000 + count])
    counts = dict.fromkeys(("NumberOfMessagesSent", "InvokedEventCount", "DeletedEventCount"), events)
    return BUSY | counts | {"Invocations": events / 10} | changes


REDRIVEN = {"DeletedEventCount": saturated()["DeletedEventCount"] + during(0, [5000], first=20)}
MAPPINGS = [
    served("steady", pollers(100, 200), BUSY, alarm_s=10),
    served("burst", pollers(100, 200), one_burst(40_000), alarm_s=10),
    served("large-burst", pollers(100, 200), one_burst(200_000), alarm_s=10),
    served("every-minute", pollers(100, 200), BUSY | {"ConcurrentExecutions": 1000}, alarm_s=10),
    served("scaled", pollers(100, 200), one_burst(5000, ProvisionedPollers=during(100, [130]))),
    served("dead-letters", pollers(100, 200), BUSY | {"NumberOfMessagesSent": 5, "NumberOfMessagesDeleted": 30_000}),
    served("low-maximum", pollers(5, 5), saturated(), alarm_s=120),
    served("low-maximum-redriven", pollers(5, 5), saturated() | REDRIVEN, alarm_s=120),
    served("healthy", {"BatchSize": 10}, QUIET),
    served("wasteful", pollers(100, 200), QUIET | {"ProvisionedPollers": 100}),
    served("idle", pollers(10, 200) | {"LastModified": 1e9}, {}),
    served("idle.fifo", pollers(10, 200) | {"LastModified": 1e9, "MaximumBatchingWindowInSeconds": 2}, {}),
    served("new", pollers(10, 200) | {"LastModified": time.time()}, {}),
    served("ceiling", pollers(2, 5), saturated(), alarm_s=120),
    served("throttles", pollers(2, 5), saturated(Throttles=during(np.nan, [40] * 20))),
    served("errors", pollers(2, 5), saturated(Errors=during(0, [900] * 20))),
    served("records", pollers(2, 5), saturated(FailedInvokeEventCount=during(0, [9000] * 20))),
    served("plateau", pollers(2, 50), saturated()),
    served("no-counts", pollers(2, 5), saturated(**NO_COUNTS)),
    served("filter", pollers(2, 5) | {"FilterCriteria": {"Filters": [{"Pattern": "{}"}]}}, saturated()),
    served("shared-function", pollers(2, 5), saturated(Throttles=40, **NO_COUNTS)),
    served("stream", {"EventSourceArn": f"arn:aws:kinesis:us-east-1:{ACCOUNT}:stream/s"} | OTHER_ALIAS, {}),
    served("also-an-api", pollers(2, 5), saturated(Invocations=90_000, Errors=9000)),
    served("shared-queue", pollers(2, 5), saturated()),
    served("second-reader", {"BatchSize": 10} | source("shared-queue"), {}),
    served("foreign", pollers(2, 5) | source("foreign", "444455556666"), saturated()),
    served("one-retry", {"BatchSize": 10}, ONE_RETRY),
    served("poison", {"BatchSize": 10}, QUIET | {"Errors": 30}),
    served("unseen", {"BatchSize": 10}, QUIET | {"Errors": during(0, [150] * 5)}, visibility_timeout_s=180),
    served("denied", pollers(3, 5), QUIET),
    served("<img src=x>", {"BatchSize": 10}, QUIET),
]


def aimed(account):
    return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{account.server_port}"}


@pytest.fixture(scope="module")
def account():
    with ServedAccount(MAPPINGS, 60 * MINUTES) as account:
        account.page = 500
        account.refuse = lambda call, request: "AccessDeniedException" if "function:denied" in request else None
        yield account


@pytest.fixture(scope="module")
def whole(account, tmp_path_factory):
    page = tmp_path_factory.mktemp("audit") / "audit.html"
    done = pollerbench("audit", "--json", "--explain", "--html", page, env=aimed(account))
    return json.loads(done.stdout), done.stderr, page.read_text()


@pytest.fixture(scope="module")
def found(whole):
    return {mapping["uuid"]: mapping for mapping in whole[0]["mappings"]}


@pytest.mark.parametrize(
    ("uuid", "status", "causes", "remark", "has_eps", "sized"),
    [
        ("healthy", "ok", [], None, False, True),
        ("wasteful", "wasteful", [], "short_history", False, True),
        ("steady", "wasteful", [], None, False, True),
        ("burst", "wasteful", [], "sized_for_bursts", False, True),
        ("large-burst", "unknown", [], "hidden_bursts", False, False),
        ("every-minute", "wasteful", [], "sized_for_bursts", False, True),
        ("scaled", "unknown", [], "outgrew_minimum", False, False),
        ("dead-letters", "unknown", [], "uncounted_traffic", False, False),
        ("idle", "wasteful", [], "idle", False, True),
        ("idle.fifo", "wasteful", [], "fifo_batching", False, True),
        ("new", "unknown", [], "no_data", False, False),
        ("ceiling", "at_risk", ["ceiling"], "raises_cap", True, True),
        ("throttles", "at_risk", ["throttles"], None, False, False),
        ("errors", "at_risk", ["errors"], None, False, False),
        ("records", "at_risk", ["errors"], None, False, False),
        ("plateau", "at_risk", ["unknown"], None, True, False),
        ("no-counts", "at_risk", ["ceiling"], "no_event_counts", False, True),
        ("filter", "at_risk", ["ceiling"], "filter", False, False),
        ("shared-function", "at_risk", ["unknown"], "shared_function", False, False),
        ("also-an-api", "at_risk", ["ceiling"], "shared_function", False, False),
        ("shared-queue", "unknown", ["unknown"], "shared_queue", False, False),
        ("foreign", "unknown", [], "foreign_queue", False, False),
        ("one-retry", "ok", [], "stragglers", False, True),
        ("poison", "unknown", [], "failing", False, False),
        ("unseen", "at_risk", ["errors"], None, False, False),
        ("denied", "unknown", [], None, False, False),
    ],
)
def test_what_is_concluded(found, uuid, status, causes, remark, has_eps, sized):
    mapping = found[uuid]
    assert (mapping["status"], [incident["cause"] for incident in mapping["incidents"]]) == (status, causes)
    assert (bool(mapping["eps_per_poller"]), bool(mapping["recommended"])) == (has_eps, sized)
    assert remark in [None, *mapping["remarks"]]
    assert bool(mapping["error"]) == (uuid == "denied")


def test_the_figures(account, found):
    wasteful, ceiling = found["wasteful"], found["ceiling"]
    now, then = wasteful["usd_month"], wasteful["recommended_usd_month"]
    assert (now["poller_floor"], now["pollers_above"], then["poller_floor"]) == (675.25, 0, 0)
    invocations = 5 * 730 * 3600  # of one message and one second, at 128 MB on x86
    function = invocations * (0.2e-6 + 0.125 * 0.0000166667)
    requests = 0.4e-6 * (3 * invocations + 100 / 20 * 730 * 3600)  # with an idle poller's receives
    assert wasteful["cost_usd_month"] == now["likely"] == pytest.approx(675.25 + function + requests, abs=1)
    assert wasteful["saving_usd_month"] == pytest.approx(now["likely"] - then["likely"])
    assert (wasteful["recommended"]["mode"], wasteful["slo"], wasteful["slo_source"]) == (
        "default",
        "p99 < 60s",
        "assumed",
    )
    assert found["denied"]["cost_usd_month"] == 20.26
    eps, (incident,) = ceiling["eps_per_poller"], ceiling["incidents"]
    assert (eps["value"], eps["formula"], eps["example"]) == (80, 100, 10)
    assert 79 < eps["low"] < 80 < eps["high"] < 81
    assert (ceiling["slo_s"], ceiling["slo_source"], incident["max_age_s"]) == (120, "alarm", 570)
    assert [datetime.fromisoformat(incident[key]).timestamp() - account.start for key in ("start", "end")] == [
        3840,
        4740,
    ]
    assert (incident["metrics"]["pollers"], incident["metrics"]["peak_backlog"]) == ([5, 5], 240_000)


def test_a_lower_minimum_would_work_off_a_burst_that_came_at_once(found):
    assert (found["steady"]["recommended"]["min_pollers"] or 0) < 10
    may_be_late = 0.01 * 60 * 30_000  # of an hour's messages
    for uuid, in_time in (("burst", 40_000 - may_be_late), ("every-minute", 30_000 - may_be_late / 60)):
        minimum = found[uuid]["recommended"]["min_pollers"]
        in_ten_seconds = 100 * (minimum * 10 + 100 / 60 * 10**2 / 2)  # at 100 EPS, and 100 more pollers a minute
        assert in_ten_seconds > in_time and minimum < 90


def test_a_mapping_that_fell_behind_lowers_its_minimum_only_on_the_grounds_of_a_saving(found):
    assert found["low-maximum"]["recommended"]["mode"] == "default"
    recommended = found["low-maximum-redriven"]["recommended"]
    assert recommended["min_pollers"] == 5 < recommended["max_pollers"]


def test_the_most_urgent_come_first_and_the_answer_says_what_it_is(whole):
    audit, text, *_ = whole
    statuses = [mapping["status"] for mapping in audit["mappings"]]
    assert statuses == sorted(statuses, key=["at_risk", "wasteful", "unknown", "ok"].index)
    assert (audit["evidence"], len(statuses)) == ("emulated", len(MAPPINGS) - 1)
    for words in (
        "(emulated, not measured on AWS).",
        "AWS denied GetFunctionConfiguration",
        "assumed; --slo",
        "unseen.",
    ):
        assert words in text


def test_progress_counts_the_mappings_that_are_finished(monkeypatch):
    said = []
    with ServedAccount([served(name, {"BatchSize": 10}, {}) for name in ("one", "two")], 60 * MINUTES) as account:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{account.server_port}")
        run_audit([], AuditOptions(), None, said.append)
    reading = "Reading 2 mappings in us-east-1. Nothing is changed."
    assert said == [reading, f"{reading} Finished so far: 1.", f"{reading} Finished so far: 2."]


def test_the_page_draws_each_incident_and_keeps_names_as_text(whole):
    audit, _, page, *_ = whole
    incidents = sum(len(mapping["incidents"]) for mapping in audit["mappings"])
    assert page.count('aria-label="Age of the oldest message"') == incidents > 0
    assert "<img src=x>" not in page and "&lt;img src=x&gt;" in page


def test_every_call_reads_and_the_policy_grants_those_and_no_more(account, whole, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aimed(account)["AWS_ENDPOINT_URL"])
    read_mapping(Account(boto3.Session()), "healthy", AuditOptions())  # as `size --mapping` does
    policy = json.loads((ROOT / "examples/iam-read-only.json").read_text())
    granted = {action for statement in policy["Statement"] for action in statement["Action"]}
    assert all(re.fullmatch(r"\w+:(Get|List|Describe)\w+", call) for call in account.calls)
    assert set(account.calls) - {"sts:GetCallerIdentity"} == granted  # which needs no permission


def test_managed_instances_are_seen_although_botocore_drops_the_field(monkeypatch):
    function = {
        "CapacityProviderConfig": {"LambdaManagedInstancesCapacityProviderConfig": {}},
        "Architectures": ["arm64"],
    }
    with ServedAccount([served("managed", {"BatchSize": 10}, QUIET, function=function)], 60 * MINUTES) as account:
        monkeypatch.setenv("AWS_ENDPOINT_URL", aimed(account)["AWS_ENDPOINT_URL"])
        live_mapping = read_mapping(Account(boto3.Session()), "managed", AuditOptions())
    assert (live_mapping.managed_instances, live_mapping.x86, live_mapping.batch_fill) == (True, False, 1)


def test_named_mappings_under_a_given_limit(account):
    arguments = ["audit", "one-retry", "arn:aws:lambda:us-east-1:1:event-source-mapping:ceiling", "gone"]
    mappings = pollerbench_json(*arguments, "--slo", "max < 1m", "--to", "5m", env=aimed(account))["mappings"]
    assert [(one["uuid"], one["slo"], [i["cause"] for i in one["incidents"]]) for one in mappings] == [
        ("ceiling", "max < 60s", ["ceiling"]),
        ("one-retry", "max < 60s", ["errors"]),
        ("gone", None, []),
    ]
    assert "no SQS mapping 'gone'" in pollerbench("audit", "gone", env=aimed(account), expect=2).stderr


def test_a_folder_for_the_page_is_refused_before_anything_is_read(account, tmp_path):
    before = len(account.calls)
    assert "--html" in pollerbench("audit", "--html", tmp_path, env=aimed(account), expect=2).stderr
    assert len(account.calls) == before


def test_a_quiet_mapping_is_read_by_the_hour_but_for_its_traffic_and_alarms_may_be_denied():
    with ServedAccount([served("healthy", {"BatchSize": 10}, QUIET)], 60 * MINUTES) as account:
        account.refuse = lambda call, request: "AccessDenied" if call == "cloudwatch:DescribeAlarms" else None
        audit = pollerbench_json("audit", env=aimed(account))
    series = len(QUIET) + 4  # the age, the size and the duration are read as several statistics
    assert account.calls.count("cloudwatch:GetMetricData") == 2 and account.points_served <= 3 * series + MINUTES
    assert audit["mappings"][0]["status"] == "ok" and "alarms could not be read" in " ".join(audit["notes"])


def test_histories_from_the_emulators_model():
    tally = accuracy([live(seed) for seed in (0, 3, 5, 7, 9)])
    assert (tally["cause right"], tally["healthy, not called at risk"], tally["failed"]) == (5, 1, 0)
    assert not tally["EPS off by more"]


NOW = datetime(2027, 1, 20, 12, 0, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("start", "end", "hours_ago"),
    [
        (None, None, (336, 0)),
        ("36h", "2 hours ago", (36, 2)),
        ("2027-01-20", "now", (12, 0)),
        ("2027-01-20 09:00", "2027-01-20T13:00+02:00", (3, 1)),
        ("2027-01-20T09:00:10Z", "2027-02-01", (3, 0)),
    ],
)
def test_the_period(start, end, hours_ago):
    assert period_of(start, end, NOW) == tuple(NOW - 30 - 3600 * hours for hours in hours_ago)


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [("16d", None, "--from: CloudWatch keeps"), ("1h", "2h", "before --to"), (None, "01/02/27", "--to: .* not a time")],
)
def test_a_period_that_cannot_be_read(start, end, message):
    with pytest.raises(InputError, match=message):
        period_of(start, end, NOW)


METRIC = {"Namespace": "AWS/SQS", "MetricName": AGE, "Dimensions": [{"Name": "QueueName", "Value": "q"}]}
ABOVE = {"ComparisonOperator": "GreaterThanThreshold", "Threshold": 45, "EvaluationPeriods": 2}


@pytest.mark.parametrize(
    ("alarm", "expected"),
    [
        (METRIC | {"Period": 300}, ((45, 600), "q")),
        ({"Metrics": [{"MetricStat": {"Metric": METRIC, "Period": 60, "Stat": "Maximum"}}]}, ((45, 120), "q")),
        ({"Metrics": [{"MetricStat": {"Metric": METRIC}}, {"Expression": "m / 60"}]}, None),
        (METRIC | {"Statistic": "Sum"}, None),
        (METRIC | {"ComparisonOperator": "LessThanThreshold"}, None),
        (METRIC | {"MetricName": BACKLOG}, None),
    ],
)
def test_which_alarms_give_a_limit(alarm, expected):
    assert age_alarm(ABOVE | alarm) == expected
