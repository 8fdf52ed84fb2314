"""`check` judges the queue and the function as the file declares them, and says what it took from the plan."""

import pytest

from command import pollerbench
from declarations import FORMATS, cloudformation, terraform
from experiment.errors import InputError

FAILING = 'duration = "250ms"\nrecord_failures = "0.5%"'
RETRIED = 'duration = "250ms"\nerrors = "5%"'
TAIL = 'duration = "p50=300ms,p95=900ms"'
SHORT = {"timeout": 1, "visibility_timeout": 1, "max_receives": 20}


@pytest.fixture
def planned(plan):
    def planned(work='duration = "250ms"', slo="p99 < 10s", rate=50):
        plan.write_text(f'[[trial]]\nsize = "3KB"\n{work}\nslo = "{slo}"\nprofile = [{{rate = {rate}, hold = "2m"}}]')

    return planned


# The plan's work, a consumer that passes, the change that breaks it, the cause, and words of the answer.
MISSES = {
    "delay": ('duration = "250ms"', {"delay": 5}, {"delay": 60}, "delay", "delays every message by 60 s"),
    "timeout": ('duration = "5s"', {"min_pollers": 30}, {"timeout": 2}, "timeout", "function's timeout is 2 s"),
    "no timeout": ('duration = "5s"', {"min_pollers": 30}, {"timeout": None}, "timeout", "function's timeout is 3 s"),
    "larger batch": (
        'per_message = "50ms"',
        {"timeout": 2, "batch_window": 1},
        {"batch": 50},
        "timeout",
        "A batch of 50 can take 2.5 s",
    ),
    "tail cut off": (TAIL, {"max_receives": 20}, {"timeout": 1}, "timeout", "timeout of 1 s cuts off"),
    "failures ignored": (FAILING, {}, {"partial_batch": False}, "lost_records", "About 30 messages"),
    "slow retries": (RETRIED, SHORT, {"visibility_timeout": 30}, "retries", "visibility timeout of 30 s"),
    "few receives": (RETRIED, SHORT, {"max_receives": 2}, "dead_letters", "About 15 messages"),
    "timeouts dead-lettered": (TAIL, {"timeout": 3}, {"max_receives": 1}, "dead_letters", "maxReceiveCount is 1"),
    "retries outlive it": (FAILING, {"max_receives": None}, {"retention": 100}, "retention", "retention of 100 s"),
    "visibility below timeout": ('duration = "1s"', {}, {"visibility_timeout": 19}, "refused", "Lambda refuses"),
    "no visibility": ('duration = "1s"', {"timeout": 60}, {"visibility_timeout": None}, "refused", "of 30 s"),
    "window": ('duration = "1s"', {"timeout": 2, "batch_window": 4}, {"visibility_timeout": 4}, "visibility", "5 s"),
    "delay too long": (
        'duration = "1s"',
        {},
        {"delay": 901},
        "refused",
        "AWS accepts at most 900",
    ),
    "retention too short": ('duration = "1s"', {}, {"retention": 59}, "refused", "at least 60"),
    "no receives": ('duration = "1s"', {}, {"max_receives": 0}, "refused", "maxReceiveCount is 0"),
}


def as_declared(setting):
    """An answer's setting, by the keys of `declarations`."""
    return {key.removesuffix("_s").removesuffix("_mb"): value for key, value in setting.items()}


@pytest.mark.parametrize("case", MISSES)
def test_one_changed_property_is_a_miss_that_names_it_and_the_nearest_setting_passes(check, planned, case):
    work, passing, change, cause, words = MISSES[case]
    written = FORMATS[list(MISSES).index(case) % len(FORMATS)]
    planned(work)
    assert check(written(**passing))["cause"] is None
    answer = check(written(**passing | change))
    assert answer["cause"] == cause
    assert words in answer["advice"][0]
    if case != "slow retries":  # only the plan can say how short a visibility timeout is acceptable
        assert check(written(**as_declared(answer["nearest"]["setting"])))["cause"] is None


