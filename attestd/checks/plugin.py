"""A verdict that the client's own code worked out and submitted."""

from typing import Any

from attestd.checks.base import Name, Spec


class PluginSpec(Spec):
    plugin_id: Name
    # For the plugin. The engine runs no plugin code.
    config: Any = None
