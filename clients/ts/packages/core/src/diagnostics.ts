import { CI_COMMAND } from "./rules.generated.js";

const CI_COMMANDS = new RegExp(CI_COMMAND, "gi");

/** One line that a terminal or a CI log shows as it stands: what could move the cursor or pass for a command is escaped. */
export function printable(text: string): string {
  return text.replace(CI_COMMANDS, "$&\\").replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, (character) => {
    const named = JSON.stringify(character).slice(1, -1);
    return named === character ? `\\u{${character.codePointAt(0)?.toString(16)}}` : named;
  });
}
