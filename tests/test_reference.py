"""The reference has every option, key, field and code that the product has, and no other."""

import dataclasses
import re
import typing
from enum import Enum

import pytest
from pydantic import BaseModel

import reference
from analysis.audit.result import Audit, Remark
from analysis.comparison.result import Comparison
from analysis.gate.judgement import MissCause
from analysis.gate.result import CheckAnswer, Checks
from analysis.result import Result
from analysis.sizing.inputs.options import SizeTable
from analysis.sizing.result import Sizing
from command import ROOT, pollerbench_json
from emulator.settings import Settings, parse_settings
from experiment.calibration import Calibration
from experiment.limits import Prices
from experiment.plan.mapping import MappingSetting
from experiment.plan.plans import AwsSettings, CheckTable
from experiment.plan.proof_table import ProofTable
from experiment.plan.steps import Repeat, Replay, Step
from experiment.plan.trial import Capacity, Spike
from experiment.problem import Code
from experiment.store import tables
from experiment.store.folder import RunRecord
from experiment.store.sending import SendSummary
from pollerbench.lifecycle.cleanup import Leftover


def section(page, *headings):
    """The text under these headings, with their subsections."""
    text = (ROOT / "docs" / f"reference-{page}.md").read_text()
    found = [re.search(rf"^(#+) {re.escape(one)}\n(.*?)(?=^(?!\1#)#+ |\Z)", text, re.S | re.M)[2] for one in headings]
    return "\n".join(found) if headings else text


def names(text):
    return re.findall(r"`(\w+)`", text)


def listed(text, column):
    """The names in the first cell of each row, of the tables whose first column has this heading."""
    rows = re.findall(rf"^\| {column} \|.*\n((?:\|.*\n)+)", text, re.M)
    return [name for row in "".join(rows).splitlines() for name in names(row.split("|")[1])]


def own_fields(kind):
    if issubclass(kind, BaseModel):
        kind.model_rebuild()
        shown = {name: field.annotation for name, field in kind.model_fields.items() if not field.exclude}
        return shown | dict.fromkeys(kind.model_computed_fields)
    return typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}


def fields(*kinds, without=()):
    """The names of the fields at any depth."""
    found = set()
    for kind in kinds:
        if isinstance(kind, type) and kind not in without:
            own = own_fields(kind)
            found |= {*own, *fields(*own.values(), without=without)}
        found |= fields(*typing.get_args(kind), without=without)
    return found


def values(kind):
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [one.value for one in kind]
    return list(typing.get_args(kind))


def test_the_options_are_those_of_help():
    assert reference.PAGE.read_text().startswith(reference.generated()), "run: python tests/support/reference.py"


@pytest.mark.parametrize(
    ("page", "headings", "keys"),
    [
        (
            "plan",
            ["Keys of every trial", "Keys of a capacity trial", "Keys of a spike trial"],
            {*Capacity.model_fields, *Spike.model_fields},
        ),
        ("plan", ["Steps of a profile"], {*Step.model_fields, *Repeat.model_fields, *Replay.model_fields}),
        ("plan", ["The `[check]` table"], fields(CheckTable)),
        ("plan", ["The `[proof]` table"], fields(ProofTable)),
        ("plan", ["The `[aws]` table"], fields(AwsSettings)),
        ("behaviours", ["AWS's behaviours", "The emulator's other settings"], fields(Settings)),
        ("behaviours", ["Prices"], fields(Prices)),
        ("files", ["`calibration.toml`"], fields(Calibration)),
    ],
    ids=lambda one: one[0] if isinstance(one, list) else "",
)
def test_each_key_stands_once(page, headings, keys):
    assert sorted(listed(section(page, *headings), "Key")) == sorted(keys)


def test_the_size_table_has_its_own_keys_and_those_of_options():
    text, options = section("plan", "The `[size]` table"), reference.generated()
    borrowed = names(text.partition("underscores:")[2].partition(".")[0])
    assert sorted([*borrowed, *listed(text, "Key")]) == sorted(SizeTable.model_fields)
    assert [key for key in borrowed if f"`--{key.replace('_', '-')} " not in options] == []


def test_the_emulators_defaults_are_as_listed():
    pairs = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", section("behaviours"), re.M)
    assert len(pairs) == len(fields(Settings)) - 1  # scale_down follows ramp
    assert parse_settings([f"{key}={value}" for key, value in pairs]) == Settings()


@pytest.mark.parametrize(
    ("page", "headings", "kinds"),
    [
        ("json", ["`size`", "Shared objects"], [Sizing]),
        ("json", ["`check`", "Shared objects"], [CheckAnswer, Checks]),
        ("json", ["`audit`", "A setting", "A monthly cost"], [Audit]),
        ("json", ["`run`, `calibrate`, `prove`, `report` and `resume`", "A setting", "`send`"], [Result]),
        ("json", ["`compare`"], [Comparison]),
        ("json", ["`send`"], [SendSummary]),
        ("files", ["`run.json`"], [RunRecord]),
    ],
    ids=lambda one: one[0] if isinstance(one, list) and isinstance(one[0], str) else "",
)
def test_every_field_is_explained_and_none_is_invented(page, headings, kinds):
    text = section(page, *headings)
    real = fields(*kinds, without=(Prices, MappingSetting, *([SendSummary] if page == "files" else [])))
    assert real - set(names(text)) == set()
    assert set(listed(text, "Field")) - real == set()


def test_the_documents_that_have_no_type_are_explained_too(tmp_path):
    plan = ["--size", "1KB", "--duration", "1s", "--peak", "10", "--hold", "5s", "--slo", "p99 < 9s"]
    estimate = pollerbench_json("prove", *plan, "--simulate", "--dry-run", cwd=tmp_path)
    assert sorted(listed(section("json", "`--dry-run`"), "Field")) == sorted(estimate)
    assert fields(Leftover) <= set(names(section("json", "`cleanup`")))


@pytest.mark.parametrize(
    ("heading", "kind"), [("Causes of a miss", MissCause), ("Remarks", Remark), ("Why a trial is invalid", Code)]
)
def test_each_code_stands_once(heading, kind):
    assert sorted(listed(section("json", heading), "Value")) == sorted(values(kind))


def test_each_column_of_the_observations_stands_once():
    stored = [one for one in vars(tables).values() if isinstance(one, tables.StoredTable)]
    columns = [name for table in stored for name in table.schema]
    assert sorted(listed(section("files", "The observations"), "Column")) == sorted(columns)
