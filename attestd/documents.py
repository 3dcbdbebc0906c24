"""YAML and JSON files that people write, with the line of each key kept for error messages."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from attestd.files import FileProblem, read_text
from attestd.wire.display import clip, key_path
from attestd.wire.limits import MAX_LINE_BYTES, MIB
from attestd.wire.repeats import unique_members

# Room for a suite of the most assertions. YAML is read some hundred times more slowly than JSON.
MAX_YAML_BYTES = 2 * MIB
# The parser's time for each token grows with the number of brackets that are open.
_MOST_OPEN_BRACKETS = 50
_MOST_ALIASED_VALUES = 200_000
# A JSON file's lines are found by reading it again as YAML, which a larger one is not worth the wait for.
_MOST_JSON_TO_LOCATE = 256 * 1024
_TIMESTAMP = "tag:yaml.org,2002:timestamp"
# Where YAML needs a plain space. Text that was copied from a web page has these.
_NO_BREAK_SPACE = re.compile(r"(?:^ *+-?|:)\xa0", re.MULTILINE)


class Document:
    """A parsed YAML or JSON file that still knows the line of each key."""

    def __init__(self, path: Path, value: Any, root: Callable[[], Any], hint: str = "") -> None:
        """`root` gives the YAML node of `value`, or None. `hint` ends each problem."""
        self.path = path
        self.value = value
        self.hint = hint
        self.root = cache(root)
        self._members = cache(_members_of)

    def problem(self, keys: Sequence[str | int], message: str) -> FileProblem:
        """An error about the member at `keys`, or the nearest thing around it that exists."""
        name, line = key_path(keys), self.line_of(keys)
        return FileProblem(
            f"{self.path}{f':{line}' if line else ''}: {name + ': ' if name else ''}{message}{self.hint}"
        )

    def line_of(self, keys: Iterable[str | int]) -> int | None:
        if (node := self.root()) is None:
            return None
        line = 0
        for key in keys:
            if str(key) not in (members := self._members(node)):
                break
            marker, node = members[str(key)]
            line = marker.start_mark.line
        return line + 1

    def unquoted_dates(self) -> Iterator[tuple[str, ...]]:
        """The keys that lead to them. They are strings in `value`, but other readers of YAML make dates of them."""
        waiting: list[tuple[tuple[str, ...], Any]] = [] if _is_json(self.path) else [((), self.root())]
        while waiting:
            keys, node = waiting.pop()
            for key, (marker, member) in self._members(node).items():
                if _TIMESTAMP in (marker.tag, member.tag):
                    yield *keys, key
                waiting.append(((*keys, key), member))


def _members_of(node: Any) -> dict[str, tuple[Any, Any]]:
    """For each key or index: the node that marks its place, and the node of its value."""
    from ruamel.yaml import MappingNode, SequenceNode

    if isinstance(node, MappingNode):
        return {name.value: (name, value) for name, value in node.value if isinstance(name.value, str)}
    return {str(index): (item, item) for index, item in enumerate(node.value)} if isinstance(node, SequenceNode) else {}


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_document(path: Path) -> Document:
    """JSON if the name ends in .json, else YAML 1.2, where `off`, `no` and dates are plain strings."""
    return parse_document(read_text(path, MAX_LINE_BYTES if _is_json(path) else MAX_YAML_BYTES), path)


def parse_document(text: str, path: Path) -> Document:
    from ruamel.yaml.error import YAMLError

    if _is_json(path):
        return Document(path, load_json(text, path) if text.strip() else None, lambda: _json_as_node(text))
    hint = ""
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        hint = f" (line {line} has a no-break space, which YAML does not take for a space)"
    try:
        value, root = _load_yaml(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise FileProblem(f"{path}{f':{mark.line + 1}' if mark else ''}: invalid YAML: {cause}{hint}") from None
    except (ValueError, TypeError) as error:
        raise FileProblem(f"{path}: {error}") from None
    except RecursionError:
        raise FileProblem(f"{path}: is nested too deeply") from None
    return Document(path, value, lambda: root, hint)


def load_json(text: str, source: object, line: int | None = None) -> Any:
    """`line` is the text's place in a file of JSON lines."""
    place = f"{source}:{line}" if line else source
    try:
        return json.loads(text, object_pairs_hook=unique_members)
    except json.JSONDecodeError as error:
        rest = text[error.pos : error.pos + 30].partition("\n")[0]
        found = repr(rest) if rest else "the end of the line" if error.pos < len(text) else "the end of the file"
        if line and not rest:
            found = "the end of the line; in JSON Lines, each line holds one whole value"
        raise FileProblem(
            f"{source}:{line or error.lineno}: invalid JSON: {error.msg.removesuffix(' at')}: found {found}"
        ) from None
    except ValueError as error:
        raise FileProblem(f"{place}: {error}") from None
    except RecursionError:
        raise FileProblem(f"{place}: is nested too deeply") from None


def _json_as_node(text: str) -> Any:
    from ruamel.yaml.error import YAMLError

    with suppress(YAMLError, ValueError):  # not all JSON is YAML
        return _yaml().compose(text) if len(text) <= _MOST_JSON_TO_LOCATE else None
    return None


def _load_yaml(text: str) -> tuple[Any, Any]:
    """The value and its node."""
    parser = _yaml()
    try:
        root = parser.compose(text)
        _bound_aliases(root, len(text))
        return root and parser.constructor.construct_document(root), root
    except (LookupError, AssertionError, OverflowError) as error:  # what the library leaves unchecked
        raise ValueError(f"invalid YAML: a tag, directive or escape cannot be read: {clip(str(error), 100)}") from None


def _bound_aliases(root: Any, characters: int) -> None:
    """Aliases and merge keys let a few lines of YAML stand for an endless value."""
    room, room_for_text, waiting = characters + _MOST_ALIASED_VALUES, MAX_LINE_BYTES, [root] if root else []
    while waiting:
        if isinstance(members := waiting.pop().value, list):
            room -= len(members)
            if room < 0:
                raise ValueError(f"its aliases expand to more than {_MOST_ALIASED_VALUES} values")
            waiting += [node for member in members for node in (member if isinstance(member, tuple) else [member])]
        elif (room_for_text := room_for_text - len(members)) < 0:
            raise ValueError(f"its aliases expand to more than {MAX_LINE_BYTES // MIB} MiB")


def _yaml() -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.scanner import Scanner

    class ShallowScanner(Scanner):
        """The library's own `max_depth` applies only after the scanner has looked a thousand brackets ahead."""

        def fetch_flow_collection_start(self, *arguments: Any, **named: Any) -> None:
            if self.flow_level >= _MOST_OPEN_BRACKETS:
                raise ValueError(f"line {self.reader.line + 1} has brackets nested over {_MOST_OPEN_BRACKETS} deep")
            super().fetch_flow_collection_start(*arguments, **named)

    parser = YAML(typ="safe", pure=True)
    parser.Scanner = ShallowScanner
    parser.constructor.yaml_constructors = {
        **parser.constructor.yaml_constructors,
        _TIMESTAMP: type(parser.constructor).construct_yaml_str,
        "tag:yaml.org,2002:str": _string,
    }
    return parser


def _string(constructor: Any, node: Any) -> str:
    """JSON escapes an emoji as two halves, which the library leaves apart."""
    text: str = constructor.construct_yaml_str(node)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
