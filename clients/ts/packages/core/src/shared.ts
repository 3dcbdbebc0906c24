/** State that is one per thread, even when both the ESM and the CommonJS build of this package are loaded. */
export function shared<T>(name: string, create: () => T): T {
  const holder = globalThis as Record<symbol, unknown>;
  const key = Symbol.for(`attest.${name}`);
  holder[key] ??= create();
  return holder[key] as T;
}
