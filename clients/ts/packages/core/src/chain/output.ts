/** Checks of what the agent said: schemas, text, similarity and judges. */
import { known } from "../options.js";
import { type Pattern, patternText } from "../pattern.js";
import type { JsonObject } from "../proto.js";
import { type AgentOptions, Chain, type List, type SoftOptions } from "./base.js";
import { isStandardSchema, validatorOf } from "./validators.js";

/** A JSON Schema, or a Standard Schema such as Zod's. */
export type JsonSchema = object | boolean;

export interface StepTargetOptions extends AgentOptions {
  /** Passes when no step has that name: for a rule about a tool that need not be called. */
  ifPresent?: boolean;
}
export interface TargetOptions extends StepTargetOptions {
  /** `output.KEY`, `steps[?name=='NAME'].args.KEY` or `steps[?name=='NAME'].result.KEY`. Default: `output.message`. */
  target?: string;
}
export interface CaseOptions {
  caseSensitive?: boolean;
}
export interface TextOptions extends SoftOptions, CaseOptions, TargetOptions {}
export interface ScoreOptions extends SoftOptions, TargetOptions {
  /** The lowest passing score, 0.8 by default. "dynamic" compares with past scores. */
  threshold?: number | "dynamic";
  model?: string;
}
export interface JudgeOptions extends ScoreOptions {
  /** A built-in rubric's name, or your own text. */
  rubric?: string;
  /** Takes the median of this many runs. */
  repeat?: number;
  metaEval?: boolean;
  biasProbes?: List<"verbosity" | "position" | "self_preference" | "all">;
}

export interface PolicyOptions extends SoftOptions, AgentOptions {
  model?: string;
  /** Takes the majority of this many runs. */
  repeat?: number;
}

const TARGETED = ["target", "ifPresent", "agent"] as const;
const SCORED = [...TARGETED, "soft", "threshold", "model"] as const;

export class OutputChecks extends Chain {
  /** `output.structured` is valid against this JSON Schema. */
  outputMatchesSchema(schema: JsonSchema): this {
    return this.outputFieldMatchesSchema("structured", schema);
  }

  /** This field of the output (a dotted path) is valid against the JSON Schema. */
  outputFieldMatchesSchema(field: string, schema: JsonSchema): this {
    return this.#schema({ target: `output.${field}` }, schema);
  }

  /** The arguments of every call to the tool are valid. It must be called, unless `ifPresent`. */
  toolArgsMatchSchema(toolName: string, schema: JsonSchema, options?: StepTargetOptions): this {
    return this.#stepSchema(`steps[?name=='${toolName}'].args`, schema, options);
  }

  /** The result of every call to the tool is valid. It must be called, unless `ifPresent`. */
  toolResultMatchesSchema(toolName: string, schema: JsonSchema, options?: StepTargetOptions): this {
    return this.#stepSchema(`steps[?name=='${toolName}'].result`, schema, options);
  }

  /** The message contains this text. */
  outputContains(value: string, options?: TextOptions): this {
    return this.#text({ check: "contains", value }, options);
  }

  /** The message does not contain this text. */
  outputNotContains(value: string, options?: TextOptions): this {
    return this.#text({ check: "not_contains", value }, options);
  }

  /** The target, such as `steps[?name=='search'].result`, contains this text. */
  contentContains(target: string, value: string, options?: Omit<TextOptions, "target">): this {
    return this.outputContains(value, { ...known(options, "soft", "caseSensitive", "ifPresent", "agent"), target });
  }

  /** The regex matches somewhere. A string is an RE2 pattern, which `(?i)` makes ignore case. */
  outputMatchesRegex(pattern: Pattern, options?: SoftOptions & TargetOptions): this {
    const { soft, ...target } = known(options, ...TARGETED, "soft");
    return this.add(
      "content",
      { ...targetMembers(target), check: "regex_match", value: patternText(pattern) },
      { soft },
    );
  }

  /** The message contains every one of the keywords. */
  outputHasAllKeywords(keywords: List<string>, options?: TextOptions): this {
    return this.#text({ check: "keyword_all", values: keywords }, options);
  }

  /** The message contains at least one of the keywords. */
  outputHasAnyKeyword(keywords: List<string>, options?: TextOptions): this {
    return this.#text({ check: "keyword_any", values: keywords }, options);
  }

  /** None of the terms occurs. This check is never soft. */
  outputForbids(terms: List<string>, options?: CaseOptions & TargetOptions): this {
    const { caseSensitive, ...target } = known(options, ...TARGETED, "caseSensitive");
    return this.assertion("content", {
      ...targetMembers(target),
      check: "forbidden",
      values: terms,
      case_sensitive: caseSensitive,
    });
  }

  /** The cosine of the message's and the reference's embeddings reaches `threshold`. */
  outputSimilarTo(reference: string, options?: ScoreOptions): this {
    return this.#scored("embedding", { reference }, known(options, ...SCORED));
  }

  /** A model's score reaches `threshold`. With `target: "conversation"`, it is shown every message. */
  passesJudge(criteria: string, options?: JudgeOptions): this {
    const given = known(options, ...SCORED, "rubric", "repeat", "metaEval", "biasProbes");
    const { rubric = "default", repeat, metaEval, biasProbes } = given;
    return this.#scored("llm_judge", { criteria, rubric, repeat, meta_eval: metaEval, bias_probes: biasProbes }, given);
  }

  /**
   * A model reads the whole conversation, and finds no rule of `policy`, the agent's written rules, broken. A failure
   * names the rule and the step. A verdict counts only if its quotes are in the policy and in the run.
   */
  followsPolicy(policy: string, options?: PolicyOptions): this {
    const { soft, ...rest } = known(options, "model", "repeat", "soft", "agent");
    // A missing policy must be refused, not become a judge with no rules.
    return this.add("llm_judge", { target: "conversation", policy: policy ?? "", ...rest }, { soft });
  }

  #stepSchema(target: string, schema: JsonSchema, options: StepTargetOptions | undefined): this {
    return this.#schema(targetMembers({ ...known(options, "ifPresent", "agent"), target }), schema);
  }

  #schema(target: JsonObject, schema: JsonSchema): this {
    const validator = isStandardSchema(schema) ? validatorOf(schema) : undefined;
    const spec = { ...target, schema: validator ? true : schema, validator: validator?.name };
    return this.assertion("schema", spec).validatedBy(validator);
  }

  #text(spec: JsonObject, options: TextOptions | undefined): this {
    const { soft, caseSensitive = false, ...target } = known(options, ...TARGETED, "soft", "caseSensitive");
    return this.add("content", { ...targetMembers(target), ...spec, case_sensitive: caseSensitive }, { soft });
  }

  #scored(type: string, spec: JsonObject, { soft, threshold = 0.8, model, ...target }: ScoreOptions): this {
    return this.add(type, { ...targetMembers(target), ...spec, threshold, model }, { soft });
  }
}

function targetMembers({ target = "output.message", ifPresent, agent }: TargetOptions): JsonObject {
  return { target, if_present: ifPresent ? true : undefined, agent };
}
