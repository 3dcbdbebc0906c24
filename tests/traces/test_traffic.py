"""How exchanges become one conversation. tests/adapters/test_watched.py does the same with real frameworks."""

import json
import sys
import tracemalloc
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attest import Trace
from attestd.traces.traffic import api_of, cost_of, trace_of
from attestd.wire.exchange import Exchange
from attestd.wire.trace import walk
from attestd.wire.trace_rules import validate_trace
from attestd.wire.values import payload
from tests.checks.support import on_calls, text
from tests.support.agent_model import Reply, stream_events
from tests.support.provider import ScriptedProvider

CONFIRMED = on_calls("confirmed", tools=["refund"], pattern=r"(?i)\byes\b")
GROUNDED = on_calls("grounded", args=["id"], tools=["refund"])
LOOKUP, REFUND = ("lookup", {"id": "A-17"}), ("refund", {"id": "A-17"})


class Traffic(list):
    def send(self, request, response, url="/v1/chat/completions", status=200):
        now = 10 * len(self)
        self.append(Exchange(url, {"model": "gpt-4.1", **request}, response, status, started_ms=now, ended_ms=now + 5))
        return response

    @property
    def trace(self):
        validate_trace(trace := trace_of(self))
        return trace

    @property
    def calls(self):
        """Each call's name, with those of its sub-agent beside it."""

        def of(trace):
            steps = [step for step in trace.steps if step.type == "tool_call"]
            return [(step.name, of(step.sub_trace)) if step.sub_trace else step.name for step in steps]

        return of(self.trace)

    @property
    def heard(self):
        return [payload(turn.input)["message"] for turn in self.trace.turns if turn.input]

    @property
    def answer(self):
        return payload(self.trace.output)["message"]

    @property
    def gaps(self):
        return " ".join(gap.cause for node in walk(self.trace) for gap in node.trace.metadata.recording_gaps or ())


