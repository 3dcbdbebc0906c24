"""--attest-trials."""

SUITE = """
    @pytest.fixture
    def play(attest):
        '''Each call plays the next letter: Pass, Fail, Soft, Unproven, Raise, or Nothing.'''
        calls = []
        def play(script):
            calls.append(letter := script[len(calls)])
            if letter == "N": return
            chain = expect(said("no" if letter == "F" else "refund", cost_usd=None if letter == "U" else 0.5))
            chain.output_contains("refund").cost_under(0.1 if letter == "S" else 1, soft=True)
            if letter == "R": raise KeyError("boom")
            attest.enforce(attest.evaluate(chain))
        return play

    half = pytest.mark.attest_min_pass_rate(0.5)
    def test_all(play): play("PPSP")
    def test_one_miss(play): play("PFPP")
    def test_one_error(play): play("PRPP")
    @half
    def test_tolerated(play): play("PRFP")
    def test_partly_unproven(play): play("PUUP")
    def test_unproven(play): play("UUUU")
    def test_nothing(play): play("NNNN")
    def test_only_errors(play): play("RRRR")
    def test_own_skip(play): play("PPPP"); pytest.skip("mine")
    def test_forgotten(play): play("PPPP"); expect(said()).output_contains("x")
    @pytest.mark.attest_budget(max_cost_usd=1)
    def test_spent(play): play("PPPP")
    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_anyio(attest, anyio_backend, play): play("PFPP")
    @pytest.mark.asyncio
    async def test_asyncio(play): play("PPRP")
    RUNS = []
    def test_plain(): RUNS.append(1); assert RUNS == [1]
"""
PLUGINS = (
    "-p",
    "anyio.pytest_plugin",
    "-p",
    "pytest_asyncio.plugin",
    "-o",
    "asyncio_default_fixture_loop_scope=function",
)


def test_the_pass_rate_decides(run_pytest):
    run = run_pytest(SUITE, "--attest-trials=4", *PLUGINS)
    passed = {name for name, outcome in run.outcomes.items() if outcome == "passed"}
    assert passed == {"test_all", "test_tolerated", "test_partly_unproven", "test_spent", "test_plain"}, run.output
    for name, start in {
        "test_one_miss": "3/4 trials passed (pass rate 0.75) below min pass rate 1.00\n\nTrial 2: Attest diagnostic",
        "test_unproven": "not evaluated: missing_evidence ×4 — metadata.cost_usd absent. Record cost_usd in each trace "
        "that calls a model; 0 counts as a value, and a negative number does not.",
        "test_nothing": "not evaluated: no assertions in 4 trials",
        "test_only_errors": "KeyError: 'boom'",
        "test_own_skip": "mine",
        "test_forgotten": "4 expect() chains built but never evaluated",
        "test_anyio[asyncio]": "3/4 trials passed (pass rate 0.75) below min pass rate 1.00\n\nTrial 2",
        "test_asyncio": "3/4 trials passed (pass rate 0.75) below min pass rate 1.00\n\ntrial 3 raised",
    }.items():
        assert run.messages[name].startswith(start)
    assert run.messages["test_one_error"].endswith('  at test_it.py:18  if letter == "R": raise KeyError("boom")')
    assert "test_it.py::test_partly_unproven: 2/2 trials passed (2 not evaluated)" in run.output
    assert "test_it.py::test_spent: stopped after 2 of 4 trials: test budget spent" in run.output
    assert [run.test(name).get("trials") for name in ("test_all", "test_spent", "test_own_skip", "test_plain")] == [
        4,
        2,
        1,
        None,
    ]

    rows = run.rows("test_tolerated")
    assert [row["trial"] for row in rows] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert len(run.test("test_tolerated")["assertion_ids"]) == 2
    blamed = {(row["status"], row["failure_class"], row["explanation"]) for row in rows if row["trial"] == 2}
    assert blamed == {("hard_fail", "broken_code", "trial 2 raised KeyError: 'boom'")}

    single = run_pytest(None, "-k", "test_all", *PLUGINS)
    assert single.test("test_all")["assertion_ids"] == [row["assertion_id"] for row in single.rows("test_all")]
    assert "trials" not in single.test("test_all")


def test_strict_counts_an_unproven_trial_as_failed(run_pytest):
    run = run_pytest(SUITE, "--attest-trials=4", "--attest-strict", "--attest-min-pass-rate=0.75", *PLUGINS)
    assert run.outcomes["test_one_miss"] == run.outcomes["test_tolerated"] == "passed"
    assert run.messages["test_partly_unproven"].startswith(
        "2/4 trials passed (pass rate 0.50) below min pass rate 0.75"
    )
    assert run.messages["test_unproven"].startswith("--attest-strict: not evaluated: missing_evidence ×4")
    assert run.outcomes["test_nothing"] == "failed"


def test_a_chain_that_grows_keeps_its_ids_in_every_trial(run_pytest):
    source = """
        def test_it_passed(attest):
            attest.evaluate(chain := expect(said()).output_contains("refund"))
            attest.evaluate(chain.output_contains("refund"))
    """
    rows = run_pytest(source, "--attest-trials=2").rows("test_it_passed")
    first, second = dict.fromkeys(row["assertion_id"] for row in rows)
    assert [row["assertion_id"] for row in rows] == [first, first, second] * 2
