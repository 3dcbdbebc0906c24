/** The traces that a local store keeps without being asked. It takes only so much, as `attestd/wire/trace_room.py` says. */
import { copyEvidence, environmentFlag, LEAST_TRACE_BYTES, TRACE_ROOM, type Wire } from "@attest-ai/core";
import type { Meta } from "./record.js";
import { worker } from "./worker.js";

/** The bytes that are left. */
export interface Room {
  bytes: number;
}

// Each worker has this much, since these traces also show which secrets a failure quotes.
const failingRoom: Room = { bytes: TRACE_ROOM.failing };
const ownPassingRoom = newPassingRoom();

/**
 * The main process counts a run's room down, and each worker starts from what is then left. Otherwise every file would
 * send as much as the store takes of the whole run.
 */
export function newPassingRoom(): Room {
  return { bytes: TRACE_ROOM.passing };
}

/** Call it when the test has ended, with each of its batches and the trace that it evaluated. */
export function offerTraces(traces: Map<Wire.RecordedBatch, unknown>, hasFailed: boolean, meta: Meta): void {
  // A report needs those of a failed test too: they show which secrets its error may quote.
  if (environmentFlag("ATTEST_NO_RECORDING") && !hasFailed) return;
  const holds = ({ rows }: Wire.RecordedBatch) => rows.every(({ status }) => status === "pass");
  const batches = [...traces.keys()].filter((batch) => !batch.trace && !batch.local_trace);
  const hasPassed = !hasFailed && batches.every(holds);
  const room = hasPassed ? (worker()?.providedContext.attestPassingRoom ?? ownPassingRoom) : failingRoom;
  for (const batch of batches.sort((one, other) => Number(holds(one)) - Number(holds(other)))) {
    if (room.bytes < LEAST_TRACE_BYTES) return;
    batch.local_trace = copyEvidence(traces.get(batch), "trace");
    const bytes = Math.max(JSON.stringify(batch.local_trace).length, LEAST_TRACE_BYTES);
    room.bytes -= bytes;
    if (hasPassed) meta.attestPassingBytes = (meta.attestPassingBytes ?? 0) + bytes;
  }
}
