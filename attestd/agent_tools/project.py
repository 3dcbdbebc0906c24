"""The folder that the tools may read, and the runs in its files."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from attestd.agent_tools.shared import ToolError
from attestd.files import FileProblem, read_bytes
from attestd.mutation.sources import about
from attestd.mutation.subjects import snapshots_in
from attestd.patterns import Regex
from attestd.results.keeping import Redaction
from attestd.traces.formats.catalog import FORMATS
from attestd.traces.formats.form import Run
from attestd.traces.formats.lines import only_reading
from attestd.traces.inputs import files_named, read_records
from attestd.traces.records import Record, value_of
from attestd.traces.runs import read_run
from attestd.traffic.fixture import Fixture, read_fixture
from attestd.wire.display import clip, listing
from attestd.wire.limits import MIB
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import encode

MAX_FILE_BYTES = 32 * MIB
MAX_PATTERN_BYTES = 4096


class Chain(Protocol):
    """What the tools need of a client's `expect` chain. The command hands one in, as the name of a module."""

    def read_statement(self, text: str) -> tuple[str, dict[str, Any], str]:
        """The type, the spec and the call in Python. Raises ValueError, which gives the position."""

    def statements(self) -> list[dict[str, str]]: ...


def _format(name: str) -> str:
    if name not in FORMATS:
        raise ValueError(f"must be one of {', '.join(FORMATS)}")
    return name


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Reading(Arguments):
    format: Annotated[str, AfterValidator(_format)] | None = Field(default=None, description="If it is not recognised")
    at: str = Field(default="", description="Where each record has its messages, such as request.messages")
    error_pattern: Annotated[str, AfterValidator(lambda text: Regex(text).source)] | None = Field(
        default=None, max_length=MAX_PATTERN_BYTES, description="Regex for the tool results that are failures"
    )


class Source(Reading):
    fixture_path: str | None = Field(default=None, description="A .attest.json fixture. Give this or trace_path.")
    trace_path: str | None = Field(
        default=None, description="A transcript, agent's log, tracing export, trace or fixture"
    )
    run: str | int | None = Field(
        default=None, description="Of several runs: its id, or its position as a number from 1"
    )

    @property
    def path(self) -> str:
        if (self.fixture_path is None) == (self.trace_path is None):
            raise ToolError("give exactly one of fixture_path and trace_path")
        return self.fixture_path or self.trace_path or ""


class Found(NamedTuple):
    run: Run
    record: Record

    @property
    def fixture(self) -> Fixture | None:
        return read_fixture(Path(self.record.file)) if self.record.format == "fixture" else None


class Project:
    """The root is the working directory, so that messages name files as the caller does."""

    def __init__(self, chain: str) -> None:
        self.root = Path.cwd().resolve()
        self.chain: Chain = resolve_name(chain)
        self.redaction = Redaction()

    def confining(self) -> AbstractContextManager[None]:
        """A log may name other files, such as its sub-agents'. They are held to the same rules."""
        return only_reading(self.file)

    def file(self, name: str | Path) -> Path:
        """Relative to the root. Raises FileProblem."""
        if not (path := self._inside(name)).is_file():
            raise FileProblem(f"{name}: {'is not a regular file' if path.exists() else 'no such file'}")
        if path.name == ".env" or path.name.startswith(".env."):
            raise FileProblem(f"{name}: holds secrets, which a message about its format could quote")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FileProblem(f"{name}: is over the limit of {MAX_FILE_BYTES // MIB} MiB")
        return path

    def _inside(self, name: str | Path) -> Path:
        if not (real := Path(os.path.realpath(name))).is_relative_to(self.root):
            raise FileProblem(f"{name}: is outside the root, {self.root}")
        given = Path(name).absolute()
        for part in (given, *given.parents):
            if self.root in part.parents and part.is_symlink() and part.readlink().is_absolute():
                raise FileProblem(f"{name}: goes through an absolute symbolic link")
        # A file that is named - must not be taken for stdin.
        return real if real == self.root / "-" else real.relative_to(self.root)

    def records(self, name: str, how: Reading) -> Iterator[Record]:
        """Of a file, or of the files in a folder."""
        path = self._inside(name)
        for file in files_named([str(path)]) if path.is_dir() else [name]:
            yield from read_records(str(self.file(file)), how.format, how.at)

    def runs(self, names: list[str], how: Reading) -> list[Found]:
        if found := [read(record, how) for name in names for record in self.records(name, how)]:
            self.learn_secrets(*found)
            return found
        raise ToolError(f"there is no run in {listing(names)}")

    def chosen(self, source: Source) -> Found:
        if source.fixture_path is not None:
            read_fixture(self.file(source.path))
        records = self.records(source.path, source)
        if isinstance(source.run, int):
            at_position = (record for position, record in enumerate(records, 1) if position == source.run)
            matches = [read(record, source) for record in islice(at_position, 1)]
        else:
            runs = (read(record, source) for record in records)
            wanted = (it for it in runs if source.run in (None, it.run.name, it.run.trace.trace_id))
            matches = [*islice(wanted, 2)]
        if len(matches) == 1:
            self.learn_secrets(*matches)
            return matches[0]
        which = "" if source.run is None else f" as {clip(repr(source.run), 100)}"
        raise ToolError(
            f"{source.path}: holds {'several runs' if matches else 'no run'}{which}. "
            "show_run lists the runs; choose one with `run`"
        )

    def learn_secrets(self, *runs: Found) -> None:
        """Some are known only by their place, such as a `password` argument, and a check may quote one bare."""
        self.redaction = self.redaction.of_values(msgspec.json.decode(encode(it.run.trace)) for it in runs)

    def world(self, name: str | None, found: Found) -> Any:
        """The snapshot in the named file, or else that of the run's fixture."""
        if name is None:
            return (fixture := found.fixture) and fixture.world
        with about(name):
            value = value_of(Record(name, 1, read_bytes(self.file(name)).removeprefix(b"\xef\xbb\xbf")))
        world = value.get("world") if isinstance(value, dict) and "fixture_version" in value else value
        if not snapshots_in(world):
            raise ToolError(f"{name}: is neither a world's snapshot nor a fixture that has one")
        return world


def read(record: Record, how: Reading) -> Found:
    with about(f"{record.file}:{record.line}"):
        run = read_run(record, how.error_pattern)
        validate_trace(run.trace)
    return Found(run, record)
