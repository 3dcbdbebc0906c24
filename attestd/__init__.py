"""The attestd engine. This module stays empty of imports so that `attestd version` is instant."""

__version__ = "0.2.0"

# The upstream release that we are compatible with. Clients demand this exact string.
ENGINE_VERSION = "1.1.0"
PROTOCOL_VERSION = 1
