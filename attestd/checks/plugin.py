"""A verdict that the client's own code worked out and submitted."""

from typing import Any

from attestd.checks.base import Name, Spec


class PluginSpec(Spec):
    """Your own code accepts the run.

    The client runs the plugin and submits its verdict before the other checks are sent. If it submitted nothing, the
    result is `missing_evidence`.
    """

    plugin_id: Name
    """The name under which the plugin is registered."""
    config: Any = None
    """Any JSON, for the plugin to read."""
