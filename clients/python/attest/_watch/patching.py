"""Wraps libraries' functions while any watch is open, also those of a library that is imported meanwhile."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple


class Hook(NamedTuple):
    module: str
    # Dotted, within the module.
    name: str
    # Takes the function that it replaces, then that function's arguments.
    function: Callable[..., Any]


class _Patches:
    """It is an import finder too, which only asks the other finders and adds a step after the module has run."""

    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._waiting: dict[str, list[Hook]] = {}
        for hook in hooks:
            self._waiting.setdefault(hook.module, []).append(hook)
        self._made: dict[tuple[object, str], tuple[Any, Any]] = {}
        self._is_on = True
        sys.meta_path.insert(0, self)
        for name in [name for name in self._waiting if sys.modules.get(name)]:
            self._patch(sys.modules[name], name)

    def undo(self) -> None:
        self._is_on = False  # for a wrapper that has to stay, since someone has wrapped it in turn
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for (owner, name), (original, wrapper) in self._made.items():
            if getattr(owner, name) is wrapper:
                setattr(owner, name, original)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, lambda module: self._patch(module, name))  # type: ignore[assignment]
        return spec

    def _patch(self, module: ModuleType, name: str) -> None:
        for hook in self._waiting.pop(name, ()) if self._is_on else ():
            path, _, member = hook.name.rpartition(".")
            try:
                owner = attrgetter(path)(module) if path else module
                original = getattr(owner, member)
            except AttributeError:  # this version of the library lacks it
                continue
            if (owner, member) not in self._made:  # one library may be another's alias
                self._made[owner, member] = original, self._wrapper(original, hook.function)
                setattr(owner, member, self._made[owner, member][1])

    def _wrapper(self, original: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs) if self._is_on else original(*args, **kwargs)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(*args, **kwargs)

        return functools.wraps(original)(async_wrapper if inspect.iscoroutinefunction(function) else wrapper)


class _Loader:
    def __init__(self, loader: Any, then: Callable[[ModuleType], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)


class Hooks:
    def __init__(self, *hooks: Hook) -> None:
        self._hooks = hooks
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._patches = _Patches(self._hooks)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._patches.undo()
