"""The constants that AWS's guides leave open. docs/estimating.md says where each comes from."""

from __future__ import annotations

from typing import NamedTuple


class Calibration(NamedTuple):
    #: What a profile's `total_time` holds before the first instruction and after the last.
    launch_ns: float = 12_700
    #: Added to each instruction of the Vector and GpSimd engines.
    instruction_cycles: float = 100
    #: Added to each instruction of the Scalar engine.
    scalar_cycles: float = 625
    #: Added to each instruction of the Tensor engine.
    matmul_cycles: float = 12.5
    #: The Tensor engine is throttled to half speed until it has worked this long,
    warm_up_ns: float = 3200
    #: and each nanosecond that it idles undoes this many of them.
    cooling: float = 0.8
    #: From the end of an instruction until another engine can use its result.
    handover_ns: float = 255
    #: The same for a DMA.
    dma_latency_ns: float = 1300
    #: What an engine spends on generating one transfer's descriptors.
    dma_issue_ns: float = 650
    #: What a DMA engine spends on each descriptor, beside moving its bytes.
    descriptor_ns: float = 30
    #: What the DMA engines spend on each transfer, whatever its size.
    transfer_ns: float = 140
    #: How many places the compiler rotates a line's tiles through, which limits prefetching.
    buffers: float = 4
    #: How many instructions back the compiler finds a load that makes a new one needless.
    reuse_window: float = 64
    #: How many of an engine's latest idle gaps the compiler fills with later instructions.
    reorder_gaps: float = 2.29


CALIBRATED = Calibration()
