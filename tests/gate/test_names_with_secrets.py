"""A test is the same test whether or not a secret was taken out of its name."""

import pytest

from attestd.gate.case_results import parent_of
from attestd.gate.mutation import basis_of
from attestd.identity import identity_of
from attestd.results.keeping import Redaction
from attestd.results.recording import assess
from attestd.store.results import key_of
from attestd.traffic.quotations import Quotations
from attestd.wire.report import TestRow as Entry
from tests.gate.reports import case, place, report, row

KEYS = "first-made-up-key", "second-made-up-key"


def run(secrets, statuses=("pass", "pass"), spec="a"):
    tests, rows = [], []
    for number, (key, status) in enumerate(zip(KEYS, statuses, strict=True)):
        test = case(f"test_a[{key}]", "passed" if status == "pass" else "failed")
        tests.append(test := test | {each: Quotations(secrets).name(test[each]) for each in ("test_id", "name")})
        members = {"type": "content", "spec_hash": spec * 64, "scope_id": test["test_id"], **place(test)}
        rows.append(row(f"a2_{spec}{number}", status, **members))
    return report(rows, tests)


@pytest.mark.parametrize(("before", "after"), [((), KEYS), (KEYS, ()), (KEYS[:1], KEYS)])
def test_the_gate_and_compare_pair_it_with_its_other_form(before, after, gate, cli):
    edited = gate("regression: {}", run(after, spec="b"), baseline=run(before))
    assert (edited.code, len(edited.json["changed"])) == (0, 2)
    assert [each["cases"] for each in edited.json["sets"]] == [2]
    compared = cli("compare", run(before), run(after, ("pass", "hard_fail")), "--json").json
    assert (compared["paired"], len(compared["broken"])) == (2, 1)


def test_a_gate_pairs_a_record_with_its_other_form(gate):
    def checked(secrets, statuses):
        return report(
            [row("a", it, record=Quotations(secrets).name(key)) for key, it in zip(KEYS, statuses, strict=True)]
        )

    before, after = checked((), ["pass", "hard_fail"]), checked(KEYS, ["hard_fail", "pass"])
    assert gate("block_on_regression: true", after, baseline=before).code == 1


@pytest.mark.parametrize("words", ["sk-" + "a1" * 10, "https://shop.test/?token=a1b2", "--password=a1b2", KEYS[1]])
def test_a_redacted_name_keeps_its_file_its_set_and_its_identity(words):
    name = f"tests/{KEYS[0]}.py::test_a[{KEYS[0]} {words}]"
    partly, shown = Quotations().name(name), Quotations(KEYS).name(name)
    assert words not in shown
    assert Quotations(KEYS).name(partly) == Quotations(KEYS).name(shown) == shown
    assert (parent_of(shown), identity_of(shown)) == (parent_of(name), identity_of(name))
    assert basis_of("tests", [(shown, "content", "a")]) == basis_of("tests", [(name, "content", "a")])


@pytest.mark.parametrize("name", ["test_postgres_v2[1]", "TestShop::test_postgres_is_up", "test_postgres_a[x::y]"])
def test_a_password_that_is_a_word_stays_in_a_functions_name(name):
    test = Entry("passed", f"my tests/test_x.py::{name}", name)
    assert Redaction(["postgres"]).named(test, [])[0] == test


def test_a_generated_functions_name_loses_its_secret():
    test = Entry("passed", "tests/test_x.py::test_login_0_swordfish", "test_login_0_swordfish")
    assert "swordfish" not in repr(Redaction(["swordfish"]).named(test, []))


def test_it_has_one_history_in_the_store():
    test = Entry("passed", f"tests/test_x.py::test_a[{KEYS[0]}]")
    plain, redacted = (assess(test, [], Redaction(secrets)).entry for secrets in ((), KEYS))
    assert plain.test_id != redacted.test_id
    assert plain.test_key == redacted.test_key == key_of(test.test_id)
