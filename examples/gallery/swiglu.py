"""An elementwise operation on matrices of any size: the tiles at the edges are smaller."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE_ROWS = 128  # SBUF has 128 partitions, and each holds one row of a tile.
TILE_COLUMNS = 2048  # Long rows spread the fixed cost of each DMA and instruction.


# inputs: gate=bfloat16[256,4096], up=bfloat16[256,4096]
# inputs: gate=float32[130,2100], up=float32[130,2100]
@nki.jit
def swiglu(gate, up):
    """silu(gate) * up"""
    assert gate.shape == up.shape, "gate and up must have the same shape"
    rows, columns = gate.shape
    out = nl.ndarray(gate.shape, dtype=gate.dtype, buffer=nl.shared_hbm)

    for top in range(0, rows, TILE_ROWS):
        for left in range(0, columns, TILE_COLUMNS):
            # Clamp the slice, and size each tile from the slice. Nothing needs a mask.
            bottom = min(top + TILE_ROWS, rows)
            right = min(left + TILE_COLUMNS, columns)
            shape = (bottom - top, right - left)

            gate_tile = nl.ndarray(shape, dtype=gate.dtype, buffer=nl.sbuf)
            up_tile = nl.ndarray(shape, dtype=up.dtype, buffer=nl.sbuf)
            nisa.dma_copy(dst=gate_tile, src=gate[top:bottom, left:right])
            nisa.dma_copy(dst=up_tile, src=up[top:bottom, left:right])

            # The Scalar Engine can start on the next tile while the Vector Engine multiplies.
            activated = nl.ndarray(shape, dtype=nl.float32, buffer=nl.sbuf)
            nisa.activation(dst=activated, op=nl.silu, data=gate_tile)
            result = nl.ndarray(shape, dtype=gate.dtype, buffer=nl.sbuf)
            nisa.tensor_tensor(dst=result, data1=activated, data2=up_tile, op=nl.multiply)
            nisa.dma_copy(dst=out[top:bottom, left:right], src=result)
    return out


def swiglu_reference(gate, up):
    gate, up = gate.astype(np.float32), up.astype(np.float32)
    return gate / (1 + np.exp(-gate)) * up
