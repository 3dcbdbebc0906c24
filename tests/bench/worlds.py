"""A world's start, and its replies against those of an empty handler on the same server.

python -m tests.bench.worlds
"""

import json
import socket
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import httpx

from attest import start_world
from attestd.loopback import LoopbackServer
from attestd.world.openapi import draft_world
from attestd.world.reading import parse_definition
from tests.world.support import SHOP

START_MS, MOST_RATIO, ROUNDS, REQUESTS = 20, 1.5, 9, 200
REFUND = b'{"order_id": "A-17", "cents": 4000, "reason": "arrived broken"}'


async def empty(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"3")]})
    await send({"type": "http.response.body", "body": b"{}\n"})


def start_ms(path, is_new):
    """In processor time. A file that is new to the process has to be read."""
    times = []
    for _ in range(5):
        if is_new:
            parse_definition.cache_clear()
        before = time.process_time()
        with start_world(path):
            times.append(time.process_time() - before)
    return median(times) * 1000


def request_us(method, url, body=b""):
    """The client is a bare socket, so that nearly all of the processor time is the server's."""
    parts = urlsplit(url)
    head = (
        f"{method} {url.partition(parts.netloc)[2]} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        before = time.process_time()
        for _ in range(REQUESTS):
            connection.sendall(head.encode() + body)
            reply = b""
            while not reply.endswith(b"}\n"):
                reply += connection.recv(2**20)
            assert reply.startswith(b"HTTP/1.1 20"), reply
        return (time.process_time() - before) / REQUESTS * 1e6


def client_us(send):
    assert b"4000" in send().content
    before = time.process_time()
    for _ in range(REQUESTS):
        send()
    return (time.process_time() - before) / REQUESTS * 1e6


def described(count):
    schema = {"properties": {f"field_{n}": {"type": "string"} for n in range(20)}}
    post = {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}
    return {"openapi": "3.1.0", "paths": {f"/items{n}": post for n in range(count)}}


def main():
    missed, baseline = False, LoopbackServer(empty, "empty").url + "/"
    with TemporaryDirectory() as folder:
        seeds = "".join(f"      - {json.dumps({'order_id': f'B-{n}', 'cents': n})}\n" for n in range(998))
        (large := Path(folder, "large.yaml")).write_text(SHOP.read_text().replace("    seed:\n", "    seed:\n" + seeds))
        for name, path in (("2 seed records", SHOP), ("1,000 seed records", large)):
            again = start_ms(path, False)
            print(f"{name}: starts in {again:.2f} ms, and in {start_ms(path, True):.1f} ms when the file is first read")
            missed |= again > START_MS
            with start_world(path) as world:
                for method, target, body in (
                    ("GET", "/orders/A-17", b""),
                    ("POST", "/refunds", REFUND),
                    ("GET", "/orders?status=paid", b""),
                ):
                    pairs = [
                        (request_us(method, world.base_url + target, body), request_us(method, baseline, body))
                        for _ in range(ROUNDS)
                    ]
                    ours, theirs = map(min, zip(*pairs, strict=True))
                    print(f"  {method} {target}: {ours:.0f} µs, {ours / theirs:.2f}× an empty handler")
                    missed |= ours / theirs > MOST_RATIO and "?" not in target
        for count in (8, 32):
            (description := Path(folder, "api.json")).write_text(json.dumps(described(count)))
            before = time.process_time()
            draft_world(description)
            print(f"drafts {count} resources at {(time.process_time() - before) / count * 1000:.0f} ms each")
    with start_world(SHOP) as world:
        tool = {"name": "get_orders", "arguments": {"order_id": "A-17"}}
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})
        with httpx.Client(headers={"accept": "application/json", "content-type": "application/json"}) as client:
            over_mcp = client_us(lambda: client.post(world.mcp_url, content=call))
            over_rest = client_us(lambda: client.get(f"{world.base_url}/orders/A-17"))
        print(f"an MCP call: {over_mcp:.0f} µs with its client, {over_mcp / over_rest:.1f}× the same over REST")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
