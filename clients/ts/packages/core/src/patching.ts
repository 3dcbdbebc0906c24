/** Replaces functions of Node's modules for a while. */
import { syncBuiltinESMExports } from "node:module";
import type { Loose } from "./adapters/values.js";

export type Undo = () => void;
export type Wrapped = (...args: Loose[]) => Loose;

/** `around` gets the function that it replaces, then that function's arguments. */
export function wrap(owner: object, name: string, around: (original: Wrapped, ...args: Loose[]) => unknown): Undo {
  const holder = owner as Record<string, Wrapped>;
  const original = holder[name] as Wrapped;
  let isOn = true;
  // A proxy keeps the function's own members, such as those of a mock.
  const wrapper = new Proxy(original, {
    apply: (_, self, args) => (isOn ? around(original.bind(self), ...args) : original.apply(self, args)),
  });
  holder[name] = wrapper;
  return () => {
    // The wrapper stays, and does nothing, if someone has kept it or wrapped it in turn.
    isOn = false;
    if (holder[name] === wrapper) holder[name] = original;
  };
}

/** Makes the changes show in named imports too, and returns what takes them all back. */
export function undoAll(changes: Undo[]): Undo {
  syncBuiltinESMExports();
  return () => {
    for (const undo of changes) undo();
    syncBuiltinESMExports();
  };
}
