"""`size`'s sentence, text to paste, plan and commands all say the same, and following any of them works."""

import json
import random
import re
import shlex
import textwrap
import tomllib
from pathlib import Path

import pytest
from botocore import xform_name
from cfnlint.decode import cfn_yaml
from typer.testing import CliRunner

from pollerbench.cli.main import build_app

pytestmark = pytest.mark.usefixtures("without_side_figures", "without_remedies", "without_working")

APP = build_app()
ORDERS = (
    "--size p50=3KB,p99=40KB --duration p50=180ms,p99=1.4s --init 1.8s --record-failures 0.5% --visibility-timeout 30s"
    " --baseline 500 --peak 6000 --hold 1m --slo 'p99 < 10s'"
)
NEAR_THE_QUOTA = "--size 1KB --duration 1s --batch 1 --baseline 50 --peak 700 --hold 1m --slo 'p99 < 10s'"
BACKLOG = "--size 3KB --duration p50=180ms,p99=1.4s --backlog 5000000 --slo 'max < 30m'"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(arguments, expect=0):
    done = CliRunner().invoke(APP, shlex.split(arguments), catch_exceptions=False)
    assert expect in (None, done.exit_code), f"{arguments}\n{done.output}"
    return done.stdout


def sentence(output):
    """The headline, and the labelled points below it."""
    return " ".join(" ".join(output.split("\n\n")[:2]).split())


def words(output):
    return " ".join(output.split())


def text_to_paste(output, form):
    """Without the alarms, which `test_snippets` puts through the tools that read them."""
    return output.partition(f"The setting as {form}\n")[2].partition("\n# Add these")[0]


def number_after(name, text):
    return int(re.search(rf"{name} ([\d,]*\d)", text)[1].replace(",", ""))


def planned():
    return tomllib.loads(Path("plan.toml").read_text())["trial"][0]


def other_consumer(draw):
    """A mapping, its function and its queue that AWS would accept, by CloudFormation's names."""
    batch, timeout = draw.choice([1, 10, 500]), draw.choice([1, 3, 120])
    mapping = {"BatchSize": batch, "MaximumBatchingWindowInSeconds": draw.choice([1, 60] if batch > 10 else [0, 60])}
    mapping |= draw.choice(
        [
            {},
            {"ScalingConfig": {"MaximumConcurrency": 2}},
            {"ProvisionedPollerConfig": {"MinimumPollers": 2, "MaximumPollers": 3}},
        ]
    )
    mapping |= draw.choice([{}, {"FunctionResponseTypes": ["ReportBatchItemFailures"]}])
    function = {"Timeout": timeout} | draw.choice([{}, {"ReservedConcurrentExecutions": 2}])
    queue = {"VisibilityTimeout": timeout * draw.choice([1, 30]), "DelaySeconds": draw.choice([0, 90])}
    queue |= draw.choice([{}, {"MessageRetentionPeriod": 60}])
    queue |= draw.choice([{}, {"RedrivePolicy": json.dumps({"maxReceiveCount": draw.choice([1, 2])})}])
    return {"mapping": mapping, "function": function, "queue": queue}


def paste(text, consumer, read):
    """Does as a reader would: sets each block where its heading says, and heeds the comments."""
    for heading, block in re.findall(r"^# Set th(.*)\n((?: .*\n?)+)", text, re.MULTILINE):
        values = consumer[re.search("mapping|function|queue", heading)[0]]
        for name, value in read(textwrap.dedent(block)).items():
            longer_stays = "keep a longer timeout" in heading and "timeout" in name.lower()
            values[name] = max(value, values[name]) if longer_stays else value
    for name in re.findall(r"^# Only if .*\n#   (?:Delete the )?(\w+)", text, re.MULTILINE):
        consumer["mapping"].pop(name, None)
    comments = text.replace("\n# ", " ")
    longest = re.search(r"Lower both timeouts to (\d+) s", comments)
    receives = re.search(r"raise its maxReceiveCount to at least (\d+)", comments)
    assumed = {"eserved": "no reserved concurrency", "elay": "no delivery delay", "etention": "a retention of 4 days"}
    for values in (consumer["function"], consumer["queue"]):
        for name, value in list(values.items()):
            if any(part in name and phrase in comments for part, phrase in assumed.items()):
                del values[name]
            elif longest and "timeout" in name.lower():
                values[name] = min(value, int(longest[1]))
            elif receives and "edrive" in name:
                values[name] = json.dumps({"maxReceiveCount": int(receives[1])})


