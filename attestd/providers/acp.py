"""A coding agent on this machine as the judge, over the Agent Client Protocol.

Each call starts the agent anew in an empty folder, with few variables. It is offered no files, terminal or tools, and
whatever it asks for is refused. Three requests in line-delimited JSON-RPC open a session and put the prompt, and the
answer is the text that the agent streams before it ends its turn. A failure is never retried.
"""

import json
import os
import shutil
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import anyio
import psutil
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from attestd import __version__
from attestd.providers.calls import (
    MAX_REPLY_BYTES,
    Call,
    ChatRequest,
    Completion,
    ModelFailure,
    Tokens,
    most_chat_tokens,
)
from attestd.providers.endpoint import Endpoint
from attestd.providers.redaction import Redactor
from attestd.wire.display import clip, printable
from attestd.wire.limits import MIB

T = TypeVar("T")

_VERSION = 1
_TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
# What an agent needs to start, sign in and reach its vendor. API keys are left out, so that none is billed.
_KEPT_VARIABLES = f"""
    PATH HOME USER LOGNAME SHELL TMPDIR TERM LANG {_TOKEN_VARIABLE} CLAUDE_CONFIG_DIR CODEX_HOME SSL_CERT_FILE
    NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy
    USERPROFILE APPDATA LOCALAPPDATA SYSTEMROOT COMSPEC PATHEXT TEMP TMP HOMEDRIVE HOMEPATH
"""
_EXIT_GRACE_S = 2.0
_QUOTED_BYTES = 512


class _Broken(Exception):
    """What the agent did in place of answering."""


def agent_variables(environ: Mapping[str, str]) -> dict[str, str]:
    kept = _KEPT_VARIABLES.split()
    return {name: text for name, text in environ.items() if name in kept or name.startswith("LC_")}


def takes_schema(endpoint: Endpoint, model: str) -> bool:
    return False


def chat(endpoint: Endpoint, model: str, request: ChatRequest, thinking_tokens: int) -> Call[Completion]:
    text = "\n\n".join([request.system, *(message.content for message in request.messages)])
    body = {"prompt": [{"type": "text", "text": text}]}
    return Call(model, "", {}, body, most_chat_tokens(request, 0), lambda said: (Completion(said, "complete"), None))


