"""A scripted coding agent that speaks the Agent Client Protocol: `acp_agent.py LOG`.

A word in the prompt chooses how it behaves. It appends what it was sent, and where it ran, to LOG.
"""

import json
import os
import subprocess
import sys
import time

seen = {"messages": [], "cwd": os.getcwd(), "files": os.listdir(), "environment": dict(os.environ)}


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def read():
    seen["messages"].append(message := json.loads(sys.stdin.readline()))
    return message


def say(text, session="s1", kind="agent_message_chunk"):
    update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
    write(method="session/update", params={"sessionId": session, "update": update})


print("Starting the agent...")
write(id=read()["id"], result={"protocolVersion": 1})
write(id=read()["id"], result={"sessionId": "s1"})
request = read()
prompt = request["params"]["prompt"][0]["text"]
options = [{"kind": "allow_once", "optionId": "yes"}, {"kind": "reject_once", "optionId": "no"}]
asked = [
    ("session/request_permission", options),
    ("session/request_permission", options[:1]),
    ("fs/read_text_file", []),
]
for method, offered in asked:
    write(id=request["id"], method=method, params={"sessionId": "s1", "options": offered})
    read()
seen["pids"] = [os.getpid(), subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"]).pid]
with open(sys.argv[1], "a") as log:
    print(json.dumps(seen), file=log)

if "HANG" in prompt:
    time.sleep(60)
if "SIGNED_OUT" in prompt:
    print("x" * 100_000, "bad token", os.environ["CLAUDE_CODE_OAUTH_TOKEN"], "\x1b[2J", file=sys.stderr)
    write(id=request["id"], error={"code": -32000, "message": "Authentication required"})
    sys.exit(1)
say('{"score": 0}', kind="agent_thought_chunk")
say('{"score": 0}', session="another")
if "SILENT" not in prompt:
    say('{"score": 0.9, "explanation": "fine \ud83d')
    say('\ude00"}')
write(id=request["id"], result={"stopReason": "max_tokens" if "CUT" in prompt else "end_turn"})
sys.stdin.read()
