"""The store, for a command that ends if it cannot be used. Commands that may not need it start without its imports."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from attestd.cli.command import exit_with

if TYPE_CHECKING:
    from attestd.cli.services import Service

S = TypeVar("S", bound="Service")


@contextmanager
def using(kind: type[S], exit_code: int = 1) -> Iterator[S]:
    from attestd.cli.services import open_service
    from attestd.settings import SettingsError
    from attestd.store.database import StoreError

    with exit_with(exit_code, SettingsError, StoreError), open_service(kind) as service:
        yield service
