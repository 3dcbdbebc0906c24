/** The traces that a local store keeps without being asked. It takes only so much, as `attestd/wire/trace_room.py` says. */
import { copyEvidence, environmentFlag, type Wire } from "@attest-ai/core";

const LEAST_BYTES = 4096;
const room = { failing: 16 * 2 ** 20, passing: 2 * 2 ** 20 };

/** Call it when the test has ended, with each of its batches and the trace that it evaluated. */
export function offerTraces(traces: Map<Wire.RecordedBatch, unknown>, hasFailed: boolean): void {
  // A report needs those of a failed test too: they show which secrets its error may quote.
  if (environmentFlag("ATTEST_NO_RECORDING") && !hasFailed) return;
  const holds = ({ rows }: Wire.RecordedBatch) => rows.every(({ status }) => status === "pass");
  const batches = [...traces.keys()].filter((batch) => !batch.trace && !batch.local_trace);
  const kind = hasFailed || !batches.every(holds) ? "failing" : "passing";
  for (const batch of batches.sort((one, other) => Number(holds(one)) - Number(holds(other)))) {
    if (room[kind] < LEAST_BYTES) return;
    batch.local_trace = copyEvidence(traces.get(batch), "trace");
    room[kind] -= Math.max(JSON.stringify(batch.local_trace).length, LEAST_BYTES);
  }
}
