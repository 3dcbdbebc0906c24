"""The results of tau-bench and tau2-bench. A task is a group, each trial is a run, and a full reward is a pass."""

from collections.abc import Iterator
from typing import Any

from attestd.traces.formats.form import FileFormat, Run
from attestd.traces.formats.lines import items_of
from attestd.traces.formats.session import Session, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import Members, list_in, object_in, other_members
from attestd.traces.records import Record, Shape, shape_of
from attestd.traces.transcript import read_transcript
from attestd.wire.embedded import embedded_json
from attestd.wire.values import payload

# Both benchmarks count a reward this near to 1 as a success.
_TOLERANCE = 1e-6
_OUTPUT = "API output: "


def _run(given: Members, session: Session, reward: object, error_pattern: str | None) -> Run:
    task = str(given.get("task_id"))
    name = f"{task}/{given.get('trial') or 0}"
    good = abs(reward - 1) <= _TOLERANCE if isinstance(reward, int | float) and abs(reward) < 1e9 else None
    return Run(name, session.trace(error_pattern), group=task, good=good, id=name)


def _read_written_actions(messages: list[Message]) -> None:
    """The ReAct and Act agents write `Action:` and a call's JSON. They speak to the user with the call `respond`."""
    for message in messages:
        text = message.text or ""
        if message.role == "user" and text.startswith(_OUTPUT):
            message.role, message.text = "tool", None
            message.add_result(None, None, text.removeprefix(_OUTPUT))
        elif message.role == "assistant" and not message.calls and "Action:" in text:
            action = payload(found) if (found := embedded_json(text.rpartition("Action:")[2].strip(), "{")) else {}
            if action.get("name") == "respond":
                message.text = str(object_in(action.get("arguments")).get("content"))
            elif action.get("name"):
                message.text = None
                message.add_call(None, action["name"], action.get("arguments"))


def _read_trial(value: Any, error_pattern: str | None) -> Run:
    given, session = object_in(value), Session()
    if not given.get("traj"):
        raise ValueError("its `traj` is empty, as it is when a trial crashes")
    messages = read_transcript(given["traj"])
    _read_written_actions(messages)
    session.add(messages)
    return _run(given, session, given.get("reward"), error_pattern)


def _is_results(shape: Shape) -> bool:
    return "simulations" in shape and "tasks" in shape


def _split_results(values: Iterator[Record]) -> Iterator[Record]:
    for record in values:
        shape = shape_of(record.text)
        yield from items_of(record, shape["simulations"], "simulations") if _is_results(shape) else [record]


def _read_simulation(value: Any, error_pattern: str | None) -> Run:
    given, session = object_in(value), Session()
    if not given.get("messages"):
        raise ValueError("it has no `messages`" + ", and a voice run's `ticks` are not read" * bool(given.get("ticks")))
    said = [object_in(each) for each in list_in(given["messages"])]
    said = [object_in(each) for message in said for each in list_in(message.get("tool_messages")) or [message]]
    session.add(read_transcript([other_members(message, "raw_data") for message in said]))
    # The agent's greeting is fixed, and has no usage.
    usages = [object_in(each.get("usage")) for each in said[1:] if each.get("role") == "assistant"]
    if all(usages):
        session.stated_tokens = total(
            *(usage.get(name) for usage in usages for name in ("prompt_tokens", "completion_tokens"))
        )
    session.stated_cost = given.get("agent_cost")
    return _run(given, session, object_in(given.get("reward_info")).get("reward"), error_pattern)


TAU = FileFormat(
    "tau-bench", "a tau-bench result", lambda shape: {"task_id", "reward", "traj"} <= shape.keys(), _read_trial
)
"""A tau-bench results file.

The run's `group` is the task, and its `id` is `TASK/TRIAL`. Its `label` is `pass` if the reward is 1.

Written from the documented shape, and not tested on real files.
"""
TAU2 = FileFormat(
    "tau2-bench",
    "a tau2-bench result",
    lambda shape: _is_results(shape) or {"task_id", "termination_reason", "reward_info", "messages"} <= shape.keys(),
    _read_simulation,
    _split_results,
)
"""A tau2-bench results file, or one simulation. Voice runs are refused.

Groups, ids and labels are as for `tau-bench`. The simulated user's calls and tokens are not counted as the agent's.

Written from the documented shape, and not tested on real files.
"""
