"""Ways to get a trace out of an agent. Each adapter's module loads when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attest.adapters.anthropic import AnthropicAdapter as AnthropicAdapter
    from attest.adapters.base import BaseAdapter as BaseAdapter
    from attest.adapters.base import BaseProviderAdapter as BaseProviderAdapter
    from attest.adapters.crewai import CrewAIAdapter as CrewAIAdapter
    from attest.adapters.gemini import GeminiAdapter as GeminiAdapter
    from attest.adapters.google_adk import GoogleADKAdapter as GoogleADKAdapter
    from attest.adapters.langchain import LangChainAdapter as LangChainAdapter
    from attest.adapters.langchain import LangChainCallbackHandler as LangChainCallbackHandler
    from attest.adapters.llamaindex import LlamaIndexInstrumentationHandler as LlamaIndexInstrumentationHandler
    from attest.adapters.manual import ManualAdapter as ManualAdapter
    from attest.adapters.ollama import OllamaAdapter as OllamaAdapter
    from attest.adapters.openai import OpenAIAdapter as OpenAIAdapter
    from attest.adapters.otel import OTelAdapter as OTelAdapter
    from attest.adapters.otel import to_otel_spans as to_otel_spans
    from attest.adapters.results import OpenAIAgentsAdapter as OpenAIAgentsAdapter
    from attest.adapters.results import PydanticAIAdapter as PydanticAIAdapter
else:
    _MODULES = {
        "AnthropicAdapter": "anthropic",
        "BaseAdapter": "base",
        "BaseProviderAdapter": "base",
        "CrewAIAdapter": "crewai",
        "GeminiAdapter": "gemini",
        "GoogleADKAdapter": "google_adk",
        "LangChainAdapter": "langchain",
        "LangChainCallbackHandler": "langchain",
        "LlamaIndexInstrumentationHandler": "llamaindex",
        "ManualAdapter": "manual",
        "OTelAdapter": "otel",
        "OllamaAdapter": "ollama",
        "OpenAIAdapter": "openai",
        "OpenAIAgentsAdapter": "results",
        "PydanticAIAdapter": "results",
        "to_otel_spans": "otel",
    }
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
