import json
from pathlib import Path

from attestd.world.reading import parse_definition
from attestd.world.service import Request, World

SHOP = Path(__file__).with_name("shop.world.yaml")


def shop_text(*faults, more=""):
    return SHOP.read_text() + more + f"faults: [{', '.join(faults)}]\n"


def shop(*faults, more=""):
    return World(parse_definition(shop_text(*faults, more=more), SHOP))


def send(world, line, body=b"", key=None):
    method, _, target = line.partition(" ")
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return world.answer(Request(method, *target.partition("?")[::2], {"idempotency-key": key} if key else {}, content))
