"""Tools that evaluate, draft and score checks. A statement is one call of the `expect` chain, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import Raw
from pydantic import Field

from attestd import core
from attestd.agent_tools.project import MAX_PATTERN_BYTES, Arguments, Project, Reading, Source, read
from attestd.agent_tools.runs import conversion_of
from attestd.agent_tools.shared import ToolError, as_json
from attestd.approval import suggesting
from attestd.approval.drafting import Choice
from attestd.bulk.checking import assertions_for
from attestd.bulk.suite import Suite, suite_from
from attestd.chain_code import python_line, typescript_line
from attestd.checks.timeline import Timeline
from attestd.core.evaluating import PAID_LAYERS
from attestd.documents import read_document
from attestd.mutation.scoring import Options, score
from attestd.mutation.sources import about, named_apart
from attestd.mutation.subjects import candidate, subject_of_run
from attestd.suite_files import as_suite
from attestd.traces.records import Record
from attestd.traffic.drafts import MAX_RELATIONAL, draft_and_verify, relational_drafts
from attestd.traffic.fixture import TraceCheck
from attestd.wire.limits import MAX_ASSERTION_ID_BYTES
from attestd.wire.messages import Assertion
from attestd.wire.rows import Row, Status
from attestd.wire.trace import Trace
from attestd.worker.steps import guard

_MAX_SPEC_BYTES = 64 * 1024
_SNAPSHOT = "FIXTURE.world"
_WORLD = f".world({_SNAPSHOT})"
_STATEMENTS = 'Calls of the expect chain with literal arguments, such as required_tools(["refund"]); see list_checks'
_NO_RULES = {"hint": "These runs show no rule. Give more runs, name the tools that `writes`, or try draft_contract."}
# The same in every row here, or of use only to a report.
_UNINFORMATIVE = ("cost", "duration_ms", "spec_hash", "threshold_source")


class InWorld(Source):
    world_path: str | None = Field(default=None, description="A snapshot or fixture, for checks of a world's records")


class Given(Arguments):
    assertion_id: str = Field(min_length=1, max_length=MAX_ASSERTION_ID_BYTES)
    type: str
    spec: dict[str, Any]


class Evaluate(InWorld):
    trace: dict[str, Any] | None = Field(default=None, description="In place of a path: a trace, or {messages: [...]}")
    assertions: list[Given] = Field(min_length=1, max_length=200)


class RunContract(InWorld):
    statements: list[str] = Field(min_length=1, max_length=50, description=_STATEMENTS)


class Draft(InWorld):
    expect_fail: bool | None = Field(default=None, description="The run shows a bug, so a draft has to fail on it")


class GoodRuns(Reading):
    paths: list[str] = Field(
        min_length=1, max_length=200, description="Files or folders. Runs labelled fail are skipped."
    )
    writes: list[str] | None = Field(
        default=None, description="All the tools that change something, if the guess is wrong"
    )


class Suggest(GoodRuns):
    min_support: int = Field(default=2, ge=1, description="How many runs must call a rule's tool")


class Mutate(GoodRuns):
    statements: list[str] = Field(default=[], max_length=50, description=_STATEMENTS)
    suite_path: str | None = Field(default=None, description="A suite, as for `attest check`")
    max_mutants: int = Field(default=500, ge=1, description="Above this, a sample is tried")
    seed: int = Field(default=0, ge=0, lt=2**64)


class _Check(NamedTuple):
    type: str
    spec: dict[str, Any]
    # The call as its author wrote it, if it came as a statement.
    python: str = ""

    def within_limits(self) -> "_Check":
        """Raises ValueError."""
        if self.type == "plugin":
            raise ValueError("a plugin runs in the test's own process, so it cannot be evaluated here")
        if len(as_json(self.spec)) > _MAX_SPEC_BYTES:
            raise ValueError("the spec is over 64 KiB; for a world's snapshot, use world_path")
        if any(len(pattern.encode(errors="replace")) > MAX_PATTERN_BYTES for pattern in _patterns(self.spec)):
            raise ValueError("a pattern is over 4 KiB")
        return self

    def assertion(self, name: object, world: Any) -> Assertion:
        spec = {"world": world} | self.spec if self.type == "effect" else self.spec
        return Assertion(str(name), self.type, Raw(as_json(spec)))

    def code(self) -> dict[str, Any]:
        """Each language's call starts with its dot."""
        spec = {key: value for key, value in self.spec.items() if not (key == "soft" and value is False)}
        python, typescript = (line(self.type, spec, "", _SNAPSHOT) for line in (python_line, typescript_line))
        prefix = _WORLD * python.startswith(_WORLD)
        python = f"{prefix}.{self.python}" if self.python and not self.python.startswith("assertion(") else python
        found = {"statement": python.removeprefix(prefix)[1:], "python": python, "typescript": typescript}
        return found | ({"chain_prefix": prefix} if prefix else {})


