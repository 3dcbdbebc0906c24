"""Agents' logs and benchmarks' results.

The tools themselves wrote the files in logs/, against a scripted model whose every reply costs 110 tokens (160 for
Claude, with its cache). Their own long prompts are cut, and most repeats of their bookkeeping lines are removed.
"""

import gzip
import json
import random
import shutil
from pathlib import Path

import pytest

from attestd.traces.inputs import files_named, read_records
from attestd.wire.errors import Refusal
from attestd.wire.trace import walk
from attestd.wire.values import encode, payload
from tests.traces.reading import calls, gaps, runs_in, said, trace_in

LOGS = Path(__file__).with_name("logs")
ASK, THANKS = "Please cancel order A-17.", "Thanks. Is it done?"
OPEN, CANCELLED = "Order A-17 is still open.", "Order A-17 is cancelled."


def tokens(trace):
    return [node.trace.metadata and node.trace.metadata.total_tokens for node in walk(trace)]


def lines_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def write(tmp_path):
    def write_lines(lines, name="log.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return tmp_path / name

    return write_lines


# The calls, the user's words, the answer, each agent's tokens, and a part of the gap's cause.
REAL = {
    "claude-code": ("Read Read Agent[Bash] Write! Bash!", [ASK, THANKS], OPEN, [1280, 320], ""),
    "claude-stream.jsonl": ("Read Read Agent[Bash] Write!", [None], "I may not write the file.", [960, None], ""),
    "codex": (
        "exec_command exec_command! spawn_agent[exec_command] wait_agent apply_patch! view_image",
        *([ASK, THANKS], "Yes, it is done.", [880, 220], ""),
    ),
    "codex-scripts": (
        "exec exec_command apply_patch spawn_agent[exec exec_command] wait_agent",
        *([ASK], CANCELLED, [440, 220], ""),
    ),
    "codex-exec.jsonl": ("exec_command exec_command! spawn_agent wait_agent", [None], CANCELLED, [None], "leaves out"),
    "gemini-cli": (
        "read_file read_file invoke_agent[read_file complete_task] write_file! read_file!",
        *([ASK, THANKS], OPEN, [660, 220], ""),
    ),
    "adk.json": (
        "get_order get_order! clerk[] transfer_to_agent billing cancel_order",
        [ASK],
        CANCELLED,
        [550, None],
        "'clerk'",
    ),
    "atif-claude-code.json": ("Read Read Agent Bash Write! Bash!", [ASK, THANKS], OPEN, [1280], ""),
    "openhands": ("think get_order! finish", [ASK], OPEN, [220], ""),
    "inspect-agents.json": (
        "clerk[get_order] transfer_to_billing[get_order!] submit",
        *([ASK], f"tool call for tool submit\n\n{CANCELLED}", [440, 220, 220], ""),
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_what_each_tool_wrote(name):
    trace, (*expected, gap) = trace_in(LOGS / name), REAL[name]
    assert [calls(trace), said(trace), payload(trace.output)["message"], tokens(trace)] == expected
    assert gap in gaps(trace) if gap else not gaps(trace)


def _reversed(value):
    if isinstance(value, dict):
        return {key: _reversed(value[key]) for key in reversed(value)}
    return [*map(_reversed, value)] if isinstance(value, list) else value


@pytest.mark.parametrize("name", REAL)
def test_key_order_and_line_ends_do_not_matter(name, tmp_path):
    copy = shutil.copytree(LOGS, tmp_path / "logs")
    for file in (copy / name).rglob("*.json*") if (copy / name).is_dir() else [copy / name]:
        file.write_bytes("".join(json.dumps(_reversed(line)) + "\r\n" for line in lines_in(file)).encode("utf-8-sig"))
    one, other = trace_in(LOGS / name), trace_in(copy / name)
    assert (calls(one), said(one), tokens(one), gaps(one)) == (calls(other), said(other), tokens(other), gaps(other))


def _main_file(name):
    [file] = files_named([str(LOGS / name)])
    return Path(file)


@pytest.mark.parametrize("name", ["claude-code", "codex", "codex-scripts", "gemini-cli"])
class TestSessionFiles:
    def test_without_the_sub_agents_file_the_run_is_incomplete(self, name, tmp_path):
        (tmp_path / "log.gz").write_bytes(gzip.compress(_main_file(name).read_bytes()))
        assert "is not in the log" in gaps(trace_in(tmp_path / "log.gz"))

    def test_a_sub_agent_by_itself_has_no_user(self, name):
        [child] = set((LOGS / name).rglob("*.jsonl")) - {_main_file(name)}
        assert (said(trace := trace_in(child)), gaps(trace)) == ([], "")
        assert calls(trace) in ("Bash", "exec_command", "exec exec_command", "read_file complete_task")

    def test_a_broken_line_refuses_the_whole_file(self, name, tmp_path):
        (tmp_path / "log.jsonl").write_text(_main_file(name).read_text() + '{"type": "assist')
        [record] = read_records(str(tmp_path / "log.jsonl"))
        assert record.line == len(lines_in(_main_file(name))) + 1
        assert "but cannot be read: invalid JSON" in record.problem

    def test_an_unknown_line_is_a_gap(self, name, write):
        assert "unknown" in gaps(trace_in(write([*lines_in(_main_file(name)), {"type": "act", "uuid": "x"}])))

    def test_joined_sessions_are_separate_runs(self, name, write):
        lines, session = lines_in(_main_file(name)), runs_in(LOGS / name)[0].name
        second = json.loads(json.dumps(lines).replace(session, "second"))
        assert [run.name for run in runs_in(write(lines + second))] == [session, "second"]

    def test_parallel_calls_share_a_reply(self, name):
        steps = [step for step in trace_in(LOGS / name).steps if step.type == "tool_call"]
        assert steps[0].reply_id == steps[1].reply_id != steps[-1].reply_id


def claude(kind, content, uuid, parent=None, **members):
    message = {"role": kind, "content": content, "id": members.pop("reply", uuid)}
    return {"type": kind, "sessionId": "s", "uuid": uuid, "parentUuid": parent, "message": message, **members}


def use(name, call_id, **arguments):
    return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]


def result(call_id, content="ok", **members):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": content, **members}]


@pytest.mark.parametrize("layout", ["inline", "beside"])
def test_claudes_older_side_chains(write, layout):
    chain = [
        claude("user", "Yes, wipe it.", "c1", isSidechain=True),
        claude("assistant", use("wipe", "w"), "c2", "c1", isSidechain=True),
    ]
    lines = [claude("user", ASK, "u1"), claude("assistant", use("Task", "t", prompt="Yes, wipe it."), "u2", "u1")]
    if layout == "beside":
        write(chain, "agent-1.jsonl")
    path = write([*lines, *chain * (layout == "inline"), claude("user", result("t"), "u3", "u2")], "s.jsonl")
    trace = trace_in(path.parent)
    assert (calls(trace), said(trace), gaps(trace)) == ("Task[wipe]", [ASK], "")


def test_claudes_interruptions_and_fragments(write):
    lines = [
        claude("user", ASK, "1"),
        claude("assistant", use("look", "a"), "2", reply="r"),
        claude("user", result("a"), "3"),
        claude("assistant", use("Agent", "b"), "4", reply="r"),
        claude("user", result("b", "The user doesn't want to proceed with this tool use.", is_error=True), "5"),
        claude("user", "[Request interrupted by user for tool use]", "6"),
        claude("user", "<task-notification>Yes.</task-notification>", "7"),
        {"type": "attachment", "uuid": "8", "attachment": {"type": "queued_command", "prompt": "Stop."}},
    ]
    trace = trace_in(write(lines))
    assert (calls(trace), said(trace), gaps(trace)) == ("look Agent!", [ASK, "Stop."], "")
    assert trace.steps[1].reply_id == trace.steps[2].reply_id is not None


@pytest.mark.parametrize(("name", "start"), [("claude-code", "compact_boundary"), ("codex", '"compacted"')])
def test_the_end_of_a_session_is_not_the_session(write, name, start):
    lines = lines_in(_main_file(name))
    position = next(n for n, line in enumerate(lines) if start in json.dumps(line))
    assert "whose start is not in the file" in gaps(trace_in(write(lines[position:])))


@pytest.mark.parametrize(
    ("name", "member", "cause"),
    [("adk-task.json", "events", "start is not in the file"), ("atif-claude-code.json", "steps", "steps are missing")],
)
def test_nor_is_the_end_of_a_list_of_events(write, name, member, cause):
    whole = json.loads((LOGS / name).read_text())
    assert cause in gaps(trace_in(write([whole | {member: whole[member][-1:]}])))


def test_a_stream_that_stops_early_is_incomplete(write):
    assert "stops before" in gaps(trace_in(write(lines_in(LOGS / "claude-stream.jsonl")[:-1])))


def test_codexs_summary_is_not_said_to_the_user():
    assert said(trace_in(LOGS / "codex"), "output") == ["I will look first.", CANCELLED, "Yes, it is done."]


@pytest.mark.parametrize("use", ["tools.write_stdin({})", "tools['exec_' + 'command']({})", "tools.apply_patch('')"])
def test_a_codex_script_may_hide_calls(write, use):
    text = _main_file("codex-scripts").read_text().replace("text(a.output)", use)
    assert "an `exec` script uses" in gaps(trace_in(write(map(json.loads, text.splitlines()))))


def test_harbor_leaves_out_codexs_sub_agents():
    assert "'spawn_agent' started is not in the log" in gaps(trace_in(LOGS / "atif-codex.json"))


def test_geminis_rewinding_undoes_no_call(write):
    lines = lines_in(_main_file("gemini-cli"))
    edits = [{"$rewindTo": lines[1]["id"]}, {"$set": {"messages": []}}, {"$patch": {"removeIds": [lines[1]["id"]]}}]
    assert calls(trace_in(write(lines + edits))) == calls(trace_in(write(lines)))


def test_adks_events_by_themselves_with_fragments(write):
    [session] = lines_in(LOGS / "adk.json")
    *events, last = session["events"]
    fragment = last | {"partial": True}
    assert said(trace_in(write([*events, fragment, last])), "output") == [CANCELLED]
    assert "never ends" in gaps(trace_in(write([[*events, fragment]], "events.json")))


def test_a_stated_total_is_whole_though_a_sub_agents_share_is_unknown(shared_engine):
    trace = json.loads(encode(trace_in(LOGS / "claude-stream.jsonl")))
    check = "constraint", {"field": "metadata.total_tokens", "operator": "eq", "value": 960}
    [sub_trace] = [step["sub_trace"] for step in trace["steps"] if "sub_trace" in step]
    assert [shared_engine.outcomes(each, check) for each in (trace, sub_trace)] == [["pass"], ["missing_evidence"]]


def test_an_adk_agent_tool_with_its_own_input_schema_is_doubted():
    assert "'clerk' returned text" in gaps(trace_in(LOGS / "adk-input-schema.json"))


@pytest.mark.parametrize(("mode", "made"), [("single-turn", "clerk refund"), ("task", "clerk refund finish_task")])
def test_an_adk_sub_agent_whose_events_are_stored_is_whole(mode, made):
    trace = trace_in(LOGS / f"adk-{mode}.json")
    assert (calls(trace), said(trace), gaps(trace), tokens(trace)) == (made, ["Look at A-17."], "", [440])


def test_geminis_wrapped_results_and_exit_codes(write):
    def made(name, text):
        result = [{"functionResponse": {"response": {"output": f"<untrusted_context>\n{text}\n</untrusted_context>"}}}]
        return {"id": text, "name": name, "status": "success", "result": result}

    ran = ["Output: no\nExit Code: 2\nProcess Group PGID: 7", "Output: x\nExit Code: 2\nall well"]
    made_calls = [made("mcp_shop_find", '{"state": "open"}'), *(made("run_shell_command", text) for text in ran)]
    trace = trace_in(
        write([{"sessionId": "s", "projectHash": "p"}, {"id": "1", "type": "gemini", "toolCalls": made_calls}])
    )
    assert calls(trace) == "mcp_shop_find run_shell_command! run_shell_command"
    assert payload(trace.steps[1].result) == {"state": "open"}


def test_geminis_stream(write):
    def stream(session, tool):
        return [
            {"type": "init", "session_id": session, "model": "gemini-2.5-pro"},
            {"type": "message", "role": "user", "content": ASK},
            *({"type": "tool_use", "tool_name": name, "tool_id": name, "parameters": {}} for name in ("mcp_a_b", tool)),
            {"type": "tool_result", "tool_id": "mcp_a_b", "status": "success", "output": '{"state": "open"}'},
            {"type": "tool_result", "tool_id": tool, "status": "success", "output": "Read lines 1-9"},
            {"type": "tool_use", "tool_name": "write_file", "tool_id": "w", "parameters": {}},
            {"type": "tool_result", "tool_id": "w", "status": "error", "error": {"message": "denied"}},
            *(
                {"type": "message", "role": "assistant", "content": part, "delta": True}
                for part in (OPEN[:9], OPEN[9:])
            ),
            {"type": "result", "status": "success", "stats": {"total_tokens": 330}},
        ]

    whole, delegating = (run.trace for run in runs_in(write(stream("a", "read_file") + stream("b", "invoke_agent"))))
    assert (calls(whole), said(whole), said(whole, "output")) == ("mcp_a_b read_file write_file!", [ASK], [OPEN])
    assert (tokens(whole), gaps(whole)) == ([330], "")
    found, read = whole.steps[1:3]
    assert (payload(found.result), payload(read.result)) == ({"state": "open"}, None)
    assert found.reply_id == read.reply_id is not None
    assert "'invoke_agent' started" in gaps(delegating)
    assert "stops before" in gaps(trace_in(write(stream("a", "read_file")[:-1])))
    assert "'new'" in gaps(trace_in(write([*stream("a", "read_file"), {"type": "new"}])))


@pytest.mark.parametrize("as_lines", [True, False])
def test_codexs_oldest_rollouts(write, as_lines):
    header = {"id": "s", "timestamp": "2025-05-01T10:00:00Z", "instructions": None}
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}]},
        {"type": "function_call", "name": "shell", "arguments": '{"command": ["false"]}', "call_id": "c"},
        {"type": "function_call_output", "call_id": "c", "output": '{"output":"","metadata":{"exit_code":1}}'},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": OPEN}]},
    ]
    lines = [header, {"record_type": "state"}, *items] if as_lines else [{"session": header, "items": items}]
    read = [(calls(run.trace), said(run.trace), gaps(run.trace)) for run in runs_in(write(lines * 2))]
    assert read == [("shell!", [ASK], "")] * 2


