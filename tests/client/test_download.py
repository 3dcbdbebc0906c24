"""The verified download, against an HTTPS server on loopback."""

import asyncio
import hashlib
import json
import platform
import socket
import ssl
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from attest._engine import download
from attest.engine_manager import resolve_engine
from attest.exceptions import EngineDownloadError

BINARY = b"#!/bin/sh\necho attest-engine 1.1.0\n"
ASSET = download.asset_name(platform.system(), platform.machine())


class Release(BaseHTTPRequestHandler):
    """The first part of the path says how to behave."""

    def do_GET(self):
        self.server.paths.append(self.path)
        mode = self.path.split("/")[1]
        if mode == "drip":  # never silent for long, and never finished
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.over.wait(0.02):
                self.wfile.write(b"x")
            return
        redirects = {"plain": f"http://127.0.0.1:{self.server.server_port}/0/{ASSET}"}
        redirects |= {str(hops): f"/{hops - 1}/{ASSET}" for hops in range(1, 7)}
        body = BINARY + b"# changed" * (mode == "tampered")
        self.send_response(302 if mode in redirects else 404 if mode == "gone" else 200)
        self.send_header("Location", redirects.get(mode, ""))
        self.send_header("Content-Length", str(len(body) + (mode == "cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A machine with no engine, and a package whose table points at the server."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Release)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.paths, server.over, server.handle_error = [], threading.Event(), lambda *_: None
    for name, value in {"SSL_CERT_FILE": tmp_path / "ca.pem", "HOME": tmp_path, "PATH": ""}.items():
        monkeypatch.setenv(name, str(value))
    paths = sysconfig.get_paths() | {"scripts": str(tmp_path)}
    monkeypatch.setattr(sysconfig, "get_path", lambda name, *_, **__: paths[name])
    monkeypatch.setattr(download, "CHECKSUMS", tmp_path / "engine-checksums.json")

    def publish(mode, scheme="https", **changes):
        table = {
            "engine_version": "1.1.0",
            "base_url": f"{scheme}://127.0.0.1:{server.server_port}/{mode}",
            "sha256": {ASSET: hashlib.sha256(BINARY).hexdigest()},
        }
        download.CHECKSUMS.write_text(json.dumps(table | changes))
        return server

    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield publish
    server.over.set()
    server.shutdown()
    server.server_close()


def test_the_engine_is_installed_once_through_five_redirects(release, tmp_path):
    server = release("5")

    async def from_inside_a_loop():
        return resolve_engine()

    installed = tmp_path / ".attest/bin/1.1.0/attest-engine"
    assert asyncio.run(from_inside_a_loop()) == resolve_engine() == str(installed)
    assert server.paths == [f"/{hops}/{ASSET}" for hops in range(5, -1, -1)]
    assert list(installed.parent.iterdir()) == [installed]


@pytest.mark.parametrize(
    ("mode", "changes", "cause"),
    [
        ("tampered", {}, "checksum"),
        ("6", {}, "redirects"),
        ("plain", {}, "only over HTTPS"),
        ("0", {"scheme": "http"}, "only over HTTPS"),
        ("gone", {}, "HTTP 404"),
        ("cut", {}, "cannot download"),
        ("drip", {}, "not finished"),
        ("0", {"sha256": {}}, "no checksum"),
        ("0", {"engine_version": "1.0.0"}, "no checksum"),
        ("0", {"sha256": None}, "damaged"),
    ],
)
def test_a_download_that_fails_installs_nothing(release, tmp_path, monkeypatch, mode, changes, cause):
    if mode == "drip":
        monkeypatch.setattr(download, "TOTAL_TIMEOUT_S", 0.5)
    release(mode, **changes)
    with pytest.raises(EngineDownloadError, match=cause):
        resolve_engine()
    assert list(tmp_path.glob(".attest/bin/*/*")) == []


def test_an_untrusted_certificate_is_refused(release, tmp_path):
    release("0")
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    with pytest.raises(EngineDownloadError, match=r"(?i)certificate"):
        resolve_engine()


def test_a_server_that_never_shakes_hands_is_given_up(release, monkeypatch):
    monkeypatch.setattr(download, "CONNECT_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        release("0", base_url=f"https://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(EngineDownloadError, match="ConnectTimeout"):
            resolve_engine()


@pytest.mark.parametrize("switch", ["1", "true", "YES", None])
def test_downloading_can_be_turned_off(release, monkeypatch, switch):
    server = release("0")
    monkeypatch.setenv("ATTEST_ENGINE_NO_DOWNLOAD", switch or "")
    with pytest.raises(FileNotFoundError, match="downloading is off"):
        resolve_engine(allow_download=switch is not None)
    assert server.paths == []


def test_asset_names():
    machines = {"Darwin": ("arm64", "x86_64"), "Linux": ("aarch64", "x86_64"), "Windows": ("ARM64", "AMD64")}
    names = [download.asset_name(system, machine) for system, pair in machines.items() for machine in pair]
    assert " ".join(names).replace("attest-engine-", "") == (
        "darwin-arm64 darwin-amd64 linux-arm64 linux-amd64 windows-arm64.exe windows-amd64.exe"
    )
    with pytest.raises(EngineDownloadError, match="riscv64"):
        download.asset_name("Linux", "riscv64")