def _patterns(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        found = [value.get("pattern"), value.get("check") == "regex_match" and value.get("value")]
        yield from (each for each in found if isinstance(each, str))
        yield from by_pattern if isinstance(by_pattern := value.get("patternProperties"), dict) else ()
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _patterns(member)


def _rows(trace: Trace, assertions: Sequence[Assertion]) -> dict[str, Row]:
    rows = core.evaluate(trace, core.compile(assertions, guard), guard)
    for row in rows:
        if row.layer in PAID_LAYERS and row.status == "not_evaluated":
            row.reason, row.explanation = "provider_not_configured", "these tools call no model; run it in a test"
            row.failure_class = row.suggested_action = None
    return {row.assertion_id: row for row in rows}


def _shown(row: Row, *left_out: str) -> dict[str, Any]:
    return {key: value for key, value in msgspec.to_builtins(row).items() if key not in (*_UNINFORMATIVE, *left_out)}


def _status(row: Row) -> str:
    """As `hard_fail`, a broken spec would look like a check that has caught the bug."""
    return "error" if row.failure_class == "spec_error" else row.status


def _summed_up(results: list[dict[str, Any]]) -> dict[str, Any]:
    counts = Counter(result["status"] for result in results)
    summary = {"total": len(results)} | {status: counts[status] for status in (*get_args(Status), "error")}
    return {"summary": summary, "results": results}


def list_checks(project: Project, given: Arguments) -> dict[str, Any]:
    """List every check that a statement can make, with its arguments and meaning."""
    return {"checks": project.chain.statements()}


def evaluate(project: Project, given: Evaluate) -> dict[str, Any]:
    """Evaluate assertions, given as specs, on one run. Judge and embedding checks are not evaluated."""
    if given.trace is not None and (given.fixture_path, given.trace_path) != (None, None):
        raise ToolError("give exactly one of trace, fixture_path and trace_path")
    if given.trace is None:
        found = project.chosen(given)
    else:
        found = read(Record("trace", 1, as_json(given.trace), format=given.format or "", at=given.at), given)
        project.learn_secrets(found)
    world, assertions = project.world(given.world_path, found), {}
    for position, each in enumerate(given.assertions):
        with about(f"assertions[{position}]"):
            if (name := each.assertion_id) in assertions:
                raise ValueError(f"the id {name!r} is used twice")
            assertions[name] = _Check(each.type, each.spec).within_limits().assertion(name, world)
    rows = _rows(found.run.trace, [*assertions.values()])
    return _summed_up([_shown(rows[name]) for name in assertions])


def run_contract(project: Project, given: RunContract) -> dict[str, Any]:
    """Try checks on one recorded run, and get each as Python and TypeScript to paste into a test.

    A check that catches a bug is `hard_fail` on the bad run and `pass` on a good one. `error` is a broken statement.
    """
    found = project.chosen(given)
    world = project.world(given.world_path, found)
    results: list[dict[str, Any]] = [{"statement": text} for text in given.statements]
    checks = {}
    for position, text in enumerate(given.statements):
        try:
            checks[position] = _Check(*project.chain.read_statement(text)).within_limits()
        except ValueError as error:
            results[position] = {"statement": text[:500], "status": "error", "explanation": str(error)}
    rows = _rows(found.run.trace, [check.assertion(position, world) for position, check in checks.items()])
    for position, check in checks.items():
        row = rows[str(position)]
        outcome = {"status": "error"} if _status(row) == "error" else {"spec": check.spec, **check.code()}
        results[position] |= _shown(row, "assertion_id", "label") | outcome | results[position]
    return {"source": given.path, **_summed_up(results)}


def draft_contract(project: Project, given: Draft) -> dict[str, Any]:
    """Draft first checks from one run: its tools, their order, calls for each id, cost, and its world's relations."""
    found = project.chosen(given)
    trace, fixture, world = found.run.trace, found.fixture, project.world(given.world_path, found)
    expect_fail = bool(fixture and fixture.verification.expect_fail) if given.expect_fail is None else given.expect_fail
    issues = (conversion := conversion_of(found)).issues
    errors, warnings = ([it.message for it in issues if it.severity == kind] for kind in ("error", "warning"))
    findings = fixture.verification.trace_check if fixture else TraceCheck(conversion.ok, errors, warnings)
    findings.errors = findings.errors or []
    drafts, verification = draft_and_verify(trace, expect_fail, findings)
    worlds = world if isinstance(world, list) else [world] if world else []
    state = {name: records for each in worlds for name, records in each["state"].items()}
    relational = [*islice(relational_drafts(state), MAX_RELATIONAL + 1)]
    checks = [(draft, _Check(draft.type, draft.spec)) for draft in [*drafts, *relational[:MAX_RELATIONAL]]]
    rows = _rows(trace, [check.assertion(position, world) for position, (_, check) in enumerate(checks)])
    contracts = [
        msgspec.to_builtins(draft) | {"status": _status(row), "explanation": row.explanation} | check.code()
        for position, (draft, check) in enumerate(checks)
        for row in [rows[str(position)]]
    ]
    return {
        "source": given.path,
        "expect_fail": expect_fail,
        "verified": verification.verified,
        "trace_check": verification.trace_check,
        "contracts": contracts,
    } | ({"relational_capped": True} if len(relational) > MAX_RELATIONAL else {})


def suggest(project: Project, given: Suggest) -> dict[str, Any]:
    """Draft the rules that every good run follows. Keep those that are policy: the others may be chance."""
    traces = [found.run.trace for found in project.runs(given.paths, given) if found.run.good is not False]
    if not traces:
        raise ToolError("there is no good run: every run is labelled fail")
    rules = suggesting.suggest(traces, _choice(given, traces), given.min_support)
    return {
        "good_runs": len(traces),
        "incomplete_runs": sum(Timeline.of(trace).gap is not None for trace in traces),
        "rules": [msgspec.to_builtins(rule) | _Check("trace", rule.spec).code() for rule in rules],
    } | ({"suite": suggesting.suite_text(rules, len(traces), given.error_pattern)} if rules else _NO_RULES)


def _choice(given: GoodRuns, traces: list[Trace]) -> Choice | None:
    return Choice.of_only(given.writes, traces) if given.writes else None


def mutate(project: Project, given: Mutate) -> dict[str, Any]:
    """Plant faults in copies of good runs, and list those that the checks miss, each with a check that would catch it.

    The checks are `statements`, the suite and each record's own. A fixture with none of those is held to its drafts.
    """
    suite, checks = _suite(project, given.suite_path), []
    given.error_pattern = given.error_pattern or suite.error_pattern
    for position, text in enumerate(given.statements):
        with about(f"statements[{position}]"):
            checks.append(_Check(*project.chain.read_statement(text)).within_limits())
    stated = [check.assertion(f"statements[{position}]", None) for position, check in enumerate(checks)]
    for assertion, compiled in core.compile([*suite.assertions, *stated], guard):
        if compiled.problem:
            raise ToolError(f"{assertion.assertion_id}: {compiled.problem}")
    runs, subjects = project.runs(given.paths, given), []
    for found in (found for found in runs if found.run.good is not False):
        fixture, own = found.fixture, []
        if suite.assertions or found.run.assertions:
            with about(f"{found.record.file}:{found.record.line}"):
                own = assertions_for(suite, found.run, found.record)
        drafts = [_Check(it.type, it.spec) for it in fixture.contracts] if fixture and not (checks or own) else []
        own += [check.assertion(number, fixture and fixture.world) for number, check in enumerate(checks or drafts)]
        subjects.append(subject_of_run(found.run.name, found.run.trace, [*map(candidate, own)]))
    choice = _choice(given, [subject.trace for subject in subjects])
    result = score(
        named_apart(subjects), Options(given.seed, given.max_mutants, choice=choice, secrets=project.redaction.known)
    )
    if not result.applicable_specs:
        tried = "Try them with run_contract" if checks or suite.assertions else "Give `statements` or `suite_path`"
        raise ToolError(f"nothing was measured: no check passes on any good run. {tried}")
    result.excluded.bad_runs = len(runs) - len(subjects)
    killers = {it.mutant_id: _Check(it.contract.type, it.contract.spec).code() for it in result.survivors_suggestions}
    # Runs that are alike have the same survivors, and a long reply loses its end, so writes come first.
    survivors: dict[str, dict[str, Any]] = {}
    for it in sorted((it for it in result.mutants if it.status == "survived"), key=lambda it: it.group != "writes"):
        entry = {"id": it.id, "operator": it.operator, "group": it.group, "description": it.description, "count": 0}
        entry |= killers.get(it.id, {})
        survivors.setdefault(f"{it.description} {entry.get('statement')}", entry)["count"] += 1
    figures = {name: getattr(result, name) for name in ("score", "scores", "operators", "excluded")}
    return figures | {"survivors": [*survivors.values()]}


def _suite(project: Project, name: str | None) -> Suite:
    if name is None:
        return Suite()
    value = read_document(project.file(name)).value
    with about(name):
        return suite_from(as_suite(value))
