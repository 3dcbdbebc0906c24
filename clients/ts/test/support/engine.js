import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AttestClient, EngineManager } from "@attest-ai/core";
import { inject, onTestFinished } from "vitest";

export function temporaryFolder() {
  return mkdtempSync(join(inject("installed"), "t-"));
}

/** A client whose engine stops with the test. */
export async function startClient(options, variables) {
  const client = new AttestClient(new EngineManager(options));
  onTestFinished(() => client.engine.stop());
  await client.engine.start(variables);
  return client;
}

/** An engine that misbehaves. `answer` is the source of a function from a request to its result. */
export function scriptedEngine({ version = "1.1.0", answer = () => ({}), folder = temporaryFolder() } = {}) {
  const path = join(folder, "attest-engine");
  const source = `#!${process.execPath}
    if (process.argv[2] === "version") console.log("attest-engine ${version}");
    else require("node:readline").createInterface(process.stdin).on("line", (line) => {
      const request = JSON.parse(line);
      const greeting = { engine_version: "1.1.0", compatible: true, capabilities: [] };
      const result = ["initialize", "shutdown"].includes(request.method) ? greeting : (${answer})(request);
      if (result) console.log(JSON.stringify({ id: request.id, result }));
    });`;
  writeFileSync(path, source, { mode: 0o755 });
  return path;
}