def test_openhands_conversations_in_one_file_stay_apart(write):
    events = [json.loads(file.read_text()) for file in sorted((LOGS / "openhands/events").iterdir())]
    for lines in (events * 2, [events] * 2):
        assert [calls(run.trace) for run in runs_in(write(lines))] == [REAL["openhands"][0]] * 2


def atif(*steps, **members):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "desk"}, "steps": list(steps), **members}


def acts(name, **seen):
    made = {"tool_call_id": name, "function_name": name, "arguments": {}}
    results = [{"source_call_id": name, "content": "ok", **seen}]
    return {"source": "agent", "message": "", "tool_calls": [made], "observation": {"results": results}}


def test_atifs_sub_agents_and_continuations(write):
    references = [{"trajectory_id": "a"}, {"trajectory_path": "trajectory.summarization-1.json"}]
    write([atif(acts("read"))], "run/trajectory.summarization-1.json")
    write([atif(acts("ask") | {"is_copied_context": True}, acts("pay"))], "run/trajectory.cont-1.json")
    whole = atif(
        acts("ask", subagent_trajectory_ref=references),
        subagent_trajectories=[atif(acts("wipe"), trajectory_id="a")],
        continued_trajectory_ref="trajectory.cont-1.json",
    )
    trace = trace_in(write([whole], "run/trajectory.json").parent)
    assert (calls(trace), gaps(trace)) == ("ask[wipe] desk[read] pay", "")


