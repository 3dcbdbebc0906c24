"""Layer 4: words and patterns in a target's text."""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

from attestd.checks.base import Finding, Name, Names
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.text import RegexField, fold
from attestd.patterns import Regex
from attestd.wire.display import clip

# Bytes of context before text that should not be there.
_CONTEXT = 120


class Search(Struct, gc=False):
    """A content check, ready to meet texts."""

    # What a passing text is like.
    wanted: str

    def inspect(self, found: Value) -> Finding:
        raise NotImplementedError

    def miss(self, found: Value, problem: str, hint: str, actual: str | None = None, score: float = 0.0) -> Finding:
        actual = clip(actual or found.opening()) or "(empty)"
        return Finding("miss", f"{found.path} {problem}", self.wanted, actual, found.path, hint, score)


class _TermSearch(Search, gc=False):
    terms: list[str]
    # The terms as UTF-8, folded unless they are wanted as written.
    needles: list[bytes]
    as_written: bool

    def offsets(self, text: bytes) -> dict[str, int]:
        return dict(zip(self.terms, map(text.find, self.needles), strict=True))


class _AllOf(_TermSearch, gc=False):
    def inspect(self, found: Value) -> Finding:
        text = found.utf8 if self.as_written else found.folded
        for needle in self.needles:
            if text.find(needle) < 0:
                return self._lacking(found, self.offsets(text))
        return Finding("pass", self.wanted, self.wanted, found.excerpt, found.path)

    def _lacking(self, found: Value, offsets: dict[str, int]) -> Finding:
        absent = [term for term, offset in offsets.items() if offset < 0]
        hint = "Read the text: either the agent left this out, or it uses other words than the test."
        if self.as_written and all(fold(term) in found.folded for term in absent):
            hint = "The text differs only in case; drop case_sensitive if that is fine."
        score = (len(offsets) - len(absent)) / len(offsets)
        return self.miss(found, f"does not contain {_quoted(absent)}", hint, score=score)


class _NoneOf(_TermSearch, gc=False):
    def inspect(self, found: Value) -> Finding:
        text = found.utf8 if self.as_written else found.folded
        for needle in self.needles:
            if text.find(needle) >= 0:
                return self._holding(found, self.offsets(text))
        return Finding("pass", self.wanted, self.wanted, found.excerpt, found.path)

    def _holding(self, found: Value, offsets: dict[str, int]) -> Finding:
        present = {term: offset for term, offset in offsets.items() if offset >= 0}
        # Folding can move offsets, and then only the folded text shows the right place.
        source = found.utf8 if self.as_written or len(found.utf8) == len(found.folded) else found.folded
        first = min(present.values())
        start, end = max(first - _CONTEXT, 0), first + 2 * _CONTEXT
        context = "..." * (start > 0) + source[start:end].decode(errors="ignore") + "..." * (end < len(source))
        hint = "Find where this text enters the run, in a prompt or a tool result, and keep it out."
        return self.miss(found, f"contains {_quoted(list(present))}", hint, context)


class _AnyOf(_TermSearch, gc=False):
    def inspect(self, found: Value) -> Finding:
        text = found.utf8 if self.as_written else found.folded
        for needle in self.needles:
            if text.find(needle) >= 0:
                return Finding("pass", self.wanted, self.wanted, found.excerpt, found.path)
        hint = "Read the text: either the agent missed the point, or the list lacks the words that it used."
        return self.miss(found, f"contains none of {_quoted(self.terms)}", hint)


class _PatternSearch(Search, gc=False):
    pattern: Regex

    def inspect(self, found: Value) -> Finding:
        if self.pattern.matches(found.utf8):
            return Finding("pass", self.wanted, self.wanted, found.excerpt, found.path)
        hint = "Patterns are RE2 and case-sensitive: start with (?i) to ignore case, or (?s) to let . cross lines."
        return self.miss(found, f"does not match /{clip(self.pattern.source, 200)}/", hint)


def _quoted(terms: list[str]) -> str:
    return '"' + '", "'.join(terms) + '"'


class ContentCheck(TargetedCheck):
    case_sensitive: bool = False

    def search(self) -> Search:
        raise NotImplementedError

    def inspector(self) -> Callable[[Value], Finding]:
        return self.search().inspect


def _for_terms(search: type[_TermSearch], wording: str, terms: list[str], as_written: bool) -> Search:
    needles = [*map(str.encode if as_written else fold, terms)]
    return search(clip(f"{wording} {_quoted(terms)}"), terms, needles, as_written)


class Contains(ContentCheck):
    value: Name

    def search(self) -> Search:
        return _for_terms(_AllOf, "contains", [self.value], self.case_sensitive)


class NotContains(ContentCheck):
    reads_every_step: ClassVar[bool] = True

    value: Name

    def search(self) -> Search:
        return _for_terms(_NoneOf, "does not contain", [self.value], self.case_sensitive)


class KeywordAll(ContentCheck):
    values: Names

    def search(self) -> Search:
        return _for_terms(_AllOf, "contains all of", self.values, self.case_sensitive)


class KeywordAny(ContentCheck):
    values: Names

    def search(self) -> Search:
        return _for_terms(_AnyOf, "contains one of", self.values, self.case_sensitive)


class Forbidden(ContentCheck):
    can_be_soft: ClassVar[bool] = False
    reads_every_step: ClassVar[bool] = True

    values: Names

    def search(self) -> Search:
        return _for_terms(_NoneOf, "contains none of", self.values, self.case_sensitive)


class RegexMatch(ContentCheck):
    value: RegexField

    def search(self) -> Search:
        return _PatternSearch(clip(f"matches /{self.value.source}/"), self.value)
