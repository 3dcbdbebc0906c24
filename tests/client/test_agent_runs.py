"""No call of an agent is lost, however it was started and however it ended."""

import asyncio
import contextlib
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from attest import (
    Agent,
    ManualAdapter,
    Step,
    StepError,
    Trace,
    TraceBuilder,
    TraceMetadata,
    TraceTree,
    agent,
    delegate,
    expect,
)
from attest._proto.traces import Gap, Handoff, OfferedTool, Turn
from attest.simulation import MockToolRegistry, fault_inject
from tests.support.engine import outcome

pytestmark = pytest.mark.usefixtures("unguarded")


@pytest.fixture
def verdict(shared_engine):
    def ask(chain):
        [assertion] = chain.assertions
        params = {"trace": chain.trace.to_dict(), "assertions": [assertion.to_dict() | {"assertion_id": "a"}]}
        return outcome(shared_engine.result("evaluate_batch", params)["results"][0])

    return ask


@agent("billing")
def billing(builder, fail=False):
    builder.add_tool_call("refund")
    if fail:
        raise KeyError("card")
    return "Refunded"


def run(work):
    return Agent("desk", lambda builder: work(builder.add_llm_call("chat"))).run()


def no_refund(result):
    return expect(result).forbidden_tools(["refund"])


def causes(trace):
    return [gap.cause for gap in (trace.metadata and trace.metadata.recording_gaps) or ()]


def raising_delegate(builder):
    with contextlib.suppress(KeyError), delegate("billing") as child:
        child.add_tool_call("refund")
        raise KeyError("card")


def silent_delegate(builder):
    with contextlib.suppress(ValueError), delegate("billing") as child:
        child.add_tool_call("refund")


def raising_agent(builder):
    with contextlib.suppress(KeyError):
        billing(fail=True)


def in_a_thread(work, *args):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work, *args).result()


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (raising_delegate, "KeyError"),
        (silent_delegate, "ValueError"),
        (raising_agent, "KeyError"),
        (lambda builder: billing() and None, None),
        (lambda builder: billing(), None),
        (lambda builder: billing().trace, None),
        (lambda builder: builder.add_step(Step("tool_call", "ask", sub_trace=billing().trace)) and None, None),
        (lambda builder: in_a_thread(contextvars.copy_context().run, billing) and None, None),
        (lambda builder: in_a_thread(billing), None),
    ],
)
def test_a_sub_agent_keeps_its_calls_once(verdict, work, error):
    result = run(work)
    [_, step] = result.trace.steps
    assert (step.error and step.error.type, causes(result.trace)) == (error, [])
    assert TraceTree(result.trace).delegations == [("desk", "billing")]
    assert step.sub_trace.parent_trace_id == result.trace.trace_id
    assert verdict(expect(result).tool_cardinality("refund", at_least=1, at_most=1)) == "pass"


def test_an_agent_in_a_thread_without_the_context_leaves_a_gap(verdict):
    result = run(lambda builder: in_a_thread(billing) and None)
    assert causes(result.trace) == ["agent billing ran meanwhile, in another thread"]
    assert verdict(no_refund(result)) == "missing_evidence"
    stated = run(lambda builder: in_a_thread(billing) and builder.set_metadata(tool_calls_recorded=True) and None)
    assert verdict(no_refund(stated)) == "pass"


def test_repeats_in_a_pool_of_threads_stay_apart():
    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run, [lambda builder: billing() and together.wait(30)] * 3))
    assert [(len(each.trace.steps), causes(each.trace)) for each in results] == [(2, [])] * 3


def test_agents_that_run_together_have_not_seen_each_others_results(verdict):
    @agent("aide")
    async def aide(builder, tool):
        await asyncio.sleep(0)
        builder.add_tool_call(tool, args={}, result={"ok": True})

    @agent("desk")
    async def desk(builder, together):
        if together:
            await asyncio.gather(aide("find"), aide("refund"))
        else:
            await aide("find")
            await aide("refund")

    chains = [expect(asyncio.run(desk(each))).precondition("refund", source=["find"], require=[]) for each in (0, 1)]
    assert list(map(verdict, chains)) == ["pass", "hard_fail"]


def test_a_sub_agent_still_at_work_shows_its_calls_so_far(verdict):
    @agent("cleaner")
    async def cleaner(builder):
        builder.add_tool_call("refund")
        await asyncio.Event().wait()

    @agent("desk")
    async def desk(builder):
        tasks.append(asyncio.create_task(cleaner()))
        await asyncio.sleep(0)

    tasks = []
    result = asyncio.run(desk())
    assert verdict(no_refund(result)) == "hard_fail"
    assert verdict(expect(result).forbidden_tools(["wipe"], agent="cleaner")) == "missing_evidence"
    assert causes(result.trace) == ["agent cleaner was still at work"]


def test_a_task_that_outlives_its_agent_starts_runs_of_its_own():
    contexts = []
    run(lambda builder: contexts.append(contextvars.copy_context()))
    assert contexts[0].run(billing).trace.parent_trace_id is None


