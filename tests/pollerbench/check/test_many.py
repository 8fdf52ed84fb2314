"""`check` on several plans: the table, what the consumers share, the base, and the files for CI."""

import json
import tomllib
from pathlib import Path

import pytest
import tomli_w
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from benchmarks.check import Consumer, terraform_plan
from experiment.errors import InputError
from experiment.infrastructure.names import GeneratedName, SpelledName
from pollerbench.cli.main import build_app

# Each invocation takes one message, so the peak needs 40 at once. It is short, so that it is quick to simulate.
TRIAL = {"size": "1KB", "duration": "1s", "batch": 1, "slo": "p99 < 3s", "profile": [{"rate": 40, "hold": "10s"}]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plans").mkdir()


def write_plan(name, size=None, check=None, **trial):
    document = {"check": check or {"resource": name}, "size": size or {}, "trial": [TRIAL | trial]}
    Path(f"plans/{name}.toml").write_text(tomli_w.dumps(document))


def consumer(name, pollers=(5, 10), function=None, **properties):
    """`function` names another consumer's."""
    mapping = {"FunctionName": {"Ref": f"{function or name}Worker"}, "BatchSize": 1}
    mapping["EventSourceArn"] = {"Fn::GetAtt": f"{name}Queue.Arn"}
    mapping["ProvisionedPollerConfig"] = {"MinimumPollers": pollers[0], "MaximumPollers": pollers[1]}
    return {
        name: {"Type": "AWS::Lambda::EventSourceMapping", "Properties": mapping},
        f"{name}Queue": {"Type": "AWS::SQS::Queue"},
    } | ({} if function else worker(name, **properties))


def worker(name, reserved=None, **properties):
    properties |= {} if reserved is None else {"ReservedConcurrentExecutions": reserved}
    return {f"{name}Worker": {"Type": "AWS::Lambda::Function", "Properties": properties}}


def template(*parts, file="template.json", **sections):
    Path(file).write_text(json.dumps({"Resources": {key: part[key] for part in parts for key in part}} | sections))
    return file


def invoke(*arguments):
    return CliRunner().invoke(build_app(), ["check", *arguments], catch_exceptions=False)


def check(*arguments):
    done = invoke(*arguments, "--json")
    answer = json.loads(done.stdout)
    assert done.exit_code == answer.get("exit_code", int(bool(answer.get("cause"))))
    return answer


def shared(answer):
    exceeded = {one["code"]: one for one in answer["shared"] if one["used"] > one["allowed"]}
    assert [one["code"] for one in answer["problems"]] == list(exceeded)
    assert answer["exit_code"] == int(bool(exceeded))
    return {one["code"]: (one["used"], one["allowed"]) for one in answer["shared"]}


def test_each_plan_gets_its_single_answer_with_failures_first_and_nothing_hidden():
    for name in ("Fine", "Short", "Gone"):
        write_plan(name)
    Path("plans/broken.toml").write_text("[[trial]")
    Path("plans/calibration.toml").write_text("not a plan")
    against = template(consumer("Fine"), consumer("Short", (2, 2)), consumer("Forgotten"))
    answer = check("plans", "plans/Fine.toml", "--against", against, "--junit", "ci/junit.xml")

    short, fine = answer["checks"]
    assert [short, fine] == [check(f"plans/{name}.toml", "--against", against) for name in ("Short", "Fine")]
    assert (short["cause"], fine["cause"], answer["unplanned"]) == ("ceiling", None, ["Forgotten"])
    assert [one["plans"] for one in answer["problems"]] == [["plans/Gone.toml"], ["plans/broken.toml"]]
    assert answer["exit_code"] == 2
    # Ten pollers handle at most 1,200 messages in the peak's 10 s and the 2 s that the SLO spares. The peak has 400.
    assert short["margin"]["traffic"] < 1 < fine["margin"]["traffic"] < 3
    assert 1 < fine["margin"]["duration"] < 3
    assert fine["usd_month"]["poller_floor"] == 33.76

    (suite,) = JUnitXml.fromfile("ci/junit.xml")
    assert {case.name: [type(result).__name__ for result in case.result] for case in suite} == {
        "plans/Gone.toml": ["Error"],
        "plans/broken.toml": ["Error"],
        "plans/Short.toml": ["Failure"],
        "plans/Fine.toml": [],
        "peaks": [],
        "Forgotten": ["Skipped"],
    }
    lines = invoke("plans", "--against", against).stdout.splitlines()
    rows = [line.split() for line in lines if line.startswith("plans/")]
    assert [row[1] for row in rows] == ["ERROR", "ERROR", "MISS:", "PASS"]
    assert rows[-1][-3:] == [*(f"{one:g}x" for one in fine["margin"].values()), f"${fine['usd_month']['likely']:.2f}"]
    assert lines[0] == "ERROR: 1 of 4 plans passed, 1 missed, 2 could not be judged and 1 mapping has no plan."


def test_a_mapping_with_no_plan_fails_only_when_plans_are_required():
    write_plan("Fine")
    against = template(consumer("Fine"), consumer("New"))
    assert [check("plans", "--against", against, *more)["exit_code"] for more in ([], ["--require-plans"])] == [0, 1]


def test_one_plans_emulated_calibration_makes_the_whole_answer_emulated():
    made = 'format = 1\nevidence = "emulated"\nregion = "us-east-1"\ndate = 2027-01-01\nconfirmed = true\n'
    Path("plans/weekly.toml").write_text(f"{made}behaviours.slots = {{ value = 2, low = 2, high = 2 }}")
    write_plan("Calibrated", {"measured": "weekly.toml"}, min_pollers=5, max_pollers=10)
    write_plan("Plain", min_pollers=5, max_pollers=10)
    answer = check("plans")
    assert [(one["evidence"], one["cause"]) for one in answer["checks"]] == [
        ("emulated", "ceiling"),
        ("documented", None),
    ]
    assert (answer["evidence"], answer["problems"]) == ("emulated", [])


def test_every_functions_reservation_counts_once_against_the_quota():
    write_plan("One")
    write_plan("Two")
    parts = consumer("One", reserved=400), consumer("Two", function="One"), worker("Unknown", {"Fn::ImportValue": "n"})
    answer = check("plans", "--against", template(*parts, worker("Api", 500)))
    assert shared(answer)["reservations"] == (900, 900)
    assert "UnknownWorker is not known before deployment" in answer["notes"][0]
    against = template(*parts, worker("Api", 501))
    assert shared(check("plans", "--against", against))["reservations"] == (901, 900)
    assert shared(check("plans", "--against", against, "--account-concurrency", "2,000"))["reservations"][1] == 1900


def test_the_peaks_together_must_fit_in_what_is_left():
    write_plan("One", {"account_concurrency": 500})
    write_plan("Two")
    write_plan("Again", check={"resource": "Two"})
    write_plan("Three")
    against = template(consumer("One"), consumer("Two"), consumer("Three"), worker("Api", 400))
    answer = check("plans", "--against", against)
    used, left = shared(answer)["peaks"]
    assert (used in range(3 * 40, 3 * 60), left, answer["exit_code"]) == (True, 100, 1)
    assert not any(one["cause"] for one in answer["checks"])
    assert shared(check("plans", "--against", against, "--separate-peaks"))["peaks"] == (used / 3, 100)


def test_mappings_of_one_function_share_its_reservation():
    write_plan("One")
    write_plan("Two")
    answer = check("plans", "--against", template(consumer("One", (5, 6), reserved=60), consumer("Two", (5, 6), "One")))
    used, reserved = shared(answer)["shared_function"]
    assert used >= 80 > reserved == 60


def test_a_live_accounts_plans_tell_what_other_functions_reserve():
    """Of 1,000, 300 were unreserved and this function had 100, so others have 600."""
    write_plan("One", {"account_concurrency": 300}, {"resource": "One", "account_limit": 1000}, min_pollers=5)
    own = {"account_concurrency": 100, "reserved": True}
    write_plan("Two", own, min_pollers=5, max_pollers=10, reserved_concurrency=100)
    limits = shared(check("plans"))
    assert (limits["reservations"], limits["peaks"][1]) == ((700, 900), 300)
    against = template(consumer("One"), consumer("Two", reserved=350), worker("Api", 200))
    assert shared(check("plans", "--against", against))["reservations"] == (950, 900)


def test_a_reservation_that_the_change_adds_is_not_taken_for_one_of_those():
    write_plan("One", {"account_concurrency": 300}, {"resource": "One", "account_limit": 1000}, min_pollers=5)
    base = template(consumer("One"), worker("Api", 200), file="base.json")
    against = template(consumer("One"), worker("Api", 200), worker("New", 300))
    assert shared(check("plans", "--against", against, "--base", base))["reservations"] == (1000, 900)


def test_a_plan_counts_whatever_its_name_and_no_report_replaces_a_traffic_file():
    for name in ("calibration-jobs", "samconfig"):
        write_plan(name, min_pollers=5, max_pollers=10)
    assert len(check("plans")["checks"]) == 2
    Path("plans/orders.csv").write_text("seconds,rate")
    with pytest.raises(InputError, match="new files"):
        invoke("plans", "--markdown", "plans/orders.csv")
    assert Path("plans/orders.csv").read_text() == "seconds,rate"


def test_a_reservation_that_is_removed_no_longer_limits_its_function():
    write_plan("One", {"account_concurrency": 20, "reserved": True}, min_pollers=5, max_pollers=10)
    assert check("plans/One.toml")["cause"] == "ceiling"
    assert check("plans/One.toml", "--against", template(consumer("One")))["cause"] is None


def test_each_region_of_a_cloud_assembly_has_its_own_quota():
    Path("cdk.out").mkdir()
    artifacts = {}
    for name, region, reserved in (("East", "us-east-1", 600), ("West", "us-west-2", 950)):
        template(consumer("Orders", reserved=reserved), file=f"cdk.out/{name}.json")
        stack = {"environment": f"aws://111122223333/{region}", "properties": {"templateFile": f"{name}.json"}}
        artifacts[name] = {"type": "aws:cloudformation:stack"} | stack
        # Only the generated names tell the two apart.
        write_plan(name, check={"resource": "Orders", "function": f"{name}-OrdersWorker-Ab3dEf6hIj9l"})
    Path("cdk.out/manifest.json").write_text(json.dumps({"artifacts": artifacts}))
    answer = check("plans", "--against", "cdk.out")
    assert [one["resource"] for one in answer["checks"]] == ["East/Orders", "West/Orders"]
    assert [one["used"] for one in answer["shared"]] == [600, 950]
    assert [one["plans"] for one in answer["problems"]] == [["plans/West.toml"]]


def test_plans_that_name_one_database_share_its_connections():
    write_plan("One", {"database": "orders-db", "db_connections": 400})
    write_plan("Two", {"database": "Orders-DB", "connections_per_invocation": 2})
    write_plan("Apart", {"db_connections": 400})
    one, apart = consumer("One"), consumer("Apart")
    answers = [check("plans", "--against", template(one, apart, consumer("Two", (5, most)))) for most in (11, 12)]
    assert [shared(answer)["database"] for answer in answers] == [(320, 320), (340, 320)]
    answer = check("plans/Two.toml", "plans/Apart.toml", "--against", "template.json")
    assert (answer["exit_code"], "Add db_connections" in answer["problems"][0]["message"]) == (2, True)


def test_the_base_shows_each_change_of_setting_age_and_cost():
    for name in ("Raised", "Same", "New"):
        write_plan(name)
    same = consumer("Same")
    base = template(consumer("Raised", (2, 10)), same, consumer("Old"), consumer("Loose"), file="base.json")
    parts = consumer("Raised", (8, 10), MemorySize=256), same, consumer("New"), consumer("Loose", (26, 200))
    against = template(*parts, Parameters={"Added": {"Type": "String"}})
    answer = check("plans", "--against", against, "--base", base, "--parameter", "Added=1", "--markdown", "pr.md")

    new, raised, same = answer["checks"]
    assert raised["base"].items() <= check("plans/Raised.toml", "--against", base).items()
    assert (new["base"], same["change"], same["base"]["age_s"]) == (None, None, same["age_s"])
    changes = {one["resource"]: one for one in answer["changes"]}
    kinds = {name: one["kind"] for name, one in changes.items()}
    assert kinds == {"Raised": "changed", "New": "added", "Old": "removed", "Loose": "changed"}
    added = raised["usd_month"]["likely"] - raised["base"]["usd_month"]["likely"]
    assert changes["Raised"]["usd_month"] == pytest.approx(added) == pytest.approx(6 * 6.75, rel=0.02)
    text = MarkdownIt().render(Path("pr.md").read_text())
    assert "Raised changes MinimumPollers from 2 to 8 and MemorySize from 128 to 256. Its age goes from" in text
    assert "The cost of its minimum goes from $33.76 to $175.56 a month" in text

    answer = check("plans", "--against", against, "--base", "missing.json")
    assert (len(answer["checks"]), answer["exit_code"], answer["changes"]) == (3, 2, None)


def test_names_stay_text_in_the_files_for_ci():
    name = "a|b<img src=x>[c](d)\x1b\n# @all"
    write_plan("odd", check={"resource": name})
    against = template({name: consumer("One", (2, 2))["One"]}, worker("One"))
    check("plans/odd.toml", "--against", against, "--markdown", "pr.md", "--junit", "junit.xml")
    html = MarkdownIt().enable("table").render(Path("pr.md").read_text())
    assert "a|b&lt;img src=x&gt;[c](d)" in html
    assert not [tag for tag in ("<img", "<a ", "<h1", "@all") if tag in html]
    assert JUnitXml.fromfile("junit.xml").failures == 1

    with pytest.raises(InputError):
        check("plans", "--against", "missing.json", "--markdown", "pr.md", "--junit", "junit.xml")
    assert ("missing.json" in Path("pr.md").read_text(), JUnitXml.fromfile("junit.xml").errors) == (True, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plans", "--resource", "One", "--against", "template.json"], "are for one plan"),
        (["plans", "--base", "template.json"], "no effect without --against"),
        (["plans", "--junit", "plans/One.toml"], "is a plan, an input"),
        (["plans", "--against", "template.json", "--markdown", "template.json"], "is a plan, an input"),
        (["empty"], "holds no plan"),
    ],
)
def test_a_mistaken_request_is_refused(arguments, message):
    write_plan("One")
    Path("empty").mkdir()
    template(consumer("One"))
    with pytest.raises(InputError, match=message):
        check(*arguments)
    assert tomllib.loads(Path("plans/One.toml").read_text())["trial"]


