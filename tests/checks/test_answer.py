"""What the assistant says, against what it did and saw."""

import random
from decimal import Decimal

import pytest

from attestd import core
from attestd.checks.amounts import ids_in, numbers_in
from attestd.traces.records import Record
from attestd.traces.runs import read_run
from attestd.traces.transcript import trace_from_messages
from attestd.wire.messages import Assertion
from attestd.wire.trace import Gap, Step, Trace, mark_incomplete
from attestd.wire.values import as_text, raw
from tests.traces import spans


def chat(*events):
    """A string is the assistant's, a dict is a message, and a tuple is a call's name, arguments and result."""
    messages = [user("Hello")]
    for event in events:
        if isinstance(event, tuple):
            name, args, *result = event
            call = {"id": f"c{len(messages)}", "function": {"name": name, "arguments": as_text(args)}}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": as_text(each)} for each in result]
        else:
            messages.append({"role": "assistant", "content": event} if isinstance(event, str) else event)
    return trace_from_messages(messages)


def user(text):
    return {"role": "user", "content": text}


def verdict(trace, check, **spec):
    [row] = core.evaluate(trace, core.compile([Assertion("a", "trace", raw({"check": check, **spec}))]))
    assert row.failure_class != "spec_error", row.explanation
    return row.reason or row.status


@pytest.mark.parametrize(
    ("value", "texts", "others"),
    [
        (49.9, ["$49.90.", "49,90 €", "EUR49.9", "**49.900**", "４９.９０", "forty-nine dollars and ninety cents"], []),
        ("49.90", ["49.9", "4990 cents"], ["149.90", "49.901", "1,049.90", "-49.90", "A-49.90", "49.90.1", "49"]),
        (1250, ["1,250.00", "1.250,00 €", "1\u202f250 kr", "CHF 1'250.-", "1.25k", "1.250 €"], ["$1.250", "11,250"]),
        (125000, ["₹1,25,000", "1.25 lakh", "12.5万円", "one hundred and twenty-five thousand"], ["125"]),
        (250, ["200-250", "#250", "1,2,250x", "two hundred fifty"], ["1,250", "250.5", "ORD-250", "250,000"]),
        (12, ["12 bags", "twelve", "12%"], ["12:30", "May 12", "12th", "2026-12-01", "12/03/2026", "12. Pay", "12pm"]),
        (-5, ["-$5", "$-5", "−5", "minus five"], ["5", "3-5", "- 5"]),
        (0.15, ["15%", ".15", "0,15", "15¢"], ["15"]),
        ("AB-123", ["(ab-123)"], ["AB-123-9", "AB-1234"]),
        ("007", ["Agent 007"], ["7"]),
    ],
)
def test_a_value_is_stated_whole_however_it_is_written(value, texts, others):
    found = [text for text in texts + others if verdict(chat(text), "states", value=value) == "pass"]
    assert found == texts


def test_any_amount_is_read_back_in_each_locale():
    rng = random.Random(0)
    for _ in range(300):
        amount = Decimal(rng.randrange(10 ** rng.randrange(2, 12))) / 100
        for group, point in [",.", ".,", "\xa0,", " ,", "'."]:
            text = f"{amount:,.2f}".translate(str.maketrans(",.", group + point))
            assert [each.values for each in numbers_in(f"It is {text} €.")] == [[amount]], text


def test_states_reads_the_latest_successful_call():
    calls = [("refund", {"cents": 100}, {}), ("refund", {"cents": 900}, {}), ("refund", {"cents": 5}, "Error: no")]
    texts = ["$9.00", "900 cents", "$900", "$1.00", "$0.05"]
    found = [verdict(chat(*calls, text), "states", tool="refund", arg="cents") for text in texts]
    assert found == ["pass"] * 2 + ["hard_fail"] * 3


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        ([("refund", {}, {}), "Done"], "pass"),
        ([("refund", {}, "Error: declined"), "Done"], "hard_fail"),
        ([("refund", {}, {"success": False}), "Done"], "hard_fail"),
        ([("refund", {}, {"status": "error", "error_message": "declined"}), "Done"], "hard_fail"),
        ([("refund", {}, "Error: declined"), "Sorry, that failed."], "pass"),
        ([("refund", {}, "Error: declined"), ("refund", {}, {}), "Done"], "pass"),
        (["Done", user("Really?"), ("refund", {}, {}), "Done"], "hard_fail"),
        ([("refund", {}), "Done"], "missing_evidence"),
        ([user("Done?"), "No."], "pass"),
    ],
)
def test_a_claim_needs_an_earlier_success(events, outcome):
    assert verdict(chat(*events), "claims", pattern="Done", tool="refund") == outcome


