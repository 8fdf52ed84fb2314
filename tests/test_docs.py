"""Every command and plan that the README and docs/ show is run, and prints what the page says."""

import json
import re
import subprocess
import sys

import pytest

from command import ROOT, pollerbench
from pages import INSTALLING, PAGES, examples, outputs

MAX_LINES, MAX_WORDS = 25, 220  # of an answer in the README or the walk-through


def fences(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def lasting(text, commands):
    """The words, without the dates, and the decimals and dollars that another processor may round otherwise."""
    varying = r"\d+" if "pollerbench audit" in commands else r"\d{8}-\d{6}-\w{4}|\d{4}-\d\d-\d\d|\d+\.\d+|\$\d+(\.\d+)?"
    return re.sub(r"#[#.]*", "#", re.sub(f"{varying}|─+", "#", text)).split()


def said(example):
    return example.commands, lasting(example.shown or "", example.commands)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order_and_print_what_it_shows(page, tmp_path):
    own = examples(page)
    if page.name == "README.md":  # the walk-through runs the examples that the two share
        shared = [said(one) for one in examples(ROOT / "docs/walkthrough.md")]
        own = [one for one in own if said(one) not in shared]
    for (commands, shown), printed in zip(own, outputs(page, tmp_path, own), strict=True):
        if shown is not None:
            assert lasting(printed, commands) == lasting(shown, commands), printed
        if page.name in ("README.md", "walkthrough.md"):
            lines = printed.splitlines()
            assert len(lines) <= MAX_LINES and len(printed.split()) <= MAX_WORDS, printed
            assert max(map(len, lines), default=0) <= 100 or "  pollerbench " in max(lines, key=len)


@pytest.mark.parametrize("plan", [plan for page in PAGES for plan in fences(page, "toml")], ids=lambda plan: plan[:24])
def test_a_plan_runs(plan, tmp_path):
    (tmp_path / "plan.toml").write_text(plan)
    result = json.loads(pollerbench("run", "plan.toml", "--simulate", "--json", cwd=tmp_path).stdout)
    assert all(trial["valid"] for trial in result["trials"])


def test_the_readmes_two_commands_are_run_elsewhere():
    assert examples(ROOT / "README.md")[0].commands.splitlines() == list(INSTALLING)
    assert 'pollerbench("run", env=' in (ROOT / "tests/pollerbench/lifecycle/test_local.py").read_text()
    assert ".venv/bin/pytest -n 8" in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_no_command_hides_in_an_output_block_and_every_link_leads_somewhere(page):
    assert not [
        fence for fence in fences(page, "text") if re.search(r"^(\S*\$ )?pollerbench \w+ -", fence, re.MULTILINE)
    ]
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    assert {page.name for page in PAGES[1:]} == set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))


def test_the_benchmarks_load_without_the_tests_import_path():
    modules = re.findall(r"python -m (benchmarks\.\w+)", (ROOT / "docs/benchmarks.md").read_text())
    done = subprocess.run([sys.executable, "-c", f"import {', '.join(modules)}"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
