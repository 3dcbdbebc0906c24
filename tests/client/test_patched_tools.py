"""Mocks that run in place of a tool's function."""

import asyncio
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from attest import TraceBuilder, agent
from attest._context import using
from attest._scope import CONCURRENT_SCOPE
from attest.exceptions import AttestError
from attest.simulation import patch_tool


def refund(order_id, cents=1, *, note="", **more):
    return "real"


async def look_up(order_id):
    return "real"


TOOLS = {"refund": refund}


def test_every_reference_runs_the_mock_until_the_end():
    signature = inspect.signature(refund)
    with patch_tool(refund, lambda order_id, **_: {"id": order_id}) as patched:
        assert TOOLS["refund"]("A", cents=2, by="me") == {"id": "A"}
        with patch_tool(refund, lambda _: 1 / 0) as inner, pytest.raises(ZeroDivisionError):
            refund("B")
        assert (refund("C"), inspect.signature(refund)) == ({"id": "C"}, signature)
        with pytest.raises(TypeError, match="order_id"):
            refund()
    assert [call.args for call in patched.calls] == [{"order_id": "A", "cents": 2, "by": "me"}, {"order_id": "C"}]
    assert (inner.calls[0].error.type, refund("A"), vars(refund)) == ("ZeroDivisionError", "real", {})


def test_closures_and_methods():
    real = "real"

    class Shop:
        def refund(self, cents):
            return real

    bound = Shop().refund
    with patch_tool(Shop.refund, lambda self, cents: cents, name="pay") as patched:
        assert bound(3) == 3
    assert (patched.calls[0].name, patched.calls[0].args, bound(3)) == ("pay", {"cents": 3}, "real")
    for function, mock in [(bound, print), (refund, look_up), (refund, None), (lambda: (yield), print)]:
        with pytest.raises(TypeError):
            patch_tool(function, mock)


def test_class_methods_and_decorated_async_functions():
    class Shop:
        @classmethod
        def price(cls, item):
            return "real"

    async def mock(order_id):
        return order_id

    decorated = functools.wraps(look_up)(lambda *args: look_up(*args))
    with patch_tool(Shop.price, lambda cls, item: 4), patch_tool(decorated, mock) as patched:
        assert (Shop.price("hat"), asyncio.run(decorated("A"))) == (4, "A")
    assert (patched.calls[0].result, Shop.price("hat"), asyncio.run(decorated("A"))) == ("A", "real", "real")


def test_async_calls_reach_the_agents_trace_as_parallel():
    async def mock(order_id):
        await asyncio.sleep(0)
        return {"id": order_id}

    @agent("desk")
    async def desk(builder):
        await asyncio.gather(look_up("A"), look_up("B"))
        await look_up("C")
        return "done"

    with patch_tool(look_up, mock):
        first, second, third = asyncio.run(desk()).trace.steps
    assert [step.result["id"] for step in (first, second, third)] == ["A", "B", "C"]
    assert first.reply_id == second.reply_id != third.reply_id
    with patch_tool(look_up, lambda order_id: "plain"):
        assert asyncio.run(look_up("A")) == "plain"


def test_a_call_counts_once_and_is_never_lost():
    @agent("desk")
    def records(builder):
        builder.add_tool_call("refund", args={"order_id": "A"})
        refund("A")
        builder.add_tool_call("refund", args={"order_id": "B"}, result=refund("B"))
        for order_id in "CDE":
            refund(order_id)
        builder.add_tool_call("refund", args={"order_id": "D"})
        builder.add_tool_call("refund", args={"order_id": "E", "by": "me"})

    @agent("desk")
    def in_a_thread(builder):
        builder.add_llm_call("model")
        with ThreadPoolExecutor() as pool:
            return pool.submit(refund, "A").result()

    @agent("desk")
    def returns_a_trace(builder):
        return TraceBuilder().add_tool_call("refund", result=refund("A")).set_output(message="done").build()

    with patch_tool(refund, lambda _: "mock"):
        assert [step.args["order_id"] for step in records().trace.steps] == [*"ABCDE"]
        trace = in_a_thread().trace
        assert (trace.output["message"], trace.metadata.tool_calls_recorded) == ("mock", False)
        with pytest.raises(ValueError, match="record=False"):
            returns_a_trace()
    with patch_tool(refund, lambda _: "mock", record=False):
        assert len(returns_a_trace().trace.steps) == 1


def test_concurrent_cases_have_their_own():
    both = threading.Barrier(2, timeout=30)

    def case(name):
        with using(CONCURRENT_SCOPE, name), patch_tool(refund, lambda _: name):
            both.wait()
            with ThreadPoolExecutor() as pool, pytest.raises(AttestError, match="none of the concurrent"):
                pool.submit(refund, "A").result()
            result = refund("A")
            both.wait()
            return result

    with ThreadPoolExecutor() as pool:
        assert [*pool.map(case, "ab")] == ["a", "b"]


def test_a_mock_that_calls_its_function_gets_what_was_there_before():
    @agent("desk")
    def desk(builder):
        return {"message": refund("A")}

    with patch_tool(refund, lambda order_id: f"outer {refund(order_id)}") as outer:
        with patch_tool(refund, lambda order_id: f"inner {refund(order_id)}"):
            assert [step.result for step in desk().trace.steps] == ["inner outer real"]
        assert (refund("B"), len(outer.calls)) == ("outer real", 2)


def test_a_task_that_outlives_a_mock_does_not_get_the_real_function():
    later = []

    async def spy(order_id):
        if order_id == "A":
            later.append(asyncio.create_task(look_up("B")))
        return f"saw {await look_up(order_id)}"

    async def main():
        return await look_up("A"), await later[0]

    with patch_tool(look_up, spy):
        assert asyncio.run(main()) == ("saw real", "saw real")
