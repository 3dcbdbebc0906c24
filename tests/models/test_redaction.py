import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote

import pytest

from attestd.providers.redaction import Redactor
from tests.models.specs import judge
from tests.support.provider import Fail, scores
from tests.support.traces import run

SECRET = "sk-Zq7/pL2+vX9=mT4_rB8~kW3nY6"
SPELLINGS = [
    quote(SECRET, safe=""),
    quote(quote(SECRET, safe=""), safe=""),
    *("".join(form.format(ord(c)) for c in SECRET) for form in ("%{:02x}", "&#{};", "&#x{:X};", "\\u{:04x}", "{:02x}")),
    SECRET.replace("/", "\\/"),
    SECRET.upper(),
    SECRET[:14],
    SECRET[-11:],
    f"{SECRET[:6]}*****{SECRET[-4:]}",
    f"...{SECRET[-4:]}",
    *(b64encode(f"{before}{SECRET}".encode()).decode() for before in ("", ":", "u:", "Bearer ")),
    urlsafe_b64encode(SECRET.encode()).decode(),
]


def test_no_spelling_of_the_key_reaches_a_row_or_the_log(start, provider):
    engine = start(ATTEST_JUDGE_API_KEY=SECRET)
    for spelling in SPELLINGS:
        provider.play(Fail(400, {"message": f"saw {spelling} here"}), scores(1, f"I\nsaw {spelling} here"))
        for status in ("not_evaluated", "pass"):
            [row] = engine.rows(run(), judge())
            assert (row["status"], "saw [redacted] here" in row["explanation"]) == (status, True), row
    log = engine.finish()
    assert not any(spelling in log for spelling in SPELLINGS)


@pytest.mark.parametrize("before", ["", "\n", '"', "\\", "é"])
def test_json_stays_json(before):
    redacted = json.loads(Redactor([SECRET])(json.dumps({"a": f'{before}{SECRET}"', "score": 1})))
    assert (redacted["score"], redacted["a"][-11:]) == (1, '[redacted]"')


def test_ordinary_words_stay():
    text = "A key is required... see **this** at 100% &amp; no-key."
    assert Redactor(["sk-no-key-required", SECRET])(text) == text
