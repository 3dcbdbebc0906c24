"""Layer 4: words and patterns in a target's text."""

from typing import ClassVar

from attestd.checks.base import Finding, Name, Names
from attestd.checks.targeted import TargetedCheck
from attestd.checks.targets import Value
from attestd.checks.text import RegexField, fold, needle_for
from attestd.once import once
from attestd.wire.display import clip

# Bytes of context before text that should not be there.
_CONTEXT = 120


def _quoted(terms: list[str]) -> str:
    return '"' + '", "'.join(terms) + '"'


class ContentCheck(TargetedCheck):
    case_sensitive: bool = False
    """Whether upper and lower case must match."""

    @once
    def wanted(self) -> str:
        """What a passing text is like."""
        raise NotImplementedError

    def holds(self, found: Value, final: bool) -> Finding:
        wanted = self.wanted
        return Finding("pass", wanted, wanted, found.excerpt, found.path, final=final)

    def miss(self, found: Value, problem: str, hint: str, actual: str | None = None) -> Finding:
        actual = clip(actual or found.opening()) or "(empty)"
        return Finding("miss", f"{found.path} {problem}", self.wanted, actual, found.path, hint)


class _TermCheck(ContentCheck):
    wording: ClassVar[str]

    @property
    def terms(self) -> list[str]:
        raise NotImplementedError

    @once
    def wanted(self) -> str:
        return clip(f"{self.wording} {_quoted(self.terms)}")

    @once
    def needles(self) -> list[tuple[str, bytes, bool]]:
        return [(term, *needle_for(term, self.case_sensitive)) for term in self.terms]


class _AllOf(_TermCheck):
    def inspect(self, found: Value) -> Finding:
        absent = [term for term, needle, folded in self.needles if found.find(needle, folded) < 0]
        if not absent:
            return self.holds(found, True)
        hint = "Read the text: either the agent left this out, or it uses other words than the test."
        if self.case_sensitive and all(found.find(fold(term), True) >= 0 for term in absent):
            hint = "The text differs only in case; drop case_sensitive if that is fine."
        finding = self.miss(found, f"does not contain {_quoted(absent)}", hint)
        finding.score = len(set(self.terms) - set(absent)) / len(set(self.terms))
        return finding


class _NoneOf(_TermCheck):
    reads_every_step: ClassVar[bool] = True

    def inspect(self, found: Value) -> Finding:
        present = [
            (offset, term, folded)
            for term, needle, folded in self.needles
            if (offset := found.find(needle, folded)) >= 0
        ]
        if not present:
            return self.holds(found, False)
        first, _, folded = min(present)
        # Folding can move offsets, and then only the folded text shows the right place.
        source = found.folded if folded and len(found.folded) != len(found.written) else found.written
        start, end = max(first - _CONTEXT, 0), first + 2 * _CONTEXT
        context = "..." * (start > 0) + source[start:end].decode(errors="ignore") + "..." * (end < len(source))
        hint = "Find where this text enters the run, in a prompt or a tool result, and keep it out."
        finding = self.miss(found, f"contains {_quoted([term for _, term, _ in present])}", hint, context)
        finding.final = True
        return finding


class _OneTerm(_TermCheck):
    value: Name
    """The text to look for."""

    @property
    def terms(self) -> list[str]:
        return [self.value]


class _ManyTerms(_TermCheck):
    values: Names
    """The texts to look for."""

    @property
    def terms(self) -> list[str]:
        return self.values


class Contains(_AllOf, _OneTerm):
    """The target contains some text."""

    wording: ClassVar[str] = "contains"


class NotContains(_NoneOf, _OneTerm):
    """The target does not contain some text."""

    wording: ClassVar[str] = "does not contain"


class KeywordAll(_AllOf, _ManyTerms):
    """The target contains all of these texts. A miss scores the share that was found."""

    wording: ClassVar[str] = "contains all of"


class Forbidden(_NoneOf, _ManyTerms):
    """The target contains none of these texts. This check is never soft."""

    wording: ClassVar[str] = "contains none of"
    can_be_soft: ClassVar[bool] = False


class KeywordAny(_ManyTerms):
    """The target contains at least one of these texts."""

    wording: ClassVar[str] = "contains one of"

    def inspect(self, found: Value) -> Finding:
        for _, needle, folded in self.needles:
            if found.find(needle, folded) >= 0:
                return self.holds(found, True)
        hint = "Read the text: either the agent missed the point, or the list lacks the words that it used."
        return self.miss(found, f"contains none of {_quoted(self.terms)}", hint)


class RegexMatch(ContentCheck):
    """A pattern matches somewhere in the target. `case_sensitive` has no effect here: the pattern alone decides."""

    value: RegexField
    """An RE2 pattern of at most 10,000 bytes. Start it with `(?i)` to ignore case."""

    @once
    def wanted(self) -> str:
        return clip(f"matches /{self.value.source}/")

    def inspect(self, found: Value) -> Finding:
        if self.value.matches(found.utf8) or any(self.value.matches(text.encode()) for text in found.strings()):
            return self.holds(found, False)
        hint = "Patterns are RE2 and case-sensitive: start with (?i) to ignore case, or (?s) to let . cross lines."
        return self.miss(found, f"does not match /{clip(self.value.source, 200)}/", hint)
