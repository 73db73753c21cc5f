"""Mounts and limits that only this process and its children see."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND = 1, 32, 4096
MNT_DETACH = 2
#: A namespace may not clear these on a mount that it inherited. `statvfs` has the same bits.
LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def enter_namespaces() -> None:
    """The user keeps their own id, by which hooks find the watcher's socket."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _mount(source: bytes, target: Path, kind: bytes, flags: int, options: bytes = b"") -> None:
    _call("mount", source, bytes(target), kind, ctypes.c_ulong(flags), options)


def mount_small_disk(folder: Path, megabytes: int) -> None:
    _mount(b"tmpfs", folder, b"tmpfs", 0, b"size=%dm" % megabytes)


def mount_again(folder: Path, place: Path, read_only: bool = False) -> None:
    _mount(bytes(folder), place, b"", MS_BIND)
    if read_only:
        locked = os.statvfs(place).f_flag & LOCKED_FLAGS
        _mount(b"", place, b"", MS_REMOUNT | MS_BIND | MS_RDONLY | locked)


def unmount(folder: Path) -> None:
    _call("umount2", bytes(folder), MNT_DETACH)


@contextlib.contextmanager
def limited(name: str, most: int) -> Iterator[None]:
    """The limits in /proc/sys/user belong to the user namespace, unlike those in /proc/sys/fs."""
    setting = Path("/proc/sys/user", name)
    before = setting.read_text()
    setting.write_text(str(most))
    try:
        yield
    finally:
        setting.write_text(before)
