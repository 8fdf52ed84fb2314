import json
import shlex

import pytest
from typer.testing import CliRunner

from analysis.sizing.decision import decide
from pollerbench.cli.main import build_app


@pytest.fixture
def without_working(monkeypatch):
    """--json judges only what the short answer needs: no margin, no alternatives and not all 199 minimums."""
    monkeypatch.setattr("analysis.sizing.answer.decide", lambda scenario, **_: decide(scenario, working=False))


@pytest.fixture
def short_answer(without_working):
    """`size --json` without its working. It runs in this process, and so the fixtures below apply to it."""

    def size(arguments, expect=0):
        done = CliRunner().invoke(build_app(), ["size", *shlex.split(arguments), "--json"], catch_exceptions=False)
        assert expect in (None, done.exit_code), done.output
        return json.loads(done.stdout)

    return size


@pytest.fixture
def without_remedies(monkeypatch):
    """Each takes a search of its own. `test_decision` and `test_answer` cover them."""
    monkeypatch.setattr("analysis.sizing.decision.remedies", lambda *_: [])


@pytest.fixture
def without_side_figures(monkeypatch):
    """They take half of an answer's time, and `test_behaviours`, `test_search` and `check`'s tests cover them."""
    for name in ("_doubts", "_best_in_other_mode"):
        monkeypatch.setattr(f"analysis.sizing.decision.{name}", lambda *_: [])
    for name in ("_margin", "worst_minute_s", "scheduled", "with_larger_batch", "with_provisioned_concurrency"):
        monkeypatch.setattr(f"analysis.sizing.decision.{name}", lambda *_: None)
    monkeypatch.setattr("analysis.gate.wording.consumer.margin_of", lambda *_: None)


@pytest.fixture
def with_given_batching(monkeypatch):
    """`test_search` and `test_advice` cover the search for another."""
    monkeypatch.setattr("analysis.sizing.scenario.Scenario.may_change", lambda *_: False)
