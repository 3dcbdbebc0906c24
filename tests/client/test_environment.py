"""The variables that the client reads, and those that it sets for a while."""

import os

from attest._environment import lending, own_environment


def test_a_value_that_is_set_between_two_loans_stays(monkeypatch):
    monkeypatch.setenv("SHOP_URL", "first")
    with lending({"SHOP_URL": "outer"}):
        os.environ["SHOP_URL"] = "second"
        with lending({"SHOP_URL": "inner"}):
            assert own_environment()["SHOP_URL"] == "second"
    assert os.environ["SHOP_URL"] == "second"


def test_a_misspelt_strict_mode_is_refused(run_pytest):
    assert "ATTEST_STRICT must be" in run_pytest("def test_it(): pass", ATTEST_STRICT="ture").output
