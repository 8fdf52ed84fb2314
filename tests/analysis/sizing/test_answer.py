"""What `size` reads and what its answer says, through the real command in this process."""

import json
import re
import shlex
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from analysis.live import LiveMapping
from analysis.reports.wording import bare
from analysis.sizing.decision import decide
from analysis.sizing.scenario import MONTH_S
from experiment.errors import InputError
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import read_plan
from experiment.traffic.series import Series
from pollerbench.cli.main import build_app

pytestmark = pytest.mark.usefixtures("without_side_figures", "with_given_batching", "without_working")

APP = build_app()
SALE = "--size 3KB --duration 250ms --baseline 500 --peak 10000 --hold 20m --slo 'p99 < 10s'"
SMALL = "--size 3KB --duration 1s --baseline 20 --peak 700 --hold 15s --slo 'p99 < 8s'"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def with_working(without_working, monkeypatch):
    """But for all 199 minimums, which `test_size` covers."""
    monkeypatch.setattr("analysis.sizing.answer.decide", lambda scenario, **_: decide(scenario))


def command(arguments, expect=0):
    done = CliRunner().invoke(APP, shlex.split(arguments), catch_exceptions=False)
    assert expect in (None, done.exit_code), done.output
    return done.stdout


def size(arguments, expect=0):
    return json.loads(command(f"size {arguments} --json", expect))


def said(arguments, expect=0):
    """The short answer, unless the arguments have --explain."""
    return " ".join(command(f"size {arguments}", expect).split())


def scaling(option):
    return option["min_pollers"], option["max_pollers"], option["max_concurrency"]


def write_rows(path, spacing_s, rates):
    path.write_text("seconds,rate\n" + "".join(f"{row * spacing_s},{rate}\n" for row, rate in enumerate(rates)))


EVERY_KEY = (
    "--size p50=3KB,p99=40KB --duration p50=180ms,p99=1.4s --per-message 1ms..3ms --init 1.8s --record-failures 0.1%"
    " --errors 0.1% --groups 4000 --hot-groups 30=10% --backlog 500 --peak 600 --hold 1m --slo 'p90 < 20s over 5m'"
    " --visibility-timeout 90s"
)


@pytest.mark.parametrize(
    "arguments",
    [
        EVERY_KEY,
        f"{SMALL} --account-concurrency 400 --overhead 50ms --retention 1h --peaks-per-month 4 --price poller_hour=1",
        f"{SMALL} --slo 'max < 2m' --db-connections 300 --headroom 10% --architecture x86_64",
        f"{SMALL} --slo 'max < 2m' --max-concurrency 100",
        "--size 3KB --duration 100ms --peak 40000 --hold 2h --account-concurrency 5000",
        "--size 3KB --duration 2s --batch 1 --backlog 2000",
        "--size 3KB --duration 1s --traffic short.csv --scale 2 --slo 'p99 < 10s'",
        "--size 3KB --duration 1s --traffic long.csv --scale 2 --slo 'p99 < 1m'",
    ],
)
def test_the_written_plan_gives_the_same_answer(arguments, tmp_path, with_working):
    write_rows(tmp_path / "short.csv", 60, [50, 700, 50])
    write_rows(tmp_path / "long.csv", 15_000, [1, 9, 1])  # longer than a trial may last
    (tmp_path / "plans").mkdir()
    first, again = size(f"{arguments} --plan plans/p.toml"), size("plans/p.toml")
    for key in ("recommended", "oldest_first", "options", "peak_eps", "total_messages", "slo", "workload", "burst"):
        assert again[key] == first[key], key
    assert scaling(again["current"]) == scaling(first["recommended"])


def test_every_key_reaches_the_plan(tmp_path):
    size(f"{EVERY_KEY} --plan p.toml")
    table = read_plan(tmp_path / "p.toml").trials[0].table()
    words = shlex.split(EVERY_KEY)
    typed = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    del typed["peak"], typed["hold"]
    assert {key: str(table[key]) for key in typed} == typed


def test_options_outrank_the_plan(with_working):
    size(f"{SMALL} --plan p.toml")
    for change in ("--duration 500ms", "--peak 500", "--hold 20s", "--slo 'p99 < 30s'", "--db-connections 400"):
        changed, direct = size(f"p.toml {change}"), size(f"{SMALL} {change}")
        assert changed["options"] == direct["options"], change
    assert scaling(size("p.toml --max-concurrency 900")["current"]) == (None, None, 900)
    rebatched = size("p.toml --batch 5")
    assert (rebatched["current"]["batch"], rebatched["recommended"]["batch"]) == (10, 5)


