import msgspec
import pytest

from attestd.results.timeline import timeline_of
from attestd.wire.trace import Trace


def tool(name, **more):
    return {"type": "tool_call", "name": name, **more}


def moments(trace, **paths):
    marks = {name: [path] for name, path in paths.items()}
    return timeline_of("key", msgspec.json.decode(msgspec.json.encode(trace), type=Trace), marks).moments


DELEGATING = {
    "steps": [tool("a"), {"type": "agent_call", "name": "sub", "sub_trace": {"steps": [tool("b")]}}, tool("c")]
}


@pytest.mark.parametrize(
    ("path", "marked"),
    [
        ("steps[2]", ["c"]),
        ("steps[0].args.id", ["a"]),
        ("steps[1].sub_trace.steps[0]", ["b"]),
        ("steps[?name=='c'].result.total", ["c"]),
        ("output.message", ["Output"]),
        ("steps[?name=='absent'].args", []),
        ("steps[?type=='tool_call'].length", []),
        ("steps[9]", []),
        ("metadata.cost_usd", []),
    ],
)
def test_the_step_that_a_path_names_is_marked(path, marked):
    assert [moment.name for moment in moments(DELEGATING, check=path) if moment.marks == ["check"]] == marked


def test_a_conversations_messages_stand_around_their_steps():
    turns = [
        {"index": 0, "input": "hi", "output": "hello"},
        {"index": 1, "input": "do it", "step_indices": [1], "output": "done"},
    ]
    found = moments({**DELEGATING, "turns": turns}, check="turns[1].output")
    assert [moment.preview for moment in found if moment.marks] == ["done"]
    shown = [moment.preview or moment.name for moment in found]
    assert shown == ["hi", "hello", "a", "do it", "sub", "b", "done", "c", "Output"]


def test_a_long_trace_is_cut_around_its_mark_and_says_so():
    shown = moments({"steps": [tool(f"t{n}") for n in range(10_000)]}, check="steps[5000]")
    assert [moment.name for moment in shown if moment.marks] == ["t5000"]
    assert len(shown) < 50
    assert len(shown) + sum(moment.left_out_before for moment in shown) == 10_001
