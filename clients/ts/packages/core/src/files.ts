import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { AttestError, messageOf } from "./errors.js";

export function pathOf(file: string | URL): string {
  return typeof file === "string" ? resolve(file) : fileURLToPath(file);
}

export function readJsonFile<T extends object>(path: string): Partial<T> {
  try {
    // TextDecoder drops a byte order mark.
    return JSON.parse(new TextDecoder().decode(readFileSync(path))) ?? {};
  } catch (error) {
    throw new AttestError(`cannot read ${path} as JSON in UTF-8: ${messageOf(error)}`);
  }
}
