"""A hosted tool has its provider's name for it, whichever framework recorded the call."""

_RENAMED = {
    "openai": {"code_execution": "code_interpreter"},
    "anthropic": {"code_interpreter": "code_execution"},
    "google": {
        "code_interpreter": "code_execution",
        "web_search": "google_search",
        "web_fetch": "url_context",
    },
}
_MAKERS = {"azure": "openai", "gpt": "openai", "claude": "anthropic", "gemini": "google"}


def hosted_name(name: object, *hints: object) -> object:
    """`hints` are the names of the provider or the model, as far as the framework recorded them."""
    words = " ".join(hint.lower() for hint in hints if isinstance(hint, str))
    # A model's name comes first, since one provider may serve several makers' models.
    maker = next((_MAKERS.get(word, word) for word in (*_MAKERS, *_RENAMED) if word in words), "")
    return _RENAMED.get(maker, {}).get(str(name), name)