def as_cloudformation(consumer, output):
    paste(text_to_paste(output, "CloudFormation"), consumer, cfn_yaml.loads)
    joined = {"FunctionName": {"Ref": "Function"}, "EventSourceArn": {"Fn::GetAtt": ["Queue", "Arn"]}}
    return {
        "Resources": {
            "Queue": {"Type": "AWS::SQS::Queue", "Properties": consumer["queue"]},
            "Function": {"Type": "AWS::Lambda::Function", "Properties": consumer["function"]},
            "Mapping": {"Type": "AWS::Lambda::EventSourceMapping", "Properties": consumer["mapping"] | joined},
        }
    }


def attributes(properties):
    """As `terraform show -json` has them."""
    return {
        xform_name(name).replace("visibility_timeout", "visibility_timeout_seconds").replace("period", "seconds"): (
            [attributes(value)] if isinstance(value, dict) else value
        )
        for name, value in properties.items()
    }


def read_hcl(text):
    blocks = {name: [read_hcl(textwrap.dedent(body))] for name, body in re.findall(r"(\w+) {\n([^}]*)}", text)}
    return blocks | {name: json.loads(value) for name, value in re.findall(r"^(\w+) = (.*)", text, re.MULTILINE)}


def as_terraform(consumer, output):
    consumer = {part: attributes(properties) for part, properties in consumer.items()}
    paste(text_to_paste(output, "Terraform"), consumer, read_hcl)
    arn = "arn:aws:sqs:us-east-1:111122223333:orders"
    resources = {
        "aws_sqs_queue": consumer["queue"] | {"arn": arn, "name": "orders"},
        "aws_lambda_function": consumer["function"] | {"function_name": "worker"},
        "aws_lambda_event_source_mapping": consumer["mapping"] | {"function_name": "worker", "event_source_arn": arn},
    }
    listed = [{"address": f"{kind}.it", "mode": "managed", "type": kind, "values": v} for kind, v in resources.items()]
    return {"format_version": "1.0", "values": {"root_module": {"resources": listed}}}


def assert_passes_once_pasted(arguments, consumer):
    output = command(f"size {arguments} --plan plan.toml --show all")
    for form in (as_cloudformation, as_terraform):
        Path("pasted.json").write_text(json.dumps(form(json.loads(json.dumps(consumer)), output)))
        assert "PASS" in command("check plan.toml --against pasted.json")


@pytest.mark.parametrize("batching", ["--batch 50", "--batch 50 --batch-window 2s"])
def test_the_text_sets_the_batching_that_the_answer_rests_on(batching):
    mapping = {"BatchSize": 10, "FunctionResponseTypes": ["ReportBatchItemFailures"]}
    consumer = {"mapping": mapping, "function": {"Timeout": 30}, "queue": {"VisibilityTimeout": 30}}
    assert_passes_once_pasted(f"{ORDERS} --hold 20m --slo 'p99 < 15s' --db-connections 400 {batching}", consumer)


def test_the_text_lets_a_message_stay_hidden_for_its_batching_window():
    consumer = {"mapping": {}, "function": {"Timeout": 1}, "queue": {"VisibilityTimeout": 1}}
    assert_passes_once_pasted("--size 1KB --duration 90ms --batch 50 --peak 50 --hold 2m --slo 'max < 1m'", consumer)


