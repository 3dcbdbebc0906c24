"""Users' regular expressions, run by RE2 in time linear in the text."""

from collections.abc import Iterator

import re2

from attestd.wire.limits import MAX_REGEX_BYTES

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


class Regex:
    """Raises ValueError for a pattern that RE2 does not take."""

    def __init__(self, source: str) -> None:
        encoded = source.encode()
        if len(encoded) > MAX_REGEX_BYTES:
            raise ValueError(f"the pattern is over {MAX_REGEX_BYTES} bytes")
        try:
            compiled = re2.compile(encoded, _OPTIONS)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ValueError(f"not an RE2 pattern (which has no lookaround or backreferences): {cause}") from None
        self.source, self._search, self._finditer = source, compiled.search, compiled.finditer

    def matches(self, utf8: bytes) -> bool:
        return self._search(utf8) is not None

    def ends(self, utf8: bytes) -> Iterator[int]:
        """Where each match ends."""
        return (found.end() for found in self._finditer(utf8))
