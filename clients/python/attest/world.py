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
from attestd.world.listener import ServedWorld, serve
from attestd.world.reading import read_definition
from attestd.world.service import World

__all__ = ["WorldSession", "start_world"]

_CHANGING = threading.RLock()


class WorldSession:
    """A running world. `env` has the variable that holds `base_url`. As a context manager, it stops at the end."""

    def __init__(self, served: ServedWorld, set_env: bool) -> None:
        self.env, self.base_url = dict(served.env), served.url
        self._served, self._stack = served, ExitStack()
        self._lent = self.env if set_env else {}
        # The case or trial that started it, if that runs beside others. Any other world is there for all code.
        self._owner = CONCURRENT_SCOPE.get()
        self._stack.callback(served.stop)
        self._stack.enter_context(lending(self._lent | served.proxy_exemption))
        Scope.worlds.append(self)
        self._stack.callback(Scope.worlds.remove, self)

    def state(self) -> dict[str, Any]:
        """A snapshot of the records, and of the faults that have fired. Raises WorldError once it has stopped."""
        if not self._served.is_running:
            raise WorldError("this world has stopped; stop() returns its final snapshot")
        return decode(self._served.snapshot(), type=dict[str, Any])

    def stop(self) -> dict[str, Any]:
        """Restores the environment, and returns the final snapshot. It may be called again."""
        with _CHANGING:
            self._stack.close()
        return decode(self._served.snapshot(), type=dict[str, Any])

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
            if set_env and any(definition.base_url_env in other._lent for other in Scope.worlds):
                raise WorldError(
                    f"a running world has set {definition.base_url_env} already; stop it first, or pass set_env=False"
                )
            return WorldSession(serve(World(definition)), set_env)
    except FileProblem as problem:
        raise WorldError(str(problem)) from None
    except OSError as error:
        raise WorldError(f"cannot listen on a loopback port: {error.strerror}") from None
