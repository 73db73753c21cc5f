"""Makes `xla` and `neuron` name the CPU, wherever PyTorch takes a device."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from neuron_kit.run.inside.devices import DeviceModule

_DEVICES = ("xla", "neuron")
#: They take a device by position. Everything else calls it `device=`.
_MOVES = (torch.Tensor.to, torch._C._nn._parse_to)


def keep_on_cpu() -> None:
    vars(torch)["neuron"] = DeviceModule("torch.neuron")
    _OnCpu().__enter__()  # type: ignore[no-untyped-call]
    start = threading.Thread.start

    # A mode holds for one thread.
    @wraps(start)
    def start_on_cpu(thread: threading.Thread) -> None:
        vars(thread)["run"] = _on_cpu(thread.run)
        start(thread)

    threading.Thread.start = start_on_cpu  # type: ignore[method-assign,assignment]


def _on_cpu(function: Callable[[], None]) -> Callable[[], None]:
    def run() -> None:
        with _OnCpu():
            function()

    return run


def _is_device(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] in _DEVICES


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.device and _is_device(args[0] if args else kwargs.get("type")):
            return torch.device("cpu")
        if func in _MOVES:
            args = ["cpu" if _is_device(each) else each for each in args]
        if _is_device(kwargs.get("device")):
            kwargs = {**kwargs, "device": "cpu"}
        return func(*args, **kwargs)
