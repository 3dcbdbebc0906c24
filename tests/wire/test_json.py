import json
import math
import unicodedata

import msgspec
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from attestd.checks.text import fold
from attestd.wire.canonical import NotCanonical, canonical_json
from attestd.wire.display import clip, printable
from attestd.wire.limits import MAX_NESTING
from attestd.wire.repair import mask, repair
from attestd.wire.spec_text import parse_spec
from attestd.wire.values import identity, nests_too_deeply
from tests.support.json_values import json_values

tricky_text = st.text(st.sampled_from(["\\", '"', "u", "d", "8", "N", "a", "[", "{", "]", "\ud83d", "\ude00", "\n"]))


@given(json_values)
def test_canonical_json_is_rfc_8785(value):
    assert canonical_json(value) == rfc8785.dumps(value)


def test_large_integers_become_the_nearest_double():
    assert canonical_json([2**53 + 1, 10**21]) == b"[9007199254740992,1e+21]"


@pytest.mark.parametrize("value", [math.nan, 10**400, {"\ud800": 1}, ["\udc00"], {1: 2}, {1, 2}])
def test_some_values_have_no_canonical_form(value):
    with pytest.raises(NotCanonical):
        canonical_json(value)


@given(st.lists(tricky_text | st.sampled_from([math.nan, math.inf, -math.inf, -1, "NaN", "-Infinity"])))
def test_repair_changes_only_what_json_forbids(items):
    def expected(item):
        if isinstance(item, str):
            return item.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return item if math.isfinite(item) else {"$nonfinite": json.dumps(item)}

    text = json.dumps(items).encode()
    assert msgspec.json.decode(repair(text)) == [expected(item) for item in items]
    assert len(mask(text)) == len(text)
    assert (msgspec.json.decode(mask(text)) == msgspec.json.decode(repair(text))) == (repair(text) == text)


@given(tricky_text, st.integers(MAX_NESTING - 2, MAX_NESTING + 2), st.booleans())
def test_nesting_is_measured_outside_strings(text, depth, objects):
    value = text * 40
    for _ in range(depth - 1):
        value = {text: value} if objects else [text, value]
    assert nests_too_deeply(json.dumps([[], value, {}]).encode()) == (depth > MAX_NESTING)


@pytest.mark.parametrize("text", [rb'{"a":1,"a":2}', rb'{"s":{"a":1,"\u0061":1}}', rb'{"a":1,"a":"\u003a"}'])
def test_a_spec_may_not_repeat_a_key(text):
    with pytest.raises(ValueError, match="duplicate key"):
        parse_spec("content", text)


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        (3, 3.0, True),
        ("3", 3, False),
        (True, 1, False),
        ([True], [1], False),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1.0}, True),
        ([], {}, False),
    ],
)
def test_json_equality(left, right, equal):
    assert (identity(left) == identity(right)) is equal


@given(st.text(st.sampled_from("aZ ßİΣςÉe\u0301—注ǅ\u1100\u1161😀K")), st.sampled_from([1, 9000]))
def test_folding_is_nfc_and_casefold_at_any_length(text, times):
    assert fold(text * times) == unicodedata.normalize("NFC", text * times).casefold().encode()


@given(st.text(), st.integers(3, 40))
def test_clip_keeps_to_its_bytes(text, limit):
    clipped = clip(text, limit)
    assert len(clipped.encode()) <= limit
    assert clipped == text if len(text.encode()) <= limit else text.startswith(clipped.removesuffix("..."))


def test_printable_disarms_terminal_codes():
    assert printable("é\x1b[2J\r\n\u202e") == r"é\x1b[2J\r\n\u202e"


def test_every_character_folds_as_its_decomposition_does():
    # Folding looks only at the characters beyond ASCII to see whether the text needs normalizing.
    composed = [char for char in map(chr, range(0x20000)) if not unicodedata.is_normalized("NFD", char)]
    for char in composed:
        expected = unicodedata.normalize("NFC", f"a{char}é").casefold().encode()
        assert fold(f"a{unicodedata.normalize('NFD', char)}é") == fold(f"a{char}é") == expected
