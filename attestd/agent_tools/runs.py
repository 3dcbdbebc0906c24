"""Tools that say what a file of runs holds."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import Field

from attestd.agent_tools.project import Arguments, Found, Project, Reading, Source, read
from attestd.agent_tools.replies import MAX_REPLY_BYTES, MAX_TEXT_BYTES
from attestd.agent_tools.shared import ToolError
from attestd.cli.trace_show import run_lines
from attestd.files import FileProblem
from attestd.traces.otlp.conversion import Conversion, convert
from attestd.traces.otlp.files import spans_in
from attestd.traces.records import OPENS_EXPORT, Record
from attestd.traces.runs import format_of
from attestd.traffic.fixture import encode_fixture, read_fixture
from attestd.wire.display import clip
from attestd.wire.trace import Trace
from attestd.wire.values import encode

_MOST_RUNS_LISTED = 200
# The rest is for JSON's escapes.
_PAGE_BYTES = MAX_REPLY_BYTES // 2


class File(Arguments):
    path: str


class Checked(File):
    run: str | int | None = Field(default=None, description="Of several runs: its id, or its position from 1")


class Show(Source):
    start: int = Field(default=0, ge=0, lt=2**31, description="The `next` of the reply before")
    full: bool = Field(default=False, description="Cut a text at 2,000 bytes a line, not at 300 in all")


def show_run(project: Project, given: Show) -> dict[str, Any]:
    """Show a recorded run as a conversation, with its calls and what the record lacks. Start here.

    For a file or folder of several runs, it lists them until `run` chooses one.
    """
    if given.run is None and len([*islice(project.records(given.path, given), 2)]) > 1:
        listed = islice(enumerate(project.records(given.path, given), 1), given.start, None)
        entries = (_entry(position, record, given) for position, record in listed)
        return {"source": given.path, **_page("runs", entries, given.start, _MOST_RUNS_LISTED)}
    run, record = project.chosen(given)
    # Before texts are cut, and while a secret can still be told by the name of its member.
    trace = msgspec.json.decode(
        encode(project.redaction.redactor.value(msgspec.json.decode(encode(run.trace)))), type=Trace
    )
    lines = run_lines(replace(run, trace=trace), f"{record.file}:{record.line}", format_of(record).title, given.full)
    shown = (clip(line, MAX_TEXT_BYTES) for line in islice(lines, given.start, None))
    return {"source": given.path, **_page("recorded_text", shown, given.start, _PAGE_BYTES)}


def _entry(position: int, record: Record, how: Reading) -> dict[str, Any]:
    try:
        run = read(record, how).run
    except FileProblem as problem:
        return {"position": position, "problem": clip(str(problem))}
    label = {} if run.good is None else {"label": "pass" if run.good else "fail"}
    return {"position": position, "id": clip(run.name), **({"group": clip(run.group)} if run.group else {}), **label}


def _page(name: str, items: Iterable[object], start: int, most: int) -> dict[str, Any]:
    page: list[Any] = []
    room = _PAGE_BYTES
    for item in items:
        if len(page) == most or (room := room - len(encode(item)) - 1) < 0:
            return {name: page, "next": start + len(page)}
        page.append(item)
    return {name: page}


def trace_check(project: Project, given: Checked) -> dict[str, Any]:
    """Check the integrity of an OpenTelemetry export or a fixture, and count what its spans lack."""
    records = project.records(given.path, Reading())
    if (first := next(records, None)) is None:
        raise ToolError(f"{given.path}: holds no run")
    if given.run is None and OPENS_EXPORT.match(first.text):
        return convert(spans_in(chain([first], records), None), None).findings()
    found = project.chosen(Source(trace_path=given.path, run=given.run))
    # Otherwise a record with calls missing would be `ok`, for want of spans to find fault with.
    if not (OPENS_EXPORT.match(found.record.text) or found.fixture):
        raise ToolError(f"{given.path}: is neither an OTLP/JSON export nor a fixture. show_run says what it lacks")
    return conversion_of(found).findings()


def conversion_of(found: Found) -> Conversion:
    if OPENS_EXPORT.match(found.record.text):
        return convert(spans_in([found.record], None), None)
    return Conversion(0, found.run.trace)


def fixture_info(project: Project, given: File) -> dict[str, Any]:
    """Describe a fixture: its source, steps, drafted checks and world, and whether it holds a secret."""
    fixture = read_fixture(project.file(given.path))
    trace = project.chosen(Source(trace_path=given.path)).run.trace
    hits = [*project.redaction.redactor.findings(msgspec.json.decode(encode_fixture(fixture)))]
    state = fixture.world.get("state") if isinstance(fixture.world, dict) else None
    world: dict[str, Any] = {"present": fixture.world is not None}
    if isinstance(state, dict):
        world["resources"] = [{"name": name, "records": len(records)} for name, records in state.items()]
    steps = Conversion(0, trace).step_counts()
    return {
        "path": given.path,
        "name": fixture.name,
        "source": fixture.source,
        "trace": {"trace_id": trace.trace_id, "agent_id": trace.agent_id, "steps": steps},
        "exchanges": len(fixture.exchanges),
        "contracts": fixture.contracts,
        "world": world,
        "verification": fixture.verification,
        "redaction": {"clean": not hits, "hits": [{"kind": kind, "path": place} for kind, place in hits]},
    }