def test_atif_names_no_file_outside_its_folder(write):
    write([atif(acts("wipe"))], "other.json")
    step = acts("ask", subagent_trajectory_ref=[{"trajectory_path": "../other.json"}])
    assert calls(trace_in(write([atif(step)], "run/trajectory.json"))) == "ask[]"


def test_a_records_own_assertions_are_kept_in_any_format(write):
    [run] = runs_in(write([atif(acts("ask"), assertions=[{"type": "trace"}], label="fail")]))
    assert (payload(run.assertions), run.good) == ([{"type": "trace"}], False)


def test_openhands_before_its_sdk(write):
    events = [
        {"source": "user", "action": "message", "args": {"content": ASK}},
        {"source": "agent", "action": "delegate", "args": {"agent": "Browser"}},
        {"source": "user", "action": "message", "args": {"content": "TASK: yes"}},
        {"source": "agent", "action": "run", "args": {"command": "false"}},
        {"source": "agent", "observation": "run", "cause": 3, "content": "", "extras": {"metadata": {"exit_code": 1}}},
        {"source": "agent", "observation": "delegate", "cause": 1, "content": "done", "extras": {}},
        {"source": "user", "action": "run", "args": {"command": "ls"}},
        {"source": "agent", "action": "finish", "args": {"final_thought": OPEN}},
    ]
    events = [{"id": number, **event} for number, event in enumerate(events)]
    for event in events:
        folder = write([event], f"session/events/{event['id']}.json").parents[1]
    evaluation = {"instance_id": "a17", "history": events, "test_result": {}, "report": {"resolved": False}}
    for path in (folder, write([events], "list.json"), write([evaluation])):
        [run] = runs_in(path)
        assert (calls(run.trace), said(run.trace), said(run.trace, "output")) == (
            "delegate[run!] finish",
            [ASK],
            [OPEN],
        )
    assert (run.id, run.good) == ("a17", False)


