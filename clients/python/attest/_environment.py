"""Variables that are set for the agent's sake, and that an engine must not inherit."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_LOCK = threading.Lock()
# For each variable: the user's own value, and the values that are lent, of which the last is in force.
_LOANS: dict[str, tuple[str | None, list[str]]] = {}


@contextmanager
def lending(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets the variables for a while. Loans may overlap, and a value that the user sets meanwhile stays."""
    with _LOCK:
        for name, value in variables.items():
            own, lent = _LOANS.get(name, (None, []))
            is_untouched = lent[-1:] == [os.environ.get(name)]
            _LOANS[name] = own if is_untouched else os.environ.get(name), [*lent, value]
            os.environ[name] = value
    try:
        yield
    finally:
        with _LOCK:
            for name, value in variables.items():
                own, lent = _LOANS[name]
                is_untouched = os.environ.get(name) == lent[-1]
                lent.remove(value)
                if not lent:
                    del _LOANS[name]
                if is_untouched and (earlier := lent[-1] if lent else own) is not None:
                    os.environ[name] = earlier
                elif is_untouched:
                    del os.environ[name]


def own_environment() -> dict[str, str]:
    """The environment as the user set it."""
    with _LOCK:
        environment = dict(os.environ)
        for name, (own, lent) in _LOANS.items():
            if environment.get(name) in lent:
                del environment[name]
                environment.update({} if own is None else {name: own})
    return environment
