/** Keeps a forgotten `await` from hiding a failure. */

/** Knows whether anyone has asked for its outcome. `await` calls `then` on a subclass. */
class WatchedPromise<T> extends Promise<T> {
  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  observed = false;

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  override then<A = T, B = never>(
    onFulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    onRejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.observed = true;
    return super.then(onFulfilled, onRejected);
  }
}

export class Outstanding {
  readonly #pending = new Set<Promise<unknown>>();
  readonly #rejections: { error: unknown; promise: WatchedPromise<unknown>; late: boolean }[] = [];
  #unattended = false;

  watch<T>(work: Promise<T>): Promise<T> {
    const promise = new WatchedPromise<T>((resolve, reject) => work.then(resolve, reject));
    // The rejection is reported by `missedErrors`, in its own test, and not as an unhandled one.
    promise.catch(() => {});
    promise.observed = false;
    const settled: Promise<unknown> = work
      .catch((error) => this.#rejections.push({ error, promise, late: this.#unattended }))
      .then(() => this.#pending.delete(settled));
    this.#pending.add(settled);
    return promise;
  }

  /** The test's own code has stopped, so it will not see what fails from now on. */
  abandon(): void {
    this.#unattended = true;
  }

  /** Waits for everything, and returns the errors that the test's own code did not see. */
  async missedErrors(): Promise<unknown[]> {
    this.abandon();
    while (this.#pending.size > 0) await Promise.all(this.#pending);
    return this.#rejections
      .splice(0)
      .filter(({ promise, late }) => late || !promise.observed)
      .map(({ error }) => error);
  }
}
