"""The pages, in a real browser."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from analysis.run.findings import Findings, analyse
from analysis.run.page import run_html
from analysis.run.report import Recipe
from command import pollerbench, pollerbench_json
from experiment.plan.plans import MAX_TRIALS, Plan, parse_plan
from experiment.plan.trial import MAX_SECONDS
from experiment.store.folder import RunFolder
from samples import MARKUP, TAGGED, capacity, made_up, program, saved

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
WIDE, NARROW = {"width": 1280, "height": 720}, {"width": 375, "height": 667}


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else, or logs an error."""
    page, errors = browser.new_page(viewport=WIDE, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: re.match("blob:|data:", request.url) or errors.append(request.url))

    def open_file(path, viewport=WIDE):
        page.set_viewport_size(viewport)
        page.goto(path.as_uri())
        errors.remove(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not errors


def drawn(page, selector):
    chart = page.locator(selector).first
    chart.scroll_into_view_if_needed()
    chart.locator(".gtitle").wait_for()
    return chart


def test_the_run_page(visit, reported):
    page, result = visit(reported.path / "report.html"), json.loads((reported.path / "result.json").read_text())
    for selector, text in ((".evidence", "emulated"), ("h1", result["headline"]), (".next", "What to do")):
        box = page.locator(selector).bounding_box()
        assert text in page.locator(selector).text_content()
        assert box["y"] + box["height"] <= WIDE["height"]

    predictions = drawn(page, "#overview .chart")
    assert predictions.locator(".legendtext").all_text_contents() == [
        "measured",
        "formula",
        "example",
        "formula, unrounded",
    ]
    measured = predictions.evaluate("chart => chart.data.at(-1)")
    eps = result["trials"][8]["eps_per_poller"]
    assert measured["x"][8:] == [eps["value"], None]
    assert measured["error_x"]["array"][8] == pytest.approx(eps["high"] - eps["value"])

    curves = {chart.get_attribute("aria-label") for chart in page.locator("#curves .chart").all()}
    assert curves == {"EPS by message size", "EPS by duration", "EPS by batch size"}
    assert "64KB" in drawn(page, "#curves .chart").text_content()
    window = drawn(page, "#t09 .chart").evaluate("chart => chart.layout.shapes[0]")
    assert [window["x0"], window["x1"]] == result["trials"][8]["window_s"]
    assert drawn(page, "#t10 [aria-label='Message age']").evaluate("chart => chart.layout.shapes[0].y0") == 2
    assert drawn(page, "#t10 [aria-label=Backlog]").locator(".legendtext").all_text_contents() == [
        "measured",
        "predicted",
    ]
    assert page.locator("#t12 details b.bad").first.is_visible()
    assert parse_plan(page.locator("#plan").text_content()) == RunFolder.open(reported.path).plan

    with page.expect_download() as saving:
        predictions.hover()
        predictions.locator(".modebar-btn").first.click()
    assert saving.value.suggested_filename == "emulated-chart.png"
    assert "emulated" in predictions.locator(".gtitle").text_content()
    assert predictions.locator(".annotation").all_text_contents() == ["emulated"]


def test_names_stay_text_and_a_phone_needs_no_sideways_scroll(visit, reported):
    page = visit(reported.path / "report.html", NARROW)
    assert MARKUP in page.locator("tbody th").all_text_contents()
    assert TAGGED in drawn(page, "#t10 .chart").locator(".gtitle").text_content()
    spikes = drawn(page, "#overview [aria-label='Message age']")
    assert TAGGED in spikes.locator(".ytick").all_text_contents()
    spikes.evaluate("chart => Plotly.Fx.hover(chart, { yval: 0 })")
    assert TAGGED in spikes.locator(".hoverlayer .legendtitletext").text_content()
    assert page.locator("img, svg a").count() == 0
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, NARROW["width"]]


def test_the_largest_run_makes_a_small_page_that_keeps_its_peaks(visit, reported, tmp_path):
    folder = RunFolder.open(reported.path)
    findings, recipe = analyse(folder), Recipe.of(folder)
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(100, 999, MAX_SECONDS) for name in findings.timelines["t10"].columns}
    columns["backlog"][12_345] = 49_999_999
    timeline = pl.DataFrame(columns | {"second": range(MAX_SECONDS)})
    names = {f"t{number:03}": str(number).rjust(300, "&") for number in range(MAX_TRIALS)}
    trials = [findings.result.trials[9].model_copy(update={"id": key, "name": name}) for key, name in names.items()]
    recipe = replace(
        recipe,
        plan=Plan(tuple(folder.plan.trials[9].model_copy(update={"name": name}) for name in names.values())),
        read_back=dict.fromkeys(names, recipe.read_back["t10"]),
    )
    path = tmp_path / "report.html"
    result = findings.result.model_copy(update={"trials": trials, "evidence": "aws"})
    path.write_text(run_html(Findings(result, dict.fromkeys(names, timeline)), recipe))
    assert path.stat().st_size < 10_000_000

    page = visit(path)
    backlog = drawn(page, "#t199 [aria-label=Backlog]")
    assert backlog.evaluate("chart => Math.max(...chart.data[0].y)") == 49_999_999
    assert "measured on AWS" in backlog.locator(".gtitle").text_content()
    assert backlog.locator(".annotation").count() == 0
    assert page.locator(".chart.js-plotly-plot").count() < 30


def test_the_trend_page_shows_a_slow_drift(visit, tmp_path):
    runs = saved(tmp_path, *(made_up(capacity(100 - week, TAGGED)) for week in range(12)))
    pollerbench("compare", *runs, "--html", tmp_path / "trend.html")
    chart = drawn(visit(tmp_path / "trend.html", NARROW), ".chart")
    assert chart.evaluate("chart => chart.data[0].y") == list(range(100, 88, -1))
    assert re.fullmatch(rf"EPS .*drifting -11\.0%emulated . {TAGGED}", chart.locator(".gtitle").text_content())


def test_the_sizing_page_marks_the_choice(visit, tmp_path):
    scenario = ["--size", "3KB", "--duration", "250ms", "--peak", "10000", "--hold", "5m", "--slo", "p99 < 10s"]
    choice = pollerbench_json("size", *scenario, "--html", tmp_path / "size.html")["recommended"]
    page = visit(tmp_path / "size.html")
    chart = drawn(page, ".chart")
    marked = chart.evaluate("chart => chart.data.find(trace => trace.name == 'recommended')")
    assert marked["x"][0] >= choice["floor_usd_month"] > 0
    assert marked["y"][0] == pytest.approx(choice["age_random_s"], abs=0.01)
    assert chart.locator(".annotation").all_text_contents() == [f"minimum {choice['min_pollers']}"]
    assert "documented" in page.locator(".evidence").text_content()