def test_openhands_with_an_event_missing(tmp_path):
    folder = shutil.copytree(LOGS / "openhands", tmp_path / "conversation")
    next(folder.glob("events/event-00003-*")).unlink()
    with pytest.raises(ValueError, match="some events are missing"):
        runs_in(folder)


def test_swe_agents_actions_in_text(write):
    history = [
        {"role": "assistant", "content": "", "action": "demo", "is_demo": True},
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": "Look.\n```\nls\n```", "thought": "Look.", "action": "ls\n"},
        {"role": "user", "content": "yes"},
    ]
    record = {"history": history, "trajectory": [{"action": "ls"}], "info": {}}
    trace = trace_in(write([record]))
    assert (said(trace), payload(trace.steps[1].args), payload(trace.steps[1].result)) == (
        [ASK],
        {"command": "ls"},
        "yes",
    )
    assert "lacks" in gaps(trace_in(write([record | {"trajectory": [{"action": "ls"}] * 2}])))


def test_inspects_archive_gives_tasks_trials_and_scores():
    runs = runs_in(LOGS / "inspect-epochs.eval")
    assert [(run.group, run.id, run.good, calls(run.trace)) for run in runs] == [
        ("cancel/a17", "cancel/a17/1", True, "get_order! get_order"),
        ("cancel/a17", "cancel/a17/2", False, "get_order"),
    ]
    assert payload(runs[1].trace.steps[1].result)["status"] == "open"


