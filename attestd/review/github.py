"""GitHub's review comments as outputs, and the kept outputs as the body of its "create a review" request."""

import re
from collections.abc import Iterable
from typing import Any

from attestd.review.diffs import Diff
from attestd.review.findings import GitHubComment, GitHubReview
from attestd.review.inputs import OUTDATED, PullRequest, ReviewOutput
from attestd.wire.display import plural
from attestd.wire.values import is_number


def is_comment(item: object) -> bool:
    return isinstance(item, dict) and "body" in item and item.keys().isdisjoint({"output_type", "text"})


def items_of(listed: Any) -> Any:
    """One list, from the body of a "create a review" request or from the pages that `gh api --slurp` prints."""
    if isinstance(listed, dict) and listed and listed.keys() <= {"body", "comments", "commit_id", "event"}:
        comments, body = listed.get("comments") or [], listed.get("body")
        return [*comments, {"body": body}] if body and isinstance(comments, list) else comments
    if isinstance(listed, list) and all(isinstance(page, list) for page in listed):
        return [item for page in listed for item in page]
    return listed


def as_output(comment: dict[str, Any], pr: PullRequest) -> dict[str, Any]:
    """A comment on no file is about the whole pull request."""
    output = {name: comment[name] for name in ReviewOutput.PLACE if comment.get(name) is not None}
    if comment.get("subject_type") == "file":  # GitHub gives these the line 1
        output = {name: output[name] for name in ("id", "path") if name in output}
    elif "line" not in output and is_number(position := comment.get("position")) and "line" not in comment:
        diff = Diff(pr.diffs.get(str(comment.get("path")), ""))
        output["side"], output["line"] = diff.at_position(int(position)) or ("RIGHT", OUTDATED)
    elif "line" not in output and (comment.get("original_line") or comment.get("original_position")):
        output["line"] = OUTDATED
    return {"output_type": "issue" if "path" in output else "group_summary", "text": comment["body"], **output}


def review_of(kept: Iterable[ReviewOutput], unchecked: int) -> GitHubReview:
    """That request takes comments on lines only, so the other outputs make up its body."""
    comments, paragraphs = [], []
    for output in kept:
        if output.path and output.line:
            comment = GitHubComment(path=output.path, body=output.text, line=output.line, side=output.side)
            if output.start_line and (output.start_side or output.side, output.start_line) != (
                output.side,
                output.line,
            ):
                comment |= {"start_line": output.start_line, "start_side": output.start_side or output.side}
            comments.append(comment)
        else:
            about = output.path or (next(iter(output.diffs), None) if output.output_type == "diff_summary" else None)
            paragraphs.append(f"{_code(about)}\n\n{output.text}" if about else output.text)
    if unchecked:  # or a missing key or a spent budget would read as a clean review
        paragraphs.append(f"This review is incomplete: {unchecked} of the reviewer's comments could not be checked.")
    # GitHub refuses an empty body.
    body = "\n\n".join(paragraphs) or f"{len(comments) or 'No'} {plural(len(comments), 'comment')} on this change."
    return GitHubReview(event="COMMENT", body=body, comments=comments)


def _code(path: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", path)), default=0) + 1)
    return f"{fence} {' '.join(path.split())} {fence}"
