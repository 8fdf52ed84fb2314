import csv
import html
import io
import json
import re
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from analysis.budget.demand import floor_usd_month
from analysis.reports import wording as common
from analysis.reports.markdown import escape
from analysis.reports.timeline import thinned
from analysis.result import Result
from analysis.run.files import REPORTS
from analysis.run.markdown import summary_markdown
from analysis.run.redaction import Redactor
from analysis.run.report import answer_of
from analysis.spike import wording as spike_words
from command import pollerbench
from experiment.plan.plans import Plan, parse_plan
from experiment.store.folder import RunFolder
from pollerbench.cli.terminal import show_answer
from samples import ACCOUNT, MARKUP, PRIVATE, TAGGED, capacity, made_up, spike

GUIDE = "https://docs.aws.amazon.com/lambda/latest/dg/with-sqs.html"
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def result_of(path):
    return Result.model_validate_json((path / "result.json").read_text())


def on_a_terminal(result):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80)
    show_answer(answer_of(result), console, explain=True)
    return console.file.getvalue().splitlines()


def test_every_file_says_emulated_at_its_start(reported):
    for name in REPORTS:
        assert "emulated" in (reported.path / name).read_text()[:600], name


def test_plain_lines_give_the_evidence_and_the_answer_first_and_the_next_step_last(reported):
    result, lines = result_of(reported.path), reported.printed.splitlines()
    assert lines[0].startswith("Emulated, not measured on AWS:")
    assert lines[0] == result.headline
    assert lines[-2:] == [f"Next: {common.printable(result.next_step)}", "Add --explain to see the working."]
    assert any(line.startswith(MARKUP) and " 98.0 " in line for line in lines)
    assert any(line.startswith("- denied: ") and "Ask for access." in line for line in lines)
    assert "\x1b" not in reported.printed


def test_a_terminal_of_80_columns_loses_no_figure(reported):
    lines = on_a_terminal(result_of(reported.path))
    assert max(map(len, lines)) <= 80
    assert not any("\u2026" in line for line in lines)
    for figures in (r"98\.0 +97\.\d to 98\.\d +100 +10 *$", r" 100 +concurrency"):  # its row in each table
        assert any(line.startswith(MARKUP[:4]) and re.search(figures, line) for line in lines)


def test_names_of_the_built_in_plans_stay_on_one_line():
    trials = [spike(8, "max_concurrency"), spike(25, "sale min_pollers=10"), capacity(98, "linearity pollers=16")]
    lines = on_a_terminal(made_up(*trials))
    assert [sum(line.startswith(trial.name) for line in lines) for trial in trials] == [2, 2, 2]


def test_junit_has_a_failure_for_a_missed_slo_and_an_error_for_an_invalid_trial(reported):
    root = ElementTree.parse(reported.path / "junit.xml").getroot()
    cases = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert cases[MARKUP] == cases[f"calm {ACCOUNT}"] == ["system-out"]
    assert cases[TAGGED] == ["failure", "system-out"]
    assert cases["denied"] == ["error", "system-out"]
    for element in (root, root[0]):
        assert [element.get(key) for key in ("tests", "failures", "errors")] == ["12", "1", "1"]


def test_trials_csv_has_the_figures_and_no_formula(reported):
    text = (reported.path / "trials.csv").read_text()
    rows, trials = list(csv.DictReader(io.StringIO(text))), result_of(reported.path).trials
    assert float(rows[8]["eps_per_poller"]) == trials[8].eps_per_poller.value
    assert (float(rows[9]["age_p99_s"]), rows[9]["slo_met"]) == (trials[9].age_s.p99, "false")
    assert (rows[11]["valid"], rows[11]["eps_per_poller"]) == ("false", "")
    assert "aws_failed" in rows[11]["problems"]
    assert rows[8]["name"].replace("'", "") == MARKUP
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_timeline_csv_accounts_for_every_message(reported):
    totals = dict(pl.read_csv(reported.path / "timeline.csv").group_by("trial").agg(pl.sum("processed")).rows())
    assert totals == {trial.id: trial.messages.processed for trial in result_of(reported.path).trials}


@pytest.mark.parametrize("name", ["summary.md", "report.html"])
def test_a_report_stands_alone(reported, name):
    text = html.unescape((reported.path / name).read_text()).replace("\\$", "$")
    said = [
        "ceil(10 / duration in seconds) * batch size",
        "10 EPS for one of 1 s",
        GUIDE,
        "The emulator is built to follow the formula",
        "Messages: 1 KB. Function duration: 500 ms. Batch size: 10.",
        "Messages a second: 20 for 3s, then 600 for 4s (2,460 in all)",
        "MinimumPollers 2, MaximumPollers 200",
        "$13.51",  # 2 pollers for 730 hours at $0.00925
    ]
    assert [words for words in said if words not in text] == []


def test_a_summary_from_aws_does_not_speak_of_the_emulator(reported):
    result = made_up(capacity(98), evidence="aws")
    summary = summary_markdown(result, Plan(RunFolder.open(reported.path).plan.trials[:1]))
    assert GUIDE in summary
    assert "emulat" not in summary


