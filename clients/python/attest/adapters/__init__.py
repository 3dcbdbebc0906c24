"""Ways to get a trace out of an agent."""

from attest.adapters.manual import ManualAdapter

__all__ = ["ManualAdapter"]
