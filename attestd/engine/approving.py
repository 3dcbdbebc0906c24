"""`resolve_approved`: the specs that a test's `matches_approved()` stands for, and the text of its file."""

from typing import Any

from msgspec import Raw, Struct

from attestd.approval.of_test import approved_for_test
from attestd.engine.session import Session
from attestd.engine.watch_log import Secrets
from attestd.traces.sent import read_sent
from attestd.traffic.env_file import secrets_in_env_text
from attestd.traffic.redaction import secrets_in
from attestd.wire.errors import InvalidParams
from attestd.wire.requests import read_params
from attestd.wire.trace import Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import raw


class ApprovedParams(Struct, omit_defaults=True):
    # The file's name and the command that approves a run, for messages. The engine opens no file.
    file: str
    command: str
    # Absent if there is no such file.
    text: str | None = None
    # The traces of the good runs to approve. With none, the file is only read.
    approve: list[Raw] = []
    writes: list[str] | None = None
    secrets: Secrets | None = None
    # The snapshot of the test's worlds, and one for each of `approve`.
    world: Any = None
    approve_worlds: list[Any] = []


async def resolve_approved(session: Session, sent: Raw) -> Raw:
    return await session.work(_resolve, sent)


def _resolve(sent: Raw) -> Raw:
    params = read_params("resolve_approved", sent, ApprovedParams)
    given = params.secrets or Secrets()
    secrets = [*secrets_in(given.environ), *secrets_in_env_text(given.dotenv)] if params.approve else []
    traces = [*map(_trace, params.approve)]
    if len(params.approve_worlds) not in (0, len(traces)):
        raise InvalidParams("approve_worlds needs one snapshot for each trace of approve")
    worlds = params.world, params.approve_worlds
    return raw(approved_for_test(params.file, params.text, params.command, traces, params.writes, secrets, *worlds))


def _trace(sent: Raw) -> Trace:
    validate_trace(trace := read_sent("resolve_approved", sent))
    return trace
