"""Layer 4: words and patterns in a target's text."""

from typing import ClassVar

from attestd.checks.base import Finding, Name, Names
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.text import RegexField, fold
from attestd.once import once
from attestd.wire.display import clip

# Bytes of context before text that should not be there.
_CONTEXT = 120


class ContentCheck(TargetedCheck):
    case_sensitive: bool = False

    def wanted(self) -> str:
        """What a passing text is like."""
        raise NotImplementedError

    @once
    def expected(self) -> str:
        return clip(self.wanted())

    def passed(self, found: Value) -> Finding:
        expected = self.expected
        return Finding("pass", expected, expected, found.excerpt, found.path)

    def miss(self, found: Value, problem: str, hint: str, actual: str | None = None, score: float = 0.0) -> Finding:
        actual = clip(actual or found.text) or "(empty)"
        return Finding("miss", f"{found.path} {problem}", self.expected, actual, found.path, hint, score)


def _quoted(terms: list[str]) -> str:
    return '"' + '", "'.join(terms) + '"'


class _TermCheck(ContentCheck):
    def terms(self) -> list[str]:
        raise NotImplementedError

    @once
    def needles(self) -> list[bytes]:
        return list(map(str.encode if self.case_sensitive else fold, self.terms()))

    def offsets(self, found: Value) -> list[int]:
        """Where each term first occurs, or -1."""
        return list(map((found.utf8 if self.case_sensitive else found.folded).find, self.needles))


class _RequiresAll(_TermCheck):
    def inspect(self, found: Value) -> Finding:
        offsets = self.offsets(found)
        if -1 not in offsets:
            return self.passed(found)
        absent = [term for term, offset in zip(self.terms(), offsets, strict=True) if offset < 0]
        hint = "Read the text: either the agent left this out, or it uses other words than the test."
        if self.case_sensitive and all(fold(term) in found.folded for term in absent):
            hint = "The text differs only in case; drop case_sensitive if that is fine."
        score = (len(offsets) - len(absent)) / len(offsets)
        return self.miss(found, f"does not contain {_quoted(absent)}", hint, score=score)


class _ForbidsAll(_TermCheck):
    reads_every_step: ClassVar[bool] = True

    def inspect(self, found: Value) -> Finding:
        offsets = self.offsets(found)
        if max(offsets) < 0:
            return self.passed(found)
        present = {term: offset for term, offset in zip(self.terms(), offsets, strict=True) if offset >= 0}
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
    def wanted(self) -> str:
        return f'contains "{self.value}"'


class NotContains(_OneTerm, _ForbidsAll):
    def wanted(self) -> str:
        return f'does not contain "{self.value}"'


class KeywordAll(_ManyTerms, _RequiresAll):
    def wanted(self) -> str:
        return f"contains all of {_quoted(self.values)}"


class Forbidden(_ManyTerms, _ForbidsAll):
    can_be_soft: ClassVar[bool] = False

    def wanted(self) -> str:
        return f"contains none of {_quoted(self.values)}"


class KeywordAny(_ManyTerms):
    def wanted(self) -> str:
        return f"contains one of {_quoted(self.values)}"

    def inspect(self, found: Value) -> Finding:
        if max(self.offsets(found)) >= 0:
            return self.passed(found)
        hint = "Read the text: either the agent missed the point, or the list lacks the words that it used."
        return self.miss(found, f"contains none of {_quoted(self.values)}", hint)


class RegexMatch(ContentCheck):
    value: RegexField

    def wanted(self) -> str:
        return f"matches /{self.value.source}/"

    def inspect(self, found: Value) -> Finding:
        if self.value.matches(found.utf8):
            return self.passed(found)
        hint = "Patterns are RE2 and case-sensitive: start with (?i) to ignore case, or (?s) to let . cross lines."
        return self.miss(found, f"does not match /{clip(self.value.source, 200)}/", hint)
