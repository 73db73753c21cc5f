"""Answers imports of `nki` and of device packages. Until one comes, nothing else is loaded."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from neuron_kit.run.inside import variables

TYPE_CHECKING = False  # Importing `typing` would slow every process of the run.
if TYPE_CHECKING:
    from typing import Any

_DEVICE_PACKAGES = ("torch_xla", "torch_neuronx")


def install() -> None:
    # A process may outlive its run, or inherit only part of its environment.
    if not os.path.isdir(os.environ.get(variables.FOLDER, "")):
        return
    if libraries := os.environ.get(variables.LIBRARIES):
        sys.path.append(libraries)
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "nki" or name.partition(".")[0] in _DEVICE_PACKAGES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name == "torch":
            specs = (each.find_spec(name, path) for each in sys.meta_path if each is not self)
            spec = next(filter(None, specs), None)
            if spec and spec.loader:
                spec.loader = _TorchLoader(spec.loader)  # type: ignore[assignment]
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if spec.name == "nki":
            from neuron_kit.run.inside.launcher import start

            return start()
        from neuron_kit.run.inside.devices import DeviceModule

        return DeviceModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """These modules are complete when they are created."""


class _TorchLoader:
    """The real loader, and then the redirection of device moves."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        from neuron_kit.run.inside.moves import keep_on_cpu

        keep_on_cpu()
