import type { ErrorData } from "./proto.js";

export class AttestError extends Error {
  override name = "AttestError";
}

/** A value that JSON cannot carry. The message starts with its path. */
export class EncodingError extends AttestError {
  override name = "EncodingError";
}

/** The request was lost, because the engine exited, restarted or could not be reached. */
export class ConnectionError extends AttestError {
  override name = "ConnectionError";
}

export class EngineTimeoutError extends AttestError {
  override name = "EngineTimeoutError";

  constructor(
    readonly method: string,
    readonly timeoutMs: number,
  ) {
    super(`the engine did not answer ${method} within ${timeoutMs} ms; ATTEST_ENGINE_TIMEOUT sets this, in seconds`);
  }
}

export class EngineVersionMismatchError extends AttestError {
  override name = "EngineVersionMismatchError";

  constructor(
    readonly enginePath: string,
    readonly source: string,
    readonly found: string,
    readonly required: string,
  ) {
    super(`the engine at ${enginePath} (from ${source}) is version ${found}, but this client needs ${required}`);
  }
}

/** The engine's reply does not belong to the request. */
export class ProtocolDesyncError extends AttestError {
  override name = "ProtocolDesyncError";

  constructor(
    message: string,
    readonly diagnostics: readonly string[] = [],
  ) {
    super([message, ...diagnostics].join("\n  "));
  }
}

/** The engine refused the request. */
export class ProtocolError extends AttestError {
  override name = "ProtocolError";

  constructor(
    readonly code: number,
    readonly errorMessage: string,
    readonly data?: ErrorData,
  ) {
    super(data?.detail && !errorMessage.includes(data.detail) ? `${errorMessage}: ${data.detail}` : errorMessage);
  }
}

/** A run could not be recorded, or a fixture could not be read or run again. */
export class CaptureError extends AttestError {
  override name = "CaptureError";
}

export class ReplayError extends AttestError {
  override name = "ReplayError";
}

/** The agent made a model call that its fixture does not hold. */
export class ReplayMissError extends ReplayError {
  override name = "ReplayMissError";
}

/** A miss in `auto` mode that could not be sent to a live model. */
export class ReplayNotEvaluatedError extends ReplayError {
  override name = "ReplayNotEvaluatedError";
}

/** A simulated world cannot be started or read. */
export class WorldError extends AttestError {
  override name = "WorldError";
}

export class EgressBlockedError extends AttestError {
  override name = "EgressBlockedError";
}

/** A watched agent's model call was not sent. */
export class BudgetExceededError extends AttestError {
  override name = "BudgetExceededError";

  constructor(
    message: string,
    /** The whole run is out of money, through no fault of this test. */
    readonly isRun = false,
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
