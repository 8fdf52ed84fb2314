"""The search for the cheapest whole setting, and the alternatives beside it."""

import pytest

from analysis.sizing.decision import decide
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.monthly import monthly_cost
from benchmarks.sizing_grid import cheapest_below
from command import size

ORDERS = (
    "--size p50=3KB,p99=40KB --duration p50=180ms,p99=1.4s --init 1.8s --record-failures 0.5% --visibility-timeout 30s"
    ' --memory 512MB --baseline 500 --peak 6000 --hold 20m --peaks-per-month 60 --slo "p99 < 10s"'
)
STEADY = '--size 1KB --baseline 200 --peak 600 --hold 20s --slo "p99 < 30s"'
SALE = '--size 1KB --duration 400ms --baseline 50 --peak 600 --hold 5m --slo "p99 < 4s" --batch-window 0s'


@pytest.fixture(scope="module")
def sale():
    return size(SALE)


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """The answer and its page."""
    page = tmp_path_factory.mktemp("steady") / "page.html"
    return size(f"{STEADY} --duration 100ms --html {page}"), page.read_text()


def kinds(sizing):
    return {one["kind"]: one for one in sizing["alternatives"]}


def test_a_window_brings_orders_under_900_dollars(short_answer, without_side_figures):
    free, fixed = (short_answer(f"{ORDERS} {option}")["recommended"] for option in ("", "--batch-window 0s"))
    assert (free["batch"], fixed["batch_window_s"]) == (10, 0) and free["batch_window_s"] > 0
    assert free["usd_month"]["likely"] < 900 < fixed["usd_month"]["likely"]


def test_the_alternatives_say_which_no_trial_can_prove(sale):
    found = kinds(sale)
    assert {kind: found[kind]["provable"] for kind in ("default", "scheduled", "larger_batch")} == {
        "default": True,
        "scheduled": False,
        "larger_batch": False,
    }
    assert found["default"]["mode"] == "default" and not found["default"]["meets_slo"]


def test_the_worst_minute_and_the_margins_stand_beside_the_slo(sale, short_answer, without_side_figures):
    assert sale["worst_minute_s"] > sale["recommended"]["age_s"]
    more, slower = sale["margin"]["traffic"], sale["margin"]["duration"]
    assert more > 1 and slower > 1
    setting = "--min-pollers {min_pollers} --max-pollers {max_pollers}"
    today = f"{SALE} {setting.format(**sale['recommended'])} --cap none"
    for factor, meets in ((0.9 * more, True), (1.1 * more, False)):
        grown = today.replace("--baseline 50 --peak 600", f"--baseline {50 * factor:.0f} --peak {600 * factor:.0f}")
        assert short_answer(grown, expect=None)["current"]["meets_slo_oldest_first"] is meets


@pytest.mark.parametrize(
    ("options", "batch_changes", "window_changes"),
    [
        ("--duration 100ms", False, True),
        ("--duration 100ms --per-message 2ms", True, True),
        ("--duration 100ms --per-message 2ms --batch 10", False, True),
        ("--duration 100ms --per-message 2ms --batch 10 --batch-window 0s", False, False),
    ],
)
def test_only_what_is_known_and_was_not_given_changes(
    options, batch_changes, window_changes, short_answer, without_side_figures
):
    chosen = short_answer(f"{STEADY} {options}")["recommended"]
    assert (chosen["batch"] != 10, chosen["batch_window_s"] != 0) == (batch_changes, window_changes)


def test_a_batch_size_that_was_given_stays_and_a_cheaper_one_is_named(short_answer):
    asked = "--size 1KB --duration 900ms --per-message 2ms --baseline 50 --peak 900 --hold 15s --slo 'p99 < 12s'"
    sizing = short_answer(f"{asked} --batch 10")
    chosen, other = sizing["recommended"], sizing["cheaper_batch"]
    assert chosen["batch"] == 10 and other["floor_usd_month"] < chosen["floor_usd_month"]
    taken = short_answer(f"{asked} --batch {other['batch']} --batch-window {other['batch_window_s']}s")
    assert other == taken["recommended"]
    assert f"A batch of {other['batch']} is cheaper" in " ".join(sizing["conditions"])


def test_no_cheaper_batch_is_named_without_a_time_for_each_message(steady):
    assert steady[0]["cheaper_batch"] is None


def test_a_duration_of_thin_batches_is_not_assumed_for_full_ones(tmp_path, short_answer, without_side_figures):
    plan = tmp_path / "plan.toml"
    trial = 'size = "1KB"\nduration = "1s"\nslo = "p99 < 30s"\nprofile = [{ rate = 5, hold = "1m" }]'
    plan.write_text(f"[size]\ntimed_fill = 2\n[[trial]]\n{trial}")
    chosen = short_answer(str(plan))["recommended"]
    assert (chosen["batch"], chosen["batch_window_s"]) == (10, 0)
    busier = short_answer(f"{plan} --peak 200 --batch 10 --batch-window 0s --plan {tmp_path / 'busier.toml'}")
    assert busier["eps_per_poller"] == pytest.approx(10 * 10 / 5.02)
    assert short_answer(str(tmp_path / "busier.toml"))["eps_per_poller"] == busier["eps_per_poller"]


def test_a_function_that_slows_is_capped_where_it_delivers_most(short_answer, without_side_figures):
    backlog = '--size 1KB --duration 1s --backlog 3000000 --batch-window 0s --slo "max < 1h"'
    sizing = short_answer(f"{backlog} --slowdown 200=1x,400=3x,800=9x")
    assert sizing["recommended"]["max_concurrency"] == 204  # 200 are running, and 4 are in Lambda's overhead of 20 ms


def test_provisioned_concurrency_is_shown_only_where_cold_starts_are_the_cause():
    spike = '--size 1KB --duration 200ms --peak 400 --hold 10s --slo "p99 < 3s" --batch-window 0s'
    cold = size(f"{spike} --init 6s", expect=1)
    assert kinds(cold)["provisioned_concurrency"]["meets_slo"]
    assert "provisioned_concurrency" not in kinds(size(spike))


def test_the_page_plots_every_setting_that_was_tried(steady):
    tried, page = steady[0]["tried"], steady[1]
    assert len({one["batch_window_s"] for one in tried}) > 1
    assert all(str(one["usd_month"]) in page for one in tried)


def test_no_point_of_a_grid_passes_and_is_clearly_cheaper(without_side_figures):
    typed = {"size": "1KB", "duration": "400ms", "baseline": "20", "peak": "500", "hold": "20s", "slo": "p99 < 4s"}
    scenario = read_scenario(typed)
    usd = decide(scenario, working=False).recommended.usd_month.likely
    cheapest, _ = cheapest_below(scenario, usd * 1.2)
    assert cheapest is not None
    assert monthly_cost(scenario, cheapest).likely >= usd / 1.05
