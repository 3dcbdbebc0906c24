"""The real `attestd ui` process."""

import re
import subprocess
from contextlib import contextmanager

import httpx
from msgspec import Struct

from tests.support.engine import BIN, isolated_environment


class Served(Struct):
    address: str
    token: str
    # Sends the token.
    http: httpx.Client

    def ok(self, method, path, body=None, **query):
        reply = self.http.request(method, path, json=body, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def review(self, result_id, status, metric=None, **more):
        target = {"type": "test_result" if metric is None else "metric", "reference": metric}
        body = {"status_id": status, "comments": "looked at it", "target": target, **more}
        return self.http.post(f"/test_results/{result_id}/reviews", json=body)


@contextmanager
def serving(cache_dir, port=0, launch=subprocess.Popen, **variables):
    environment = isolated_environment(cache_dir, **variables)
    command = [BIN / "attestd", "ui", "--port", str(port)]
    with launch(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            address, base, token = re.search(r"((http://\S+)/\?token=(\S+))", process.stdout.readline()).groups()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=60) as http:
                yield Served(address, token, http)
        finally:
            process.kill()


def metrics(**successes):
    return {"execution_time": 1.2, "metrics": {name: {"is_successful": good} for name, good in successes.items()}}
