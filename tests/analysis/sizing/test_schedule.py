"""A scheduled minimum: when it is high, and its text put through the tools that will read it."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from cfnlint import api as cfn_lint
from cfnlint.decode import cfn_yaml

from analysis.sizing.timetable import DAY_MINUTES, PeakTimes, Timetable
from command import pollerbench_json
from experiment.errors import InputError
from pasting import CDK_APP, QUEUE, TEMPLATE, UUID, call_of, properties

SALE = '--size 3KB --duration 250ms --baseline 50 --peak 1000 --hold 20m --slo "p99 < 5s" --batch-window 0s'
# Each is raised 15 minutes early, and lowered 15 minutes after its peak has ended.
CRONS = {"cron(45 8 * * ? *)", "cron(15 18 * * ? *)", "cron(35 9 * * ? *)", "cron(5 19 * * ? *)"}


@pytest.fixture(scope="module")
def sizing():
    return pollerbench_json("size", *shlex.split(SALE), "--peaks-at", "09:00,18:30 Europe/London")


def check_schedules(sizing, schedules):
    """Each is an expression and the input of its call."""
    high, most = (sizing["recommended"][key] for key in ("min_pollers", "max_pollers"))
    minimums = {cron: int(re.search(r"MinimumPollers\W+(\d+)", call)[1]) for cron, call in schedules}
    assert minimums.keys() > CRONS and len(minimums) == len(CRONS) + 1  # the other one lowers it every hour
    assert {cron for cron, minimum in minimums.items() if minimum == high} == {
        "cron(45 8 * * ? *)",
        "cron(15 18 * * ? *)",
    }
    assert set(minimums.values()) == {high, 2}
    assert all(re.search(rf"MaximumPollers\W+{most}\b", call) for _, call in schedules)


def check_template(sizing, template):
    schedules = properties(template, "Scheduler::Schedule")
    check_schedules(sizing, [(one["ScheduleExpression"], json.dumps(one["Target"]["Input"])) for one in schedules])
    assert {one["ScheduleExpressionTimezone"] for one in schedules} == {"Europe/London"}
    # So a deployment during a peak does not lower it.
    pollers = properties(template, "::EventSourceMapping")[-1]["ProvisionedPollerConfig"]
    assert pollers["MinimumPollers"] == sizing["recommended"]["min_pollers"]


def test_the_cloudformation_text_passes_cfn_lint(sizing):
    text = TEMPLATE + sizing["snippets"]["cloudformation"]
    assert cfn_lint.lint(text, regions=["us-east-1"]) == []
    check_template(sizing, cfn_yaml.loads(text))


def test_the_cdk_text_synthesises(sizing, tmp_path):
    texts = json.dumps([sizing["snippets"]["cdk"]])
    done = subprocess.run([sys.executable, "-c", CDK_APP, tmp_path], input=texts, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    check_template(sizing, *json.loads(done.stdout))


def test_the_cli_text_makes_valid_calls(sizing):
    aws = """sleep() { :; }; aws() { case $2 in
      get-event-source-mapping) echo arn:aws:lambda:us-east-1:111122223333:event-source-mapping:a;;
      create-role) echo arn:aws:iam::111122223333:role/pollers;;
      create-schedule) printf '%s\\t' "$@"; echo;;
      get-*) echo 30;;
    esac }\n"""
    env = {"PATH": os.defpath, "MAPPING_UUID": UUID, "QUEUE_NAME": QUEUE}
    done = subprocess.run(["sh", "-ec", aws + sizing["snippets"]["cli"]], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    calls = [call_of(words[0], words[1:-1]) for words in (line.split("\t") for line in done.stdout.splitlines())]
    check_schedules(sizing, [(call["ScheduleExpression"], call["Target"]["Input"]) for call in calls])
    assert {json.loads(call["Target"]["Input"])["Uuid"] for call in calls} == {UUID}


def test_a_schedule_pays_for_the_minimum_only_around_the_peaks():
    sale = "--size 3KB --duration 250ms --peak 10000 --hold 1h --slo 'max < 4s' --peaks-per-month 4 --batch-window 0s"
    sizing = pollerbench_json("size", *shlex.split(sale), "--account-concurrency", 5000)
    idle = sizing["recommended"]["min_pollers"] - 2  # for a quarter of an hour on each side; the peak needs 98 more
    assert 60 < idle < 98
    hours = 2 * 730 + 4 * (98 + idle / 2)
    assert sizing["scheduled"]["pollers_usd_month"] == pytest.approx(hours * 0.00925, rel=0.01)


def test_the_saving_counts_more_than_the_pollers(sizing):
    (scheduled,) = (one for one in sizing["alternatives"] if one["kind"] == "scheduled")
    always, cost = sizing["recommended"]["usd_month"], scheduled["usd_month"]
    assert always["likely"] - cost["likely"] > always["poller_floor"] - cost["poller_floor"] > 0
    assert not scheduled["provable"]


@pytest.mark.parametrize("times", ["09:00 UTC", "00:05,23:50 UTC", "01:20 Europe/London", "09:00,09:40,10:07 UTC"])
def test_whenever_a_deployment_comes_the_minimum_is_high_for_each_peak_and_soon_low_again(times):
    peaks = PeakTimes.parse(times)
    raised = peaks.raised(20 * 60)
    changes = Timetable(peaks.zone, raised, 2, 30, 60).changes
    sets = {60 * hour + one.minute: one.min_pollers for one in changes for hour in one.hours}
    in_peak = {(peak + later) % DAY_MINUTES for peak in peaks.minutes for later in range(-15, 20)}
    for deployed in range(0, DAY_MINUTES, 7):
        minimum, idle = 30, 0
        for minute in (one % DAY_MINUTES for one in range(deployed, deployed + DAY_MINUTES)):
            minimum = sets.get(minute, minimum)
            assert minimum == 30 or minute not in in_peak
            idle += minimum == 30 and minute not in raised
        assert idle <= 75


@pytest.mark.parametrize("peak_minute", [180, 540])
def test_a_recorded_peak_lies_within_its_raised_time_wherever_the_file_starts(tmp_path, peak_minute, short_answer):
    rates = (2000 if 0 <= minute % DAY_MINUTES - peak_minute < 30 else 50 for minute in range(2 * DAY_MINUTES))
    rows = "".join(f"{60 * minute},{rate}\n" for minute, rate in enumerate(rates))
    (file := tmp_path / "traffic.csv").write_text(f"seconds,rate\n{rows}")
    options = '--size 1KB --duration 250ms --slo "p99 < 5s" --batch-window 0s --peaks-at "09:00 UTC"'
    sizing = short_answer(f"{options} --traffic {file}")
    assert sizing["scheduled"]["min_pollers_between"] == 2 < sizing["recommended"]["min_pollers"]


def test_a_raise_avoids_the_hour_that_summer_time_skips():
    assert min(PeakTimes.parse("01:30 Europe/London").raised(60)) == 59


@pytest.mark.parametrize(
    ("text", "cause"),
    [("09:00", "time zone"), ("9am UTC", "not a time from"), ("09:00 EST", "not a time zone"), ("", "time zone")],
)
def test_bad_times_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        PeakTimes.parse(text)
