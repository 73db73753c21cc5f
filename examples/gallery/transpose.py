"""A transpose on the Tensor Engine, so that every DMA moves whole stretches of rows."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE = 128  # The Tensor Engine turns up to 128 by 128 at a time.
BLOCK = 512


# inputs: x=bfloat16[512,1024]
# inputs: x=float32[600,130]
@nki.jit
def transpose(x):
    """x.T"""
    rows, columns = x.shape
    out = nl.ndarray((columns, rows), dtype=x.dtype, buffer=nl.shared_hbm)

    for top in range(0, rows, BLOCK):
        height = min(BLOCK, rows - top)
        for left in range(0, columns, BLOCK):
            width = min(BLOCK, columns - left)

            strips = []
            for r in range(top, top + height, TILE):
                count = min(TILE, rows - r)
                strip = nl.ndarray((count, width), dtype=x.dtype, buffer=nl.sbuf)
                nisa.dma_copy(dst=strip, src=x[r : r + count, left : left + width])
                strips.append(strip)

            # One tile from each strip, turned and set side by side, is a strip of the result.
            for c in range(0, width, TILE):
                span = min(TILE, width - c)
                result = nl.ndarray((span, height), dtype=x.dtype, buffer=nl.sbuf)
                for i in range(len(strips)):
                    count = strips[i].shape[0]
                    turned = nl.ndarray((span, count), dtype=x.dtype, buffer=nl.psum)
                    nisa.nc_transpose(
                        dst=turned, data=strips[i][:, c : c + span], engine=nisa.engine.tensor
                    )
                    nisa.tensor_copy(dst=result[:, i * TILE : i * TILE + count], src=turned)
                nisa.dma_copy(dst=out[left + c : left + c + span, top : top + height], src=result)
    return out


def transpose_reference(x):
    return np.transpose(x)
