"""Claims about which files a pull request changes, which its own list of files decides.

A sentence that fits one of a few English forms, and whose names are surely files, is checked against that list.
Every other sentence is left to the judge.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attestd.review.diffs import Diff
from attestd.review.findings import Finding
from attestd.review.inputs import normal_path
from attestd.wire.display import listing

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n")
_LONGEST_SENTENCE = 1000
_WHOLE = r"(?:this|the) (?:pr|pull request|merge request|change|changeset|patch|diff)"
_SUBJECT = rf"(?:[-*] )?(?:(?:also|in addition|additionally|note)[,:]? )?{_WHOLE} (?:also )?"
_NAME = r"[`'\"]?[\w@./\\-]*\w[`'\"]?"
_NAMES = rf"(?:the files? )?(?P<names>{_NAME}(?:(?:, and |, or |, | and | or ){_NAME})*)"
# What follows the names must leave them the verb's object: "changes a.py imports" does not say that a.py changes.
_END = r"(?: too| as well)?(?:[.!;]?$|(?P<more>(?:,? (?:so|because|by|which|accordingly)| to (?!\S+\.\w)|:).*))"
_CHANGE = r"(?:chang|modif|touch|updat|edit)(?:e?s|ies|ed|ied)"
_FORMS = [
    re.compile(form, re.IGNORECASE).fullmatch
    for form in (
        rf"{_SUBJECT}(?P<only>only )?{_CHANGE} (?P<just>only )?{_NAMES}{_END}",
        rf"{_SUBJECT}(?P<not>does not|doesn['’]t|did not) (?:change|modify|touch|update|edit) {_NAMES}\.?",
        rf"{_SUBJECT}(?P<verb>adds|creates|deletes|removes) {_NAMES}\.?",
        rf"{_NAMES} (?:is|are|was|were) (?:also )?(?P<not>not )?{_CHANGE} (?:in|by) {_WHOLE}\.?",
    )
]
_COUNT = re.compile(rf"(?:[-*] )?{_WHOLE} {_CHANGE} (\d{{1,6}}) files?\.?", re.IGNORECASE).fullmatch
_FILE_SUFFIX = re.compile(
    r"\w\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|[ch](?:pp)?|cc|cs|swift|sh|sql|md|rst|txt|json|ya?ml|toml|ini|cfg"
    r"|xml|html|s?css|vue|lock|proto|tf)$"
).search
_LIBRARY = re.compile(r"[A-Z]\w*\.js|(?:node|next|nuxt|vue|three|chart|d3|express)\.js").fullmatch


class FileClaims(NamedTuple):
    findings: list[Finding]
    # The sentence says nothing else.
    whole: bool


def sentences(text: str) -> list[str]:
    return [" ".join(words) for sentence in _SENTENCE_END.split(text) if (words := sentence.split())]


class ChangedFiles:
    def __init__(self, paths: list[str], diffs: Mapping[str, Diff]) -> None:
        self._paths = set(map(normal_path, paths))
        # A diff that an output brings for a file outside the list does not show that the file changed.
        self._diffs = {name: diff for path, diff in diffs.items() if (name := normal_path(path)) in self._paths}
        self._former = {normal_path(diff.renamed_from) for diff in self._diffs.values() if diff.renamed_from}

    def check(self, sentence: str) -> FileClaims | None:
        """None if only a model can tell."""
        if not self._paths or len(sentence) > _LONGEST_SENTENCE:
            return None
        if count := _COUNT(sentence):
            actual = len(self._paths)
            return FileClaims([_finding(sentence, int(count[1]) == actual, f"{actual} changed in all", "count")], True)
        if not (found := next(filter(None, (form(sentence) for form in _FORMS)), None)):
            return None
        said = found.groupdict()
        names = [name.strip("`'\"") for name in re.split(r", and |, or |, | and | or ", said["names"])]
        if not all(self._matching(name) or self._is_surely_a_file(name) for name in names):
            return None
        findings = [self._of_file(sentence, name, said) for name in names]
        if said.get("only") or said.get("just"):
            if said.get("more"):
                return None
            findings += self._others(sentence, names)
        if None in findings:
            return None
        return FileClaims(list(filter(None, findings)), not said.get("more"))

    def _of_file(self, sentence: str, name: str, said: Mapping[str, str | None]) -> Finding | None:
        matching = self._matching(name)
        if not matching:
            return _finding(sentence, bool(said.get("not")), f"{name} is not among the changed files", name)
        if said.get("not"):
            # With only a base name, it may mean another file of that name.
            is_exact = normal_path(name) in matching
            return _finding(sentence, False, f"{name} is among the changed files", name, name) if is_exact else None
        if verb := (said.get("verb") or "").lower():
            diffs = [self._diffs[path] for path in matching if path in self._diffs]
            if not any(diff.is_new if verb in ("adds", "creates") else diff.is_deleted for diff in diffs):
                return None
        return _finding(sentence, True, f"{matching[0]} is among the changed files", name, matching[0])

    def _others(self, sentence: str, names: list[str]) -> Iterator[Finding]:
        if others := sorted(self._paths.difference(*map(self._matching, names))):
            yield _finding(sentence, False, f"it also changes {listing(others, most=3)}", "only", others[0])

    def _matching(self, name: str) -> list[str]:
        if not re.search(r"[./\\]|file$", name):
            return []
        wanted = f"/{normal_path(name)}"
        return sorted(path for path in self._paths | self._former if f"/{path}".endswith(wanted))

    def _is_surely_a_file(self, name: str) -> bool:
        """`response.json` may be a call, and `Node.js` a library."""
        if not _FILE_SUFFIX(name) or _LIBRARY(name) or name.startswith("/"):
            return False
        return "/" in name or not any(name in diff.text for diff in self._diffs.values())


def _finding(sentence: str, holds: bool, reason: str, about: str, quote: str | None = None) -> Finding:
    return Finding(
        severity="pass" if holds else "fail",
        verdict="supported" if holds else "unsupported",
        subject=sentence,
        reason=reason,
        evidence=quote,
        step="list_changed_files",
        metadata={"checked": True, "settled": about},
    )
