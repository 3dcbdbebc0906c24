"""Reads one call of the `expect` chain from text, for `attest mcp`. The text is parsed, and never executed.

The chain's own method makes the spec, so a new check is a statement as soon as it has a method.
"""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any, NoReturn

from attest._chain.base import Source
from attest._proto.types import Trace
from attest.expect import ExpectChain, WorldChecks, related
from attestd.wire.display import did_you_mean

_MAX_BYTES = 8 * 1024
_MAX_DEPTH = 8
_WORDS = {"true": True, "false": False, "null": None}
# These add no check, or one that only a test runner can evaluate.
_LEFT_OUT = ("world", "plugin", "matches_approved")


class _Unevaluated(ExpectChain):
    def _register(self) -> Source:
        """Only its spec is wanted, so no test answers for it."""
        return "", 0


def _methods(kind: type) -> dict[str, Callable[..., Any]]:
    found = inspect.getmembers(kind, inspect.isfunction)
    return {name: method for name, method in found if not name.startswith("_") and name not in _LEFT_OUT}


_OF_WORLD = _methods(WorldChecks)
_METHODS = _methods(ExpectChain) | _OF_WORLD


def statements() -> list[dict[str, str]]:
    return [
        {"call": f"{name}{_signature(method)}", "means": " ".join((inspect.getdoc(method) or "").split())}
        for name, method in _METHODS.items()
    ]


def _signature(method: Callable[..., Any]) -> str:
    _, *parameters = inspect.signature(method).parameters.values()
    # Of the types, only a list of choices tells more than the name does.
    kept = [it if "Literal" in str(it.annotation) else it.replace(annotation=it.empty) for it in parameters]
    return str(inspect.Signature(kept)).replace("typing.", "")


def read_statement(text: str) -> tuple[str, dict[str, Any], str]:
    """The type, the spec (without a world) and the call as Python. Raises ValueError, which gives the position."""
    if len(text.encode(errors="replace")) > _MAX_BYTES:
        raise ValueError("at 1:1: a statement can have at most 8 KiB")
    try:
        call = ast.parse(text.strip().removeprefix("."), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"at {error.lineno or 1}:{error.offset or 1}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise ValueError("at 1:1: it cannot be parsed") from None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        _refuse(call, 'expected one call, such as required_tools(["refund"])')
    name = call.func.id = _snake_case(call.func.id)
    if name in _LEFT_OUT:
        _refuse(call, f"{name} works only in a test")
    if name not in _METHODS:
        _refuse(call, f"there is no check {name[:100]!r}{did_you_mean(name, _METHODS)}")
    chain = _Unevaluated(Trace(trace_id="", output={}))
    _apply(getattr(chain.world(None) if name in _OF_WORLD else chain, name), call, 0)
    (assertion,) = chain.assertions
    if not isinstance(assertion.type, str) or not isinstance(assertion.spec, dict):
        _refuse(call, "assertion takes a type and a map")
    spec = {key: value for key, value in assertion.spec.items() if not (key == "world" and name in _OF_WORLD)}
    return assertion.type, spec, ast.unparse(_PythonWords().visit(call))


def _apply(function: Callable[..., Any], call: ast.Call, depth: int) -> Any:
    parameters = inspect.signature(function).parameters
    positional, named = [_value(node, depth) for node in call.args], {}
    for keyword in call.keywords:
        # Any other keyword of a world's check is a field of the user's records, and keeps its spelling.
        if keyword.arg and _snake_case(keyword.arg) in parameters:
            keyword.arg = _snake_case(keyword.arg)
        if keyword.arg is None or keyword.arg in named:
            _refuse(keyword, "give each argument once, by its name")
        if keyword.arg not in parameters and all(it.kind != it.VAR_KEYWORD for it in parameters.values()):
            _refuse(keyword, f"there is no argument {keyword.arg[:100]!r}{did_you_mean(keyword.arg, parameters)}")
        named[keyword.arg] = _value(keyword.value, depth)
    try:
        return function(*positional, **named)
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        _refuse(call, str(error))


def _value(node: ast.expr, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        _refuse(node, f"values can nest at most {_MAX_DEPTH} deep")
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys, values):
            names = [key.value if isinstance(key, ast.Constant) else None for key in keys]
            if not all(isinstance(name, str) for name in names) or len({*names}) < len(names):
                _refuse(node, "a map's keys must be strings, each given once")
            return {name: _value(member, depth + 1) for name, member in zip(names, values, strict=True)}
        case ast.Call(ast.Name("related")):
            return _apply(related, node, depth + 1)
    return _refuse(node, "expected a string, number, list, map, True, False, None or related(...)")


class _PythonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_WORDS[node.id]) if node.id in _WORDS else node


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _refuse(node: ast.expr | ast.keyword, message: str) -> NoReturn:
    raise ValueError(f"at {node.lineno}:{node.col_offset + 1}: {message}")