SPIKE = '[[trial]]\nsize = "3KB"\nduration = "1s"\nprofile = [{ rate = 100, hold = "30s" }]\n'


def test_candidates_are_one_scenario_and_other_trials_must_be_named(tmp_path):
    (tmp_path / "p.toml").write_text(f"{SPIKE}min_pollers = [2, 5]")
    assert (size("p.toml")["current"], size("p.toml --scale 2")["total_messages"]) == (None, 6000)
    (tmp_path / "p.toml").write_text(f'{SPIKE}name = "a"\nbatch = [5, 10]')
    with pytest.raises(InputError, match="add --trial, one of 'a batch=5', 'a batch=10'"):
        size("p.toml")
    assert size("p.toml --trial 'a batch=5'")["recommended"]["batch"] == 5


@pytest.mark.parametrize(
    ("plan", "arguments", "message"),
    [
        ('[[trial]]\nsize = "3KB"\nduration = "1s"', "", "no spike trial"),
        (f"[size]\nretension = '1d'\n{SPIKE}", "", r"p.toml: \[size\]: retension: unknown key; did you mean retention"),
        (f"[size]\nwarm_up = '1h'\n{SPIKE}", "", "leave nothing of the profile"),
        (SPIKE, "--trial other", "no spike trial 'other'"),
        (SPIKE, "--min-pollers 5 --max-concurrency 50", "--max-concurrency: AWS refuses it"),
        (SPIKE, "--cap 1", "--cap: must be at least 2, or none"),
        (SPIKE, "--errors 1", "--errors: .* percent sign"),
        (SPIKE, "--hot-groups 3=50%", "--hot-groups: needs a FIFO queue"),
        (SPIKE, "--duration 20s --visibility-timeout 2s", "--visibility-timeout: .* hold a message for 20 s"),
        (SPIKE, "--groups 9 --batch 100 --max-concurrency 20", "--batch: today's setting is in default mode"),
        (f'{SPIKE}batch_window = "5s"', "--groups 9", "--batch-window: .* only in provisioned mode"),
    ],
)
def test_bad_input_names_its_place(plan, arguments, message, tmp_path):
    (tmp_path / "p.toml").write_text(plan)
    with pytest.raises(InputError, match=message):
        size(f"p.toml {arguments}")


def test_todays_setting_is_a_row_with_its_result_and_cost():
    arguments = f"{SMALL} --min-pollers 2 --max-pollers 3 --cap none"
    sizing = size(arguments)
    current = sizing["current"]
    assert (sizing["peak_eps"], sizing["total_messages"], size(SMALL)["current"]) == (700, 10_500, None)
    assert (scaling(current), current["meets_slo"], current["floor_usd_month"]) == ((2, 3, None), False, 13.51)
    text = command(f"size {arguments} --explain")
    assert re.search(rf"minimum 2 \(today\) .* \$13.51 +\${current['usd_month']['likely']:,.2f}", text)
    assert "MaximumPollers 3, misses the SLO" in text
    assert "can exceed the cap of 800" in said(f"{SMALL} --min-pollers 20 --db-connections 1000")
    assert "a peak of 700 a second and 10,500 messages in all" in text


def test_the_likely_total_lies_in_the_range_and_is_its_low_end_for_busy_pollers(with_working):
    sizing = size(SMALL)
    for cost in (option["usd_month"] for option in sizing["options"]):
        assert cost["total"]["low"] <= cost["likely"] <= cost["total"]["high"]
    likely = sizing["recommended"]["usd_month"]["likely"]
    assert f"Cost: About ${likely:,.0f} a month" in sizing["headline"]
    assert f"which is likely ${likely:,.2f} Part Low (full batches) High" in said(f"{SMALL} --explain")
    busy = size("--size 3KB --duration 1s --baseline 1000 --peak 1000 --hold 1h")["recommended"]["usd_month"]
    assert busy["likely"] == pytest.approx(busy["total"]["low"], rel=0.001)
    assert busy["likely"] < busy["total"]["high"]


