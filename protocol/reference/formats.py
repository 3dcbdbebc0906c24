"""The formats of files and of messages, each with the string that follows its declaration."""

from collections.abc import Iterator

from attestd.traces.formats.catalog import FORMATS
from attestd.traces.messages.reader import MESSAGE_FORMATS
from protocol.reference.source import constant_text, described


def files() -> Iterator[str]:
    yield ", ".join(f"[`{name}`](#{name})" for name in sorted(FORMATS))
    for name in sorted(FORMATS):
        yield f"### `{name}`"
        yield constant_text("attestd.traces.formats", FORMATS[name], f"the format {name}")


def messages() -> Iterator[str]:
    """The first line of a description is the format's name."""
    texts = [constant_text("attestd.traces.messages", each, "a format of messages") for each in MESSAGE_FORMATS]
    for text in sorted(texts, key=str.lower):
        title, _, rest = text.partition("\n\n")
        yield from (f"### {title} messages" if "Messages" not in title else f"### {title}", described(rest, title))
