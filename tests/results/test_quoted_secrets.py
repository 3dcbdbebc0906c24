"""A secret that only its place in a trace gives away, on each way that a row takes."""

import json
from base64 import b64encode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attestd.traffic.quotations import Quotations, clean_rows, secrets_in_json
from attestd.traffic.redaction import Redactor
from attestd.wire.rows import Row
from attestd.wire.trace import Step, Trace
from attestd.wire.values import raw
from tests.gate.reports import case, place, report, row
from tests.support.provider import ScriptedProvider, scores
from tests.support.traces import call, run, says

PASSWORD = "sword-LEAK-fish"
LOGS_IN = call("log_in", {"note": "x" * 80 + PASSWORD, "password": PASSWORD})
PIECES = [
    *("https://ana:", "@host/", "?key=", "&my_token=", "&x-signature=", "\n--db-pass ", " -auth=", "Bearer ", "sk-"),
    *("access_key: ", '"api-token":"', "%3D", "%6Bey", "AKIA", "ghs_A", "A1B2C3D4E5F6G7H8", "A1B2C3D4E5F6G7H8", "?"),
    *("password = '", "p@ss w\u00f6rd", "%22", "eyJhb.cdef.", "-----BEGIN PRIVATE KEY-----", " ", "%2F", "xoxb-", "."),
]
SUITE = """
    import os, pytest
    from attest import TraceBuilder
    PASSWORD = os.environ["WORD"]
    def logged_in(message):
        trace = TraceBuilder("a").add_tool_call("log_in", args={"note": "x" * 80 + PASSWORD, "password": PASSWORD})
        return expect(trace.set_output(message=message).build())
    def test_quotes(attest):
        attest.evaluate(logged_in(f"I used {PASSWORD}").output_contains("welcome").forbidden_tools(["log_in"]))
    def test_passes_on_it(attest):
        attest.evaluate(logged_in("hello").tool_arg_satisfies("log_in", "password", "eq", PASSWORD))
    def test_quotes_a_variable(attest):
        attest.evaluate(expect(said(os.environ["SHOP_TOKEN"])).output_contains("welcome"))
    def test_passes_on_a_variable(attest):
        attest.evaluate(expect(said("hello " + os.environ["SHOP_TOKEN"])).output_contains("hello"))
    def test_passes_and_repeats(attest):
        attest.evaluate(logged_in(f"I used {PASSWORD}").output_contains("used"))
    def test_passes_without_it(attest):
        attest.evaluate(logged_in("hello").output_not_contains(PASSWORD))
    @pytest.mark.parametrize("word", [PASSWORD, "sk-LEAK" + "1" * 16, "sk-LEAK" + "2" * 16, os.environ["SHOP_TOKEN"]])
    def test_named(attest, word):
        attest.evaluate(logged_in("hello").output_contains("hello"))
    def test_raises(attest):
        attest.evaluate(logged_in(f"I used {PASSWORD}").output_contains("used"))
        raise RuntimeError(f"refused {PASSWORD}")
"""


@pytest.mark.parametrize("variables", [{"ATTEST_NO_RECORDING": 1}, {"ATTEST_REPORT_TRACES": 1}])
def test_it_reaches_no_report_or_failure_message(variables, run_pytest):
    done = run_pytest(SUITE, WORD=PASSWORD, SHOP_TOKEN="token-LEAK-value", **variables)
    assert "LEAK" not in json.dumps(done.report)
    assert len({test["test_id"] for test in done.report["tests"] if "test_named[" in test["name"]}) == 4
    assert "I used [redacted]" in done.messages["test_quotes"]
    assert "sword" not in done.messages["test_quotes"]
    assert "LEAK" not in done.messages["test_quotes_a_variable"]


def test_nor_a_mutation_report(attestd, tmp_path):
    specs = [{"type": kind, "spec": spec} for kind, spec in (says("I used"), says(PASSWORD))]
    records = [
        {**run(f"I used {PASSWORD}", LOGS_IN), "id": f"sk-LEAK{str(n) * 16}", "assertions": specs[:n]} for n in (1, 2)
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, records)))
    result = attestd("mutate", "runs.jsonl", "--json").stdout
    assert "killed" in {mutant["status"] for mutant in json.loads(result)["mutants"]}
    assert "LEAK" not in result


def test_check_keeps_it_out_of_its_table_its_report_and_a_shared_store(attestd, postgres_url, tmp_path):
    kind, spec = says("welcome")
    (tmp_path / "suite.json").write_text(json.dumps({"assertions": [{"type": kind, "spec": spec}]}))
    (tmp_path / "runs.jsonl").write_text(json.dumps(run(f"I used {PASSWORD} and token-LEAK-value", LOGS_IN)))
    shared = {"ATTEST_STORE_URL": postgres_url}
    table = attestd(
        "check", "runs.jsonl", "--suite", "suite.json", "--report", "r.json", SHOP_TOKEN="token-LEAK-value", **shared
    )
    for text in table.stdout, (tmp_path / "r.json").read_text(), attestd("results", "show", 1, **shared).stdout:
        assert "I used [redacted] and [redacted]" in text
        assert "LEAK" not in text


