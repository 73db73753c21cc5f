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
_BACKENDS = ("neuron", "openxla")
#: They take a device by position. Everything else calls it `device=`.
_MOVES = (torch.Tensor.to, torch._C._nn._parse_to)


def keep_on_cpu() -> None:
    vars(torch)["neuron"] = DeviceModule("torch.neuron")
    _OnCpu().__enter__()  # type: ignore[no-untyped-call]
    torch.serialization.register_package(0, lambda storage: None, _load_on_cpu)
    _autocast_on_cpu()
    _compile_nothing_for_the_device()
    start = threading.Thread.start

    # A mode holds for one thread.
    @wraps(start)
    def start_on_cpu(thread: threading.Thread) -> None:
        vars(thread)["run"] = _on_cpu(thread.run)
        start(thread)

    threading.Thread.start = start_on_cpu  # type: ignore[method-assign,assignment]


def _load_on_cpu(storage: Any, location: str) -> Any:
    return storage if _is_device(location) else None


def _autocast_on_cpu() -> None:
    """Otherwise the region would silently stay in float32."""
    initialise = torch.autocast.__init__

    @wraps(initialise)
    def on_cpu(region: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        initialise(region, "cpu" if _is_device(device_type) else device_type, *args, **kwargs)

    torch.autocast.__init__ = on_cpu  # type: ignore[method-assign,assignment]


def _compile_nothing_for_the_device() -> None:
    compile_: Any = torch.compile

    @wraps(compile_)
    def compile_on_cpu(model: Any = None, **options: Any) -> Any:
        if options.get("backend") in _BACKENDS:
            return (lambda later: later) if model is None else model
        return compile_(model, **options)

    torch.compile = compile_on_cpu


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
