"""A verdict decides its test even when its exception, or its result, never reaches the test's own code."""

CHAINS = """
        import asyncio, threading
        from concurrent.futures import ThreadPoolExecutor

        def good(): return expect(said()).output_contains("refund")
        def bad(): return expect(said()).output_contains("receipt")
        def unproven(): return expect(said()).cost_under(1)
"""


def test_in_tasks_and_threads(run_pytest):
    run = run_pytest(
        CHAINS
        + """
        def abandon(evaluation):
            async def main():
                asyncio.create_task(evaluation)
                await asyncio.sleep(0)
            asyncio.run(main())
        def gather(attest, *chains):
            async def main(): await asyncio.gather(*map(attest.evaluate_async, chains))
            asyncio.run(main())

        def test_abandoned_failed(attest): abandon(attest.evaluate_async(bad()))
        def test_abandoned_skipped(attest): abandon(attest.evaluate_async(unproven()))
        def test_abandoned_passed(attest): abandon(attest.evaluate_async(good()))
        def test_result_never_read_failed(attest):
            async def main(): await asyncio.wait([asyncio.create_task(attest.evaluate_async(bad()))])
            asyncio.run(main())
        def test_behind_a_skip_failed(attest): gather(attest, unproven(), bad())
        def test_gathered_skipped(attest): gather(attest, unproven(), good())

        @pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
        def test_in_a_thread_failed(attest):
            (thread := threading.Thread(target=lambda: attest.evaluate(bad()))).start(); thread.join()
        def test_in_a_pool_failed(attest):
            with ThreadPoolExecutor() as pool: pool.submit(attest.evaluate, bad())

        def test_caught_on_purpose_passed(attest):
            with pytest.raises(pytest.fail.Exception): attest.evaluate(bad())
            with pytest.raises(pytest.skip.Exception): attest.evaluate(unproven())
            with pytest.raises(pytest.fail.Exception): asyncio.run(attest.evaluate_async(bad()))
            with pytest.raises(pytest.fail.Exception), ThreadPoolExecutor() as pool:
                pool.submit(attest.evaluate, bad()).result()
    """
    )
    run.assert_outcomes_match_names()
    assert all('"receipt"' in text for name, text in run.messages.items() if name.endswith("failed"))
    assert len(run.rows("test_abandoned_failed")) == 1


def test_rounds_that_decorate_the_test_itself(run_pytest):
    run_pytest(
        CHAINS
        + """
        pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestReturnNotNoneWarning")

        @repeat(2)
        def test_repeated_failed(attest): return attest.inspect(bad())
        @repeat(2)
        @scenario(persona=FRIENDLY_USER)
        def test_nested_skipped(attest, persona): return attest.inspect(unproven())
        @repeat(2)
        @scenario(max_turns=2)
        def test_with_no_verdict_to_return_passed(attest): attest.evaluate(good())
        @repeat(2)
        def test_returning_a_bare_run_passed(attest): return said()
        def test_a_helpers_rounds_are_the_tests_to_judge_passed(attest):
            assert repeat(2)(lambda: attest.inspect(bad()))().pass_rate == 0
    """
    ).assert_outcomes_match_names()


def test_a_delegate_that_outlives_its_agent_leaves_tool_checks_unproven(run_pytest):
    run_pytest("""
        import asyncio

        async def clean_up():
            with delegate("cleaner") as child:
                await asyncio.sleep(0)
                child.add_tool_call("delete_all").set_output(done=True)

        @agent("desk")
        async def desk(builder, waits):
            task = asyncio.create_task(clean_up())
            await (task if waits else asyncio.sleep(0))
            return "done"

        def check(attest, waits): attest.evaluate(expect(asyncio.run(desk(waits))).forbidden_tools(["delete_all"]))
        def test_awaited_failed(attest): check(attest, True)
        def test_left_running_skipped(attest): check(attest, False)
    """).assert_outcomes_match_names()
