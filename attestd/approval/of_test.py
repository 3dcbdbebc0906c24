"""What a test's `matches_approved()` stands for. The client finds, reads and writes the file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json

from attestd.approval.document import ApprovedFile
from attestd.approval.drafting import CannotApprove, Choice
from attestd.approval.of_world import CHANGES_ID, with_changes
from attestd.files import FileProblem, text_of
from attestd.wire.trace import Trace


class ApprovedSpec(Struct):
    type: str
    spec: dict[str, Any]


class Approved(Struct, omit_defaults=True):
    # With no file, a broken file or a run that cannot be approved, there is one, which fails and says why.
    specs: list[ApprovedSpec]
    # To write to the file, unless the run fails a check. Absent if the file is to stay as it is.
    text: str | None = None


def approved_for_test(
    file: str,
    text: str | None,
    command: str,
    approve: Sequence[Trace] = (),
    writes: Sequence[str] | None = None,
    secrets: Sequence[str] = (),
    world: Any = None,
    approve_worlds: Sequence[Any] = (),
) -> Approved:
    """`text` is the file's, or None if there is none. `command` is how the user approves a run.

    `approve` are the good runs to approve, which have passed `validate_trace`. `world` is the snapshot of the run
    that is to be checked, if it has one, and `approve_worlds` are those of the good runs.
    """
    try:
        old = new = ApprovedFile(Path(file), text and text_of(text.encode(errors="replace"), file))
        specs = [*_specs_of(old, world)]
        if approve:
            new, _ = old.approving({None: approve}, Choice.of_only(writes, approve) if writes else None, secrets)
            if any(approve_worlds):
                new = with_changes(new, [*zip(approve, approve_worlds, strict=True)], secrets)
            specs = [*_specs_of(new, world)]
    except FileProblem as problem:
        return unapproved(f"{problem}; correct the file, or delete it and approve a run with `{command}`")
    except CannotApprove as refusal:
        return unapproved(f"this run cannot be approved: {refusal}")
    if not new.entries(None):
        found = "is not there" if text is None else "has no `assertions` of its own"
        return unapproved(f"no run is approved: {file} {found}. If this run is good, approve it with `{command}`")
    if world and not any(entry.get("id") == CHANGES_ID for entry in new.entries(None)):
        return unapproved(f"the test has a world, but {file} has no `{CHANGES_ID}`; approve a run with `{command}`")
    return Approved(specs, None if new is old else new.text)


def _specs_of(file: ApprovedFile, world: Any) -> Iterator[ApprovedSpec]:
    """Raises FileProblem. On its way to the client NaN would become null, and change what a spec asks."""
    for position, assertion in enumerate(file.assertions.get(None, ())):
        try:
            spec = json.decode(assertion.spec)
            assertion.type.encode()
        except (DecodeError, UnicodeError):
            raise file.problem(None, position, "holds NaN, an infinite number or half a surrogate pair") from None
        yield ApprovedSpec(assertion.type, ({"world": world} if assertion.type == "effect" else {}) | spec)


def unapproved(problem: str) -> Approved:
    problem = problem.encode(errors="backslashreplace").decode()  # it may quote half a surrogate pair
    return Approved([ApprovedSpec("trace", {"check": "matches_approved", "problem": problem})])
