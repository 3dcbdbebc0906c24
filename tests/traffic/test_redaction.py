import base64
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest

from attestd.traces.traffic.streams import assemble
from attestd.traffic.fixture import decode_fixture, encode_fixture
from attestd.traffic.quotations import secrets_in_json
from attestd.traffic.redaction import Redactor, credentials_in, secrets_in
from attestd.traffic.watch import Watch
from tests.traffic.scripted import CHAT, ask, chat, claude, live, pieces, recorded, sse

TAIL = "a1B2c3D4e5F6g7H8i9J0"
SPELLINGS = [
    str,
    json.dumps,
    lambda text: json.dumps(json.dumps(text)),
    lambda text: json.dumps(text).replace("/", "\\/"),
    lambda text: "".join(f"\\u{ord(letter):04X}" for letter in text),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: f"https://shop.test/?next={quote(quote(text, safe=''))}",
    lambda text: quote(json.dumps(text)),
    quote_plus,
]


def gemini(text, size):
    contents = [{"content": {"role": "model", "parts": [{"text": each}]}} for each in pieces(text, size)]
    return [{"candidates": [each]} for each in [*contents, {"finishReason": "STOP"}]]


def responses(text, size):
    deltas = [{"type": "response.output_text.delta", "output_index": 0, "delta": each} for each in pieces(text, size)]
    done = {"type": "response.output_text.done", "output_index": 0, "text": text}
    return sse([*deltas, done, {"type": "response.completed"}])


REPLIES = [
    (CHAT, lambda text, size: chat(text)),
    (CHAT, lambda text, size: chat(text, size=size)),
    (CHAT, lambda text, size: chat(text, size=size).replace("\n", "\r\n")),
    (CHAT, lambda text, size: chat(call=("send", {"body": text}), size=size)),
    ("/v1/messages", lambda text, size: claude(text, size=size)),
    ("/v1/messages", lambda text, size: claude(call=("send", {text: 1}), size=size)),
    ("/v1/responses", responses),
    ("/v1beta/models/g:streamGenerateContent", gemini),
    ("/v1beta/models/g:streamGenerateContent?alt=sse", lambda text, size: sse(gemini(text, size))),
]


@pytest.mark.parametrize("seed", range(6))
def test_a_fixture_is_the_same_whatever_the_secret_was(seed):
    """So it can hold nothing of the secret, in any spelling and across any deltas."""
    rng = random.Random(seed)
    for url, reply in REPLIES:
        for spell in SPELLINGS:
            marks, size = "".join(rng.choices('/+="\\ &é%', k=3)), rng.randint(1, 9)
            from_header, files = rng.random() < 0.5, []
            for _ in range(2):
                secret = marks.join("".join(rng.choices(string.ascii_uppercase[6:], k=7)) for _ in range(2))
                text = f"before {spell(secret)} after"
                watch = Watch("run", record="all", secrets=[] if from_header else [secret])
                request = ask("hi", {"role": "tool", "content": text}, extra={text: [text]})
                live(watch, request, reply(text, size), url)
                # A header's secret is learnt only after the call that held it.
                live(watch, ask("bye"), chat("bye"), start=1000, credentials=credentials_in({"X-Api-Key": secret}))
                files.append(encode_fixture(watch.new_fixture()))
            assert files[0] == files[1]
            assert b"before " in files[0]


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        *(
            ("key ", start + TAIL, ".")
            for start in ["sk-", "sk-ant-api03-", "sk_live_", "sk_test_", "rk_live_", "gsk_"]
        ),
        *(
            ("(", start + TAIL, ")")
            for start in ["hf_", "xai-", "AIza", "ghp_", "gho_", "ghs_", "github_pat_", "xoxb-"]
        ),
        ("", "AKIA" + "ABCD1234" * 2, ""),
        ('{"a":"line\\n', "sk-" + TAIL, '"}'),
        ("Authorization: Bearer ", TAIL, " sent"),
        ("h=Bearer%20", TAIL, "&x"),
        ("", "eyJhbGciOi.eyJzdWIiOiIx.c2lnbmF0dXJl", " ok"),
        ("", "-----BEGIN RSA PRIVATE KEY-----\nMIIB+/=\n-----END RSA PRIVATE KEY-----", "\nrest"),
        ("postgres://me:", "p@ss", "@db.test/x"),
        ("https://x.test/?a=1&access_token=", "abc", "&b=2"),
        ("Ocp-Apim-Subscription-Key: ", TAIL, ""),
        ('{"client_secret": "', TAIL, '"}'),
        ('{"user": "ana", "password": "', "p@ss w0rd!", '", "role": "admin"}'),
        ("{'db_passwd': '", "abc", "'}"),
        ("Your password: ", "hunter2-hunter2", " (change it)"),
        ("run --db-password ", "hunter22", " --fast"),
        ("run --token=", "abc", " x"),
        ('{"refresh_token": "', TAIL, '"}'),
        ("SECRET_KEY=", TAIL, ""),
    ],
)
def test_shapes(before, secret, after):
    assert Redactor().value([before + secret + after]) == [f"{before}[redacted]{after}"]
    assert list(Redactor().findings(f"{before}[redacted]{after}")) == []
    assert secrets_in_json(json.dumps([before + secret + after]).encode())


