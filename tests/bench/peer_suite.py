"""The same three checks in three libraries, as pytest tests. `peers.py` runs this file in their own environment."""

import json
import os
import re
import statistics
import time
from dataclasses import dataclass

import pytest

LIBRARY, STEPS, TESTS = (os.environ.get(f"PEER_{name}", "0") for name in ("LIBRARY", "STEPS", "TESTS"))
PATTERN, ORDER = r"PX-\d+", ["find_parcel", "notify"]
SECONDS = []


def with_attestd(request, message, calls):
    from attest import TraceBuilder, expect

    builder = TraceBuilder("desk").set_output(message=message)
    for name, args, result in calls:
        builder.add_tool_call(name, args=args, result=result)
    chain = expect(builder.build()).output_contains("lyon").output_matches_regex(PATTERN).tools_called_in_order(ORDER)
    assert request.getfixturevalue("attest").evaluate(chain).pass_count == 3


def with_pydantic_evals(_request, message, calls):
    from pydantic_evals import Case, Dataset

    dataset = Dataset(name="desk", cases=[Case(inputs=calls)], evaluators=pydantic_evaluators())
    [case] = dataset.evaluate_sync(lambda _: message, progress=False).cases
    assert [result.value for result in case.assertions.values()] == [True] * 3


def pydantic_evaluators(made=[]):  # noqa: B006
    from pydantic_evals.evaluators import Contains, Evaluator

    if not made:
        # It has no pattern check, and its order check needs OpenTelemetry spans. These do the least that will serve.
        @dataclass
        class Matches(Evaluator):
            def evaluate(self, ctx):
                return bool(re.search(PATTERN, ctx.output))

        @dataclass
        class InOrder(Evaluator):
            def evaluate(self, ctx):
                names = (name for name, _, _ in ctx.inputs)
                return all(tool in names for tool in ORDER)

        made += [Contains("lyon", case_sensitive=False), Matches(), InOrder()]
    return made


def with_deepeval(_request, message, calls):
    from deepeval import assert_test
    from deepeval.metrics import PatternMatchMetric, ToolCorrectnessMetric
    from deepeval.test_case import LLMTestCase, ToolCall

    case = LLMTestCase(
        input="Where is it?",
        actual_output=message,
        tools_called=[ToolCall(name=name, input_parameters=args, output=result) for name, args, result in calls],
        expected_tools=[ToolCall(name=name) for name in ORDER],
    )
    metrics = [
        PatternMatchMetric(".*lyon.*", ignore_case=True),
        PatternMatchMetric(f".*{PATTERN}.*"),
        ToolCorrectnessMetric(should_consider_ordering=True, threshold=1, model=no_model(), async_mode=False),
    ]
    assert_test(case, metrics, run_async=False)


def no_model():
    """The metric wants a model even when it asks it nothing."""
    from deepeval.models import DeepEvalBaseLLM

    def refuse(*_):
        raise AssertionError("a deterministic check called a model")

    methods = {
        "load_model": lambda _: None,
        "get_model_name": lambda _: "none",
        "generate": refuse,
        "a_generate": refuse,
    }
    return type("NoModel", (DeepEvalBaseLLM,), methods)()


@pytest.mark.parametrize("number", range(int(TESTS)))
def test_parcel(request, number):
    middle = [
        ("read_page", {"page": page}, {"text": f"page {page} of {number} " * 20}) for page in range(int(STEPS) - 2)
    ]
    calls = [("find_parcel", {"code": f"PX-{number}"}, {"city": "Lyon"}), *middle, ("notify", {"to": "ana"}, {})]
    start = time.perf_counter()
    globals()[f"with_{LIBRARY}"](request, f"Parcel PX-{number} is in Lyon.", calls)
    SECONDS.append(time.perf_counter() - start)


def teardown_module():
    print("\nRESULT", json.dumps(statistics.median(SECONDS) * 1000))
