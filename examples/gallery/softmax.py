"""A row reduction: rows lie on the partitions, and the engines reduce along each."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE_ROWS = 128
WIDEST_ROW = 8192


# inputs: x=bfloat16[256,1024]
# inputs: x=float32[130,77]
@nki.jit
def softmax(x):
    """Softmax over the last axis."""
    rows, width = x.shape
    assert width <= WIDEST_ROW, "a whole row must fit in SBUF"
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)

    for top in range(0, rows, TILE_ROWS):
        height = min(TILE_ROWS, rows - top)
        tile = nl.ndarray((height, width), dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=x[top : top + height, :])

        # Subtracting each row's maximum keeps exp from overflowing.
        shift = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_reduce(dst=shift, op=nl.maximum, data=tile, axis=(1,), negate=True)

        # One instruction adds the shift, takes exp and sums each row.
        powers = nl.ndarray((height, width), dtype=nl.float32, buffer=nl.sbuf)
        total = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation(
            dst=powers,
            op=nl.exp,
            data=tile,
            bias=shift,
            reduce_op=nl.add,
            reduce_res=total,
            reduce_cmd=nisa.reduce_cmd.reset_reduce,
        )

        # Divide once for each row, and multiply for each element.
        inverse = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.reciprocal(dst=inverse, data=total)
        result = nl.ndarray((height, width), dtype=x.dtype, buffer=nl.sbuf)
        nisa.tensor_scalar(dst=result, data=powers, op0=nl.multiply, operand0=inverse)
        nisa.dma_copy(dst=out[top : top + height, :], src=result)
    return out


def softmax_reference(x):
    x = x.astype(np.float32)
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
