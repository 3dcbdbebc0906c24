"""Chooses the database that the settings ask for."""

from attestd.settings import Settings
from attestd.store.database import Database
from attestd.store.postgres import PostgresDatabase
from attestd.store.sqlite import SqliteDatabase

# Whose rows these are, everywhere but in a daemon that is open to a group.
DEFAULT_OWNER = ""


def open_store(settings: Settings, read_only: bool = False) -> Database:
    """Touches nothing until the first transaction. A `read_only` store is never created, migrated or changed."""
    if settings.store_url:
        return PostgresDatabase(settings.store_url, read_only=read_only)
    return SqliteDatabase(settings.cache_dir / "attestd.db", read_only=read_only)
