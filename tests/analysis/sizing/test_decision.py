"""Limits, costs, remedies, the plan and bad input, from the options of `size` and in this process."""

import io
import re
import shlex

import pytest
import typer
from rich.console import Console

from analysis.budget.demand import demand_of
from analysis.budget.estimate import Allowance
from analysis.model.throughput import Limit
from analysis.sizing.answer import answer
from analysis.sizing.inputs.scenario import read_scenario
from analysis.sizing.options import RankedSettings, option_of
from analysis.sizing.page import sizing_html
from analysis.sizing.report import answer_of
from analysis.sizing.wording.terms import facts
from experiment.errors import InputError
from experiment.plan.plans import read_plan
from experiment.plan.trial import MAX_MESSAGES
from pollerbench.cli.commands.size import size
from pollerbench.cli.terminal import show_answer
from samples import capacity, made_up

pytestmark = pytest.mark.usefixtures("without_side_figures", "with_given_batching")

BASE = "--size 3KB --duration 1s --overhead 0 --peak 1000 --hold 10m"
ROOMY = "--account-concurrency 1000000"


def option_at(scenario, place):
    return option_of(scenario, RankedSettings(scenario)[place])


def ask(arguments, base=BASE):
    """A later option outranks the same one in `base`."""
    app = typer.Typer(add_completion=False)
    app.command()(size)
    context = typer.main.get_command(app).make_context("size", shlex.split(f"{base} {arguments}"))
    return read_scenario(context.params)


def short(arguments):
    return answer(ask(arguments), working=False)


@pytest.mark.parametrize(
    ("arguments", "default", "provisioned"),
    [
        (f"--peak 50000 {ROOMY}", (12_500, Limit.DEFAULT_MODE), (100_000, Limit.POLLERS)),
        ("--peak 50000", (10_000, Limit.ACCOUNT), (10_000, Limit.ACCOUNT)),
        ("--groups 40", (400, Limit.GROUPS), (400, Limit.GROUPS)),
        ("--groups 40 --batch 20 --duration 2s", (200, Limit.GROUPS), (133.33, Limit.GROUPS)),
        (f"--batch 1000 --duration 10s --peak 50000 {ROOMY}", (12_000, Limit.IN_FLIGHT), (12_000, Limit.IN_FLIGHT)),
        ("--duration 1ms --account-concurrency 8", (800, Limit.INVOCATION_RATE), (800, Limit.INVOCATION_RATE)),
        (f"--size 1MB --peak 50000 {ROOMY}", (6_250, Limit.DEFAULT_MODE), (10_000, Limit.POLLERS)),
        ("--db-connections 35 --headroom 0", (350, Limit.CAP), (300, Limit.CAP)),
    ],
)
def test_each_limit_sets_the_ceiling(arguments, default, provisioned):
    options = [option_at(ask(f"{arguments} --hold 1s"), place) for place in (0, 1)]
    assert [(option.ceiling_eps, option.ceiling_limit) for option in options] == [default, provisioned]


def test_ages_read_off_a_line_are_those_that_a_prediction_gives():
    scenario = ask("--duration 250ms --baseline 500 --peak 4000 --hold 1m --slo 'p99 < 10s'")
    options = answer(scenario, every_minimum=True).options
    for index in (*range(1, 45, 7), 100):
        listed, exact = options[index], option_at(scenario, index)
        assert listed.age_s == pytest.approx(exact.age_s, 0.03, 0.2)
        assert listed.age_random_s == pytest.approx(exact.age_random_s, 0.15, 0.5)  # it scatters between seeds
        assert (listed.meets_slo, listed.usd_month) == (exact.meets_slo, exact.usd_month)


def test_the_baseline_keeps_capacity_warm():
    cold, warm = (short(f"--baseline {rate}").options[0] for rate in (0, 500))
    assert (cold.ramp_s, warm.ramp_s) == (19, 10)
    assert warm.peak_backlog == pytest.approx(500 * 10 / 2, rel=0.15)  # new invocations take a batch at once


