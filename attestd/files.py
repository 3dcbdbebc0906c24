"""Files that people write and read: YAML or JSON documents in, atomic files out."""

import io
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from attestd.wire.display import clip, key_path
from attestd.wire.limits import MAX_LINE_BYTES, MIB
from attestd.wire.repair import repair
from attestd.wire.values import FLOATS, encode, unique_members

# Room for a suite of the most assertions. YAML is read some hundred times more slowly than JSON.
_MAX_YAML_BYTES = 2 * MIB
# The parser's time for each token grows with the number of brackets that are open.
_MOST_OPEN_BRACKETS = 50
_MOST_ALIASED_VALUES = 200_000
# A JSON file's lines are found by reading it again as YAML, which a larger one is not worth the wait for.
_MOST_JSON_TO_LOCATE = 100_000
# Where YAML needs a plain space. Text that was copied from a web page has these.
_NO_BREAK_SPACE = re.compile(r"(?:^ *+-?|:)\xa0", re.MULTILINE)
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


class FileProblem(Exception):
    """A file cannot be used. The message names the file and the cause."""


class RepeatedKey(ValueError):
    """The message names the key and its place."""


class Document:
    """A parsed YAML or JSON file that still knows the line of each key."""

    def __init__(self, path: Path, value: Any, root: Callable[[], Any], hint: str = "") -> None:
        """`root` gives the YAML node of `value`, or None. `hint` ends each problem."""
        self.path = path
        self.value = value
        self._root = root
        self._hint = hint

    def problem(self, keys: Sequence[str | int], message: str) -> FileProblem:
        """An error about the member at `keys`, or the nearest thing around it that exists."""
        name, line = key_path(keys), self._line_of(keys)
        return FileProblem(
            f"{self.path}{f':{line}' if line else ''}: {name + ': ' if name else ''}{message}{self._hint}"
        )

    def _line_of(self, keys: Iterable[str | int]) -> int | None:
        from ruamel.yaml import MappingNode, SequenceNode

        if (node := self._root()) is None:
            return None
        line = 0
        for key in keys:
            members = {}
            if isinstance(node, MappingNode):
                members = {name.value: (name, value) for name, value in node.value if isinstance(name.value, str)}
            elif isinstance(node, SequenceNode):
                members = {str(index): (item, item) for index, item in enumerate(node.value)}
            if str(key) not in members:
                break
            marker, node = members[str(key)]
            line = marker.start_mark.line
        return line + 1


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit and limit + 1)
    except OSError as error:
        raise FileProblem(f"{path}: cannot be read: {error.strerror}") from None
    if limit and len(data) > limit:
        raise FileProblem(f"{path}: is over the limit of {limit // MIB} MiB")
    return data


def read_text(path: Path, limit: int | None = None) -> str:
    return text_of(read_bytes(path, limit), path)


def text_of(data: bytes, source: object) -> str:
    """Without a byte order mark, and with LF for every kind of line end."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise FileProblem(f"{source}: is not UTF-8 text; save it as UTF-8") from None


def read_document(path: Path) -> Document:
    """JSON if the name ends in .json, else YAML 1.2, where `off`, `no` and dates are plain strings."""
    from ruamel.yaml.error import YAMLError

    is_json = path.suffix.lower() == ".json"
    text = read_text(path, MAX_LINE_BYTES if is_json else _MAX_YAML_BYTES)
    if is_json:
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


def load_json(text: str, source: object) -> Any:
    try:
        return json.loads(text, object_pairs_hook=unique_members)
    except json.JSONDecodeError as error:
        rest = text[error.pos : error.pos + 30].partition("\n")[0]
        found = repr(rest) if rest else "the end of the line" if error.pos < len(text) else "the end of the file"
        raise FileProblem(
            f"{source}:{error.lineno}: invalid JSON: {error.msg.removesuffix(' at')}: found {found}"
        ) from None
    except ValueError as error:
        raise FileProblem(f"{source}: {error}") from None
    except RecursionError:
        raise FileProblem(f"{source}: is nested too deeply") from None


def refuse_repeated_keys(text: bytes, is_read: Callable[[str], bool] = lambda _: True) -> None:
    """msgspec keeps the last of a repeated key, so a failure could give way to a pass. Raises RepeatedKey.

    `text` is a JSON object. Only the members for which `is_read` holds are looked into.
    """
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        kept = sum(
            1 + name.count(":") + (_colons_once_decoded(value) if is_read(name) else bytes(value).count(b":"))
            for name, value in members.items()
        )
        # A lost key shows as a lost colon, unless an escape makes up for it.
        if kept == text.count(b":") and not _ESCAPED_COLON.search(text):
            return
    pairs = json.loads(repair(text).decode(errors="replace"), object_pairs_hook=tuple, parse_int=str)
    _refuse_repeats(tuple((name, is_read(name) and value) for name, value in pairs), [])


def _colons_once_decoded(value: msgspec.Raw) -> int:
    """A list's items take turns, since all of a report's rows as dicts would fill several times the file's size."""
    items = msgspec.json.decode(value, type=list[msgspec.Raw]) if memoryview(value)[0] == ord("[") else [value]
    return sum([encode(FLOATS.decode(item)).count(b":") for item in items])


def _refuse_repeats(value: object, keys: list[str | int]) -> None:
    """An object is a tuple of its pairs."""
    if isinstance(value, tuple | list):
        try:
            members = unique_members(list(value)).items() if isinstance(value, tuple) else enumerate(value)
        except ValueError as error:
            raise RepeatedKey(f"{error} in {clip(key_path(keys), 100)}" if keys else error) from None
        for key, member in members:
            _refuse_repeats(member, [*keys, key])


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. Parent folders are created."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileProblem(f"{path}: cannot be written: {error.strerror}") from None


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
        "tag:yaml.org,2002:timestamp": type(parser.constructor).construct_yaml_str,
    }
    return parser
