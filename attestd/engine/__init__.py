"""The batch pipeline and the session. Nothing here knows a transport."""

# What a worker runs before its first job.
WARM_UP = "attestd.engine.preparing:warm_up"
