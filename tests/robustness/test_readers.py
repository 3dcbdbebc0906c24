from random import Random

import pytest

from attestd.files import FileProblem, read_document
from tests.robustness.mutations import mutate
from tests.robustness.readers import READERS


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_or_refused(name):
    read, seeds = READERS[name]
    random = Random(name)
    for _ in range(300 + 4 * len(seeds)):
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
        ("&loop [*loop]", "aliases expand"),
    ],
)
def test_odd_yaml_is_refused_by_name(tmp_path, text, cause):
    (path := tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(FileProblem, match=cause):
        read_document(path)
