"""What a kernel may return."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from neuron_kit import codes
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.nki.enums import SHARED_HBM
from neuron_kit.nki.faults import Fault, is_poisoned
from neuron_kit.nki.source import definition_site, diagnose
from neuron_kit.nki.trace import Trace


def check_result(function: Callable[..., Any], returned: Any, trace: Trace) -> Iterator[Diagnostic]:
    if not trace.outputs and not is_poisoned(returned):
        inputs = {tensor.allocation for tensor in trace.inputs}
        in_place = any(allocation.suspect for allocation in inputs) or any(
            values[position].allocation in inputs
            for form, _, values in trace.steps
            for position in form.writes
        )
        fault = Fault(
            codes.BAD_KERNEL_OUTPUT,
            "the kernel returns no tensor",
            "return each output, and each input that the kernel changes",
            severity="warning" if in_place else "error",
        )
        yield diagnose(fault, definition_site(inspect.unwrap(function).__code__))
    for output in trace.outputs:
        allocation = output.allocation
        if output.buffer is not SHARED_HBM and allocation.site and not allocation.layout.faulty:
            advice = "allocate it with `buffer=nl.shared_hbm`"
            if output.layout.on_chip:
                advice = (
                    "copy it with `nisa.dma_copy` to a tensor in `nl.shared_hbm`, and return that"
                )
            message = f"the kernel returns this tensor, but it is in {output.buffer.name}"
            fault = Fault(codes.BAD_KERNEL_OUTPUT, message, advice, operand="buffer")
            yield diagnose(fault, allocation.site)
