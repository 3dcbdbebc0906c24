/** Answers an agent's model calls from a named fixture, through base URL variables that clients built meanwhile read. */
import { join } from "node:path";
import { egressBlockRequested, isEgressGuarded } from "../egress.js";
import { ReplayError, ReplayMissError, ReplayNotEvaluatedError } from "../errors.js";
import { known } from "../options.js";
import { FIXTURE_SUFFIX, NAMED_FIXTURES_FOLDER } from "../rules.generated.js";
import { isCi } from "../watch/fixture-file.js";
import { lendPlaceholderKeys } from "../watch/placeholder-keys.js";
import { flags, type Served, serve } from "./serving.js";

const MODES = ["strict", "auto", "off"] as const;
export type ReplayMode = (typeof MODES)[number];

export interface ReplayOptions {
  /** In `auto`, a call that is not in the fixture goes to the model. */
  mode?: ReplayMode;
  /** The default is `tests/attest/fixtures`. */
  fixturesDir?: string;
  enginePath?: string;
  /** Never calls a model, even in `auto`. */
  noLive?: boolean;
  allowUnused?: boolean;
}

export interface ReplaySummary {
  fixture: string;
  mode: "strict" | "auto";
  replayed: number;
  live: number;
  misses: number;
  unused: number;
  live_cost_usd: number;
  unpriced_live_calls: number;
  records: { seq: number; provider: string; api: string; outcome: string; exchange?: number; message?: string }[];
}

/** `mode`, or else ATTEST_REPLAY, or else `strict` under CI and `auto` elsewhere. */
export function resolveMode(mode?: string): ReplayMode {
  const chosen = (mode ?? process.env.ATTEST_REPLAY ?? "").trim().toLowerCase() || (isCi() ? "strict" : "auto");
  const found = MODES.find((each) => each === chosen);
  if (!found) throw new ReplayError(`the replay mode must be strict, auto or off, not "${chosen}"`);
  return found;
}

/** The message of the first call that was not in the fixture, whether it was refused or sent to the model. */
export function firstMiss(summary: ReplaySummary | undefined): string | undefined {
  const missed = summary?.records.find(({ outcome }) => outcome !== "replayed");
  return missed && (missed.message ?? "replay miss");
}

export class ReplaySession {
  readonly env: Record<string, string>;
  #ending: Promise<{ summary: ReplaySummary; failure?: string }> | undefined;

  constructor(
    readonly mode: ReplayMode,
    private readonly served?: Pick<Served, "env" | "finish">,
  ) {
    this.env = served?.env ?? {};
  }

  /** Stops serving, and restores the variables. It may be called again. In mode `off` there is no summary. */
  readonly finish = async (): Promise<ReplaySummary | undefined> => {
    this.#ending ??= this.served?.finish("stop");
    return (await this.#ending)?.summary;
  };

  /** Finishes. Throws ReplayMissError for a miss or an unused recording, or in `auto` ReplayNotEvaluatedError. */
  async check(): Promise<void> {
    const miss = firstMiss(await this.finish());
    if (miss && this.mode === "auto") throw new ReplayNotEvaluatedError(miss);
    const failure = miss ?? (await this.#ending)?.failure;
    if (failure) throw new ReplayMissError(failure);
  }
}

/** Replays `fixturesDir/NAME.attest.json` until the session finishes. */
export async function startReplay(name: string, options?: ReplayOptions): Promise<ReplaySession> {
  const given = known(options, "mode", "fixturesDir", "enginePath", "noLive", "allowUnused");
  const [mode, folder] = [resolveMode(given.mode), given.fixturesDir ?? NAMED_FIXTURES_FOLDER];
  if (mode === "off") return new ReplaySession(mode);
  const noLive = given.noLive || isEgressGuarded() || egressBlockRequested();
  const args = flags({ name, "fixtures-dir": folder, mode, "no-live": noLive, "allow-unused": given.allowUnused });
  const { env, finish } = await serve("replay", args, given.enginePath, ReplayError);
  const returnKeys = lendPlaceholderKeys([join(folder, name + FIXTURE_SUFFIX)]);
  return new ReplaySession(mode, { env, finish: (line) => finish(line).finally(returnKeys) });
}
