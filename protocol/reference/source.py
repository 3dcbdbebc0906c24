"""Reads descriptions from source files, and writes tables.

A field's description is the string on the line after it. Editors show such a string, and Python drops it when it
compiles the module, so it costs the engine nothing.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Undescribed(Exception):
    pass


def described(text: str | None, what: str) -> str:
    if not text:
        raise Undescribed(f"{what} has no description")
    return inspect.cleandoc(text)


@cache
def source_of(module: str) -> tuple[str, ast.Module]:
    text = inspect.getsource(sys.modules[module])
    return text, ast.parse(text)


def class_body(owner: type) -> list[ast.stmt]:
    classes = (node for node in source_of(owner.__module__)[1].body if isinstance(node, ast.ClassDef))
    return next(node.body for node in classes if node.name == owner.__name__)


def _text_after(body: Sequence[ast.stmt], name: str) -> str | None:
    for pair in pairwise(body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(id=assigned)) | ast.Assign(targets=[ast.Name(id=assigned)]),
                ast.Expr(value=ast.Constant(value=str(text))),
            ) if assigned == name:
                return text
    return None


def owner_of(model: type, field: str) -> type:
    return next(each for each in model.__mro__ if field in inspect.get_annotations(each))


def field_text(model: type, field: str) -> str:
    owner = owner_of(model, field)
    return one_line(described(_text_after(class_body(owner), field), f"{owner.__name__}.{field}"))


def constant_text(package: str, value: object, what: str) -> str:
    """The description of whichever constant in the package's modules holds this value."""
    modules = [module for name, module in sys.modules.items() if name.startswith(f"{package}.")]
    places = [(module.__name__, name) for module in modules for name, held in vars(module).items() if held is value]
    texts = (_text_after(source_of(module)[1].body, name) for module, name in places)
    return described(next(filter(None, texts), None), what)


def one_line(text: str) -> str:
    return " ".join(text.split())


def plain(text: str) -> str:
    """A terminal's text as Markdown that shows the same characters."""
    pieces = re.split(r"(`[^`]*`)", one_line(text))
    return "".join(it if it.startswith("`") else re.sub(r"([<*\\])", r"\\\1", it) for it in pieces)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (heads, ["---"] * len(heads), *rows)]
    return "\n".join(f"| {line} |" for line in lines)