class Agent:
    """Takes the place of an HTTP endpoint's connections."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._name = endpoint.address
        program, *self._arguments = endpoint.command
        self._program = os.path.abspath(shutil.which(program) or program)  # it starts in another folder
        self._environment = agent_variables(os.environ)
        self._redact = Redactor([os.environ.get(_TOKEN_VARIABLE, "")])

    async def send(self, call: Call[T]) -> tuple[T, Tokens | None]:
        with TemporaryDirectory(prefix="attestd-judge-", ignore_cleanup_errors=True) as folder:
            try:
                with anyio.CancelScope(shield=True):  # once it is started, it must be ended
                    process = await anyio.open_process(
                        [self._program, *self._arguments], cwd=folder, env=self._environment, start_new_session=True
                    )
            except OSError as error:
                raise self._failure(f"cannot be started ({error.strerror})", b"") from None
            dialogue = _Dialogue(process)
            outcome = await dialogue.run(folder, call.body)
        if isinstance(outcome, _Broken):
            raise self._failure(str(outcome), dialogue.stderr)
        return call.read(self._redact(outcome))

    async def close(self) -> None:
        """No process outlives its call."""

    def _failure(self, problem: str, stderr: bytes) -> ModelFailure:
        # Redacted before it is cut, since a cut token would not be recognised.
        words = " ".join(self._redact(stderr.decode(errors="replace")).split())
        tail = words.encode()[-_QUOTED_BYTES:].decode(errors="ignore")
        problem = clip(self._redact(problem), _QUOTED_BYTES) + (f" (its stderr ends: {tail})" if tail else "")
        advice = "check ATTEST_JUDGE_ACP_COMMAND, and that the agent is signed in"
        return ModelFailure("provider_unavailable", printable(f"the agent {self._name} {problem}; {advice}"))


class _Dialogue:
    """One process, from its first request to its end."""

    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._stdin = process, process.stdin
        self._lines = BufferedByteReceiveStream(process.stdout)
        self._last_id = 0
        self._session: str | None = None
        self._said = bytearray()
        self._stderr_ended = anyio.Event()
        self.stderr = b""

    async def run(self, folder: str, prompt: dict[str, Any]) -> str | _Broken:
        outcome: str | _Broken
        try:
            async with anyio.create_task_group() as reading:
                reading.start_soon(self._read_stderr)
                try:
                    outcome = await self._ask(folder, prompt)
                except _Broken as broken:
                    outcome = broken
                with anyio.move_on_after(_EXIT_GRACE_S):
                    await self._stdin.aclose()
                    await self._process.wait()
                    self._kill()  # what it left behind would hold stderr open
                    await self._stderr_ended.wait()
                reading.cancel_scope.cancel()
        finally:
            self._kill()
            with anyio.move_on_after(_EXIT_GRACE_S, shield=True):
                await self._process.aclose()
        return outcome

    async def _ask(self, folder: str, prompt: dict[str, Any]) -> str:
        offered = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        client = {"name": "attestd", "version": __version__}
        hello = await self._request(
            "initialize", protocolVersion=_VERSION, clientCapabilities=offered, clientInfo=client
        )
        if (version := hello.get("protocolVersion")) != _VERSION:
            raise _Broken(f"speaks protocol version {version!r}, not {_VERSION}")
        self._session = (await self._request("session/new", cwd=folder, mcpServers=[])).get("sessionId")
        if not isinstance(self._session, str):
            raise _Broken("opened no session")
        ending = (await self._request("session/prompt", sessionId=self._session, **prompt)).get("stopReason")
        if ending != "end_turn":
            raise _Broken(f"ended its turn with {ending!r}")
        # Two chunks may each hold half of a surrogate pair.
        text = self._said.decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not text.strip():
            raise _Broken("said nothing")
        return text

    async def _request(self, method: str, **params: object) -> dict[str, Any]:
        self._last_id += 1
        await self._write(id=self._last_id, method=method, params=params)
        while True:
            match message := await self._read(method):
                case {"method": _, "id": _}:
                    await self._write(id=message["id"], **_refusal(message))
                case {"method": "session/update", "params": {"sessionId": self._session, "update": update}}:
                    self._hear(update)
                case {"id": self._last_id, "error": {"message": problem}}:
                    raise _Broken(f"refused {method}: {problem!r}")
                case {"id": self._last_id}:
                    return result if isinstance(result := message.get("result"), dict) else {}

    def _hear(self, update: object) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._said += text.encode(errors="surrogatepass")
        if len(self._said) > MAX_REPLY_BYTES:
            raise _Broken(f"said more than {MAX_REPLY_BYTES // MIB} MiB")

    async def _read(self, method: str) -> Any:
        """None for a line that is no message, such as a banner."""
        try:
            line = await self._lines.receive_until(b"\n", 2 * MAX_REPLY_BYTES)
            return json.loads(line) if line.startswith(b"{") else None
        except (anyio.IncompleteRead, anyio.BrokenResourceError):
            raise _Broken(f"exited before it answered {method}") from None
        except (anyio.DelimiterNotFound, ValueError, RecursionError):
            # Skipping it could drop a part of the answer.
            raise _Broken("wrote a message that is not JSON, or is too long") from None

    async def _write(self, **message: object) -> None:
        # If the agent is gone, the next read says so.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            await self._stdin.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        async for chunk in self._process.stderr:
            self.stderr = (self.stderr + chunk)[-16 * _QUOTED_BYTES :]
        self._stderr_ended.set()

    def _kill(self) -> None:
        with suppress(OSError, psutil.Error):
            if sys.platform == "win32":
                for process in [*(root := psutil.Process(self._process.pid)).children(recursive=True), root]:
                    process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)


def _refusal(request: dict[str, Any]) -> dict[str, object]:
    if request["method"] != "session/request_permission":
        return {"error": {"code": -32601, "message": "method not found"}}
    options = params.get("options") if isinstance(params := request.get("params"), dict) else None
    for option in options if isinstance(options, list) else ():
        match option:
            case {"kind": "reject_once" | "reject_always", "optionId": chosen}:
                return {"result": {"outcome": {"outcome": "selected", "optionId": chosen}}}
    return {"result": {"outcome": {"outcome": "cancelled"}}}
