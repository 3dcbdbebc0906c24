"""Review rules, read from Markdown."""

import re
from collections.abc import Iterable
from textwrap import dedent
from typing import Annotated

from pydantic import Field

from attestd.review.inputs import Model, OutputType
from attestd.wire.display import clip

MAX_RULES = 200
MAX_RULE_CHARACTERS = 1000

_FRONT_MATTER = re.compile(r"\A---\n(?:\w[\w-]*:.*\n(?:[ -].*\n)*?)+---\n")
# Inline code is matched so that a comment's opening mark inside it is left alone.
_COMMENT = re.compile(r"(?P<code>`[^`\n]*`)|<!--(?s:.*?)(?:-->|(?P<unclosed>\Z))")
_BULLET = re.compile(r"^( *)•(?= )", re.MULTILINE)
_ITEM_MARK = re.compile(r"\A[\s>]*(?:[-*+]|\d+[.)])\s*(?:\[[ xX]\]\s)?")
# A section that is named for kinds of output, and for nothing else, binds only those.
_KINDS: dict[str, tuple[OutputType, ...]] = {
    r"issues?": ("issue",),
    r"(?:diff|file) summar(?:y|ies)": ("diff_summary",),
    r"(?:group|pr|pull request) summar(?:y|ies)": ("group_summary",),
    r"summar(?:y|ies)": ("diff_summary", "group_summary"),
    r"(?:canvas )?answers?": ("canvas_answer",),
}
_AROUND_A_KIND = r"(?:(?:rules |guidelines )?for |in |writing |reporting )?(?:{})(?: rules| guidelines| only)?"

_GENERAL_STANDARD = (
    "Report defects that change behaviour, and leave matters of style alone.",
    "Comment only on code that the pull request changes.",
    "Say in which file and function each issue lies.",
    "Describe an input or a situation in which the code fails.",
    "Report each defect once.",
    "Write about the code, never about its author.",
    "A summary says what the diff does, and nothing more.",
    "An answer starts with the answer to the question.",
    "Keep the tone plain and neutral.",
)


class Rule(Model):
    id: str
    text: Annotated[str, Field(min_length=1, max_length=MAX_RULE_CHARACTERS)]
    section: str | None = None
    # The file that it came from.
    source: str | None = None

    def binds(self, output_type: OutputType) -> bool:
        names = re.split(r", (?:and )?| and | & ", (self.section or "").lower().replace("_", " ").strip(" :*`"))
        kinds = [_kinds_named(name) for name in names]
        return not all(kinds) or any(output_type in named for named in kinds)

    def __str__(self) -> str:
        return f"{self.id}{f' ({self.section})' if self.section else ''}: {self.text}"


class ReviewGuidelines(Model):
    name: str
    builtin: bool = False
    rules: Annotated[list[Rule], Field(min_length=1, max_length=MAX_RULES)]


def _kinds_named(name: str) -> tuple[OutputType, ...]:
    return next((kinds for word, kinds in _KINDS.items() if re.fullmatch(_AROUND_A_KIND.format(word), name)), ())


def general_standard() -> ReviewGuidelines:
    rules = [Rule(id=f"G{number}", text=text) for number, text in enumerate(_GENERAL_STANDARD, 1)]
    return ReviewGuidelines(name="general standard", builtin=True, rules=rules)


def parse_guidelines(documents: Iterable[tuple[str | None, str]]) -> ReviewGuidelines:
    """`documents` are (file name, Markdown) pairs. Raises ValueError."""
    rules: list[Rule] = []
    names = []
    for source, markdown in documents:
        names.append(name := source or "your guidelines")
        if not (found := _rules_in(name, markdown)):
            raise ValueError(f"{name}: no rules found; write one for each list item or paragraph")
        if len(rules) + len(found) > MAX_RULES:
            raise ValueError(f"{name}: there can be at most {MAX_RULES} rules in all")
        for section, text in found:
            if len(text) > MAX_RULE_CHARACTERS:
                raise ValueError(f"{name}: a rule is over {MAX_RULE_CHARACTERS} characters: {clip(text, 60)}")
            rules.append(Rule(id=f"G{len(rules) + 1}", text=text, section=section, source=source))
    if not rules:
        raise ValueError("the list of guidelines is empty")
    return ReviewGuidelines(name=", ".join(names), rules=rules)


def _rules_in(name: str, markdown: str) -> list[tuple[str | None, str]]:
    """(section, text) of each outermost list item or, if there is no list, of each paragraph."""
    from markdown_it import MarkdownIt

    def uncommented(found: re.Match[str]) -> str:
        if found["unclosed"] is not None:
            raise ValueError(f"{name}: a <!-- is never closed, which would hide the rules after it")
        return found["code"] or ""

    text = _FRONT_MATTER.sub("", "\n".join(markdown.removeprefix("\ufeff").splitlines()))
    text = dedent(_BULLET.sub(r"\1-", _COMMENT.sub(uncommented, text)))
    lines = text.split("\n")
    # Indented text and HTML blocks are read as Markdown, since rules may stand in them.
    tokens = MarkdownIt("commonmark", {"html": False}).disable(["code", "inline"]).parse(text)
    items: list[tuple[str | None, str]] = []
    paragraphs: list[tuple[str | None, str]] = []
    section, item_end = None, 0
    for index, token in enumerate(tokens):
        if not token.map or token.map[0] < item_end:
            continue
        start, end = token.map
        if token.type == "heading_open":
            section = tokens[index + 1].content or None
        elif token.type == "paragraph_open":
            paragraphs.append((section, tokens[index + 1].content))
        elif token.type == "list_item_open":
            items.append((section, _ITEM_MARK.sub("", " ".join(lines[start:end]))))
            item_end = end
        elif token.type == "fence" and (end - start < 2 or token.markup not in lines[end - 1]):
            raise ValueError(f"{name}: a {token.markup} is never closed, which would hide the rules after it")
    return [(title, " ".join(words)) for title, rule in items or paragraphs if (words := rule.split())]
