"""A suite: the assertions that every run is checked against."""

from contextlib import closing
from pathlib import Path

from msgspec import Struct

from attestd import core
from attestd.bulk.launcher import LAUNCHER
from attestd.documents import read_document
from attestd.files import FileProblem
from attestd.suite_files import SuiteMistake, as_suite, read_assertions
from attestd.wire.messages import Assertion
from attestd.worker.job import Job
from attestd.worker.process import Worker
from attestd.worker.steps import guard

# Twice what one spec may take to compile, in processor time.
_COMPILING_S = 30


class Suite(Struct):
    assertions: list[Assertion] = []
    # A transcript's tool result that matches this marks its call as failed.
    error_pattern: str | None = None
    # With --approved, each group's own. Those under "" are for the runs of every other group.
    approved: dict[str, list[Assertion]] | None = None


def read_suite(path: Path) -> Suite:
    """Raises FileProblem, with the line, for anything that would make a check meaningless."""
    document = read_document(path)
    try:
        suite = suite_from(as_suite(document.value))
        with closing(Worker(LAUNCHER)) as worker:
            problems = worker.run(Job(_problems, (suite.assertions,), _COMPILING_S, steps_share_time=False))
        for position, assertion in enumerate(suite.assertions):
            if problem := problems[assertion.assertion_id]:
                raise SuiteMistake(["assertions", position, "spec"], problem)
        if not (suite.assertions or suite.error_pattern):
            raise SuiteMistake(["assertions"], "the suite has none")
    except SuiteMistake as mistake:
        raise document.problem(mistake.keys[isinstance(document.value, list) :], mistake.message) from None
    return suite


def add_approved(suite: Suite, path: Path) -> None:
    """Gives the suite each group's approved specs. Raises FileProblem, as `read_suite` does."""
    from attestd.approval.of_groups import ApprovedGroups  # drafting is slow to import

    groups = ApprovedGroups(path)
    suite.approved, suite.error_pattern = groups.assertions(), suite.error_pattern or groups.error_pattern
    if not suite.approved:
        raise FileProblem(f"{path}: holds no approved runs; approve good ones with `attestd approve FILE --out {path}`")
    places = [(group, position, it) for group, its in suite.approved.items() for position, it in enumerate(its)]
    numbered = [Assertion(str(number), it.type, it.spec) for number, (_, _, it) in enumerate(places)]
    with closing(Worker(LAUNCHER)) as worker:
        problems = worker.run(Job(_problems, (numbered,), _COMPILING_S, steps_share_time=False))
    for number, (group, position, _) in enumerate(places):
        if problem := problems[str(number)]:
            raise groups.file_of(group).problem(group, position, problem)


def _problems(assertions: list[Assertion]) -> dict[str, str]:
    return {assertion.assertion_id: compiled.problem for assertion, compiled in core.compile(assertions, guard)}


def suite_from(value: object, id_prefix: str = "") -> Suite:
    return Suite(*read_assertions(value, id_prefix))
