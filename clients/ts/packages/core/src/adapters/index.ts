export { type Alert, AlertDispatcher, AlertError, type DispatcherOptions } from "../alerts.js";
export { ContinuousEvalRunner, type ContinuousOptions, Sampler } from "../continuous.js";
export { BaseAdapter, BaseProviderAdapter, type ExtractedCall, type ResponseOptions } from "./base.js";
export { type ConversionOptions, OTelAdapter, OTLPConversionError, Trace, toOtelSpans } from "./conversion.js";
export { LangChainAdapter } from "./langchain.js";
export { AnthropicAdapter, GeminiAdapter, OllamaAdapter, OpenAIAdapter } from "./providers.js";
