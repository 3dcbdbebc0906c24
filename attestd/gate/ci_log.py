"""Text from a report, for a CI job's log, where it must not become a workflow command."""

from attestd.wire.display import clip, printable


def log_safe(text: str) -> str:
    """One line without the runner's older `##[command]` form, which it obeys anywhere in a line."""
    return printable(text).replace("##[", r"##\[")


def log_excerpt(text: str) -> str:
    return log_safe(clip(text))
