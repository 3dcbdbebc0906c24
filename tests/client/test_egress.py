"""The egress guard. The stand-in for a provider is `localhost`, so even a broken guard reaches only loopback."""

import socket
import ssl

import pytest

from attest import install_egress_guard, is_provider_host, uninstall_egress_guard
from attest.egress import PROVIDER_HOSTS

SUITE = """
    import asyncio, socket, ssl, urllib.request, httpx
    PORT = int(os.environ["PORT"])
    URL = f"http://localhost:{PORT}/v1/chat/completions"
    BODY = b'{"model": "m"}'

    async def async_httpx():
        async with httpx.AsyncClient(trust_env=False) as client:
            await client.post(URL, content=BODY)

    def connect():
        with socket.socket() as plain: plain.connect(("LocalHost", PORT))

    def tunnel():
        with socket.socket() as plain:
            ssl.create_default_context().wrap_socket(plain, server_hostname="localhost").close()

    WAYS = {
        "urllib": lambda: urllib.request.urlopen(URL, BODY).close(),
        "httpx": lambda: httpx.post(URL, content=BODY, trust_env=False),
        "async": lambda: asyncio.run(async_httpx()),
        "connect": connect,
        "tunnel": tunnel,
    }
    @pytest.mark.parametrize("way", WAYS)
    def test_provider(way): WAYS[way]()

    def test_other_hosts_and_the_judge(attest):
        socket.create_connection(("127.0.0.1", PORT)).close()
        attest.evaluate(expect(said()).passes_judge("Kind?"))
"""


@pytest.mark.parametrize(
    ("arguments", "mode", "blocked"),
    [(["--attest-egress=block"], "", True), ([], "block", True), (["--attest-egress=allow"], "block", False)],
)
def test_the_guard_stops_test_code_but_not_the_engine(run_pytest, provider, arguments, mode, blocked):
    variables = provider.environment() | {"ATTEST_JUDGE_BASE_URL": f"http://localhost:{provider.server_port}/v1"}
    run = run_pytest(
        SUITE, *arguments, PORT=provider.server_port, ATTEST_EGRESS=mode, ATTEST_EGRESS_HOSTS="localhost", **variables
    )
    assert run.outcomes.pop("test_other_hosts_and_the_judge") == "passed", run.output
    assert ["EgressBlockedError" in run.messages[name] for name in run.outcomes] == [blocked] * 5, run.output
    assert len(provider.requests) == (1 if blocked else 4)


def test_a_misspelt_mode_is_a_usage_error(run_pytest):
    assert run_pytest("", ATTEST_EGRESS="blok").code == pytest.ExitCode.USAGE_ERROR


def test_names_match_whole_and_in_any_case(monkeypatch):
    monkeypatch.setenv("ATTEST_EGRESS_HOSTS", "models.test, *.gateway.test")
    assert all(map(is_provider_host, ["Models.Test.", "eu.gateway.test", *PROVIDER_HOSTS]))
    assert not any(map(is_provider_host, ["localhost", "mymodels.test", "models.test.invalid", ""]))


def test_uninstalling_restores_everything():
    before = [dict(vars(owner)) for owner in (socket, socket.socket, ssl.SSLContext)]
    install_egress_guard()
    install_egress_guard()
    uninstall_egress_guard()
    assert [dict(vars(owner)) for owner in (socket, socket.socket, ssl.SSLContext)] == before
