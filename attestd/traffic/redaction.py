"""Takes secrets out of any JSON value or streamed response.

A secret is a known value, such as a key from the environment or from a request's headers, or text in the shape of
one. Text is searched as it stands, and again with each layer of JSON escapes or percent-encoding taken off. What is
found in a decoded layer is cut from the original.

A check that the agent gives no secret away must fail in a replay too. So a stored response says which of its
request's secrets the model repeated, as `[redacted-2]`, and a replay puts back what its own request has in that place.
"""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote

from attestd.secret_names import HEADER, PARAMETER, SHORTEST_SECRET, VARIABLE, has, is_credential, is_secret
from attestd.traffic.rewriting import Edit, edited, rewrite, rewrite_response
from attestd.traffic.secret_shapes import FLAG, SHAPES
from attestd.wire.display import key_path
from attestd.wire.values import encode

REDACTED = "[redacted]"
_MOST_LAYERS = 3
_NUMBERED = re.compile(r"\[redacted-(\d{1,9})\]")
# A sentence's punctuation is found with the URL before it.
_PUNCTUATION = ".,;:!?*`]"
_IS_MARK = re.compile(rf"\[redacted(?:-[0-9a-f]+)?\][{re.escape(_PUNCTUATION)}]*").fullmatch
# A value that only its place gave away is looked for elsewhere too, if no ordinary word could be taken for it.
_LOOKS_RANDOM = re.compile(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])\S{12,}").fullmatch
_MOST_FOUND = 64
_MOST_CLEAN_BYTES = 2**20

_SECRET_FLAG = re.compile(FLAG, re.IGNORECASE)
_SHAPES = [(shape.kind, [*map(str.lower, shape.hints)], re.compile(shape.pattern, re.ASCII)) for shape in SHAPES]

_Decoder = Callable[[re.Match[str]], str]
_ENCODINGS: list[tuple[str, re.Pattern[str], _Decoder]] = [
    (
        "\\",
        re.compile(r"""\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["'\\/bfnrt]"""),
        lambda found: "'" if found[0] == r"\'" else json.loads(f'"{found[0]}"'),
    ),
    (
        "%",
        re.compile(r"(?i)%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}"),
        lambda found: unquote(found[0])[0],
    ),
]


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """The values of the variables whose names say that they are secret."""
    return [value for name, value in environment.items() if has(VARIABLE, name)]


def credentials_in(headers: Mapping[str, str], url: str = "") -> list[str]:
    """What a request carries to prove who sent it."""
    found = [value for name, value in parse_qsl(url.partition("?")[2]) if has(f"^(?:{PARAMETER})$", name)]
    for name, value in headers.items():
        if name.lower() == "cookie":
            found += [cookie.partition("=")[2] for cookie in value.split(";")]
        elif has(HEADER, name) and not name.lower().endswith("idempotency-key"):
            scheme, _, rest = value.strip().partition(" ")
            found.append(rest if rest and name.lower().endswith("authorization") else value)
            with suppress(ValueError):
                found += [b64decode(rest).decode().partition(":")[2]] if scheme.lower() == "basic" else []
    return [value.strip() for value in found]


