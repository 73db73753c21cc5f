"""The baseline: the longer of matmul FLOPs at peak and unavoidable bytes at full bandwidth.

It shares nothing with the estimator but the trace.
"""

from neuron_kit.nki.trace import Trace

#: Per NeuronCore version: one core's bfloat16 FLOP/s and DMA bytes/s.
_PEAKS = {2: (91.75e12, 272e9), 3: (78.64e12, 435e9), 4: (78.64e12, 528e9)}
_FLOAT32_SLOWDOWN = 4


def roofline_us(traces: list[Trace]) -> float:
    first = traces[0]
    flop_rate, byte_rate = _PEAKS[first.target.generation]
    layouts = [tensor.layout for tensor in (*first.inputs, *first.outputs)]
    moved = sum(layout.nbytes for layout in layouts)
    return 1e6 * max(max(map(_flops, traces)) / flop_rate, moved / len(traces) / byte_rate)


def _flops(trace: Trace) -> int:
    flops = [0] * len(trace.steps)
    for position, (instruction, _, _) in enumerate(trace.steps):
        if instruction.mnemonic == "nc_matmul":
            stationary, moving = instruction.stationary, instruction.moving
            slowdown = _FLOAT32_SLOWDOWN if moving.dtype == "float32" else 1
            flops[position] = 2 * stationary.size * (moving.size // moving.partitions) * slowdown
    for start, end, trips in trace.loops:
        flops[start:end] = [each * (1 if trips is None else trips) for each in flops[start:end]]
    return sum(flops)
