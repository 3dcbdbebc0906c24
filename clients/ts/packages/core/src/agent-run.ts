/**
 * The builder of a running agent, which knows the agents that run inside it. One that starts takes its place among
 * the steps at once, and its trace is filled in when the outer one is built, so its calls are kept however it ends.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { inspect, isDeepStrictEqual } from "node:util";
import { isThenable } from "./json.js";
import type { Step, StepError, Trace } from "./proto.js";
import { shared } from "./shared.js";
import { stepError, TraceBuilder } from "./trace-builder.js";
import { TraceTree } from "./trace-tree.js";
import { tellWorlds } from "./world/running.js";

const RECORD_STEPS =
  "Add its calls to the builder, or return an adapter's trace. " +
  "If it really made none, call builder.setMetadata({ tool_calls_recorded: true }).";

const RECORD_FAULT =
  "Catch the error, and add the call with { error }. " +
  "If it is no tool call, call builder.setMetadata({ tool_calls_recorded: true }).";

const MOST_COMPARED = 100;

/** The builder of the agent that is running. */
export const activeBuilder = shared("activeBuilder", () => new AsyncLocalStorage<TraceBuilder>());

/** A task may outlive the run that made it, and is then inside none. */
export function runningAgent(): AgentRun | undefined {
  const run = activeBuilder.getStore() as AgentRun | undefined;
  return run?.root?.isRunning ? run : undefined;
}

// The members that one run reads of another are not #private, since the two may come from different builds.
export class AgentRun extends TraceBuilder {
  root: AgentRun = this;
  isRunning = true;
  error: StepError | undefined;
  /** The agents that ran inside this one, with the index of each one's step. */
  readonly #children: { run: AgentRun; index: number }[] = [];
  /**
   * An agent may record a patched tool's call itself, before or after it. By the tool's name, these are the places of
   * the patched calls, and the number of its own records, that have not been paired yet.
   */
  readonly #patched = new Map<string, number[]>();
  readonly #ownCalls = new Map<string, number>();
  readonly #pending = new Set<Step>();

  /** The name of each function that an injected fault kept from running, and so from recording its call. */
  readonly faults: string[] = [];
  readonly name: string;

  constructor(
    name: string | undefined,
    readonly needsSteps = true,
  ) {
    super(name);
    this.name = name ?? "agent";
  }

  /** Calls `work` as the running agent, then `finish` with its value. It is asynchronous only if `work` is. */
  perform<T>(work: () => unknown, finish: (value: unknown) => T): T | Promise<T> {
    runningAgent()?.adopt(this);
    tellWorlds("begin");
    const stop = () => {
      if (this.isRunning) tellWorlds("end");
      this.isRunning = false;
    };
    const end = (value: unknown) => {
      stop();
      return finish(value);
    };
    const fail = (error: unknown): never => {
      stop();
      this.error = stepError(error) ?? { type: "error" };
      throw error;
    };
    try {
      const returned = activeBuilder.run(this, work);
      return isThenable(returned) ? Promise.resolve(returned).then(end).catch(fail) : end(returned);
    } catch (error) {
      return fail(error);
    }
  }

  adopt(run: AgentRun): void {
    run.root = this.root;
    run.setParentTraceId(this.getTraceId());
    const step: Step = { type: "agent_call", name: run.name };
    const previous = this.#children.at(-1);
    if (previous?.run.isRunning) {
      // Neither can have seen the other's results.
      const other = this.trace.steps[previous.index] as Step;
      other.reply_id ??= previous.run.getTraceId();
      step.reply_id = other.reply_id;
    }
    this.#children.push({ run, index: this.trace.steps.length });
    this.append(step);
  }

  /** The caller fills in the step's result, and calls what this returns once the call is over. */
  addPatchedCall(step: Step): () => void {
    const [other] = this.#pending;
    if (other) {
      // Neither can have seen the other's result.
      other.reply_id ??= `patched-${this.trace.steps.length}`;
      step.reply_id = other.reply_id;
    }
    this.#pending.add(step);
    const own = this.#ownCalls.get(step.name);
    if (own) this.#ownCalls.set(step.name, own - 1);
    else {
      const places = this.#patched.get(step.name) ?? [];
      this.#patched.set(step.name, places);
      places.push(this.trace.steps.length);
      super.append(step);
    }
    return () => this.#pending.delete(step);
  }

