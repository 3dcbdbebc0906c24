"""The chain's methods with their signatures, as each client's source writes them, and Vitest's matchers."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from attest._chain.base import Chain
from attest.expect import ExpectChain, WorldChecks
from attestd.checks.catalog import SPECS
from protocol.reference.checks import checks_of
from protocol.reference.source import ROOT, class_body, described, one_line, source_of, table

_PACKAGES = ROOT / "clients/ts/packages"
_COMMENT = r"(?:^ */\*\*(?P<text>(?:(?!\*/).)*)\*/\n)?"
# The formatter indents a class's members by two spaces, and whatever is inside them by more.
_TS_METHOD = re.compile(
    _COMMENT + r"^  (?:override )?(?!constructor)(?P<name>\w+)\((?P<parameters>.*?)\): (?P<result>[\w<>]+)(?: \{|;)$",
    re.MULTILINE | re.DOTALL,
)
_TS_CLASS = re.compile(r"^export class (\w+)[^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_TS_TYPE = re.compile(r"^(?:/\*\*[^\n]*\*/\n)?export (?:interface|type) \w+.*(?:\n[ }].*)*", re.MULTILINE)
_FOR_THE_RUNNER = "take", "negateAll"
_WIDTH = 110


class Method(NamedTuple):
    parameters: list[str]
    text: str
    body: str = ""


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), name)


def _split(parameters: str) -> list[str]:
    """At the commas outside brackets."""
    pieces, depth = [""], 0
    for token in re.findall(r"=>|.", one_line(parameters)):
        depth += (token in "([{<") - (token in ")]}>")
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces if piece.strip()]


def _python(owner: type) -> dict[str, Method]:
    lines = source_of(owner.__module__)[0].splitlines()
    methods = {}
    for node in class_body(owner):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and not node.decorator_list:
            text = described(ast.get_docstring(node), f"{owner.__name__}.{node.name}")
            header = " ".join(lines[node.lineno - 1 : node.body[0].lineno - 1])
            _, *parameters = _split(header[header.index("(") + 1 : header.rindex(") ->")])
            body = one_line(" ".join(lines[node.body[0].end_lineno : node.end_lineno]))
            methods[node.name] = Method(parameters, text, body)
    return methods


def _ts_methods(source: str) -> Iterator[tuple[str, Method]]:
    for found in _TS_METHOD.finditer(source):
        if found["name"] not in _FOR_THE_RUNNER:
            text = one_line(re.sub(r"(?m)^ *\*", "", found["text"] or ""))
            yield found["name"], Method(_split(found["parameters"]), text)


def _ts_sources() -> list[str]:
    paths = sorted((_PACKAGES / "core/src/chain").glob("*.ts"))
    return [path.read_text(encoding="utf-8") for path in paths if path.stem != "validators"]


@cache
def _typescript() -> dict[str, dict[str, Method]]:
    """By class. A class has the same name in both clients."""
    return {name: dict(_ts_methods(body)) for source in _ts_sources() for name, body in _TS_CLASS.findall(source)}


def _signature(language: str, name: str, method: Method) -> str:
    line = f".{name}({', '.join(method.parameters)})"
    if len(line) > _WIDTH:
        line = f".{name}(\n" + "".join(f"    {each},\n" for each in method.parameters) + ")"
    return f"```{language}\n{line}\n```"


def _check_of(name: str, methods: dict[str, Method]) -> str | None:
    """The check that a Python method adds, by itself or through a neighbour."""
    found = re.search(r'check="(\w+)"', body := methods[name].body) or re.search(r'_add\( ?"(\w+)"', body)
    if found:
        return found[1] if any(found[1] in checks_of(kind) for kind in SPECS) else None
    neighbour = re.search(r"return self\.(\w+)\(", body)
    return _check_of(neighbour[1], methods) if neighbour and neighbour[1] in methods else None


def _classes() -> list[type]:
    return [*(each for each in ExpectChain.__mro__ if issubclass(each, Chain)), WorldChecks]


def methods(*class_names: str) -> Iterator[str]:
    python = {
        name: method for each in _classes() if each.__name__ in class_names for name, method in _python(each).items()
    }
    typescript = {name: method for each in class_names for name, method in _typescript().get(each, {}).items()}
    for name, method in typescript.items():
        described(method.text, f"TypeScript's {name}")
    for name, method in python.items():
        yield f"### `{name}`"
        check = _check_of(name, python)
        yield method.text + (f"\n\nIt adds the check [`{check}`](checks.md#{check})." if check else "")
        yield _signature("python", name, method)
        twin = typescript.pop(_camel(name), None)
        yield _signature("ts", _camel(name), twin) if twin else "TypeScript does not have this method."
    for name, method in typescript.items():
        yield from (f"### `{name}`", method.text, _signature("ts", name, method), "Python does not have this method.")


def matchers() -> Iterator[str]:
    source = (_PACKAGES / "vitest/src/matchers.ts").read_text(encoding="utf-8")
    python = {_camel(name): name for each in _classes() for name in _python(each)}
    renamed = re.findall(r'^  (to\w+): "(\w+)",$', source, re.MULTILINE)
    rows = [[f"`{matcher}`", f"[`{name}`](#{python.get(name, name).lower()})"] for matcher, name in renamed]
    yield table(["Matcher", "Takes the arguments of"], rows)
    own: dict[str, list[Method]] = {}
    for name, method in _ts_methods(source.partition("export interface AttestMatchers")[2].partition("\n}")[0]):
        own.setdefault(name, []).append(method)
    for name, overloads in own.items():
        yield from (f"### `{name}`", described(overloads[0].text, f"the matcher {name}"))
        yield from (_signature("ts", name, each) for each in overloads)


def typescript_types() -> Iterator[str]:
    types = [found.replace("export ", "", 1) for source in _ts_sources() for found in _TS_TYPE.findall(source)]
    yield "```ts\n" + "\n".join(types) + "\n```"