@pytest.mark.parametrize("seed", range(16))
def test_a_template_with_other_settings_passes_once_the_text_is_pasted(seed):
    """Each of these workloads needs well under the account's concurrency, so that some setting meets its SLO."""
    draw = random.Random(seed)
    duration, per_invocation = draw.choice([("80ms", 5), ("4s", 0.1), ("p50=300ms,p99=2s", 1)])
    batch = draw.choice([1, 10, 40])
    peak = min(4000, draw.choice([100, 500]) * per_invocation * min(batch, 20))
    window_s = draw.choice([1, 2] if batch > 10 else [0])
    arguments = [
        f"--size 2KB --duration {duration} --batch {batch} --batch-window {window_s}s",
        f"--baseline {peak / 10:g} --peak {peak:g} --hold 30s --slo 'p99 < {draw.choice([12, 60])}s'",
        draw.choice(["", "--record-failures 0.1%", "--errors 0.1% --visibility-timeout 45s"]),
        draw.choice(["", "--db-connections 1000"]),
    ]
    assert_passes_once_pasted(" ".join(arguments), other_consumer(draw))


RARE_FAILURES = "--size 3KB --duration 250ms --record-failures 0.1% --batch-window 0s --peak 100 --hold 1m"


def test_the_text_shortens_no_timeout_where_longer_ones_will_do():
    output = command(f"size {RARE_FAILURES} --slo 'p99 < 10s' --plan plan.toml --show all")
    assert not re.search("timeout", output.partition("The setting as CDK")[2], re.IGNORECASE)
    consumer = {"mapping": {}, "function": {"Timeout": 300}, "queue": {"VisibilityTimeout": 1800}}
    Path("pasted.json").write_text(json.dumps(as_cloudformation(consumer, output)))
    assert "PASS" in command("check plan.toml --against pasted.json")


@pytest.mark.parametrize("asked", ["--slo 'max < 5m'", "--slo 'p90 < 2m' --groups 500"])
def test_the_text_says_why_it_shortens_timeouts_where_retries_must_be_prompt(asked):
    output = command(f"size {RARE_FAILURES} {asked} --show cli")
    assert "visibility timeout 1 to 66 s" in sentence(output)
    assert "Lower both timeouts to 66 s if they are higher" in output.replace("\n# ", " ")
    consumer = {"mapping": {}, "function": {"Timeout": 300}, "queue": {"VisibilityTimeout": 1800}}
    assert_passes_once_pasted(f"{RARE_FAILURES} {asked}", consumer)


def test_the_timeouts_that_it_rests_on_are_the_least_that_will_do():
    asked = "--size 1KB --duration 4s --batch-window 0s --peak 5 --hold 1m --slo 'p99 < 1m'"
    output = command(f"size {asked} --show cloudformation")
    assert "function timeout 5 s or more and visibility timeout 5 s or more" in sentence(output)
    assert "VisibilityTimeout: 30" in output, "a queue that states none must not fall below SQS's default"
    assert_passes_once_pasted(asked, {"mapping": {}, "function": {"Timeout": 1}, "queue": {"VisibilityTimeout": 1}})


@pytest.mark.parametrize(
    ("keys", "cause", "mended"),
    [
        ('errors = "1%"\nmax_receives = 1', "maxReceiveCount is 1", "maxReceiveCount 4 or more"),
        ('batch_window = "40s"\nvisibility_timeout = "30s"', "hold a message for 41 s", "timeout 42 s or more"),
        ('errors = "1%"\n[size]\nretention = "2m"', "its retention of 120 s", "retention from 120 s to 4 days"),
    ],
)
def test_size_applies_checks_rules_to_todays_setting_and_to_its_advice(keys, cause, mended):
    trial = 'size = "1KB"\nduration = "1s"\nslo = "p90 < 3m"\nprofile = [{ rate = 20, hold = "1m" }]'
    Path("own.toml").write_text(f"[[trial]]\n{trial}\n{keys}")
    assert cause in words(command("check own.toml", expect=1))
    said = sentence(command("size own.toml --plan plan.toml"))
    assert (cause in said, mended in said, "meets the SLO" in said) == (True, True, False), said
    assert "PASS" in command("check plan.toml")


