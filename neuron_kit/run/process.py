"""Start the user's program with the kit in each of its Python processes."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neuron_kit.check.plan import plan_check
from neuron_kit.config import Config, retarget
from neuron_kit.run.inside import variables
from neuron_kit.run.inside.journal import read_events


def launch_settings(
    config: Config, target: str | None, lnc: int | None, nki: str | None
) -> dict[str, Any]:
    """The configuration's targets as plain data, since the project may have no YAML reader."""
    exported = os.environ.get(variables.TARGET, "").lower() or None
    chip = target or exported
    files = {}
    for file in {entry.file for entry in config.kernels}:
        request = plan_check(file, config, target=chip, lnc=lnc, nki=nki)
        plans = {"": request.default, **request.named}
        files[request.file] = {name: asdict(plan.target) for name, plan in plans.items()}
    default = retarget(config.target, chip, lnc, nki)
    return {"default": asdict(default), "files": files, "forced": bool(target)}


def run_program(
    command: Sequence[str],
    settings: dict[str, Any],
    python_path: Sequence[str],
    libraries: Path | None,
    keep_stdout: bool,
) -> tuple[int, list[dict[str, Any]]]:
    """The exit status as a shell gives it, and the events of all processes."""
    with tempfile.TemporaryDirectory(prefix="neuron-kit-run-", ignore_cleanup_errors=True) as name:
        Path(name, variables.SETTINGS_FILE).write_text(json.dumps(settings))
        paths = (variables.BOOT_FOLDER, os.environ.get("PYTHONPATH"), *python_path)
        # As if the environment were active, so that a child called `python` is the project's.
        programs, folder = os.get_exec_path(), Path(command[0]).parent
        if str(folder) not in programs or (folder.parent / "pyvenv.cfg").is_file():
            programs.insert(0, str(folder))
        environment = {
            **os.environ,
            "PATH": os.pathsep.join(programs),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            variables.FOLDER: name,
            variables.LIBRARIES: str(libraries or ""),
            variables.TARGET: settings["default"]["target"],
            variables.LNC: str(settings["default"]["lnc"]),
        }
        output = None if keep_stdout else sys.stderr
        status = _wait(subprocess.Popen(command, env=environment, stdout=output))
        return (status if status >= 0 else 128 - status), list(read_events(Path(name)))


def _wait(program: subprocess.Popen[bytes]) -> int:
    # The terminal sends Ctrl-C to the program too, and a debugger there may carry on after it.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda *_: program.terminate())
    try:
        return program.wait()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
