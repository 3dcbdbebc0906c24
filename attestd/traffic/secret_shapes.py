"""The shapes of text that give a secret away, for the redactor's search and for the quick look before one."""

from typing import NamedTuple

from attestd.secret_names import CREDENTIAL, FLAG_WORD, MEMBER, PARAMETER, PASSWORD, SHORTEST_SECRET

# `--max-tokens` is a count. The dash comes before the look behind it, since a search is quick to find a literal.
FLAG = rf"-(?<![\w-]-)-?(?=[\w-]{{0,40}}?(?!tokens)(?:{FLAG_WORD}))[\w-]{{2,60}}"
_START = r"(?<![A-Za-z0-9])"
_DASHED_KEYS = ("sk-", "xai-", "github_pat_", "AIza")
_PLAIN_KEYS = ("sk_live_", "rk_live_", "sk_test_", "gsk_", "hf_", "ghp_", "gho_", "ghs_")

# Leads are looked for in JSON as it is written, where any punctuation may be an escape.
_ESCAPE = r"%(?:25)*[0-9a-f]{2}|\\{1,8}(?:u[0-9a-f]{4}|[bfnrt])"
_BREAK = rf"(?:\b|_|{_ESCAPE})"
_GAP = rf"""(?:{_ESCAPE}|[\s\\"'])*"""


class Shape(NamedTuple):
    kind: str
    # The text must hold one of these, in any case.
    hints: tuple[str, ...]
    # Its first group is the secret.
    pattern: str
    # For RE2: what stands before the secret. Without one, that is a hint at the start of a word.
    lead: str = ""


_LABEL = rf"{MEMBER}{_GAP}(?:[:=]|{_ESCAPE})"
SHAPES = [
    Shape(
        "api_key",
        (*_DASHED_KEYS, *_PLAIN_KEYS, "AKIA", "xox"),
        rf"{_START}((?:{'|'.join(_DASHED_KEYS)})[\w-]{{16,}}|(?:{'|'.join(_PLAIN_KEYS)})[A-Za-z0-9]{{16,}}"
        r"|AKIA[A-Z0-9]{16}|xox[a-z]-[\w-]{10,})",
    ),
    Shape("bearer_token", ("bearer",), rf"(?i){_START}bearer +((?=[a-z]*+[\d_~+/=-]|[a-z]{{20}})[\w.~+/=-]{{8,}})"),
    Shape("jwt", ("eyJ",), r"(?<![\w-])(eyJ[\w-]{4,}+\.[\w-]{4,}+\.[\w-]*)"),
    Shape(
        "private_key",
        ("private key",),
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
        r"(?:[\w\s+/=:,]|\\+[nr/]|-(?!-))*+(?:-----END [A-Z ]+-----)?)",
        "-----begin",
    ),
    Shape(
        "url_password",
        ("://",),
        r"""://[^\s/:@"'\\]*+:([^\s/"'\\]+)@""",
        r"""(?:\\*/|%2f){2}[^\s/:@"'\\]*?(?::|%3a)""",
    ),
    Shape(
        "query_parameter",
        ("=",),
        rf"""(?i)[?&](?:{PARAMETER})=([^\s&#"'\\<>)]+)""",
        rf"(?:[?&]|{_ESCAPE})(?:{PARAMETER})(?:=|{_ESCAPE})",
    ),
    Shape(
        "labelled_value",
        ("key", "secret", "token", "passw", "passp"),
        # Not the code in `api_key = os.environ[...]`.
        rf"""(?i)(?:{CREDENTIAL})["']? *[:=] *(?:["']|(?=[a-z._]*+[\d~+/=-]|[a-z]{{16}}))([\w.~+/=-]{{8,}})""",
        _LABEL,
    ),
    # People choose passwords, so a quoted one may be short and hold any character.
    Shape(
        "labelled_value",
        ("passw", "passp"),
        rf"""(?i){PASSWORD}["']? *[:=] *["']((?<=")(?:[^"\\\n]|\\.)+|(?<=')[^'\n]+)""",
        _LABEL,
    ),
    Shape(
        "flag_value",
        (" -", "--"),
        rf"""(?i){FLAG}(?:=| +(?!-)(?=\S{{8}}))["']?([^\s"'\\]+)""",
        rf"(?:\B|{_ESCAPE})-[\w-]*(?:{FLAG_WORD})[\w-]*{_GAP}[ :=,]",
    ),
]
_LEADS = dict.fromkeys(shape.lead or f"{_BREAK}(?:{'|'.join(shape.hints)})" for shape in SHAPES)
LEAD = f"(?i){'|'.join(_LEADS)}"
# After a lead, its group is as much of a value's start as is spelt alike in a trace and in a quotation.
HEAD = rf"""(?i)(?!\s*(?:null\b|\{{\s*[\\"}}])){_GAP}([!#$&(-Z^-~]{{0,{SHORTEST_SECRET}}})"""
# JSON with no match has no secret that its place or its shape gives away. An escape can hide any letter of a lead.
SIGN = rf"{LEAD}|%[2-7][0-9a-f]|\\u00[2-7]|\\/"
