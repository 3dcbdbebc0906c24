"""Writes the lists in `docs/reference/` from the code's docstrings and help texts.

A page has parts between `<!-- generated: NAME ARGUMENTS -->` and `<!-- end -->`. The function `NAME`, in the module of
the page's name, makes each one, and raises `Undescribed` for anything that lacks a description. The text around them is
edited in the page itself. Signatures and usage lines are not formatted by `inspect` or `argparse`, whose text depends
on the version of Python and the width of the terminal.
"""

import re
from pathlib import Path
from types import ModuleType

from protocol.reference import chain, checks, commands, formats, policy, settings, tools, world
from protocol.reference.source import ROOT

_PART = re.compile(r"^(<!-- generated: ([\w ]+) -->\n).*?^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)


def _filled(text: str, module: ModuleType) -> str:
    def written(part: re.Match[str]) -> str:
        name, *arguments = part[2].split()
        return part[1] + "\n" + "\n\n".join(getattr(module, name)(*arguments)) + "\n\n"

    return _PART.sub(written, text)


def pages() -> dict[Path, str]:
    modules = chain, checks, commands, formats, policy, settings, tools, world
    paths = {ROOT / "docs/reference" / f"{module.__name__.rpartition('.')[2]}.md": module for module in modules}
    return {path: _filled(path.read_text(encoding="utf-8"), module) for path, module in paths.items()}
