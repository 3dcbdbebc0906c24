from random import Random

import pytest

from attestd.documents import read_document
from attestd.files import FileProblem
from tests.robustness.agent_readers import AGENT_READERS
from tests.robustness.mutations import mutate
from tests.robustness.readers import READERS


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_or_refused(name):
    read, seeds = READERS[name]
    random = Random(name)
    for _ in range(60 if name in AGENT_READERS else 300 + 4 * len(seeds)):
        data = random.choice(seeds)
        for _ in range(random.randint(1, 3)):
            data = mutate(data, random)
        read(data)


MERGES = "k0: &k0 {a: 1}\n" + "".join(f"k{n + 1}: &k{n + 1} {{<<: [*k{n}, *k{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soft: !!bool ture", "ture"),
        ("count: !!int ''", "a tag"),
        ("%YAML 1.9\n---\na: 1", "directive"),
        ("!!omap [a: 1, a: 2]", "a tag"),
        (MERGES, "aliases expand"),
        ("a:\xa01\nb: 2", "line 1 has a no-break space"),
        ("&loop [*loop]", "aliases expand"),
        pytest.param(f"[&long {'x' * 10_000}{', *long' * 2000}]", "expand to more than 16 MiB", id="long alias"),
        pytest.param("[" * 3000, "nested over 50 deep", id="brackets"),
        pytest.param("x" * 2**22, "over the limit of 2 MiB", id="long line"),
    ],
)
def test_odd_yaml_is_refused_by_name(tmp_path, text, cause):
    (path := tmp_path / "suite.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(FileProblem, match=cause):
        read_document(path)


def test_a_mistake_in_deep_json_is_named(tmp_path):
    (path := tmp_path / "suite.json").write_text("[" * 600 + "]" * 600)
    assert str(read_document(path).problem([0], "is wrong")) == f"{path}: [0]: is wrong"


@pytest.mark.parametrize(("text", "found"), [("```json\n[]", "'```json'"), ("[1,", "the end of the file")])
def test_broken_json_is_quoted(tmp_path, text, found):
    (path := tmp_path / "suite.json").write_text(text)
    with pytest.raises(FileProblem, match=f":1: invalid JSON: .*found {found}"):
        read_document(path)
