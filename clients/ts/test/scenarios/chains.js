import { attestExpect, TraceBuilder } from "@attest-ai/core";
import * as vitest from "vitest";

export const modern = "aroundEach" in vitest;
export const UNEVALUATED = "failed: 1 expect() chain built but never evaluated";
export const UNBOUND = "failed: Attest cannot bind this concurrent test's chain guard";

export const trace = (metadata = {}) =>
  new TraceBuilder("clerk").setOutput({ message: "parcel sent" }).setMetadata(metadata).build();

export const passing = () => attestExpect(trace()).outputContains("parcel");
export const failing = () => attestExpect(trace()).outputContains("letter");
export const soft = () => attestExpect(trace()).outputContains("letter", { soft: true });
export const unjudged = () => attestExpect(trace()).passesJudge("Polite?");

/** Makes concurrent tests overlap: each waits until all have arrived. */
export function meetingOf(count) {
  let release;
  let arrived = 0;
  const complete = new Promise((resolve) => {
    release = resolve;
  });
  return () => {
    if (++arrived === count) release();
    return complete;
  };
}
