"""Tools that read reports and stored results. They see only the root's project, and open the store only to read."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal

import msgspec
from pydantic import Field

from attestd.agent_tools.project import Arguments, Project
from attestd.agent_tools.shared import ToolError
from attestd.cli.services import open_service
from attestd.gate import difference
from attestd.gate.difference_text import caveats, headline, verdict
from attestd.gate.findings import findings
from attestd.gate.report import read_report
from attestd.results import terminal
from attestd.results.access import Results
from attestd.results.archive import LATEST, Filters
from attestd.results.origin import origin_of
from attestd.results.statistics import RunSummary
from attestd.settings import Settings
from attestd.wire.display import clip
from attestd.wire.report import Report

_MEMBERS = (
    *("test_id", "assertion_id", "status", "reason", "explanation", "failure_class", "file", "line"),
    *("label", "trace_node_path", "expected", "actual", "suggested_action"),
)
_JUDGE = ("judges", "Read the judge's explanation. Fix the answer, or make the criteria say what you mean.")
# A guide's topic and the next step: by reason, else by failure class, else by type.
ADVICE = {
    "replay_miss": ("replay", "The agent's request changed. Undo that, or ask a person to record the fixture again."),
    "missing_evidence": (
        "verdicts",
        "The run does not record what this check reads. Record it, and keep the check.",
    ),
    "short_circuited": ("verdicts", "Fix the test's failed free check first; this one then runs."),
    "budget_exhausted": ("judges", "The budget ran out. Ask a person before raising it."),
    "simulation": ("simulation", "Simulation calls no model. Run without it to get a verdict."),
    **dict.fromkeys(
        ("provider_not_configured", "provider_auth", "provider_unavailable"),
        ("judges", "No model answered. `attest doctor` shows what is configured; keys are a person's to set."),
    ),
    **dict.fromkeys(("judge_abstained", "judge_malformed", "llm_judge", "embedding"), _JUDGE),
    "spec_error": ("behavior-contracts", "The check itself is broken. Correct it, and try it with run_contract."),
    "effect": ("world-fixtures", "The agent left the wrong records. Find the call that wrote them, and fix the agent."),
    "trace_tree": ("multi-agent", "Look at which agent did what, and fix the delegation."),
    "plugin": ("plugins", "Read the plugin's explanation, and its code."),
    "": (
        "behavior-contracts",
        "Look at the step that it names, and fix the agent. Change the check only if wrong.",
    ),
}


class Explain(Arguments):
    report_path: str | None = Field(default=None, description="A report file. Give this or result_id.")
    test_id: str | None = Field(default=None, description="Only this test of the report")
    result_id: int | None = Field(default=None, ge=0, lt=2**63, description="A stored result, from list_failures")


class Stored(Arguments):
    project: str | None = Field(default=None, description="A project below the root, if it has several")


class ListFailures(Stored):
    run_id: str = Field(default=LATEST, description="One of `recent_runs`")
    text: str = Field(default="", description="A part of the test's name, or of why it did not pass")
    change: Literal["broken"] | None = Field(default=None, description="Only those that passed in the run before")
    limit: int = Field(default=20, ge=1, le=100)
    start: str | None = Field(default=None, description="The `next` of the reply before")


class Compare(Stored):
    before: str = Field(default="previous", description="A report's path, a stored run's id, `latest` or `previous`")
    after: str = Field(default=LATEST, description="The same")
    by_group: bool = Field(
        default=False, description="Take the records of `check` that share a group as trials of one case"
    )


def _own_project() -> str:
    return origin_of(Settings.from_environment(os.environ), asks_git=False).project


def _require_own(name: str, what: str) -> None:
    if name != (own := _own_project()) and not name.startswith(f"{own}/"):
        raise ToolError(f"{what} is not of this root's project, {own}")


def _results() -> AbstractContextManager[Results]:
    return open_service(Results, read_only=True)


def _run(results: Results, run_id: str, given: Stored) -> RunSummary:
    _require_own(name := given.project or _own_project(), "that project")
    _require_own((run := results.run(run_id, name)).project, f"run {clip(run_id, 100)}")
    return run


def _brief(run: RunSummary) -> dict[str, Any]:
    names = ("created_at", "branch", "commit", "passed", "failed", "errors")
    return {"run_id": run.test_run_id} | {name: getattr(run, name) for name in names}


def list_failures(project: Project, given: ListFailures) -> dict[str, Any]:
    """List the tests that failed, or could not be decided, in this project's latest stored run or another one."""
    with _results() as results:
        run = _run(results, given.run_id, given)
        page = results.search(run.test_run_id, Filters(text=given.text, change=given.change), given.limit, given.start)
        failures = [
            {"result_id": it.id, "test_id": it.test_id, "status": it.status, "why": clip(it.problems[0])}
            for it in page.results
            if it.status != "Pass"
        ]
        # Passes come last, so the first of them ends the list.
        is_finished = page.next is None or len(failures) < len(page.results)
        return {
            "run": _brief(run),
            "failures": failures,
            "causes": results.groups(run.test_run_id)[:10],
            "recent_runs": [*map(_brief, results.runs(5, run.project))],
        } | ({} if is_finished else {"next": page.next})


