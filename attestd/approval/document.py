"""An approved file: a test's `assertions`, or those of each of some `groups`.

People edit these files, so approving replaces only the lines of the entry that it drafts. It leaves even that entry
alone if the runs still match it.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from attestd.approval.drafting import CannotApprove, Choice, Draft, draft_writes, flaw_of, rows_of
from attestd.approval.groups import WRITES_ID
from attestd.approval.writing import Comment, Commented, inline, lines_of
from attestd.checks.writes import Basis
from attestd.documents import Document, parse_document
from attestd.files import FileProblem
from attestd.suite_files import VERSION, SuiteMistake, check_version, read_assertions
from attestd.wire.display import did_you_mean
from attestd.wire.messages import Assertion
from attestd.wire.trace import Trace

# None stands for a file's own `assertions`.
Group = str | None
Entry = dict[str, Any]

_KEYS = ("version", "name", "description", "error_pattern", "assertions", "groups")
_HEADER = [
    "# What a good run wrote. A run passes if its successful writes are these calls.",
    "# Their order is free, except that `after: [1]` puts a call after the first of the list.",
    '# "{{any}}" stands for any value, and "{{new}}" for an id that an earlier write returned.',
]
_BASES: Mapping[Basis, str] = {
    "user": "as you said",
    "annotation": "by its MCP annotations",
    "name": "by its name",
    "delegation": "hands over to another agent",
    "unknown": "not known; move it to reads if it changes nothing",
    "command": "counts as a write unless its command only reads",
    "free text": "may come and go while it takes only free text",
}


class ApprovedFile:
    def __init__(self, path: Path, text: str | None) -> None:
        """With no text, the file is not there yet. Raises FileProblem, with the line."""
        self.path, self.text = path, text
        self.assertions: dict[Group, list[Assertion]] = {}
        self.error_pattern: str | None = None
        self._entries: dict[Group, list[Entry]] = {}
        # The name and description of the file, and of each group.
        self._notes: dict[Group, dict[str, Any]] = {}
        try:
            self._document = None if text is None else parse_document(text, path)
        except FileProblem as problem:
            hint = '; put quotes around a mark, as in "{{any}}"' * ("unhashable" in str(problem))
            raise FileProblem(f"{problem}{hint}") from None
        if self._document is not None:
            try:
                self._read(self._document.value)
            except SuiteMistake as mistake:
                raise self._document.problem(mistake.keys, mistake.message) from None

    def _read(self, value: Any) -> None:
        if not isinstance(value, dict) or "version" not in value:
            raise SuiteMistake([], f"is not an approved file, which starts with `version: {VERSION}`")
        check_version(value["version"])
        if (unknown := next((str(key) for key in value if key not in _KEYS), None)) is not None:
            raise SuiteMistake([unknown], f"unknown key{did_you_mean(unknown, _KEYS)}")
        groups = value.get("groups", {None: value})
        if not isinstance(groups, dict) or ("groups" in value and ("assertions" in value or None in groups)):
            raise SuiteMistake(["groups"], "must map each group's name to its `assertions`, with none beside it")
        self.error_pattern = read_assertions({"error_pattern": value.get("error_pattern")})[1]
        self._notes[None] = _notes_in(value)
        for name, suite in groups.items():
            group, keys = (None, []) if name is None else (str(name), ["groups", str(name)])
            try:
                self.assertions[group], pattern = read_assertions(suite, "approved-")
                if not self.assertions[group]:
                    raise SuiteMistake(["assertions"], "has none")
                if pattern != self.error_pattern and pattern is not None:
                    raise SuiteMistake(["error_pattern"], "belongs at the top of the file")
            except SuiteMistake as mistake:
                raise SuiteMistake([*keys, *mistake.keys], mistake.message) from None
            self._entries[group], self._notes[group] = suite["assertions"], _notes_in(suite)

    def problem(self, group: Group, position: int, message: str) -> FileProblem:
        """An error about one entry's spec, with its line."""
        assert self._document is not None
        return self._document.problem([*(["groups", group] if group else []), "assertions", position, "spec"], message)

    def entries(self, group: Group) -> list[Entry]:
        """As they are written: each has a `type`, a `spec` and perhaps an `id`."""
        return self._entries.get(group, [])

    def choice(self, group: Group) -> Choice:
        """The tools that the file lists, which the user may have corrected."""
        spec = self._writes_spec(group) or {}
        lists = map(spec.get, Choice._fields)
        return Choice(*([*map(str, names)] if isinstance(names, list) else [] for names in lists))

    def _writes_spec(self, group: Group) -> dict[str, Any] | None:
        return next((entry["spec"] for entry in self.entries(group) if entry.get("id") == WRITES_ID), None)

    def approving(
        self,
        runs: Mapping[Group, Sequence[Trace]],
        choice: Choice | None = None,
        secrets: Iterable[str] = (),
        error_pattern: str | None = None,
    ) -> tuple["ApprovedFile", list[Group]]:
        """The file once each group's good runs are approved, and the groups that changed. Raises CannotApprove."""
        entries: dict[Group, list[Entry]] = {}
        secrets = list(secrets)
        for group, traces in runs.items():
            chosen, old = choice or self.choice(group), self._writes_spec(group)
            same_tools = old is not None and {*chosen.writes} == {*self.choice(group).writes}
            if not (old and same_tools and all(not flaw_of(it, chosen) and _miss(old, it) is None for it in traces)):
                entries[group] = [_entry(draft_writes(traces, chosen, secrets))]
        changed = self.with_entries(entries, error_pattern) if entries else self
        for group in entries:
            for trace in runs[group]:
                if (miss := _miss(changed._writes_spec(group) or {}, trace)) is not None:
                    raise CannotApprove(f"the run does not match the spec that was drafted from it: {miss}")
        return changed, list(entries)

    def with_entries(
        self, entries: Mapping[Group, Sequence[Entry]], error_pattern: str | None = None
    ) -> "ApprovedFile":
        """Each entry takes the place of its group's entry with the same `id`, or else is added."""
        if self._entries and (None in entries) != (None in self._entries):
            kinds = ["one test's assertions", "groups of recorded runs"]
            raise FileProblem(f"{self.path}: holds {kinds[None in entries]}, not {kinds[None not in entries]}")
        wanted = deepcopy(self._entries)
        for group, drafted in entries.items():
            by_id = {entry.get("id", position): entry for position, entry in enumerate(wanted.get(group, ()))}
            wanted[group] = [*(by_id | {entry["id"]: entry for entry in drafted}).values()]
        error_pattern = error_pattern or self.error_pattern
        if self._document is not None and self.text and error_pattern == self.error_pattern:
            # Lines can be replaced only in block style. Any other layout is written afresh.
            with suppress(FileProblem, LookupError):
                edited = ApprovedFile(self.path, self._spliced(self.text, self._document, entries))
                if edited._entries == _without_comments(wanted):
                    return edited
        top = {"version": VERSION, **self._notes.get(None, {})}
        top |= {"error_pattern": error_pattern} if error_pattern else {}
        suites = {group: {**self._notes.get(group, {}), "assertions": listed} for group, listed in wanted.items()}
        lines = [*_HEADER, *lines_of(top | suites.get(None, {"groups": suites}))]
        if self.path.suffix.lower() == ".json":
            raise FileProblem(f"{self.path}: an approved file is YAML; name it .yaml")
        return ApprovedFile(self.path, "\n".join(lines) + "\n")

    def _spliced(self, text: str, document: Document, entries: Mapping[Group, Sequence[Entry]]) -> str:
        text += "" if text.endswith("\n") else "\n"
        top = _members(document.root())
        groups = {None: document.root()} if None in entries else _members(top["groups"])
        edits: list[tuple[int, int, Any, int]] = []  # the lines' start and end, their new value and its indent
        for group, drafted in entries.items():
            if group not in groups:
                end = _end(text, top["groups"])
                edits.append((end, end, {group: {"assertions": list(drafted)}}, top["groups"].start_mark.column))
                continue
            listed = _members(groups[group])["assertions"]
            nodes = {entry.get("id"): node for entry, node in zip(self._entries[group], listed.value, strict=True)}
            for entry in drafted:
                end = _end(text, node := nodes.get(entry["id"], listed))
                start = end if node is listed else text.rfind("\n", 0, node.start_mark.index) + 1
                edits.append((start, end, [entry], max(listed.value[0].start_mark.column - 2, 0)))
        parts, done = [], 0
        for start, end, value, indent in sorted(edits, key=lambda edit: (edit[0], -edit[3])):
            parts += [text[done:start], *(f"{line}\n" for line in lines_of(value, indent))]
            done = end
        return "".join([*parts, text[done:]])


