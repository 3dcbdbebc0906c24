"""Follows the `$ref`s of an OpenAPI description, within its file and to files near it. It never reads the network."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from attestd.documents import read_document
from attestd.files import FileProblem
from attestd.wire.display import clip

_LONGEST_CHAIN = 32


class Reference(NamedTuple):
    """Takes the place of a `$ref`'s text, which means nothing without the file that it is in."""

    text: str
    file: Path


class References:
    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        """`note` hears of each reference that is not followed. Raises FileProblem."""
        self._note = note
        self._folders = (path.resolve().parent, Path.cwd().resolve())
        self.root = _marked(read_document(path).value, path.resolve())
        self._files = {path.resolve(): self.root}

    def follow(self, value: Any) -> dict[str, Any]:
        """The object that `value` is or refers to, with the members beside its `$ref`. Empty for anything else."""
        beside: dict[str, Any] = {}
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(value, dict):
                return beside
            if not isinstance(reference := value.get("$ref"), Reference):
                return value | beside if beside else value
            beside = {key: member for key, member in value.items() if key != "$ref"} | beside
            value = self._target(reference)
        self._note("a $ref that leads only to more of them")
        return beside

    def _target(self, reference: Reference) -> Any:
        name, _, pointer = reference.text.partition("#")
        try:
            if ":" in name or name.startswith(("/", "\\")):
                raise FileProblem("only relative files are read, and never the network")
            file = (reference.file.parent / unquote(name)).resolve() if name else reference.file
            if file not in self._files:
                if not (any(map(file.is_relative_to, self._folders)) and file.is_file()):
                    raise FileProblem("no such file is in the description's folder or the current one")
                self._files[file] = _marked(read_document(file).value, file)
            value, (anchor, *keys) = self._files[file], unquote(pointer).split("/")
            if anchor:
                raise FileProblem("anchors are not followed")
            for key in keys:
                value = value[int(key) if isinstance(value, list) else key.replace("~1", "/").replace("~0", "~")]
        except FileProblem as problem:
            return self._note(f"$ref {clip(reference.text, 200)}: {problem}")
        except (LookupError, TypeError, ValueError, OSError):
            return self._note(f"$ref {clip(reference.text, 200)}: nothing is there")
        return value


def _marked(value: Any, file: Path) -> Any:
    """With strings for keys too, since YAML reads a status such as 200 as a number."""
    if isinstance(value, dict):
        return {
            str(key): Reference(member, file) if key == "$ref" and isinstance(member, str) else _marked(member, file)
            for key, member in value.items()
        }
    return [_marked(item, file) for item in value] if isinstance(value, list) else value
