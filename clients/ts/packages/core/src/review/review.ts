/** The code-review gate. This reads the files that the caller names, and leaves the rest to the engine. */
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { known } from "../options.js";
import { LOOKS_LIKE_A_PATH } from "../rules.generated.js";
import { ask } from "./engine.js";
import type * as Review from "./types.generated.js";

const DEFAULT_TIMEOUT_MS = 3_600_000;

type FilePath = string | URL;
type OutputType = Review.ReviewOutput["output_type"];
type Mode = Review.GateDecision["mode"];
/** A Markdown file, a list of such files, Markdown text, or what `loadGuidelines` gave. */
export type Guidelines = Review.ReviewGuidelines | FilePath | readonly FilePath[];
/** GitHub's review comments, or the body of its "create a review" request. */
export type GitHubComments = readonly { body: string }[] | { body?: string; comments?: readonly { body: string }[] };
export type ReviewOutputs = readonly Review.ReviewOutput[] | GitHubComments;

export interface ScanOptions {
  /** Whether a model examines doubtful hits, and how many characters of them in all. */
  deep?: boolean;
  budgetChars?: number;
  /** Gitignore patterns. These files reach no model. */
  exclude?: string | readonly string[];
  model?: string;
  /** In milliseconds, for the whole call. */
  timeout?: number;
}

export interface ReviewOptions extends ScanOptions {
  guidelines?: Guidelines;
  followGuidelines?: boolean;
  modes?: Partial<Record<OutputType, Mode>>;
  maxClaims?: number;
  limits?: Review.EvidenceLimits;
  excludeFiles?: FilePath | readonly FilePath[];
}

export interface GateOptions {
  mode?: Mode;
  injection?: Review.CheckResult;
  /** Without these, every injection finding applies. */
  paths?: readonly string[];
  outputIndex?: number;
}

export interface ReviewResult extends Review.ReviewResult {
  kept: number[];
  dropped: number[];
  /** The kept ones of `outputs`, or of the outputs that were checked, in their order. */
  filter<T = Review.ReviewOutput>(outputs?: readonly T[]): T[];
}

const SCAN_OPTIONS = ["deep", "budgetChars", "exclude", "model", "timeout"] as const;
const REVIEW_OPTIONS = ["guidelines", "followGuidelines", "modes", "maxClaims", "limits", "excludeFiles"] as const;

/** Decides which outputs to keep. With none, it writes a review first. An output that no model judged is dropped. */
export async function review(
  pr: Review.PullRequest,
  outputs?: ReviewOutputs | null,
  options?: ReviewOptions,
): Promise<ReviewResult> {
  const given = known(options, ...SCAN_OPTIONS, ...REVIEW_OPTIONS);
  const files = [given.excludeFiles ?? []].flat();
  const lines = (await Promise.all(files.map(textOf))).flatMap((text) => text.split(/\r\n?|\n/));
  const result = await scan<Review.ReviewResult>("review_code", pr, outputs, given, {
    guidelines: given.guidelines === undefined ? undefined : await loadGuidelines(given.guidelines),
    follow_guidelines: given.followGuidelines,
    modes: given.modes,
    max_claims: given.maxClaims,
    limits: given.limits,
    exclude: [lines.filter((line) => line.trim() && !line.startsWith("#")), given.exclude ?? []].flat(),
    exclude_sources: files.map(String),
  });
  if (result.not_checked) {
    process.emitWarning(`no output could be checked by a model: ${result.not_checked.explanation}`, "AttestWarning");
  }
  const indexes = (keep: boolean) => result.decisions.filter((each) => each.keep === keep).map(({ index }) => index);
  // The engine does not send back outputs that it was given.
  const checked = Array.isArray(outputs) ? outputs : result.outputs;
  return {
    ...result,
    outputs: checked,
    kept: indexes(true),
    dropped: indexes(false),
    filter<T>(all: readonly T[] = checked) {
      if (all.length !== result.decisions.length) {
        throw new RangeError(`filter() got ${all.length} outputs, but ${result.decisions.length} were reviewed`);
      }
      return all.filter((_, index) => result.decisions[index]?.keep);
    },
  };
}

/** Scans the pull request, and what the outputs read, for planted instructions. `deep: false` calls no model. */
export async function checkCodeInjection(
  pr: Review.PullRequest,
  outputs?: ReviewOutputs | null,
  options?: ScanOptions,
): Promise<Review.CheckResult> {
  return scan("scan_injection", pr, outputs, known(options, ...SCAN_OPTIONS));
}

/** Decides on one output from its report, such as one of a review's `reports`. It calls no model. */
export async function gate(
  report: Review.Report,
  outputType: OutputType,
  options?: GateOptions,
): Promise<Review.GateDecision> {
  const { outputIndex, ...rest } = known(options, "mode", "injection", "paths", "outputIndex");
  return ask("gate_output", { report, output_type: outputType, output_index: outputIndex, ...rest });
}

export async function loadGuidelines(source: Guidelines): Promise<Review.ReviewGuidelines> {
  if (typeof source === "object" && "rules" in source) return source;
  const isText = typeof source === "string" && !LOOKS_LIKE_A_PATH.test(source) && !existsSync(source);
  const read = async (path: FilePath) => ({ name: String(path), markdown: await textOf(path) });
  const sources = isText ? [{ markdown: source }] : await Promise.all([source].flat().map(read));
  return ask("load_guidelines", { sources });
}

function scan<T>(method: string, pr: object, outputs: unknown, options: ScanOptions, more: object = {}): Promise<T> {
  const { deep, budgetChars, exclude = [], model, timeout = DEFAULT_TIMEOUT_MS } = options;
  const params = { pr, outputs, deep, budget_chars: budgetChars, exclude: [exclude].flat(), model };
  return ask(method, { ...params, timeout_s: timeout / 1000, ...more }, timeout);
}

/** A pattern file in another encoding would exclude nothing, so it is an error. */
async function textOf(path: FilePath): Promise<string> {
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new TypeError(`${path}: is not UTF-8 text; save it as UTF-8`);
  }
}