def test_a_problem_that_trials_share_is_said_once():
    lines = on_a_terminal(made_up(capacity(None, "a"), capacity(None, "b")))
    assert [line for line in lines if "throttled" in line] == ["- a and b: Lambda throttled it."]


@pytest.mark.parametrize(
    ("keys", "setting", "usd", "load"),
    [
        ('profile = [{ rate = 90, ramp = "1m" }]', "default mode", 0, "from 0 to 90 over 60s (2,700 in all)"),
        (
            'max_concurrency = 5\nreserved_concurrency = 9\nprofile = [{ rate = 0.5, hold = "2s" }]',
            "default mode, MaximumConcurrency 5, reserved concurrency 9",
            0,
            "0.5 for 2s (1 in all)",
        ),
        (
            "min_pollers = 100\n"
            'profile = [{ repeat = 3, steps = [{ rate = 10, hold = "5s" }, { rate = 30, hold = "5s" }] }]',
            "MinimumPollers 100, MaximumPollers 200",
            675.25,
            "20 on average and 30 at the peak, for 30s (600 in all)",
        ),
    ],
)
def test_a_spikes_setting_cost_and_load(keys, setting, usd, load):
    (trial,) = parse_plan(f'[[trial]]\nsize = "1KB"\nduration = "1s"\n{keys}').trials
    assert (spike_words.setting(trial), floor_usd_month(trial)) == (setting, usd)
    assert spike_words.workload(trial).endswith(f"Messages a second: {load}.")


def test_a_multiple_is_given_in_times(reported):
    findings = " ".join(result_of(reported.path).explanation)
    assert "% of the formula's prediction, and 4.1 to 9.8 times the example's" in findings


def test_the_summary_renders_names_as_text(reported):
    tokens = GITHUB.parse((reported.path / "summary.md").read_text())
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close", "link_open", "link_close"}
    assert [child.attrs["href"] for child in inline if child.type == "link_open"] == [GUIDE]
    assert {MARKUP, TAGGED, "missed", "met", "invalid"} <= {child.content.replace("\u2060", "") for child in inline}
    assert not any("@all" in child.content for child in inline)


@given(st.text("ab1 \\`*_[]()<>|~&#!:.-+=@;/", min_size=1, max_size=12).filter(str.strip))
def test_any_text_survives_markdown(text):
    tokens = GITHUB.parse(escape(text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [child.content.replace("\u2060", "") for child in tokens[1].children] == [text.strip()]


def test_redact_leaves_nothing_private_and_touches_no_original(reported, tmp_path):
    before = {path: path.read_bytes() for path in reported.path.rglob("*") if path.is_file()}
    done = pollerbench("report", reported.path, "--redact", "--out", tmp_path / "shared", "--json", expect=3)
    written = {path.name: path.read_text() for path in (tmp_path / "shared").iterdir()}
    assert sorted(written) == sorted(REPORTS)
    for secret in PRIVATE:
        assert secret.encode() in before[reported.path / "report.html"]
        assert not [name for name, text in (written | {"stdout": done.stdout}).items() if secret in text], secret
    assert json.loads(done.stdout) == json.loads(written["result.json"])
    assert "Ask for access." in written["summary.md"]
    assert re.search("Not redacted.*run.json, plan.toml", done.stderr)
    assert before == {path: path.read_bytes() for path in before}
    assert result_of(tmp_path / "shared").trials[8] == result_of(reported.path).trials[8]


@pytest.mark.parametrize("profile", ["emulated", "spike", "3KB", "1s", "p99", "t01", "2027"])
def test_a_profile_named_like_a_setting_spoils_no_setting(reported, profile):
    record = RunFolder.open(reported.path).record.model_copy(update={"command": ["--profile", profile]})
    result = made_up(capacity(98), spike(8))
    assert Redactor(record).result(result) == result


def test_report_refuses_what_is_no_run_and_spares_another_runs_reports(reported, tmp_path):
    assert "not a run folder" in pollerbench("report", tmp_path, expect=2).stderr
    shutil.copy(reported.path / "run.json", tmp_path)
    assert "holds another run" in pollerbench("report", reported.path, "--out", tmp_path, expect=2).stderr


@given(st.lists(st.none() | st.integers(0, 10**7), min_size=1, max_size=60), st.integers(3, 9))
def test_thinning_keeps_every_spans_extremes_in_order(values, span):
    kept = thinned(pl.Series(values, dtype=pl.Int64), span)
    for index, start in enumerate(range(0, len(values), span)):
        known = [value for value in values[start : start + span] if value is not None]
        expected = sorted([min(known), max(known)], key=known.index) if known else [None, None]
        assert kept[2 * index : 2 * index + 2] == expected


@pytest.mark.parametrize(
    ("value", "measured", "calculated"),
    [
        (0, "0", "0"),
        (0.01234, "0.0123", "0.0123"),
        (1.5, "1.50", "1.5"),
        (9.9996, "10.0", "10"),
        (100, "100.0", "100"),
        (12_000.4, "12,000", "12,000"),
    ],
)
def test_figures(value, measured, calculated):
    assert (common.figure(value), common.bare(value)) == (measured, calculated)
