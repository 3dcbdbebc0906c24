"""A failing trace beside the approved calls, where no pass is stored."""

import re

from tests.results.serving import serving

SUITE = """
    import os
    from attest import TraceBuilder
    def test_refunds(attest):
        trace = TraceBuilder("a").add_tool_call("get_order", args={"id": "A1"})
        calls = {"refund": {"id": "A1", "euros": 10}, "close_ticket": {"id": "T1"}, "pay_fee": {"euros": 1}}
        if os.environ.get("BROKEN"):
            calls = {"refund": {"id": "A1", "euros": 99}, "close_ticket": {"id": "T1"}, "delete_user": {"id": "U1"}}
        for tool, args in calls.items():
            trace.add_tool_call(tool, args=args, result={"ok": True})
        attest.evaluate(expect(trace.set_output(message="Done").build()).matches_approved())
"""


def test_the_page_pairs_each_step_with_its_approved_call(run_pytest, cache_dir, launch):
    assert run_pytest(SUITE, "--attest-approve", ATTEST_NO_RECORDING=1).code == 0
    run_pytest(SUITE, BROKEN=1)
    with serving(cache_dir, launch=launch) as ui:
        result, beside = ui.http.get("/results/1").text, ui.http.get("/results/1/expected").text
        assert ui.http.get("/results/1/expected?first=1").status_code == 404
    assert "Beside the expected calls" in result
    assert "last pass<" not in result
    shown = " ".join(re.findall(r'(?:<b>|<span class="tag warning">)(\w+)<', beside.partition("card beside")[2]))
    assert shown == "get_order refund refund differs close_ticket close_ticket delete_user extra pay_fee missing Output"
    assert re.findall(r"<mark>.*?(\d+)</mark>", beside.replace("&#34;", "")) == ["10", "99"]
