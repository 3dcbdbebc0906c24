// The same rule as the engine's `printable`, for text that never reaches the engine.
const CI_COMMAND =
  /##(?:vso|teamcity)?(?=\[)|^\s*:(?=:)|(?<!\S):(?=:(?:error|warning|notice|debug|group|endgroup|echo|stop-commands|(?:add|set|save|remove)-[a-z]))/gi;

/** One line that a terminal or a CI log shows as it stands: what could move the cursor or pass for a command is escaped. */
export function printable(text: string): string {
  return text.replace(CI_COMMAND, "$&\\").replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, (character) => {
    const named = JSON.stringify(character).slice(1, -1);
    return named === character ? `\\u{${character.codePointAt(0)?.toString(16)}}` : named;
  });
}