def test_a_ceiling_problem_names_the_free_increase_first():
    sizing = short(f"--baseline 14000 --peak 15000 --slo 'p99 < 10s' {ROOMY}")
    assert (sizing.problem, sizing.recommended.mode) == ("ceiling", "provisioned")
    assert sizing.headline.startswith("First ask AWS Support to raise default mode's limit of 1,250")
    assert "AWS Support" in sizing.remedies[0]
    from_idle = short(f"--peak 15000 --slo 'p99 < 10s' {ROOMY}")
    assert from_idle.headline.startswith("Use provisioned mode")
    assert re.search("AWS Support raises .* for free, but that alone is not enough", from_idle.diagnosis)


def test_each_remedy_works_when_taken():
    asked = "--duration 2s --peak 6000 --hold 2m --slo 'p99 < 20s'"
    sizing = answer(ask(asked))
    assert sizing.recommended is None
    assert "batch of 20" in sizing.remedies[0]
    assert "quota to 2,400" in sizing.remedies[1]
    assert short(f"{asked} --batch 20").recommended
    assert short(f"{asked} --account-concurrency 2400").recommended


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (
            "--groups 40 --hold 1m --slo 'p99 < 9s'",
            "Spread the messages over 200 groups: then provisioned mode is enough.",
        ),
        ("--db-connections 19 --retention 30m", "Raise the cap from 15 to "),
        ("--db-connections 25 --retention 30m", "Raise the queue's retention to 14 days"),
        ("--hold 30s --slo 'p99 < 1s'", "Shorten the function. Relax the SLO: the best p99 age of any setting is 1"),
        ("--hold 30s --slo 'max < 1s'", "Relax the SLO: the best max age of any setting is 1."),
        (
            "--size 256KB --peak 10000 --hold 1m --slo 'p99 < 10s' --account-concurrency 500",
            "over 13 queues, each with a minimum of 200 pollers, and raise the account's concurrency quota to 1,000",
        ),
    ],
)
def test_each_kind_of_remedy_is_worded(arguments, remedy):
    assert remedy in " ".join(answer(ask(arguments)).remedies)


def test_the_terminal_and_the_page_show_the_same_tables():
    sizing, console = (
        answer(ask("--peak 3000 --hold 30s --duration 250ms --slo 'p99 < 10s'")),
        Console(file=io.StringIO(), width=200),
    )
    show_answer(answer_of(sizing), console, explain=True)
    printed = [re.split(r"  +", line.strip()) for line in console.file.getvalue().splitlines()]
    rows = [re.findall(r">([^<]+)</t[hd]>", row) for row in re.findall(r"<tr>.*</tr>", sizing_html(sizing))]
    assert [row for row in rows[:5] if row in printed] == rows[:5]
    assert rows[0][4:6] == ["Likely p99 age", "Cautious p99 age"]
    assert next(row for row in printed if row[0] == "Total") in rows


def test_one_poller_is_singular():
    assert "needs 1 poller and 1 invocation at once" in " ".join(facts(answer(ask("--peak 5"))))


def test_an_slo_shorter_than_the_function_blames_the_function(without_remedies):
    sizing = answer(ask("--slo 'p99 < 1s'"))
    assert (sizing.problem, sizing.recommended) == ("neither", None)
    assert "no wait for a poller, the SLO is missed with a p99 age of 1 s" in sizing.diagnosis


def test_default_mode_is_held_below_an_account_limit_that_it_would_reach():
    assert short("--account-concurrency 150").recommended.max_concurrency == 125  # the peak, and a quarter more
    assert short("--account-concurrency 250").recommended.max_concurrency is None


@pytest.mark.parametrize(
    ("arguments", "outlives"), [("", False), ("--retention 30m", True), ("--baseline 200", True), ("--hold 2d", True)]
)
def test_a_tight_cap_rules_out_provisioned_mode_and_may_lose_messages(arguments, outlives, without_remedies):
    sizing = answer(ask(f"--db-connections 19 --headroom 0 {arguments}"))
    assert (sizing.cap.max_concurrency, sizing.cap.max_pollers, len(sizing.options)) == (19, None, 1)
    assert sizing.cap.outlives_retention is outlives
    assert (sizing.recommended is None) is outlives