@pytest.mark.parametrize(("work", "rate"), [(FAILING, 50), ('duration = "250ms"', 0.5)], ids=["retries", "sparse"])
def test_a_lone_message_must_stay_hidden_while_it_outlasts_its_window(check, planned, work, rate):
    planned(work, slo="p95 < 40s", rate=rate)
    short = {"batch_window": 1, "timeout": 8, "visibility_timeout": 12, "max_receives": 20}
    answer = check(cloudformation(**short))
    assert answer["cause"] == "visibility"
    assert "can hold a message for 20.2 s" in answer["advice"][0]
    assert check(cloudformation(**short | {"visibility_timeout": 21}))["cause"] is None
    planned(slo="p95 < 40s")
    assert check(cloudformation(**short))["cause"] is None


def test_the_files_values_outrank_the_plans(check, planned):
    planned(f'{RETRIED}\ndelay = "60s"\nvisibility_timeout = "5m"\nmax_receives = 1\ngroups = 1')
    answer = check(cloudformation(**SHORT))
    assert answer["cause"] is None
    assert any("message groups were left out" in note for note in answer["notes"])
    assert check()["cause"] == "dead_letters"


def test_a_backlog_that_outlives_the_files_retention_is_a_miss(check, planned):
    planned('duration = "1s"\nbacklog = 20000', slo="max < 1h", rate=1)
    assert check(cloudformation(max_concurrency=5))["cause"] is None
    answer = check(cloudformation(max_concurrency=5, retention=300))
    assert (answer["cause"], answer["nearest"]["setting"]["max_concurrency"]) == ("retention", 5)


def test_throttles_wait_the_files_visibility_timeout_and_use_up_its_receives(check, planned):
    planned('duration = "1s"\nbacklog = 3000', slo="max < 4m", rate=1)
    throttled = {"reserved_concurrency": 8, "visibility_timeout": 30}
    changes = ({}, {"visibility_timeout": 300}, {"max_receives": 1})
    causes = [check(cloudformation(**throttled | change))["cause"] for change in changes]
    assert causes == [None, "throttles", "throttles"]


def test_a_function_that_raises_an_error_loses_no_record_without_partial_responses(check, planned):
    planned(f"{FAILING}\npartial_batch = false")
    assert check(cloudformation(**SHORT, partial_batch=False))["cause"] is None


def test_the_answer_says_what_it_took_from_the_plan(check, planned):
    planned('duration = "250ms"\ntimeout = "7s"\nmax_receives = 9')
    template = cloudformation()
    assert not any("the plan's values are used" in note for note in check(template)["notes"])
    template["Resources"]["Orders"]["Properties"]["EventSourceArn"] = {"Fn::ImportValue": "orders-queue"}
    answer = check(template)
    note = " ".join(note for note in answer["notes"] if "the plan's values are used" in note)
    assert "a standard queue (not FIFO), no delay, a visibility timeout of 120 s, a maxReceiveCount of 9" in note
    assert answer["from_plan"] == ["fifo", "delay_s", "visibility_timeout_s", "max_receives", "retention_s"]
    assert answer["setting"]["timeout_s"] == 20


def test_a_filter_and_other_memory_are_named(check, planned):
    planned()
    template = cloudformation(memory=512)
    resources = template["Resources"]
    resources["Orders"]["Properties"]["FilterCriteria"] = {"Filters": [{"Pattern": '{"body": {"kind": ["sale"]}}'}]}
    notes = " ".join(check(template)["notes"])
    assert "has an event filter" in notes
    assert "512 MB of memory, and the plan has 128 MB" in notes


def test_managed_instances_get_no_answer(check, planned):
    planned()
    template = cloudformation()
    resources = template["Resources"]
    provider = {"CapacityProviderArn": "arn:aws:lambda:us-east-1:111122223333:capacity-provider:depot"}
    resources["Worker"]["Properties"]["CapacityProviderConfig"] = {
        "LambdaManagedInstancesCapacityProviderConfig": provider
    }
    with pytest.raises(InputError, match="Managed Instances"):
        check(template)


