"""What `gemini -p --output-format stream-json` prints: a line for each piece of text, each call and each result."""

from attestd.traces.formats.lines import Line
from attestd.traces.formats.session import Session, total
from attestd.traces.messages import Message
from attestd.traces.messages.form import Members, object_in
from attestd.traces.records import Shape, text_in
from attestd.wire.values import as_text

STARTS_AN_AGENT = ("invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist", "cli_help")


def opens_stream(shape: Shape) -> bool:
    return text_in(shape, "type") == "init" and {"session_id", "model"} <= shape.keys()


def read_stream(lines: list[Line]) -> Session:
    session, names = Session(), dict[str, str]()
    # The lines of one reply end at a result or a prompt.
    reply_key, has_ended = 1, False
    for number, line in lines:
        kind, call_id = line.get("type"), line.get("tool_id")
        has_ended = kind == "result"
        if kind == "message" and line.get("role") == "assistant":
            session.add([Message("assistant", as_text(line.get("content") or ""))], reply_key)
        elif kind == "message":
            session.add(session.read({"role": line.get("role"), "content": line.get("content")}, "line", number))
        elif kind == "tool_use":
            reply = Message("assistant")
            names[str(call_id)] = reply.add_call(call_id, line.get("tool_name"), line.get("parameters")).name
            session.add([reply], reply_key)
            if line.get("tool_name") in STARTS_AN_AGENT:
                session.delegates[str(call_id)] = None
        elif kind == "tool_result":
            _add_result(session, line, names.get(str(call_id), ""))
            reply_key += 1
        elif kind == "result":
            # Each process that resumes the session counts only its own.
            session.stated_tokens = total(session.stated_tokens, object_in(line.get("stats")).get("total_tokens"))
        elif kind not in ("init", "error"):
            session.add_gap(f"line {number} has the unknown type {kind!r}")
    if not has_ended:
        session.stated_tokens = None
        session.add_gap("the stream stops before its `result`", "Record it to the end.")
    return session


def _add_result(session: Session, line: Members, tool: str) -> None:
    """`output` is for the screen. Only an MCP tool's is what the model was given; a file's text, for one, is not."""
    if line.get("status") != "success":
        session.add_result(line.get("tool_id"), tool, object_in(line.get("error")).get("message"), True)
    else:
        session.add_result(line.get("tool_id"), tool, line.get("output") if tool.startswith("mcp_") else None)
