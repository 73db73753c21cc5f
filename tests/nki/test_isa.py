import re

import pytest
from tracing import codes_of, trace_body

from neuron_kit.nki import api
from neuron_kit.nki.instruction import INSTRUCTIONS

SETUP = """
t, col, eight = tile(32, 16), tile(32, 1), tile(32, 8)
def of(dtype, *shape): return tile(*(shape or (32, 16)), dtype=getattr(nl, dtype))
def psum(): return tile(32, 16, buffer=nl.psum)
half, mx, scale = of('bfloat16'), of('float8_e4m3fn_x4'), of('uint8', 4, 16)
"""
#: Each line is a code and a call. In `<broken|valid>`, the first choice earns the code.
RULES = """
303 iota(t, [[1, 4], [0, <5|4>]])
307 iota(t, <[1, 16]|[[1, 16]]>)
301 iota(<psum()|t>, [[1, 16]])
307 affine_select(t, [[1, 16]], 1, t, 0.0, nl.<add|less>)
303 affine_select(t, [[1, 16]], 1, <eight|t>, 0.0)
302 tensor_copy_predicated(t, 1.0, of('<int8|uint8>'))
302 tensor_copy_predicated(t, <half|psum()>, of('uint8'))
302 select_reduce(t, of('<int32|int16>'), t, col)
302 select_reduce(t, of('int8'), of('<int32|int16>'), 0.0)
303 select_reduce(t, of('int8'), t, <t|col>)
307 range_select(t, t, nl.<not_equal|equal>, nl.less, col, col)
302 range_select(t, t, nl.less, nl.less, col, of('<int32|float32>', 32, 1))
307 range_select(t, t, nl.less, nl.less, col, col, on_false_value=<0.0|-3.4028235e38>)
301 scalar_tensor_tensor(t, psum(), nl.add, col, nl.add, <psum()|t>)
307 scalar_tensor_tensor(t, t, nl.add, 1, nl.<bitwise_or|multiply>, t)
303 scalar_tensor_tensor(t, t, nl.add, 1, nl.add, t, reduce_op=nl.add, reduce_res=<t|col>)
302 local_gather(t, t, of('<uint32|uint16>', 32, 1))
307 local_gather(t, t, of('uint16', 32, 1), <3|1>)
307 local_gather(t, t, of('uint16', 32, 1), 1, <17|16>)
302 nc_n_gather(t, eight, of('<int32|uint32>'))
303 nc_n_gather(<eight|t>, eight, of('uint32'))
307 nc_stream_shuffle(t, t[0:1], [0] * <31|32>)
307 nc_stream_shuffle(t, t, [<32|255>] * 32)
302 nc_stream_shuffle(t, <half|t>, [0] * 32)
303 max8(eight, t[:, :<7|8>])
304 max8(eight, tile(32, <16385|16384>))
302 nc_find_index8(of('<int32|uint32>', 32, 8), t, eight)
303 nc_match_replace8(t, t, <t|eight>, 0.0)
303 nonzero_with_count(of('int32', 32, <16|17>), t)
302 nonzero_with_count(of('int32', 32, 17), <half|t>)
303 sequence_bounds(tile(1, <1|2>, 16), t[0:1])
302 topk(half, of('uint32'), <t|half>, 256)
307 topk(half, of('uint32'), half, <257|256>, sorted=True)
302 rng(of('<float32|int32>'))
307 rand2(t, 1.0, <1.0|2.0>)
302 dropout(<half|t>, t, col)
303 set_rng_seed(of('uint32', <2|1>, 1))
303 rand_set_state(of('uint32', 32, <24|6>))
303 rand_get_state(of('uint32', 32, <6|24>), nisa.engine.vector)
302 quantize_mx(mx, of('<float32|float16>', 32, 64), scale)
303 quantize_mx(mx, of('float16', 32, <16|64>), scale)
303 quantize_mx(mx, of('float16', 32, 64), of('uint8', 32, 16)[4:<7|8>])
302 nc_matmul_mx(bank(16, 16), <half|mx>, mx, scale, scale)
303 nc_matmul_mx(bank(16, 16), mx, mx, scale, scale[:, :<8|16>])
307 nc_matmul_mx(bank(16, 16), mx, mx, scale, scale, (0, 0), (32, <64|128>))
303 tensor_partition_reduce(tile(<32|1>, 16), nl.add, t)
307 tensor_partition_reduce(tile(1, 16), nl.<minimum|maximum>, t)
303 tensor_scalar_reduce(t, t, nl.add, 1, nl.add, <t|col>)
104 tensor_scalar_reduce(t, t, nl.<add|abs>, None, nl.add, col)
302 tensor_scalar_cumulative(t, of('<int32|int16>'), nl.add, nl.add, 0.0)
104 tensor_scalar_cumulative(t, t, nl.add, nl.add, 0, <None|col>, nisa.reduce_cmd.load_reduce)
304 bn_stats(tile(32, 6), tile(32, <513|512>))
303 bn_aggr(tile(32, 2), t[:, :<8|12>])
307 activate2(t, nl.exp, t, 1.0, col, nl.<add|multiply>, nl.add)
307 activate2(t, nl.exp, t, 1.0, 0.0, nl.<bypass|subtract>, nl.bypass, reverse0=True)
307 activation(t, nl.exp, t, engine=nisa.engine.<unknown|scalar>)
303 dma_transpose(tile(<32, 16|16, 32>), t)
303 dma_transpose(tile(16, <1, 32|32>), t)
302 scalar_store(of('<float32|int32>', 1, 1), value=nisa.scalar_load(of('int32', 1, 1)))
302 dma_transpose(tile(16, 32), <half|t>)
307 dma_transpose(tile(16, 32), t, axes=<(0, 1)|[1, 0]>)
303 dma_transpose(of('bfloat16', 16, <8|16>), half[:<8|16>], dge_mode=nisa.dge_mode.hwdge)
303 dma_compute(t, [t, <eight|half>], nl.add)
307 dma_compute(t, [t, t], nl.add, [1.0, <2.0|1.0>])
104 dma_compute(t, [t] * <17|16>, nl.add)
307 sendrecv_compute(t, tile(32, 16), 0, 0, nl.<multiply|add>)
302 scalar_store(of('int32', 1, 1), nisa.scalar_load(of('<uint32|int32>', 1, 1)) * 2 + 1)
""".strip().splitlines()


