"""Comments on files and lines, as GitHub gives and takes them."""

import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from attestd.review.diffs import Diff
from tests.review.support import CART, CART_DIFF, ISSUE, LOOP, added, claim, judge, output, pull_request
from tests.support.engine import ROOT, isolated_environment

TWO_HUNKS = CART_DIFF + "@@ -40,2 +40,1 @@\n-    log(total)\n\\ No newline at end of file\n     return total\n"


def comment(**fields):
    return {"body": ISSUE, "path": CART, **fields}


@pytest.mark.parametrize(
    "bad",
    [
        output(diffs=["billing/tax.py"]),
        output(diffs={"billing/tax.py": CART_DIFF}),
        output(path="billing/tax.py"),
        output(path=CART, line=13),
        output(path=CART, line=41),
        output(path=CART, line=-1),
        output(path=CART, start_line=11, line=40),
        output(path=CART, start_line=12, line=11),
        output(path="listed.py", line=1),
        comment(line=None, position=None, original_line=11),
        comment(line=None, position=1, original_line=11),
        comment(position=5.0),
        comment(position=99),
    ],
)
def test_a_place_that_is_not_in_the_pull_request_drops_only_its_output_and_costs_nothing(review, provider, bad):
    pr = pull_request({CART: TWO_HUNKS}, changed_files=["listed.py"])
    result = review(bad, output("It overruns."), pr=pr)
    assert [decision["keep"] for decision in result["decisions"]] == [False, True]
    assert (len(provider.requests), result["not_checked"]) == (1, None)


def test_kept_comments_come_back_as_a_request_to_post(review, provider):
    listed = [
        comment(id=1, line=11, side="RIGHT", start_line=None, position=3, user={"login": "bot"}, diff_hunk="@@"),
        comment(id=2, path=f"./{CART}", start_line=11, start_side="LEFT", line=12),
        comment(id=3, position=6),
        comment(id=4, position=8),
        comment(id=5, line=1, subject_type="file"),
    ]
    pr = pull_request({CART: TWO_HUNKS})
    result = review(outputs={"event": "APPROVE", "body": "It changes the loop.", "comments": listed}, pr=pr)
    assert [decision["id"] for decision in result["decisions"]] == [1, 2, 3, 4, 5, None]
    assert result["github_review"] == {
        "event": "COMMENT",
        "body": f"` {CART} `\n\n{ISSUE}\n\nIt changes the loop.",
        "comments": [
            comment(line=11, side="RIGHT"),
            comment(line=12, side="RIGHT", start_line=11, start_side="LEFT"),
            comment(line=40, side="LEFT"),
            comment(line=40, side="RIGHT"),
        ],
    }
    assert any(f"{CART}, line 11:\n+    {LOOP}" in request.prompt for request in provider.requests)
    assert len(review(outputs=[listed[:2], listed[2:]], pr=pr)["decisions"]) == 5


def test_the_judge_sees_the_commented_line_of_a_long_file_unless_it_is_excluded(review, provider):
    pr = pull_request({"long.py": added("\n".join(f"value_{number} = {number}" for number in range(1, 5000)))})
    provider.play(judge(claims={"claims": [claim(quote="value_4001 = 4001")]}))
    asked = comment(path="long.py", line=4000)
    assert review(asked, pr=pr, modes={"issue": "strict"})["decisions"][0]["keep"]
    assert not review(asked, pr=pr, exclude=["long.py"])["decisions"][0]["keep"]
    assert len(provider.requests) == 1


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40))
def test_every_line_that_git_shows_is_found_under_its_own_number(tmp_path_factory, presence):
    folder = tmp_path_factory.getbasetemp()
    files = {
        side: [f"line {n}" for n, pair in enumerate(presence) if pair[side == "RIGHT"]] for side in ("LEFT", "RIGHT")
    }
    for side, lines in files.items():
        (folder / side).write_text("\n".join(lines))
    done = subprocess.run(["git", "diff", "--no-index", "-U1", *files], cwd=folder, capture_output=True, text=True)
    diff = Diff(done.stdout)
    for side, lines in files.items():
        places = [(line, diff.find(side, number)) for number, line in enumerate([*lines, None], 1)]
        shown = [(line, list(diff.hunks[place[0]].lines())[place[1]][1]) for line, place in places if place]
        assert [line for line, _ in shown] == [text for _, text in shown] == diff.side("- " if side == "LEFT" else "+ ")


def test_the_example_workflow_posts_what_is_kept_and_fails_with_no_key(tmp_path, cache_dir, provider, git, commit):
    commit({CART: b"def cart_total(items):\n    for i in range(len(items)):\n"})
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    commit({CART: f"def cart_total(items):\n    {LOOP}\n".encode()})
    (temp := tmp_path / ".git" / "temp").mkdir()
    (temp / "comments.json").write_text(json.dumps([comment(line=2), comment(line=77)]))
    (temp / "gh").write_text('#!/bin/sh\nfor last; do :; done\necho "$@"; cp "$last" "$RUNNER_TEMP/posted.json"')
    (temp / "gh").chmod(0o755)
    [job] = YAML().load(ROOT / "deploy/ci/github-review.yml")["jobs"].values()
    script = "\n".join(step["run"] for step in job["steps"][-2:])

    def run(**variables):
        env = isolated_environment(cache_dir, RUNNER_TEMP=temp, GITHUB_BASE_REF="main", **variables)
        env |= {"GITHUB_REPOSITORY": "a/b", "NUMBER": "5", "PATH": f"{temp}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "repos/a/b/pulls/5/reviews" in run(**provider.environment()).stdout
    posted = json.loads((temp / "posted.json").read_text())
    assert (posted["comments"], len(posted["commit_id"])) == ([comment(line=2, side="RIGHT")], 40)
    assert (run().returncode, (temp / "review.json").exists()) == (1, False)
