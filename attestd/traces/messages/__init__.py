"""Chat messages of every format, read into one form.

`form` has that form. Each format has a module with a `Format`: tables of the roles, members and content blocks
that it reads or knows to hold no call. `reader` looks each part of a message up in those tables, so one list may
mix formats. A format whose messages have another outline first rewrites each as a chat message. A part
that no table has becomes a gap, by the rule in `unknown`.
"""

from attestd.traces.messages.form import (
    Call,
    Message,
    Result,
    TranscriptError,
    arguments_of,
    result_of,
    without_text_blocks,
)
from attestd.traces.messages.reader import read_messages

__all__ = [
    "Call",
    "Message",
    "Result",
    "TranscriptError",
    "arguments_of",
    "read_messages",
    "result_of",
    "without_text_blocks",
]
