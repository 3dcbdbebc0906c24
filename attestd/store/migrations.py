"""The store's format. Version N is the SQL files in `schema/vN`, which never change once released."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

from attestd.store.database import StoreError, Transaction
from attestd.store.result_terms import fill_terms

FORMAT_VERSION = 2
_SCHEMA = Path(__file__).parent / "schema"


def stored_version(db: Transaction) -> int:
    """The version of a store that has its `store_format` table. Refuses one from a later release."""
    version: int = db.query("SELECT max(version) FROM store_format")[0][0] or 0
    if version > FORMAT_VERSION:
        raise StoreError(f"it has format {version} and this release reads up to {FORMAT_VERSION}; upgrade attestd")
    return version


def migrate(db: Transaction, column_types: Mapping[str, str]) -> None:
    """Brings the store up to date. Call it inside a write transaction, so that only one engine does the work."""
    db.execute("CREATE TABLE IF NOT EXISTS store_format (version INTEGER PRIMARY KEY)")
    for version in range(stored_version(db) + 1, FORMAT_VERSION + 1):
        for script in sorted((_SCHEMA / f"v{version}").glob("*.sql")):
            for statement in Template(script.read_text(encoding="utf-8")).substitute(column_types).split(";\n"):
                if statement.strip():
                    db.execute(statement)
        if version == 2:
            fill_terms(db)
        db.execute("INSERT INTO store_format (version) VALUES (?)", [version])
