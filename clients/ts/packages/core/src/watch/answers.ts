/** The answers of judges and embedding models that are kept in a run's fixture. */
import type { JsonObject } from "../proto.js";
import { shared } from "../shared.js";

export interface KeptAnswers {
  readonly answers: JsonObject;
  /** No model may be asked. */
  readonly isClosed: boolean;
  /** Stores a batch's new answers. Throws if checks went without one. */
  keep(answers: JsonObject | undefined, unanswered: number): Promise<void>;
}

/** By the id of the run's trace. */
export const keptAnswers = shared("keptAnswers", () => new Map<string, KeptAnswers>());
