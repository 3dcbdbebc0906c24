/**
 * The trace that an adapter returns. Adapters are synchronous and the engine does the reading, so the trace holds the
 * library's raw values. A request sends those as they are. Only code that looks inside the trace, at anything but its
 * ids, has to wait for the engine.
 */
import { inspect } from "node:util";
import { randomId } from "../ids.js";
import { UNREAD } from "../json.js";
import type { JsonObject, Trace } from "../proto.js";
import { tellWorlds } from "../world/running.js";
import { requestBlocking } from "./blocking.js";

const READ_MEMBERS = ["schema_version", "input", "output", "steps", "metadata", "conversation_id", "turns", "handoffs"];

/** `source` is plain data, in a form that the engine's `traces/deferred.py` describes. */
export function unreadTrace(source: JsonObject, agentId: string | undefined): Trace {
  const trace: JsonObject = { trace_id: randomId("trc_", 12), ...(agentId !== undefined && { agent_id: agentId }) };
  let members: JsonObject | undefined;
  tellWorlds("trace");

  function envelope(): JsonObject {
    const ids = Object.keys(trace).filter((name) => !READ_MEMBERS.includes(name));
    return { ...Object.fromEntries(ids.map((name) => [name, trace[name]])), unread_source: source };
  }

  function read(): JsonObject {
    if (members) return members;
    members = (requestBlocking("convert_trace", { source: envelope() }) as { trace: JsonObject }).trace;
    // Reflect, because the trace may be frozen.
    for (const name of READ_MEMBERS) if (!(name in members)) Reflect.deleteProperty(trace, name);
    if (members.agent_id) Reflect.set(trace, "agent_id", members.agent_id);
    return members;
  }

  for (const name of READ_MEMBERS) {
    const set = (value: unknown) => {
      read();
      Object.defineProperty(trace, name, { value, writable: true, enumerable: true, configurable: true });
    };
    Object.defineProperty(trace, name, { get: () => read()[name], set, enumerable: true, configurable: true });
  }
  Object.defineProperty(trace, UNREAD, { value: () => (members ? undefined : envelope()) });
  Object.defineProperty(trace, inspect.custom, { value: () => ({ ...trace }) });
  return trace as unknown as Trace;
}