def test_a_broken_rule_is_named_without_an_slo_too():
    trial = 'size = "1KB"\nduration = "1s"\nerrors = "1%"\nmax_receives = 1\nprofile = [{ rate = 20, hold = "1m" }]'
    Path("own.toml").write_text(f"[[trial]]\n{trial}")
    said = sentence(command("size own.toml"))
    assert "The queue's maxReceiveCount is 1." in said
    assert "Keep today's setting" not in said


def test_a_cap_is_no_higher_than_the_reservation():
    Path("own.toml").write_text(
        WITHIN_ITS_RESERVATION.replace("1200", "100").replace("concurrency = 80", "concurrency = 15")
    )
    assert number_after("default mode with MaximumConcurrency", sentence(command("size own.toml"))) == 15


def test_without_an_slo_a_backlog_does_not_take_the_whole_account():
    output = command("size --size 3KB --duration 2s --batch 1 --backlog 200000 --explain")
    assert number_after("MaximumConcurrency", sentence(output)) == 500
    assert "Give --slo to find the least" in words(output)


def test_the_sentence_the_text_and_the_plan_name_the_same_settings():
    output = command(f"size {ORDERS} --batch 20 --batch-window 2s --plan plan.toml --show all")
    said, trial = sentence(output), planned()
    assert (trial["batch"], trial["batch_window"], trial["visibility_timeout"]) == (20, "2s", "30s")
    assert "Batch size 20, batching window 2 s, ReportBatchItemFailures" in said
    assert "visibility timeout 30 s," in said
    for form in ("CDK", "CloudFormation", "Terraform", "AWS CLI"):
        text = re.sub("#.*", "", output.partition(f"The setting as {form}\n")[2].partition("The setting as")[0])
        for setting in (
            r"batch.?size\W+20\b",
            r"window.?in.?seconds\W+2\b",
            r"visibility.?timeout\D+30\b",
            "ReportBatch",
        ):
            assert re.search(setting, text, re.IGNORECASE), (form, setting)


def test_the_plan_holds_the_reservation_and_passes_check():
    said = sentence(command(f"size {NEAR_THE_QUOTA} --plan plan.toml"))
    assert planned().get("reserved_concurrency") == number_after("reserved concurrency", said)
    assert planned()["max_pollers"] == number_after("MaximumPollers", said)
    assert "PASS" in command("check plan.toml")


def test_an_advised_reservation_does_not_limit_the_next_answer_but_an_edited_one_does():
    command(f"size {NEAR_THE_QUOTA} --plan plan.toml")
    larger = "--peak 1500 --account-concurrency 5000"
    text, reserved = Path("plan.toml").read_text(), planned()["reserved_concurrency"]
    assert "reserved concurrency" not in sentence(command(f"size plan.toml {larger}"))
    Path("plan.toml").write_text(text.replace(f"reserved_concurrency = {reserved}", "reserved_concurrency = 300"))
    assert sentence(command("size plan.toml", expect=1)).startswith("No setting")


def test_a_backlog_is_capped_near_what_will_do_and_the_margin_is_stated():
    said = words(command(f"size {BACKLOG} --plan plan.toml --explain"))
    cap = number_after("MaximumConcurrency", said)
    assert 75 < cap < 130  # 500,000 batches of about 0.29 s in 1,800 s take 80 at once
    least = number_after("A cap of", said)
    assert f"a margin of {cap / least - 1:.0%}" in said
    assert planned()["max_concurrency"] == cap
    assert "PASS" in command("check plan.toml")


def age_threshold(arguments):
    template = command(f"size {arguments} --show cloudformation")
    return number_after("Threshold:", template.partition("AgeAlarm")[2])


