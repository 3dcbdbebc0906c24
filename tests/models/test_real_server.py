"""The wire and `doctor --judge`, against llama.cpp with one slot. The model is far too small to show any quality."""

import json
import os

import pytest

from tests.models.specs import judge
from tests.support.engine import batch_params
from tests.support.llama import llama_server
from tests.support.traces import run

pytestmark = pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="see .ci/steps/20-model-server.sh")


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama") / "server.log") as url:
        own = {"BASE_URL": url, "MODEL": "smol", "THINKING_TOKENS": 0, "TIMEOUT_S": 120, "PRICE_IN": 1, "PRICE_OUT": 1}
        yield {f"ATTEST_JUDGE_{name}": value for name, value in own.items()} | {"ATTEST_ENGINE_TIMEOUT": 240}


def test_a_reply_is_read_and_billed_and_a_prompt_past_the_window_is_refused(start_engine, variables):
    engine = start_engine(**variables)
    result = engine.result("evaluate_batch", batch_params(run("I like bananas"), judge(criteria="Names the city.")))
    [row], usage = result["results"], result["usage"]
    assert row.get("reason") in (None, "judge_malformed", "judge_abstained")
    assert (usage["judge_calls"], usage["input_tokens"] > 100, usage["output_tokens"] > 0) == (1, True, True)
    assert usage["cost_usd"] == (usage["input_tokens"] + usage["output_tokens"]) / 1e6
    [row] = engine.rows(run("parcel " * 3000), judge())
    assert (row["reason"], "context size" in row["explanation"]) == ("provider_unavailable", True)


def test_doctor_sees_through_a_useless_judge_that_a_schema_makes_fluent(attestd, variables):
    doctor = attestd("doctor", "--judge", "--json", **variables, ATTEST_JUDGE_STRUCTURED=1)
    asked, *problems = [note for note in json.loads(doctor.stdout)["notes"] if note["topic"] == "probe"]
    assert "in 6 calls" in asked["detail"]
    assert (doctor.returncode, {note["state"] for note in problems}) == (1, {"problem"})
    # The server took the schema, and kept the model to it.
    assert "provider_" not in str(problems)
    assert "no JSON object" not in str(problems)