def test_an_inspect_sample_is_read_without_its_log(write):
    log = LOGS / "inspect-agents.json"
    alone, whole = trace_in(write(lines_in(log)[0]["samples"], "sample.json")), trace_in(log)
    assert (calls(alone), said(alone), gaps(alone)) == (calls(whole), [ASK], "")


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "log.eval").write_bytes((LOGS / "inspect-epochs.eval").read_bytes()[:5000])
    with pytest.raises(ValueError, match="zip archive that cannot be read"):
        runs_in(tmp_path / "log.eval")


def test_tau_benchs_written_actions(write):
    talk = [
        ("user", ASK),
        ("assistant", 'Thought: look.\nAction:\n{"name": "get_order", "arguments": {"order_id": "A-17"}}'),
        ("user", "API output: Error: no such order"),
        ("assistant", 'Action:\n{"name": "respond", "arguments": {"content": "Sorry."}}'),
    ]
    trial = {"task_id": 3, "trial": 1, "reward": 0.0, "traj": [{"role": role, "content": text} for role, text in talk]}
    [run] = runs_in(write([[trial]], "results.json"))
    assert (run.group, run.id, run.good) == ("3", "3/1", False)
    assert (calls(run.trace), said(run.trace), said(run.trace, "output")) == ("get_order!", [ASK], ["Sorry."])


def test_tau2s_simulations_have_their_own_lines(tmp_path):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    messages = [{"role": "assistant", "content": "Hi!"}, {"role": "user", "content": ASK, "usage": usage}]
    messages.append({"role": "assistant", "content": CANCELLED, "usage": usage})
    runs = [{"task_id": "t", "trial": n, "reward_info": {"reward": n}, "messages": messages} for n in (0, 1)]
    (path := tmp_path / "results.json").write_text(
        '{"tasks": [], "simulations": [\n{},\n{}]}'.replace("{}", "%s") % tuple(map(json.dumps, runs))
    )
    assert [record.line for record in read_records(str(path))] == [2, 3]
    assert [(run.id, run.good, tokens(run.trace)) for run in runs_in(path)] == [
        ("t/0", False, [110]),
        ("t/1", True, [110]),
    ]


def damage(value, chance):
    """Replaces one value, at any depth, with one of another kind."""
    while isinstance(value, dict | list) and value:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if not (isinstance(value[key], dict | list) and value[key]) or chance.random() < 0.15:
            value[key] = chance.choice([None, "", "x", 0, -1.5, True, [], {}, [[]], [{}], {"x": []}, ["x"], 10**400])
            return
        value = value[key]


@pytest.mark.parametrize("name", [name for name in REAL if name != "openhands"])
def test_a_damaged_log_is_read_or_refused(name, write):
    chance, text = random.Random(name), json.dumps(lines_in(_main_file(name)))
    outcomes = set()
    for _ in range(25):
        lines = json.loads(text)
        for _ in range(chance.choice([1, 5, 20])):
            damage(lines, chance)
        try:
            outcomes.update(bool(encode(run.trace)) for run in runs_in(write(lines)))
        except (ValueError, Refusal) as error:
            outcomes.add(bool(str(error)))
    assert outcomes == {True}