def _notes_in(suite: dict[str, Any]) -> dict[str, Any]:
    return {key: suite[key] for key in ("name", "description") if key in suite}


def _members(node: Any) -> dict[Any, Any]:
    return {key.value: member for key, member in node.value}


def _end(text: str, node: Any) -> int:
    """Where the line after the node starts. A block's own end lies past the comments that follow it."""
    while isinstance(node.value, list) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node.value[-1], tuple) else node.value[-1]
    return text.index("\n", node.end_mark.index - 1) + 1


def _entry(draft: Draft) -> Entry:
    spec: dict[str, Any] = {}
    for key, value in draft.spec.items():
        if key == "calls":
            unlisted = sorted(draft.bases.keys() - {*draft.spec["writes"], *draft.spec["reads"]})
            if not value:
                spec[Comment("It wrote nothing, so a wrong answer would pass. Add a `states` check for that.")] = None
            spec |= {Comment(f"{inline(tool)} {_BASES[draft.bases[tool]]}."): None for tool in unlisted}
        spec[key] = Commented({tool: _BASES[draft.bases[tool]] for tool in value}) if key in Choice._fields else value
    return {"id": WRITES_ID, "type": "trace", "spec": spec}


def _without_comments(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_comments(member) for key, member in value.items() if not isinstance(key, Comment)}
    return [*map(_without_comments, value)] if isinstance(value, list) else value


def _miss(spec: dict[str, Any], trace: Trace) -> str | None:
    [row] = rows_of([spec], trace)
    return None if row.status == "pass" else row.explanation
