"""What commands use of the store: in this process, or in the daemon when ATTEST_SOCKET is set.

A service is a class whose public methods take and give values that msgspec can encode. The daemon builds it for the
user at the other end of the socket, so no request can name an owner, and each member reaches only their own data.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Protocol, Self, TypeVar

from attestd.settings import Settings
from attestd.store.database import Database, StoreError
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.wire.variables import socket_in


class Service(Protocol):
    """To reach the daemon, it must also be listed in `serving`."""

    @classmethod
    def of(cls, store: Database, owner: str, settings: Settings) -> Self: ...


class Bound:
    """A base for services."""

    def __init__(self, store: Database, owner: str, settings: Settings) -> None:
        self._store, self._owner, self._settings = store, owner, settings

    @classmethod
    def of(cls, store: Database, owner: str, settings: Settings) -> Self:
        return cls(store, owner, settings)


S = TypeVar("S", bound=Service)


@contextmanager
def open_service(kind: type[S], read_only: bool = False) -> Iterator[S]:
    """Raises SettingsError and StoreError. `read_only` is as for `open_store`; a daemon looks after its own store."""
    if not (path := socket_in(os.environ)):
        settings = Settings.from_environment(os.environ)
        with closing(open_store(settings, read_only)) as store:
            yield kind.of(store, DEFAULT_OWNER, settings)
        return
    from attestd.cli.daemon_link import DaemonLink
    from attestd.server.dialing import NoDaemon

    try:
        link = DaemonLink(path)
    except NoDaemon as error:
        raise StoreError(str(error)) from None
    with closing(link):
        yield link.service(kind)
