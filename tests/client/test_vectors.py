"""Our own vectors, which the TypeScript client runs too, and upstream's where a copy is at hand."""

import json
import os
from unittest.mock import patch

import pytest

from attest import AgentResult, AssertionResult, Trace, TraceBuilder, expect, related
from attest._proto.types import BatchContext
from attest.assertion_id import AssertionIdError, assertion_id_of
from attest.client import AttestClient
from attest.engine_manager import EngineManager
from tests.client.support import said
from tests.support.engine import ROOT, batch_params, isolated_environment, outcome

pytestmark = pytest.mark.usefixtures("unguarded")

UPSTREAM = ROOT.parent / "shared/contract/vectors"
needs_upstream = pytest.mark.skipif(not UPSTREAM.exists(), reason="upstream's vectors are not here")


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


CHECKS, CALLS = (read(ROOT / f"protocol/vectors/{name}.json") for name in ("checks", "calls"))


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    manager = EngineManager()
    with patch.dict(os.environ, isolated_environment(tmp_path_factory.mktemp("cache")), clear=True):
        manager.start_sync()
    yield AttestClient(manager)
    manager.stop_sync()


def expanded(value):
    match value:
        case {"$world": name}:
            return CALLS["worlds"][name]
        case {"$related": [resource, field, on]}:
            return related(resource, field, on=on)
        case dict():
            return {key: expanded(member) for key, member in value.items()}
        case list():
            return [expanded(item) for item in value]
    return value


def apply(subject, calls):
    for call in expanded(calls):
        subject = getattr(subject, call["method"])(*call.get("args", []), **call.get("options", call.get("kwargs", {})))
    return subject


def test_checks(client):
    for case in CHECKS["cases"]:
        params = batch_params(CHECKS["traces"][case["trace"]], (case["type"], case["spec"]))
        [row] = client.send_request_sync("evaluate_batch", params)["results"]
        assert outcome(row) == case["outcome"], case["name"]


@named(CALLS["chains"])
def test_chains(client, case):
    chain = apply(expect(Trace.from_dict(CHECKS["traces"][case["trace"]])), case["calls"])
    rows = client.evaluate_batch_sync(chain.trace, chain.assertions, context=BatchContext(case["name"])).results
    outcomes = {row.assertion_id: outcome(row.to_dict()) for row in rows}
    for built, wanted in zip(chain.assertions, expanded(case["assertions"]), strict=True):
        assert (built.type, built.spec) == (
            wanted["type"],
            wanted["spec"] | ({"model": None} if "python_id" in wanted else {}),
        )
        assert outcomes[wanted.get("python_id", wanted["id"])] == wanted["outcome"]
    assert AgentResult(chain.trace, rows).outcome() == case["outcome"]


@named(CALLS["builders"])
def test_builders(case):
    builder = TraceBuilder("clerk").set_trace_id("run-1").set_output(message="done")
    assert apply(builder, case["calls"]).build().to_dict() == case["trace"]


@needs_upstream
def test_upstream_verdicts():
    cases = [read(path) for path in UPSTREAM.glob("verdicts/*.json")]
    assert cases
    for case in cases:
        result = AgentResult(said(), [AssertionResult.from_dict(row) for row in case["results"]])
        assert {
            "outcome": result.outcome(),
            "strictOutcome": result.outcome(strict=True),
            "failedAssertionIds": [row.assertion_id for row in result.failed_assertions],
            "notEvaluated": result.not_evaluated_reasons,
            "passRate": result.pass_rate,
            "softFailWarning": bool(result.soft_failures) and result.outcome() != "fail",
        }.items() <= case["expected"].items(), case["name"]


@needs_upstream
def test_upstream_ids():
    def id_of(case):
        texts = {
            name: bytes.fromhex(case[key]).decode(errors="surrogateescape")
            for name in ("scope_id", "spec_json")
            if (key := f"{name}_bytes_hex") in case
        }
        case = case | texts
        return assertion_id_of(
            case["scope_id"], case["assertion_type"], json.loads(case["spec_json"]), case["occurrence_index"]
        )

    vectors = read(UPSTREAM / "ids/assertion-ids.json")
    assert list(map(id_of, vectors["vectors"])) == [case["id"] for case in vectors["vectors"]]
    for case in vectors["invalid"]:
        with pytest.raises(AssertionIdError):
            id_of(case)


@needs_upstream
def test_upstream_calls(client):
    def status(chain):
        return client.evaluate_batch_sync(chain.trace, chain.assertions).results[0].status

    trace = Trace.from_dict(read(UPSTREAM / "dsl/abab.trace.json"))
    for case in read(UPSTREAM / "dsl/dsl.json")["cases"]:
        chain = apply(expect(trace), [case["python"]])
        assert chain.assertions[0].spec == case["spec"], case["name"]
        assert all(status(chain) == result["status"] for result in case["results"] if result["trace"] == "abab")
    effects = read(UPSTREAM / "dsl/effect-dsl.json")
    for case in effects["cases"]:
        world = effects["worlds"].get(case["world"])
        chain = apply(expect(trace).world(world), [case["python"]])
        # Upstream passes a filter on fields that no record has. Here it is missing evidence.
        is_slip = case["name"] == "idempotent-filter-on-parameter-named-fields"
        expected = "not_evaluated" if is_slip else case["result"]["status"]
        assert (chain.assertions[0].spec, status(chain)) == (case["spec"] | {"world": world}, expected)