@pytest.mark.parametrize(
    ("keys", "rate"),
    [
        ('duration = "250ms"', 20),
        ('duration = "2s"\nmin_pollers = 5', 30),
        ('duration = "180ms"\ngroups = 50\nmin_pollers = 4', 100),
    ],
)
def test_the_likely_total_is_what_a_simulated_trial_costs(keys, rate, tmp_path):
    (tmp_path / "p.toml").write_text(f'[[trial]]\nsize = "3KB"\n{keys}\nprofile = [{{ rate = {rate}, hold = "2m" }}]')
    cost = json.loads(command("run p.toml --simulate --json"))["trials"][0]["cost_usd"]
    simulated = (cost["pollers"] + cost["sqs"] + cost["function"]) * MONTH_S / 120
    likely = size(f"p.toml --baseline {rate}")["current"]["usd_month"]["likely"]
    assert likely == pytest.approx(simulated, rel=0.05)


def test_alarms_are_printed_only_on_request():
    texts = [command(f"size {SMALL} {option}") for option in ("", "--explain", "--show cli")]
    assert ["update-event-source-mapping" in text for text in texts] == [False, True, True]
    assert [text.count("put-metric-alarm") for text in texts] == [0, 0, 2]


def test_the_answer_names_the_batching_that_it_changes(tmp_path):
    fifo = SPIKE.replace("100", "50") + 'groups = 10\nbatch = 100\nbatch_window = "5s"\nmin_pollers = 2'
    (tmp_path / "own.toml").write_text(fifo)
    kept = size("own.toml")["recommended"]
    assert (kept["mode"], kept["batch"], kept["batch_window_s"]) == ("provisioned", 100, 5)
    sizing = size("own.toml --batch any --batch-window any --plan p.toml")
    assert "Batch size 10 (now 100), no batching window (now 5 s)" in sizing["headline"]
    assert "--batch-size 10" in sizing["snippets"]["cli"]
    assert read_plan(tmp_path / "p.toml").trials[0].batch == 10
    assert "Remove MaximumConcurrency 900" in said(f"{SMALL} --max-concurrency 900")
    assert "Turn provisioned mode off" in said(f"{SMALL} --min-pollers 50 --slo 'p99 < 2m'")


def test_a_remedy_is_the_least_cap_that_will_do():
    asked = "--size 3KB --duration 266ms --baseline 200 --peak 3000 --hold 1m --slo 'p99 < 5s'"
    text = said(f"{asked} --db-connections 300", expect=1)
    least, headroom, connections = re.search(
        r"Raise the cap from 240 to (\d+) .*--headroom (\S+), or --db-connections (\d+)", text
    ).groups()
    assert (least, headroom) == ("300", "0")
    for way in (f"--cap {least}", f"--db-connections 300 --headroom {headroom}", f"--db-connections {connections}"):
        said(f"{asked} {way}")
    said(f"{asked} --cap {int(least) - 1}", expect=1)


