"""Inert stand-ins for the binary packages that NxD Inference imports."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

NEURON = ("torch_neuronx", "torch_xla", "neuronxcc", "nki", "nkilib", "libneuronxla")
#: NxD imports these for training checkpoints on S3. The real ones would look for credentials.
AWS = ("boto3", "botocore", "s3transfer", "awscrt", "s3torchconnector")


class DeviceOnlyError(BaseException):
    """Not an Exception, so that a fallback in the port cannot hide that its real path never ran."""


class StandIn(ModuleType):
    """Serves as a module, a base class, a decorator or an annotation, and computes nothing."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        value = _BEHAVIOUR.get(name) if self.__name__.startswith("torch_neuronx") else None
        value = value or StandIn(f"{self.__name__}.{name}")
        setattr(self, name, value)
        return value

    def __call__(self, *args: Any, **options: Any) -> StandIn:
        if _holds_tensor([args, options]):
            raise DeviceOnlyError(f"{self.__name__} runs only on a Neuron device")
        if len(args) == 1 and callable(args[0]):
            return StandIn(getattr(args[0], "__name__", self.__name__))
        return self

    def __getitem__(self, key: object) -> StandIn:
        return self

    def __iter__(self) -> Iterator[Any]:
        # Without it, Python would iterate through `__getitem__` for ever.
        return iter(())

    def __or__(self, other: object) -> StandIn:
        return self

    __ror__ = __or__

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (type(self.__name__, (), {}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __deepcopy__(self, memo: object) -> StandIn:
        return self


def _holds_tensor(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, torch.Tensor)


class _RmsNorm:
    @staticmethod
    def apply(hidden: torch.Tensor, weight: torch.Tensor, eps: float, dim: int) -> torch.Tensor:
        return hidden * torch.rsqrt(hidden.pow(2).mean(dim, keepdim=True) + eps) * weight


def _xla_hlo_call(function: Callable[..., Any]) -> Any:
    """Layer markers only label the graph. Any other hand-written HLO computes something."""
    if not function.__qualname__.startswith("ModuleMarker"):
        return StandIn(function.__qualname__)
    return lambda *tensors: tensors[0] if len(tensors) == 1 else tensors


#: All that the stand-ins do. On trn1 NxDI turns none of its optional kernels on by itself.
_BEHAVIOUR: dict[str, Any] = {
    "get_platform_target": lambda *_, **__: "trn1",
    "RmsNorm": _RmsNorm,
    "xla_hlo_call": _xla_hlo_call,
}


class _Finder:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._roots:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A stand-in has no code."""


def install(roots: Sequence[str]) -> None:
    """From now on these packages are stand-ins, even where the real ones are installed."""
    for name in [name for name in sys.modules if name.partition(".")[0] in roots]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder(roots))