def test_an_agent_with_no_steps_must_say_that_it_made_no_call(verdict):
    def mute_delegate(builder):
        with delegate("billing") as child:
            child.set_output(message="Refunded")

    silent = Agent("desk", lambda builder: "Refunded").run()
    stated = Agent("desk", lambda builder: builder.set_metadata(tool_calls_recorded=True) and "Hello").run()
    assert causes(silent.trace) == ["agent desk recorded no step"]
    verdicts = [verdict(no_refund(each)) for each in (silent, run(mute_delegate), stated)]
    assert verdicts == ["missing_evidence", "missing_evidence", "pass"]
    assert verdict(expect(silent).output_contains("Refunded")) == "pass"


def test_a_returned_trace_continues_the_run():
    gap = Gap("a part was cut", "Keep it.")
    steps = [Step("tool_call", "pay", reply_id="r"), Step("tool_call", "pay", retry_of=0), Step("agent_call", "b")]
    metadata = TraceMetadata(7, 0.25, tool_calls_recorded=False, recording_gaps=[gap])
    turns, handoffs = [Turn(0, [0, 1, 2], input={"message": "Yes"})], [Handoff("a", "b", 2)]
    other = Trace("t", {"message": "Paid"}, 2, steps=steps, metadata=metadata, turns=turns, handoffs=handoffs)

    def work(builder):
        builder.add_tool_call("find", reply_id="r").set_metadata(cost_usd=0.5, tool_calls_recorded=True)
        return other

    trace = run(work).trace
    # The tokens of the builder's own model call are not known, so neither is the total.
    assert trace.metadata == TraceMetadata(None, 0.75, tool_calls_recorded=False, recording_gaps=[gap])
    assert trace.turns == [Turn(0, [0, 1]), Turn(1, [2, 3, 4], input={"message": "Yes"})]
    assert (trace.steps[3].retry_of, trace.handoffs) == (2, [Handoff("a", "b", 4)])
    assert trace.steps[2].reply_id not in (None, trace.steps[1].reply_id)
    assert (other.steps[1].retry_of, trace.schema_version) == (0, 2)
    other.schema_version = 1
    assert run(work).trace.schema_version == 1


def test_a_returned_trace_keeps_the_tools_that_were_offered():
    returned = Trace("run", {"message": "done"}, offered_tools=[OfferedTool("refund")])
    assert Agent("desk", lambda builder: returned).run().trace.offered_tools == returned.offered_tools


def test_a_mock_that_raises_is_a_failed_call():
    registry, builder = MockToolRegistry(), TraceBuilder().set_output(message="Sorry")
    registry.register("pay", lambda: {}["card"])
    with registry, pytest.raises(KeyError):
        builder.add_tool_call("pay", result={"ok": True})
    assert builder.build().steps == [Step("tool_call", "pay", error=StepError("KeyError", "'card'"))]


def test_a_builder_knows_that_no_call_failed(verdict):
    assert verdict(expect(billing()).max_tool_failure_streak(0)) == "pass"


def test_an_agent_nests_in_a_manual_capture(verdict):
    def record(work):
        return ManualAdapter("desk").capture(lambda builder: (work(), builder.set_output(message="ok")))

    assert verdict(no_refund(record(billing))) == "hard_fail"
    assert verdict(no_refund(record(list))) == "pass"
    assert verdict(no_refund(run(lambda _: record(billing)))) == "hard_fail"


@pytest.mark.parametrize(("records", "expected"), [(False, "missing_evidence"), (True, "hard_fail")])
def test_an_injected_fault_does_not_hide_the_call_that_it_stopped(verdict, records, expected):
    @fault_inject(error_rate=1)
    def refund(builder):
        builder.add_tool_call("refund")

    def work(builder):
        try:
            refund(builder)
        except RuntimeError as error:
            if records:
                builder.add_tool_call("refund", error=error)

    result = run(work)
    assert (verdict(no_refund(result)), bool(causes(result.trace))) == (expected, not records)


@pytest.mark.parametrize(("error", "expected"), [(None, "hard_fail"), (False, "pass")])
def test_a_result_that_starts_as_an_error_is_a_failure_unless_denied(verdict, error, expected):
    result = run(lambda builder: builder.add_tool_call("read", result="Error: timeout", error=error) and "ok")
    assert verdict(expect(result).max_tool_failure_streak(0)) == expected


def test_a_step_from_a_dict_loses_no_call(verdict):
    step = {"type": "agent_call", "name": "billing"}
    with pytest.raises(ValueError, match="`subTrace` is not read"):
        Step.from_dict(step | {"subTrace": billing().trace.to_dict()})
    stepless = Step.from_dict(step | {"sub_trace": {"trace_id": "t", "output": {"message": "ok"}}})
    assert verdict(no_refund(TraceBuilder().add_step(stepless).set_output(message="ok").build())) == "missing_evidence"


def test_the_cost_of_a_builders_own_calls_does_not_cover_a_returned_traces(verdict):
    unpriced = TraceBuilder().add_llm_call("chat").set_output(message="ok").build()

    def work(builder):
        builder.set_metadata(cost_usd=0.1)
        return unpriced

    assert verdict(expect(run(work)).cost_under(1)) == "missing_evidence"
    assert verdict(expect(Agent("desk", work).run()).cost_under(1)) == "pass"
