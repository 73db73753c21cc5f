"""Starts the kit in each Python process of a run. Only this file's folder is on PYTHONPATH."""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


def _start_kit() -> None:
    # By location: the folder above the package holds the kit's libraries, which must not leak.
    spec = importlib.util.spec_from_file_location("neuron_kit", f"{_PACKAGE}/__init__.py")
    assert spec and spec.loader
    sys.modules["neuron_kit"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("neuron_kit.run.inside.imports").install()


def _run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
# A script may start tools that bring an older Python of their own.
if sys.version_info >= (3, 10):  # noqa: UP036
    _start_kit()
_run_hidden_sitecustomize()
