import type { AssertionResult, JudgeMetadata } from "./proto.js";
import type { AgentResult } from "./result.js";

const MAX_VALUE_CHARACTERS = 280;
const LABEL_WIDTH = "trace path: ".length;
const TAGS = { pass: "PASS", soft_fail: "SOFT", hard_fail: "FAIL", not_evaluated: "SKIP" };

/** One line that a terminal shows as it stands: characters that move the cursor or hide text become escapes. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, (character) => {
    const named = JSON.stringify(character).slice(1, -1);
    return named === character ? `\\u{${character.codePointAt(0)?.toString(16)}}` : named;
  });
}

/** Every failed and not-evaluated assertion, with what was expected and what was found. */
export function renderDiagnostics(result: AgentResult): string {
  const rows = result.assertionResults;
  const shown = [...result.hardFailures, ...result.softFailures, ...result.notEvaluated];
  const skipped = result.notEvaluated.length ? `, ${result.notEvaluated.length} not evaluated` : "";
  const heading = `Attest diagnostic — ${result.failCount} of ${rows.length} assertions failed${skipped}`;
  return [heading + (shown.length ? ":" : "."), ...shown.map(renderAssertionFailure)].join("\n");
}

export function renderAssertionFailure(row: AssertionResult): string {
  const details = {
    "trace path": row.trace_node_path,
    reason: row.reason,
    score: row.status === "not_evaluated" ? undefined : row.score.toFixed(2),
    expected: row.expected,
    actual: row.actual,
    detail: row.explanation,
    threshold: row.threshold_source === "static" ? undefined : row.threshold_source,
    class: row.failure_class,
    judge: row.judge_metadata && describeJudge(row.judge_metadata),
    hint: row.suggested_action,
    "cost/lat": row.cost || row.duration_ms ? `$${row.cost.toFixed(6)} / ${row.duration_ms} ms` : undefined,
  };
  const kind = [row.layer && `L${row.layer}`, row.type].filter(Boolean).join(" ");
  return [
    `  ${TAGS[row.status]} ${printable(row.assertion_id + (kind && ` — ${kind}`))}`,
    ...Object.entries(details).flatMap(([label, value]) =>
      value ? `    ${`${label}:`.padEnd(LABEL_WIDTH)}${printable(clip(value))}` : [],
    ),
  ].join("\n");
}

export function renderSummary(result: AgentResult): string {
  return [
    `${result.passCount} passed`,
    `${result.hardFailures.length} failed`,
    `${result.softFailures.length} soft`,
    `${result.notEvaluated.length} not evaluated`,
    `$${result.totalCost.toFixed(6)}`,
    `${result.totalDurationMs} ms`,
  ].join(" · ");
}

function describeJudge(judge: JudgeMetadata): string {
  const samples = judge.sample_scores ?? [];
  return [
    judge.model,
    judge.rubric_name && `rubric ${judge.rubric_name}`,
    samples.length > 1 && `samples ${samples.map((score) => score.toFixed(2)).join(" ")}`,
    judge.high_variance && "high variance",
  ]
    .filter(Boolean)
    .join(", ");
}

function clip(text: string): string {
  const characters = [...text.slice(0, 2 * MAX_VALUE_CHARACTERS + 1)];
  return characters.length > MAX_VALUE_CHARACTERS ? `${characters.slice(0, MAX_VALUE_CHARACTERS - 1).join("")}…` : text;
}
