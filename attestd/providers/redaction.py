"""Removes secrets from what a server says, however it spells them.

The text is read word by word. A word's escapes (percent, backslash, HTML) are undone, and its case and punctuation
dropped. The whole word goes if it then holds eight characters in a row of a secret, or of the secret in Base64 or hex,
or if it is a masked secret such as `sk-ab***wxyz`. Quotes and brackets end a word, so JSON stays JSON.
"""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_REDACTED = "[redacted]"
_PART = 8
# Any other escape is matched alone, so that the n of \n does not start a word.
_WORDS = re.compile(r"(?:[\w!#$%&*+./;=?@^|~-]|[…•]|\\{1,8}(?:u[0-9a-f]{4}|x[0-9a-f]{2}|/))++|\\.", re.ASCII | re.I)
_ESCAPES = re.compile(r"\\{1,8}(?:u00|x)(?=[0-9a-fA-F]{2})")
_ENTITIES = re.compile(r"&#?\w{1,10};")
_MASKED = re.compile(r"([\w-]*+)(?:[*•]{2,}|\.{3,}|…)([\w-]*)\.?$")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [secret for secret in secrets if secret]
        self._parts = {
            part
            for secret in self._secrets
            for spelling in map(_bare, _spellings(secret.encode()))
            for part in _parts(spelling)
            # A placeholder such as sk-no-key-required is made of ordinary words.
            if not (part.isalpha() and secret.islower() and part in _bare(secret))
        }

    def __call__(self, text: str) -> str:
        if not self._secrets:
            return text
        text = _WORDS.sub(lambda word: _REDACTED if self._reveals(word[0]) else word[0], text)
        for secret in self._secrets:  # one with a space or a quote is several words
            text = text.replace(secret, _REDACTED)
        return text

    def _reveals(self, word: str) -> bool:
        for _ in range(3):  # each proxy on the way may have escaped it again
            word = _ENTITIES.sub(lambda entity: html.unescape(entity[0]), unquote(_ESCAPES.sub("%", word)))
        if any(secret in word for secret in self._secrets) or not self._parts.isdisjoint(_parts(_bare(word))):
            return True
        masked = _MASKED.match(word.rpartition("=")[2])
        if not masked or len(masked[1] + masked[2]) < 4:
            return False
        return any(secret.startswith(masked[1]) and secret.endswith(masked[2]) for secret in self._secrets)


def _spellings(secret: bytes) -> Iterator[str]:
    yield secret.decode()
    yield secret.hex()
    # Base64 takes three bytes at a time, so its letters depend on where the secret starts.
    yield from (b64encode(secret[start:]).decode() for start in range(3))


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _parts(text: str) -> Iterator[str]:
    return (text[start : start + _PART] for start in range(len(text) - _PART + 1))
