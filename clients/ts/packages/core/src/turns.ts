import type { Turn } from "./proto.js";

export interface PlacedMessage {
  role: "user" | "assistant";
  text: string;
  /** How many steps came before it. */
  position: number;
}

/** A turn is a user message, then steps, then an assistant message. Any of the three may be missing. */
export function turnsOf(messages: readonly PlacedMessage[], stepCount: number): Turn[] {
  const turns: Turn[] = [];
  let input: Turn["input"];
  let nextStep = 0;

  function close(position: number, output?: Turn["output"]): void {
    if (!input && !output && position === nextStep) return;
    const steps = Array.from({ length: position - nextStep }, (_, offset) => nextStep + offset);
    turns.push({ index: turns.length, ...(input && { input }), step_indices: steps, ...(output && { output }) });
    input = undefined;
    nextStep = position;
  }

  for (const { role, text, position } of messages) {
    close(position, role === "assistant" ? { message: text } : undefined);
    if (role === "user") input = { message: text };
  }
  close(stepCount);
  return turns;
}
