"""On stdio, the worker itself waits for the client, so that a batch need not cross two more pipes each way.

Between two requests the engine gives its worker the job `take_request`. That reads stdin into their shared memory,
where the bytes outlive a worker that is killed, and prepares the request as usual. If the session could add nothing to
the reply, the worker writes it too. The session still gets the request, as a notification, for its history and counts.

Input that is not exactly one line, such as requests sent ahead, is handed back unread to the engine's own framing.
"""

from contextlib import suppress
from functools import partial
from time import perf_counter

from attestd.descriptors import write_all
from attestd.engine.evaluated import Evaluated
from attestd.engine.preparing import prepare_request
from attestd.runs.budget import close_batch
from attestd.server.stdin_buffer import StdinBuffer
from attestd.wire.replies import result_line
from attestd.wire.requests import Request, Unreadable
from attestd.worker.steps import wait


def take_request(
    space: memoryview, stdin: int, stdout: int, wants_contracts: bool, max_reply_bytes: int, simulated: bool
) -> tuple[Request | Unreadable, float] | None:
    """The request, and when it came on `perf_counter`. None if the buffer holds something other than one line."""
    buffer = StdinBuffer(space)
    if (line := wait(partial(buffer.fill, stdin))) is None:
        return None
    started = perf_counter()
    request = prepare_request(line, wants_contracts)
    if isinstance(request, Unreadable) or request.is_notification:
        return request, started
    if buffer.was_replied_to:  # by an earlier worker, which was killed before it could say so
        request.is_notification = True
    elif max_reply_bytes and isinstance(batch := request.params, Evaluated) and not batch.needs_session:
        result = batch.result()
        if batch.allowance:
            close_batch(batch.allowance, result, simulated)
        if len(reply := result_line(request.id, result)) <= max_reply_bytes:
            buffer.mark_replied()
            with suppress(OSError):  # the engine then meets the same fault, and deals with it
                write_all(stdout, reply)
                request.is_notification = True
    return request, started
