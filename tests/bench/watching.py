"""`watch()`: a replayed test beside vcrpy, the time that watching adds to a call, and growth to 500 calls.

Times are processor time of the calling thread, except for the whole tests, which wait for an engine.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import httpx

from tests.support.agent_model import Reply
from tests.support.engine import ROOT, isolated_environment
from tests.support.provider import ScriptedProvider

CALLS, ROUNDS = 15, 20
SYSTEM = "You are a careful agent at a shop's help desk. Look each order up before you answer. " * 12
SCHEMA = {"type": "object", "properties": {"order": {"type": "string", "description": "The order's number."}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("lookup", "refund", "mail")
]
SUITE = """
import os, time, openai, pytest
from tests.bench.watching import CALLS, ROUNDS, agent

client = openai.OpenAI(base_url=os.environ["MODEL_URL"], api_key="none")

def send(request):
    return client.chat.completions.create(**request).choices[0].message.model_dump(exclude_none=True)

@pytest.mark.parametrize("round", range(ROUNDS))
"""
# Both replay one file, compare whole request bodies, and check that the agent called its tool.
TESTS = {
    "attestd": """
def test_it(attest, round):
    from pathlib import Path
    from attest import expect, watch
    with watch(replay=Path("run.attest.json")) as run:
        agent(send, CALLS)
    attest.evaluate(expect(run).required_tools(["lookup"]))
""",
    "vcrpy": """
def test_it(round):
    import vcr
    with vcr.use_cassette("run.yaml", match_on=["method", "uri", "body"]):
        messages = agent(send, CALLS)
    assert any(message["role"] == "tool" for message in messages)
""",
}
TIMER = """
import time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    start = time.perf_counter()
    result = yield
    print(f"\\nTOOK {(time.perf_counter() - start) * 1000}")
    return result
"""


def script(request):
    messages = request.body["messages"]
    done, wanted = len(messages) // 2, int(messages[1]["content"].split()[1])
    return Reply(calls=[("lookup", {"order": f"A-{done}"})]) if done < wanted else Reply("All are on their way.")


def agent(send, calls):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Check {calls} orders."}]
    while True:
        messages.append(message := send({"model": "gpt-4.1", "messages": messages, "tools": TOOLS}))
        if not (wanted := message.get("tool_calls")):
            return messages
        order = json.loads(wanted[0]["function"]["arguments"]) | {"status": "sent", "note": "Left at the door. " * 10}
        messages.append({"role": "tool", "tool_call_id": wanted[0]["id"], "content": json.dumps(order)})


def replayed_test(library, model):
    """Milliseconds for the median test, for all of pytest and for pytest with one test, and the recording's KB."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(SUITE + TESTS[library].lstrip("\n"))
        Path(folder, "conftest.py").write_text(TIMER)
        variables = {"MODEL_URL": model.url, "PYTHONPATH": ROOT, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "CI": ""}
        env = isolated_environment(Path(folder, "cache"), **variables)
        command = [sys.executable, "-m", "pytest", "-qsx", *["-pattest.plugin"] * (library == "attestd")]
        for _ in ("records", "replays"):
            sent, start = len(model.requests), time.perf_counter()
            ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            whole = (time.perf_counter() - start) * 1000
            assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
        start = time.perf_counter()
        subprocess.run([*command, "test_it.py::test_it[0]"], cwd=folder, env=env, capture_output=True, check=True)
        alone = (time.perf_counter() - start) * 1000
        assert len(model.requests) == sent
        size = next(Path(folder).glob("run.*")).stat().st_size / 1000
    return median(map(float, re.findall(r"TOOK (\S+)", ended.stdout))), whole, alone, size


def processor_ms(work):
    start = time.thread_time()
    work()
    return (time.thread_time() - start) * 1000


def main():
    from attest import watch  # not at the top, where the test with vcrpy would pay for it

    os.environ["ATTEST_RECORD"] = "once"
    with ScriptedProvider(script) as model, httpx.Client(trust_env=False) as client:
        sizes = []

        def send(request):
            response = client.post(f"{model.url}/v1/chat/completions", json=request)
            sizes.append(len(response.request.content) + len(response.content))
            model.requests.clear()
            return response.json()["choices"][0]["message"]

        def watched(calls, replay=False, reads=True):
            with watch(replay=replay) as run:
                agent(send, calls)
            assert not reads or len(run.trace.steps) == 2 * calls - 1

        ours, theirs = replayed_test("attestd", model), replayed_test("vcrpy", model)
        print(f"{f'{CALLS} calls, OpenAI SDK':34}{'attestd':>10}{'vcrpy':>10}")
        labels = (
            "ms for a replayed test",
            f"ms for pytest with {ROUNDS} such tests",
            "ms for pytest with one",
            "KB recorded",
        )
        for label, own, other in zip(labels, ours, theirs, strict=True):
            print(f"{label:34}{own:10.1f}{other:10.1f}  ({other / own:.1f}×)")

        watched(CALLS)
        kinds = lambda: agent(send, CALLS), lambda: watched(CALLS, reads=False), lambda: watched(CALLS)
        rounds = [[processor_ms(kind) / CALLS for kind in kinds] for _ in range(ROUNDS)]
        plain, copied, read = map(median, zip(*rounds, strict=True))
        print(
            f"\nWatching adds {copied - plain:.2f} ms a call, and {read - plain:.2f} ms with the reading of the trace."
        )

        print(f"\n{'calls':>6}{'MB sent':>9}   ms for each MB, agent included: plain, watch, record, replay; peak MB")
        for calls in (125, 250, 500):
            with tempfile.TemporaryDirectory() as folder:
                sizes.clear()
                times, path = [processor_ms(lambda calls=calls: agent(send, calls))], Path(folder, "run.attest.json")
                mb = sum(sizes) / 1e6
                times += [processor_ms(lambda a=calls, b=replay: watched(a, b)) for replay in (False, path, path)]
                tracemalloc.start()
                watched(calls, path)
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
            print(f"{calls:6}{mb:9.1f}" + "".join(f"{each / mb:9.1f}" for each in times) + f"{peak:9.0f}", flush=True)
    if theirs[0] / ours[0] < 2 or read - plain >= 1:
        sys.exit("missed a target: 2× vcrpy, and under 1 ms a call")


if __name__ == "__main__":
    main()
