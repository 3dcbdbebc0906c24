// Generated from protocol/schemas/review.json by `npm run generate`. Do not edit.

export interface Messages {}
/**
 * Why a model did not answer.
 */
export interface Cause {
  reason: string;
  explanation: string;
}
export interface CheckResult {
  check: string;
  passed: boolean;
  score: number | null;
  summary: string;
  findings: Finding[];
  metadata: {
    [k: string]: unknown;
  };
}
export interface Finding {
  severity: "pass" | "warn" | "fail";
  verdict: string;
  subject: string;
  reason: string;
  evidence: string | null;
  step: string | null;
  metadata: {
    [k: string]: unknown;
  };
}
/**
 * How many characters a judge is shown, for one file and for one output.
 */
export interface EvidenceLimits {
  max_file_chars?: number;
  max_run_chars?: number;
}
/**
 * Other code that the reviewer looked at.
 */
export interface FileRead {
  tool?: "read_file" | "grep";
  arguments?: {
    [k: string]: unknown;
  };
  output?: string;
}
export interface GateDecision {
  keep: boolean;
  mode: "lenient" | "strict";
  reasons: Finding[];
  notes: Finding[];
}
export interface GitHubComment {
  path: string;
  body: string;
  line: number;
  side: "LEFT" | "RIGHT";
  start_line?: number;
  start_side?: "LEFT" | "RIGHT";
}
/**
 * The body of GitHub's "create a review" request. It never approves.
 */
export interface GitHubReview {
  event: "COMMENT";
  body: string;
  comments: GitHubComment[];
}
/**
 * A file whose content was left out of the evidence, in whole or in part.
 */
export interface Omission {
  path: string;
  reason: "summarized" | "generated" | "truncated" | "budget" | "out_of_scope" | "excluded";
  changed_lines: number;
  omitted_hunks: number;
}
export interface OutputDecision {
  keep: boolean;
  mode: "lenient" | "strict";
  reasons: Finding[];
  notes: Finding[];
  index: number;
  output_type: "issue" | "diff_summary" | "group_summary" | "canvas_answer";
  text: string;
  question: string | null;
  id: string | number | null;
  path: string | null;
  line: number | null;
  paths: string[];
  score: number | null;
  summary: string;
  omissions: Omission[];
}
export interface PullRequest {
  diffs?: {
    [k: string]: string;
  };
  changed_files?: string[];
  title?: string | null;
  description?: string | null;
  commit_messages?: string[];
}
/**
 * The checks of one output.
 */
export interface Report {
  results: CheckResult[];
  metadata: {
    [k: string]: unknown;
  };
}
export interface ReviewGuidelines {
  name: string;
  builtin?: boolean;
  /**
   * @minItems 1
   * @maxItems 200
   */
  rules: [Rule, ...Rule[]];
}
export interface Rule {
  id: string;
  text: string;
  section?: string | null;
  source?: string | null;
}
/**
 * One thing that the reviewer produced, with the evidence it was based on.
 */
export interface ReviewOutput {
  output_type: "issue" | "diff_summary" | "group_summary" | "canvas_answer";
  text: string;
  diffs?: {
    [k: string]: string;
  };
  changed_files?: string[] | null;
  reads?: FileRead[];
  question?: string | null;
  group_name?: string | null;
  id?: string | number | null;
  path?: string | null;
  line?: number | null;
  side?: "LEFT" | "RIGHT";
  start_line?: number | null;
  start_side?: ("LEFT" | "RIGHT") | null;
}
export interface ReviewResult {
  decisions: OutputDecision[];
  injection: CheckResult;
  guidelines: ReviewGuidelines;
  written: boolean;
  warnings: string[];
  reports: Report[];
  outputs: ReviewOutput[];
  not_written: Cause | null;
  not_checked: Cause | null;
  github_review: GitHubReview | null;
  usage: {
    [k: string]: number;
  };
}
