SOURCE = """
    amounts = iter(os.environ["AMOUNTS"].split())

    def refunded(amount, **members):
        args = {"order": "A1", "amount": int(amount), "via": os.environ["SHOP_TOKEN"]}
        builder = TraceBuilder("desk").add_tool_call("refund", args=args, result={})
        return builder.set_output(message="done").set_metadata(**members).build()

    def test_refund(attest):
        chain = expect(refunded(next(amounts))).matches_approved()
        attest.inspect(chain)
        attest.evaluate(chain)
        attest.evaluate(expect(refunded(2)).matches_approved())
        attest.evaluate(expect(refunded(3)).matches_approved("Third", writes=["refund"]))

    def test_bad(attest):
        attest.evaluate(expect(refunded(1)).matches_approved().output_contains("sorry"))

    def test_incomplete(attest):
        trace = refunded(1)
        trace.steps = None
        attest.evaluate(expect(trace).matches_approved())
"""


def test_approves_only_good_runs_and_then_holds_to_them(run_pytest, tmp_path):
    def run(amounts, *arguments):
        return run_pytest(SOURCE, *arguments, AMOUNTS=amounts, SHOP_TOKEN="from-the-environment")

    def files():
        return {path.name.split("-")[0]: path.read_text() for path in tmp_path.glob("attest_approved/test_it/*")}

    assert "`pytest --attest-approve test_it.py::test_refund`" in run("1").messages["test_refund"]
    assert files() == {}

    approving = run("1", "--attest-approve")
    assert approving.outcomes == {"test_refund": "passed", "test_bad": "failed", "test_incomplete": "failed"}
    assert "cannot be approved: the record may lack calls" in approving.messages["test_incomplete"]
    assert (before := files()).keys() == {"test_refund.yaml", "test_refund", "test_refund.Third"}
    assert "from-the-environment" not in str(before)

    assert "amount is 5, expected 1" in run("5", "-k", "refund").messages["test_refund"]
    assert files() == before

    assert run("5 6", "-k", "refund", "--attest-approve", "--attest-trials=2").code == 0
    assert 'order: A1, amount: "{{any}}"' in files()["test_refund.yaml"]
    assert files() | {"test_refund.yaml": ""} == before | {"test_refund.yaml": ""}
