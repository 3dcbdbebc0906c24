"""The function behind the `attest_world` fixture."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from attest._runner.attempt import Attempt
from attest._scope import Scope
from attest.world import WorldSession, start_world


@contextmanager
def worlds_of_test() -> Iterator[Callable[..., WorldSession]]:
    """A world that starts in a trial ends with it. Any other lasts until the fixture is torn down."""
    with ExitStack() as stack:

        def start(*args: Any, **options: Any) -> WorldSession:
            world = stack.enter_context(start_world(*args, **options))
            if (scope := Scope.current) and scope.attempt and Attempt.of(scope).is_in_trial:
                scope.cleanups.append(lambda _: world.__exit__())
            return world

        yield start
