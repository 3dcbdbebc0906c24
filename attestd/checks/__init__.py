"""Layers 1 to 4: each check is a pure function of its spec and a trace."""
