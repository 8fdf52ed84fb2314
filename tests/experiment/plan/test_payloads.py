"""Payloads as people save them, and their privacy."""

import io
import json
import traceback
import zipfile

import pytest

from accounts import write_plan
from command import pollerbench, pollerbench_json
from experiment.errors import InputError
from experiment.plan import payloads
from experiment.plan.plans import read_plan
from experiment.store.folder import RunFolder, RunRecord
from pollerbench.in_region.bundle import make_bundle

TEXTS = ('{"id": "PRIVATE-1"}', " PRIVATE caf\u00e9 \u2028\x85 \U0001f600\t")
A, B = (text.encode() for text in TEXTS)
TRIAL = {"payloads": "bodies", "duration": "50ms", "slo": "p99 < 5s", "profile": [{"rate": 20, "hold": "2s"}]}


def saved(tmp_path, content, **keys):
    """The plan's path. A dict is a folder."""
    files = {f"bodies/{k}": v for k, v in content.items()} if isinstance(content, dict) else {"bodies": content}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(data)
    return write_plan(tmp_path, TRIAL | keys)


def bodies(trial):
    return tuple(message.body for message in trial.payloads.messages())


@pytest.mark.parametrize(
    "content",
    [
        A + b"\n" + B,
        b"\xef\xbb\xbf" + A + b"\r\n\r\n \t\r\n\xef\xbb\xbf" + B + b"\r\n",
        b"\n" + A + b"\r" + B + b"\n\n",
        "\r\n".join(TEXTS).encode("utf-16"),
        {"1.json": b"\xef\xbb\xbf" + A + b"\r\n", "2.json": B + b"\n", "3.json": b"\n"},
        {"b": B, "a": A, ".DS_Store": b"\0", "Thumbs.db": b"\0", "a~": b"old", ".git/HEAD": b"ref"},
    ],
)
def test_however_they_were_saved_they_are_the_same(tmp_path, content):
    (trial,) = read_plan(saved(tmp_path, content)).trials
    assert bodies(trial) == TEXTS
    assert (trial.size.low, trial.size.limit) == (10 + len(A), 10 + len(B))
    assert (trial.size.mean, trial.size.variance) == (10 + (len(A) + len(B)) / 2, ((len(A) - len(B)) / 2) ** 2)


SENT = {"kind": {"DataType": "String", "StringValue": "caf\u00e9"}, "id": {"DataType": "Binary", "BinaryValue": "AAE="}}
IN_AN_EVENT = {
    "kind": {"dataType": "String", "stringValue": "caf\u00e9", "binaryValue": None, "stringListValues": []},
    "id": {"dataType": "Binary", "binaryValue": "AAE=", "binaryListValues": []},
}
RECORDS = [
    {"eventSource": "aws:sqs", "body": text, "messageAttributes": attributes}
    for text, attributes in zip(TEXTS, (IN_AN_EVENT, {}), strict=True)
]
RECEIVED = [
    {"ReceiptHandle": "h", "Body": TEXTS[0], "MessageAttributes": SENT},
    {"ReceiptHandle": "h", "Body": TEXTS[1]},
]


def dumped(*documents, indent=None):
    return "\n".join(json.dumps(document, indent=indent) for document in documents).encode()


@pytest.mark.parametrize(
    "content",
    [
        {"event.json": dumped({"Records": RECORDS}, indent=2)},
        dumped({"Records": RECORDS}, indent=2),
        dumped({"Records": RECORDS}),
        dumped(*RECORDS),
        dumped({"Records": RECORDS[:1]}) + b"\n" + B,
        dumped(*({"Messages": [message]} for message in RECEIVED), indent=4),
        dumped(RECEIVED, indent=4),
    ],
    ids=["folder", "event", "on one line", "records", "beside a body", "appended replies", "--query Messages"],
)
def test_an_envelope_gives_each_records_body_with_its_attributes(tmp_path, content):
    (trial,) = read_plan(saved(tmp_path, content)).trials
    attribute_bytes = len("kindString" + "idBinary") + 5 + 2
    assert (trial.payloads.count, trial.size.limit) == (2, 10 + len(A) + attribute_bytes)
    assert trial.payloads.messages() == ((TEXTS[0], SENT), (TEXTS[1], {}))

    (tmp_path / trial.payloads.packed_name).write_bytes(trial.payloads.pack())
    (tmp_path / "bodies").rename(tmp_path / "gone")
    shipped = payloads.Payloads.parse(trial.payloads.model_dump(), tmp_path)
    assert shipped.messages() == trial.payloads.messages()


