"""One private engine for all the workers of a test run. It ends when its stdin does, which the runner holds.

A session must get what an engine of its own would give it, so `initialize` brings the worker's whole environment and
its folder. Sessions with equal settings share an `Engine`, and all share the worker processes. What cannot differ
within one process (the folder, and the variables that libraries read) must be equal. If it is not, the session is
refused, and the client starts an engine of its own.
"""

import os
import re
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from msgspec import Raw, structs

from attestd.engine.core_methods import initialize
from attestd.engine.engine import Engine
from attestd.engine.model_layers import require_priced_judge
from attestd.engine.session import Session
from attestd.server import loop
from attestd.server.daemon import Daemon
from attestd.server.listener import Listener
from attestd.server.stdio import exit_now
from attestd.settings import Settings, SettingsError
from attestd.wire.errors import SessionError
from attestd.wire.messages import InitializeParams
from attestd.wire.requests import read_params
from attestd.wire.values import raw
from attestd.worker.launch import Forker
from attestd.worker.pool import Pool

# Each keeps a store and its connections open until the run ends.
MAX_ENGINES = 8
_IS_PROCESS_WIDE = re.compile(
    r"(?i:.*_proxy)|(SSL_|PG|HF_|HUGGING|ORT_|XDG_|PYTHON|LD_|DYLD_|GIT|CI_).*"
    r"|PATH|HOME|TMPDIR|TZ|ATTEST_(PROJECT|BRANCH|COMMIT)"
).fullmatch


class JoinParams(InitializeParams):
    # Without these, the session has the run's own settings.
    environment: dict[str, str] | None = None
    folder: str = ""


class RunEngines:
    def __init__(self, workers: Pool) -> None:
        self._workers = workers
        self.started: list[Engine] = []

    def engine_for(self, settings: Settings) -> Engine:
        """Raises SettingsError."""
        settings = settings.model_copy(update={"run_id": None})
        for engine in self.started:
            if dict(engine.settings) == dict(settings):
                return engine
        if len(self.started) >= MAX_ENGINES:
            raise SettingsError(f"this run has had {MAX_ENGINES} different settings")
        require_priced_judge(settings)
        self.started.append(Engine(settings, self._workers))
        return self.started[-1]

    async def join(self, session: Session, sent: Raw) -> object:
        params = read_params("initialize", sent, JoinParams, SessionError)
        if params.environment is not None and not session.initialized:
            try:
                settings = Settings.from_environment(params.environment)
                _require_same_process(params.environment, params.folder, settings)
                session.engine = self.engine_for(settings)
            except SettingsError as error:
                raise SessionError("this session needs an engine of its own", str(error)) from None
            params.settings = {"ATTEST_RUN_ID": settings.run_id or ""}
        return await initialize(session, raw(structs.replace(params, environment=None)))


def _require_same_process(environment: Mapping[str, str], folder: str, settings: Settings) -> None:
    changed = {name for name, _ in environment.items() ^ dict(os.environ).items()}
    differences = set(filter(_IS_PROCESS_WIDE, changed))
    if settings.judge_provider == "acp":
        from attestd.providers.acp import agent_variables

        # Python sets LC_CTYPE for itself where the locale is C.
        ours = agent_variables({**os.environ, "LC_CTYPE": ""})
        differences |= {name for name, _ in agent_variables({**environment, "LC_CTYPE": ""}).items() ^ ours.items()}
    if folder != os.getcwd():
        differences.add("the working folder")
    if differences:
        raise SettingsError(f"{', '.join(sorted(differences))}: not the same as the run's")


def serve_workers(listener: Listener, launcher: Forker) -> None:
    """Returns at once if the settings cannot work. Each worker's own engine then says why."""
    engines = RunEngines(Pool(launcher))

    def end() -> NoReturn:
        shutil.rmtree(os.path.dirname(listener.path), ignore_errors=True)
        exit_now(*engines.started)

    def end_with_runner() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        end()

    try:
        first = engines.engine_for(Settings.from_environment(os.environ))
    except SettingsError:
        return
    threading.Thread(target=end_with_runner, daemon=True).start()
    loop.run(Daemon(first, listener, None, {"initialize": engines.join}).serve)
    end()
