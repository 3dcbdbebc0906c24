"""`attestd cache`: what judges and embedding models have already measured."""

import os
from contextlib import closing

from attestd.cli.command import Parser, exit_with, print_json
from attestd.settings import Settings, SettingsError
from attestd.store.database import StoreError
from attestd.store.model_cache import KINDS, CacheStats, ModelCache
from attestd.store.opening import DEFAULT_OWNER, open_store
from attestd.wire.display import printable
from attestd.wire.limits import MIB


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd cache",
        description="Show or clear the judge and embedding caches. History, budgets, baselines and results stay.",
    )
    parser.add_argument("action", choices=("stats", "clear"), help="show entries and sizes, or remove every entry")
    parser.add_argument("kind", nargs="?", choices=KINDS, help="default: both")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(arguments)
    with exit_with(1, SettingsError, StoreError):
        settings = Settings.from_environment(os.environ)
        with closing(open_store(settings)) as store:
            kinds = [options.kind] if options.kind else KINDS
            caches = {kind: ModelCache(store, settings, DEFAULT_OWNER, kind) for kind in kinds}
            document: dict[str, object] = {"store": store.location}
            lines = [f"{'store':11}{printable(store.location)}"]
            for kind, cache in caches.items():
                if options.action == "stats":
                    document[kind] = stats = cache.stats()
                    lines.append(f"{kind:11}{describe(stats)}")
                else:
                    document[kind] = {"removed": (removed := cache.clear())}
                    lines.append(f"{kind:11}{_entries(removed)} removed")
    if options.json:
        print_json(document)
    else:
        print("\n".join(lines))
    return 0


def describe(stats: CacheStats) -> str:
    return f"{_entries(stats.entries)}, {stats.bytes / MIB:.1f} of {stats.max_bytes // MIB} MB"


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
