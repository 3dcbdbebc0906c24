"""A world's file, replies and faults, with no socket."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attestd.files import FileProblem
from attestd.world.faults import FaultPlace
from attestd.world.reading import parse_definition, read_definition
from attestd.world.service import World
from tests.world.support import SHOP, send, shop, shop_text


def said(reply):
    return reply.status, reply.body.decode()


def test_every_problem_of_a_file_has_its_line():
    text = """\
world_version: 2
base_url_env: shop
resources:
  orders:
    path: /orders/
    routes: [get, get]
    filters: [status]
    seed:
      - {id: 7}
      - {id: a, day: 2026-01-02, 3: x}
      - {id: a, size: .inf, big: 9007199254740992, blob: !!binary aGk=}
  refunds: {path: /refunds, routes: [create, lists], idempotncy: {}}
  notes: {path: /refunds, routes: [create], schema: {type: nonsense}}
faults:
  - {resource: order, route: get, fault: "429", probability: 0}
  - {resource: orders, route: list, fault: timeout_after_commit, retry_after: 1}
  - {resource: orders, route: get, fault: slow, on_requests: [0]}
"""
    with pytest.raises(FileProblem) as raised:
        parse_definition(text, Path("w.yaml"))
    lines = str(raised.value).split("\n")
    places = {
        1: "/world_version",
        2: "/base_url_env",
        5: "/resources/orders/path",
        6: "/resources/orders/routes/1",
        7: "/resources/orders/filters",
        9: "/resources/orders/seed/0/id",
        10: "/resources/orders/seed/1/day /resources/orders/seed/1/3",
        11: " ".join(f"/resources/orders/seed/2/{key}" for key in ("id", "size", "big", "blob")),
        12: "/resources/refunds/routes/1 /resources/refunds/idempotncy",
        13: "/resources/notes/path /resources/notes/schema",
        15: "/faults/0/resource /faults/0/fault /faults/0/probability",
        16: "/faults/1 /faults/1/route /faults/1/fault /faults/1/retry_after",
        17: "/faults/2/delay_ms /faults/2/on_requests/0",
    }
    assert sorted(line.split(": ")[:2] for line in lines) == sorted(
        [f"w.yaml:{line}", place] for line, each in places.items() for place in each.split()
    )
    assert "w.yaml:12: /resources/refunds/idempotncy: unknown key (did you mean 'idempotency'?)" in lines


def test_the_hash_is_of_the_document_alone(tmp_path):
    text = "world_version: 1.0  # one\nbase_url_env: A\n"
    text += "resources: {a: {routes: [get], path: /a, seed: [{id: x, s: é<, n: no}]}}"
    canonical = (
        '{"base_url_env":"A","resources":{"a":{"path":"/a","routes":["get"],'
        '"seed":[{"id":"x","n":"no","s":"é\\u003c"}]}},"world_version":1}'
    )
    assert parse_definition(text, Path("w.yaml")).sha256 == sha256(canonical.encode()).hexdigest()
    (file := tmp_path / "w.json").write_text(canonical, encoding="utf-8")
    assert read_definition(file).sha256 == sha256(canonical.encode()).hexdigest()
    file.write_text(canonical + " " * 2**18)
    with pytest.raises(FileProblem, match="256 KiB"):
        read_definition(file)


JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.5, 429, "", "id", "get", "slow", "orders", "/a", "/a/{id}/b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "field"]), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=150)
@given(st.randoms(), JUNK)
def test_any_one_change_to_a_file_gives_a_world_or_a_message(random, junk):
    resource = {"path": "/a", "routes": ["create", "list"], "id_field": "id", "filters": ["f"], "seed": [{"id": "1"}]}
    resource |= {"idempotency": {"header": "K", "field": "k"}, "schema": {"type": "object"}, "id_format": "%d"}
    fault = {"resource": "a", "route": "list", "fault": 429, "on_requests": [1], "retry_after": 1, "id": "x"}
    holder = document = {"world_version": 1, "base_url_env": "A", "seed": 1, "resources": {"a": resource}}
    document["faults"] = [fault]
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or random.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = junk
    try:
        world = World(parse_definition(json.dumps(document), Path("w.json")))
    except FileProblem as problem:
        message = str(problem)
    else:
        message = "w.json:1: /" if send(world, "POST /a", {}).status < 500 else "failed"
    assert message.startswith("w.json:1: /")


def test_records_are_created_once_and_read_back():
    world = shop()
    body = b'{"z": 1.0, "order_id": "<\xc3\xa9\\ud83d", "rate": 0.000001}'
    record = '{"id":"R01","idempotency_key":"k","order_id":"\\u003cé\ufffd","rate":0.000001,"z":1}'
    assert said(send(world, "POST /refunds", body, "k")) == (201, record + "\n")
    again = send(world, "POST /refunds", dict(reversed(json.loads(body).items())), "k")
    assert (*said(again), again.headers) == (200, record + "\n", {"Idempotent-Replayed": "true"})
    assert send(world, "POST /refunds", {}, "k").body == b'{"error":"idempotency_key_reused_with_different_body"}\n'
    assert said(send(world, "POST /refunds", {})) == (201, '{"id":"R02"}\n')
    assert said(send(world, "GET /refunds")) == (200, f'{{"refunds":[{record},{{"id":"R02"}}]}}\n')
    assert said(send(world, "GET /refunds/R%301")) == (200, record + "\n")
    for query, ids in [("cents=250", ["A-18"]), ("note=null&status=paid&status=open", ["A-17"]), ("status=", [])]:
        assert [each["order_id"] for each in json.loads(send(world, f"GET /orders?{query}").body)["orders"]] == ids
    snapshot = json.loads(send(world, "GET /_attest/state").body)
    assert list(snapshot) == ["definition_sha256", "faults_fired", "faults_fired_count", "state", "world_version"]
    assert [len(records) for records in snapshot["state"].values()] == [0, 0, 2, 2]


@pytest.mark.parametrize(
    ("line", "body", "status", "error"),
    [
        ("GET /nothing", b"", 404, "not_found"),
        ("GET /orders/", b"", 404, "not_found"),
        ("POST /orders", {}, 404, "not_found"),
        ("GET /orders/A-99", b"", 404, "orders_not_found"),
        ("GET /orders/A-99/notes", b"", 404, "orders_not_found"),
        ("DELETE /refunds/R01", b"", 405, "method_not_allowed"),
        ("POST /refunds", b" " * (2**20 + 1), 413, "body_too_large"),
        ("POST /refunds", b"[]", 400, "body_must_be_a_json_object"),
        ("POST /refunds", b'{"a": NaN}', 400, "body_must_be_a_json_object"),
        ("POST /refunds", b'{"id": "x", "a": [1e999]}', 400, "number_out_of_range"),
        ("POST /refunds", b'{"a": %b}' % (b"9" * 5000), 400, "number_out_of_range"),
        ("POST /refunds", b'{"a": %b}' % (b"[" * 500 + b"]" * 500), 400, "body_nested_too_deeply"),
        ("POST /refunds", {"id": "x", "idempotency_key": "k"}, 400, "id_is_assigned_by_the_server"),
        ("POST /refunds", {"idempotency_key": "k"}, 400, "idempotency_key_is_set_from_the_Idempotency-Key_header"),
        ("POST /refunds", {"a": "x" * (2**20 - 20)}, 507, "world_state_full"),
        ("GET /orders?st%20atus=1", b"", 400, "unknown_filter_st_atus"),
        ("PATCH /orders/A-17", {"order_id": "A-18"}, 400, "order_id_is_assigned_by_the_server"),
        ("POST /orders/A-17/notes", {"order_id": "A-18"}, 400, "order_id_is_set_from_the_path"),
        ("POST /orders/A-17/notes", {"text": 1}, 422, "body_does_not_match_schema"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refused_request_changes_nothing(line, body, status, error):
    world = shop()
    reply = send(world, line, body)
    assert (reply.status, json.loads(reply.body)["error"]) == (status, error)
    assert reply.headers == ({"Allow": "GET"} if status == 405 else {})
    assert world.snapshot() == shop().snapshot()


def test_updates_deletes_and_nested_paths():
    world = shop(more="  old: {path: /orders/old, routes: [create, delete], seed: [{id: '1'}]}\n")
    patched = send(world, "PATCH /orders/A-17", {"status": {"to": "x"}, "email": None, "order_id": "A-17"})
    assert json.loads(patched.body) == {"order_id": "A-17", "cents": 4000, "status": {"to": "x"}, "customer_id": "C1"}
    assert said(send(world, "PUT /orders/A-17", {"cents": 1})) == (200, '{"cents":1,"order_id":"A-17"}\n')
    assert said(send(world, "POST /orders/A-17/notes", {"text": "a"}))[1] == '{"id":"1","order_id":"A-17","text":"a"}\n'
    assert send(world, "GET /orders/A-18/notes").body == b'{"notes":[]}\n'
    assert send(world, "GET /orders/A-18/notes/1").body == b'{"error":"notes_not_found"}\n'
    assert "text" in json.loads(send(world, "PATCH /orders/A-17/notes/1", {"text": None}).body)["detail"]
    assert [send(world, "DELETE /orders/A-18").status for _ in range(2)] == [204, 404]
    assert send(world, "DELETE /orders/old/1").status == 204
    assert send(world, "POST /orders/old", {}).body == b'{"id":"2"}\n'


def test_faults_strike_by_request_number():
    world = shop(
        "{resource: refunds, route: create, fault: 429, retry_after: 2, on_requests: [1], id: busy}",
        "{resource: refunds, route: create, fault: timeout_after_commit, on_requests: [1, 2, 3, 4]}",
        "{resource: refunds, route: list, fault: slow, delay_ms: 70, on_requests: [1]}",
    )
    assert send(world, "POST /refunds", b" " * 2**21).status == 413
    replies = [send(world, "POST /refunds", body, "k") for body in (b"junk", b"junk", {}, {})]
    assert [(it.status, it.is_lost) for it in replies] == [(429, False), (400, False), (201, True), (200, False)]
    assert (replies[0].body, replies[0].headers) == (b'{"error":"injected_fault"}\n', {"Retry-After": "2"})
    assert [send(world, "GET /refunds").delay_ms for _ in range(2)] == [70, 0]
    assert json.loads(world.snapshot())["faults_fired"] == [
        {"resource": "refunds", "route": "create", "fault": 429, "request": 1, "id": "busy"},
        {"resource": "refunds", "route": "create", "fault": "timeout_after_commit", "request": 3},
        {"resource": "refunds", "route": "list", "fault": "slow", "request": 1},
    ]


def test_a_seed_gives_upstreams_draws_and_an_extra_fault_moves_none():
    # Seed 7 draws 0.994…, 0.822… and 0.025… for the first fault.
    text = shop_text("{resource: orders, route: list, fault: 500, probability: 0.83}", more="seed: 7\n")
    world = World(parse_definition(text, SHOP))
    world.inject(FaultPlace("SHOP_URL", "orders", "list", 1, 429))
    assert [send(world, "GET /orders").status for _ in range(3)] == [429, 500, 500]
    world = shop("{resource: orders, route: list, fault: 500, probability: 1}")
    for _ in range(1002):
        send(world, "GET /orders")
    snapshot = json.loads(world.snapshot())
    assert (len(snapshot["faults_fired"]), snapshot["faults_fired_count"]) == (1000, 1002)
