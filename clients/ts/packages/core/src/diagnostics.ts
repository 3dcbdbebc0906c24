import { copyEvidence } from "./json.js";
import type { AssertionResult, JudgeMetadata, Step, Trace } from "./proto.js";
import type { AgentResult } from "./result.js";

const MAX_VALUE_CHARACTERS = 280;
const MAX_ARGS_CHARACTERS = 100;
const CALLS_ON_EACH_SIDE = 3;
const STEP_IN_PATH = /steps\[(?:(\d+)|\?name=='([^']*)')\]/g;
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
  const blocks = shown.map((row) => renderAssertionFailure(row, result.trace));
  return blocks.length ? `${heading}:\n${blocks.join("\n\n")}` : `${heading}.`;
}

/** One row. With its `trace`, the tool calls around the offending step are shown too. */
export function renderAssertionFailure(row: AssertionResult, trace?: Trace): string {
  const isScored = row.status !== "not_evaluated" && ((row.layer ?? 0) > 4 || (row.score > 0 && row.score < 1));
  const details = {
    "trace path": row.trace_node_path,
    reason: row.reason,
    score: isScored ? row.score.toFixed(2) : undefined,
    expected: row.expected,
    actual: row.actual,
    detail: row.explanation,
    threshold: row.threshold_source === "static" ? undefined : row.threshold_source,
    class: row.failure_class,
    judge: row.judge_metadata && describeJudge(row.judge_metadata),
    hint: row.suggested_action,
    "cost/lat": row.cost || isScored ? `$${row.cost.toFixed(6)} / ${row.duration_ms} ms` : undefined,
  };
  const kind = [row.layer && `L${row.layer}`, row.type].filter(Boolean).join(" ");
  return [
    `  ${TAGS[row.status]} ${printable(row.assertion_id + (kind && ` — ${kind}`))}`,
    ...Object.entries(details).flatMap(([label, value]) =>
      value ? `    ${`${label}:`.padEnd(LABEL_WIDTH)}${printable(clip(value))}` : [],
    ),
    ...callsNear(row, trace?.steps).map(
      (call, line) => `    ${(line ? "" : "tool calls:").padEnd(LABEL_WIDTH)}${call}`,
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

function callsNear(row: AssertionResult, root: Step[] | undefined): string[] {
  const path = row.trace_node_path ?? "";
  if (!root || row.failure_class === "spec_error" || !(row.type === "trace" || path.startsWith("steps["))) return [];
  const { steps, offender } = offendingStep(path, root);
  const calls = [...steps.entries()].filter(([index, step]) => step.type !== "llm_call" || index === offender);
  if (calls.length === 0) return ["none"];
  const start = Math.max(calls.findIndex(([index]) => index === offender) - CALLS_ON_EACH_SIDE, 0);
  const end = start + 2 * CALLS_ON_EACH_SIDE + 1;
  return [
    ...(start ? [`  ... ${start} earlier`] : []),
    ...calls.slice(start, end).map(([index, step]) => `${index === offender ? ">" : " "} [${index}] ${callOf(step)}`),
    ...(calls.length > end ? [`  ... ${calls.length - end} later`] : []),
  ];
}

/** The steps of the trace that `path` ends in, and the index of the step that it names, or -1. */
function offendingStep(path: string, root: Step[]): { steps: Step[]; offender: number } {
  let [steps, offender] = [root, -1];
  for (const [, number, name] of path.matchAll(STEP_IN_PATH)) {
    const inner = offender < 0 ? steps : steps[offender]?.sub_trace?.steps;
    if (!inner) break;
    steps = inner;
    offender = number ? Number(number) : steps.findIndex((step) => step.name === name);
    if (offender < 0) break;
  }
  return { steps, offender };
}

function callOf({ name, args, error }: Step): string {
  const short = (text = "") => printable(clip(text, MAX_ARGS_CHARACTERS));
  const failure = error ? ` failed: ${short(error.message || error.type)}` : "";
  return `${short(name)}(${short(JSON.stringify(copyEvidence(args, "args")))})${failure}`;
}

function clip(text: string, limit = MAX_VALUE_CHARACTERS): string {
  const characters = [...text.slice(0, 2 * limit + 1)];
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : text;
}
