"""Values that differ from run to run or name a person, and the placeholders that a fixture holds for them."""

import re
from collections import Counter
from typing import Any

from attestd.traffic.rewriting import Edit, rewrite, rewrite_response

# A word starts after an escape too, since arguments and results are JSON text inside a string.
_START = r"(?:(?<![\w\\-])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4}))"
_ID_PREFIX = r"(?:chatcmpl-|(?:resp|msg|call|toolu|srvtoolu|fc|rs|conv)_)"
# A UUID that is drawn by chance or from the clock, and a temporary folder of pytest or Python. A judge's nonce is none.
_FRESH = (
    r"(?i:[0-9a-f]{8}-[0-9a-f]{4}-[1467][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12})"
    r"|(?<!START:)(?<!END:)[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}"
    r"|(?:/tmp|(?:/private)?/var/folders/\w{2}/\w{1,40}/T)"
    r"/(?:pytest-of-[\w.-]{1,64}/pytest-\d+(?:/popen-gw\d+)?|tmp[a-z0-9_]{8})"
    # A simulated world's address, in the forms in which an HTTP client's error quotes it.
    r"|(?:127\.0\.0\.1:\d{1,5}/)?[0-9a-f]{32}/world|host='127\.0\.0\.1', port=\d{1,5}"
)
_VOLATILE = re.compile(
    r"(?P<email>\{\{email_\d+\}\}|"
    rf"{_START}[\w.+-]{{1,64}}+@(?:[A-Za-z0-9-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}})"
    r"|(?P<timestamp>\{\{timestamp_\d+\}\}|"
    r"(?<!\d)\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)"
    rf"|(?P<id>{_START}(?P<prefix>{_ID_PREFIX})(?:\{{\{{id_\d+\}}\}}|[\w-]{{8,}}))"
    r"|(?P<conversation>\{\{conversation_\d+\}\})"
    rf"|(?P<fresh>(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{_FRESH})(?![A-Za-z0-9]))",
    re.ASCII,
)
_MAY_BE_VOLATILE = re.compile(r"[@{]|\d:\d|chatcmpl-|[pgluscv]_|[0-9a-fA-F]{12}|/tmp|/T/|port=").search
_HAS_DIGIT = re.compile(r"\d").search
_USER_PART = re.compile(r"""(user|device|account|session)(?:_id|_uuid)?(?:_|": ?")([0-9a-fA-F-]{8,})""")
_CONVERSATION_MEMBERS = ("conversation_id", "gen_ai.conversation.id")
_TRACE_IDS = ("trace_id", "parent_trace_id", "span_id", "parent_span_id")
_CLOCK_MEMBERS = ("created", "created_at", "completed_at")


def volatile_values(text: str, name: str = "") -> list[Edit]:
    """The start, end and kind of each volatile value or placeholder in a string that the member `name` holds."""
    if name in _CONVERSATION_MEMBERS and text:
        return [(0, len(text), "conversation")]
    if not _MAY_BE_VOLATILE(text):
        return []
    return [
        (*found.span(), str(found.lastgroup))
        for found in _VOLATILE.finditer(text)
        # `call_supervisor` is a word, and a tool may be named `call_line_2000`.
        if not found["id"] or name.endswith(("id", "Id")) or (name != "name" and _HAS_DIGIT(found[0]))
    ]


def is_placeholder(value: str) -> bool:
    return value.endswith("}}")


def is_fresh(value: str) -> bool:
    """Whether a volatile value is of the kind that a fixture holds as it is, though a run may make up another."""
    return re.fullmatch(_FRESH, value) is not None


class Templater:
    """Gives the volatile values of one recording their placeholders, numbered by first use.

    An address or a time that the model came up with itself stays as it is. No later run could supply it, and the
    agent's tools need the real thing. So does a UUID, which may be a constant that tells two requests apart.
    """

    def __init__(self) -> None:
        self._stored: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def request(self, value: Any) -> Any:
        return rewrite(value, self._sent)

    def response(self, body: Any) -> Any:
        return rewrite_response(body, self._received, lambda value: _without_clock(rewrite(value, self._received)))

    def trace(self, trace: Any) -> Any:
        """`trace` is plain JSON. Call this last, when it is known which values the model came up with."""
        return rewrite(trace, self._in_trace)

    def world(self, snapshot: Any) -> Any:
        """Only its addresses are taken out: ids and times are what its checks are about."""
        return rewrite(snapshot, lambda text, name: self._edits(text, name, kept=(), only="email"))

    def _in_trace(self, text: str, name: str) -> list[Edit]:
        if name in _TRACE_IDS and (found := re.search(r"[0-9a-f]{16,}$", text)):
            if found[0] not in self._stored:
                self._counts["hex"] += 1
                self._stored[found[0]] = f"{self._counts['hex']:0{len(found[0])}x}"
            return [(*found.span(), self._stored[found[0]])]
        return self._sent(text, name)

    def _sent(self, text: str, name: str) -> list[Edit]:
        if name == "user_id" and "session" in text:
            return [
                (*part.span(2), self._placeholder(part[2], part[1].replace("user", "device")))
                for part in _USER_PART.finditer(text)
            ]
        return self._edits(text, name, kept=())

    def _received(self, text: str, name: str) -> list[Edit]:
        return self._edits(text, name, kept=("email", "timestamp"))

    def _edits(self, text: str, name: str, kept: tuple[str, ...], only: str | None = None) -> list[Edit]:
        edits = []
        for start, end, kind in volatile_values(text, name):
            if only not in (None, kind):
                continue
            value = text[start:end]
            if kind in (*kept, "fresh") or is_placeholder(value):
                self._stored.setdefault(value, value)
            if (stored := self._placeholder(value, kind)) != value:
                edits.append((start, end, stored))
        return edits

    def _placeholder(self, value: str, kind: str) -> str:
        if value not in self._stored:
            self._counts[kind] += 1
            prefix = re.match(_ID_PREFIX, value) if kind == "id" else None
            self._stored[value] = f"{prefix[0] if prefix else ''}{{{{{kind}_{self._counts[kind]}}}}}"
        return self._stored[value]


def _without_clock(value: Any) -> Any:
    """A response, or an event that holds one, with 1 for the time at which it was made."""
    if not isinstance(value, dict):
        return value
    changed = {name: 1 for name in _CLOCK_MEMBERS if type(value.get(name)) in (int, float)}
    return value | changed | ({"response": _without_clock(value["response"])} if "response" in value else {})


def filled_in(body: Any, values: dict[str, str]) -> Any:
    """A recorded response with each volatile value that is a key of `values` replaced."""

    def edits(text: str, name: str) -> list[Edit]:
        found = volatile_values(text, name)
        return [(start, end, values[text[start:end]]) for start, end, _ in found if text[start:end] in values]

    return rewrite_response(body, edits) if values else body


def without_id_placeholders(request: bytes) -> bytes:
    """For a live call after replayed ones: a provider refuses an id with braces in it."""
    return re.sub(rb"(?<=[_-])\{\{id_(\d+)\}\}", rb"replayed\1", request) if b"{{id_" in request else request
