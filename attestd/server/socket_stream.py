"""One client's socket, read only as fast as its session answers and its client reads.

Reading pauses while more than FREE_BYTES wait. A longer line first takes room in its user's `Buffers`, and keeps it
until it is answered. The next request waits until the last reply has been sent.
"""

import asyncio
import socket
from collections import deque
from contextlib import suppress
from typing import cast

import anyio

from attestd.server.buffers import FREE_BYTES, Buffers
from attestd.server.framing import LineSplitter
from attestd.wire.limits import MAX_LINE_BYTES

# A client that moves less than this between two inspections is stalling.
_LEAST_PROGRESS_BYTES = 64 * 1024


class SocketStream(asyncio.Protocol):
    """A protocol stays registered with the loop. anyio's streams register for each read, which a short request feels.

    `scope` is cancelled when the client goes away. A client that closes only its writing side still gets its replies.
    """

    _transport: asyncio.Transport

    def __init__(self, connection: socket.socket, buffers: Buffers) -> None:
        self.scope = anyio.CancelScope()
        # Set by the dispatcher, for the part of a request that runs in a task of its own.
        self.method_scope = anyio.CancelScope()
        self.splitter = LineSplitter()
        # The room that this connection has taken in `buffers`.
        self.held = 0
        # How many inspections found the client stalling, since its last reply.
        self.stalls = 0
        self._socket = connection
        self._buffers = buffers
        self._loop = asyncio.get_running_loop()
        self._chunks: deque[bytes] = deque()
        self._queued = self._moved = self._moved_before = 0
        self._paused = self._ended = self._congested = self._in_large_line = False
        self._waiter: asyncio.Future[None] | None = None

    @property
    def idle(self) -> bool:
        """Between two requests."""
        return self._waiter is not None and not (self._congested or self.splitter.buffered or self._chunks)

    async def open(self) -> None:
        await self._loop.connect_accepted_socket(lambda: self, self._socket)

    async def receive(self) -> bytes:
        if self.held and not self._in_large_line:
            self._hold(0)
        if self.splitter.buffered > FREE_BYTES and not self._in_large_line:
            await self._buffers.wait_for(MAX_LINE_BYTES)
            self._hold(MAX_LINE_BYTES)
            self._in_large_line = True
        if self._chunks:
            await asyncio.sleep(0)  # so that a client that sends ahead does not starve the others
        elif not self._ended:
            if self._paused:
                self._paused = False
                self._transport.resume_reading()
            await self._wait_for_client()
        if not self._chunks:
            return b""
        chunk = self._chunks.popleft()
        self._queued -= len(chunk)
        if self._in_large_line and b"\n" in chunk:
            self._in_large_line = False
            self._hold(self.splitter.buffered + len(chunk))
        return chunk

    async def send(self, data: bytes) -> None:
        if self._transport.is_closing():
            raise BrokenPipeError
        self.stalls = 0
        self._transport.write(data)
        if self._congested:
            if len(data) > FREE_BYTES:
                self._hold(self.held + len(data))
            self._moved += len(data)
            while self._congested:
                await self._wait_for_client()

    def inspect(self) -> None:
        """Call it now and then, to learn what no event tells."""
        if self._paused or self._ended:
            self._check_client()
        if self._waiter is not None and not self.idle:
            moved = self._moved - self._transport.get_write_buffer_size()
            self.stalls += moved - self._moved_before < _LEAST_PROGRESS_BYTES
            self._moved_before = moved

    def drop(self) -> None:
        """Ends the session, and whatever it is doing."""
        self.scope.cancel()
        self.method_scope.cancel()

    def say_last(self, line: bytes) -> None:
        """Past the transport, which `close` aborts."""
        with suppress(OSError):
            self._socket.send(line)

    def close(self) -> None:
        self._hold(0)
        if hasattr(self, "_transport"):
            self._transport.abort()  # `send` has left nothing unwritten that is still wanted
        else:
            self._socket.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)

    def data_received(self, data: bytes) -> None:
        self._chunks.append(data)
        self._queued += len(data)
        self._moved += len(data)
        if self._queued > FREE_BYTES and not self._paused:
            self._paused = True
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        self._ended = True
        self._check_client()
        self._wake()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self.drop()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def _check_client(self) -> None:
        try:
            self._socket.send(b"")  # fails only if the client can no longer read
        except BlockingIOError:
            pass
        except OSError:
            self.drop()

    async def _wait_for_client(self) -> None:
        self._waiter = self._loop.create_future()
        try:
            await self._waiter
        finally:
            self._waiter = None

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done() and not self.scope.cancel_called:
            self._waiter.set_result(None)

    def _hold(self, size: int) -> None:
        self._buffers.take(size - self.held)
        self.held = size
