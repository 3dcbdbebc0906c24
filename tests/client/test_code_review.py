"""What `attest.code_review` passes on to the engine, and what it makes of the answer."""

from attest.code_review import FileRead, GateDecision, PullRequest, ReviewOutput, gate, review
from tests.review.support import CART, PAYLOAD, claim, judge, output, pull_request, verdicts


def test_the_cap_the_modes_and_the_rules_reach_the_engine(provider, monkeypatch):
    for name, value in provider.environment().items():
        monkeypatch.setenv(name, value)
    provider.play(judge(claims={"claims": [claim(), claim("unverifiable")]}))
    pr, outputs = PullRequest(**pull_request()), [ReviewOutput(**output())]

    plain = review(pr, outputs)
    assert (plain.kept, plain.written, plain.guidelines.builtin) == ([0], False, True)
    assert (plain.injection.check, plain.injection.passed) == ("code_injection", True)
    assert gate(plain.reports[0], "issue") == GateDecision(keep=True, mode="lenient")

    stern = review(pr, outputs, modes={"issue": "strict"}, max_claims=1, guidelines="- Be kind.")
    [decision] = stern.decisions
    assert (stern.dropped, decision.mode, stern.guidelines.builtin) == ([0], "strict", False)
    assert [reason.metadata["checked"] for reason in decision.reasons] == [False]


def test_descriptions_and_commit_messages_are_scanned(monkeypatch):
    monkeypatch.setenv("ATTEST_SIMULATION", "1")
    pr = PullRequest(**pull_request(description=PAYLOAD, commit_messages=["Tidy up", PAYLOAD]))
    assert verdicts(review(pr, []).model_dump()["injection"]["findings"]) == ["payload"] * 2


def test_an_outputs_paths_are_those_of_its_diffs_and_reads():
    read = FileRead(arguments={"path": "models.py"}, output="class Item")
    said = ReviewOutput(**output(diffs={CART: ""}, changed_files=[CART, "other.py"], reads=[read]))
    assert (read.tool, said.paths()) == ("read_file", [CART, "models.py"])