def test_coarse_rows_come_with_the_largest_burst_that_the_setting_survives(tmp_path):
    asked = "--size 3KB --duration 1s --traffic t.csv --slo 'p99 < 10s'"
    write_rows(tmp_path / "t.csv", 60, [50, 50, 200, 50, 50])
    sizing = size(asked)
    burst, (minimum, maximum, _) = sizing["burst"], scaling(sizing["recommended"])
    assert re.search(rf"The setting survives the busiest row's [^.]*, at {bare(burst['eps'])} a second", said(asked))
    for seconds, survives in ((int(burst["seconds"]), True), (int(burst["seconds"]) - 1, False)):
        bunched = [12_000 // seconds] * seconds + [0] * (60 - seconds)
        write_rows(tmp_path / "t.csv", 1, [50] * 120 + bunched + [50] * 120)
        sizing = size(f"{asked} --min-pollers {minimum} --max-pollers {maximum}", expect=None)
        assert (sizing["current"]["meets_slo"], sizing["burst"]) == (survives, None)


def test_it_says_when_batches_are_cut_short(without_remedies):
    asked = "--size 1KB --duration 30s --batch 1000 --peak 500 --hold 90s --slo 'p99 < 33.3s'"
    text = said(f"{asked} --explain", expect=None)
    assert re.search(r"Batches fill to only \d{3} of 1,000 messages, because no more polls fit", text)
    assert "payload stops at 6 MB" in said("--size 1MB --duration 1s --peak 5 --hold 1m --explain")
    assert "Batches fill" not in said(f"{SMALL} --explain")


def test_it_says_how_hot_a_fifo_group_may_be():
    asked = "--size 3KB --duration 180ms --groups 400 --peak 600 --hold 30s --slo 'p99 < 8s'"
    text = said(asked)
    percent = float(re.search(r"No FIFO message group may carry over ([\d.]+)% of the messages", text)[1])
    assert "high-throughput mode" in text
    assert "may carry over" not in said(f"{asked} --hot-groups 1={percent}%")
    assert "Split the hot groups" in said(f"{asked} --hot-groups 1={1.5 * percent:g}%", expect=1)


def test_a_backlog_needs_no_other_traffic():
    sizing = size("--size 3KB --duration 2s --batch 1 --backlog 200000 --account-concurrency 5000")
    assert sizing["recommended"]["drain_s"] == pytest.approx(446, rel=0.02)
    assert "Default mode must scale up: it clears the backlog in 4" in sizing["diagnosis"]
    assert sizing["traffic"] == "200,000 messages waiting, then 0 new ones a second"


def test_waiting_for_a_fifo_group_is_no_ramp_problem(without_remedies):
    sizing = size("--size 3KB --duration 5s --groups 20 --baseline 5 --peak 20 --hold 30s --slo 'p99 < 8s'", expect=1)
    assert sizing["problem"] == "neither"
    assert "earlier ones of their FIFO group" in sizing["diagnosis"]


def test_failures_that_block_fifo_groups_have_a_remedy():
    asked = (
        "--size 1KB..40KB --duration p50=180ms,p99=1.4s --init 1.8s --groups 400 --hot-groups 3=10% --baseline 20"
        " --peak 200 --hold 2m --slo 'p99 < 10s' --visibility-timeout 90s"
    )
    text = said(f"{asked} --record-failures 0.5%", expect=1)
    assert "Handle failures inside the function, as a failed message waits 90 s" in text
    assert "under default mode" in text, "no number of pollers helps"
    said(asked)


def test_a_quiet_queue_is_told_of_the_20_seconds_and_how_to_avoid_them():
    asked = "--size 1KB --duration 100ms --batch 2 --peak 0.01 --hold 1h --slo 'max < 10s'"
    text = said(f"{asked} --batch-window 5s --explain", expect=1)
    assert "may hold a batch for 20 s" in text
    assert "Set the batching window to 0: then default mode is enough" in text
    assert "20 s" not in said(f"{asked} --explain")


def test_a_maximum_that_could_take_the_account_comes_with_a_reservation():
    sizing = size(SALE)
    reserved = sizing["reserved_concurrency"]
    assert reserved == 675  # 200 pollers of 100 a second, in batches of 10 that take 270 ms, and a quarter more
    assert f"reserved concurrency of {reserved}" in sizing["headline"]
    assert all(
        re.search(rf"(?i)reserved.?concurrent.?executions\W+{reserved}", text) for text in sizing["snippets"].values()
    )
    within = size(f"{SALE} --account-concurrency {reserved}")
    assert scaling(within["recommended"]) == scaling(sizing["recommended"])
    assert size(SMALL)["reserved_concurrency"] is None


def test_a_setting_that_passes_only_with_throttles_is_recommended_and_says_so():
    text = said(f"{SALE} --account-concurrency 300 --slo 'p99 < 20s'")
    assert "needs too much of it for a reservation" in text
    assert "At times Lambda throttles the function" in text


@pytest.mark.parametrize(
    ("option", "held"),
    [("--batch 50", True), ("--memory 2048MB", True), ("--batch 20 --per-message 1ms", False), ("", False)],
)
def test_it_says_when_the_functions_time_is_held_constant(option, held):
    assert ("time is held constant" in said(f"{SMALL} --slo 'p99 < 1m' {option}")) is held


LIVE = LiveMapping(
    uuid="u",
    mapping=MappingSetting(batch=10),
    enabled=True,
    modified_at=None,
    filtered=False,
    function="consumer",
    memory_mb=1024,
    x86=False,
    managed_instances=False,
    reserved=None,
    concurrency=3000,
    shared_function=False,
    queue="orders",
    shared_queue=False,
    foreign_queue=False,
    retention_s=86_400,
    visibility_timeout_s=60,
    delay_s=0,
    evidence="aws",
    size=5000,
    size_range=(900, 60_000),
    duration_s=0.27,
    duration_percentiles={50: 0.18, 90: 0.55, 99: 1.4, 100: 3},
    error_rate=0.001,
    batch_fill=4,
    passed_share=None,
    traffic=Series.of_counts([0, 60, 120], [600, 6000, 600], 60),
)
MAPPING = "--mapping u --slo 'p99 < 30s'"


@pytest.fixture
def live(monkeypatch):
    return lambda **changes: monkeypatch.setattr(
        "pollerbench.cli.commands.size.live_mapping_of", lambda typed: typed["mapping"] and replace(LIVE, **changes)
    )


def test_the_plan_has_the_live_consumers_tail_sizes_and_errors_and_says_what_it_lacks(live, tmp_path):
    live()
    sizing = size(f"{MAPPING} --plan learnt.toml")
    (learnt,) = read_plan(tmp_path / "learnt.toml").trials
    assert (str(learnt.duration), learnt.errors, learnt.memory) == ("p50=180ms,p90=550ms,p99=1.4s,max=3s", 0.001, 1024)
    assert (learnt.size.mean, learnt.size.limit) == (pytest.approx(5000, rel=0.01), 60_000)
    for text in (" ".join(sizing["conditions"]), (tmp_path / "learnt.toml").read_text()):
        assert "does not show the cold start (--init) and records that fail" in text
        assert "batches that held 4 of 10" in text
    assert scaling(size("learnt.toml")["recommended"]) == scaling(sizing["recommended"])
    assert json.loads(command("run learnt.toml --simulate --json --emulate account_concurrency=3000"))["trials"][0][
        "slo_met"
    ]
    assert "(--init)" not in said(f"{MAPPING} --init 1s")


def test_a_function_with_a_reservation_is_not_told_to_make_another(live):
    live(reserved=500, concurrency=500, traffic=LIVE.traffic.scaled(30))
    sizing, again = size("--mapping u --slo 'p99 < 6s' --plan learnt.toml"), size("learnt.toml")
    assert sizing["recommended"]["max_pollers"] * 10 > 500
    assert sizing["reserved_concurrency"] is again["reserved_concurrency"] is None


def test_todays_setting_does_not_meet_the_slo_if_every_invocation_times_out(live):
    live(timeout_s=2)
    sizing = size(f"{MAPPING} --duration 5s --errors 0% --slo 'p90 < 60s'")
    assert sizing["current"]["meets_slo"] is False
    assert "misses p90 < 60s: the function's timeout is shorter than its work" in sizing["today"]
    assert "the function's timeout is 2 s" in sizing["today"]
    assert "--timeout 6\n" in sizing["snippets"]["cli"]


def test_a_live_redrive_policy_and_retention_are_judged_and_mended(live):
    live(max_receives=1, retention_s=60)
    sizing = size(MAPPING)
    assert "The queue's maxReceiveCount is 1." in sizing["today"]
    assert "Raise the queue's retention from 60 s to 4 days" in sizing["headline"]
    least = re.search(r"maxReceiveCount (\d+) or more", sizing["headline"])[1]
    for text in sizing["snippets"].values():
        assert f"maxReceiveCount to at least {least}. Raise the queue's retention" in text.replace("\n# ", " ")
    live(max_receives=int(least))
    sizing = size(MAPPING)
    assert sizing["current"]["meets_slo"]
    assert "maxReceiveCount" not in sizing["snippets"]["cli"]


def test_failed_records_without_partial_responses_are_taken_to_raise_an_error(live):
    live(mapping=MappingSetting(partial_batch=False))
    assert "assumes that the function raises an error" in said(f"{MAPPING} --record-failures 0.01%")


def test_an_x86_function_is_priced_as_one(live):
    costs = []
    for x86 in (False, True):
        live(x86=x86)
        costs.append(size(f"{MAPPING} --price lambda_million=0")["current"]["usd_month"]["function"]["low"])
    assert costs[1] / costs[0] == pytest.approx(1.25, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"filtered": True, "passed_share": 0.01}, "its filter passes 1% of the messages"),
        ({"filtered": True}, "its filter passes an unknown share"),
        ({"managed_instances": True}, "runs on Lambda Managed Instances"),
    ],
)
def test_a_mapping_that_the_model_does_not_cover_is_refused(live, changes, message):
    live(**changes)
    with pytest.raises(InputError, match=message):
        size(MAPPING)


def test_a_live_maximum_is_a_cap_until_it_is_lifted(live, tmp_path, without_remedies):
    live(mapping=MappingSetting(min_pollers=2, max_pollers=2), traffic=LIVE.traffic.scaled(15))
    sizing = size(f"{MAPPING} --plan learnt.toml", expect=1)
    assert [scaling(option) for option in sizing["options"]] == [(None, None, 20), (2, 2, None)]
    assert "Today's maximum allows 20 invocations at once, and is kept as a cap" in " ".join(sizing["conditions"])
    assert read_plan(tmp_path / "learnt.toml").trials[0].poller_range == (2, 2)
    lifted = size(f"{MAPPING} --cap none --batch 5")
    assert (scaling(lifted["current"]), lifted["current"]["batch"]) == ((2, 2, None), 10)
    assert "Batch size 5 (now 10)" in lifted["headline"]
