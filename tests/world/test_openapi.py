"""`attestd world init`."""

import json
import random
from pathlib import Path

import pytest

from attestd.documents import read_document
from attestd.files import FileProblem
from attestd.world.openapi import draft_world
from attestd.world.reading import parse_definition, read_definition
from attestd.world.service import World
from tests.world.support import send

DESCRIPTION = Path(__file__).with_name("shop.openapi.yaml")


def drafted(tmp_path, description):
    (path := tmp_path / "api.json").write_text(json.dumps(description))
    draft = draft_world(path)
    return draft, parse_definition(draft.text, Path("it.yaml"))


def posting(schema):
    return {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}


def test_the_draft_serves_the_description_and_says_what_it_lacks(attestd, tmp_path):
    run = attestd("world", "init", DESCRIPTION, "--out", "shop.yaml")
    assert run.stdout.startswith("wrote shop.yaml: orders, notes\n"), run.stderr
    for words in (
        *("DELETE /orders:", "GET /me: its reply is not a list", "/Reports: path: must be", "no default size"),
        *("never the network", "contain themselves", "authentication", "not a bare list", "ids are strings"),
    ):
        assert words in run.stdout
    world = World(read_definition(tmp_path / "shop.yaml"))
    assert world.definition.base_url_env == "CORNER_SHOP_URL"
    bodies = [{"cents": 0}, {}, {"cents": 1, "status": "lost"}, {"cents": 1, "status": None}]
    assert [send(world, "POST /orders", body).status for body in bodies] == [422, 422, 422, 201]
    assert [send(world, "POST /orders", {"cents": 2, "status": "paid"}, "k").status for _ in "12"] == [201, 200]
    assert len(json.loads(send(world, "GET /orders?status=paid").body)["orders"]) == 1
    assert json.loads(send(world, "POST /orders/2/notes", {"replies": [{}]}).body)["order_id"] == "2"
    again = attestd("world", "init", DESCRIPTION, "--out", "shop.yaml")
    assert (again.returncode, "--force" in again.stderr) == (2, True)


def test_reads_3_1_and_files_beside_it_only(tmp_path):
    (folder := tmp_path / "api").mkdir()
    (folder / "parts.yaml").write_text("Body: {properties: {size: {$ref: '#/Size'}}}\nSize: {type: [integer, 'null']}")
    (tmp_path / "outside.yaml").write_text("const: private")
    paths = {"/a": posting({"$ref": "parts.yaml#/Body"}), "/b": posting({"$ref": "../outside.yaml"})}
    draft, definition = drafted(folder, {"openapi": "3.1.0", "info": {"title": "Café Zürich"}, "paths": paths})
    assert definition.base_url_env == "CAFE_ZURICH_URL"
    assert definition.resources["a"].schema == {"properties": {"size": {"type": ["integer", "null"]}}}
    assert (definition.resources["b"].schema, "../outside.yaml" in draft.left_out[0]) == (None, True)


def test_a_list_below_two_fields_has_pages(tmp_path):
    names = ("per_page", "page", "offset", "limit")
    issues = posting({}) | {"get": {"parameters": [{"in": "query", "name": name} for name in names]}}
    paths = {"/repos": posting({}), "/repos/{owner}/{repo}/issues": issues}
    world = World(drafted(tmp_path, {"openapi": "3.1.0", "paths": paths})[1])
    for repo in "aaaaab":
        send(world, f"POST /repos/me/{repo}/issues", {})
    for query, ids in {"": "12345", "page=2": "", "per_page=2&page=3": "5", "per_page=2&offset=1": "23"}.items():
        assert [it["id"] for it in json.loads(send(world, f"GET /repos/me/a/issues?{query}").body)["issues"]] == [*ids]
    for query in ("page=0", "per_page=x", "offset=-1", "cursor=1"):
        assert send(world, f"GET /repos/me/a/issues?{query}").status == 400


def test_keeps_within_a_worlds_limits(tmp_path):
    paths = {f"/v{n}/items": posting({"description": "x" * 20_000}) for n in range(40)}
    draft, definition = drafted(tmp_path, {"openapi": "3.1.0", "paths": paths})
    assert len(definition.resources) == 32
    assert any(note.startswith("/v32/items and all after it (8 paths)") for note in draft.left_out)
    assert draft_world(tmp_path / "api.json", ["/v3", "/v39/items/"]).resources == ["items", "v39_items"]
    with pytest.raises(FileProblem, match="no path at or below /v40"):
        draft_world(tmp_path / "api.json", ["/v3", "/v40"])
    assert any("256 KiB" in note for note in draft.left_out)


@pytest.mark.parametrize("text", ["", "[]", "swagger: '2.0'", "openapi: 3.1.0"])
def test_refuses_what_it_cannot_draft(tmp_path, text):
    (path := tmp_path / "api.yaml").write_text(text)
    with pytest.raises(FileProblem, match=r"is not an OpenAPI|has no path"):
        draft_world(path)


def test_a_damaged_description_still_gives_a_draft_that_loads(tmp_path):
    generator, text = random.Random(1), json.dumps(read_document(DESCRIPTION).value)
    for _ in range(60):
        holders = [(description := json.loads(text))["paths"], description["components"]]
        for holder in holders:
            holders += [it for it in (holder.values() if type(holder) is dict else holder) if type(it) in (dict, list)]
        for holder in filter(None, generator.sample(holders, 5)):
            key = generator.choice([*holder] if type(holder) is dict else range(len(holder)))
            holder[key] = generator.choice([None, True, 1e99, "2027-01-01", [], [[]], {}, {"$ref": "#/paths"}])
        description["paths"]["/sound"] = {"get": {}}
        assert "sound" in drafted(tmp_path, description)[1].resources


def test_a_list_takes_every_parameter_that_is_described(tmp_path):
    names = ("limit", "pageToken", "sort", "order", "expand[]", "status")
    record = {"properties": {"cents": {}, "status": {}}}
    reply = {"properties": {"orders": {"items": record}, "nextPageToken": {}}}
    listing = {
        "parameters": [{"in": "query", "name": name} for name in names],
        "responses": {"200": {"content": {"application/json": {"schema": reply}}}},
    }
    paths = {"/orders": posting({}) | {"get": listing}, "/orders/{id}": {"delete": {}}}
    draft, definition = drafted(tmp_path, {"openapi": "3.1.0", "paths": paths})
    assert "GET /orders: expand[] may be sent, but has no effect" in draft.differences
    world = World(definition)
    for cents in (30, 9, 20, 100):
        send(world, "POST /orders", {"cents": cents, "status": "paid"})

    def page(query):
        body = json.loads(send(world, f"GET /orders?{query}").body)
        return "".join(it["id"] for it in body["orders"]), body["nextPageToken"]

    assert page("sort=cents&limit=2&pageToken=&expand[]=lines") == ("23", "3")
    assert page("sort=cents&limit=2&pageToken=3&status=paid") == ("14", None)
    for query in ("sort=-cents", "sort=status,cents:desc", "sort=cents&order=DESC"):
        assert page(query) == ("4132", None)
    assert page("sort=created&order=desc") == page("order=desc") == ("4321", None)
    send(world, "DELETE /orders/2")
    assert page("pageToken=2") == ("34", None)
    assert [send(world, f"GET /orders?{query}").status for query in ("pageToken=9", "colour=red")] == [400, 400]
