// These are not the globals, which a test may fake.
import { clearTimeout, setTimeout } from "node:timers";

/** What `work` gives, or else what `late` gives or throws once the time is up. The work itself goes on. */
export async function within<T>(ms: number, work: T | PromiseLike<T>, late: () => T): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise((resolve) => (timer = setTimeout(resolve, ms))).then(late);
  return Promise.race([work, expiry]).finally(() => clearTimeout(timer));
}