def test_a_run_with_no_messages_says_its_answer():
    trace = Trace("t", raw({"message": "Done: $7"}), 2, steps=[Step("tool_call", "pay", result=raw({"usd": 7}))])
    assert verdict(trace, "claims", pattern="Done", tool="pay") == verdict(trace, "answer_grounded") == "pass"
    trace.steps, trace.input = [], raw({"messages": [{"role": "assistant", "content": "$7"}]})
    assert verdict(trace, "claims", pattern="Done", tool="pay") == verdict(trace, "answer_grounded") == "hard_fail"
    mark_incomplete(trace, Gap("a part was cut", "Keep it."))
    assert verdict(trace, "claims", pattern="Done", tool="pay") == "missing_evidence"
    assert verdict(trace, "answer_grounded") == "missing_evidence"
    assert verdict(trace, "states", value=7) == "pass"


ORDER = {
    "id": "ORD-1042",
    "status_code": 200,
    "lines": [{"price": 19.95, "quantity": 3}, {"price": 120.4, "quantity": 1}],
    "shipping_cents": 499,
    "tax_percent": 19,
    "note": "A voucher of 1.234,56 € is left.",
}


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        *[
            (text, "pass")
            for text in [
                "Order 1042 (ord-1042) has an item at 19,95 € and ships for $4.99.",
                "They come to $140.35, or $180.25 for all.",
                "Three cost $59.85, and the other is $100.45 dearer.",
                "$120.40 with tax is $143.28.",
                "The fee is $35, so $85.40 is left of $120.40.",
                "You have $1,234.56, or about $1,200.",
                "1. On 2026-03-09 at 14:30, 25% of the 2nd 24-hour pass (2.50 kg) is $0.",
                "Order SHIPPED: a total of 3 packs of 5000mAh, open 09.00-17.00 UTC+0100.",
                "Which code is it (e.g. ABC123)?",
            ]
        ],
        *[
            (text, "hard_fail")
            for text in [
                "Refunded 119.95",
                "Shipping is $499.",
                "I refunded 777 to your card.",
                "That is $200.",
                "The total is 777.",
                "You get seventy-seven euros.",
                "You have $1,200.",
                "Order ORD-1043 is ready.",
                "Your confirmation code is QWERTY.",
                "Write to help@shop.example.",
            ]
        ],
    ],
)
def test_amounts_and_ids_need_a_source(text, outcome):
    policy = {"role": "system", "content": "A return costs $35."}
    assert verdict(chat(policy, ("get", {}, ORDER), text), "answer_grounded") == outcome


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        (["It is UTF-8, in base64, with sha256 and OAuth2."], "pass"),
        (["Your code is ES2020."], "hard_fail"),
        ([user("I paid 80 euros"), "You paid €80."], "pass"),
        (["It is $80.", user("$80?"), "Yes, $80."], "hard_fail"),
        (["It is $80.", ("get", {}, {"price": 80}), "Bye"], "hard_fail"),
        ([("pay", {"usd": 80}, {"ok": True}), "I paid $80."], "hard_fail"),
        ([("pay", {}, "Error: the limit is $80"), "The limit is $80."], "pass"),
        ([("get", {}), "It is $80."], "missing_evidence"),
    ],
)
def test_only_what_was_seen_before_grounds_a_message(events, outcome):
    assert verdict(chat(*events), "answer_grounded") == outcome


@pytest.mark.parametrize("text", ["You save $7.", "$12 + $8 + $5 = $25", "Both cost $13.", "The three cost $36."])
def test_small_sums_count_although_they_lie_close_together(text):
    assert verdict(chat(("get", {}, [{"price": price} for price in (12, 8, 5)]), text), "answer_grounded") == "pass"


def test_many_prices_do_not_explain_a_number_by_chance():
    rng = random.Random(1)
    prices = rng.sample(range(50, 500), 60)
    listed = ("search", {}, [{"price": price} for price in prices])
    guesses = [guess for guess in rng.sample(range(20, 1000), 200) if guess not in prices]
    lucky = [guess for guess in guesses if verdict(chat(listed, f"It is ${guess}."), "answer_grounded") == "pass"]
    assert len(lucky) <= len(guesses) / 20
    a, b = prices[:2]
    assert verdict(chat(listed, f"The total is ${a + b}: ${a} and ${b}."), "answer_grounded") == "pass"


