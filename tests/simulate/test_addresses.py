"""Data through random views against index arithmetic, and `check` against `run`."""

import random
from itertools import product
from math import prod

import numpy as np
import pytest
from formulas import computed, integers, normal, same, simulate_text
from tracing import trace

from neuron_kit.simulate import SimulationError


def random_step(dice, at, first):
    """A view operation as text, and the flat positions that it leaves of those in `at`."""
    dim = dice.randrange(first, at.ndim)
    size, before = at.shape[dim], (slice(None),) * dim
    start = dice.randrange(size)
    stop, step = dice.randint(start + 1, size), dice.randint(1, 3)
    factor = dice.choice([n for n in range(1, size + 1) if size % n == 0])
    order = (*range(first), *dice.sample(range(first, at.ndim), at.ndim - first))
    split = (*at.shape[:dim], factor, size // factor, *at.shape[dim + 1 :])
    names = tuple("abcdefghij"[: at.ndim])
    piece = at[(*before, slice(start, stop, step))]
    choices = [
        (f"[{':, ' * dim}{start}:{stop}:{step}]", piece),
        (f".slice({dim}, {start}, {stop}, {step})", piece),
        (f".permute({order})", at.transpose(order)),
        (f".rearrange({names}, {tuple(names[d] for d in order)})", at.transpose(order)),
        (f".reshape_dim({dim}, ({factor}, -1))", at.reshape(split)),
        (f".reshape_dim({dim}, ({factor}, -1)).flatten_dims({dim}, {dim + 1})", at),
        (f".expand_dim({dim}).squeeze_dim({dim})", at),
        (f".expand_dim({dim}).broadcast({dim}, 2)", np.expand_dims(at, dim).repeat(2, dim)),
    ]
    if at.ndim > 2:
        choices.append((f".select({dim}, {start})", at[(*before, start)]))
        choices.append((f"[{':, ' * dim}{start - size}]", at[(*before, start)]))
    return dice.choice(choices)


def random_pattern(dice, shape):
    row = prod(shape[1:])
    pairs = [[dice.randint(-2, 3), dice.randint(1, 3)] for _ in range(dice.randint(1, 3))]
    low = sum(min(0, stride * (count - 1)) for stride, count in pairs)
    high = sum(max(0, stride * (count - 1)) for stride, count in pairs)
    offset, pairs = dice.randint(-low, row - 1 - high), [[row, shape[0]], *pairs]
    at = [
        offset + sum(i * stride for i, (stride, _) in zip(index, pairs, strict=True))
        for index in product(*(range(count) for _, count in pairs))
    ]
    return f".ap({pairs}, offset={offset})", np.reshape(at, [count for _, count in pairs])


def random_view(dice, shape, first):
    text, at = dice.choice(
        [
            ("", np.arange(prod(shape)).reshape(shape)),
            (f".reshape(({shape[0]}, -1))", np.arange(prod(shape)).reshape(shape[0], -1)),
            random_pattern(dice, shape),
        ]
    )
    for _ in range(dice.randint(0, 3)):
        step, at = random_step(dice, at, first)
        text += step
    return text, at


@pytest.mark.parametrize(
    "memory",
    ["nl.shared_hbm", "nl.sbuf", "nl.sbuf, address=(32, 64)"],
    ids=["hbm", "sbuf", "placed"],
)
def test_reading_and_writing_any_view_touches_the_elements_that_arithmetic_names(memory):
    written = 0
    for seed in range(150):
        dice = random.Random(seed)
        shape = (dice.choice([1, 3, 8]), dice.choice([4, 6]), dice.choice([6, 8]))
        dtype = dice.choice(["int32", "int16", "float32"])
        view, at = random_view(dice, shape, first=int("sbuf" in memory))
        x = np.arange(prod(shape), dtype=dtype).reshape(shape)
        new = -1 - np.arange(at.size, dtype=dtype).reshape(at.shape)
        distinct = len(np.unique(at)) == at.size
        source = f"""
        def kernel(x, new):
            t = nl.ndarray(x.shape, x.dtype, {memory})
            read, after = [nl.empty_like(each, buffer=nl.shared_hbm) for each in (new, x)]
            nisa.dma_copy(t, x)
            nisa.dma_copy(read, t{view})
            if {distinct}: nisa.dma_copy(t{view}, new)
            nisa.dma_copy(after, t)
            return read, after
        """
        read, after = simulate_text(source, x, new)
        same(read, at, view)
        if distinct:
            x.flat[at] = new
            written += 1
        same(after, x, view)
    assert written > 50


def test_a_view_as_another_dtype_has_the_same_bytes():
    x = integers(0, 2**31, 4, 8)
    for dtype in ("uint8", "int16", "uint32"):
        same(computed(f"y = nl.copy(x[:, 2:6].view(nl.{dtype}))", x=x), x[:, 2:6].view(dtype))


def test_dynamic_offsets_add_to_the_pattern():
    x = np.arange(32 * 12, dtype="int32").reshape(32, 12)
    for seed in range(30):
        at, shift = integers(0, 8, 32, 2, seed=seed, dtype="uint16"), seed % 4
        body = f"""
        rows = nl.copy(at[:, 0:1], nl.uint32)
        a = nl.load(x_hbm.ap([[12, 32], [2, 3]], {shift}, vector_offset=rows, indirect_dim=0))
        b = nl.copy(x.ap([[12, 32], [1, 2]], {shift}, scalar_offset=rows[0:1], indirect_dim=1))
        c = nl.load(x_hbm.vector_select(0, rows))
        d = nl.copy(x.indirect(at, 20))
        e = nl.load(x_hbm[nl.ds(rows[0:1], 3)])
        """
        a, b, c, d, e = computed(body, "a b c d e", x=x, at=at)
        row, one = 12 * np.arange(32)[:, None], int(at[0, 0])
        same(a, 12 * at[:, :1] + shift + 2 * np.arange(3))
        same(b, row + shift + one + np.arange(2))
        same(c, 12 * at[:, :1] + np.arange(12))
        same(d, row + [[at[p // 16 * 16 + i % 16, i // 16] for i in range(20)] for p in range(32)])
        same(e, x[one : one + 3])


CALLS = [
    "tensor_copy({0}, {1})",
    "dma_copy({0}, {1})",
    "tensor_tensor({0}, {1}, {2}, nl.{op})",
    "tensor_scalar({0}, {1}, nl.{op}, 2)",
    "scalar_tensor_tensor({0}, {1}, nl.{op}, 1.5, nl.add, {2})",
    "activation({0}, nl.exp, {1}, bias={2}[:, 0:1])",
    "tensor_reduce({0}[:, 0:1], nl.{op}, {1}, 1)",
    "tensor_partition_reduce({0}[0:1], nl.{op}, {1})",
    "tensor_tensor_scan({0}, {1}, {2}, 0, nl.{op}, nl.add)",
    "tensor_scalar_reduce({0}, {1}, nl.add, 1, nl.{op}, {2}[:, 0:1])",
    "tensor_copy_predicated({0}, {1}, {2})",
    "affine_select({0}, [[1, 32]], -1, {1}, 0)",
    "nc_matmul({0}, {1}, {2}, accumulate=False)",
    "nc_transpose({0}, {1})",
    "dma_transpose({0}, {1})",
    "max8({0}[:, 0:8], {1})",
    "bn_stats({0}[:, 0:6], {1})",
    "dropout({0}, {1}, 0.5)",
    "iota({0}, [[1, 32]])",
]


def random_kernel(dice):
    def mostly(usual, *others):
        return usual if dice.random() < 0.8 else dice.choice(others)

    lines, dtype = [], mostly("float32", "bfloat16", "int32", "uint8")
    for name in "abc":
        kind = mostly(dtype, "float16", "int32", "uint8", "float8_e5m2")
        make = mostly("ones", "ones", "ndarray")
        lines.append(f"{name} = nl.{make}((64, 64), nl.{kind}, nl.{mostly('sbuf', 'psum')})")
    views = [
        n + mostly("[:32, :32]", "[32:, ::2]", "[8:40, :32]", "[:32, 40:72]", "") for n in "abc"
    ]
    op = mostly("add", "maximum", "less", "bitwise_xor", "divide", "abs_max", "logical_or")
    lines.append("nisa." + dice.choice(CALLS).format(*views, op=op))
    lines += ["y = nl.empty_like(x, buffer=nl.shared_hbm)", "nl.store(y, nl.copy(a[:32, :32]))"]
    return "def kernel(x):\n    " + "\n    ".join([*lines, "return y"])


def test_check_and_run_agree_on_which_kernels_are_valid_and_why():
    def errors(diagnostics):
        return sorted(
            (found.code, found.line) for found in diagnostics if found.severity == "error"
        )

    valid = 0
    for seed in range(600):
        dice = random.Random(seed)
        source, chip = random_kernel(dice), dice.choice(["trn1", "trn2", "trn3"])
        checked = errors(trace(source, "x=float32[32,32]", target=chip, lnc=1).diagnostics)
        try:
            simulate_text(source, normal(32, 32), target=chip)
        except SimulationError as error:
            assert errors(error.diagnostics) == checked != [], source
        else:
            assert checked == [], source
            valid += 1
    assert 100 < valid < 500
