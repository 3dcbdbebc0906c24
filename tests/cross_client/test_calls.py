"""The Python client's side of protocol/vectors/calls.json. The TypeScript client runs the same file."""

import json

import pytest

from attest import AgentResult, AssertionResult, ExpectChain, Trace, TraceBuilder, expect, related
from attest.assertion_id import IdScope
from attest.expect import WorldChecks
from attestd.traffic.model_calls import is_model_call
from tests.support.engine import ROOT, outcome


def _vectors(name):
    return json.loads((ROOT / "protocol" / "vectors" / name).read_text(encoding="utf-8"))


CALLS = _vectors("calls.json")
TRACES = _vectors("checks.json")["traces"]


def _argument(value):
    match value:
        case {"$related": [resource, field, on]}:
            return related(resource, field, on=on)
        case {"$world": name}:
            return CALLS["worlds"][name]
    return value


def apply(receiver, calls):
    for call in calls:
        options = {name: _argument(value) for name, value in call.get("options", {}).items()}
        receiver = getattr(receiver, call["method"])(*map(_argument, call.get("args", [])), **options)
    return receiver


def _as_python_sends(expected):
    if "python_id" in expected:
        return expected["python_id"], expected["type"], {**expected["spec"], "model": None}
    return expected["id"], expected["type"], {name: _argument(value) for name, value in expected["spec"].items()}


@pytest.mark.parametrize("case", CALLS["chains"], ids=lambda case: case["name"])
def test_a_chain_gives_its_specs_ids_and_outcomes(case, shared_engine):
    chain = apply(expect(Trace.from_dict(TRACES[case["trace"]])), case["calls"])
    # As the fixture does, but with the vector's scope in place of this test's.
    assertions, _ = chain._take()
    IdScope(case["name"]).assign(assertions)
    sent = json.loads(json.dumps([assertion.to_dict() for assertion in assertions]))
    assert [(each["assertion_id"], each["type"], each["spec"]) for each in sent] == [
        _as_python_sends(expected) for expected in case["assertions"]
    ]

    rows = shared_engine.result("evaluate_batch", {"trace": chain.trace.to_dict(), "assertions": sent})["results"]
    outcomes = {row["assertion_id"]: outcome(row) for row in rows}
    assert [outcomes[each["assertion_id"]] for each in sent] == [each["outcome"] for each in case["assertions"]]
    result = AgentResult(chain.trace, [AssertionResult.from_dict(row) for row in rows])
    assert result.outcome() == case["outcome"]


@pytest.mark.parametrize("case", CALLS["builders"], ids=lambda case: case["name"])
def test_a_builder_gives_its_trace(case):
    builder = TraceBuilder("clerk").set_trace_id("run-1").set_output(message="done")
    assert apply(builder, case["calls"]).build().to_dict() == case["trace"]


@pytest.mark.parametrize("case", CALLS["requests"], ids=lambda case: case["url"])
def test_what_is_a_model_call(case):
    assert is_model_call(case["method"], case["url"], case["body"]) is case["is_model_call"]


def test_the_vectors_call_every_method():
    methods = {
        name
        for kind in (ExpectChain, WorldChecks)
        for name in dir(kind)
        if not name.startswith("_") and callable(getattr(kind, name))
    }
    # It stands for a file beside the test, so it has no spec of its own.
    assert methods - {"matches_approved"} == {call["method"] for case in CALLS["chains"] for call in case["calls"]}
