"""Building chains. The specs that each method emits are in test_vectors.py."""

import pytest

from attest import AgentResult, AssertionResult, ExpectChain, expect, related
from attest.cli.diagnostics import render_summary
from attest.expect import WorldChecks
from tests.client.support import said

pytestmark = pytest.mark.usefixtures("unguarded")


def test_every_method_has_a_docstring():
    for owner in (ExpectChain, WorldChecks):
        assert [
            name for name in dir(owner) if name[0] != "_" and callable(it := getattr(owner, name)) and not it.__doc__
        ] == []


def test_a_spec_is_fixed_when_it_is_added():
    schema = {"required": ["a"]}
    chain = expect(said()).output_matches_schema(schema).required_tools({"b", "a"}).forbidden_tools(iter("xy"))
    schema["required"].clear()
    chain.assertions.clear()
    first, second, third = (assertion.spec for assertion in chain.assertions)
    assert (first["schema"], second["tools"], third["tools"]) == ({"required": ["a"]}, ["a", "b"], ["x", "y"])


def big_worlds(chain):
    for _ in range(3):
        chain.world({"state": "x" * 4_000_000}).count("rows", equals=0)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda _: expect({"message": "hi"}), TypeError, "AgentResult or a Trace"),
        (lambda chain: chain.forbidden_tools("delete"), TypeError, r"write \['delete'\]"),
        (lambda chain: chain.passes_judge("x", threshold="high"), ValueError, "dynamic"),
        (lambda chain: chain.tool_cardinality("pay"), ValueError, "at_most or at_least"),
        (lambda chain: chain.tool_arg_satisfies("pay", "to", "eq", [print]), TypeError, r"spec\.value\[0\]"),
        (lambda chain: chain.world(None).count("rows"), ValueError, "needs"),
        (lambda chain: chain.world(None).count("rows", equals=1, at_most=2), ValueError, "not both"),
        (lambda chain: chain.world(None).count("rows", equals=1, where={"a": 1}, a=2), TypeError, "both in where"),
        (lambda chain: chain.world(None).unique("rows", by=[]), ValueError, "at least one"),
        (lambda chain: chain.world(None).sum("rows", "", at_most=1), TypeError, "non-empty"),
        (lambda chain: chain.world(None).sum("rows", "cents", at_most=True), TypeError, "finite"),
        (lambda chain: chain.world(None).sum("rows", "cents", at_most=float("inf")), TypeError, "finite"),
        (lambda chain: chain.world(None).matches("rows", "cents", "orders"), TypeError, "related"),
        (lambda _: related("orders", "cents", on=None), TypeError, "non-empty"),
        (big_worlds, ValueError, "9 MiB"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(build, error, message):
    with pytest.raises(error, match=message):
        build(expect(said()))


def test_nothing_passes_without_a_verdict():
    novel = AssertionResult.from_dict({"assertion_id": "a", "status": "fine", "score": 1, "explanation": ""})
    for result in (AgentResult(said()), AgentResult(said(), [novel])):
        assert (result.passed, result.pass_rate, result.outcome(), result.outcome(strict=True)) == (
            False,
            None,
            "skip",
            "fail",
        )


def test_a_result_counts_each_status():
    statuses = ["pass", "pass", "hard_fail", "soft_fail", "not_evaluated"]
    result = AgentResult(said(), [AssertionResult("a", status, 0, "") for status in statuses], 0.25, 7)
    assert render_summary(result) == "2 passed, 1 failed, 1 soft, 1 not evaluated · $0.250000 · 7 ms"
    assert [row.status for row in result.failed_assertions] == ["hard_fail", "soft_fail"]
    assert ([row.status for row in result.not_evaluated], result.pass_rate) == (["not_evaluated"], 0.5)
