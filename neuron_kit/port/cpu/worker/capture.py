"""Each module's inputs and outputs, as values that load without running code."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch


def capture_calls(model: torch.nn.Module) -> list[dict[str, Any]]:
    """A list that grows as the model runs, in the order in which its modules return."""
    calls: list[dict[str, Any]] = []
    entered: list[tuple[Any, Any]] = []

    def enter(module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        # Copied on entry, since a module may change its input in place.
        entered.append((_plain(args), _plain(kwargs)))

    def leave(name: str, module: torch.nn.Module, args: Any, output: Any) -> None:
        inputs, keywords = entered.pop()
        calls.append(
            {
                "name": name,
                "kind": type(module).__name__,
                "inputs": inputs,
                "keywords": keywords,
                "output": _plain(output),
            }
        )

    for name, module in model.named_modules():
        if name and not name.startswith("kv_mgr"):
            module.register_forward_pre_hook(enter, with_kwargs=True)
            module.register_forward_hook(partial(leave, name), always_call=True)
    return calls


def _plain(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return tuple(_plain(getattr(value, field)) for field in value.__dataclass_fields__)
    return value if type(value) in (bool, int, float, str) else None
