/** Where the user's code called us. An error that surfaces later, or in a hook, would otherwise point nowhere. */
export class CallSite {
  readonly #holder: { stack?: string } = {};

  constructor() {
    Error.captureStackTrace(this.#holder, CallSite);
  }

  pointHere<E>(error: E): E {
    if (error instanceof Error) {
      const frames = (this.#holder.stack ?? "")
        .split("\n")
        .slice(1)
        .filter((frame) => !frame.includes("@attest-ai"));
      error.stack = [`${error.name}: ${error.message}`, ...frames].join("\n");
    }
    return error;
  }
}
