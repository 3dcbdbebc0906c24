"""The quick YAML reader gives what the full one does, or declines."""

import random
from pathlib import Path

import pytest

from attestd.documents import parse_document
from attestd.plain_yaml import NotPlain, read_plain
from tests.world.support import SHOP

PATH = Path("it.yaml")
SOUND = ["a: 1\nb:\n  - x\n  - {c: d, e: [1, 2.5]}\n", "- 'a'\n- \"b\"\n- |\n  t\n  u\n- >\n  f\n\n  g\n"]
PIECES = [
    *"a0-:,[]{}#'\"|>?!&*~.=\\ \n\té",
    ": ",
    "- ",
    "\n  ",
    "no",
    "null",
    "1e3",
    "0x1",
    "010",
    "1:30",
    "2020-01-02",
]


def read_fully(text):
    """The quick reader declines any text with a tab."""
    return parse_document(f"#\t\n{text}", PATH).value


def test_it_agrees_with_the_full_reader():
    generator, agreed = random.Random(1), 0
    for _ in range(400):
        text = generator.choice(SOUND)
        place = generator.randrange(len(text))
        text = text[:place] + generator.choice(PIECES) + text[place + generator.randrange(3) :]
        try:
            value = read_plain(text)
        except NotPlain:
            continue
        assert repr(value) == repr(read_fully(text)), text
        agreed += 1
    assert agreed > 100


@pytest.mark.parametrize("text", ["a: 1\na: 2", "a: &x 1", "a: 2020-01-02", "<<: {a: 1}", "[1]\n---\n[2]", "[" * 99])
def test_it_declines_what_needs_the_full_reader(text):
    with pytest.raises(NotPlain):
        read_plain(text)


def test_a_world_is_plain_and_still_has_its_lines():
    assert read_plain(SHOP.read_text()) == read_fully(SHOP.read_text())
    assert parse_document(SOUND[0], PATH).line_of(["b", 1]) == 4