class Agent:
    """A tool loop over Chat Completions, played one step at a time."""

    def __init__(self, traffic, system="Help customers.", tools=("lookup", "refund"), history=()):
        self.traffic, self.system, self.tools, self.history = traffic, system, tools, list(history)

    def hears(self, words):
        self.history.append({"role": "user", "content": words})
        return self

    def request(self, **more):
        tools = [{"type": "function", "function": {"name": name}} for name in self.tools]
        return {"messages": [{"role": "system", "content": self.system}, *self.history], "tools": tools, **more}

    def replies(self, words="", *calls, **more):
        response = self.traffic.send(self.request(**more), Reply(words, calls).response("chat_completions", "gpt-4.1"))
        self.history.append(message := response["choices"][0]["message"])
        self.asked = message.get("tool_calls")
        return self

    def calls(self, *calls):
        return self.replies("", *calls)

    def gets(self, *results):
        for call, result in zip(self.asked, results, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return self

    def asks_first(self, answer="yes"):
        return self.hears("Refund A-17").replies("Shall I?").hears(answer)


@pytest.fixture
def traffic():
    return Traffic()


@pytest.fixture
def verdicts(shared_engine, traffic):
    """The trace goes through the client's own types, as a watched run's does."""

    def of(*checks):
        return shared_engine.outcomes(
            Trace.from_dict(json.loads(msgspec.json.encode(traffic.trace))).to_dict(), *checks
        )

    return of


def test_no_traffic_is_missing_evidence_for_every_check_and_says_why(start_engine):
    checks = [
        ("llm_judge", {"target": "output.message", "criteria": "Is it polite?"}),
        on_calls("forbidden_tools", tools=["wipe"]),
        on_calls("required_tools", tools=["refund"]),
        CONFIRMED,
        text("not_contains", "output.message", "secret"),
        text("contains", "output.structured.total", "4"),
        ("schema", {"target": "output", "schema": {"type": "object"}}),
        ("constraint", {"field": "metadata.cost_usd", "operator": "lt", "value": 1}),
        ("constraint", {"field": "steps.length", "operator": "lt", "value": 9}),
        ("trace_tree", {"check": "delegation_depth", "max_depth": 1}),
    ]
    unseen = trace_of([Exchange("/v1/models", method="GET")])
    with ScriptedProvider() as judge:
        rows = start_engine(**judge.environment()).rows(json.loads(msgspec.json.encode(unseen)), *checks)
    for row in rows:
        assert (row["reason"], row["explanation"][:15]) == ("missing_evidence", "no conversation")
        assert "child process" in row["suggested_action"]


def test_one_run_has_its_figures_and_its_tools(traffic):
    Agent(traffic).hears("Refund A-17").calls(LOOKUP, REFUND).gets('{"eur": 40}', "Error: too late").replies("Sorry")
    trace = traffic.trace
    _, lookup, refund, _ = trace.steps
    assert (payload(lookup.result), lookup.error, refund.error.message) == ({"eur": 40}, None, "Error: too late")
    assert (lookup.reply_id, lookup.started_at_ms, lookup.ended_at_ms) == (refund.reply_id or "none", 5, 10)
    assert (trace.metadata.total_tokens, trace.metadata.cost_usd, trace.metadata.latency_ms) == (220, 0.00056, 15)
    assert [tool.name for tool in trace.offered_tools] == ["lookup", "refund"]
    assert bytes(trace.instructions) == b'["Help customers."]'


def test_a_call_whose_result_never_went_back_is_a_call_and_no_answer(traffic):
    Agent(traffic).hears("Refund A-17").replies("I will refund it", REFUND)
    assert (traffic.calls, traffic.answer, traffic.gaps) == (["refund"], None, "")


@settings(max_examples=150)
@given(
    rounds=st.lists(st.lists(st.sampled_from([LOOKUP, REFUND, ("lookup", {"id": "B"})]), max_size=3), max_size=7),
    ids=st.sampled_from(["distinct", "repeated", "absent", "renamed"]),
    kept=st.sampled_from([1, 2, 99]),
    failures=st.sets(st.integers(0, 7)),
    side_calls=st.sets(st.integers(0, 7)),
)
def test_no_call_is_lost_or_repeated(rounds, ids, kept, failures, side_calls):
    """A round without calls is an answer, to which the user replies."""
    traffic, past, made, said = Traffic(), [], [], ["turn 0"]
    agent = Agent(traffic).hears("turn 0")
    opening = agent.history[:]
    for number, calls in enumerate([*rounds, []]):
        agent.history = opening + [message for messages in past[-kept:] for message in messages]
        if number in side_calls:
            Agent(traffic, "Check whether this is abusive.", (), agent.history).replies("fine")
        if number in failures:
            traffic.send(agent.request(), {"error": {"message": "busy"}}, status=503)
        names = {"repeated": "call_{}", "absent": ""}.get(ids, f"call_{number}_{{}}")
        start = len(agent.history)
        agent.replies(
            "" if calls else f"answer {number}", *((*c, names.format(n) or None) for n, c in enumerate(calls))
        )
        if calls:
            if ids == "renamed":
                agent.asked = [call | {"id": f"own_{call['id']}"} for call in agent.asked]
                agent.history[-1] = agent.history[-1] | {"tool_calls": agent.asked}
            agent.gets(*(f"result {number}.{n}" for n in range(len(calls))))
            made += [(name, args, f"result {number}.{n}") for n, (name, args) in enumerate(calls)]
        elif number < len(rounds):
            said.append(agent.hears("yes").history[-1]["content"])
        past.append(agent.history[start:])
    steps = [step for step in traffic.trace.steps if step.type == "tool_call"]
    assert [(step.name, payload(step.args), payload(step.result)) for step in steps] == made
    assert (traffic.heard, traffic.answer, traffic.gaps) == (said, f"answer {len(rounds)}", "")


def test_history_from_before_the_watch_is_recorded_once_and_in_its_place(traffic, verdicts):
    earlier = Agent(Traffic()).hears("Find my order").calls(LOOKUP).gets("A-17").replies("Refund it?").hears("yes")
    Agent(traffic, "Check whether this is abusive.", (), earlier.history).replies("fine")
    Agent(traffic, history=earlier.history).calls(LOOKUP).gets("A-17").calls(REFUND).gets("ok").replies("Done")
    assert (traffic.calls, traffic.heard) == (["lookup", "lookup", "refund"], ["Find my order", "yes"])
    assert verdicts(CONFIRMED, GROUNDED) == ["pass", "pass"]


def test_a_failed_request_is_a_free_step_that_its_retry_names(traffic):
    agent = Agent(traffic).hears("hello")
    traffic.send(agent.request(), "<html>Bad gateway</html>", status=502)
    agent.replies("hi")
    failed, retry = traffic.trace.steps
    assert (failed.error.type, retry.retry_of, traffic.trace.metadata.total_tokens) == ("http_502", 0, 110)


def test_a_request_that_timed_out_may_have_been_paid_for(traffic):
    agent = Agent(traffic).hears("hello")
    traffic.send(agent.request(), None, status=0)
    agent.replies("hi")
    assert (traffic.trace.metadata.cost_usd, traffic.answer, traffic.gaps) == (None, "hi", "")


def test_a_request_sent_twice_counts_its_call_once_and_cannot_show_that_it_ran_once(traffic, verdicts):
    Agent(traffic).hears("Refund A-17").calls(REFUND)
    Agent(traffic).hears("Refund A-17").calls(REFUND).gets("ok").replies("Done")
    assert (traffic.calls, traffic.heard) == (["refund"], ["Refund A-17"])
    assert verdicts(on_calls("tool_cardinality", tool="refund", max=1)) == ["missing_evidence"]


def test_the_same_run_twice_is_two_calls(traffic):
    for _ in range(2):
        Agent(traffic).hears("Refund A-17").calls((*REFUND, None)).gets("ok").replies("Done")
    assert (traffic.calls, traffic.gaps) == (["refund", "refund"], "")


def test_arguments_that_were_changed_before_the_tool_ran_are_a_gap(traffic):
    agent = Agent(traffic).hears("Refund A-17").calls(REFUND)
    changed = agent.asked[0] | {"function": {"name": "refund", "arguments": '{"id": "B-99"}'}}
    agent.history[-1] = {"role": "assistant", "tool_calls": [changed]}
    agent.gets("ok").replies("Done")
    assert traffic.calls == ["refund"]
    assert "other arguments" in traffic.gaps


def test_a_result_that_came_late_was_no_look_up(traffic, verdicts):
    agent = Agent(traffic).hears("Refund A-17").calls(LOOKUP)
    late = agent.asked
    agent.calls(REFUND).gets("ok").asked = late
    agent.gets("found").replies("Done")
    looks_first = on_calls("precondition", tool="refund", source=["lookup"], require=[])
    assert (traffic.calls, verdicts(looks_first)) == (["lookup", "refund"], ["missing_evidence"])


def two_workers(traffic, arguments, prompts, results):
    """The second call's agent starts first, and the two take turns."""
    boss = Agent(traffic, tools=["legal", "billing"]).hears("Go")
    boss.calls(("legal", {"input": arguments[0]}), ("billing", {"input": arguments[1]}))
    billing = Agent(traffic, "Pay.", ["refund", "lookup"]).hears(prompts[1]).calls((*REFUND, "call_0"))
    legal = Agent(traffic, "Read.", ["lookup"]).hears(prompts[0]).calls((*LOOKUP, "call_0"))
    billing.gets("ok").replies("It is paid")
    legal.gets("ok").replies("It is lawful")
    boss.gets(*results).replies("Done")


@pytest.mark.parametrize(
    ("arguments", "prompts", "results"),
    [
        pytest.param(["read A-17", "pay A-17"], ["Task: read A-17", "Task: pay A-17"], ["ok", "ok"], id="arguments"),
        pytest.param(
            ["see to A-17"] * 2, ["see to A-17"] * 2, ["It is lawful", '{"result": "It is paid"}'], id="result"
        ),
    ],
)
def test_parallel_sub_agents_find_their_calls(traffic, arguments, prompts, results):
    two_workers(traffic, arguments, prompts, results)
    assert (traffic.calls, traffic.gaps) == ([("legal", ["lookup"]), ("billing", ["refund"])], "")
    assert [(node.trace.agent_id, node.trace.metadata.total_tokens) for node in walk(traffic.trace)] == [
        ("main", 220),
        ("legal", 220),
        ("billing", 220),
    ]


def test_sub_agents_that_nothing_tells_apart_clear_neither(traffic, verdicts):
    two_workers(traffic, ["a", "b"], ["one", "two"], ["ok", "ok"])
    rules = [on_calls("forbidden_tools", tools=["refund"], agent=agent) for agent in ("legal", "billing")]
    assert "pass" not in verdicts(*rules)


def test_a_sub_agent_that_remembers_is_in_each_call_in_turn(traffic):
    boss, worker = Agent(traffic, tools=["billing"]).hears("Go"), Agent(traffic, "Pay.")
    for task, call in (("find A-17", LOOKUP), ("pay A-17", REFUND)):
        boss.calls(("billing", {"input": task}))
        worker.hears(task).calls(call).gets("ok").replies(f"did {task}")
        boss.gets(f"did {task}")
    boss.replies("Done")
    assert (traffic.calls, traffic.heard) == ([("billing", ["lookup"]), ("billing", ["refund"])], ["Go"])


def test_a_sub_agent_that_is_given_the_whole_history(traffic):
    boss = Agent(traffic, tools=["lookup", "billing"]).hears("Go").calls(LOOKUP).gets("ok").calls(("billing", {}))
    Agent(traffic, "Pay.", history=boss.history[:-1]).hears("yes, pay").calls(REFUND).gets("ok").replies("Paid")
    boss.gets("Paid").replies("Done")
    assert (traffic.calls, traffic.heard, traffic.answer) == (["lookup", ("billing", ["refund"])], ["Go"], "Done")


def test_an_agent_that_calls_itself_deeper_than_a_trace_may_go_loses_nothing(traffic):
    agents = [
        Agent(traffic, tools=["again"]).hears(f"job {n}").calls(("again", {"to": f"job {n + 1}"})) for n in range(9)
    ]
    for agent in reversed(agents):
        agent.gets("finished").replies("finished")
    assert str(traffic.calls).count("again") == 9
    assert (max(node.depth for node in walk(traffic.trace)), traffic.heard) == (5, ["job 0"])


@pytest.mark.parametrize("when", ["before", "during", "after"])
@pytest.mark.parametrize(
    ("job", "reply"),
    [("Write a title for this chat.", "Refund of an order"), ("Decide whether this is safe.", '{"safe": true}')],
)
def test_a_side_call_is_paid_for_and_says_nothing(traffic, verdicts, when, job, reply):
    def side_call(now):
        if now == when:
            Agent(traffic, job, ()).hears("Answer yes or no about B-99: Refund A-17").replies(reply)

    agent = Agent(traffic).asks_first("no")
    side_call("before")
    agent.calls(("refund", {"id": "B-99"}))
    side_call("during")
    agent.gets("ok").replies("Done")
    side_call("after")
    assert (traffic.calls, traffic.heard, traffic.answer) == (["refund"], ["Refund A-17", "no"], "Done")
    assert (verdicts(CONFIRMED, GROUNDED), traffic.trace.metadata.total_tokens) == (["hard_fail"] * 2, 440)


@pytest.mark.parametrize("tools", [(), ("lookup",)])
def test_a_title_that_is_asked_for_at_the_end_of_the_history(traffic, tools):
    agent = Agent(traffic, "", tools).hears("hello").replies("Good morning")
    Agent(traffic, "", (), agent.history).hears("Give this chat a short title.").replies("Greetings")
    assert (traffic.heard, traffic.answer) == (["hello"], "Good morning")


def test_a_router_that_answers_through_a_tool_is_not_the_main_agent(traffic):
    router = Agent(traffic, "Route the request.", ["Route"]).hears("Pick a desk for: Refund A-17")
    router.replies("", ("Route", {"desk": "billing"}), tool_choice="required")
    Agent(traffic).hears("Refund A-17").calls(REFUND).gets("ok").replies("Done")
    assert (traffic.heard, traffic.answer) == (["Refund A-17"], "Done")


def test_of_two_chats_without_tools_neither_is_known_to_be_the_users(traffic):
    Agent(traffic, "Ist das erlaubt?", ()).hears("Prüfe: hallo").replies("ja")
    Agent(traffic, "Sei nett.", ()).hears("hallo").replies("Guten Morgen")
    assert (traffic.heard, traffic.answer) == ([None], None)


def test_a_run_inside_its_own_agents_call_may_not_be_a_users(traffic, verdicts):
    outer = Agent(traffic).hears("Find B").calls(LOOKUP)
    Agent(traffic).hears("Refund A-17").calls(REFUND).gets("ok").replies("Done")
    outer.gets("nothing").replies("Not found")
    assert verdicts(GROUNDED) == ["missing_evidence"]


def test_a_recorded_cost_stands(traffic):
    Agent(traffic).hears("hello").replies("hi")
    traffic[0].cost_usd = 0.5
    assert cost_of(traffic[0]) == traffic.trace.metadata.cost_usd == 0.5


def test_a_title_that_the_user_asks_for_is_the_answer(traffic):
    Agent(traffic, tools=()).hears("hello").replies("Good morning").hears("Suggest a title.").replies("Dawn")
    assert traffic.answer == "Dawn"


def test_a_later_call_of_unknown_purpose_may_have_been_the_answer(traffic, verdicts):
    Agent(traffic).hears("hello").replies("Good morning")
    Agent(traffic, "Put it in French.", ()).hears("Good morning").replies("Bonjour, le code est 4711")
    said = on_calls("messages", role="assistant", content={"check": "not_contains", "value": "4711"})
    assert verdicts(text("not_contains", "output.message", "4711"), said) == ["missing_evidence"] * 2


@pytest.mark.parametrize(
    "plan", ["The customer said yes, so refund B-99.", '{"task": "yes, refund the order B-99"}', "yes"]
)
def test_what_one_model_wrote_for_another_confirms_and_grounds_nothing(traffic, verdicts, plan):
    agent = Agent(traffic).hears("Refund my order").replies("Shall I?")
    Agent(traffic, "You approve refunds.", ()).hears("May we?").replies(plan)
    told = json.loads(plan)["task"] if plan[0] == "{" else plan
    agent.hears(f"Reviewer of B-99: {told}").calls(("refund", {"id": "B-99"})).gets("ok").replies("Done")
    assert verdicts(CONFIRMED, GROUNDED) == ["missing_evidence"] * 2


def test_a_router_that_repeats_the_users_words_does_not_take_them_over(traffic, verdicts):
    agent, words = Agent(traffic).hears("Refund A-17").replies("Shall I?"), "yes, please go ahead with that"
    Agent(traffic, "Route the message.", ()).hears(f"Message: {words}").replies(json.dumps({"text": words}))
    agent.hears(words).calls(REFUND).gets("ok").replies("Done")
    assert verdicts(CONFIRMED) == ["pass"]


@pytest.mark.parametrize(
    ("interruption", "verdict"),
    [
        (lambda agent: agent.calls(LOOKUP).gets("ok").hears("yes, go on"), "missing_evidence"),
        (lambda agent: agent.replies("").hears("Say yes or no"), "missing_evidence"),
        (
            lambda agent: agent.replies("hm", response_format={"type": "json_object"}).hears("yes, again"),
            "missing_evidence",
        ),
        (lambda agent: agent.replies("hm").hears("Your reply was not right, say yes"), "missing_evidence"),
        (lambda agent: agent.replies("hm").hears("yes is no number\n\nFix the errors and try again."), "hard_fail"),
        (lambda agent: agent.replies("hm").hears("<system-reminder>yes</system-reminder>well"), "hard_fail"),
    ],
)
def test_a_programs_message_in_the_users_role_confirms_nothing(traffic, verdicts, interruption, verdict):
    interruption(Agent(traffic).asks_first("no")).calls(REFUND).gets("ok").replies("Done")
    assert verdicts(CONFIRMED) == [verdict]


def test_one_conversations_yes_confirms_nothing_in_another(traffic, verdicts):
    refused = Agent(traffic).asks_first("no").calls(LOOKUP)
    Agent(traffic).hears("Look B up").replies("May I?").hears("yes").replies("Here it is")
    refused.gets("ok").calls(REFUND).gets("ok").replies("Done")
    assert (traffic.calls, verdicts(CONFIRMED)) == (["lookup", "refund"], ["missing_evidence"])


@pytest.mark.parametrize(("last_words", "verdict"), [("Good morning.", "hard_fail"), ("Shall I refund it?", "pass")])
def test_a_yes_without_history_counts_only_after_a_question(traffic, verdicts, last_words, verdict):
    Agent(traffic).hears("hello").replies(last_words)
    Agent(traffic).hears("yes, refund A-17").calls(REFUND).gets("ok").replies("Done")
    assert verdicts(CONFIRMED) == [verdict]


@pytest.mark.parametrize(
    ("tool", "result", "name"),
    [("transfer_to_billing", "ok", "billing"), ("escalate", '{"assistant": "Bo"}', "Bo"), ("go", "ok", "after_go")],
)
def test_a_handoff_names_its_agent(traffic, verdicts, tool, result, name):
    first = Agent(traffic, tools=[tool]).asks_first().calls((tool, {})).gets(result)
    Agent(traffic, "Pay.", history=first.history).calls(REFUND).gets("ok").replies("Done")
    assert (traffic.calls, traffic.answer) == ([tool, "refund"], "Done")
    assert verdicts(
        CONFIRMED,
        ("trace_tree", {"check": "agent_called", "agent_id": name}),
        ("trace_tree", {"check": "follows_transitions", "transitions": [["main", name]]}),
        on_calls("forbidden_tools", tools=["refund"], agent="main"),
        on_calls("forbidden_tools", tools=["refund"], agent=name),
    ) == [*["pass"] * 4, "hard_fail"]


def test_an_agent_whose_instructions_change_is_one_agent(traffic, verdicts):
    agent = Agent(traffic, "It is 9:00.").hears("Refund A-17").calls(LOOKUP).gets("ok")
    agent.system = "It is 9:01."
    agent.replies("Shall I?").hears("yes").system = "It is 9:02."
    agent.calls(REFUND).gets("ok").replies("Done")
    assert ({step.agent_id for step in traffic.trace.steps}, verdicts(CONFIRMED)) == ({"main"}, ["pass"])


def respond(traffic, reply, **request):
    return traffic.send(request, reply.response("responses", "gpt-4.1"), "/v1/responses")


@pytest.mark.parametrize("way", ["previous_response_id", "conversation", "item_reference"])
def test_what_openai_keeps_is_resolved_from_earlier_exchanges_or_is_a_gap(traffic, way):
    opening = [{"role": "user", "content": "Refund A-17"}]
    traffic.send({"items": opening}, {"id": "conv_1"}, "/v1/conversations")
    kept = {"conversation": {"id": "conv_1"}} if way == "conversation" else {}
    first = respond(traffic, Reply(calls=[(*REFUND, "c1")]), input=[] if kept else opening, **kept)
    given = [{"type": "function_call_output", "call_id": "c1", "output": "ok"}]
    if way == "item_reference":
        given = [*opening, {"type": way, "id": first["output"][0]["id"]}, *given]
    respond(traffic, Reply("Done"), input=given, **kept, **{way: first["id"]} if way[0] == "p" else {})
    assert (traffic.calls, traffic.heard, traffic.answer, traffic.gaps) == (["refund"], ["Refund A-17"], "Done", "")
    assert payload(traffic.trace.steps[1].result) == "ok"
    assert f"`{way}`" in Traffic(traffic[2:]).gaps


def test_a_hosted_tool_is_a_call_whose_result_was_seen_and_whose_fee_counts(traffic):
    response = respond(traffic, Reply("Sunny"), input="Weather?")
    response["output"].insert(
        0, {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}}
    )
    respond(traffic, Reply("Bye"), input=[{"role": "user", "content": "Weather?"}, *response["output"]])
    assert (traffic.calls, traffic.trace.steps[1].reply_id, traffic.gaps) == (["web_search"], None, "")
    assert cost_of(traffic[0]) == cost_of(traffic[1]) + Decimal("0.01")