@pytest.mark.parametrize(
    "value",
    [
        "a task-management-and-planning-system",
        "Client(api_key=os.environ['A'])",
        "the bearer certificate is due",
        '{"next_page_token": "a1b2c3d4e5f6"}',
        "run --max-tokens 100000000 -k something",
        "https://x.test:8080/a?monkey=1&page=2",
        {"api_key": {"type": "string"}, "max_tokens": 100},
    ],
)
def test_ordinary_text_stays(value):
    assert Redactor().value(value) == value


def test_secrets_that_are_whole_values():
    value = {"pin": 12345678, "argv": ["app", "--auth", "x", "-k", "y"], "x-api-key": "plain words", "n": 1}
    assert Redactor(["12345678"]).value(value) == {
        "pin": "[redacted]",
        "argv": ["app", "--auth", "[redacted]", "-k", "y"],
        "x-api-key": "[redacted]",
        "n": 1,
    }


@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_base64(lead):
    assert len(Redactor([TAIL]).value(base64.b64encode(f"{lead}{TAIL}".encode()).decode())) <= len("[redacted]") + 6


def test_which_variables_and_headers_are_secret():
    names = ["A_KEY", "db_pass", "SENTRY_DSN", "X_AUTH", "PWD", "OLDPWD", "GIT_ASKPASS", "KEYBOARD"]
    assert secrets_in({name: name for name in names}) == names[:4]
    headers = {"Authorization": "Bearer one", "x-goog-api-key": "two", "Idempotency-Key": "no", "Cookie": "a=three"}
    assert credentials_in(headers, "/x?alt=sse&key=zero") == ["zero", "one", "two", "three"]


def test_a_redacted_stream_keeps_the_rest_of_its_text():
    content = recorded((ask("hi"), chat(f"a {TAIL} b {TAIL}", size=3)), secrets=[TAIL])
    whole = assemble("chat_completions", decode_fixture(content, "").exchanges[0].response.body)
    assert whole.response["choices"][0]["message"]["content"] == "a [redacted-0] b [redacted-0]"


def test_a_shortened_error_holds_no_half_of_a_secret():
    watch = Watch(record="all", secrets=[TAIL])
    for lead in range(len(TAIL)):
        live(watch, ask("hi"), {"error": {"message": "." * lead + TAIL * 500}}, status=500)
    live(watch, ask("hi"), chat("hello"))
    assert TAIL[:4].encode() not in encode_fixture(watch.new_fixture())


def test_log_probabilities_do_not_spell_a_secret():
    reply = chat(TAIL)
    reply["choices"][0]["logprobs"] = {"content": [{"token": piece} for piece in pieces(TAIL, 5)]}
    assert TAIL[:5].encode() not in recorded((ask("hi"), reply), secrets=[TAIL])


def test_findings_name_the_place_and_not_the_secret():
    found = list(Redactor([TAIL]).findings({"a": [{TAIL: 1}], "body": chat(TAIL, size=3)}))
    assert found == [("known_value", "a[0].[redacted]"), ("split_across_deltas", "body")]
