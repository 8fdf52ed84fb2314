"""Every command gives a short answer first, and its working only on request."""

import json
import re
import shlex
import threading

import pytest
import typer

from accounts import SPIKE, emulated_account, write_plan
from command import pollerbench
from pollerbench.cli import waiting
from pollerbench.cli.main import build_app
from pollerbench.cli.overview import COMMANDS

WORKLOAD = ["--size", "3KB", "--duration", "1s", "--peak", "300", "--hold", "20s", "--slo", "p99 < 3s"]
SIZED = {
    "pollers": "",
    "default mode": "--slo 'p99 < 1m'",
    "no setting": "--slo 'p99 < 1s'",
    "a schedule": "--peak 900 --peaks-at '09:00 UTC'",
    "another batch": "--per-message 2ms --batch 2 --init 1s",
}


@pytest.mark.parametrize("options", SIZED.values(), ids=SIZED)
def test_explain_only_adds_to_the_short_answer(options):
    """The short answer is worked out without the alternatives, and must not depend on them."""
    short, full = (
        pollerbench("size", *WORKLOAD, *shlex.split(options), *more, expect=None).stdout for more in ([], ["--explain"])
    )
    answer, _, hint = short.rstrip().rpartition("\n")
    assert hint.startswith("Add --explain") and full.startswith(answer)
    assert "Cautious p99 age" in full and "Cautious p99 age" not in short
    assert re.fullmatch(r"[^.]+\.", answer.partition("\n")[0])  # one sentence
    assert all(f"\n{label}: " in answer for label in ("Confidence", "Next"))


def test_the_short_answer_has_only_what_applies():
    plain = pollerbench("size", *WORKLOAD, "--slo", "p99 < 5m", "--batch-window", "0s").stdout
    assert not re.search("FIFO|group|once a minute|example|batching window can|calibrate", plain)
    assert (
        "No FIFO message group may carry" in pollerbench("size", *WORKLOAD, "--slo", "p99 < 1m", "--groups", 500).stdout
    )


def test_progress_is_one_line_for_each_trial_and_the_working_needs_no_second_run(tmp_path):
    done = pollerbench("run", "--simulate", "--out", "first", cwd=tmp_path)
    trials = [trial["name"] for trial in json.loads((tmp_path / "first/result.json").read_text())["trials"]]
    assert sorted(re.findall(r"^ *\d+:\d\d (.*): \w+", done.stderr, re.MULTILINE)) == sorted(trials)
    answer, _, hint = done.stdout.rstrip().rpartition("\n")
    explained = pollerbench(*shlex.split(hint.partition("pollerbench ")[2]), cwd=tmp_path).stdout
    explained = re.sub(r"^AWS's example: .*\n", "", explained, flags=re.MULTILINE)  # a term, defined under its table
    assert explained.startswith(answer) and "Limited by" in explained.removeprefix(answer)


def test_help_lists_the_commands_in_their_order_of_use_each_with_an_example_that_parses():
    listed = re.findall(r"^  (\w+) .*?^ +\$ (.*?)$", pollerbench("--help").stdout, re.MULTILINE | re.DOTALL)
    commands = typer.main.get_command(build_app()).commands
    assert [example.split()[1] for _, example in listed][:5] == ["calibrate", "size", "prove", "check", "audit"]
    assert [example for _, example in listed] == list(COMMANDS.values()) and set(COMMANDS) == set(commands)
    for name, example in COMMANDS.items():
        commands[name].make_context(name, shlex.split(example.partition(" > ")[0])[2:])
        assert example in commands[name].get_help(typer.Context(commands[name]))


def test_audit_rehearses_on_example_mappings_and_never_reads_the_users_account():
    found = json.loads(pollerbench("audit", "--simulate", "--slo", "p99 < 30s", "--json").stdout)
    statuses = [
        (one["queue"], one["status"], [each["cause"] for each in one["incidents"]]) for one in found["mappings"]
    ]
    assert (found["evidence"], statuses) == (
        "emulated",
        [("orders", "at_risk", ["ceiling"]), ("emails", "wasteful", [])],
    )
    assert "--simulate does not read" in pollerbench("audit", "--simulate", "--region", "eu-west-1", expect=2).stderr


def test_the_cost_comes_with_its_high_end_where_that_is_much_higher():
    arguments = ["size", *WORKLOAD, "--baseline", 100]
    cost = json.loads(pollerbench(*arguments, "--json").stdout)["recommended"]["usd_month"]
    assert f"It is ${cost['total']['high']:,.0f} if producers never batch." in pollerbench(*arguments).stdout


def test_a_plans_setting_is_not_called_todays(tmp_path):
    pollerbench("size", *WORKLOAD, "--plan", "plan.toml", cwd=tmp_path)
    assert pollerbench("size", "plan.toml", cwd=tmp_path).stdout.startswith("Use the setting that you gave, Minimum")


def test_no_run_on_aws_is_suggested_that_would_be_refused_or_could_not_pass(tmp_path):
    slowing = ["--slo", "p99 < 1m", "--slowdown", "100=1x,200=3x", "--plan", "slowing.toml"]
    hopeless = ["--slo", "p99 < 0.5s", "--min-pollers", 2, "--plan", "hopeless.toml"]
    for options in (slowing, hopeless):
        next_step = pollerbench("size", *WORKLOAD, *options, cwd=tmp_path, expect=None).stdout.partition("Next: ")[2]
        assert "pollerbench" in next_step and "--aws" not in next_step


def test_a_setting_that_missed_is_not_labelled_as_the_one_to_use(tmp_path):
    for slo, label in (("max < 20s", "\nSetting: "), ("max < 0.1s", "\nTried: ")):
        plan = write_plan(tmp_path, SPIKE | {"slo": slo})
        assert label in pollerbench("run", plan, "--simulate", cwd=tmp_path, expect=None).stdout


def test_the_command_that_check_suggests_asks_the_same_question(tmp_path):
    plan = write_plan(tmp_path, SPIKE, SPIKE | {"name": "slow one", "duration": "30s"})
    answer = pollerbench("check", plan, "--trial", "slow one", "--assume", "slots=3", expect=1).stdout
    sized = pollerbench(*shlex.split(re.search("^  pollerbench (.*)", answer, re.MULTILINE)[1]), expect=1).stdout
    assert "slots=3" in sized and "age of 30 s" in sized


def test_size_says_when_production_makes_it_lift_todays_maximum():
    with emulated_account("example=1") as account:
        uuid = min(one["UUID"] for one in account.mappings())
        answer = pollerbench("size", "--mapping", uuid, "--slo", "p99 < 30s", "--explain", env=account.env).stdout
    assert "This allows more than today's maximum of 30 invocations" in answer
    assert not re.search("no setting .*is enough|The cap is 30", answer)


def test_no_status_covers_a_prompt_before_there_is_something_to_say(capsys, monkeypatch):
    monkeypatch.setattr(waiting, "_QUIET_S", 0)
    asked = threading.Event()
    with waiting.showing(lambda: asked.set() or ""):
        assert asked.wait(10)
    assert capsys.readouterr().err == ""
