"""One session over any byte stream: one request at a time, in order."""

from typing import Protocol

from attestd.engine.session import Session
from attestd.server.dispatch import Dispatcher
from attestd.server.framing import LineSplitter


class Stream(Protocol):
    async def receive(self) -> bytes:
        """The next bytes, or none at the end of the stream."""

    async def send(self, data: bytes) -> None: ...


async def serve_session(
    stream: Stream, session: Session, dispatcher: Dispatcher, splitter: LineSplitter | None = None
) -> None:
    """Returns at the end of the stream, or after the reply to `shutdown`."""
    splitter = splitter or LineSplitter()
    while True:
        chunk = await stream.receive()
        for line in splitter.feed(chunk):
            await dispatcher.answer(session, line, stream.send)
            del line  # no line outlives its reply
            if session.finished:
                return
        if not chunk:
            return