def test_a_live_mappings_plan_finds_it_in_every_format():
    write_plan("live", check={"resource": "0c5e2f1a", "function": "orders", "queue": "orders"})
    consumers = [Consumer(name, {}, 1, 0, 3, (5, 10), 200) for name in ("orders_retry", "orders")]
    Path("plan.json").write_text(json.dumps(terraform_plan(consumers)))
    named = template(consumer("Other"), consumer("Ours", FunctionName={"Fn::Sub": "${AWS::StackName}ers"}))
    document = json.loads(Path(named).read_text())
    document["Resources"]["OursQueue"]["Properties"] = {"QueueName": "orders"}
    Path(named).write_text(json.dumps(document))
    mapping = {"State": "Enabled", "EventSourceArn": "arn:aws:sqs:::orders", "BatchSize": 1}
    listing = [mapping | {"UUID": name, "FunctionArn": f"arn:aws:lambda:::function:{name}"} for name in ("x", "orders")]
    Path("list.json").write_text(json.dumps({"EventSourceMappings": listing}))
    answers = [check("plans", "--against", file) for file in ("plan.json", named, "list.json")]
    found = [answer["checks"][0]["resource"] for answer in answers]
    assert found == ["module.orders.aws_lambda_event_source_mapping.this", "Ours", "orders"]
    assert shared(answers[0]) == {"reservations": (400, 900)}


@pytest.mark.parametrize(
    ("declared", "name", "fits"),
    [
        (SpelledName("orders-${0}"), "orders-prod", True),
        (SpelledName("orders"), "orders-retry", False),
        (GeneratedName("Worker", "", False), "shop-prod-Worker-1VF9BKQH5BJVI", True),
        (GeneratedName("Queue", "Shop", False), "Shop-Queue-Ab3dEf6hIj9l.fifo", True),
        (GeneratedName("Worker2", "Shop", False), "Shop-Worker-Ab3dEf6hIj9l", False),
        (GeneratedName("Worker", "Shop", False), "Shop-Dev-Worker-Ab3dEf6hIj9l", False),
        (GeneratedName("Worker", "Shop-Inner", True), "Shop-Inner-1VF9BKQH5BJVI-Worker-Ab3dEf6hIj9l", True),
        (GeneratedName("W" * 40, "S" * 40, False), f"{'S' * 25}-{'W' * 25}-Ab3dEf6hIj9l", True),
    ],
)
def test_a_name_in_aws_fits_only_what_could_have_made_it(declared, name, fits):
    assert (declared.likeness(name) is not None) == fits
