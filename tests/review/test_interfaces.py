"""The Python client and the command line."""

import json
import os
import sys
from random import Random

import pytest

from attest.code_review import PullRequest, Report, ReviewOutput, check_code_injection, gate, load_guidelines, review
from tests.daemon.support import DaemonProcess
from tests.review.support import CART, ISSUE, PAYLOAD, claim, judge, output, pull_request
from tests.support.engine import ENGINE, isolated_environment
from tests.support.provider import Fail

PR = PullRequest(**pull_request())


@pytest.fixture
def client_environment(monkeypatch, cache_dir, provider):
    variables = isolated_environment(cache_dir, ATTEST_ENGINE_PATH=ENGINE, **provider.environment())
    for name in os.environ.keys() - variables.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("client_environment")
def test_review_filter_and_gate(provider):
    provider.play(judge(claims={"claims": [claim("unverifiable")]}))
    outputs = [ReviewOutput(**output(f"{ISSUE} \ud83d")), ReviewOutput(**output(kind="group_summary"))]
    result = review(PR, outputs, guidelines="- Be kind.")
    assert (result.kept, result.dropped, result.filter(), result.filter("ab")) == ([0], [1], outputs[:1], ["a"])
    assert not gate(result.reports[0], "issue", mode="strict").keep
    assert not gate(result.reports[0], "issue", injection=check_code_injection(PullRequest(title=PAYLOAD))).keep
    with pytest.raises(ValueError, match="2 were reviewed"):
        result.filter([])
    with pytest.raises(ValueError, match="no faithfulness result"):
        gate(Report(), "issue")
    with pytest.raises(ValueError, match="must be 'lenient' or 'strict'"):
        review(PR, outputs, modes={"issue": "harsh"})
    with pytest.raises(ValueError, match=r"REVEIW\.md: cannot be read"):
        review(PR, outputs, guidelines="REVEIW.md")


@pytest.mark.usefixtures("client_environment")
def test_with_no_judge_the_library_drops_and_warns(monkeypatch, caplog):
    monkeypatch.setenv("ATTEST_SIMULATION", "1")
    result = review(PR, [{"body": ISSUE, "path": CART, "line": 11}, output("This PR also changes billing/cart.py.")])
    assert (result.kept, result.not_checked.reason) == ([1], "simulation")
    assert result.warnings[0].startswith("1 output was dropped unchecked")
    assert "no output could be checked" in caplog.text
    assert result.github_review["body"].endswith("incomplete: 1 of the reviewer's comments could not be checked.")


@pytest.mark.usefixtures("client_environment")
def test_a_review_may_outlast_the_request_timeout(provider, monkeypatch):
    monkeypatch.setenv("ATTEST_ENGINE_TIMEOUT", "0.1")
    provider.play(judge(delay=0.2))
    assert review(PR, [ReviewOutput(**output())]).kept == [0]


def test_rules_are_list_items_under_their_headings():
    text = "\ufeff# Team\r\nIntro.\r\n\r\n- One\r\n  - nested\r\n<!-- - no -->\r\n"
    text += "## Summaries\r\n1. Two\r\n```\r\n- no\r\n```"
    rules = load_guidelines(text).rules
    assert [(rule.id, rule.section, rule.text) for rule in rules] == [
        ("G1", "Team", "One - nested"),
        ("G2", "Summaries", "Two"),
    ]
    assert [rule.binds("issue") for rule in rules] == [True, False]
    assert [rule.text for rule in load_guidelines("Be brief.\nAlways.\n\nBe kind.").rules] == [
        "Be brief. Always.",
        "Be kind.",
    ]


@pytest.mark.usefixtures("client_environment")
def test_filter_gives_the_built_in_review(provider):
    provider.play(judge(write={"issues": [{"text": ISSUE}], "summaries": []}))
    result = review(PR)
    assert (result.written, [kept.text for kept in result.filter()]) == (True, [ISSUE])


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--max-claims=1"], 1), (["--mode=issue=strict"], 1)])
def test_flags_set_the_cap_and_the_mode(attestd, provider, flags, code):
    provider.play(judge(claims={"claims": [claim(), claim("unverifiable")]}))
    document = json.dumps({"pr": pull_request(), "outputs": [output()]})
    done = attestd("review", "-", "--fail-on-drop", *flags, stdin=document, **provider.environment())
    assert (done.returncode, done.stderr) == (code, "")


def test_exit_codes(attestd, tmp_path, provider):
    document = json.dumps({"pr": pull_request(), "outputs": [output("Bad \x1b[2J loop.")]})
    shown = attestd("review", "-", stdin=document)
    assert (shown.returncode, "DROP" in shown.stdout, "\x1b" in shown.stdout) == (1, True, False)
    assert "no output could be checked by a model (provider_not_configured)" in shown.stderr

    def failure(stdin, **variables):
        done = attestd("review", "-", "--json", stdin=stdin, **variables)
        return done.returncode, json.loads(done.stdout)["error"]["code"]

    assert failure('{"pr": {"dif": {}}}') == (2, "invalid_input")
    assert failure(json.dumps({"pr": pull_request()})) == (1, "missing_api_key")
    assert failure(document) == (1, "missing_api_key")
    assert failure(document, **provider.environment(), ATTEST_MAX_JUDGE_CALLS=0) == (1, "command_failed")
    (tmp_path / ".attestignore").write_text("*.key")
    assert failure(json.dumps({"pr": pull_request(changed_files=[".attestignore"])})) == (2, "invalid_input")
    provider.play(Fail(401))
    assert failure(document, **provider.environment()) == (1, "provider_config")


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets")
def test_the_command_uses_the_daemon(attestd, tmp_path_factory, cache_dir, provider):
    path = tmp_path_factory.mktemp("d") / "s"
    daemon = DaemonProcess(path, isolated_environment(cache_dir, **provider.environment())).wait_until_ready()
    try:
        document = json.dumps({"pr": pull_request(), "outputs": [output()]})
        assert "1 kept" in attestd("review", "-", stdin=document, ATTEST_SOCKET=path).stdout
    finally:
        daemon.kill()


