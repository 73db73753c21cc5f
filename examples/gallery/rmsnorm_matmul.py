"""Fusion: RMSNorm feeds a matmul, and the normalised rows never go back to HBM."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

TILE_M, TILE_K, TILE_N = 128, 128, 512


def inverse_rms(tile, eps):
    """1 / sqrt(mean(tile ** 2) + eps) for each row."""
    rows, width = tile.shape
    squares = nl.ndarray((rows, width), dtype=nl.float32, buffer=nl.sbuf)
    total = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.sbuf)
    nisa.activation(
        dst=squares,
        op=nl.square,
        data=tile,
        reduce_op=nl.add,
        reduce_res=total,
        reduce_cmd=nisa.reduce_cmd.reset_reduce,
    )
    mean = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.sbuf)
    nisa.tensor_scalar(
        dst=mean, data=total, op0=nl.multiply, operand0=1.0 / width, op1=nl.add, operand1=eps
    )
    inverse = nl.ndarray((rows, 1), dtype=nl.float32, buffer=nl.sbuf)
    nisa.activation(dst=inverse, op=nl.rsqrt, data=mean)
    return inverse


# inputs: x=bfloat16[256,512], gamma=float32[512], w=bfloat16[512,1024], eps=1e-6
# inputs: x=float32[130,200], gamma=float32[200], w=float32[200,600], eps=1e-6
@nki.jit
def rmsnorm_matmul(x, gamma, w, eps):
    """(rmsnorm(x) * gamma) @ w, for a `w` that fits in SBUF."""
    M, K = x.shape
    N = w.shape[1]
    assert w.shape[0] == K and gamma.shape[0] == K, "the inner sizes must agree"
    out = nl.ndarray((M, N), dtype=x.dtype, buffer=nl.shared_hbm)

    # Every row of x meets the same weights, so they are loaded once.
    gamma_column = gamma.reshape((K, 1))
    weights, gains = [], []
    for k in range(0, K, TILE_K):
        depth = min(TILE_K, K - k)
        weight = nl.ndarray((depth, N), dtype=w.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=weight, src=w[k : k + depth, :])
        weights.append(weight)
        gain = nl.ndarray((depth, 1), dtype=nl.float32, buffer=nl.sbuf)
        nisa.dma_copy(dst=gain, src=gamma_column[k : k + depth, :])
        gains.append(gain)

    for m in range(0, M, TILE_M):
        rows = min(TILE_M, M - m)
        tile = nl.ndarray((rows, K), dtype=x.dtype, buffer=nl.sbuf)
        nisa.dma_copy(dst=tile, src=x[m : m + rows, :])
        inverse = inverse_rms(tile, eps)

        # The matmul wants K on the partitions. There gamma is one number for each partition, so
        # the copy out of PSUM applies it for free.
        turned = []
        for k in range(0, K, TILE_K):
            depth = min(TILE_K, K - k)
            flipped = nl.ndarray((depth, rows), dtype=x.dtype, buffer=nl.psum)
            nisa.nc_transpose(dst=flipped, data=tile[:, k : k + depth], engine=nisa.engine.tensor)
            scaled = nl.ndarray((depth, rows), dtype=x.dtype, buffer=nl.sbuf)
            nisa.tensor_scalar(
                dst=scaled, data=flipped, op0=nl.multiply, operand0=gains[k // TILE_K]
            )
            turned.append(scaled)

        for n in range(0, N, TILE_N):
            columns = min(TILE_N, N - n)
            total = nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.psum)
            for i in range(len(turned)):
                moving = weights[i][:, n : n + columns]
                nisa.nc_matmul(dst=total, stationary=turned[i], moving=moving, accumulate=(i > 0))
            # Scaling a row commutes with the matmul, so it too rides on a copy out of PSUM.
            result = nl.ndarray((rows, columns), dtype=x.dtype, buffer=nl.sbuf)
            nisa.tensor_scalar(dst=result, data=total, op0=nl.multiply, operand0=inverse)
            nisa.dma_copy(dst=out[m : m + rows, n : n + columns], src=result)
    return out


def rmsnorm_matmul_reference(x, gamma, w, eps):
    x = x.astype(np.float32)
    normalised = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + eps)
    return (normalised * gamma) @ w.astype(np.float32)
