import json
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.engine import BIN


class Refused(Exception):
    """A result with `isError`."""


@contextmanager
def connected(folder, environment, command=(BIN / "attest", "mcp"), **options):
    """A function that calls a tool of a real server, through the SDK's client, which checks each result's schema."""
    program, *arguments = map(str, command)
    server = StdioServerParameters(command=program, args=arguments, cwd=folder, env=environment)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, **options)) as client:

        def call(tool, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            text = json.loads(result.content[0].text)
            if result.is_error:
                raise Refused(text["error"])
            assert text == result.structured_content
            return text

        call.tools = portal.call(client.list_tools).tools
        yield call


def transcript(*calls, said="Refund order A-17", answer="Done.", **members):
    """Each call is (name, arguments, result)."""
    messages = [{"role": "user", "content": said}]
    for number, (name, arguments, result) in enumerate(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result)})
    return {**members, "messages": [*messages, {"role": "assistant", "content": answer}]}


FIND = ("find_order", {"order_id": "A-17"}, {"order_id": "A-17", "euros": 40})
REFUND = ("refund", {"order_id": "A-17", "euros": 40}, {"refunded": True})


def write_runs(folder):
    (folder / "runs").mkdir()
    (folder / "runs/bad.json").write_text(json.dumps(transcript(FIND, REFUND, REFUND, id="twice")))
    good = (json.dumps(transcript(FIND, REFUND, id=name)) for name in ("one", "two"))
    (folder / "runs/good.jsonl").write_text("\n".join(good))
