import math
import pickle

import numpy as np
import pytest

from neuron_kit.testing import KernelError, KitError, load_kernel

KERNELS = """\
import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def pick(first, /, *rest, index=0):
    chosen = (first, *rest)[index]
    out = nl.ndarray(chosen.shape, dtype=chosen.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=chosen)
    return out
"""
ONES = np.ones((8, 4), np.float32)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    return tmp_path / "kernels.py"


def test_parameters_that_have_no_keyword_take_their_arguments(file):
    pick = load_kernel(file, "pick")
    assert [pick(ONES, 2 * ONES, 3 * ONES, index=n)[0, 0] for n in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("option", [{"rtol": math.nan}, {"atol": math.inf}, {"seed": -1}])
def test_an_option_without_meaning_cannot_pass_a_wrong_kernel(file, option):
    with pytest.raises(KitError, match="must be a finite number"):
        load_kernel(file, "pick").verify(lambda first: 3 * first, {"first": ONES}, **option)


def test_a_kernel_error_can_cross_to_another_process(file):
    with pytest.raises(KernelError) as caught:
        load_kernel(file, "pick").verify(lambda first: 3 * first, {"first": ONES})
    assert "differs from the reference" in str(pickle.loads(pickle.dumps(caught.value)))


def test_only_a_function_loads(file):
    with pytest.raises(KitError, match="is not a function"):
        load_kernel(file, "nl")
