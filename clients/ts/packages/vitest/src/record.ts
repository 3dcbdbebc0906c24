/** What a worker tells the reporter, in a task's `meta.attest`. */
import { type AssertionResult, addUsage, NO_USAGE, type Trace, type Usage } from "@attest-ai/core";

export interface Batch {
  rows: AssertionResult[];
  /** Only with ATTEST_REPORT_TRACES. */
  trace?: Trace;
}

export interface Totals {
  usage: Usage;
  totalCost: number;
  totalDurationMs: number;
  budgetExceeded: boolean;
}

export interface TaskRecord {
  /** Of a test's last attempt. */
  batches: Batch[];
  /** Of all its attempts, since each one spent money. */
  totals: Totals;
  simulated?: boolean;
  trials?: { run: number; summary: string[] };
}

export interface Meta {
  attest?: TaskRecord;
}

export const NO_TOTALS: Totals = { usage: NO_USAGE, totalCost: 0, totalDurationMs: 0, budgetExceeded: false };

export function addTotals(first: Totals, second: Totals): Totals {
  return {
    usage: addUsage(first.usage, second.usage),
    totalCost: first.totalCost + second.totalCost,
    totalDurationMs: first.totalDurationMs + second.totalDurationMs,
    budgetExceeded: first.budgetExceeded || second.budgetExceeded,
  };
}

export function rowsOf(batches: readonly Batch[]): AssertionResult[] {
  return batches.flatMap((batch) => batch.rows);
}
