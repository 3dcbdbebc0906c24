"""Reads the subjects from fixtures, and from what the tests of a run evaluated. Each reader raises FileProblem."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from attestd.files import FileProblem, read_bytes
from attestd.gate.json_input import parse_json
from attestd.gate.mutation import Basis, basis_of
from attestd.mutation.subjects import Candidate, Subject, candidate, distinct, snapshots_in, subject_of_run
from attestd.results.keeping import Redaction
from attestd.traces.sent import read_sent
from attestd.traffic.fixture import read_fixture
from attestd.wire.errors import Refusal
from attestd.wire.messages import Assertion
from attestd.wire.trace import Trace
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import raw


class Found(NamedTuple):
    subjects: list[Subject]
    basis: Basis | None
    bad_runs: int = 0


class _Recorded(Struct):
    """A line that ATTEST_CONTRACTS_DIR asks for."""

    assertion: Assertion
    test_id: str | None = None


class _Batch(Struct):
    trace: Raw
    assertions: list[Assertion]


class _Test(Struct):
    """A line that a test runner's integration writes."""

    test_id: str
    passed: bool
    batches: list[_Batch]


def read_contracts(folder: Path) -> list[Candidate]:
    if not folder.is_dir():
        raise FileProblem(f"{folder}: is not a folder")
    found = []
    for path in sorted(filter(Path.is_file, folder.glob("*.ndjson"))):
        for number, line in enumerate(read_bytes(path).splitlines(), 1):
            if line.strip():
                recorded = parse_json(line, _Recorded, f"{path}:{number}", "recorded assertion", ("assertion",))
                found.append(candidate(recorded.assertion, recorded.test_id))
    if not found:
        raise FileProblem(f"{folder}: holds no recorded assertions; run your tests with ATTEST_CONTRACTS_DIR set to it")
    return distinct(found)


def from_fixtures(paths: Sequence[Path], contracts: list[Candidate] | None) -> Found:
    """Every spec meets every fixture. Without `contracts`, the specs are the fixtures' own drafts."""
    subjects: dict[str, Subject] = {}
    drafts = []
    for path in paths:
        fixture = read_fixture(path)
        if fixture.name in subjects:
            raise FileProblem(f"{path}: another fixture is also named {fixture.name}")
        if fixture.world is not None and not snapshots_in(fixture.world):
            raise FileProblem(f"{path}: `world` is not a snapshot")
        with about(path):
            subject = subjects[fixture.name] = Subject(fixture.name, _trace(raw(fixture.trace)), [], is_fixture=True)
        subject.worlds = snapshots_in(fixture.world)
        for contract in fixture.contracts:
            drafts.append(draft := candidate(Assertion(contract.id, contract.type, raw(contract.spec))))
            draft.worlds = draft.worlds or subject.worlds * (contract.type == "effect")
    pool = contracts or distinct(drafts)
    for subject in subjects.values():
        subject.candidates = pool
    return Found(list(subjects.values()), basis_of_tests(contracts or ()))


def from_tests(lines: Iterable[bytes]) -> Found:
    """A spec meets only the run that its test evaluated it on."""
    subjects, every, bad_runs, redaction = [], [], 0, Redaction()
    for number, line in enumerate(lines, 1):
        test = parse_json(line, _Test, f"line {number}", "test's record", ("batches",))
        test.test_id = redaction.of_traces(batch.trace for batch in test.batches).name(test.test_id)
        by_trace: dict[bytes, list[Candidate]] = {}
        for batch in test.batches:
            found = [candidate(assertion, test.test_id) for assertion in batch.assertions]
            by_trace.setdefault(bytes(batch.trace), []).extend(found)
            every += found
        bad_runs += 0 if test.passed else len(by_trace)
        with about(test.test_id):
            for text, candidates in by_trace.items() if test.passed else ():
                subjects.append(subject_of_run(test.test_id, _trace(Raw(text)), candidates))
    return Found(named_apart(subjects), basis_of_tests(every), bad_runs)


def basis_of_tests(candidates: Iterable[Candidate]) -> Basis | None:
    return basis_of("tests", ((each.spec.test_id, each.spec.type, each.hash) for each in candidates))


def named_apart(subjects: list[Subject]) -> list[Subject]:
    """Namesakes become `NAME#2`, `NAME#3` and so on."""
    uses: Counter[str] = Counter()
    for subject in subjects:
        name = subject.name
        while subject.name in uses:
            uses[name] += 1
            subject.name = f"{name}#{uses[name]}"
        uses[subject.name] = 1
    return subjects


@contextmanager
def about(source: object) -> Iterator[None]:
    try:
        yield
    except (Refusal, ValueError, msgspec.DecodeError) as error:
        raise FileProblem(f"{source}: {error}") from None


def _trace(sent: Raw) -> Trace:
    validate_trace(trace := read_sent("mutate", sent))
    return trace
