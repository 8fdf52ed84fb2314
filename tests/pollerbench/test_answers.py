"""Every command gives a short answer first, and its working only on request."""

import json
import re
import shlex

import pytest
import typer

from command import pollerbench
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
