"""On standard normal inputs this recurrence grows until rounding swamps it."""

import pytest

SCAN = """\
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


# inputs: rate=float32[128,2048], x=float32[128,2048]
@nki.jit
def scan(rate, x):
    decay = nl.exp(nl.load(rate))
    state = nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.sbuf)
    nisa.tensor_tensor_scan(state, decay, nl.load(x), {start}, nl.multiply, nl.add)
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nl.store(out, state)
    return out


def scan_reference(rate, x):
    state, result = 0.0, np.empty(x.shape)
    for t in range(x.shape[1]):
        state = result[:, t] = np.exp(rate[:, t].astype(float)) * state + x[:, t]
    return result
"""


@pytest.mark.parametrize(("start", "status"), [(0.0, 0), (0.01, 1)])
def test_a_recurrence_is_judged_on_values_that_keep_it_bounded(kit, tmp_path, start, status):
    (tmp_path / "k.py").write_text(SCAN.format(start=start))
    result = kit("verify", "k.py")
    assert result.returncode == status, result.stdout + result.stderr