def measured(path, eps=9.8, fill=10, **settings):
    """The option for a result file, under a name of the user's, that holds one trial."""
    trial = capacity(eps, width=0, **settings).model_copy(update={"batch_fill": fill})
    (path / "week1.json").write_text(made_up(trial).model_dump_json())
    return f"--measured {path / 'week1.json'}"


def test_a_measured_fill_holds_for_both_modes(tmp_path):
    asked = "--overhead 20ms --peak 300 --slo 'p99 < 10s'"
    documented, sizing = answer(ask(asked)), answer(ask(f"{asked} {measured(tmp_path, fill=1)}"))
    assert sizing.options[0].ramp_s > documented.options[0].ramp_s
    assert (sizing.eps_per_poller, sizing.pollers_at_peak, sizing.concurrency_at_peak) == (9.8, 31, 306)
    assert sizing.options[-1].usd_month.function.low == documented.options[0].usd_month.function.high


PER_MESSAGE = {"duration": "0s", "per_message": "50ms"}


@pytest.mark.parametrize(
    ("trial", "arguments"),
    [
        ({"batch_window": "5s"}, "--batch-window 5s"),
        ({"batch": 20}, "--batch 20"),
        ({"duration": "100ms..900ms"}, "--duration 0.1s..0.9s"),
        (PER_MESSAGE, "--duration 500ms"),
    ],
)
def test_a_measurement_is_taken_for_its_own_workload(trial, arguments, tmp_path):
    assert ask(f"{arguments} {measured(tmp_path, **trial)}").provisioned.eps_per_unit == pytest.approx(9.8)


