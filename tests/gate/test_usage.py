"""What a newcomer is told after a slip on the command line."""

import pytest

from tests.gate.reports import report, save


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        ("policy", 3, "Example: attestd policy evaluate"),
        ("policy --policy p.yaml", 3, "name one of its commands first"),
        ("baseline lst", 2, "unknown command 'lst' (did you mean 'list'?)"),
        ("policy evaluate --polcy p.yaml", 3, "unknown option --polcy (did you mean '--policy'?)"),
        ("report summary --report r.json --policy=p.yaml", 2, "(did you mean '--policy-result'?)"),
        ("check r.json --suite a.yaml --suite b.yaml", 3, "--suite takes one file, and is given twice"),
        ("check r.json p.yaml", 3, "write --suite before it"),
        ("results list --limit ten", 2, "must be a whole number, not 'ten'"),
        ("report junit --report r.json --out ./r.json", 2, "would overwrite an input"),
    ],
)
def test_a_slip_is_named(attestd, tmp_path, words, code, told):
    (tmp_path / "p.yaml").touch()
    before = save(tmp_path / "r.json", report()).read_bytes()
    done = attestd(*words.split())
    assert (done.returncode, done.stdout, (tmp_path / "r.json").read_bytes()) == (code, "", before)
    assert told in " ".join(done.stderr.split())
