import { AttestError } from "./errors.js";
import { known } from "./options.js";
import { OFF_WORDS, ON_WORDS } from "./rules.generated.js";
import { shared } from "./shared.js";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface AttestConfig {
  /** Evaluate deterministic checks only, and call no model. */
  simulation: boolean;
}

const chosen = shared<Partial<AttestConfig>>("config", () => ({}));

/** Stores the given options, and returns all that are in force. */
export function config(options: Partial<AttestConfig> = {}): AttestConfig {
  chosen.simulation = known(options, "simulation").simulation ?? chosen.simulation;
  return { simulation: isSimulationMode() };
}

export function isSimulationMode(): boolean {
  return chosen.simulation ?? environmentFlag("ATTEST_SIMULATION");
}

export function resetConfig(): void {
  chosen.simulation = undefined;
}

/** A misspelt value is an error: read as "off", it would spend money or hide a skip. */
export function environmentFlag(name: string, environment: Environment = process.env): boolean {
  const value = environment[name]?.trim().toLowerCase() ?? "";
  if (ON_WORDS.includes(value)) return true;
  if (OFF_WORDS.includes(value)) return false;
  throw new AttestError(`${name} must be 1, true, yes, 0, false or no`);
}

export function environmentNumber(name: string, environment: Environment = process.env): number | undefined {
  const text = environment[name]?.trim();
  if (!text) return undefined;
  if (!Number.isFinite(Number(text))) throw new AttestError(`${name} must be a number`);
  return Number(text);
}
