"""What a newcomer is told after a slip on the command line."""

import pytest

from tests.gate.reports import report, save
from tests.support.traces import run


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


@pytest.mark.parametrize("slip", ["runs.json --jobs 0", "runs.json --verbos", "runs.json --suite p.yaml", ""])
def test_a_slip_in_check_removes_the_old_report_and_no_other_file(attestd, tmp_path, slip):
    check = {"type": "content", "spec": {"target": "output.message", "check": "contains", "value": "lyon"}}
    (tmp_path / "p.yaml").write_text("assertions: [")
    runs = save(tmp_path / "runs.json", {"trace": run(), "assertions": [check]})
    assert attestd("check", "runs.json", "--report", "r.json").returncode == 0
    assert attestd("check", "--report", "r.json", "--help").returncode == 0
    assert (tmp_path / "r.json").exists()
    for named in ("r.json", "runs.json"):
        assert attestd("check", *slip.split(), "--report", named).returncode == 3
    assert ((tmp_path / "r.json").exists(), runs.exists()) == (False, True)
