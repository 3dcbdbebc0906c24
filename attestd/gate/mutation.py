"""The file that `attestd mutate` writes, and whether it belongs to the reports at the gate.

A score names what it was measured on, in a way that the gate can work out again from a report: the report's own bytes,
each test with its specs, or each record with its specs.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from attestd.files import FileProblem, read_bytes
from attestd.gate.json_input import parse_json
from attestd.gate.report import read_report
from attestd.identity import identity_of
from attestd.wire.report import Report
from attestd.wire.values import encode

Kind = Literal["report", "tests", "records"]
# Only these kill mutants.
FREE_TYPES = frozenset({"schema", "constraint", "trace", "trace_tree", "effect", "content"})
_OTHERWISE: dict[Kind, str] = {
    "report": "was written with another report; run the tests again, and gate the two files of that run",
    "tests": "was measured on other tests or assertions than the report has; measure it again on the same ones",
    "records": "was measured on other records or assertions than the report has; give `mutate` what `check` was given",
}


class Basis(Struct, frozen=True):
    kind: Kind
    sha256: str


class Scored(Struct):
    score: Annotated[float, Meta(ge=0, le=1)] | None


class Mutation(Scored):
    """Upstream's files have only `score`."""

    scores: dict[str, Scored] = {}
    measured_on: Basis | None = None


def basis_of(kind: Kind, specs: Iterable[tuple[str | None, str | None, str | None]]) -> Basis | None:
    """From each spec's test id or record hash, its type and its hash. None if no spec has all three."""
    known = {
        (identity_of(owner), hashed)
        for owner, spec_type, hashed in specs
        if owner and hashed and spec_type in FREE_TYPES
    }
    return Basis(kind, sha256(encode(sorted(known))).hexdigest()) if known else None


def basis_of_file(report: Path) -> Basis:
    return Basis("report", sha256(read_bytes(report)).hexdigest())


def read_mutation(path: Path, reports: Sequence[Path], joined: Report) -> tuple[Mutation, list[str]]:
    """With notes for the reader. Raises FileProblem if the score belongs to none of the reports."""
    mutation = parse_json(read_bytes(path), Mutation, path, "mutation result")
    if (basis := mutation.measured_on) is None:
        return mutation, [f"{path} does not say what it was measured on, so it may belong to another report"]
    if basis.kind != "report" and basis == _basis_of_rows(basis.kind, joined):
        return mutation, []
    for report in reports:
        if basis == (
            basis_of_file(report) if basis.kind == "report" else _basis_of_rows(basis.kind, read_report(report))
        ):
            return mutation, [f"the mutation score covers only {report}"] * (len(reports) > 1)
    raise FileProblem(f"{path}: this mutation score {_OTHERWISE[basis.kind]}")


def _basis_of_rows(kind: Kind, report: Report) -> Basis | None:
    # Only a test's first row has its record's hash.
    records = {row.test_id: row.record_hash for row in report.results if row.record_hash}
    owners = [records.get(row.test_id) if kind == "records" else row.test_id for row in report.results]
    return basis_of(kind, ((owner, row.type, row.spec_hash) for owner, row in zip(owners, report.results, strict=True)))
