/** A patched tool that is restored with the test. */
import { patchTool } from "@attest-ai/core";
import { owner } from "./guard.js";

/** As `patchTool`, until the test, or the trial, ends. */
export const useTool: typeof patchTool = (holder, key, mock, options) => {
  const attempt = owner();
  if (!attempt || attempt.finished) throw new Error("useTool() works only inside a running test; use patchTool()");
  const patched = patchTool(holder, key, mock, options);
  attempt.bodyRun.cleanups.push(patched.restore);
  return patched;
};
