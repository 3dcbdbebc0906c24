"""A guard against test code that calls a model provider by accident. It is best effort, and no sandbox.

The engine is another process, so judges and embeddings are not affected.
"""

import functools
import inspect
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from attest.exceptions import EgressBlockedError
from attestd.traffic.model_calls import PROVIDER_HOSTS as PROVIDER_HOSTS
from attestd.traffic.model_calls import is_provider_host as is_provider_host

_patches: ExitStack | None = None


def egress_block_requested(mode: str | None = None) -> bool:
    """Whether `mode`, or else ATTEST_EGRESS, says `block`. A typo is an error, since it would leave the guard off."""
    mode = (mode or os.environ.get("ATTEST_EGRESS", "")).strip().lower() or "allow"
    if mode not in ("allow", "block"):
        raise ValueError(f"ATTEST_EGRESS must be allow or block, not {mode!r}")
    return mode == "block"


def is_egress_guarded() -> bool:
    return _patches is not None


def install_egress_guard() -> None:
    """Makes looking up, connecting to or starting TLS with a provider raise EgressBlockedError."""
    global _patches
    if _patches is not None:
        return
    _patches = patches = ExitStack()
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        _guard(patches, socket, name, 0, "host")
    for name in ("connect", "connect_ex"):
        _guard(patches, socket.socket, name, 1, "address")
    # Behind a proxy, or on uvloop, the name is never looked up in Python. It still reaches the TLS handshake.
    for name in ("wrap_socket", "wrap_bio"):
        position = list(inspect.signature(getattr(ssl.SSLContext, name)).parameters).index("server_hostname")
        _guard(patches, ssl.SSLContext, name, position, "server_hostname")


def uninstall_egress_guard() -> None:
    global _patches
    if _patches is not None:
        _patches.close()
        _patches = None


def _guard(patches: ExitStack, owner: object, name: str, position: int, keyword: str) -> None:
    original: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(original)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        _refuse_provider(args[position] if position < len(args) else kwargs.get(keyword))
        return original(*args, **kwargs)

    if name in vars(owner):
        patches.callback(setattr, owner, name, original)
    else:
        patches.callback(delattr, owner, name)
    setattr(owner, name, guarded)


def _refuse_provider(host: object) -> None:
    if isinstance(host, tuple) and host:
        host = host[0]
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if isinstance(host, str) and is_provider_host(host):
        raise EgressBlockedError(
            f"test code tried to reach {host} while egress is blocked; mock that call, or pass --attest-egress allow"
        )
