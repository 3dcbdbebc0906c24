"""`attestd status`: what the shared daemon is doing."""

from collections.abc import Iterator
from datetime import timedelta
from typing import BinaryIO

import msgspec

from attestd import PROTOCOL_VERSION
from attestd.cli.command import CommandError, Parser, exit_with, print_json
from attestd.cli.daemon_lines import Reply, request_line
from attestd.cli.serve import NAME_THE_SOCKET, add_socket_option
from attestd.server.dialing import NoDaemon, dial
from attestd.server.status import Spending, Status
from attestd.wire.display import counted, printable
from attestd.wire.limits import SHORT_REPLY_BYTES

_TIMEOUT_S = 10


def main(arguments: list[str]) -> int:
    parser = Parser(prog="attestd status", description="Show what the shared daemon is doing. Exits 1 if none answers.")
    add_socket_option(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    if not options.socket:
        parser.error(NAME_THE_SOCKET)
    with exit_with(1, NoDaemon):
        status = _ask(options.socket)
    if options.json:
        print_json(status)
    else:
        lines = [*_lines(status).items(), *_spending(status)]
        print("\n".join(f"{label:10}{printable(text)}" for label, text in lines))
    return 0


def _ask(path: str) -> Status:
    try:
        with dial(path, _TIMEOUT_S) as connection, connection.makefile("rb") as replies:
            connection.sendall(
                request_line("initialize", {"protocol_version": PROTOCOL_VERSION}) + request_line("status", {})
            )
            _result(replies)
            return msgspec.json.decode(_result(replies), type=Status)
    except OSError as error:
        raise NoDaemon(f"the daemon at {path} does not answer: {error.strerror or error}") from None
    except msgspec.DecodeError:
        raise NoDaemon(f"what listens at {path} does not answer as an attestd daemon does") from None


def _result(replies: BinaryIO) -> msgspec.Raw:
    reply = msgspec.json.decode(replies.readline(SHORT_REPLY_BYTES), type=Reply)
    if reply.error:
        raise CommandError(reply.error.message)
    return reply.result


def _lines(status: Status) -> dict[str, str]:
    sessions, usage = status.sessions, status.usage
    latency = "no batches yet"
    if status.latency_ms:
        latency = ", ".join(f"{name} {ms:,.2f} ms" for name, ms in msgspec.structs.asdict(status.latency_ms).items())
    return {
        "daemon": f"attestd {status.version}, pid {status.pid}, on {status.socket}",
        "uptime": str(timedelta(seconds=int(status.uptime_s))),
        "showing": "all sessions" if status.scope == "all" else "your own sessions",
        "sessions": f"{sessions.open:,} open, {sessions.served:,} served, {sessions.dropped:,} dropped for stalling",
        "batches": f"{status.batches:,}, with {counted(status.assertions, 'assertion')}",
        "latency": latency,
        "cache": f"{counted(status.cache.hits, 'hit')}, {counted(status.cache.misses, 'miss')}",
        "spend": f"${usage.cost_usd:,.4f} on {counted(usage.model_calls, 'model call')} "
        f"({usage.unpriced_calls:,} unpriced), {usage.budget_refused:,} refused by a budget",
    }


def _spending(status: Status) -> Iterator[tuple[str, str]]:
    if len(status.cost_by_user) > 1:
        yield from (("", f"{user}: ${usd:,.4f}") for user, usd in status.cost_by_user.items())
    today = status.today or Spending()
    for line, (holder, spent) in enumerate([("the team", today.team), *today.users.items()][today.team is None :]):
        if spent:
            left = "" if spent.cap_usd is None else f" of ${spent.cap_usd:,.2f}, ${spent.left_usd:,.4f} left"
            yield "" if line else "today", f"{holder}: ${spent.usd:,.4f}{left}"
