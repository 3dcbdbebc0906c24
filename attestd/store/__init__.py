"""Everything that outlives a process. The SQL runs unchanged on SQLite and PostgreSQL."""
