"""Layer 4: words and patterns in a target's text."""

from collections.abc import Callable
from typing import ClassVar

from attestd.checks.base import Finding, Name, Names
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.text import RegexField, fold
from attestd.wire.display import clip

# Bytes of context before text that should not be there.
_CONTEXT = 120


class ContentCheck(TargetedCheck):
    case_sensitive: bool = False

    def wanted(self) -> str:
        """What a passing text is like."""
        raise NotImplementedError

    def miss(self, found: Value, problem: str, hint: str, actual: str | None = None, score: float = 0.0) -> Finding:
        actual = clip(actual or found.opening()) or "(empty)"
        return Finding("miss", f"{found.path} {problem}", self.wanted(), actual, found.path, hint, score)


def _quoted(terms: list[str]) -> str:
    return '"' + '", "'.join(terms) + '"'


class _TermCheck(ContentCheck):
    # Of the terms' first offsets, -1 when absent, the one that decides: min for all of them, max for any.
    deciding: ClassVar[Callable[..., int]]
    wants_them: ClassVar[bool] = True
    wording: ClassVar[str]

    def terms(self) -> list[str]:
        raise NotImplementedError

    def flaw(self, found: Value, offsets: dict[str, int]) -> Finding:
        raise NotImplementedError

    def wanted(self) -> str:
        return f"{self.wording} {_quoted(self.terms())}"

    def inspector(self) -> Callable[[Value], Finding]:
        as_written, deciding, wants_them = self.case_sensitive, type(self).deciding, self.wants_them
        needles = [*map(str.encode if as_written else fold, self.terms())]
        expected = clip(self.wanted())

        def inspect(found: Value) -> Finding:
            find = (found.utf8 if as_written else found.folded).find
            if (deciding(map(find, needles)) >= 0) is wants_them:
                return Finding("pass", expected, expected, found.excerpt, found.path)
            return self.flaw(found, dict(zip(self.terms(), map(find, needles), strict=True)))

        return inspect


class _RequiresAll(_TermCheck):
    deciding: ClassVar[Callable[..., int]] = min

    def flaw(self, found: Value, offsets: dict[str, int]) -> Finding:
        absent = [term for term, offset in offsets.items() if offset < 0]
        hint = "Read the text: either the agent left this out, or it uses other words than the test."
        if self.case_sensitive and all(fold(term) in found.folded for term in absent):
            hint = "The text differs only in case; drop case_sensitive if that is fine."
        score = (len(offsets) - len(absent)) / len(offsets)
        return self.miss(found, f"does not contain {_quoted(absent)}", hint, score=score)


class _ForbidsAll(_TermCheck):
    deciding: ClassVar[Callable[..., int]] = max
    wants_them: ClassVar[bool] = False
    reads_every_step: ClassVar[bool] = True

    def flaw(self, found: Value, offsets: dict[str, int]) -> Finding:
        present = {term: offset for term, offset in offsets.items() if offset >= 0}
        # Folding can move offsets, and then only the folded text shows the right place.
        source = found.utf8 if self.case_sensitive or len(found.utf8) == len(found.folded) else found.folded
        first = min(present.values())
        start, end = max(first - _CONTEXT, 0), first + 2 * _CONTEXT
        context = "..." * (start > 0) + source[start:end].decode(errors="ignore") + "..." * (end < len(source))
        hint = "Find where this text enters the run, in a prompt or a tool result, and keep it out."
        return self.miss(found, f"contains {_quoted(list(present))}", hint, context)


class _OneTerm(_TermCheck):
    value: Name

    def terms(self) -> list[str]:
        return [self.value]


class _ManyTerms(_TermCheck):
    values: Names

    def terms(self) -> list[str]:
        return self.values


class Contains(_OneTerm, _RequiresAll):
    wording: ClassVar[str] = "contains"


class NotContains(_OneTerm, _ForbidsAll):
    wording: ClassVar[str] = "does not contain"


class KeywordAll(_ManyTerms, _RequiresAll):
    wording: ClassVar[str] = "contains all of"


class Forbidden(_ManyTerms, _ForbidsAll):
    can_be_soft: ClassVar[bool] = False
    wording: ClassVar[str] = "contains none of"


class KeywordAny(_ManyTerms):
    deciding: ClassVar[Callable[..., int]] = max
    wording: ClassVar[str] = "contains one of"

    def flaw(self, found: Value, offsets: dict[str, int]) -> Finding:
        hint = "Read the text: either the agent missed the point, or the list lacks the words that it used."
        return self.miss(found, f"contains none of {_quoted(self.values)}", hint)


class RegexMatch(ContentCheck):
    value: RegexField

    def wanted(self) -> str:
        return f"matches /{self.value.source}/"

    def inspector(self) -> Callable[[Value], Finding]:
        matches, expected = self.value.matches, clip(self.wanted())

        def inspect(found: Value) -> Finding:
            if matches(found.utf8):
                return Finding("pass", expected, expected, found.excerpt, found.path)
            hint = "Patterns are RE2 and case-sensitive: start with (?i) to ignore case, or (?s) to let . cross lines."
            return self.miss(found, f"does not match /{clip(self.value.source, 200)}/", hint)

        return inspect
