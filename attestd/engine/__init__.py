"""The batch pipeline and the session. Nothing here knows a transport."""
