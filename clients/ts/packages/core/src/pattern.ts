/**
 * A regex literal as an RE2 pattern that matches the same texts. What RE2 spells differently is translated, and what
 * it cannot say is refused. It reads whole characters, as JavaScript does with the `u` flag.
 */
import { types } from "node:util";
import { EncodingError } from "./errors.js";

/** A string is RE2 already. */
export type Pattern = string | RegExp;

const TOKEN = /\\[pPu]\{[^}]*\}|\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\.|./gsu;
const BREAKS = String.raw`\r\x{2028}\x{2029}`;
// RE2's own \s is ASCII only, and lacks the vertical tab.
const SPACES = String.raw`\s\v\pZ\x{feff}`;
const NOT_SPACES = String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const IS_CLASS = /^\\(?:[dDwWsS]$|[pP]\{)/;

export function patternText(pattern: Pattern): string {
  if (!types.isRegExp(pattern)) return pattern;
  const flags = pattern.flags.replace(/[^ims]/g, "");
  return (flags && `(?${flags})`) + new Translation(pattern).text();
}

class Translation {
  readonly #tokens: string[];
  #at = 0;
  #depth = 0;

  constructor(private readonly pattern: RegExp) {
    this.#tokens = pattern.source.match(TOKEN) ?? [];
  }

  text(): string {
    const flag = /[^dgimsu]/.exec(this.pattern.flags);
    if (flag) this.#refuse(`the flag ${flag[0]}`);
    let text = "";
    while (this.#at < this.#tokens.length) text += this.#term(this.#take());
    return text;
  }

  #term(token: string): string {
    if (token === "[") return this.#class();
    if (token === "(") return this.#group();
    if (token === ")") this.#depth--;
    if (token === "." && !this.pattern.dotAll) return `[^\\n${BREAKS}]`;
    if (token === "\\s" || token === "\\S") return `[${token === "\\S" ? "^" : ""}${SPACES}]`;
    if ((token === "^" || token === "$") && this.pattern.multiline) return this.#lineEdge(token);
    if (token === "{" && /^(?:\d+,)?0\d/.test(this.#rest(12))) this.#refuse("a count with a leading zero");
    return token === "\\b" ? token : this.#character(token, /^[*+?{]/.test(this.#rest(1)));
  }

  #group(): string {
    this.#depth++;
    if (this.#rest(1) !== "?" || this.#rest(2) === "?:") return "(";
    if (!/^\?<[^=!]/.test(this.#rest(3))) this.#refuse("a lookaround or a modifier");
    this.#at = this.#tokens.indexOf(">", this.#at) + 1;
    return "(";
  }

  /** RE2's lines end only at \n. Taking the other breaks in is the same only where nothing lies beyond them. */
  #lineEdge(token: string): string {
    const beyond = this.#tokens[token === "^" ? this.#at - 2 : this.#at] ?? "|";
    if (this.#depth > 0 || beyond !== "|") this.#refuse(`${token} inside a pattern with the flag m`);
    return `(?:${token}|[${BREAKS}])`;
  }

  #class(): string {
    const negation = this.#rest(1) === "^" ? this.#take() : "";
    const members = this.#tokens.slice(this.#at, this.#tokens.indexOf("]", this.#at));
    this.#at += members.length + 1;
    if (members.length === 0) return negation ? "(?s:.)" : this.#refuse("an empty class");
    let text = "";
    for (let at = 0; at < members.length; at++) {
      const [first = "", dash, last] = members.slice(at, at + 3);
      text += this.#member(first);
      if (dash !== "-" || last === undefined) continue;
      text += `${IS_CLASS.test(first) || IS_CLASS.test(last) ? "\\-" : "-"}${this.#member(last)}`;
      at += 2;
    }
    return `[${negation}${text}]`;
  }

  #member(token: string): string {
    if (token === "\\s" || token === "\\S") return token === "\\s" ? SPACES : NOT_SPACES;
    return token === "[" || token === "-" ? `\\${token}` : this.#character(token, true);
  }

  /** `isAlone`: in a class or before a count, where JavaScript without `u` would take half of an emoji. */
  #character(token: string, isAlone: boolean): string {
    const { unicode } = this.pattern;
    if (/^\\(?:[dDwWtnrfv]|x..|[ -/:-@[-`{-~])$/.test(token)) return token;
    const hex = (unicode ? /^\\u\{?([\da-f]+)/i : /^\\u([\da-f]+)/i).exec(token)?.[1];
    if (hex && !/^0*d[89a-f]..$/i.test(hex)) return `\\x{${hex}}`;
    const property = unicode && /^(\\[pP]\{)(?:(?:Script|sc)=(\w+)|([LMNPSZ][a-z]?))\}$/.exec(token);
    if (property) return `${property[1]}${property[2] ?? property[3]}}`;
    if (token.startsWith("\\")) this.#refuse(token);
    if (token.length > 1 && isAlone && !unicode) this.#refuse(`${token} without the flag u`);
    return token;
  }

  #take(): string {
    return this.#tokens[this.#at++] ?? "";
  }

  #rest(tokens: number): string {
    return this.#tokens.slice(this.#at, this.#at + tokens).join("");
  }

  #refuse(part: string): never {
    throw new EncodingError(
      `${this.pattern} has ${part}, which the engine's RE2 lacks or reads differently; rewrite the pattern without it`,
    );
  }
}
