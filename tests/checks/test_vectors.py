import json

import jsonschema_rs
import pytest

from attestd.checks.catalog import SPECS
from protocol.generate import FOLDER, schemas
from tests.support.engine import ROOT, batch_params, outcome

VECTORS = json.loads((ROOT / "protocol/vectors/checks.json").read_text(encoding="utf-8"))
SCHEMAS = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in FOLDER.iterdir()}


def message_validator(name):
    return jsonschema_rs.validator_for({**SCHEMAS["messages.json"], "$ref": f"#/$defs/{name}"})


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_vector(shared_engine, case):
    params = batch_params(VECTORS["traces"][case["trace"]], (case["type"], case["spec"]))
    result = shared_engine.result("evaluate_batch", params)
    [row] = result["results"]

    assert outcome(row) == case["outcome"], row
    assert row["explanation"] == case.get("explanation", row["explanation"])
    assert row.get("trace_node_path") == case.get("path", row.get("trace_node_path"))
    if case["outcome"] in ("hard_fail", "soft_fail"):
        assert all(row.get(member) for member in ("expected", "actual", "trace_node_path", "suggested_action")), row
    message_validator("BatchParams").validate(params)
    message_validator("BatchResult").validate(result)


def test_every_check_has_a_passing_and_a_failing_vector():
    seen = {(case["type"], case["spec"].get("check"), case["outcome"]) for case in VECTORS["cases"]}
    for kind, entry in SPECS.items():
        for check in () if isinstance(entry, str) else entry:
            outcomes = {found for *key, found in seen if key == [kind, check]}
            assert outcomes & {"hard_fail", "soft_fail"}, check
            assert ("pass" in outcomes) == (check != "matches_approved"), check  # which only stands in for specs


def test_the_assertion_schema_accepts_every_sound_vector():
    validator = jsonschema_rs.validator_for(SCHEMAS["assertion.json"])
    for case in VECTORS["cases"]:
        if case["outcome"] != "spec_error" and None not in case["spec"].values():
            assert validator.is_valid(case), case["name"]


def test_schemas_match_the_types():
    on_disk = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert on_disk == schemas(), "run: python -m protocol.generate"