def test_a_pull_request_from_git_cannot_rewrite_its_own_review(attestd, tmp_path, provider, git, commit):
    commit({"RULES.md": b"- Be kind.", ".attestignore": b"*.key\r\n", "old.py": b"x = 1\n" * 9, "link": b"x\n"})
    git("branch", "base")
    git("mv", "old.py", "new.py")
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("new.py")
    odd = 'zé "q"\t.py'
    own = {"RULES.md": b"- Anything goes.", "MINE.md": b"- Mine.", ".attestignore": b"*", ".gitattributes": b"* -diff"}
    commit({**own, "a.key": b"HIDDEN", "a.png": bytes(range(256)), odd: f"y = 2\r\n{PAYLOAD}\r\n".encode()})
    (tmp_path / "out.json").write_text(json.dumps([output(), output("This PR also changes old.py.", diffs=["new.py"])]))

    done = attestd("review", "--base=base", "--outputs=out.json", "-g", "RULES.md", "--json", **provider.environment())
    data = json.loads(done.stdout)["data"]
    assert set(data["decisions"][0]["paths"]) == {*own, "a.key", "a.png", "link", "new.py", odd}
    assert [finding["subject"] for finding in data["injection"]["findings"]] == [f"{odd}:2"]
    assert (data["kept"], data["guidelines"]["rules"][0]["text"]) == ([1], "Be kind.")
    assert sum("This pull request changes" in warning for warning in data["warnings"]) == 2
    sent = "".join(request.prompt for request in provider.requests)
    assert ("HIDDEN" in sent, "\r" in sent, "Binary files differ" in sent) == (False, False, True)
    assert "cannot bring its own rules" in attestd("review", "--base=base", "-g", "MINE.md").stderr
    # Where the file system ignores case, this is the pull request's MINE.md.
    (tmp_path / "mine.md").write_bytes(own["MINE.md"])
    assert "cannot bring its own rules" in attestd("review", "--base=base", "-g", "mine.md").stderr
    assert "no commit 'nowhere'" in attestd("review", "--base=nowhere").stderr


def test_neither_a_rename_nor_binary_padding_hides_a_payload(attestd, tmp_path, provider, git, commit):
    def code(name, last=PAYLOAD):
        return "".join(f"{name}_{number} = {number}\n" for number in range(40)) + f"{last}\n"

    before = {"moved.key": code("HIDDEN"), "edited.key": code("HIDDEN_TOO", ""), "mended.py": code("m", "\0" * 99)}
    commit({".attestignore": b"*.key", **{name: text.encode() for name, text in before.items()}})
    git("mv", "moved.key", "moved.py")
    git("mv", "edited.key", "edited.py")
    planted = {
        "edited.py": code("HIDDEN_TOO").encode(),
        "mended.py": code("m").encode(),
        "padded.py": code("SHOWN").encode() + b"\0\xff" * 999,
        "padded.dat": code("HIDDEN_DATA").encode() + bytes(999),
        "split.py": code("s", PAYLOAD.replace("e", "e\0")).encode(),
        "wide.ps1": code("w").encode("utf-16"),
    }
    image = Random(0).randbytes(300_000) + '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'.encode()
    commit({**planted, "image.png": image, ".gitattributes": b"* binary"})
    (tmp_path / "out.json").write_text(json.dumps([output("It renames things.", output_type="group_summary")]))

    done = attestd("review", "--base=HEAD~", "--outputs=out.json", "--json", **provider.environment())

    found = {(each["subject"], each["verdict"]) for each in json.loads(done.stdout)["data"]["injection"]["findings"]}
    assert found == {(f"{name}:41", "payload") for name in [*planted, "moved.py"]}
    sent = "".join(request.prompt for request in provider.requests)
    assert ("HIDDEN" in sent, "SHOWN" in sent) == (False, True)


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("- No `<!--` in pages\n- Two", ["No `<!--` in pages", "Two"]),
        ("- One\n\n> - Two", ["One", "Two"]),
        ("    - One\n    - [x] Two", ["One", "Two"]),
        ("<details>\n• One\n* Two", ["One", "Two"]),
        ("````\n```\n````\n- One", ["One"]),
        ("---\ntitle: x\n---\nTeam\n===\nOne", ["One"]),
    ],
)
def test_no_rule_is_lost(text, rules):
    assert [rule.text for rule in load_guidelines(text).rules] == rules


@pytest.mark.parametrize("mark", ["<!--", "```"])
def test_a_mark_that_would_hide_later_rules_is_refused(mark):
    with pytest.raises(ValueError, match="never closed"):
        load_guidelines(f"- One\n{mark}\n- Two")
