from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from attestd.wire.limits import MAX_BACKTRACKING_CHARACTERS
from tests.support.traces import run


def schema(rules):
    return "schema", {"target": "output.message", "schema": rules}


def test_a_lookaround_has_a_length_limit_even_under_not(shared_engine):
    at_limit = "a" * MAX_BACKTRACKING_CHARACTERS
    checks = schema({"pattern": "^(?!b)"}), schema({"not": {"pattern": "(?=.*z)a"}})
    assert shared_engine.outcomes(run(at_limit), *checks) == ["pass", "pass"]
    for row in shared_engine.rows(run(at_limit + "a"), *checks):
        assert row["status"] == "hard_fail"
        assert f"at most {MAX_BACKTRACKING_CHARACTERS} characters" in row["explanation"]


def test_long_text_beside_a_lookaround_is_still_checked(shared_engine):
    rules = {"properties": {"mail": {"pattern": "^(?!\\.)"}, "essay": {"pattern": "^a+$"}}}
    assert shared_engine.outcomes(run({"mail": "ana", "essay": "a" * 100_000}), schema(rules)) == ["pass"]


def test_a_pattern_that_gives_up_passes_nothing(shared_engine):
    [row] = shared_engine.rows(run("a" * 100 + "!"), schema({"not": {"pattern": "^(?=a)(a|aa)+(?!b)\\1$"}}))
    assert "backtracks too much" in row["explanation"]


def test_a_schema_that_doubles_at_each_reference_still_answers(shared_engine):
    for combiner in ("anyOf", "allOf", "oneOf"):
        levels = {f"d{n}": {combiner: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
        rules = {"$defs": {**levels, "d40": {"type": "integer"}}, "$ref": "#/$defs/d0"}
        assert shared_engine.outcomes(run("text"), schema(rules)) == ["hard_fail"]
        assert shared_engine.outcomes(run(1), schema(rules)) == ["hard_fail" if combiner == "oneOf" else "pass"]


@pytest.mark.parametrize("key", ["plain", "a b", "a/b~c", "100%25", "é#?", "", "anyOf", "$id"])
@pytest.mark.parametrize("beside", [{}, {"$id": "urn:inner"}])
def test_a_union_is_explained_under_any_key(shared_engine, key, beside):
    union = {**beside, "anyOf": [{"maxItems": 1}, {"type": "array", "items": {"type": "string"}}]}
    [row] = shared_engine.rows(run({key: [0.1] * 1000}), schema({"properties": {key: union}}))
    assert "fits none of the anyOf alternatives" in row["explanation"]


class Leaf(BaseModel):
    kind: Literal["leaf"]
    weight: int


class Fork(BaseModel):
    kind: Literal["fork"]
    left: Annotated["Leaf | Fork", Field(discriminator="kind")]
    right: Leaf | None = None


@pytest.mark.parametrize(
    ("members", "path", "message"),
    [
        ({"left": {"kind": "leaf", "weight": "x"}}, "left.weight", 'not of type "integer"'),
        ({"left": {"kind": "fork", "left": {"kind": "leaf"}}}, "left.left", '"weight" is a required property'),
        ({"right": {"kind": "leaf", "weight": None}}, "right.weight", 'not of type "integer"'),
        ({"left": {"kind": "twig"}}, "left", "exactly one of the oneOf"),
        ({"right": 3}, "right", "none of the anyOf"),
    ],
)
def test_a_fault_is_followed_into_the_branch_that_was_meant(shared_engine, members, path, message):
    value = {"kind": "fork", "left": {"kind": "leaf", "weight": 1}} | members
    [row] = shared_engine.rows(run(value), schema(Fork.model_json_schema()))
    assert row["trace_node_path"] == f"output.message.{path}"
    assert message in row["explanation"]


def test_a_union_does_not_put_the_blame_on_another_rule(shared_engine):
    pays_by_card = {"anyOf": [{"required": ["card"], "properties": {}}]}
    [row] = shared_engine.rows(run({}), schema({"if": pays_by_card, "then": False, "else": {"required": ["iban"]}}))
    assert '"iban" is a required property' in row["explanation"]


@pytest.mark.parametrize("rules", [{"if": {"$ref": "#"}, "then": False}, {"if": True, "then": {"$ref": "#"}}])
def test_a_condition_that_leads_back_to_itself_passes_nothing(shared_engine, rules):
    assert shared_engine.outcomes(run(), schema(rules)) == ["spec_error"]


def test_an_inner_draft_does_not_excuse_an_endless_reference(shared_engine):
    rules = {"$ref": "#", "$defs": {"a": {"$schema": "https://json-schema.org/draft/2020-12/schema"}}}
    assert shared_engine.outcomes(run(), schema(rules)) == ["spec_error"]


def test_a_reference_never_reads_a_file(shared_engine, tmp_path):
    (tmp_path / "anything.json").write_text("true")
    [row] = shared_engine.rows(run(), schema({"$ref": (tmp_path / "anything.json").as_uri()}))
    assert row["failure_class"] == "spec_error"
    assert "never reads a file" in row["explanation"]


def test_other_drafts_are_honoured(shared_engine):
    draft_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    short_url = {"$schema": "https://json-schema.org/draft/2020-12", "prefixItems": [{"type": "string"}]}
    assert shared_engine.outcomes(run([1]), schema(draft_7), schema(short_url)) == ["hard_fail"] * 2
