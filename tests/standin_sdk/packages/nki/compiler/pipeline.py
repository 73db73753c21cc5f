"""What every route does: run the kernel's Python, then `neuronx-cc` from PATH."""

import inspect
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import traceback
from dataclasses import dataclass

from standin import SETTINGS, record

from nki import language


class NCCError(Exception):
    pass


@dataclass
class Options:
    target: str
    lnc: int
    artifacts_dir: str
    output_path: str | None = None


def trace(func, args, kwargs, options, route):
    file = func.__code__.co_filename
    mode, line = SETTINGS["mode"] or "", func.__code__.co_firstlineno
    for number, text in enumerate(inspect.findsource(func)[0], 1):
        if asked := re.search(r"# standin: (.*\S)", text):
            mode, line = asked[1], number
    record("trace", route=route, environment=dict(os.environ))
    if mode == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    if mode == "frontend":
        raise _refusal("unsupported expression", file, line)
    if mode == "verifier":
        error = RuntimeError("Generated MLIR failed verification")
        error.__notes__ = [
            f"{file}:{line}:5: error: 'nisa.tensor_scalar_arith' op Expected 'dst' partition "
            "start in {0, 32, 64, 96} for a 16-partition access, but got 8."
        ]
        raise error
    language.strict, trace.active = mode != "accept", True
    try:
        returned = func(*args, **kwargs)
    except AssertionError as error:
        if SETTINGS["nki"] >= "0.7":
            raise
        frames = traceback.extract_tb(error.__traceback__)
        caller = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        raise _refusal(f"assertion failed: {error}", caller.filename, caller.lineno) from None
    finally:
        trace.active = False
    return {
        "name": func.__name__,
        "file": file,
        "line": line,
        "mode": mode,
        "debug": os.environ.get("NKI_DEBUG_INFO") == "True",
        "returns": returned is not None,
        "target": options.target,
        "lnc": options.lnc,
        "inputs": {name: _describe(value) for name, value in kwargs.items()},
    }


trace.active = False


def build(kernel, options):
    program = shutil.which("neuronx-cc")
    if program is None:
        raise NCCError(
            "neuronx-cc compilation failed with exit code 2\n"
            f"python: can't open file '{os.getcwd()}/None': [Errno 2] No such file or directory"
        )
    done = subprocess.run(
        [program, "compile"],
        input=json.dumps(kernel),
        cwd=options.artifacts_dir,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise NCCError(
            f"neuronx-cc compilation failed with exit code {done.returncode}\n{done.stderr}"
        )


def _describe(value):
    is_array = isinstance(getattr(value, "shape", None), tuple)
    return f"{value.dtype}{list(value.shape)}" if is_array else repr(value)


def _refusal(message, file, line):
    """The parser's places travel in the exception's notes, its own file first."""
    error = RuntimeError(
        "error: failed to specialize NKI kernel:\n"
        f"Collected 1 different diagnostics:\n- [x1] error: {message}"
    )
    error.__notes__ = [
        f"note: {language.__file__}:17:9: error: {message}",
        f"{file}:{line}:5: note: called from here",
    ]
    return error