@pytest.mark.parametrize(
    ("trial", "arguments", "message"),
    [
        ({}, "--batch-window 5s", 'Run a plan with .* batch_window = "5s"'),
        ({"batch_window": "5s"}, "", "It measured: .* Batching window: 5 s"),
        ({}, "--groups 7", "Run a plan with .* groups = 7"),
        ({"duration": "500ms"}, "--duration 100ms..900ms", "It measured: .* Function duration: 500 ms\\."),
        (PER_MESSAGE, "--duration 100ms..900ms", "duration: 50 ms for each message"),
        (PER_MESSAGE | {"fill": 4}, "--duration 500ms", "Messages in a batch: 4"),
        (PER_MESSAGE | {"per_message": "10ms..90ms"}, "--duration 100ms..900ms", "10 ms to 90 ms for each message"),
    ],
)
def test_a_measurement_is_not_stretched_to_a_similar_workload(trial, arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ask(f"{arguments} {measured(tmp_path, **trial)}")


def test_a_month_by_part():
    scenario = ask("--size 10KB --hold 1h --peaks-per-month 10 --memory 1024 --price poller_hour=$0.01")
    cost, messages = option_at(scenario, 3).usd_month, 36e6  # a minimum of 4, with 10 needed for 10 hours
    assert (cost.poller_floor, cost.pollers_above) == (4 * 7.30, 6 * 10 * 0.01)
    idle_polls = 4 * 720 * 3600 / 20
    assert cost.sqs_polling.low == round((2 * messages / 10 + idle_polls) * 0.4e-6, 2)  # 100 KB is two chunks
    assert cost.sqs_polling.high == round((messages + idle_polls) * 0.4e-6, 2)
    assert cost.sqs_send_delete.low == round(3 * messages / 10 * 0.4e-6, 2)
    assert cost.function.low == round(messages / 10 * (0.2e-6 + 0.0000133334), 2)
    assert cost.total.low == pytest.approx(29.2 + 0.6 + 3.09 + 4.32 + 48.72, abs=0.02)


def proof(arguments, path, base=BASE):
    scenario = ask(arguments, base)
    return answer(scenario, plan=path, working=False).plan, read_plan(path).trials[0]


def test_the_plan_warms_up_and_holds_the_real_peak(tmp_path):
    written, trial = proof("--baseline 500 --hold 20m --slo 'p99 < 30s'", tmp_path / "plan.toml")
    assert trial.load.segments == ((18, 50, 500), (10, 500, 500), (1200, 1000, 1000))
    assert (str(trial.slo), trial.poller_range, written.notes) == ("p99 < 30s", None, [])


@pytest.mark.parametrize("account", [40, 150, 200, 300, 1000])
@pytest.mark.parametrize("slo", ["max < 4s", "max < 1h"])
def test_the_printed_command_passes_preflight(account, slo, tmp_path, without_remedies):
    scenario = ask(f"--hold 20s --peak {min(1000, 8 * account)} --slo '{slo}' --account-concurrency {account}")
    words = answer(scenario, plan=tmp_path / "plan.toml", working=False).plan.run_on_aws.split()
    share = float(words[words.index("--max-share") + 1]) if "--max-share" in words else 0.5
    ((attempt,),) = Allowance(account, share).waves(read_plan(tmp_path / "plan.toml").attempts)
    guard = attempt.guard_concurrency
    assert guard is None or guard >= 1.25 * demand_of(attempt.trial).expected_concurrency


def test_a_hold_beyond_a_trials_limits_is_cut_and_says_so(tmp_path):
    written, trial = proof(f"--peak 10000 --hold 3h {ROOMY}", tmp_path / "plan.toml")
    assert MAX_MESSAGES - 20_000 < trial.load.total <= MAX_MESSAGES
    assert "replays 83.3 min of the 3 h" in written.notes[0]
    assert "--emulate account_concurrency=1000000" in written.run_locally
    assert "--max-cost" in written.run_on_aws


def test_the_plan_of_a_long_recording_replays_its_worst_spell(tmp_path):
    (tmp_path / "t.csv").write_text("seconds,rate\n0,40\n90000,300\n90060,40\n200000,2000\n200060,40\n400000,40\n")
    base = f"--size 3KB --duration 1s --traffic {tmp_path / 't.csv'}"
    _, trial = proof("--slo 'p99 < 5s'", tmp_path / "plan.toml", base)
    assert trial.load.segments == ((10, 40, 40), (60, 2000, 2000), (3540, 40, 40))
    assert str(trial.slo) == "p99 < 5s"


def test_only_an_unedited_plan_is_replaced(tmp_path):
    path = tmp_path / "plan.toml"
    proof("", path)
    assert proof("--peak 900", path)[1].load.peak == 900
    path.write_text(edited := path.read_text().replace("900", "950"))
    with pytest.raises(InputError, match="name another file"):
        proof("", path)
    assert path.read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--size 3", "--size: '3' is not a size"),
        ("--size 2MB", "--size: must be from 1B to 1MB"),
        ("--duration 0", "--duration: must be above zero"),
        ("--peak 0", "--peak: must be from"),
        ("--peak 10.000", "--peak: '10.000' is ambiguous"),
        ("--baseline 2000", "--peak: must be at least --baseline"),
        ("--slo 10s", "--slo: '10s' is not an SLO"),
        ("--batch 100 --batch-window 0", '--batch-window: a batch above 10 needs a window of at least "1s"'),
        ("--headroom 20%", "--headroom: it has no effect without --db-connections"),
        ("--db-connections 100 --headroom 20", "write it like 20% or 0.2"),
        ("--db-connections 2", "lowest MaximumConcurrency is 2"),
        ("--traffic t.csv", "--peak and --traffic"),
        ("--price poler_hour=1", "did you mean poller_hour"),
        ("--mapping uuid --scale 2", "--scale: it multiplies recorded traffic, which --peak replaces"),
        ("--price logs_gb=1", "--price: logs_gb has no effect"),
        ("--price fifo_million=1", "--price: fifo_million has no effect: without --groups"),
        ("--groups 5 --price sqs_million_tier2=1", "--price: sqs_million_tier2 has no effect: a FIFO queue"),
        ("--batch 50 --batch-window 60s --visibility-timeout 30s", "--visibility-timeout: .* hold a message for 61 s"),
        ("--errors 2% --retention 2m", "--retention: this is too short. .* retries, 72 s apart"),
        ("--memory 64", "--memory: must be from 128MB to 10240MB"),
        ("--measured nowhere", "nowhere is not a run folder"),
    ],
)
def test_bad_input_names_the_option_and_the_fix(arguments, message):
    with pytest.raises(InputError, match=message):
        ask(arguments)


def test_a_missing_option_is_named_with_an_example():
    with pytest.raises(InputError, match="--hold is missing: add --hold 20m"):
        ask("--size 3KB --duration 1s --peak 5", base="")
