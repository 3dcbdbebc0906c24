"""A simulated JSON REST service for the agent to act on. It is served from a thread of this process."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from msgspec.json import decode

from attest._environment import lending
from attest._scope import CONCURRENT_SCOPE, Scope
from attest.exceptions import WorldError
from attestd.files import FileProblem
from attestd.world.definition import MCP_PATH
from attestd.world.listener import ServedWorld, serve
from attestd.world.reading import read_definition
from attestd.world.service import World

__all__ = ["WorldSession", "start_world"]

_CHANGING = threading.RLock()


class _Snapshot(dict[str, Any]):
    """It has upstream's keys only, and still tells a check if the agent never called its world."""

    def __init__(self, evidence: dict[str, Any]) -> None:
        super().__init__(evidence)
        self.pop("initial", None)
        self._uncalled = self.pop("uncalled", None)

    def _evidence(self) -> dict[str, Any]:
        return {**self, "uncalled": self._uncalled} if self._uncalled else dict(self)


class WorldSession:
    """A running world. As a context manager, it stops at the end.

    `base_url` is its REST address, and `mcp_url` serves the same routes as MCP tools. `env` has its variables.
    """

    def __init__(self, served: ServedWorld, set_env: bool) -> None:
        self.env, self.base_url, self.mcp_url = dict(served.env), served.url, served.url + MCP_PATH
        self._served, self._stack = served, ExitStack()
        self._lent = self.env if set_env else {}
        # The case or trial that started it, if that runs beside others. Any other world is there for all code.
        self._owner = CONCURRENT_SCOPE.get()
        self._stack.callback(served.stop)
        self._stack.enter_context(lending(self._lent | served.proxy_exemption))
        Scope.worlds.append(self)
        self._stack.callback(Scope.worlds.remove, self)
        if Scope.current and Scope.current.on_world:
            Scope.current.on_world(self)

    def state(self) -> dict[str, Any]:
        """A snapshot of the records, and of the faults that have fired. Raises WorldError once it has stopped."""
        if not self._served.is_running:
            raise WorldError("this world has stopped; stop() returns its final snapshot")
        return _Snapshot(self._evidence())

    def stop(self) -> dict[str, Any]:
        """Restores the environment, and returns the final snapshot. It may be called again."""
        with _CHANGING:
            self._stack.close()
        return _Snapshot(self._evidence())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _evidence(self) -> dict[str, Any]:
        """The snapshot for checks, which also says how the world began."""
        return decode(self._served.snapshot(with_initial=True), type=dict[str, Any])


def start_world(path: str | os.PathLike[str], *, engine_path: str | None = None, set_env: bool = True) -> WorldSession:
    """Starts the world in this file, and sets its variable until it stops.

    With `set_env=False` the variable is left alone, so copies of one world can run side by side; give each agent its
    `base_url`. `engine_path` has no effect, since no engine is involved. Raises WorldError for a bad file, or if a
    running world has set the same variable.
    """
    if set_env and CONCURRENT_SCOPE.get():
        raise WorldError("cases or trials that run at once share os.environ; pass set_env=False, or use attest_world")
    try:
        definition = read_definition(Path(path))
        with _CHANGING:
            wanted = (definition.base_url_env, definition.mcp_url_env) if set_env else ()
            if taken := [name for other in Scope.worlds for name in other._lent if name in wanted]:
                raise WorldError(f"a running world has set {taken[0]} already; stop it first, or pass set_env=False")
            return WorldSession(serve(World(definition)), set_env)
    except FileProblem as problem:
        raise WorldError(str(problem)) from None
    except OSError as error:
        raise WorldError(f"cannot listen on a loopback port: {error.strerror}") from None