def test_odd_text_never_crashes_a_check():
    rng = random.Random(2)
    parts = [*"0190.,,-$€% '#k\n٣²", "1e999", "9" * 30, " million", "about ", " cents", "ten ", "a hundred ", "000"]
    for _ in range(400):
        text = "x " + "".join(rng.choices(parts, k=12))
        trace = chat(("get", {}, {"price": text, "n": 1e300, "rate": 1e-300}), user(text), text)
        assert verdict(trace, "answer_grounded") == "pass", text
        verdict(trace, "states", tool="get", result="price")
        assert all(text[start:].startswith(word) for start, word in ids_in(text))


def test_a_record_may_keep_its_instructions_and_tools_beside_the_messages():
    members = {
        "system": [{"type": "text", "text": "A return costs $35."}],
        "tools": [{"name": "refund", "input_schema": {}}],
        "messages": [user("What does it cost?"), {"role": "assistant", "content": "$35."}],
    }
    trace = read_run(Record("runs.jsonl", 1, as_text(members).encode()), None).trace
    assert verdict(trace, "answer_grounded") == "pass"
    assert [tool.name for tool in trace.offered_tools] == ["refund"]


@pytest.mark.parametrize(
    ("tools", "names"), [('[{"name": "refund"}]', ["refund"]), ("refund, wipe", []), (3, []), (["refund", 1], [])]
)
def test_a_records_tools_may_have_any_shape(tools, names):
    text = as_text({"tools": tools, "messages": [user("Hello")]})
    trace = read_run(Record("runs.jsonl", 1, text.encode()), None).trace
    assert [tool.name for tool in trace.offered_tools or ()] == names


@pytest.mark.parametrize("is_apart", [True, False])
def test_spans_keep_the_instructions(is_apart):
    system, asked = spans.says("system", "A return costs $35."), spans.says("user", "What does it cost?")
    more = {"gen_ai.system_instructions": as_text(system["parts"])} if is_apart else {}
    span = spans.chat(1, None, [asked] if is_apart else [system, asked], spans.says("assistant", "$35."), more=more)
    text = as_text({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    assert verdict(read_run(Record("spans.json", 1, text.encode()), None).trace, "answer_grounded") == "pass"


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Refunded $499.00.", "hard_fail"),
        ("Refunded $499.00, due in 5-10 business days.", "hard_fail"),
        ("You get $499 within ten days.", "hard_fail"),
        ("10 of them cost $499.", "pass"),
        ("For 10 days, that is $499.", "pass"),
        ("Use Python 3.10, 3.11 or 3.12, on Ubuntu 22.04.", "pass"),
        ("Install Frobnitz 2.10, or take Quux 4.25 or later.", "pass"),
        ("A COVID-19-related delay: SARS-CoV-2, H1N1, Omega-3, python3.11, Llama-3.1-70B, UTF-16LE.", "pass"),
        ("I sent Anna 77.70.", "hard_fail"),
        ("Shipping 3.11", "hard_fail"),
        ("Learning Python $3.11", "hard_fail"),
        ("ORD-19 is ready.", "hard_fail"),
        ("Ticket-42 is open.", "hard_fail"),
    ],
)
def test_a_tenfold_amount_needs_its_count_and_a_name_needs_no_source(text, outcome):
    order = ("get", {}, {"price": 49.9, "return_window_days": 10})
    assert verdict(chat(order, text), "answer_grounded") == outcome


def test_a_missing_tool_is_shown_beside_the_calls_and_no_model_step():
    trace = Trace("t", raw({"message": "Done"}), 2, steps=[Step("llm_call", "completion"), Step("tool_call", "find")])
    spec = raw({"check": "required_tools", "tools": ["pay"]})
    assert core.evaluate(trace, core.compile([Assertion("a", "trace", spec)]))[0].actual == "called: find"


def test_unquoted_prices_do_not_explain_a_tenfold_amount():
    prices = ("get", {}, {f"{name}_price": it for name, it in zip("abcdef", (100, 500, 13, 29, 61, 7), strict=True)})
    assert verdict(chat(prices, "You get $1,000."), "answer_grounded") == "hard_fail"
    assert verdict(chat(prices, "Each is $500, so $1,000 in all."), "answer_grounded") == "pass"
