"""What every command shares: exit 1 means a miss, and a failure has a sentence, a log and no secret."""

import json
import os
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from accounts import SPIKE, write_plan
from command import ROOT, finish, pollerbench, sabotaged, start
from pollerbench.cli.main import build_app

FOLDER = ROOT / "tests/formats/1"
SIZE = ("size", "--size", "3KB", "--duration", "1s", "--peak", "500", "--hold", "1m", "--slo", "p99 < 10s")
COMMANDS = sorted(path.stem for path in (ROOT / "pollerbench/cli/commands").glob("[a-z]*.py"))


def test_version():
    assert pollerbench("--version").stdout == f"pollerbench {version('pollerbench')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_takes_verbose(command):
    assert "--verbose" in CliRunner().invoke(build_app(), [command, "--help"]).stdout


def test_the_list_of_commands_cuts_no_sentence_short():
    listing = CliRunner().invoke(build_app(), ["--help"]).stdout.partition("Options:")[2]
    assert sorted(re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE)) == COMMANDS
    assert "..." not in listing


@pytest.mark.parametrize("args", [SIZE, ("init", "--json"), ("--help",)], ids=lambda args: args[0])
def test_a_reader_that_leaves_changes_no_exit_code(args):
    reading, writing = os.pipe()
    os.close(reading)
    said = pollerbench(*args, stdout=writing).stderr.splitlines()
    assert [line for line in said if not line.startswith("Searching for the cheapest setting")] == []
    os.close(writing)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_an_answer_that_is_lost_exits_2(tmp_path):
    with Path("/dev/full").open("w") as full:
        said = pollerbench("report", FOLDER, "--out", tmp_path, "--json", stdout=full, expect=2).stderr
        assert "could not be written to stdout: No space left" in said
        pollerbench("init", "nothing", "--json", stdout=full, stderr=full, expect=2)
        folder = shutil.copytree(FOLDER, tmp_path / "run")
        pollerbench("resume", folder, stdout=full, expect=1)  # its own miss: the answer is in the folder too
    assert (folder / "run.log").read_text().endswith("exit 1\n")


def test_a_log_that_cannot_be_written_changes_nothing(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "run")
    (folder / "run.log").mkdir()
    assert "Report: " in pollerbench("resume", folder, expect=1).stderr


@pytest.mark.parametrize(("descriptor", "code"), [(0, 0), (1, 2), (2, 0)])
def test_a_closed_stream(descriptor, code):
    done = pollerbench(*SIZE, "--json", preexec_fn=lambda: os.close(descriptor), expect=code)
    assert "could not be written to stdout" in done.stderr if code else json.loads(done.stdout)["recommended"]


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ({"csv": "~nobody-here/x.csv"}, "home folder"),
        ({"rate": 10**400, "hold": "1s"}, "rate: a number of 401 digits is too large"),
        ({"csv": "x.csv", "scale": 10**400}, "scale: a number of 401 digits is too large"),
    ],
)
def test_an_outlandish_plan_is_bad_input(tmp_path, step, says):
    assert says in pollerbench("run", write_plan(tmp_path, SPIKE | {"profile": [step]}), expect=2).stderr


def test_an_mfa_profile_with_no_terminal_is_bad_input(tmp_path):
    (tmp_path / "config").write_text(
        "[profile keys]\naws_access_key_id = a\naws_secret_access_key = b\n[profile mfa]\nsource_profile = keys\n"
        "role_arn = arn:aws:iam::123456789012:role/r\nmfa_serial = arn:aws:iam::123456789012:mfa/m\n"
    )
    env = {"AWS_CONFIG_FILE": str(tmp_path / "config")}
    assert "MFA code" in pollerbench("cleanup", "--profile", "mfa", env=env, start_new_session=True, expect=2).stderr


@pytest.mark.parametrize("error", ["ZeroDivisionError", "EOFError", "BrokenPipeError", "BaseException"])
def test_a_crash_exits_4_and_leaves_its_traceback_in_a_log(tmp_path, error):
    crash = f"import experiment.errors as p\ndef crash(*_): raise {error}('the cause')\np.suggest = crash"
    env = sabotaged(tmp_path, "pollerbench", crash) | {"TMPDIR": str(tmp_path)}
    said = pollerbench("init", "nothing", env=env, expect=4).stderr
    assert f"{error}: the cause" in said
    assert "in crash" in Path(re.search("The log is in (.*)", said)[1]).read_text()


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (("cleanup",), 5),
        (("send", "--queue-url", "http://127.0.0.1:9/1/q", "--size", "1KB", "--rate", "1", "--for", "1s"), 2),
    ],
    ids=["cleanup", "send"],
)
def test_a_proxys_password_is_never_shown(tmp_path, args, code):
    env = {"HTTP_PROXY": "socks5://bob:hunter2@127.0.0.1:9", "NO_PROXY": "", "no_proxy": "", "AWS_MAX_ATTEMPTS": "1"}
    env |= sabotaged(tmp_path, "pollerbench", "import loadgen.sender as s; s.GIVE_UP_S = 0.5")
    env["TMPDIR"] = str(tmp_path)
    assert "hunter2" not in str(pollerbench(*args, "--json", env=env, expect=code))
    with start(*args, "--verbose", env=env) as process:
        said = process.communicate()[1]
    assert process.returncode == code
    assert " pollerbench.cli.main: " in said
    assert "hunter2" not in said + "".join(path.read_text() for path in tmp_path.glob("*.log"))


def test_redacted_reports_name_no_host_and_hold_no_secret_that_the_folder_does(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    record["command"] += ["--bind", "127.0.0.2:5599", "--bind=build-7.acme.test"]
    message = f"Worker anns-laptop_{'0a' * 16} left 10.1.2.3 via socks5://gate:9 (x-amz-security-token:hunter2 host)"
    record["trials"][0]["failure"] = {"code": "aws_failed", "message": message}
    (folder / "run.json").write_text(json.dumps(record))
    done = finish(start("report", folder, "--redact", "--out", tmp_path / "shared"), expect=3)
    shared = done.stdout + "".join(path.read_text() for path in (tmp_path / "shared").iterdir())
    private = ("127.0.0.2", "acme.test", "anns-laptop", "10.1.2.3", "gate:9", "hunter2")
    assert [word for word in private if word in shared] == []
    assert "Worker [host] left" in shared
    assert re.search(r"Not redacted.*run\.log", done.stderr)
