// Writes the wire types from protocol/schemas: `npm run generate`.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { compile } from "json-schema-to-typescript";

export const TARGET = new URL("../packages/core/src/wire.generated.ts", import.meta.url);
const SCHEMA = new URL("../../../protocol/schemas/messages.json", import.meta.url);

// On the wire, null in an optional member means absent. TypeScript has `?` for that.
function withoutNull(key, value) {
  if (key === "anyOf") return value.filter((choice) => choice.type !== "null");
  return key === "default" ? undefined : value;
}

export function generate() {
  const { $defs } = JSON.parse(readFileSync(SCHEMA, "utf8"), withoutNull);
  for (const { properties } of Object.values($defs)) {
    for (const member of Object.values(properties)) if (Object.keys(member).length === 0) member.tsType = "unknown";
  }
  return compile({ type: "object", $defs }, "Messages", {
    additionalProperties: false,
    unreachableDefinitions: true,
    bannerComment: "// Generated from protocol/schemas/messages.json by `npm run generate`. Do not edit.",
  }).then((text) =>
    text.replace(/^( \*\n)? \* This interface was referenced.*\n.*\n/gm, "").replaceAll("/**\n */\n", ""),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(TARGET, await generate());
