"""Review rules, read from Markdown."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from attestd.review.inputs import Model, OutputType
from attestd.wire.display import clip

MAX_RULES = 200
MAX_RULE_CHARACTERS = 1000

_UNSEEN = re.compile(r"\A---\n(?:\w[\w-]*:.*\n(?:[ -].*\n)*?)+---\n|<!--(?s:.*?)(?:-->|\Z)")
_HEADING = re.compile(r" {0,3}#{1,6}(?:\s+(.*)|$)").match
_ITEM = re.compile(r"(\s*)(?:[-*+•]|\d{1,9}[.)])\s+(?:\[[ xX]\]\s+)?(.*)").match
_RULER = re.compile(r" {0,3}([-=*_])(?: *\1){2,} *").fullmatch
_FENCES = ("```", "~~~")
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
        if not (found := _rules_in(markdown)):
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


def _rules_in(markdown: str) -> list[tuple[str | None, str]]:
    """(section, text) of each list item or, if there is no list, of each paragraph."""
    items: list[tuple[str | None, list[str]]] = []
    paragraphs: list[tuple[str | None, list[str]]] = []
    section: str | None = None
    # The lines of the rule being read, and its indent if it is a list item.
    current: list[str] | None = None
    indent: int | None = None
    in_fence = after_blank = False
    for line in _UNSEEN.sub("", "\n".join(markdown.removeprefix("\ufeff").expandtabs(4).splitlines())).split("\n"):
        text, depth = line.strip(), len(line) - len(line.lstrip())
        is_nested = indent is not None and depth >= indent + 2
        if text.startswith(_FENCES):
            in_fence = not in_fence
        elif not text or (in_fence and not is_nested):
            pass
        elif current is not None and is_nested:
            current.append(text)
        elif heading := _HEADING(line):
            section, current, indent = (heading[1] or "").strip("# ") or None, None, None
        elif _RULER(line):
            if current is not None and indent is None and not after_blank:
                section = " ".join(paragraphs.pop()[1])
            current = indent = None
        elif item := _ITEM(line):
            current, indent = [item[2]], depth
            items.append((section, current))
        elif current is not None and not after_blank:
            current.append(text)
        else:
            current, indent = [text], None
            paragraphs.append((section, current))
        after_blank = not text
    return [(title, rule) for title, lines in items or paragraphs if (rule := " ".join(" ".join(lines).split()))]
