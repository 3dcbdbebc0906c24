export { BaseAdapter, BaseProviderAdapter, type ExtractedCall, type ResponseOptions } from "./adapters/base.js";
export { type ConversionOptions, OTelAdapter, OTLPConversionError, Trace, toOtelSpans } from "./adapters/conversion.js";
export { LangChainAdapter } from "./adapters/langchain.js";
export { AnthropicAdapter, GeminiAdapter, OllamaAdapter, OpenAIAdapter } from "./adapters/providers.js";
export { AISDKAdapter, OpenAIAgentsAdapter, type ResultOptions } from "./adapters/results.js";
export { Agent, type AgentFunction, agent, delegate, type WrappedAgent } from "./agent.js";
export { activeBuilder } from "./agent-run.js";
export { type Alert, AlertDispatcher, AlertError, type DispatcherOptions } from "./alerts.js";
export { type Fixture, loadFixture } from "./capture/fixture.js";
export { type CaptureResult, type RecordOptions, record } from "./capture/record.js";
export {
  firstMiss,
  type ReplayMode,
  type ReplayOptions,
  ReplaySession,
  type ReplaySummary,
  resolveMode,
  startReplay,
} from "./capture/replay.js";
export { type ReplayRunOptions, replayRun } from "./capture/replay-run.js";
export { type CallOptions, type Chain, observeChains, type SoftOptions } from "./chain/base.js";
export type {
  CallsMatchOptions,
  Clause,
  ExpectedCall,
  MessagesOptions,
  PreconditionOptions,
} from "./chain/conversation.js";
export { type ApprovedOptions, attestExpect, ExpectChain } from "./chain/expect.js";
export type { Comparison } from "./chain/limits.js";
export type { JsonSchema, JudgeOptions, PolicyOptions, ScoreOptions, TextOptions } from "./chain/output.js";
export type { Operator } from "./chain/tools.js";
export { type ExpectedChanges, type Related, related, WorldChecks } from "./chain/world.js";
export {
  type AttestConfig,
  config,
  environmentFlag,
  environmentNumber,
  isSimulationMode,
  resetConfig,
} from "./config.js";
export * from "./constants.generated.js";
export { ContinuousEvalRunner, type ContinuousOptions, Sampler } from "./continuous.js";
export { printable } from "./diagnostics.js";
export { egressBlockRequested, installEgressGuard, isProviderHost, uninstallEgressGuard } from "./egress.js";
export { AttestClient, type BatchOptions } from "./engine/client.js";
export { resolveEngine } from "./engine/discovery.js";
export { EngineManager, type EngineOptions, type RequestOptions } from "./engine/manager.js";
export { type RunEngine, runEngineOfThread, startRunEngine } from "./engine/run-engine.js";
export {
  AttestError,
  BudgetExceededError,
  CaptureError,
  ConnectionError,
  EgressBlockedError,
  EncodingError,
  EngineTimeoutError,
  EngineVersionMismatchError,
  ProtocolDesyncError,
  ProtocolError,
  ReplayError,
  ReplayMissError,
  ReplayNotEvaluatedError,
  WorldError,
} from "./errors.js";
export { assertionIdOf, IdScope } from "./ids.js";
export { copyEvidence, requestText } from "./json.js";
export { ManualAdapter } from "./manual-adapter.js";
export { known as knownOptions, requireCount, requireRange } from "./options.js";
export type { Pattern } from "./pattern.js";
export {
  type AttestPlugin,
  executePluginAssertion,
  loadPackagePlugins,
  PluginRegistry,
  type PluginResult,
  type PluginType,
  registerPlugin,
  runPlugins,
} from "./plugins.js";
export * from "./proto.js";
export {
  AgentResult,
  Enforceable,
  OUTCOME_FAIL,
  OUTCOME_PASS,
  OUTCOME_SKIP,
  type Outcome,
  renderDiagnostics,
  renderSummary,
} from "./result.js";
export * from "./review/review.js";
export type * as CodeReview from "./review/types.generated.js";
export {
  ENGINE_VERSION,
  ENGINE_VERSION as VERSION,
  FIXTURE_SUFFIX,
  LEAST_TRACE_BYTES,
  TRACE_ROOM,
} from "./rules.generated.js";
export { type FaultOptions, faultInject } from "./simulation/faults.js";
export { type MockTool, MockToolRegistry, mockTool } from "./simulation/mock-tools.js";
export { type PatchedTool, type PatchOptions, patchTool, standIn } from "./simulation/patched-tools.js";
export {
  RepeatResult,
  repeat,
  type ScenarioConfig,
  ScenarioResult,
  type ScenarioTurn,
  scenario,
} from "./simulation/rounds.js";
export { TIER_1, TIER_2, TIER_3, type Tiered, tier } from "./tier.js";
export { type StepOptions, TraceBuilder } from "./trace-builder.js";
export { TraceTree } from "./trace-tree.js";
export {
  readFixture,
  secrets as projectSecrets,
  secretVariables,
  writeFixture,
} from "./watch/fixture-file.js";
export { hostWatches, WatchHost } from "./watch/host.js";
export { lendPlaceholderKeys } from "./watch/placeholder-keys.js";
export { type WatchedRun, type WatchOptions, watch } from "./watch/watch.js";
export type * as Wire from "./wire.generated.js";
export { withFault } from "./world/injection.js";
export { snapshotOfWorlds, type WorldSnapshot } from "./world/running.js";
export { hasWorlds, rewindWorlds, startWorld, type WorldOptions, WorldSession } from "./world/session.js";
export { separateWorlds } from "./world/variables.js";
