"""Whether a folder is on this machine's own disks. A doubtful one is not."""

import os
import re
import subprocess
import sys
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
_LOCAL_TYPES = (
    "bcachefs btrfs ecryptfs exfat ext2 ext3 ext4 f2fs fuse.fuse-overlayfs fuseblk jfs ntfs3 overlay ramfs rootfs "
    "tmpfs vfat xfs zfs"
)


def is_local(folder: Path) -> bool:
    path = os.path.realpath(folder)
    try:
        if sys.platform == "win32":
            # `realpath` gives a mapped drive as its share, whose name starts with two backslashes.
            return not os.path.splitdrive(path)[0].startswith("\\\\")
        if MOUNTS.exists():
            return _type_of(path) in _LOCAL_TYPES.split()
        # Under its heading, `df -l` lists the folder's file system only if that is local.
        listed = subprocess.run(["/bin/df", "-l", path], stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
        return len(listed.stdout.splitlines()) > 1
    except (OSError, subprocess.SubprocessError):
        return False


def _type_of(path: str) -> str:
    """That of the last mount that holds the path, since a later mount hides what was at or below its place."""
    kind = ""
    for line in os.fsdecode(MOUNTS.read_bytes()).splitlines():
        _, place, mounted, *_ = line.split(" ")
        place = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place)
        # The root can be listed after what is mounted on it.
        if f"{path}/".startswith(place.rstrip("/") + "/") and (place != "/" or kind in ("", "rootfs")):
            kind = mounted
    return kind
