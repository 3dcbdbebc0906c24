"""Every limit that the protocol states."""

MIB = 1024 * 1024

# Measured on the `trace` value exactly as it was sent.
MAX_TRACE_BYTES = 10 * MIB
# A full trace plus its assertions. Longer lines are dropped while they stream in.
MAX_LINE_BYTES = 16 * MIB
# For each trace of a tree.
MAX_STEPS = 10_000
# The root is depth 0.
MAX_SUB_TRACE_DEPTH = 5
MAX_ASSERTIONS = 10_000
MAX_ASSERTION_ID_BYTES = 256
# Keeps recursive code, ours and the schema validator's, far from the end of its stack.
MAX_NESTING = 250

MAX_REGEX_BYTES = 10_000
# A schema pattern with a lookaround or backreference can take time quadratic, or worse, in its text.
MAX_BACKTRACKING_CHARACTERS = 2048
# Of the client's timeout. With the rest to spare, slow work gives a row and not an engine restart.
SHARE_OF_TIMEOUT = 0.9
MAX_WORKER_MEMORY_BYTES = 1024 * MIB
# For `initialize`, which the engine reads in its own process.
MAX_INITIALIZE_BYTES = 64 * 1024
# For plugin, embedding and judge specs, which only the engine's own process can use.
MAX_KEPT_SPEC_BYTES = MIB
# For each session.
MAX_OPEN_WATCHES = 256
MAX_WATCHED_BYTES = 512 * MIB
MAX_OPEN_RESERVATIONS = 10_000
# How much of a value a row quotes.
MAX_QUOTE_BYTES = 512
# The published 0.9.0 client cannot read a longer line.
SHORT_REPLY_BYTES = 64 * 1024
