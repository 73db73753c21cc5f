"""LNC 2: both cores run the kernel, each on half of every row, and exchange their sums."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE_ROWS = 128


# inputs: x=bfloat16[256,4096], eps=1e-6
# inputs: x=float32[130,301], eps=1e-6
@nki.jit
def l2_normalise(x, eps):
    """x / sqrt(sum(x ** 2) + eps) for each row. Launch it as `l2_normalise[2](x, eps)`."""
    assert nl.num_programs(0) == 2, "this kernel needs LNC 2"
    rows, width = x.shape
    assert width >= 2, "each core needs a column"
    # Shared HBM is one tensor that both cores see. Each must write its own part of it.
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)

    core = nl.program_id(0)
    other = 1 - core
    left = width * core // 2
    right = width * (core + 1) // 2

    for top in range(0, rows, TILE_ROWS):
        height = min(TILE_ROWS, rows - top)
        # Each core has an SBUF of its own.
        tile = nl.ndarray((height, right - left), dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=x[top : top + height, left:right])

        squares = nl.ndarray(tile.shape, dtype=nl.float32, buffer=nl.sbuf)
        mine = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation(
            dst=squares,
            op=nl.square,
            data=tile,
            reduce_op=nl.add,
            reduce_res=mine,
            reduce_cmd=nisa.reduce_cmd.reset_reduce,
        )

        # Both cores must reach every exchange, or the one that does waits for ever.
        theirs = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.sendrecv(src=mine, dst=theirs, send_to_rank=other, recv_from_rank=other, pipe_id=0)

        total = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.tensor_scalar(
            dst=total, data=mine, op0=nl.add, operand0=theirs, op1=nl.add, operand1=eps
        )
        inverse = nl.ndarray((height, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.activation(dst=inverse, op=nl.rsqrt, data=total)
        result = nl.ndarray(tile.shape, dtype=x.dtype, buffer=nl.sbuf)
        nisa.tensor_scalar(dst=result, data=tile, op0=nl.multiply, operand0=inverse)
        nisa.dma_copy(dst=out[top : top + height, left:right], src=result)
    return out


def l2_normalise_reference(x, eps):
    x = x.astype(np.float32)
    return x / np.sqrt(np.sum(x * x, axis=1, keepdims=True) + eps)
