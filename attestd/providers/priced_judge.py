"""Whether the configured judge has a price. The list is slow to load, so a yes is noted for the engines that follow."""

import os
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from attestd import __version__
from attestd.settings import Settings


def missing_price(settings: Settings, model: str) -> str | None:
    """What to tell the user if there is none. No call relies on a note: each looks its price up."""
    question = (__version__, _list_edition(), settings.judge_provider, settings.judge_base_url, model)
    note = settings.cache_dir / f"priced-{sha256(ascii(question).encode()).hexdigest()[:32]}"
    if os.path.exists(note):  # Path.exists raises for a folder that cannot be entered
        return None

    from attestd.providers.calls import Tokens
    from attestd.providers.endpoint import judge_endpoint
    from attestd.providers.prices import price, unpriced

    if price(endpoint := judge_endpoint(settings), model, Tokens(1, 1)) is None:
        return unpriced(endpoint, model)
    if not str(note).startswith("~"):  # a user with no home
        with suppress(OSError):
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.touch(0o600)
    return None


def _list_edition() -> list[tuple[int, float]]:
    """Changes when genai-prices is installed anew. Asking for its version would take 20 ms."""
    package = find_spec("genai_prices")
    files = Path(package.origin).parent.glob("*.py") if package and package.origin else ()
    return sorted((found.st_size, found.st_mtime) for found in map(Path.stat, files))
