"""Rules that a real SDK's verdicts taught, each with the nearest kernel that it accepts."""

import pytest

FACTORY = """
def make(width):
    def kernel(x):
        out = nl.ndarray((128, {width}), dtype=x.dtype, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out, src=x)
        return out
    return kernel

# inputs: x=float32[128,512]
made = nki.jit(make(512))
"""


def test_the_parser_on_0_7_has_the_new_names_and_the_old_python(write_kernel, check, tmp_path):
    (tmp_path / "neuron-kit.yaml").write_text("version: 1\nnki: 0.7-parser\n")
    outcome = check(write_kernel("new = nisa.sendrecv_compute\nsizes = [i for i in range(2)]"))
    assert outcome.codes == ["NKI105"]
    assert outcome.kernels[0]["assumed"]["nki"] == "0.7-parser"


def test_only_the_tracer_refuses_dynamic_range(write_kernel, check):
    path = write_kernel("for i in nl.dynamic_range(2):\n    pass")
    assert check(path, "--nki", "0.7-parser").severities == ["warning"]
    assert check(path, "--nki", "0.7").statuses == ["failed"]


def test_the_parser_refuses_keyword_only_parameters_of_helpers(write_kernel, check):
    path = write_kernel("half(4, by=2)", top="def half(n, *, by):\n    return n // by")
    assert check(path, "--nki", "0.6").lines == ["def half(n, *, by):"]
    assert check(path, "--nki", "0.7").codes == []


@pytest.mark.parametrize(
    ("width", "nki", "codes"),
    [("width", "0.6", ["NKI105"]), ("width", "0.7", []), (512, "0.6", [])],
)
def test_the_parser_refuses_a_factorys_variables(write_kernel, check, width, nki, codes):
    outcome = check(write_kernel(bottom=FACTORY.format(width=width)), "--nki", nki)
    assert (len(outcome.kernels), outcome.codes) == (2, codes)


def test_a_loop_body_may_read_its_kernels_variables(write_kernel, check):
    path = write_kernel("def body(i):\n    nl.load(x)\nnl.fori_loop(0, 2, body)")
    assert check(path, "--nki", "0.6").statuses == ["passed"]


def test_an_ocp_fp8_argument_needs_trn3(write_kernel, check):
    path = write_kernel(inputs="x=float8_e4m3fn[128,512]")
    assert check(path, "--target", "trn2").codes == ["NKI306"]
    assert check(path, "--target", "trn3").codes == []


@pytest.mark.parametrize(
    ("dtype", "target", "codes"),
    [("bfloat16", "trn2", ["NKI302"]), ("float32", "trn2", []), ("bfloat16", "trn3", [])],
)
def test_nl_matmul_keeps_its_operands_dtype(write_kernel, check, dtype, target, codes):
    path = write_kernel("t = nl.load(x)\nnl.matmul(t, t, True)", inputs=f"x={dtype}[128,128]")
    assert check(path, "--target", target).codes == codes
