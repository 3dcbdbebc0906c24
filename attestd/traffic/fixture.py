"""The fixture file, `NAME.attest.json`. Version 1 is upstream's. Version 2 adds the members that have defaults here."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from attestd.files import FileProblem, read_bytes, replacing, text_of
from attestd.wire.display import counted
from attestd.wire.limits import MIB
from attestd.wire.repeats import RepeatedKey, refuse_repeated_keys
from attestd.wire.values import is_too_deep, raw

VERSION = 2
SUFFIX = ".attest.json"
FOLDER = Path("tests/attest/fixtures")
MAX_EXCHANGES = 10_000
MAX_BODY_BYTES = 32 * MIB
MAX_FIXTURE_BYTES = 512 * MIB
# A shorter history is written out, since that is easier to read.
_LEAST_SHARED_ITEMS = 20
_MOST_SHARED_ITEMS = 50_000_000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2**53)]


class _Strict(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Source(_Strict):
    kind: Literal["command", "in_process", "otlp_file"]
    replay_capable: bool
    command: list[str] | None = None
    exit_code: int | None = None
    world: Any = None


class Response(_Strict):
    status: Annotated[int, Meta(ge=200, le=599)]
    content_type: Annotated[str, Meta(pattern=r"\A[ -~]*\Z")]
    body: Any
    truncated: bool = False


class Recording(_Strict):
    """One exchange, redacted and templated."""

    index: int
    provider: str
    api: str
    method: str
    path: str
    stream: bool
    # For people and upstream's tools. Matching does not read it.
    key: Any
    request: Any
    response: Response
    # Counted from the start of the first call.
    started_ms: Count | Amount | None = None
    ended_ms: Count | Amount | None = None
    cost_usd: Amount | None = None
    # Only in the file. {"messages": [3, 40]} says that the request's list begins with the first 40 of exchange 3's.
    continues: dict[str, tuple[Count, Count]] = {}


class Contract(_Strict):
    id: str
    kind: str
    description: str
    type: str
    spec: Any


class TraceCheck(_Strict):
    ok: bool
    errors: Any
    warnings: Any


class ContractResult(_Strict):
    contract: str
    status: str
    explanation: str


class Verification(_Strict):
    verified: bool
    expect_fail: bool
    trace_check: TraceCheck
    results: list[ContractResult] | None
    expected_failures: Any


class Fixture(_Strict):
    fixture_version: int
    name: str
    source: Source
    trace: dict[str, Any]
    world: Any
    exchanges: list[Recording]
    contracts: list[Contract]
    verification: Verification
    # What judges and embedding models answered, by a hash of the question.
    answers: dict[str, Any] = {}


class _Version(Struct):
    fixture_version: int


def fixture_path(folder: Path, name: str) -> Path:
    """Raises FileProblem for a name that a fixture cannot have."""
    if not _NAME.fullmatch(name):
        raise FileProblem(
            f"{name!r} cannot name a fixture: use a letter or digit, then up to 63 of those, '.', '_' or '-'"
        )
    return folder / f"{name}{SUFFIX}"


def read_fixture(path: Path) -> Fixture:
    """Raises FileProblem."""
    return decode_fixture(read_bytes(path, MAX_FIXTURE_BYTES), path)


def write_fixture(path: Path, fixture: Fixture) -> None:
    """The old file stays whole until the new one is. Raises FileProblem."""
    content = encode_fixture(fixture)
    with replacing(path) as file:
        file.write(content)


def decode_fixture(content: bytes, source: object) -> Fixture:
    """Raises FileProblem, which names `source` and the place of the damage."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content.isascii():
        text_of(content, source)
    try:
        version = msgspec.json.decode(content, type=_Version).fixture_version
        if not 1 <= version <= VERSION:
            raise FileProblem(f"{source}: fixture_version is {version}, and this attestd reads 1 to {VERSION}")
        refuse_repeated_keys(content)
        fixture = msgspec.json.decode(content, type=Fixture)
        if any(is_too_deep(each.request) or is_too_deep(each.response.body) for each in fixture.exchanges):
            raise RecursionError
        _expand(fixture.exchanges)
    except RecursionError:
        raise FileProblem(f"{source}: is nested too deeply") from None
    except (msgspec.ValidationError, RepeatedKey) as error:
        raise FileProblem(f"{source}: is not a sound fixture: {error}") from None
    except msgspec.DecodeError as error:
        cause, _, byte = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        line = content.count(b"\n", 0, int(byte[:-1]) if byte else None) + 1
        raise FileProblem(f"{source}:{line}: invalid JSON: {cause}") from None
    return fixture


def _expand(recordings: list[Recording]) -> None:
    if len(recordings) > MAX_EXCHANGES:
        raise msgspec.ValidationError(f"it has over {MAX_EXCHANGES} exchanges")
    room = _MOST_SHARED_ITEMS
    for position, recording in enumerate(recordings):
        for name, (earlier, count) in recording.continues.items():
            start = _lists(recordings[earlier]).get(name, []) if earlier < position else []
            if len(start) < count or name not in _lists(recording) or (room := room - count) < 0:
                raise msgspec.ValidationError(
                    f"exchange {earlier} cannot supply {counted(count, 'item')} "
                    f"- at `$.exchanges[{position}].continues`"
                )
            recording.request[name] = start[:count] + recording.request[name]
        recording.continues = {}


def encode_fixture(fixture: Fixture) -> bytes:
    """Keys are sorted, except in a response's body: an agent can tell the order of a call's arguments."""
    # A tree of the lists so far: each item leads to the first exchange that had it there, and to what followed it.
    starts: dict[str, dict[int, Any]] = {}
    recordings = []
    for position, recording in enumerate(fixture.exchanges):
        request, continues = recording.request, {}
        for name, items in _lists(recording).items():
            branches, earlier, count = starts.setdefault(name, {}), 0, 0
            for item in items:  # a repeated message is one object, in a new fixture and in a decoded one
                first, branches = branches.setdefault(id(item), (position, {}))
                if first != position:
                    earlier, count = first, count + 1
            if count >= _LEAST_SHARED_ITEMS:
                request, continues[name] = request | {name: items[count:]}, (earlier, count)
        response = replace(recording.response, body=raw(recording.response.body))
        recordings.append(replace(recording, request=request, response=response, continues=continues))
    content = msgspec.json.format(sorted_json(replace(fixture, exchanges=recordings)), indent=2) + b"\n"
    if len(content) > MAX_FIXTURE_BYTES:
        raise FileProblem(f"fixture {fixture.name} would be over the limit of {MAX_FIXTURE_BYTES // MIB} MiB")
    return content


def _lists(recording: Recording) -> dict[str, list[Any]]:
    members = recording.request if isinstance(recording.request, dict) else {}
    return {name: member for name, member in members.items() if isinstance(member, list)}


sorted_json = msgspec.json.Encoder(order="sorted").encode
