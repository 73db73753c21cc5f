"""Rules about what memory holds, read from finished traces."""

from __future__ import annotations

from collections.abc import Iterator

from neuron_kit import codes
from neuron_kit.check.coverage import Coverage, footprint, locate, size_of
from neuron_kit.diagnostic import Diagnostic
from neuron_kit.nki.faults import Fault
from neuron_kit.nki.instruction import Instruction
from neuron_kit.nki.isa.matmul import nc_matmul
from neuron_kit.nki.source import diagnose
from neuron_kit.nki.tensor import Tensor
from neuron_kit.nki.trace import Allocation, Site, Trace

#: What has been written of each allocation. None means all of it, or that there is no telling.
Written = dict[Allocation, "Coverage | None"]


def check_dataflow(traces: list[Trace]) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    written = [_follow(trace, found) for trace in traces]
    if all(trace.complete for trace in traces):
        found += _unwritten_outputs(traces, written)
    return found


def _follow(trace: Trace, found: list[Diagnostic]) -> Written:
    written: Written = dict.fromkeys(tensor.allocation for tensor in trace.inputs)
    for form, site, values in trace.steps:
        for position in form.reads:
            tensor = values[position]
            if written.get(tensor.allocation, True) is not None and tensor.layout.on_chip:
                found += _read(tensor, form, position, site, written)
        for position in form.writes:
            tensor = values[position]
            allocation = tensor.allocation
            if written.get(allocation, True) is None:
                continue
            if type(form) is nc_matmul and form.accumulate:
                found += _accumulation(tensor, site, written)
            area = None if tensor.layout is allocation.layout else footprint(tensor)
            if area is None:
                written[allocation] = None
            else:
                coverage = written.get(allocation) or written.setdefault(allocation, Coverage())
                assert coverage is not None
                coverage.add(area)
    return written


def _gaps(tensor: Tensor, written: Written) -> list[tuple[int, int]]:
    area = footprint(tensor)
    if area is None or tensor.allocation.suspect:
        return []
    return (written.get(tensor.allocation) or Coverage()).missing(area)


def _read(
    tensor: Tensor, form: Instruction, position: int, site: Site, written: Written
) -> Iterator[Diagnostic]:
    gaps = _gaps(tensor, written)
    if not gaps:
        return
    allocation = tensor.allocation
    name = next(name for name, at in form.positions.items() if at == position)
    if allocation in written:
        fault = Fault(
            codes.UNWRITTEN_READ,
            f"`{name}` reads {size_of(gaps) // allocation.layout.itemsize:,} elements that nothing "
            f"has written, from {locate(gaps[0], allocation.layout)} on",
            "fill the rest of the tile (a last, shorter piece is easily lost to `//`), or read "
            "only what was written",
            operand=name,
            severity="warning",
        )
    else:
        fault = Fault(
            codes.UNWRITTEN_READ,
            f"`{name}` is read, but nothing has written it",
            "a new tile holds garbage: load it, or clear it with `nisa.memset`",
            operand=name,
        )
    written[allocation] = None
    yield diagnose(fault, site, allocation)


def _accumulation(dst: Tensor, site: Site, written: Written) -> Iterator[Diagnostic]:
    if _gaps(dst, written):
        fault = Fault(
            codes.STALE_ACCUMULATOR,
            "`accumulate=True` adds to PSUM that no matmul has started",
            "pass `accumulate=(k > 0)`, or leave it out",
            operand="accumulate",
        )
        dst.allocation.suspect = True
        yield diagnose(fault, site, dst.allocation)


def _unwritten_outputs(traces: list[Trace], written: list[Written]) -> Iterator[Diagnostic]:
    """An output is finished if the cores write all of it between them."""
    for copies in zip(*(trace.outputs for trace in traces), strict=False):
        allocation, area = copies[0].allocation, footprint(copies[0])
        states = [
            state.get(copy.allocation, Coverage())
            for copy, state in zip(copies, written, strict=True)
        ]
        unknown = None in states or any(copy.allocation.suspect for copy in copies)
        if unknown or area is None or allocation.site is None or allocation.layout.on_chip:
            continue
        together = Coverage()
        for state in states:
            assert state is not None
            together.update(state)
        if gaps := together.missing(area):
            yield diagnose(_unwritten_output(copies[0], gaps), allocation.site)


def _unwritten_output(output: Tensor, gaps: list[tuple[int, int]]) -> Fault:
    whole = output.allocation.layout
    count = size_of(gaps) // output.layout.itemsize
    if count >= output.size:
        message = f"the kernel returns {whole}, but never writes it"
        return Fault(codes.UNWRITTEN_OUTPUT, message, "store the result with `nisa.dma_copy`")
    return Fault(
        codes.UNWRITTEN_OUTPUT,
        f"the kernel returns {whole}, but leaves {count:,} of its {output.size:,} elements "
        f"unwritten, from {locate(gaps[0], whole)} on",
        "count tiles with `(n + size - 1) // size`, and shorten the last one with `min`",
        severity="warning",
    )