def explain_failure(project: Project, given: Explain) -> dict[str, Any]:
    """Say why checks did not pass, and what to do next. A stored result also comes with its conversation."""
    if given.result_id is not None and given.report_path is None and given.test_id is None:
        return _explain_stored(given.result_id)
    if given.report_path is None or given.result_id is not None:
        raise ToolError("give either report_path, with test_id if you like, or result_id")
    report = read_report(project.file(given.report_path))
    project.redaction = project.redaction.of_test(report.results)
    if given.test_id not in {None, *(it.test_id for it in report.tests), *(it.test_id for it in report.results)}:
        raise ToolError(f"{given.report_path}: has no test {given.test_id!r}")
    rows = [msgspec.to_builtins(row) for row in report.results if row.status != "pass"]
    # A replay miss, or a test's own exception, can leave no row.
    known = {(row.get("test_id", ""), row["assertion_id"]) for row in rows}
    rows += [msgspec.to_builtins(it) for it in findings(report) if (it.test_id, it.assertion_id) not in known]
    explained = {row.get("test_id") for row in rows}
    others = [it.test_id for it in report.tests if it.outcome == "failed" and it.test_id not in explained]
    rows = [row for row in rows if given.test_id in (None, row.get("test_id"))]
    rows.sort(key=lambda row: (row.get("file", ""), row.get("line", 0), row["assertion_id"]))
    others = [name for name in others if given.test_id in (None, name)]
    found = {"report_path": given.report_path, "findings": [*map(_finding, rows)]}
    return found | ({"failed_outside_checks": others} if others else {})


def _finding(row: Mapping[str, Any]) -> dict[str, Any]:
    keys = [*(row.get(name) for name in ("reason", "failure_class", "type") if row.get(name)), ""]
    guide, next_step = next(ADVICE[key] for key in keys if key in ADVICE)
    return {"test_id": ""} | {it: row[it] for it in _MEMBERS if row.get(it)} | {"guide": guide, "next_step": next_step}


def _explain_stored(result_id: int) -> dict[str, Any]:
    with _results() as results:
        result = results.result(result_id)
        _require_own(result.project, f"result {result_id}")
        timelines, passed = results.timelines(result_id, 0, 2), results.last_passing(result_id)
    statuses = {"fail": "hard_fail", "soft fail": "soft_fail", "not evaluated": "not_evaluated"}
    rows = [
        {"test_id": result.test_id, "file": result.file, "line": result.line, **entry}
        | {"assertion_id": name, "status": statuses[state]}
        # A metric keeps its explanation as `reason`.
        | ({} if state == "not evaluated" else {"reason": None, "explanation": entry.get("reason")})
        for state, name, entry in result.assertions
        if state != "pass"
    ]
    lines = [line for timeline in timelines for line in terminal.conversation_lines(timeline, result, False)]
    return {
        "result_id": result_id,
        "status": result.status,
        "problems": result.problems,
        "findings": [*map(_finding, rows)],
        "recorded_text": lines,
    } | ({"passed_in_result": passed.result.id} if passed else {})


def compare(project: Project, given: Compare) -> dict[str, Any]:
    """Say which cases broke and which were fixed between two runs of the tests, and whether that could be noise."""
    before, after = (_report(project, name, given) for name in (given.before, given.after))
    found = difference.compare(before, after, ("before", "after"), by_group=given.by_group)
    return {"verdict": [headline(found), verdict(found), *caveats(found)], **msgspec.to_builtins(found)}


def _report(project: Project, name: str, given: Stored) -> Report:
    if name.endswith(".json") or os.path.lexists(name):
        return read_report(project.file(name))
    with _results() as results:
        named = _run(results, LATEST if name == "previous" else name, given)
        if (run := results.changes(named.test_run_id).before if name == "previous" else named) is None:
            raise ToolError("the latest run has no earlier one of the same tests")
        return results.report(run.test_run_id)
