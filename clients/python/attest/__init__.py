"""The Python client of attestd: build a trace, state what you expect of it, and let the engine decide.

pytest imports this package in every run, so the names listed in `_api` load on first use.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

from attestd import ENGINE_VERSION as ENGINE_VERSION

if TYPE_CHECKING:
    from attest._api import *  # noqa: F403
    from attest._watch.run import WatchedRun as WatchedRun
    from attest._watch.run import watch as watch
    from attest.adapters import *  # noqa: F403
    from attest.capture import *  # noqa: F403
    from attest.continuous import *  # noqa: F403
    from attest.replay import *  # noqa: F403
    from attest.world import *  # noqa: F403

__version__ = ENGINE_VERSION

# Each of these names a function and also the module that defines it. Here it means the function.
_FUNCTIONS = frozenset({"agent", "config", "delegate", "expect", "tier"})
# These are slow to import, so they do not load with the rest.
_HEAVY = {
    **dict.fromkeys(("AlertDispatcher", "ContinuousEvalRunner", "Sampler"), "attest.continuous"),
    **dict.fromkeys(("WorldSession", "start_world"), "attest.world"),
    **dict.fromkeys(("WatchedRun", "watch"), "attest._watch.run"),
    **dict.fromkeys(("Fixture", "load_fixture", "record", "replay_run"), "attest.capture"),
    **dict.fromkeys(
        ("ReplaySession", "ReplaySummary", "first_miss", "live_line", "resolve_mode", "start_replay"), "attest.replay"
    ),
}


def _exports() -> dict[str, str]:
    """The module that holds each name."""
    api, adapters = import_module("attest._api"), import_module("attest.adapters")
    light = {name: api.__name__ for name in vars(api) if not name.startswith("_")}
    return dict.fromkeys(adapters.__all__, adapters.__name__) | light | _HEAVY


class _Package(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return sorted(_exports())
        if not name.startswith("_") and (module := _exports().get(name)):
            vars(self)[name] = getattr(import_module(module), name)
        if name not in vars(self):  # a submodule may be there by now
            raise AttributeError(f"module 'attest' has no attribute {name!r}")
        return vars(self)[name]

    def __setattr__(self, name: str, value: object) -> None:
        if not (name in _FUNCTIONS and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return list({*_exports(), *vars(self)})


class _PlainImports:
    """pytest rewrites a plugin's whole package for its asserts. We have none, and lose our installed bytecode by it."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith(("attest.", "attestd.")) else None


sys.modules[__name__].__class__ = _Package
if type(__spec__.loader).__module__.startswith("_pytest."):
    sys.meta_path.insert(0, _PlainImports)