def choose(call, side):
    return re.sub(r"<([^<>|]*)\|([^<>|]*)>", rf"\{side}", call)


def verdict(call, target="trn3", nki="0.7"):
    lnc = 2 if "sendrecv" in call else 1
    return codes_of(trace_body(f"{SETUP}nisa.{call}", target=target, nki=nki, lnc=lnc))


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_refuses_its_fault_and_accepts_the_nearest_valid_call(rule):
    code, call = rule.split(" ", 1)
    assert verdict(choose(call, 1)) == [f"NKI{code}"]
    assert verdict(choose(call, 2)) == []


@pytest.mark.parametrize(
    ("call", "without", "first"),
    [
        ("range_select(t, t, nl.less, nl.less, col, col)", "trn1", "trn2"),
        ("nonzero_with_count(of('int32', 32, 17), t)", "trn1", "trn2"),
        ("rng(of('int32'), nisa.engine.gpsimd)", "trn1", "trn2"),
        ("rand2(t, 0.0, 1.0)", "trn2", "trn3"),
        ("activation(t, nl.exp, t, engine=nisa.engine.gpsimd)", "trn2", "trn3"),
    ],
)
def test_an_instruction_needs_its_generation(call, without, first):
    assert "NKI306" in verdict(call, without)
    assert "NKI306" not in verdict(call, first)


def test_every_instruction_is_analysed_and_documented():
    assert not any(isinstance(each, api.Uncovered) for each in api.namespaces()["nki.isa"].values())
    assert all(definition.__doc__ for definition in INSTRUCTIONS.values())


@pytest.mark.parametrize(("nki", "codes"), [("0.3", []), ("0.6", ["NKI307"])])
def test_dma_transpose_takes_static_descriptors_as_the_library_does(nki, codes):
    body = "nisa.dma_transpose(tile(64, 128), x, dge_mode=nisa.dge_mode.none)"
    assert codes_of(trace_body(body, "x=float32[128,64]", nki=nki)) == codes


@pytest.mark.parametrize(
    ("call", "nki", "codes"),
    [
        ("scalar_tensor_tensor(t, t, nl.add, 1.0, nl.add, t, dtype=nl.float32)", "0.3", []),
        ("scalar_tensor_tensor(t, t, nl.add, 1.0, nl.add, t, dtype=nl.float32)", "0.6", ["NKI104"]),
        ("nc_matmul(tile(32, 32, buffer=nl.psum), t, t, perf_mode='none')", "0.3", []),
        ("nc_matmul(tile(32, 32, buffer=nl.psum), t, t, perf_mode='fast')", "0.3", ["NKI104"]),
    ],
)
def test_the_library_s_undocumented_arguments_are_accepted(call, nki, codes):
    assert codes_of(trace_body(f"t = tile(32, 32)\nnisa.{call}", nki=nki)) == codes
