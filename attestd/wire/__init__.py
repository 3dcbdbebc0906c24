"""Protocol v1 as types and pure functions. Nothing here does I/O."""
