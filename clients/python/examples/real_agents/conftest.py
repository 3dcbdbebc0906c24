"""Points OpenAI clients at a stand-in model on this machine. With EXAMPLE_LIVE=1 they use your own key instead."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class StandIn(BaseHTTPRequestHandler):
    """Looks the parcel up, and then says where it is."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        call = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"parcel": "P-481"}'}}
        reply = {"content": "It is in Lyon."} if last["role"] == "tool" else {"content": None, "tool_calls": [call]}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **reply}}
        usage = {"prompt_tokens": 60, "completion_tokens": 15, "total_tokens": 75}
        body = {"id": "1", "object": "chat.completion", "created": 1, "model": "stand-in", "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body | {"choices": [choice]}).encode())


@pytest.fixture(autouse=True)
def model(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        if os.environ.get("EXAMPLE_LIVE") != "1":
            for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
                monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield
        server.shutdown()