@pytest.mark.parametrize(
    ("arguments", "low", "high"),
    [
        # At the peak, nine messages a minute fail twice, and so are more than two visibility timeouts old.
        (ORDERS, 2 * 30 + 1, 6 * 30),
        # One failure in a day would keep the alarm on for ten minutes.
        (
            "--size 1KB --duration 1s --errors 0.001% --visibility-timeout 10m --peak 1 --hold 1m --slo 'p99 < 9s'",
            601,
            1300,
        ),
        ("--size 1KB --duration 100ms --peak 5 --hold 1m --slo 'p99 < 10s'", 10, 10),
        ("--size 1KB --duration 100ms --peak 5 --hold 1m --slo 'max < 10s'", 10, 10),
    ],
)
def test_the_age_alarm_allows_for_the_retries_that_the_slo_allows(arguments, low, high):
    assert low <= age_threshold(arguments) <= high


def test_the_age_alarm_leaves_out_the_delay_as_its_metric_does():
    assert age_threshold("--size 1KB --duration 100ms --delay 60s --peak 5 --hold 1m --slo 'p99 < 70s'") == 10


@pytest.mark.parametrize(
    "arguments",
    [
        "--size 200KB --duration 8s --baseline 5 --peak 500 --hold 5m --batch-window 0s --slo 'p99 < 30s'",
        "--size 1KB --duration 8s --batch 1 --baseline 5 --peak 500 --hold 2m --slo 'max < 10m' --record-failures 0.2%",
        "--size 1KB --duration 1s --batch 1 --peak 2000 --hold 1m --slo 'p99 < 1m' --account-concurrency 3000",
        NEAR_THE_QUOTA,
        BACKLOG,
    ],
)
def test_every_printed_command_is_accepted(arguments):
    output = command(f"size {arguments} --plan plan.toml --explain", expect=None)  # a plan needs no recommendation
    printed = re.findall(r"^ *pollerbench (.*)", output, re.MULTILINE)
    assert {line.split()[0] for line in printed} == {"run", "prove"}
    for number, line in enumerate(printed):
        # In place of AWS, a simulated account with the same quota.
        quota = re.search(r"--account-concurrency (\d+)", arguments)
        line = line.replace("--aws", f"--emulate account_concurrency={quota[1] if quota else 1000}")
        command(f"{line.replace('--simulate', '')} --simulate --dry-run --out dry-{number}")


def test_a_proof_gives_its_whole_setting_too():
    asked = "--size 1KB --duration 2s --batch 20 --errors 0.01% --peak 20 --hold 20s --slo 'p90 < 1m' --cap 30"
    said = words(command(f"prove {asked} --simulate --out proof"))
    assert "batch size 20, batching window 1 s, ReportBatchItemFailures, function timeout 3 s or more" in said
    summary = Path("proof/summary.md").read_text()
    for line in (
        "batch_size = 20",
        "maximum_concurrency = 30",
        "function_response_types",
        "visibility_timeout_seconds",
    ):
        assert f"  {line}" in summary


WITHIN_ITS_RESERVATION = """
[size]
db_connections = 100

[[trial]]
size = "3KB"
duration = "100ms"
min_pollers = 20
max_pollers = 30
reserved_concurrency = 80
slo = "p99 < 1s"
profile = [{ rate = 1200, hold = "30s" }]
"""


def test_a_reservation_that_holds_the_cap_gives_one_answer_with_its_risk():
    Path("own.toml").write_text(WITHIN_ITS_RESERVATION)
    said = words(command("size own.toml --plan plan.toml"))
    assert "No setting" not in said
    assert "Only the function's reserved concurrency keeps it within the cap of 80" in said
    assert "throttles" in said
    assert planned()["reserved_concurrency"] == 80
    assert planned()["max_pollers"] <= 30
    assert "PASS" in command("check plan.toml")


def test_no_setting_is_qualified_where_todays_passes_beyond_the_cap():
    Path("own.toml").write_text(WITHIN_ITS_RESERVATION.replace("reserved_concurrency = 80", ""))
    assert sentence(command("size own.toml", expect=1)).startswith("No setting within the cap of 80 invocations")
