"""Files that people write and read: YAML or JSON documents in, atomic files out."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from attestd.wire.display import clip, key_path
from attestd.wire.values import unique_members

_MOST_ALIASED_VALUES = 200_000


class FileProblem(Exception):
    """A file cannot be used. The message names the file and the cause."""


class Document:
    """A parsed YAML or JSON file that still knows the line of each key."""

    def __init__(self, path: Path, text: str, value: Any) -> None:
        self.path = path
        self.value = value
        self._text = text

    def problem(self, keys: Sequence[str | int], message: str) -> FileProblem:
        """An error about the member at `keys`, or the nearest thing around it that exists."""
        name = key_path(keys)
        return FileProblem(f"{self.path}:{self._line_of(keys)}: {name + ': ' if name else ''}{message}")

    def _line_of(self, keys: Iterable[str | int]) -> int:
        from ruamel.yaml import MappingNode, SequenceNode
        from ruamel.yaml.error import YAMLError

        try:
            node = _yaml().compose(self._text)
        except YAMLError:  # JSON that is not YAML
            return 1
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


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FileProblem(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise FileProblem(f"{path}: is not UTF-8 text; save it as UTF-8") from None


def read_document(path: Path) -> Document:
    """JSON if the name ends in .json, else YAML 1.2, where `off`, `no` and dates are plain strings."""
    from ruamel.yaml.error import YAMLError

    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            return Document(path, text, json.loads(text, object_pairs_hook=unique_members) if text.strip() else None)
        return Document(path, text, _load_yaml(text))
    except json.JSONDecodeError as error:
        raise FileProblem(f"{path}:{error.lineno}: invalid JSON: {error.msg}") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise FileProblem(f"{path}{f':{mark.line + 1}' if mark else ''}: invalid YAML: {cause}") from None
    except (ValueError, TypeError) as error:
        raise FileProblem(f"{path}: {error}") from None
    except RecursionError:
        raise FileProblem(f"{path}: is nested too deeply") from None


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


def _load_yaml(text: str) -> Any:
    parser = _yaml()
    try:
        root = parser.compose(text)
        _bound_aliases(root, len(text))
        return root and parser.constructor.construct_document(root)
    except (LookupError, AssertionError, OverflowError) as error:  # what the library leaves unchecked
        raise ValueError(f"invalid YAML: a tag, directive or escape cannot be read: {clip(str(error), 100)}") from None


def _bound_aliases(root: Any, characters: int) -> None:
    """Aliases and merge keys let a few lines of YAML stand for an endless value."""
    room, waiting = characters + _MOST_ALIASED_VALUES, [root] if root else []
    while waiting:
        if isinstance(members := waiting.pop().value, list):
            room -= len(members)
            if room < 0:
                raise ValueError(f"its aliases expand to more than {_MOST_ALIASED_VALUES} values")
            waiting += [node for member in members for node in (member if isinstance(member, tuple) else [member])]


def _yaml() -> Any:
    from ruamel.yaml import YAML

    parser = YAML(typ="safe", pure=True)
    parser.constructor.yaml_constructors = {
        **parser.constructor.yaml_constructors,
        "tag:yaml.org,2002:timestamp": type(parser.constructor).construct_yaml_str,
    }
    return parser
