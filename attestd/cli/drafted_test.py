"""A first test for a new fixture, in Python or TypeScript. It checks the stored run with the drafted checks.

Tool names come from a model, so they appear only inside literals.
"""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from attestd.files import FileProblem
from attestd.traffic.fixture import Fixture, read_fixture

_INTRODUCTION = "Drafted from a recorded run. Keep the checks that say what the agent must do, and add your own."
_PYTHON = '''\
"""{introduction}"""

from pathlib import Path

{imports}from attest import expect, load_fixture

FIXTURE = Path(__file__).parent / {fixture!r}


{marker}def test_{name}(attest):
    # This checks the stored run. To check today's agent, run it in `with watch(replay=FIXTURE) as run:`.
    trace = load_fixture(FIXTURE).trace
    chain = expect(trace)
{checks}    attest.evaluate(chain)
'''
_XFAIL = '@pytest.mark.xfail(strict=True, reason="the recorded run shows a bug")\n'
_TYPESCRIPT = """\
// {introduction}
import {{ attestExpect, loadFixture }} from "@attest-ai/core";
import {{ evaluate }} from "@attest-ai/vitest";
import {{ it }} from "vitest";

const FIXTURE = new URL("./{fixture}", import.meta.url);

{it}({name}, async (context) => {{
  // This checks the stored run. To check today's agent, use `await watch(() => …, {{ replay: FIXTURE }})`.
  const chain = attestExpect(loadFixture(FIXTURE));
{checks}  await evaluate(chain, {{ context }});
}});
"""


def write_test(fixture_file: Path, language: str) -> Path:
    """Writes it beside the fixture's folder, unless it is there. Returns its path, or raises FileProblem."""
    folder = fixture_file.absolute().parent
    name, text = LANGUAGES[language](read_fixture(fixture_file), f"{folder.name}/{fixture_file.name}")
    path = folder.parent / name
    try:
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise FileProblem(f"{path}: cannot be written: {error.strerror}") from None
    return path


def _in_python(fixture: Fixture, relative_path: str) -> tuple[str, str]:
    name, shows_bug = fixture.name.replace("-", "_").replace(".", "_"), fixture.verification.expect_fail
    checks = ""
    for each in fixture.contracts:
        world = ' | {"world": load_fixture(FIXTURE).world}' if each.type == "effect" else ""
        checks += f"    chain.assertion({each.type!r}, {each.spec!r}{world})\n"
    return f"test_{name}.py", _PYTHON.format(
        introduction=_INTRODUCTION,
        imports="import pytest\n\n" if shows_bug else "",
        fixture=relative_path,
        marker=_XFAIL if shows_bug else "",
        name=name,
        checks=checks,
    )


def _in_typescript(fixture: Fixture, relative_path: str) -> tuple[str, str]:
    checks = ""
    for each in fixture.contracts:
        spec = json.dumps(each.spec)
        if each.type == "effect":
            spec = f"{{ ...{spec}, world: loadFixture(FIXTURE).world }}"
        checks += f"  chain.assertion({json.dumps(each.type)}, {spec});\n"
    return f"{fixture.name}.test.ts", _TYPESCRIPT.format(
        introduction=_INTRODUCTION,
        fixture=quote(relative_path),
        it="// The recorded run shows a bug.\nit.fails" if fixture.verification.expect_fail else "it",
        name=json.dumps(fixture.name),
        checks=checks,
    )


# Each gives the file's name and its text.
LANGUAGES = {"python": _in_python, "typescript": _in_typescript}
