"""Causal flash attention: a running softmax, so that the scores are never held whole."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE = 128
# Finite, because infinity minus infinity is NaN.
MASKED = -1e30


def load(block):
    tile = nl.ndarray(block.shape, dtype=block.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=block)
    return tile


def turn(tile):
    rows, columns = tile.shape
    turned = nl.ndarray((columns, rows), dtype=tile.dtype, buffer=nl.psum)
    nisa.nc_transpose(dst=turned, data=tile, engine=nisa.engine.tensor)
    result = nl.ndarray((columns, rows), dtype=tile.dtype, buffer=nl.sbuf)
    nisa.tensor_copy(dst=result, src=turned)
    return result


def float_tile(rows, columns):
    return nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.sbuf)


def score(queries, keys, on_diagonal):
    """The scaled scores of two [head size, positions] tiles."""
    size, rows = queries.shape
    columns = keys.shape[1]
    products = nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=products, stationary=queries, moving=keys, accumulate=False)
    scores = float_tile(rows, columns)
    nisa.tensor_scalar(dst=scores, data=products, op0=nl.multiply, operand0=size**-0.5)
    if not on_diagonal:
        return scores
    # Keep a score where row - column >= 0. The engine works the mask out as it goes.
    masked = float_tile(rows, columns)
    nisa.affine_select(
        dst=masked,
        pattern=[[-1, columns]],
        channel_multiplier=1,
        on_true_tile=scores,
        on_false_value=MASKED,
        cmp_op=nl.greater_equal,
    )
    return masked


def absorb(scores, values, shift, total, weighted):
    """Add a tile of keys to the running `total` and `weighted` sums, and return the new shift.

    The shift is minus the largest score so far. Both sums are of exp(score + shift).
    """
    rows, size = weighted.shape
    tile_shift = float_tile(rows, 1)
    nisa.tensor_reduce(dst=tile_shift, op=nl.maximum, data=scores, axis=(1,), negate=True)
    new_shift = float_tile(rows, 1)
    nisa.tensor_tensor(dst=new_shift, data1=shift, data2=tile_shift, op=nl.minimum)
    # What was summed under the old shift shrinks by exp(new_shift - shift).
    decay = float_tile(rows, 1)
    nisa.activation(dst=decay, op=nl.exp, data=shift, scale=-1.0, bias=new_shift)

    powers = nl.ndarray(scores.shape, dtype=values.dtype, buffer=nl.sbuf)
    tile_total = float_tile(rows, 1)
    nisa.activation(
        dst=powers,
        op=nl.exp,
        data=scores,
        bias=new_shift,
        reduce_op=nl.add,
        reduce_res=tile_total,
        reduce_cmd=nisa.reduce_cmd.reset_reduce,
    )
    tile_weighted = nl.ndarray((rows, size), dtype=nl.float32, buffer=nl.psum)
    nisa.nc_matmul(dst=tile_weighted, stationary=turn(powers), moving=values, accumulate=False)

    nisa.scalar_tensor_tensor(
        dst=total, data=total, op0=nl.multiply, operand0=decay, op1=nl.add, operand1=tile_total
    )
    nisa.scalar_tensor_tensor(
        dst=weighted,
        data=weighted,
        op0=nl.multiply,
        operand0=decay,
        op1=nl.add,
        operand1=tile_weighted,
    )
    return new_shift


# inputs: q=bfloat16[2,512,128], k=bfloat16[2,512,128], v=bfloat16[2,512,128]
# inputs: q=float32[1,300,64], k=float32[1,300,64], v=float32[1,300,64]
@nki.jit
def causal_attention(q, k, v):
    """Each operand is [heads, positions, head size]."""
    heads, length, size = q.shape
    assert k.shape == q.shape and v.shape == q.shape, "q, k and v must have the same shape"
    assert size <= TILE, "the head size must fit on the partitions"
    out = nl.ndarray(q.shape, dtype=q.dtype, buffer=nl.shared_hbm)

    for head in range(heads):
        # These grow by a tile for each tile of queries, so no query ever meets a later tile.
        keys, values = [], []
        for top in range(0, length, TILE):
            rows = min(TILE, length - top)
            queries = turn(load(q[head, top : top + rows, :]))
            keys.append(turn(load(k[head, top : top + rows, :])))
            values.append(load(v[head, top : top + rows, :]))

            shift = float_tile(rows, 1)
            total = float_tile(rows, 1)
            weighted = float_tile(rows, size)
            nisa.memset(dst=shift, value=-MASKED)
            nisa.memset(dst=total, value=0.0)
            nisa.memset(dst=weighted, value=0.0)
            for i in range(len(keys)):
                scores = score(queries, keys[i], i == len(keys) - 1)
                shift = absorb(scores, values[i], shift, total, weighted)

            inverse = float_tile(rows, 1)
            nisa.reciprocal(dst=inverse, data=total)
            result = nl.ndarray((rows, size), dtype=q.dtype, buffer=nl.sbuf)
            nisa.tensor_scalar(dst=result, data=weighted, op0=nl.multiply, operand0=inverse)
            nisa.dma_copy(dst=out[head, top : top + rows, :], src=result)
    return out


def causal_attention_reference(q, k, v):
    q, k, v = q.astype(np.float32), k.astype(np.float32), v.astype(np.float32)
    _, length, size = q.shape
    scores = q @ k.transpose(0, 2, 1) * size**-0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    powers = np.exp(scores - scores.max(axis=2, keepdims=True))
    return powers / powers.sum(axis=2, keepdims=True) @ v
