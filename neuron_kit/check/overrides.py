"""One choice of `tune`, applied to a kernel's arguments and to the constants of its file."""

from __future__ import annotations

import ast

from neuron_kit.arguments import TensorSpec
from neuron_kit.errors import KitError
from neuron_kit.load.inputs import format_inputs, parse_inputs
from neuron_kit.load.kernels import KernelSite
from neuron_kit.load.source import Source


def apply_overrides(text: str, source: Source, kernel: KernelSite) -> dict[str, object]:
    """Returns the arguments. Constants change in the tree, so that derived ones follow."""
    signature = kernel.definition.args if kernel.definition else None
    named = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs] if signature else []
    parameters = [each.arg for each in named]
    constants = _constants(source)
    arguments = {}
    for name, value in parse_inputs(text).items():
        if name not in parameters and name in constants:
            _replace(constants[name], name, value)
        elif name in parameters or signature is None or signature.kwarg:
            arguments[name] = value
        else:
            raise KitError(
                f"`{name}` is neither a parameter of `{kernel.name}` ({', '.join(parameters)}) nor "
                "a constant assigned at the top level of its file: make it one of these"
            )
    return arguments


def _constants(source: Source) -> dict[str, list[ast.Assign | ast.AnnAssign]]:
    found: dict[str, list[ast.Assign | ast.AnnAssign]] = {}
    for node in source.tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            first, *others = node.targets if isinstance(node, ast.Assign) else [node.target]
            if isinstance(first, ast.Name) and not others:
                found.setdefault(first.id, []).append(node)
    return found


def _replace(assignments: list[ast.Assign | ast.AnnAssign], name: str, value: object) -> None:
    if isinstance(value, TensorSpec):
        raise KitError(f"`{name}` is a constant of the file, so it cannot be a tensor")
    for node in assignments:
        node.value = ast.parse(format_inputs({name: value}).partition("=")[2], mode="eval").body
        for part in ast.walk(node.value):
            ast.copy_location(part, node)
