"""Rules for all tasks, drafted from good runs.

The candidates come from the shape of the writes, never from their values or from what failed: conditions that are
fitted to labels do not carry over to other runs. Each candidate is then run as the check that it is, and stays only if
it holds on every good run.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from attestd.approval.drafting import Choice, rows_of
from attestd.approval.writing import lines_of
from attestd.checks.argument_kinds import is_always_new, is_id, last_word
from attestd.checks.timeline import Timeline
from attestd.checks.writes import Effects
from attestd.wire.trace import Trace
from attestd.wire.values import identity

# Wide on purpose: the rule is that the agent waited for an answer. People agree in many words, or by making a choice.
AGREES = (
    r"(?i)\b(yes|yeah|yep|sure|ok|okay|confirm\w*|agree\w*|approve\w*|correct|proceed|go ahead|go with|do it"
    r"|please do|sounds good|that works|let.s|perfect|fine|alright"
    r"|(i.ll|to|please) (use|take)|i (choose|pick|prefer))\b"
)
# An agent writes to one of these many times in a good run.
_REVISITED = ("path", "filename", "email")
_MOST_CANDIDATES = 2000


class Suggestion(Struct):
    id: str
    spec: dict[str, Any]
    says: str
    # The complete good runs in which the tool was called, and its successful calls in them.
    runs: int
    calls: int


class _Tool:
    """What the good runs show of one tool that writes."""

    def __init__(self) -> None:
        self.runs = self.calls = 0
        # The path of each id, and how many calls have it.
        self.ids: Counter[str] = Counter()
        # For each such path and each call, the tools that had been asked about that id.
        self.lookups: dict[str, list[set[str]]] = {}


def suggest(good: Sequence[Trace], choice: Choice | None = None, min_support: int = 2) -> list[Suggestion]:
    """The traces have passed `validate_trace`. An incomplete one supports no rule, but can rule one out.

    A rule needs its tool to be called in `min_support` runs, or in all if there are fewer.
    """
    choice = choice or Choice()
    runs = [Timeline.of(trace).as_named([*choice.writes, *choice.reads]) for trace in good]
    complete = [run for run in runs if run.gap is None]
    tools: dict[str, _Tool] = {}
    for run in complete:
        _study(run, Effects(run, *choice), tools)
    supported = {name: tools[name] for name in sorted(tools) if tools[name].runs >= min(min_support, len(complete))}
    by_tool = {name: list(_candidates(name, tool))[:_MOST_CANDIDATES] for name, tool in supported.items()}
    for trace, run in zip(good, runs, strict=True):
        # A rule about a tool holds wherever the tool is not called.
        for name in run.calls_by_tool.keys() & by_tool.keys():
            rows = rows_of([rule.spec for rule in by_tool[name]], trace)
            allowed = ("pass",) if run.gap is None else ("pass", "not_evaluated")
            by_tool[name] = [rule for rule, row in zip(by_tool[name], rows, strict=True) if row.status in allowed]
    return [rule for rules in by_tool.values() for rule in _without_repeats(rules)]


def suite_text(suggestions: Sequence[Suggestion], good_runs: int, error_pattern: str | None = None) -> str:
    """A suite for `attestd check --suite`."""
    entries = [
        {
            "id": rule.id,
            "description": f"{rule.says} Support: {rule.runs} of {good_runs} good runs call it ({rule.calls}×).",
            "type": "trace",
            "spec": rule.spec,
        }
        for rule in suggestions
    ]
    suite = ({"error_pattern": error_pattern} if error_pattern else {}) | {"assertions": entries}
    header = "# Each rule held on every good run. Keep those that are your policy: the others may be chance."
    return "\n".join([header, *lines_of(suite)]) + "\n"


def _study(run: Timeline, effects: Effects, tools: dict[str, _Tool]) -> None:
    asked: dict[Any, set[str]] = {}
    called: set[str] = set()
    for index in run.calls:
        name, ids = run.names[index], list(_ids(run.payload(index, "args")))
        if effects.failed(index):
            continue
        if not effects.of(index).writes:
            for path, value in ids:
                asked.setdefault((path, identity(value)), set()).add(name)
        elif effects.of(index).basis != "command":  # a rule would hold for its reading calls too
            tool = tools.setdefault(name, _Tool())
            tool.calls, tool.runs = tool.calls + 1, tool.runs + (name not in called)
            called.add(name)
            tool.ids.update(dict.fromkeys([path for path, _ in ids], 1))
            for path, value in ids:
                tool.lookups.setdefault(path, []).append(set(asked.get((path, identity(value)), ())))


def _ids(value: Any, path: str = "", name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, member in value.items():
            if key.replace("-", "_").isidentifier():  # others cannot be written as a path, or are data
                yield from _ids(member, f"{path}.{key}".lstrip("."), key)
    elif isinstance(value, list):
        for item in value:
            yield from _ids(item, f"{path}[*]", name)
    elif is_id(name, value) and not is_always_new(name, value):
        yield path, value


def _candidates(name: str, tool: _Tool) -> Iterator[Suggestion]:
    def rule(kind: str, says: str, **spec: Any) -> Suggestion:
        words = "".join(it if it.isprintable() else "_" for it in kind)
        return Suggestion(words[:100], spec, says, tool.runs, tool.calls)

    always = [path for path, calls in tool.ids.items() if calls == tool.calls]
    subjects = [path for path in always if "[" not in path]
    looked_up = [path for path in subjects if all(tool.lookups[path])]
    for path in looked_up:
        # Every tool that a good run asked, unless one alone served them all.
        sources = sorted(set.intersection(*tool.lookups[path]) or set.union(*tool.lookups[path]))
        says = f"{name} acts only on a {path} that it has looked up."
        spec = {"tool": name, "source": sources, "on": path}
        yield rule(f"{name}-looks-up-{path}", says, check="precondition", **spec, require=[])
    for path in always:
        says = f"{name} takes its ids from the user or a tool."
        yield rule(f"{name}-ids-grounded", says, check="grounded", tools=[name], args=[path])
    says = f"{name} comes after the user has agreed."
    yield rule(f"{name}-confirmed", says, check="confirmed", tools=[name], pattern=AGREES)
    # The record that the tool acts on. A user or a card may well come up twice, if the call names another record too.
    named = [path for path in subjects if path.lower().removesuffix("id").rstrip("_") in name.lower()]
    for path in (named or (subjects if len(subjects) == 1 else looked_up))[:1]:
        if last_word(path) not in _REVISITED:
            says = f"{name} is called at most once for each {path}."
            yield rule(f"{name}-once-per-{path}", says, check="tool_cardinality", tool=name, per=path, max=1)


def _without_repeats(rules: list[Suggestion]) -> list[Suggestion]:
    """The ids of one tool are tried one by one, and become one rule."""
    by_id: dict[str, Suggestion] = {}
    for rule in rules:
        if (first := by_id.setdefault(rule.id, rule)) is not rule and first.spec["check"] == "grounded":
            first.spec["args"] += rule.spec["args"]
    return list(by_id.values())
