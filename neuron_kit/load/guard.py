"""Refuse side effects while a user's code runs. This stops accidents, not hostile code."""

from __future__ import annotations

import _posixsubprocess
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

#: Ends the reason of every refusal.
REFUSAL = "which a check does not allow"
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_ACTIONS = {
    "change the file system": "os.mkdir os.remove os.rmdir os.rename os.link os.symlink "
    "os.truncate os.chmod os.chown os.chflags os.utime os.setxattr os.removexattr shutil.rmtree",
    "start a process": "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn "
    "os.spawn pty.spawn webbrowser.open",
    "signal a process": "os.kill os.killpg",
    "use the network": "socket.__new__ socket.bind socket.connect socket.sendto socket.sendmsg "
    "socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr socket.getnameinfo",
    "open a database": "sqlite3.connect",
    "wait for the keyboard": "builtins.input builtins.breakpoint",
}
_REFUSED = {event: action for action, events in _ACTIONS.items() for event in events.split()}

_real_fork_exec = _posixsubprocess.fork_exec
_installed = False
_active = False
_readers: list[Callable[[str], None]] = []


class Refused(BaseException):
    """Not an `Exception`, so that the user's `except Exception` cannot hide it."""

    def __init__(self, action: str) -> None:
        self.reason = f"the code tries to {action}, {REFUSAL}"
        super().__init__(self.reason)


@contextmanager
def guarded() -> Iterator[None]:
    """Holds for every thread, and lifts on the way out."""
    global _active, _installed
    if not _installed:
        sys.addaudithook(_audit)
        # `multiprocessing` starts processes through this function, which raises no audit event.
        _posixsubprocess.fork_exec = _fork_exec
        _installed = True
    before = _active, sys.dont_write_bytecode
    _active = sys.dont_write_bytecode = True
    try:
        yield
    finally:
        _active, sys.dont_write_bytecode = before


@contextmanager
def noting_reads(note: Callable[[str], None]) -> Iterator[None]:
    """While the guard holds, tell `note` of each file that is about to be read."""
    _readers.append(note)
    try:
        yield
    finally:
        _readers.pop()


def _fork_exec(*arguments: Any) -> int:
    if _active:
        raise Refused("start a process")
    return _real_fork_exec(*arguments)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active:
        return
    if event == "open":
        path, _, flags = arguments
        if isinstance(path, int) or os.fsdecode(path) == os.devnull:
            return
        if flags & _WRITE_FLAGS:
            raise Refused(f"write to `{os.fsdecode(path)}`")
        if _readers:
            _readers[-1](os.fsdecode(path))
    elif event in _REFUSED:
        raise Refused(f"{_REFUSED[event]} ({event.removesuffix('.__new__')})")
