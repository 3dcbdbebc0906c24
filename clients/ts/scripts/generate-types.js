// Writes the wire types from protocol/schemas: `npm run generate`.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { compile } from "json-schema-to-typescript";

const SOURCE = new URL("../packages/core/src/", import.meta.url);
export const TARGETS = {
  "messages.json": new URL("wire.generated.ts", SOURCE),
  "review.json": new URL("review/types.generated.ts", SOURCE),
};

// On the wire, null in an optional member means absent. TypeScript has `?` for that.
function withoutNull(key, value) {
  if (key === "anyOf") return value.filter((choice) => choice.type !== "null");
  return key === "default" ? undefined : value;
}

// A review's results hold their nulls. A title would make a type of each member.
function withoutTitles(key, value) {
  return key === "default" || (key === "title" && typeof value === "string") ? undefined : value;
}

export function generate(name) {
  const schema = readFileSync(new URL(`../../../protocol/schemas/${name}`, import.meta.url), "utf8");
  const { $defs } = JSON.parse(schema, name === "review.json" ? withoutTitles : withoutNull);
  for (const { properties } of Object.values($defs)) {
    for (const member of Object.values(properties)) if (Object.keys(member).length === 0) member.tsType = "unknown";
  }
  return compile({ type: "object", $defs }, "Messages", {
    additionalProperties: false,
    unreachableDefinitions: true,
    bannerComment: `// Generated from protocol/schemas/${name} by \`npm run generate\`. Do not edit.`,
  }).then((text) =>
    text.replace(/^( \*\n)? \* This interface was referenced.*\n.*\n/gm, "").replaceAll("/**\n */\n", ""),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [name, target] of Object.entries(TARGETS)) writeFileSync(target, await generate(name));
}
