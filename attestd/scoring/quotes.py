"""Whether a judge's quote is really in the text that it was shown. Case and spacing do not matter; all else does."""

from collections.abc import Iterable

from attestd.once import once

# A shorter quote stands in almost any text, so it must be a whole line.
_SHORTEST_QUOTE = 4
_SHORTEST_PHRASE_WORDS = 3


def squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def is_phrase_of(quote: str, text: str) -> bool:
    """For prose, in which a word or two would say nothing, unless they are all of it."""
    # Chinese and Japanese have no spaces to count words by.
    is_long = len(quote.split()) >= _SHORTEST_PHRASE_WORDS or sum(ord(letter) >= 0x3000 for letter in quote) >= 6
    return squeezed(quote) == squeezed(text) or (is_long and squeezed(quote) in squeezed(text))


class Quotable:
    """Code or data, in which one name or value can be the evidence."""

    def __init__(self, text: str) -> None:
        self.text = text

    def other_readings(self) -> Iterable[str]:
        """The other forms in which the text may fairly be quoted."""
        return ()

    def holds(self, quote: str) -> bool:
        """`quote` is squeezed."""
        if len(quote) < _SHORTEST_QUOTE:
            return any(map(str.isalnum, quote)) and quote in self._lines
        return any(quote in reading for reading in self._readings)

    @once
    def _lines(self) -> set[str]:
        """Without the marks that start the lines of a list or a diff."""
        texts = [self.text, *self.other_readings()]
        return {squeezed(line).lstrip("+-") for text in texts for line in text.split("\n")}

    @once
    def _readings(self) -> list[str]:
        return [squeezed(text) for text in (self.text, *self.other_readings())]
