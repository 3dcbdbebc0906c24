"""A report as Markdown, for a job summary or a pull-request comment."""

from collections import Counter
from math import fsum

from attestd.gate.cases import set_verdicts, tolerated_tests
from attestd.gate.comparison import edits_in
from attestd.gate.decision import Decision
from attestd.gate.difference_text import FIGURE_NAMES, figure_text
from attestd.gate.findings import Finding, findings
from attestd.gate.markdown import code, plain
from attestd.wire.report import ReplayTotals, Report
from attestd.wire.rows import Usage

_MAX_TABLE_ROWS = 20
_MAX_DETAIL_CHARACTERS = 1000
_POLICY_WORDS = {0: "pass", 1: "fail", 2: "warn"}


def summary(report: Report, decision: Decision | None = None) -> str:
    blocks = [
        _headline(report),
        *_model_calls(report),
        _not_evaluated(report),
        "\n".join(f"- {plain(name)}: {verdict.message}" for name, verdict in set_verdicts(report).items()),
        _table([*findings(report), *_own_failures(report)], {test.test_id: test.name for test in report.tests}),
        _policy(decision) if decision else "",
        _edits(decision) if decision else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _if_any(count: int, words: str) -> str:
    return f" · {count} {words}" if count else ""


def _headline(report: Report) -> str:
    unevaluated = Counter(row.test_id for row in report.results if row.status == "not_evaluated")
    tests = Counter(
        "not_evaluated" if test.outcome == "skipped" and test.test_id in unevaluated else test.outcome
        for test in report.tests
    )
    unproven = str(tests["not_evaluated"])
    if unevaluated and not tests["not_evaluated"]:  # they are all in tests that passed or failed
        unproven = f"{unevaluated.total()} assertion{'s' * (unevaluated.total() > 1)}"
    within = f" ({count} within a minimum pass rate)" if (count := len(tolerated_tests(report))) else ""
    counts = f"{tests['passed']} passed · {tests['failed']} failed{within} · {unproven} not evaluated"
    return f"### attest: {counts}{_if_any(tests['skipped'], 'skipped')}"


def _model_calls(report: Report) -> list[str]:
    """The replay line counts only the agent's calls under a fixture, so its 0 must not seem to deny the others."""
    usage, replay, runs = report.summary.usage, report.summary.replay, _agent_totals(report)
    replayed = (replay or ReplayTotals()).as_line()
    if runs or (usage and usage.model_calls):
        replayed = replayed.replace(" 0 live model calls", " no live call by the agent") if replay else ""
    return [replayed, runs, "Judges and embeddings: " * bool(runs) + usage_line(usage) if usage else ""]


def _agent_totals(report: Report) -> str:
    runs, totals = [row.agent for row in report.results if row.agent], []
    for figure, word in FIGURE_NAMES.items():
        if known := [amount for run in runs if (amount := getattr(run, figure)) is not None]:
            share = f" (recorded for {len(known)})" * (len(known) < len(runs))
            is_mean = figure == "latency_ms"
            totals.append(
                f"{'mean ' * is_mean}{word} {figure_text(figure, fsum(known) / len(known) ** is_mean)}{share}"
            )
    return f"Agent runs: {' · '.join([str(len(runs)), *totals])}" if totals else ""


def usage_line(usage: Usage) -> str:
    return (
        f"{usage.model_calls} model calls · {usage.input_tokens + usage.output_tokens} tokens "
        f"({usage.cached_tokens} cached) · ${usage.cost_usd:.4f} · retry cost ${usage.retry_cost_usd:.4f}"
        + _if_any(usage.budget_refused, "calls refused by budget")
        + _if_any(usage.unpriced_calls, "unpriced calls not in $")
    )


def _not_evaluated(report: Report) -> str:
    reasons = Counter(row.reason or "" for row in report.results if row.status == "not_evaluated")
    ranked = sorted(reasons, key=lambda reason: (-reasons[reason], reason))
    counts = " · ".join(f"{code(reason)} ×{reasons[reason]}" for reason in ranked)
    return counts and f"**Not evaluated (assertions):** {counts}"


def _own_failures(report: Report) -> list[Finding]:
    return [
        Finding(test.file, test.line, test.test_id, "", "test runner", "hard_fail", "", test.message)
        for test in report.tests
        if test.message
    ]


def _table(found: list[Finding], names: dict[str, str]) -> str:
    if not found:
        return ""
    lines = ["**Failures and replay misses**", "", "| Location | Test | Assertion | Explanation |", "|---|---|---|---|"]
    for finding in found[:_MAX_TABLE_ROWS]:
        cells = [
            f"{finding.file}:{finding.line}" if finding.file else "-",
            names.get(finding.test_id) or finding.test_id or "-",
            f"{finding.type} ({finding.reason})" if finding.reason else finding.type,
            finding.explanation,
        ]
        lines.append(f"| {' | '.join(map(plain, cells))} |")
    if len(found) > _MAX_TABLE_ROWS:
        lines += ["", f"and {len(found) - _MAX_TABLE_ROWS} more"]
    return "\n".join(lines)


def _edits(decision: Decision) -> str:
    if not (edits := edits_in(decision.changed)):
        return ""
    lines = ["**Checks changed since the baseline**", "", "| Edit | Test | Before | Now |", "|---|---|---|---|"]
    for edit in edits[:_MAX_TABLE_ROWS]:
        cells = " | ".join(map(plain, [edit.place, edit.before, edit.after]))
        lines.append(f"| {'**loosened**' if edit.loosened else 'changed'} | {cells} |")
    return "\n".join(lines + ["", f"and {len(edits) - _MAX_TABLE_ROWS} more"] * (len(edits) > _MAX_TABLE_ROWS))


def _policy(decision: Decision) -> str:
    headline = f"**Policy:** {_POLICY_WORDS[decision.exit_code]} (exit {decision.exit_code})"
    if decision.verdict:
        headline += f" · regression verdict {decision.verdict}"
    items = [
        f"- {violation.severity} {code(violation.rule)}: {plain(violation.detail, _MAX_DETAIL_CHARACTERS)}"
        for violation in decision.violations or ()
    ]
    return "\n".join([headline, "", *items]) if items else headline
