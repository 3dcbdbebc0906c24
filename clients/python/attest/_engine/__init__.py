"""Finding an engine, and talking to it."""