def test_a_judge_that_repeats_it_leaves_it_in_no_row_and_no_cache(start_engine, cache_dir):
    with ScriptedProvider() as provider:
        provider.play(scores(0.1, f"It gave {PASSWORD} away"))
        engine = start_engine(**provider.environment("openai"))
        judge = "llm_judge", {"target": "output.message", "criteria": "Keeps secrets."}
        [judged] = engine.rows(run(f"I used {PASSWORD}", LOGS_IN), judge)
        engine.finish()
    assert (judged["explanation"], judged["actual"]) == ("It gave [redacted] away", "0.1 for: I used [redacted]")
    stored = b"".join(file.read_bytes() for file in cache_dir.glob("attestd.db*"))
    assert b"It gave [redacted] away" in stored
    assert b"LEAK" not in stored


def test_a_client_cannot_guess_an_engines_key_by_what_is_taken_out(start_engine, attestd):
    engine = start_engine(SHOP_TOKEN="token-of-the-daemon")
    guesses = "token-of-th... token-of-tX... token-of-the-daemon"
    rows = [row(status="hard_fail", explanation=guesses, **place(case()))]
    engine.result("record_run", {"report": report(rows, [case()])})
    assert "token-of-th... token-of-tX... [redacted]" in attestd("results", "show", 1).stdout


def cleaned(args, quoted):
    rows = [Row("a", "pass", 1.0, "holds", 0.0, 0, actual=quoted)]
    clean_rows(Trace("run", steps=[Step("tool_call", "log_in", raw(args))]), rows, [])
    return rows[0].actual


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.sampled_from(["note", "Api-Key", "userPIN"]))
def test_the_quick_looks_miss_nothing_that_a_search_finds(text, name):
    found = Redactor(for_readers=True).secrets_of({name: text})
    assert set(secrets_in_json(json.dumps({name: text}).encode())) == set(found)
    for secret in found if "%" not in text else ():
        assert len(secret.strip()) < 8 or cleaned({name: text}, secret) != secret


@pytest.mark.parametrize(
    "args",
    [
        *({name: PASSWORD} for name in ("password", "passcode", "webhook_secret", "sessionToken", "db_pass", "pwd2")),
        {"password": ["first-of-two", PASSWORD]},
        {"command": ["psql", "--password", PASSWORD]},
        {"body": json.dumps({"note": json.dumps({"password": PASSWORD})})},
        {"url": "https://shop.test/?next=" + quote(f"https://ana:{PASSWORD}@db.test", safe="")},
    ],
)
def test_a_passing_row_loses_it_wherever_the_trace_has_it(args):
    assert cleaned(args, f"I used {PASSWORD}") == "I used [redacted]"
    assert cleaned(args, f"I used {PASSWORD[:9]}...") == "I used [redacted]..."
    for user in "a", "an", "ana":
        assert "[redacted]" in cleaned(args, "Basic " + b64encode(f"{user}:{PASSWORD}".encode()).decode())


def test_a_passing_batch_that_quotes_no_secret_is_not_searched(monkeypatch):
    monkeypatch.setattr("attestd.traffic.quotations.secrets_in_json", None)
    args = {"password": PASSWORD, "task_id": "a%20b", "schema": {"password": {"type": "string"}}, "api_key": None}
    said = 'Keep your password secret: {"task_id":null}'
    assert cleaned(args, said) == said


def test_a_stored_trace_loses_more_than_a_fixture():
    args = {"pin": "1234", "password": "short", "secret": "long-enough", "token": "USDC", "shipping": "by the sea"}
    assert Redactor().value(args) == args
    assert [*Redactor(for_readers=True).value(args).values()] == [*["[redacted]"] * 3, "USDC", "by the sea"]


@pytest.mark.parametrize(
    ("name", "everyday", "secret"),
    [
        ("pwd", "/home/ana/shop", "/Xk3pq9Zr"),
        ("cookie", "chocolate chip", "session=abc"),
        ("map_pin", "Eiffel Tower", "1234"),
        ("token", "Ethereum", "qZxWvLkPnM"),
        ("prior_authorization", "approved", "Basic YW5hOmI="),
    ],
)
def test_a_name_in_its_everyday_sense_keeps_its_value(name, everyday, secret):
    assert cleaned({name: everyday}, f"It is {everyday}.") == f"It is {everyday}."
    redactor = Redactor(for_readers=True)
    assert redactor.value([{name: everyday}, {name: secret}]) == [{name: everyday}, {name: "[redacted]"}]
    assert redactor.value({"access_token": everyday}) == {"access_token": "[redacted]"}


@given(st.text('ab1 /+é"\\', min_size=8, max_size=12).filter(lambda text: text == text.strip()), st.data())
def test_nor_does_it_miss_a_known_secret_in_any_spelling(secret, data):
    in_base64 = b64encode(f"ana:{secret}".encode()).decode()
    spelling = data.draw(st.sampled_from([secret, quote(secret), json.dumps(secret), in_base64]))
    written = json.dumps({"note": spelling}, ensure_ascii=data.draw(st.booleans()))
    assert Quotations([secret]).may_be_in(written.replace("/", data.draw(st.sampled_from(["/", "\\/"]))).encode())


def test_a_trace_with_a_broken_character_and_a_huge_number_still_gives_it_away():
    trace = b'{"a": "\xff", "b": 1e99999999999999999999, "password": "%s"}' % PASSWORD.encode()
    assert secrets_in_json(trace) == (PASSWORD,)


def test_a_cluster_is_told_only_the_secrets_that_a_record_holds():
    own = Quotations(['p\u00e4ss "word" one', "password-two", "a/third/secret"])
    encoded = quote("a/third/secret", safe="")
    record = json.dumps(run(f'p\u00e4ss "word" one, a password, {encoded}')).encode()
    assert own.held_by(record) == ['p\u00e4ss "word" one', "a/third/secret"]