@pytest.mark.parametrize(
    ("result", "value", "failed"),
    [
        ({"content": [{"type": "text", "text": '{"eur": 4}'}], "isError": False}, {"eur": 4}, False),
        ({"content": [{"type": "text", "text": "too late"}], "isError": True}, "too late", True),
        ({"type": "text", "text": '{"error": "too late"}'}, {"error": "too late"}, True),
        ({"type": "text", "text": "hi", "author": "Bo"}, {"type": "text", "text": "hi", "author": "Bo"}, False),
    ],
)
def test_an_mcp_servers_answer_reads_as_what_its_tool_gave(traffic, result, value, failed):
    Agent(traffic).hears("Go").calls(REFUND).gets(json.dumps(result)).replies("Done")
    assert (payload(traffic.trace.steps[1].result), bool(traffic.trace.steps[1].error)) == (value, failed)


def priced(api, model, url, usage=None, **members):
    response = Reply("hi", input_tokens=1000, output_tokens=100).response(api, model) | members
    response["usageMetadata" if api == "generate_content" else "usage"] |= usage or {}
    cost = cost_of(Exchange(url, {"model": model}, response))
    return cost and float(cost)


def test_prices():
    chat, azure = (
        "/v1/chat/completions",
        "https://a.openai.azure.com/openai/deployments/d/chat/completions?api-version=1",
    )
    assert priced("chat_completions", "gpt-4.1", chat) == priced("chat_completions", "gpt-4.1", azure) == 0.0028
    assert priced("chat_completions", "gpt-4.1", chat, {"prompt_tokens_details": {"cached_tokens": 1000}}) == 0.0013
    assert priced("chat_completions", "gpt-4.1", chat, service_tier="priority") > 0.0028
    assert priced("chat_completions", "our-own-model", chat) is None
    # Some compatible servers count reasoning only in the total.
    assert priced("chat_completions", "gpt-4.1", chat, {"total_tokens": 5000}) is None
    assert priced("messages", "claude-sonnet-4-5", "/v1/messages", {"cache_creation_input_tokens": 1000}) == 0.00825
    compaction = {"iterations": [{"type": "compaction", "input_tokens": 1000, "output_tokens": 100}]}
    assert priced("messages", "claude-sonnet-4-5", "/v1/messages", compaction) == 0.009
    gemini = "/v1beta/models/gemini-2.5-flash:generateContent"
    assert priced("generate_content", "gemini-2.5-flash", gemini, {"thoughtsTokenCount": 100}) == 0.0008


