import pytest
from tracing import codes_of, trace_body

BF16 = "dtype=nl.bfloat16"
#: A call that breaks one rule, its code, and the nearest call that keeps it.
RULES = [
    ("nisa.dma_copy(tile(128, 256), x)", "NKI303", "nisa.dma_copy(tile(64, 1024), x)"),
    ("nisa.dma_copy(bank(128, 512), x)", "NKI301", "nisa.dma_copy(tile(128, 512), x)"),
    ("nisa.dma_copy(x, x, priority=1)", "NKI306", "nisa.dma_copy(x, x, priority=None)"),
    ("nisa.dma_copy(x, x, dge_mode=9)", "NKI104", "nisa.dma_copy(x, x, dge_mode=3, name='c')"),
    ("nisa.dma_copy(x[0:0], x[0:0])", "NKI202", "x[0:0]"),
    ("nisa.memset(x, 0)", "NKI301", "nisa.memset(bank(1, 1), 0)"),
    ("nisa.memset(tile(128, 4)[16:32], 0)", "NKI305", "nisa.memset(tile(128, 4)[96:100], 0)"),
    ("nisa.memset(tile(128, 4)[32:96], 0)", "NKI305", "nisa.memset(tile(128, 4)[64:128], 0)"),
    ("nisa.memset(bank(1, 1), 0, nisa.engine.gpsimd)", "NKI301", "tile(1, 1)[...] = 2.0"),
    ("nisa.tensor_copy(tile(8, 4), tile(4, 8))", "NKI303", "tile(8, 4)[...] = tile(8, 2, 2)"),
    (
        "nisa.nc_matmul(bank(8, 4), tile(16, 8), tile(8, 4))",
        "NKI303",
        "nisa.nc_matmul(bank(8, 4), tile(16, 8), tile(16, 4))",
    ),
    (
        f"nisa.nc_matmul(bank(8, 4), tile(16, 8), tile(16, 4, {BF16}))",
        "NKI302",
        f"nisa.nc_matmul(bank(8, 4), tile(16, 8, {BF16}), tile(16, 4, dtype=nl.float16))",
    ),
    (
        "nisa.nc_matmul(bank(8, 513), tile(16, 8), tile(16, 513))",
        "NKI304",
        "nisa.nc_matmul(bank(8, 512), tile(16, 8), tile(16, 512))",
    ),
    (
        "nisa.nc_matmul(bank(8, 4), tile(16, 8), tile(16, 4), accumulate=True)",
        "NKI402",
        "nisa.nc_matmul(bank(8, 4), tile(16, 8), tile(16, 4), accumulate=False)",
    ),
    (
        "nisa.nc_transpose(tile(64, 8), tile(8, 64))",
        "NKI301",
        "nisa.nc_transpose(tile(32, 8), tile(8, 32))",
    ),
    (
        "t = tile(8, 4); nisa.tensor_tensor(t, t, t, nl.divide)",
        "NKI307",
        "t = tile(8, 4); nisa.tensor_tensor(t, t, t, nl.power)",
    ),
    (
        "t = tile(8, 4); nisa.tensor_tensor(t, t, t, nl.bitwise_or)",
        "NKI302",
        "t = tile(8, 4, dtype=nl.int8); nisa.tensor_tensor(t, t, t, nl.bitwise_or)",
    ),
    (
        "t = tile(8, 4); nisa.tensor_scalar(t, t, nl.add, t)",
        "NKI303",
        "t = tile(8, 4); nisa.tensor_scalar(t, t, nl.add, t[:, 0])",
    ),
    (
        "nisa.tensor_reduce(tile(8, 3), nl.add, tile(8, 2, 3), axis=1)",
        "NKI307",
        "nisa.tensor_reduce(tile(8, 2), nl.add, tile(8, 2, 3), axis=[2])",
    ),
    (
        "t = tile(8, 4); nisa.activation_reduce(t, nl.exp, t, nl.add, tile(8, 2))",
        "NKI303",
        "t = tile(8, 4); nisa.activation_reduce(t, nl.exp, t, nl.add, tile(8, 1))",
    ),
    (
        "t = tile(8, 4); nisa.activation_reduce(t, nl.exp, t, nl.add)",
        "NKI104",
        "t = tile(8, 4); nisa.activation_reduce(t, nl.exp, t, nl.add, tile(8, 1), scale=2)",
    ),
    (
        "t = tile(8, 4); nisa.activation(t, nl.add, t)",
        "NKI307",
        "t = tile(8, 4); nisa.activation(t, nl.exp, t, bias=t[:, 0:1], scale=2)",
    ),
    ("nl.exp(x)", "NKI301", "nl.subtract(nl.load(x), nl.max(nl.load(x), 1))"),
    ("nl.broadcast_to(tile(2, 4), (8, 4))", "NKI303", "nl.broadcast_to(tile(1, 4), (8, 4))"),
    ("nl.ndarray((128, 64.0), nl.int8)", "NKI202", "nl.ndarray([128, 64], nl.int8)"),
    ("nl.ndarray((128, 4097), nl.float32, nl.psum)", "NKI205", "bank(128, 4096)"),
    ("nl.ndarray((128, 4))", "NKI104", "nl.ndarray(shape=(128, 4), dtype=x.dtype)"),
    ("nl.exp(nl.ndarray((8, 8), x.dtype))", "NKI401", "nl.exp(nl.ones((8, 8), x.dtype))"),
    ("nisa.core_barrier(x, (0, 1))", "NKI306", "assert nl.num_programs() == 1"),
    ("nisa.softmax", "NKI101", "assert not hasattr(nisa, 'softmax')"),
]


@pytest.mark.parametrize(("broken", "code", "valid"), RULES)
def test_a_rule_refuses_its_fault_and_accepts_the_nearest_valid_call(broken, code, valid):
    assert codes_of(trace_body(broken)) == [code]
    assert codes_of(trace_body(valid)) == []


def test_limits_follow_the_target():
    wide = f"nisa.nc_matmul(bank(8, 2048, {BF16}), tile(16, 8), tile(16, 2048))"
    assert codes_of(trace_body(wide, target="trn3")) == []
    assert codes_of(trace_body(wide, target="trn2")) == ["NKI302"]


def test_an_old_call_hears_of_its_unknown_argument_and_its_missing_dst_at_once():
    [found] = trace_body("nisa.activation(op=nl.exp, data=tile(8, 8), dtype=nl.int8)").diagnostics
    assert found.message == "`activation` has no parameter `dtype`, and is missing `dst`"
