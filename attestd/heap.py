"""Tunes memory for a process that decodes much JSON."""

import gc

# Decoded JSON has no cycles, and the default of 700 would scan it again and again while it is built.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
# glibc maps each large buffer afresh, at a page fault for every 4 KiB, until it has once freed one as large.
_REUSED_BUFFER_BYTES = 4 * 1024 * 1024


def tune_heap() -> None:
    """Call it after the imports, whose objects are then never scanned again."""
    bytes(_REUSED_BUFFER_BYTES)
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
