"""Who is at the other end of a Unix socket, as the kernel tells it, and whether they may come in."""

import os
import pwd
import socket
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

from attestd.store.opening import DEFAULT_OWNER


class Peer(NamedTuple):
    # 0 for a process in another pid namespace.
    pid: int
    uid: int
    # The primary group first.
    group_ids: tuple[int, ...]


if sys.platform == "linux":
    _SO_PEERGROUPS = 59
    _UCRED = struct.Struct("iII")
    _LONGEST_OPTION = 1024

    def peer_of(connection: socket.socket) -> Peer:
        pid, uid, gid = _UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
        groups = b""
        with suppress(OSError):  # more than fit; the group database still knows them
            groups = connection.getsockopt(socket.SOL_SOCKET, _SO_PEERGROUPS, _LONGEST_OPTION)
        return Peer(pid, uid, (gid, *memoryview(groups).cast("I")))

else:
    # From macOS's <sys/un.h> and <sys/ucred.h>.
    _SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2
    _XUCRED = struct.Struct("IIh16I")

    def peer_of(connection: socket.socket) -> Peer:
        _, uid, count, *groups = _XUCRED.unpack(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED.size))
        return Peer(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid, tuple(groups[:count]))


def owner_of(peer: Peer, group_id: int | None) -> str | None:
    """Whose data the peer's sessions see, or None for a stranger. Root is a stranger like any other."""
    if peer.uid == os.geteuid():
        return DEFAULT_OWNER
    if group_id is not None and (group_id in peer.group_ids or group_id in _listed_groups(peer)):
        return f"uid:{peer.uid}"
    return None


def _listed_groups(peer: Peer) -> list[int]:
    try:
        account = pwd.getpwuid(peer.uid)
    except KeyError:
        return []
    return os.getgrouplist(account.pw_name, account.pw_gid)
