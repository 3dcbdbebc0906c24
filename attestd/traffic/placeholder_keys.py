"""Some SDKs refuse to be built without a key, though a replay sends nothing. They get a placeholder."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attestd.wire.listener_url import PLACEHOLDER_KEY

# What a fixture holds if the provider was called, and the variables that its SDK reads. The first gets the placeholder.
KEYS = {
    '"provider": "openai"': ("OPENAI_API_KEY",),
    '"path": "/openai/': ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    '"provider": "anthropic"': ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    '"path": "/v1beta/models/': ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
# The Vercel AI SDK has its own names for these.
AI_SDK_KEYS = {"AZURE_OPENAI_API_KEY": "AZURE_API_KEY", "GOOGLE_API_KEY": "GOOGLE_GENERATIVE_AI_API_KEY"}
KEY_VARIABLES = frozenset(name for names in (*KEYS.values(), AI_SDK_KEYS.values()) for name in names)


def keys_needed_by(fixture: Path) -> list[str]:
    names = [KEYS[mark][0] for mark in _marks_in(fixture, fixture.stat().st_mtime_ns)]
    return names + [AI_SDK_KEYS[name] for name in names if name in AI_SDK_KEYS]


def missing_keys(fixtures: Iterable[Path], environment: Mapping[str, str]) -> dict[str, str]:
    """Placeholders for these fixtures' providers, and no others: an agent may choose its model by its keys."""
    missing = {mark: names for mark, names in KEYS.items() if not any(map(environment.get, names))}
    wanted, folders = set(), {Path.cwd()}
    for path in fixtures if missing else ():
        with suppress(OSError):  # reading it as a fixture reports this
            wanted |= _marks_in(path, path.stat().st_mtime_ns) & missing.keys()
            folders.add(path.parent)
    # A library that loads a .env file leaves a variable alone if it is set.
    dotenv = _dotenv_text(folders) if wanted else ""
    unloaded = [missing[mark] for mark in wanted if not re.search(rf"\b(?:{'|'.join(missing[mark])}) *= *\S", dotenv)]
    return {names[0]: PLACEHOLDER_KEY for names in unloaded}


@lru_cache(maxsize=4096)
def _marks_in(path: Path, changed_ns: int) -> set[str]:
    content = path.read_bytes()
    return {mark for mark in KEYS if mark.encode() in content}


def _dotenv_text(folders: set[Path]) -> str:
    texts = []
    for folder in folders.union(*(folder.parents for folder in folders)):
        if os.path.isfile(path := folder / ".env"):
            with suppress(OSError):
                texts.append(path.read_text(errors="replace"))
    return re.sub(r"(?m)^\s*#.*", "", "\n".join(texts))