  /** Takes the output of a trace that the agent returned, and its steps unless they are here already. */
  endWith(trace: Trace, { nested }: { nested: boolean }): void {
    if (!new TraceTree(this.traceSoFar()).flatten().some((each) => each.trace_id === trace.trace_id)) {
      const sub_trace = { ...trace, parent_trace_id: this.getTraceId() };
      const twice = !nested && trace.steps.find(({ name }) => this.#patched.get(name)?.length);
      if (twice)
        throw new Error(
          `the trace that ${this.name} returned has the calls of ${twice.name}; patch it with { record: false }`,
        );
      if (nested)
        this.addStep({ type: "agent_call", name: trace.agent_id ?? "agent", result: trace.output, sub_trace });
      else this.merge(trace);
    }
    this.setOutput(trace.output);
  }

  override traceSoFar(): Trace {
    const trace = super.traceSoFar();
    for (const { run, index } of this.#children) {
      const sub_trace = { ...run.traceSoFar(), parent_trace_id: trace.trace_id };
      const step: Step = { ...(trace.steps[index] as Step), sub_trace, ...(run.error && { error: run.error }) };
      if (Object.keys(sub_trace.output).length > 0) step.result = sub_trace.output;
      else sub_trace.output = { message: null };
      trace.steps[index] = step;
      for (const each of run.isRunning ? [trace, sub_trace] : []) {
        markIncomplete(each, `agent ${run.name} was still at work`, "Wait for it before its caller returns.");
      }
    }
    if (trace.metadata?.tool_calls_recorded) return trace;
    if (this.faults.length > 0 && this.faults.length > trace.steps.filter(showsAFault).length) {
      const cause = `an injected fault stopped a call to ${this.faults[0]}, and no failed step shows it`;
      markIncomplete(trace, cause, RECORD_FAULT);
    }
    if (this.needsSteps && trace.steps.length === 0) {
      markIncomplete(trace, `agent ${this.name} recorded no step`, RECORD_STEPS);
    }
    return trace;
  }

  /** The place of the patched call with the same arguments, or else of the latest. */
  #takePatched({ name, args }: Step): number | undefined {
    const places = this.#patched.get(name) ?? [];
    const recent = places.slice(-MOST_COMPARED);
    const same = recent.findIndex((index) => isDeepStrictEqual(this.trace.steps[index]?.args, args));
    return places.splice(same < 0 ? -1 : same - recent.length, 1)[0];
  }

  /** A step that holds the trace of an agent that is already nested here takes the place of its step. */
  protected override append(step: Step): void {
    const id = step.sub_trace?.trace_id;
    const position = id === undefined ? -1 : this.#children.findLastIndex(({ run }) => run.getTraceId() === id);
    const [child] = position < 0 ? [] : this.#children.splice(position, 1);
    const isCall = step.type === "tool_call";
    const index = child?.index ?? (isCall ? this.#takePatched(step) : undefined);
    if (index === undefined) {
      if (isCall) this.#ownCalls.set(step.name, (this.#ownCalls.get(step.name) ?? 0) + 1);
      super.append(step);
      return;
    }
    const { reply_id } = this.trace.steps[index] as Step;
    if (reply_id && !child) step.reply_id ??= reply_id;
    this.trace.steps[index] = step;
  }
}

function showsAFault({ error, result }: Step): boolean {
  return Boolean(error) || inspect(result).includes("Injected fault");
}

function markIncomplete(trace: Trace, cause: string, remedy: string): void {
  const recording_gaps = [...(trace.metadata?.recording_gaps ?? []), { cause, remedy }];
  trace.metadata = { ...trace.metadata, tool_calls_recorded: false, recording_gaps };
}
