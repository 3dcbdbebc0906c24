"""The daemon's side of a session that a client can resume. See `resuming`."""

from collections.abc import Mapping
from weakref import WeakSet

from attestd.engine.session import Session
from attestd.server.dispatch import Dispatcher, Method, Send
from attestd.server.resuming import DONE, ENDED, FORGET, KEEP, RESENT, RESUMABLE
from attestd.wire.requests import Line, Unreadable
from attestd.wire.values import encode

_LONGEST_NOTICE = 200


class ResumableDispatcher(Dispatcher):
    def __init__(self, extra: Mapping[str, Method]) -> None:
        super().__init__(extra)
        # The sessions with a request that was begun, and whose reply has not all been sent.
        self.unanswered = WeakSet[Session]()

    async def answer(self, session: Session, line: Line | Unreadable, send: Send) -> None:
        short = b"" if isinstance(line, Unreadable) or len(line) > _LONGEST_NOTICE else bytes(line)
        if short.startswith(RESUMABLE) and not session.initialized:
            session.name = short.removeprefix(RESUMABLE)[:32].decode(errors="replace")
        elif not session.name:
            await super().answer(session, line, send)
        elif short == RESENT:
            session.is_resent = True
        else:
            self.unanswered.add(session)
            replies: list[bytes] = []

            async def hold(reply: bytes) -> None:
                replies.append(reply)

            await super().answer(session, line, hold)
            notices = [b"%b%b}\n" % (KEEP if keep else FORGET, encode(group)) for keep, group in session.notices]
            session.is_resent, session.notices = False, []
            await send(b"".join([*notices, ENDED * session.was_shut_down, *(replies or [DONE])]))
            self.unanswered.discard(session)