def test_another_services_records_are_a_body(tmp_path):
    content = dumped({"Records": [{"eventSource": "aws:s3", "note": "aws:sqs"}]})
    assert bodies(read_plan(saved(tmp_path, content)).trials[0]) == (content.decode(),)


def test_a_file_in_a_folder_may_span_lines_and_reach_the_limit(tmp_path):
    (trial,) = read_plan(saved(tmp_path, {"a": b"{\r\n}\n", "b": b"x" * (2**20 - 10)})).trials
    assert (bodies(trial)[0], trial.size.limit) == ("{\r\n}", 2**20)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (A + b"\r\n\r\nPRIVATE\x00", r"bodies, line 3: .* U\+0000"),
        ({"a": A, "b": b"PRIVATE\n\xef\xbf\xbf"}, r"b, line 2: .* U\+FFFF"),
        (dumped([RECORDS[0], RECORDS[1] | {"body": {"id": "PRIVATE"}}]), "bodies, record 2: its body .* not a string"),
        (dumped(RECORDS[1] | {"body": "PRIVATE\x00"}), r"record 1: .* U\+0000"),
        (dumped(RECORDS[0] | {"messageAttributes": {"PRIVATE": "PRIVATE"}}), "record 1: a message attribute lacks"),
        (A + b"\nPRIVATE caf\xe9", "line 2: .* not UTF-8"),
        (A + b"\nPRIVATE\xed\xa0\x80", "line 2: .* not UTF-8"),
        (A + b"\n" + b"PRIVATE".ljust(2**20 - 9), "line 2: .* 1,048,567 bytes"),
        (json.dumps({"id": "PRIVATE"}, indent=2).encode(), "spans several lines"),
        (b"[" + A + b",\n" + A + b"]", "spans several lines"),
        (b"\n \n", "holds no payload"),
        ({".hidden": A}, "holds no payload"),
        ({"inner/a": A}, "inner is not a plain file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_place_and_quotes_nothing(tmp_path, content, said):
    with pytest.raises(InputError, match=said) as raised:
        read_plan(saved(tmp_path, content))
    assert "PRIVATE" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"size": "3KB"}, "size: .* only one"),
        ({"payloads": "absent"}, "payloads: .*absent: No such file"),
        ({"payloads": 3}, "payloads: give the path"),
        ({"function": "orders staging"}, "function: .* not the name"),
    ],
)
def test_bad_keys(tmp_path, keys, said):
    with pytest.raises(InputError, match=said):
        read_plan(saved(tmp_path, A, **keys))


@pytest.mark.parametrize("limit", ["MAX_TOTAL_BYTES", "MAX_COUNT"])
def test_too_many_are_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(payloads, limit, 2)
    with pytest.raises(InputError, match="give a sample"):
        read_plan(saved(tmp_path, b"a\nb\nc"))


def test_a_runner_finds_them_in_its_bundle_and_a_changed_file_is_noticed(tmp_path):
    plan = read_plan(saved(tmp_path, A + b"\n" + B))
    text = dict.fromkeys(("run_id", "tool_version", "started", "account", "region", "runtime"), "made up")
    folder = RunFolder.create(tmp_path / "run", plan, RunRecord(evidence="aws", **text))
    zipfile.ZipFile(io.BytesIO(make_bundle(folder, [], 60))).extractall(tmp_path / "host")
    (tmp_path / "bodies").write_bytes(A)
    assert bodies(read_plan(tmp_path / "host/inputs/plan.toml").trials[0]) == TEXTS
    payloads._messages.cache_clear()
    with pytest.raises(InputError, match="has changed"):
        read_plan(tmp_path / "run/plan.toml").trials[0].payloads.messages()


def test_they_size_a_proof_whose_folder_reports_without_them(tmp_path):
    plan, run = saved(tmp_path, A + b"\n" + B.ljust(3000), function="orders:staging"), tmp_path / "run"
    sized = pollerbench("size", plan, "--plan", tmp_path / "proof.toml", "--explain").stdout
    assert "2 payloads of 29 B to 3010 B" in sized
    assert "Messages: 3 KB." in pollerbench("size", plan, "--size", "3KB", "--explain").stdout
    result = pollerbench_json("prove", tmp_path / "proof.toml", "--simulate", "--out", run)
    assert result["trials"][0]["work"]["size_bytes"]["max"] == 3010
    assert result["explanation"][-1].startswith("orders:staging was not invoked")
    (tmp_path / "bodies").unlink()
    assert pollerbench_json("report", run) == result
    assert not any(b"PRIVATE-" in path.read_bytes() for path in run.rglob("*") if path.is_file())
    pollerbench("report", run, "--redact")
    assert str(tmp_path) not in (run / "report.html").read_text()
