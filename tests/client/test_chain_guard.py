"""Every chain must be evaluated. Each test of these suites is named for the outcome that it must have."""

ONE = "1 expect() chain built but never evaluated"


def test_a_test_answers_for_the_chains_that_it_builds(run_pytest):
    run = run_pytest("""
        import threading, unittest
        AT_IMPORT = expect(said()).output_contains("never checked")
        def chain(): return expect(said()).output_contains("refund")

        def test_one_failed(attest): chain()
        def test_two_failed(attest): chain(); chain(); attest.evaluate(chain())
        def test_without_the_fixture_failed(): chain()
        def test_in_a_thread_failed():
            (thread := threading.Thread(target=chain)).start(); thread.join()
        def test_inspected_passed(attest): attest.inspect(chain().output_contains("no"))
        def test_already_skipped(): chain(); pytest.skip("mine")
        def test_already_failed(): chain(); raise KeyError("mine")
        def test_empty_failed(): expect(said())
        def test_empty_and_evaluated_failed(attest): attest.evaluate(expect(said()))
        def test_import_time_is_not_tracked_passed(): assert not AT_IMPORT.evaluated
        def test_world_without_a_check_failed(attest):
            attest.evaluate(done := chain()); done.world(None)
        class TestCase(unittest.TestCase):
            def test_unittest_failed(self): chain()
            def test_unittest_skipped(self): chain(); self.skipTest("mine")
    """)
    run.assert_outcomes_match_names()
    assert run.messages["test_one_failed"].startswith(f"{ONE}\n  test_it.py:11  def chain()")
    assert run.messages["test_two_failed"].startswith("2 expect() chains built but never evaluated")
    assert "Pass each chain to attest.evaluate()" in run.messages["test_two_failed"]
    assert run.messages["test_already_failed"] == "KeyError: 'mine'"
    assert run.messages["test_empty_and_evaluated_failed"].startswith("expect() chain has no assertions; add a check")


def test_appending_reopens_a_chain(run_pytest):
    run = run_pytest("""
        import asyncio
        from attest.assertion_id import assertion_id_of

        def test_reopened_failed(attest):
            attest.evaluate(chain := expect(said()).output_contains("refund"))
            chain.output_contains("issued")

        def test_reopened_after_inspect_failed(attest):
            attest.inspect(chain := expect(said()).output_contains("refund"))
            chain.output_contains("issued")

        def test_appended_in_mid_evaluation_failed(attest):
            chain = expect(said()).output_contains("refund")
            async def main():
                task = asyncio.create_task(attest.evaluate_async(chain))
                await asyncio.sleep(0)
                chain.output_contains("no")
                assert len((await task).assertion_results) == 1
            asyncio.run(main())

        def test_evaluated_again_passed(attest, request):
            chain = expect(said()).output_contains("refund")
            assert chain.assertions[0].assertion_id == ""
            attest.evaluate(chain)
            assert len(attest.evaluate(chain.output_contains("refund")).assertion_results) == 2
            attest.evaluate(other := expect(said()).output_contains("refund"))
            spec = chain.assertions[0].spec
            assert [each.assertion_id for each in chain.assertions + other.assertions] == [
                assertion_id_of(request.node.nodeid, "content", spec, occurrence) for occurrence in range(3)
            ]
    """)
    run.assert_outcomes_match_names()
    assert run.messages["test_appended_in_mid_evaluation_failed"].startswith(ONE)


def test_a_fixtures_chain_belongs_to_the_test_that_sets_it_up(run_pytest):
    run = run_pytest("""
        def chain(): return expect(said()).output_contains("refund")
        @pytest.fixture
        def own(): return chain()
        @pytest.fixture(scope="module")
        def neglected(): return chain()
        @pytest.fixture(scope="session")
        def shared(attest_engine):
            attest_engine.evaluate(built := chain())
            return built
        @pytest.fixture
        def late():
            yield
            chain()

        def test_function_fixture_failed(own): pass
        def test_function_fixture_evaluated_passed(own, attest): attest.evaluate(own)
        def test_first_user_failed(neglected): pass
        def test_later_user_passed(neglected): pass
        def test_evaluated_in_setup_passed(shared): pass
        def test_mutation_failed(shared): shared.output_contains("issued")
        def test_after_the_mutation_passed(shared): assert not shared.evaluated
        def test_mutation_evaluated_passed(shared, attest): attest.evaluate(shared.output_not_contains("sorry"))
        def test_built_in_teardown_error(late): pass
        def test_teardown_after_a_skip_skipped(late): pytest.skip()
    """)
    run.assert_outcomes_match_names()
    [first] = run.rows("test_evaluated_in_setup_passed")
    again = run.rows("test_mutation_evaluated_passed")
    assert {row["scope_id"] for row in again} == {"test_it.py::test_mutation_evaluated_passed"}
    assert first["assertion_id"] not in [row["assertion_id"] for row in again]


def test_evaluating_outside_a_test_is_an_error(run_pytest):
    run = run_pytest("""
        from attest.plugin import AttestEngineFixture
        with pytest.raises(RuntimeError, match="in a test or fixture"):
            AttestEngineFixture().evaluate(expect(said()).output_contains("refund"))
        def test_it_passed(): pass
    """)
    run.assert_outcomes_match_names()
