"""Simulates the kernels that host code calls, and notes each call in the journal."""

from __future__ import annotations

import inspect
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from types import ModuleType
from typing import Any

from neuron_kit import nki
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.errors import KitError
from neuron_kit.nki.kernel import Kernel, inlined
from neuron_kit.nki.source import is_internal
from neuron_kit.nki.tracer import active
from neuron_kit.run.inside import journal, variables
from neuron_kit.run.inside.describe import describe_call
from neuron_kit.target import Target

PROGRESS_SECONDS = 5.0


def start() -> ModuleType:
    launcher = _Launcher(json.loads((journal.FOLDER / variables.SETTINGS_FILE).read_text()))
    nki.install(launcher.target_for(None))
    active.launch = launcher.launch
    return sys.modules["nki"]


class _Launcher:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    def target_for(self, kernel: Kernel | None) -> Target:
        fields = default = self._settings["default"]
        if kernel:
            place = _place(kernel.func)
            entries = self._settings["files"].get(place["file"], {})
            fields = entries.get(place["function"]) or entries.get("") or default
        exported = os.environ.get(variables.TARGET, "").lower()
        if exported and exported != default["target"] and not self._settings["forced"]:
            fields = {**fields, "target": exported}
        return Target(**{**fields, "lnc": (kernel and kernel.lnc) or fields["lnc"]})

    def launch(self, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        __tracebackhide__ = True
        from neuron_kit.simulate import Options, SimulationError, simulate

        target, place = self.target_for(kernel), _place(kernel.func)

        def note(status: str, found: Sequence[Diagnostic], **more: str | None) -> None:
            diagnostics = [asdict(replace(each, kernel=place["function"])) for each in found]
            call = {"status": status, "target": asdict(target), "inputs": None, "reason": None}
            journal.note({**place, **call, **more, "diagnostics": diagnostics})
            while inlined:
                journal.note(_place(inlined.pop()))

        try:
            options = Options(progress=_progress(place["function"]))
            result = simulate(kernel, args, kwargs, target, options)
        except SimulationError as error:
            errors = [found for found in error.diagnostics if found.severity == "error"]
            note("failed" if errors else "unchecked", error.diagnostics)
            raised: BaseException = error.with_traceback(None)
            # Tests expect a kernel's own `assert` or `raise` to reach them as it is.
            cause = error.__cause__
            if cause and len(errors) == 1 and _raised_by_user(cause):
                raised = cause
        except Exception as error:
            note("unchecked", (), reason=f"the call raised {error!r}")
            raise
        else:
            try:
                inputs, reason = describe_call(kernel.func, args, kwargs), None
            except KitError as error:
                inputs, reason = None, str(error)
            note("passed", result.diagnostics, inputs=inputs, reason=reason)
            return result.outputs
        raise raised


def _raised_by_user(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and not is_internal(frames[-1].f_code)


def _place(function: Callable[..., Any]) -> dict[str, str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return {"file": "<unknown>", "function": type(function).__name__}
    return {"file": os.path.realpath(code.co_filename), "function": code.co_name}


def _progress(name: str) -> Callable[[int], None]:
    last = time.monotonic()

    def show(instructions: int) -> None:
        nonlocal last
        if time.monotonic() - last >= PROGRESS_SECONDS:
            last = time.monotonic()
            print(f"simulating {name}: {instructions:,} instructions so far", file=sys.stderr)

    return show
