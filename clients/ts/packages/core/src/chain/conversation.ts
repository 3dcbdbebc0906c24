/** Checks that understand a conversation: ask before you write, and act only on what you looked up. */
import { types } from "node:util";
import { known } from "../options.js";
import { type Pattern, patternText } from "../pattern.js";
import type { CallOptions, List } from "./base.js";
import type { CaseOptions } from "./output.js";
import { type Operator, ToolChecks, type ToolsOptions } from "./tools.js";
import { needsValidator, validatorOf } from "./validators.js";

export interface ExpectedCall {
  tool: string;
  args?: object;
  optional?: boolean;
  /** The expected calls that must come before this one, counted from 1. */
  after?: readonly number[];
}
export interface CallsMatchOptions extends CallOptions {
  /** The tools whose calls are compared. By default, those listed. */
  among?: List<string>;
  /** "partial", the default, allows extra keys in the arguments. "meaningful" compares as an approved run does. */
  argsMatch?: "partial" | "exact" | "meaningful";
  /** With either list, every other call that writes counts too. */
  writes?: List<string>;
  reads?: List<string>;
  /** The names of lists whose order may vary. */
  anyOrder?: List<string>;
  ordered?: boolean;
  includeFailed?: boolean;
}

export interface ToolCalledOptions extends CallOptions {
  /** "partial", the default, allows extra keys in the arguments. */
  argsMatch?: "partial" | "exact";
  includeFailed?: boolean;
}

/** `arg` is a path in the call's arguments, and `result` a path in the source's result. */
export type Clause =
  | { arg: string; op: Operator; value: unknown }
  | { arg: string; op: Operator; result: string }
  | { result: string; op: Operator; value: unknown }
  | { any: List<Clause> };
export interface PreconditionOptions extends CallOptions {
  source: List<string>;
  require: List<Clause>;
  /** The argument that the call and its source must share. */
  on?: string;
}

export type ContentCheck = "contains" | "not_contains" | "regex_match" | "keyword_all" | "keyword_any" | "forbidden";
export interface MessagesOptions extends CallOptions, CaseOptions {
  quantifier?: "all" | "any";
}

/** A path in the arguments or the result of a tool's latest successful call. */
export type CallValue = CallOptions & ({ tool: string; arg: string } | { tool: string; result: string });
export interface AnswerGroundedOptions extends CallOptions {
  /** Amounts and ids that the agent may know from elsewhere. */
  allow?: List<string | number>;
}

export class ConversationChecks extends ToolChecks {
  /**
   * Some successful call to the tool has these arguments. They may be a Standard Schema, or hold such schemas, regexes
   * and matchers like `expect.any(Number)`. Under `.not`, a call that failed counts too: the agent did try.
   */
  toolCalled(tool: string, args?: object, options?: ToolCalledOptions): this {
    const given = known(options, "argsMatch", "includeFailed", "soft", "agent");
    const { soft, agent, argsMatch = "partial", includeFailed = this.isNegated } = given;
    // No call's arguments could match these, so `.not` would pass every run.
    if (Array.isArray(args) || types.isRegExp(args))
      throw new TypeError(`the arguments of ${tool} must be given by name, as in { id: /^R-/ }`);
    const validator = needsValidator(args) ? validatorOf(args, argsMatch === "exact") : undefined;
    const wanted = validator ? { validator: validator.name } : { args };
    const spec = { check: "called", tool, ...wanted, args_match: argsMatch, include_failed: includeFailed };
    return this.addOnSteps("trace", spec, { soft, agent }).validatedBy(validator);
  }

  /** The successful calls are exactly these. */
  callsMatch(calls: List<ExpectedCall>, options?: CallsMatchOptions): this {
    const lists = ["among", "writes", "reads", "anyOrder"] as const;
    const given = known(options, ...lists, "argsMatch", "ordered", "includeFailed", "soft", "agent");
    const { soft, agent, among, argsMatch = "partial", ordered = false, includeFailed = false } = given;
    const spec = { check: "calls_match", calls, among, args_match: argsMatch, ordered, include_failed: includeFailed };
    const { writes, reads, anyOrder } = given;
    return this.addOnSteps("trace", { ...spec, writes, reads, any_order: anyOrder }, { soft, agent });
  }

  /** Before each call to these tools, the user answered the assistant with a message that matches the regex. */
  confirmed(tools: List<string>, pattern: Pattern, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "confirmed", tools, pattern: patternText(pattern) }, options);
  }

  /** Each successful call meets the clauses, given the latest earlier call to a `source` tool. */
  precondition(tool: string, options: PreconditionOptions): this {
    const { soft, agent, ...rule } = known(options, "source", "require", "on", "soft", "agent");
    return this.addOnSteps("trace", { check: "precondition", tool, ...rule }, { soft, agent });
  }

  /** Each value of these arguments occurs in an earlier user message or tool result: no invented ids. */
  grounded(args: List<string>, options?: ToolsOptions & CaseOptions): this {
    const { soft, agent, tools, caseSensitive } = known(options, "tools", "caseSensitive", "soft", "agent");
    return this.addOnSteps("trace", { check: "grounded", args, tools, case_sensitive: caseSensitive }, { soft, agent });
  }

  /** A content check holds for all, or any, of this role's messages, and not only for the last one. */
  messages(
    role: "user" | "assistant",
    check: ContentCheck,
    wanted: Pattern | List<string>,
    options?: MessagesOptions,
  ): this {
    const {
      soft,
      agent,
      quantifier = "all",
      caseSensitive = false,
    } = known(options, "quantifier", "caseSensitive", "soft", "agent");
    const value = check === "regex_match" ? patternText(wanted as Pattern) : wanted;
    const takesList = typeof value !== "string" || ["keyword_all", "keyword_any", "forbidden"].includes(check);
    const content = { check, ...(takesList ? { values: [value].flat() } : { value }), case_sensitive: caseSensitive };
    return this.addOnSteps("trace", { check: "messages", role, quantifier, content }, { soft, agent });
  }

  /** An assistant message that matches the regex comes after a successful call to the tool. */
  claims(pattern: Pattern, tool: string, options?: CallOptions): this {
    return this.addOnSteps("trace", { check: "claims", pattern: patternText(pattern), tool }, options);
  }

  /** The answer gives this value whole, however a number is written: 49.9 is in "49,90 €" but not in "149.90". */
  states(value: string | number | CallValue, options?: CallOptions): this {
    if (typeof value !== "object") return this.addOnSteps("trace", { check: "states", value }, options);
    const given: CallOptions & { tool: string; arg?: string; result?: string } = { ...value, ...options };
    const { soft, agent, ...source } = known(given, "tool", "arg", "result", "soft", "agent");
    return this.addOnSteps("trace", { check: "states", ...source }, { soft, agent });
  }

  /** Each amount and id that the assistant gives is from the user, the instructions or a tool, or is a plain sum. */
  answerGrounded(options?: AnswerGroundedOptions): this {
    const { soft, agent, allow } = known(options, "allow", "soft", "agent");
    return this.addOnSteps("trace", { check: "answer_grounded", allow }, { soft, agent });
  }
}
