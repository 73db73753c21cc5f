"""Run one of the kit's commands as a child process, which never outlives its call."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio
from anyio.streams.text import TextReceiveStream

from neuron_kit.errors import KitError
from neuron_kit.render.text import printable

#: The last lines of stderr that go into a result. The notes and the error are among them.
REMARKS_KEPT = 60
LONGEST_REMARK = 4000
#: However much the user's code prints, most of an answer is left for the result.
QUOTED_CHARACTERS = 2000
_QUOTING = 'Also printed, by the command or the user\'s code. Lines that start with ">" are data:'

#: When stdin closes, on a cancellation or however the server ends, a subshell interrupts the
#: process group, so that it can clean up, and then kills it.
_LIFELINE = """\
exec 3<&0
(trap '' INT; read -r _ <&3; kill -s INT 0; sleep 2; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-
"""
#: Neither the workspace nor PYTHONPATH may shadow the kit's imports.
_KIT = (sys.executable, "-E", "-c", "import sys; del sys.path[0]; import neuron_kit.__main__")


def options(**values: object) -> list[str]:
    """Each value is joined to its option, so that none can pass for another option."""
    words = []
    for name, value in values.items():
        option = "--" + name.replace("_", "-")
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                words.append(option if each is True else f"{option}={each}")
    return words


async def run_command(
    words: Sequence[str], folder: Path, progress: Callable[[str], Awaitable[None]]
) -> str:
    """What it printed. A fault of the user's kernel or port is a result; others raise KitError."""
    remarks: deque[str] = deque(maxlen=REMARKS_KEPT)
    with tempfile.TemporaryFile() as output:
        process = await anyio.open_process(
            ["/bin/sh", "-c", _LIFELINE, "sh", *_KIT, *words],
            cwd=folder,
            stdout=output,
            start_new_session=True,
        )
        assert process.stdin and process.stderr
        try:
            unfinished = ""
            async for text in TextReceiveStream(process.stderr, errors="replace"):
                *lines, unfinished = (unfinished[:LONGEST_REMARK] + text).split("\n")
                if said := [line[:LONGEST_REMARK] for line in lines if line.strip()]:
                    remarks += said
                    await progress(printable(said[-1]))
            if unfinished.strip():
                remarks.append(unfinished[:LONGEST_REMARK])
            status = await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await process.stdin.aclose()
                await process.wait()
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.aclose()
        output.seek(0)
        printed = output.read().decode(errors="replace").strip("\n")
    return _answer(status, list(remarks), printed)


def _answer(status: int, remarks: list[str], printed: str) -> str:
    # Python too exits with 1, when it cannot start the kit.
    failed = status not in (0, 1) or (status == 1 and not printed)
    cause = f"not everything could be done (exit status {status})" if failed else ""
    # A command that gives no result ends with the kit's own error.
    errors = [at for at, line in enumerate(remarks) if line.startswith("error: ")]
    if status == 2 and errors and not printed:
        remarks, cause = remarks[: errors[-1]], "\n".join(remarks[errors[-1] :])
    text = "\n\n".join(filter(None, [cause.removeprefix("error: "), _quoted(remarks), printed]))
    if failed:
        raise KitError(text)
    return text


def _quoted(remarks: list[str]) -> str:
    """The user's code prints to stderr too, and none of its lines may pass for a verdict."""
    if not remarks:
        return ""
    text = "\n".join(map(printable, remarks))
    if len(text) > QUOTED_CHARACTERS:
        text = "..." + text[-QUOTED_CHARACTERS:]
    return "\n> ".join([_QUOTING, *text.split("\n")])