def test_size_advises_enough_receives_for_its_plan_to_pass(check, plan):
    plan.unlink()
    work = ["--size", "3KB", "--duration", "250ms", "--errors", "5%", "--visibility-timeout", "5s"]
    pollerbench("size", *work, "--peak", "300", "--hold", "15m", "--slo", "p99 < 20s", "--plan", plan)
    answer = check()
    # Of 270,000 messages, 0.004 are expected to fail six times running.
    assert (answer["cause"], answer["setting"]["max_receives"]) == (None, 7)


def test_a_max_receive_count_that_nobody_stated_fails_nothing(check, planned):
    planned(RETRIED, slo="p90 < 1m")
    answer = check()
    assert (answer["cause"], answer["setting"]["max_receives"]) == (None, 6)
    assert "The plan states no maxReceiveCount. This traffic needs at least 6." in answer["notes"]
    template = cloudformation()
    template["Resources"]["Orders"]["Properties"]["EventSourceArn"] = {"Fn::ImportValue": "orders-queue"}
    assert check(template)["cause"] is None
    planned(f"{RETRIED}\nmax_receives = 5", slo="p90 < 1m")
    assert check()["cause"] == check(template)["cause"] == "dead_letters"


def test_a_timeout_that_nobody_stated_is_not_blamed(check, planned):
    planned('duration = "5s"', slo="p99 < 1m", rate=5)
    template = cloudformation(visibility_timeout=3)
    template["Resources"]["Orders"]["Properties"]["FunctionName"] = {"Fn::ImportValue": "worker"}
    answer = check(template)
    assert answer["cause"] == "visibility"
    assert "To pass, set VisibilityTimeout to 6." in answer["advice"][1]


@pytest.mark.parametrize(("key", "value", "cause"), [("timeout", 1, "timeout"), ("delay", 60, "delay")])
def test_a_parameter_that_decides_the_answer_must_be_given(check, planned, key, value, cause):
    planned('duration = "2s"', rate=5)
    parameters = {"Parameters": {"N": {"Type": "Number"}}}
    template = cloudformation(**{key: {"Ref": "N"}}) | parameters
    with pytest.raises(InputError, match="give --parameter N=VALUE"):
        check(template)
    assert check(template, "--parameter", f"N={value}")["cause"] == cause
    assert check(cloudformation(memory={"Ref": "N"}) | parameters)["from_plan"] == ["memory_mb"]


@pytest.mark.parametrize("reserved", [50, None])
def test_other_mappings_that_share_the_reservation_are_named(check, planned, reserved):
    planned()
    template, state = cloudformation(reserved_concurrency=reserved), terraform(reserved_concurrency=reserved)
    resources = template["Resources"]
    resources["Refunds"], resources["Other"] = resources["Orders"], resources["Worker"]
    resources["Unrelated"] = resources["Orders"] | {"Properties": {"FunctionName": {"Ref": "Other"}}}
    listed = (state.get("values") or state["planned_values"])["root_module"]["resources"]
    mapping = next(one for one in listed if one["type"] == "aws_lambda_event_source_mapping")
    listed.append(mapping | {"address": "Refunds"})
    for document, name in ((template, "Orders"), (state, mapping["address"])):
        notes = " ".join(check(document, "--resource", name)["notes"])
        assert ("The function is also invoked by Refunds." in notes) is bool(reserved)


def test_the_nearest_setting_does_not_take_the_whole_account(check, planned):
    planned('duration = "2s"\nbacklog = 200000', slo="max < 30m", rate=1)
    answer = check(
        cloudformation(batch=1, timeout=3, max_receives=1, visibility_timeout=3, min_pollers=2, max_pollers=2)
    )
    assert answer["cause"] == "ceiling"
    nearest = answer["nearest"]["setting"]
    assert (nearest["max_concurrency"] or 10 * nearest["max_pollers"]) < 500


def test_a_miss_that_more_pollers_mend_is_not_put_down_to_retries(check, plan):
    plan.write_text(plan.read_text().replace("min_pollers = 25", "min_pollers = 23\npartial_batch = true"))
    assert check()["cause"] is None
    plan.write_text(plan.read_text() + 'record_failures = "0.9%"')
    answer = check()
    assert answer["cause"] == "ramp"
    assert answer["nearest"]["setting"]["min_pollers"] > 23