class Redactor:
    """Replaces secrets with `[redacted]`. It knows the shapes of common keys, and the values that it is given."""

    def __init__(self, secrets: Iterable[str] = (), *, for_readers: bool = False) -> None:
        """What is only `for_readers` is never replayed, so it loses more than a fixture can."""
        self._for_readers = for_readers
        self._is_secret = is_secret if for_readers else is_credential
        # Gives the secrets that may have come up since, such as those of an environment that the agent has changed.
        self.later_secrets: Callable[[], Iterable[str]] = tuple
        self._found_values: set[str] = set()
        self._secrets: set[str] = set()
        self._spellings: set[str] = set()
        # Texts that are known to hold nothing, since keys, prompts and earlier messages come up again and again.
        self._clean: set[str] = set()
        self._clean_size = 0
        self.learn(secrets)

    @property
    def known(self) -> int:
        """How many secrets it has learnt. What was redacted before this grew may hold a newer one."""
        return len(self._secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in map(str.strip, secrets):
            if len(secret) >= SHORTEST_SECRET and secret not in self._secrets and secret not in REDACTED:
                self._secrets.add(secret)
                self._spellings |= {secret, secret.replace(" ", "+"), *in_base64(secret)}
                self._clean.clear()

    def catch_up(self) -> bool:
        """Learns the later secrets, and those that it has found by their shape. Says whether any was new."""
        known = self.known
        self.learn([*self._found_values, *self.later_secrets()])
        return self.known > known

    def value(self, value: Any) -> Any:
        """A redacted copy of any JSON value."""
        return rewrite(self._without_whole_secrets(value), self._edits)

    def response(self, body: Any, request: Any = None) -> Any:
        """The same for a model's response, which may be a stream with a secret across its deltas.

        With `request`, each mark has the number of its secret in the request, or 0 if it is not there.
        """
        numbers: dict[str, int] = {}
        for number, secret in enumerate(self.secrets_of(request), 1):
            numbers.setdefault(secret, number)

        def numbered(text: str, name: str) -> list[Edit]:
            edits = []
            for start, end, _ in self._edits(text, name):
                if (secret := text[start:end]) not in numbers and secret.rstrip(_PUNCTUATION) in numbers:
                    secret = secret.rstrip(_PUNCTUATION)
                edits.append((start, start + len(secret), f"[redacted-{numbers.get(secret, 0)}]"))
            return edits

        editor = self._edits if request is None else numbered
        redacted = rewrite_response(body, editor, lambda value: rewrite(self._without_whole_secrets(value), editor))
        # Log probabilities spell the text again, a token at a time.
        return body if redacted == body else rewrite_response(redacted, lambda *_: [], _without_logprobs)

    def restored(self, body: Any, request: Any) -> tuple[Any, bool]:
        """A stored response with this request's secrets for its marks, and whether there was one for each."""
        if not _NUMBERED.search(body if isinstance(body, str) else encode(body).decode()):
            return body, True
        self.catch_up()
        secrets = dict(enumerate(self.secrets_of(request), 1))
        marks: set[int] = set()

        def edits(text: str, _: str) -> list[Edit]:
            marks.update(map(int, _NUMBERED.findall(text)))
            return [(*mark.span(), secrets.get(int(mark[1]), REDACTED)) for mark in _NUMBERED.finditer(text)]

        return rewrite_response(body, edits), marks <= secrets.keys()

    def secrets_of(self, value: Any, name: str = "") -> list[str]:
        """As they are spelt, and as often as they occur."""
        if isinstance(value, dict):
            return [secret for key in sorted(value) for secret in self.secrets_of(value[key], key)]
        if isinstance(value, list):
            words = zip(value, _without_flag_values(value) if self._for_readers else value, strict=True)
            return [it for word, kept in words for it in (self.secrets_of(word, name) if word is kept else [word])]
        return [value[start:end] for start, end, _ in self._edits(value, name)] if isinstance(value, str) else []

    def findings(self, value: Any, keys: tuple[str | int, ...] = ()) -> Iterator[tuple[str, str]]:
        """The kind and the path of each secret in a JSON value. A path holds no secret."""
        if isinstance(value, dict):
            for key, member in value.items():
                place = (*keys, edited(key, self._edits(key)))
                yield from ((kind, key_path(place)) for kind in self._kinds(key, ""))
                yield from self.findings(member, place)
        elif isinstance(value, list):
            for index, (item, cleaned) in enumerate(zip(value, _without_flag_values(value), strict=True)):
                place = (*keys, index)
                yield from self.findings(item, place) if item is cleaned else [("flag_value", key_path(place))]
        else:
            kinds = self._kinds(value, str(keys[-1]) if keys else "") if isinstance(value, str) else []
            if not kinds and self.response(value) != value:
                kinds = ["known_value" if isinstance(value, int) else "split_across_deltas"]
            yield from ((kind, key_path(keys)) for kind in kinds)

    def _without_whole_secrets(self, value: Any) -> Any:
        """Those that no search of one string shows: a number, and the word after a flag in a command."""
        if isinstance(value, dict):
            return {key: self._without_whole_secrets(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._without_whole_secrets(item) for item in _without_flag_values(value)]
        return REDACTED if type(value) is int and str(value) in self._secrets else value

    def _kinds(self, text: str, name: str) -> list[str]:
        return list(dict.fromkeys(kind for _, _, kind in self._found(text, name)))

    def _edits(self, text: str, name: str = "") -> list[Edit]:
        edits: list[Edit] = []
        for start, end, kind in sorted(found) if (found := self._found(text, name)) else ():
            if kind != "known_value" and len(self._found_values) < _MOST_FOUND and _LOOKS_RANDOM(text[start:end]):
                self._found_values.add(text[start:end].rstrip(_PUNCTUATION))
            if edits and start < edits[-1][1]:
                start, end = edits[-1][0], max(end, edits.pop()[1])
            edits.append((start, end, REDACTED))
        return edits

    def _found(self, text: str, name: str) -> list[Edit]:
        if name and text and self._is_secret(name, text) and REDACTED not in text and not _NUMBERED.search(text):
            return [(0, len(text), "labelled_value")]
        if len(text) < SHORTEST_SECRET or text in self._clean:
            return []
        found = list(self._search(text, _MOST_LAYERS))
        if not found:
            self._clean_size += len(text) + 100
            if self._clean_size > _MOST_CLEAN_BYTES:
                self._clean, self._clean_size = set(), 0
            self._clean.add(text)
        return found

    def _search(self, text: str, layers: int) -> Iterator[Edit]:
        """The start, end and kind of each secret."""
        for secret in self._spellings:
            start = text.find(secret)
            while start >= 0:
                yield start, start + len(secret), "known_value"
                start = text.find(secret, start + len(secret))
        lowered = text.lower()
        for kind, hints, shape in _SHAPES:
            if any(map(lowered.__contains__, hints)):
                yield from ((*found.span(1), kind) for found in shape.finditer(text) if not _IS_MARK(found[1]))
        for mark, escape, decode in _ENCODINGS if layers else ():
            if mark in text and (plain := escape.sub(decode, text)) != text:
                yield from _in_original(list(self._search(plain, layers - 1)), escape.finditer(text))


def _in_original(found: list[Edit], escapes: Iterator[re.Match[str]]) -> list[Edit]:
    """Positions in decoded text as positions in the text that held these escapes, each of one character."""
    places: list[int] = []
    shifts = [0]
    for escape in escapes if found else ():
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
    return [
        (start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)], kind)
        for start, end, kind in found
    ]


def in_base64(secret: str) -> Iterator[str]:
    """The characters that the secret alone decides, for each of the three ways that it can line up."""
    data = secret.encode(errors="replace")
    for lead in range(3):
        yield b64encode(bytes(lead) + data).decode()[(lead * 4 + 2) // 3 : (lead + len(data)) * 4 // 3]


def _without_flag_values(words: list[Any]) -> list[Any]:
    return [
        REDACTED if isinstance(flag, str) and _is_value(word) and _SECRET_FLAG.fullmatch(flag) else word
        for flag, word in zip([None, *words], words, strict=False)
    ]


def _is_value(word: object) -> bool:
    return isinstance(word, str) and not _IS_MARK(word) and not word.startswith("-")


def _without_logprobs(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: ([] if isinstance(member, list) else None)
            if key in ("logprobs", "logprobsResult")
            else _without_logprobs(member)
            for key, member in value.items()
        }
    return [_without_logprobs(item) for item in value] if isinstance(value, list) else value
