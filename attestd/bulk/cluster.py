"""`--cluster`: the workers of an existing Dask cluster. Its scheduler gives a lost worker's chunks to another."""

# mypy: allow-untyped-calls

import logging
import secrets
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

import dask.config
from distributed import Client, Future, KilledWorker
from distributed.comm.addressing import get_address_host_port

from attestd import __version__
from attestd.bulk.checker import Order, checker_for
from attestd.bulk.chunks import Chunk, Digest
from attestd.bulk.ordering import WorkersFailed, always_lost
from attestd.providers.budget import ledger_accounts
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.store.ledger import Amount, Ledger
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.traffic.quotations import Quotations, own_secrets

_CONNECT_S = 10
_FIRST_WORKER_S = 60
# Bounds this process's memory, and is more than it can keep busy.
_LARGEST_WINDOW = 64
_NEEDS_STORE = "a cap on a cluster needs one shared store: set ATTEST_STORE_URL to the same database"

# On a worker: the marks that it has found in its store.
_marks_seen: set[str] = set()


class Cluster:
    def __init__(self, order: Order, settings: Settings, address: str) -> None:
        self._address = address
        self._own = Quotations(own_secrets())
        self._terms = order, __version__, _leave_mark(settings)
        # Dask logs tracebacks, and what matters of them comes back as an error.
        logging.disable(logging.ERROR)
        # Otherwise the client keeps its last thousand messages, each with a chunk in it.
        dask.config.set({"distributed.admin.low-level-log-length": 0})
        with self._explained():
            # A client with a malformed address hangs as it closes, and one with none starts a cluster.
            get_address_host_port(address)
            with warnings.catch_warnings(action="ignore"):  # of every library whose version differs
                self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
            try:
                self._client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
                self._client.run(_accept, *self._terms)
            except BaseException:
                self.close()
                raise

    def window(self) -> int:
        with self._explained():
            return min(2 * sum(self._client.nthreads().values()) + 2, _LARGEST_WINDOW)

    def submit(self, chunk: Chunk) -> Callable[[], Digest]:
        # A worker has not this machine's environment. It is told no secret that its records do not hold.
        chunk.secrets = [*{secret for record in chunk.records for secret in self._own.held_by(record.text)}]
        with self._explained(), warnings.catch_warnings(action="ignore"):  # of a task with a large record
            return partial(self._digest, chunk, self._client.submit(_check, *self._terms, chunk, pure=False))

    def close(self) -> None:
        self._client.close()

    def _digest(self, chunk: Chunk, future: Future[Digest]) -> Digest:
        with self._explained():
            try:
                return future.result()
            except KilledWorker:
                raise always_lost(chunk) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except WorkersFailed:
            raise
        except ImportError as fault:
            raise WorkersFailed(f"install attestd {__version__} on the scheduler and every worker: {fault}") from None
        except SettingsError as fault:
            raise WorkersFailed(f"a worker cannot start: {fault}") from None
        except Exception as fault:  # Dask's errors have no common class
            cause = " ".join(str(fault).split())
            raise WorkersFailed(f"the cluster at {self._address!r} cannot be used: {cause}") from None


def _leave_mark(settings: Settings) -> str | None:
    """An account in the ledger by which a worker can tell that it has this store, whatever URL it knows it by."""
    if not ledger_accounts(settings):
        return None
    if not settings.store_url:
        raise WorkersFailed(f"{_NEEDS_STORE}, here and on every worker")
    mark = f"mark {secrets.token_hex(16)}"
    try:
        with closing(open_store(settings)) as store:
            Ledger(store, DEFAULT_OWNER).adjust([mark], Amount(1))
    except StoreError as fault:
        raise WorkersFailed(f"a cap on a cluster needs the shared store, and {fault}") from None
    return mark


def _accept(order: Order, version: str, mark: str | None) -> None:
    """Runs on a worker. Raises if it would not give the answers, or keep to the caps, that the command expects."""
    if version != __version__:
        raise WorkersFailed(f"a worker has attestd {__version__}; install {version} on every one")
    checker = checker_for(order)
    if mark is None and ledger_accounts(checker.settings):
        raise WorkersFailed("a worker has a cap of its own; set it for this command too, so that all share it")
    if mark is not None and mark not in _marks_seen:
        try:
            if not Ledger(checker.engine.store, DEFAULT_OWNER).balance(mark).calls:
                raise WorkersFailed(f"{_NEEDS_STORE} on every worker; one has {checker.engine.store.location}")
        except StoreError as fault:
            raise WorkersFailed(f"a cap on a cluster needs the shared store, and on a worker {fault}") from None
        _marks_seen.add(mark)


def _check(order: Order, version: str, mark: str | None, chunk: Chunk) -> Digest:
    _accept(order, version, mark)  # this worker may have joined since the start
    return checker_for(order).submit(chunk)()
