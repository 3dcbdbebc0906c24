"""Watching, recording and replaying an agent's model calls. docs/reference/recording.md has the rules.

`watch.Watch` is one watched run, and the way in for every caller. It has no socket and touches no file:

- `recording` turns its calls into a `fixture`, through `redaction` (the `secret_shapes`) and `placeholders` (values
  that differ from run to run). Both change JSON and streams with `rewriting`.
- `matching` finds the recording that answers a request, and `misses` explains why none does.
- `drafts` writes a fixture's first checks, and `spans` adds what OpenTelemetry saw to the trace.

`model_calls` says which requests to watch, and `listener` puts watches behind a loopback port, for other processes.
"""
