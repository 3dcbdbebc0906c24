// What watch() adds to a model call, beside the same call unwatched. The model answers at once, on loopback.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { watch } from "@attest-ai/core";
import { startModel } from "../test/support/model.js";
import { ask, askOverHttp } from "../test/watching/agent.js";

const ROUNDS = 3;
const TEXT = "Refund order A-17, please. ".repeat(150);

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const rounded = (value) => Number(value.toFixed(3));

export async function watching() {
  const model = await startModel();
  const folder = mkdtempSync(join(tmpdir(), "attest-bench-"));
  process.env.ATTEST_RECORD = "once";
  const rows = [];
  for (const [library, send, calls] of [
    ["fetch", ask, 15],
    ["fetch", ask, 500],
    ["node:http", askOverHttp, 50],
  ]) {
    async function agent() {
      const times = [];
      for (let call = 0; call < calls; call++) {
        const start = performance.now();
        await send(`${call}: ${TEXT}`, model.url);
        times.push(performance.now() - start);
      }
      model.requests.length = 0;
      return { call: median(times), ended: performance.now() };
    }
    const replay = join(folder, `${rows.length}.attest.json`);
    await watch(agent, { replay });
    const seen = { plain: [], watched: [], reading: [], replayed: [] };
    for (let round = 0; round < ROUNDS; round++) {
      seen.plain.push((await agent()).call);
      const { value } = await watch(agent);
      seen.watched.push(value.call);
      seen.reading.push((performance.now() - value.ended) / calls);
      const start = performance.now();
      await watch(agent, { replay });
      seen.replayed.push((performance.now() - start) / calls);
    }
    rows.push({
      library,
      calls,
      "plain ms a call": rounded(median(seen.plain)),
      "watching adds": rounded(median(seen.watched) - median(seen.plain)),
      "reading, at the end": rounded(Math.min(...seen.reading)),
      "a replay, start to finish": rounded(Math.min(...seen.replayed)),
    });
  }
  model.stop();
  rmSync(folder, { recursive: true });
  return rows;
}
