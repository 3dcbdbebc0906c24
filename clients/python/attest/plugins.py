"""Checks written in Python. The engine runs no plugin code: the client does, and submits the verdict."""

import contextvars
import logging
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from attest._engine.threads import in_thread
from attest._proto.types import Trace

if TYPE_CHECKING:
    from attest.client import AttestClient

__tracebackhide__ = True

ENTRY_POINT_GROUP = "attest.plugins"
_DEFAULT_TIMEOUT_S = 30.0


@dataclass
class PluginResult:
    """`status` is pass, soft_fail or hard_fail, and `score` is from 0 to 1."""

    status: str
    score: float
    explanation: str
    metadata: dict[str, Any] | None = None


@runtime_checkable
class AttestPlugin(Protocol):
    name: str
    # assertion, adapter, judge or reporter
    plugin_type: str

    def execute(self, trace: Trace, spec: dict[str, Any]) -> PluginResult: ...


class PluginRegistry:
    def __init__(self) -> None:
        self._plugins: dict[tuple[str, str], AttestPlugin] = {}

    def register(self, name: str, plugin: AttestPlugin) -> None:
        if not (hasattr(plugin, "plugin_type") and hasattr(plugin, "execute")):
            raise TypeError(f"plugin {name!r} must be an object with name, plugin_type and execute(trace, spec)")
        self._plugins[plugin.plugin_type, name] = plugin

    def get(self, plugin_type: str, name: str) -> AttestPlugin | None:
        return self._plugins.get((plugin_type, name))

    def list_plugins(self, plugin_type: str | None = None) -> list[str]:
        """The names of one type's plugins, or `type/name` for all of them."""
        if plugin_type is None:
            return [f"{kind}/{name}" for kind, name in self._plugins]
        return [name for kind, name in self._plugins if kind == plugin_type]


def register_plugin(registry: PluginRegistry, name: str, plugin: AttestPlugin) -> None:
    registry.register(name, plugin)


def load_entrypoint_plugins(registry: PluginRegistry) -> int:
    """Registers the installed plugins and returns how many. One that fails to load is logged."""
    from importlib.metadata import entry_points

    loaded = 0
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            registry.register(entry.name, entry.load())
        except Exception:
            logging.getLogger(__name__).exception("the Attest plugin %r failed to load", entry.name)
        else:
            loaded += 1
    return loaded


async def execute_plugin_assertion(
    plugin: AttestPlugin,
    trace: Trace,
    spec: dict[str, Any],
    client: "AttestClient",
    trace_id: str,
    assertion_id: str,
    timeout: float = _DEFAULT_TIMEOUT_S,  # noqa: ASYNC109
) -> PluginResult:
    """Runs the plugin and submits its verdict. Raises TimeoutError if it takes longer than `timeout` seconds."""
    result = await in_thread(run_plugin, plugin, trace, spec, timeout)
    await client.submit_plugin_result(
        trace_id, plugin.name, assertion_id, result.status, result.score, result.explanation
    )
    return result


def run_plugin(
    plugin: AttestPlugin, trace: Trace, spec: dict[str, Any], timeout_s: float = _DEFAULT_TIMEOUT_S
) -> PluginResult:
    outcome: Future[PluginResult] = Future()

    def work() -> None:
        try:
            outcome.set_result(plugin.execute(trace, spec))
        except BaseException as error:
            outcome.set_exception(error)

    # Not a pool's thread: Python waits for those at exit, and a plugin that hangs would hang the run.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="attest-plugin", daemon=True).start()
    if not wait([outcome], timeout_s).done:
        raise TimeoutError(f"plugin {plugin.name!r} did not finish in {timeout_s:g} s")
    if not isinstance(result := outcome.result(), PluginResult):
        raise TypeError(f"plugin {plugin.name!r} must return a PluginResult, not {type(result).__name__}")
    if result.status not in ("pass", "soft_fail", "hard_fail"):
        raise ValueError(f"plugin {plugin.name!r} gave the status {result.status!r}, not pass, soft_fail or hard_fail")
    return result