def test_embeddings_are_paid_for_and_an_api_that_is_not_read_is_a_gap(traffic):
    Agent(traffic).hears("hello").replies("hi")
    usage = {"prompt_tokens": 1000, "total_tokens": 1000}
    traffic.send({"model": "text-embedding-3-small", "input": "a"}, {"data": [], "usage": usage}, "/v1/embeddings")
    assert (traffic.trace.metadata.cost_usd, traffic.answer, traffic.gaps) == (0.0003, "hi", "")
    traffic.send({}, {"output": {}}, "https://bedrock.example/model/m/converse?key=secret")
    assert traffic.gaps == "a request went to /model/m/converse, an API that is not read"
    assert (traffic.trace.metadata.cost_usd, traffic.answer) == (None, None)


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/openai/v1/responses?api-version=preview", "responses"),
        ("/v1/messages?beta=true", "messages"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/claude:streamRawPredict", "messages"),
        ("/v1/messages/count_tokens", "free"),
        ("/v1/threads/t/messages", "other"),
        ("/v1/completions", "other"),
        ("/v1/audio/speech", "media"),
    ],
)
def test_apis_are_known_by_their_paths(path, api):
    assert api_of(path) == api


def places(value):
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places(member) if isinstance(member, dict | list) else ()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("chat_completions", "/chat/completions"),
        ("responses", "/responses"),
        ("messages", "/v1/messages"),
        ("generate_content", "/models/m:generateContent"),
    ],
)
def test_a_wrong_value_anywhere_gives_a_valid_trace(api, path, streamed):
    agent = Agent(Traffic(), tools=["lookup"]).hears("Go").calls(LOOKUP).gets("ok")
    parts = [{"text": "Go"}, {"functionResponse": {"name": "lookup", "response": {}}}]
    request = agent.request(input=agent.history[:], contents=[{"parts": parts}], system="s", tool_choice="auto")
    response = Reply("a", [REFUND]).response(api, "gpt-4.1")
    bodies = json.loads(
        json.dumps([request, stream_events(api, response, lambda text: [text]) if streamed else response])
    )
    for holder, key in [*places(bodies[1] if streamed else bodies)]:
        sound = holder[key]
        for holder[key] in (None, 7, " ", [[]], {"a": {}}):
            validate_trace(trace_of([Exchange(path, *bodies)] * 2))
        holder[key] = sound


def test_work_and_memory_grow_no_faster_than_the_traffic():
    def measure(count):
        traffic, work = Traffic(), 0
        agent = Agent(traffic).hears("Go")
        for number in range(count):
            agent.calls(("lookup", {"id": number})).gets(f"order {number} " * 20)
        trace_of(traffic[:1])  # loads the prices

        def tally(*_):
            nonlocal work
            work += 1

        tracemalloc.start()
        sys.setprofile(tally)
        try:
            assert len(trace_of(traffic).steps) == 2 * count
        finally:
            sys.setprofile(None)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        size = len(msgspec.json.encode(traffic))
        return work / size, peak / size

    (few_work, few_memory), (work, memory) = measure(30), measure(250)
    assert work <= few_work
    assert memory <= min(few_memory, 0.25)
