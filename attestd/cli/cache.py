"""`attestd cache`: what judges and embedding models have already measured."""

from attestd.cli.command import Parser, print_json
from attestd.cli.services import Bound
from attestd.cli.store_access import using
from attestd.store.model_cache import KINDS, CacheStats, Kind, ModelCache
from attestd.wire.display import counted, printable
from attestd.wire.limits import MIB


class Caches(Bound):
    def location(self) -> str:
        return self._store.location

    def stats(self, kind: Kind) -> CacheStats:
        return ModelCache(self._store, self._settings, self._owner, kind).stats()

    def clear(self, kind: Kind) -> int:
        return ModelCache(self._store, self._settings, self._owner, kind).clear()


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="attestd cache",
        description="Show or clear the judge and embedding caches. History, budgets, baselines and results stay.",
    )
    parser.add_argument("action", choices=("stats", "clear"), help="show entries and sizes, or remove every entry")
    parser.add_argument("kind", nargs="?", choices=KINDS, help="default: both")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(arguments)
    with using(Caches) as caches:
        document: dict[str, object] = {"store": (location := caches.location())}
        lines = [f"{'store':11}{printable(location)}"]
        for kind in [options.kind] if options.kind else KINDS:
            if options.action == "stats":
                document[kind] = stats = caches.stats(kind)
                lines.append(f"{kind:11}{describe(stats)}")
            else:
                document[kind] = {"removed": (removed := caches.clear(kind))}
                lines.append(f"{kind:11}{counted(removed, 'entry')} removed")
    if options.json:
        print_json(document)
    else:
        print("\n".join(lines))
    return 0


def describe(stats: CacheStats) -> str:
    return f"{counted(stats.entries, 'entry')}, {stats.bytes / MIB:.1f} of {stats.max_bytes // MIB} MB"
