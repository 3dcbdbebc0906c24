"""Model APIs: one small adapter for each, behind the one path that every call takes, which is `caller.Caller`."""
