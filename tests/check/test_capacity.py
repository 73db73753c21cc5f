import random

import pytest
from tracing import codes_of, trace_body


def found(body, **assumed):
    return [each for each in trace_body(body, **assumed).diagnostics if each.code >= "NKI500"]


def codes(body, **assumed):
    result = trace_body(body, **assumed)
    assert all(code >= "NKI500" for code in codes_of(result)), result.diagnostics
    return codes_of(result)


def held_together(count, shape):
    return f"""
        tiles = [tile({shape}) for _ in range({count})]
        for each in tiles:
            nisa.tensor_copy(dst=tile(1, 1), src=each[:1, :1])
    """


@pytest.mark.parametrize(("target", "fitting"), [("trn1", 10), ("trn2", 12), ("trn3", 14)])
def test_sbuf_spills_past_what_the_target_leaves_to_kernels(target, fitting):
    assert codes(held_together(fitting, "128, 4096"), target=target) == []
    assert codes(held_together(fitting + 1, "128, 4096"), target=target) == ["NKI502"]


def test_psum_is_counted_in_whole_banks():
    assert codes(held_together(8, "128, 4, buffer=nl.psum")) == []
    [spill] = found(held_together(9, "128, 4, buffer=nl.psum"))
    assert spill.severity == "warning"
    assert "9 PSUM banks" in spill.message
    assert spill.notes[0].message.startswith("9 tiles such as float32[128, 4]")


def test_short_tiles_stack():
    assert codes(held_together(40, "32, 4096")) == []
    assert codes(held_together(40, "64, 4096")) == ["NKI502"]


def test_dead_tiles_take_no_room():
    assert codes("for _ in range(100): tile(128, 16384)") == []


def test_a_tile_that_a_device_loop_reads_lives_through_the_loop():
    body = """
        a = tile(128, 30000)
        def trip(_):
            nisa.tensor_copy(dst=tile(1, 1), src=a[:1, :1])
            tile(128, 30000)
    """
    assert codes(body + "    trip(0)") == []
    assert codes(body + "    nl.fori_loop(0, 4, trip)") == ["NKI502"]


def test_only_what_one_instruction_touches_can_be_an_error():
    body = "a, b = tile(128, 30000), tile(128, 30000)\nnisa.tensor_copy(dst={}, src={})"
    assert codes(body.format("a", "b")) == ["NKI501"]
    assert codes(body.format("a[:, :8]", "b[:, :8]")) == ["NKI502"]
    assert codes(body.format("a", "a")) == ["NKI502"]


@pytest.mark.parametrize(
    ("memory", "good", "bad"),
    [("sbuf", 227328, 227332), ("sbuf", 0, -4), ("psum", 14336, 16384), ("psum", 2048, 512)],
)
def test_an_address_must_be_a_place_in_the_memory(memory, good, bad):
    body = "nisa.memset(nl.ndarray((128, 512), nl.float32, nl.{}, address=(0, {})), 0)"
    assert codes(body.format(memory, good), target="trn2") == []
    assert codes(body.format(memory, bad), target="trn2") == ["NKI503"]


def test_a_clobber_that_hurts_the_next_trip_of_a_device_loop_is_found():
    body = """
        a = nl.ndarray((128, 8), nl.float32, address=(0, 0))
        b = nl.ndarray((128, 8), nl.float32, address=(0, 0))
        nisa.memset(a, 0)
        def trip(_):
            nisa.dma_copy(dst=x[:, :8], src=a)
            nisa.memset(b, 1)
        nl.fori_loop(0, {}, trip)
    """
    assert codes(body.format(1)) == []
    assert codes(body.format(2)) == ["NKI504"]


@pytest.mark.parametrize("seed", range(150))
def test_clobbers_agree_with_a_model_of_every_cell(seed):
    choose = random.Random(seed)
    places = [(choose.choice([0, 32, 64]), choose.randrange(124, 132)) for _ in range(3)]
    lines = [
        f"t{n} = nl.ndarray((64, 4), nl.float32, address=({row}, {4 * column}))"
        for n, (row, column) in enumerate(places)
    ]
    owner, wrote, expected = {}, set(), False
    for _ in range(14):
        n, top = choose.randrange(3), choose.choice([0, 32])
        bottom = choose.choice([top + 32, 64])
        left, right = sorted(choose.sample(range(5), 2))
        row, column = places[n]
        cells = [(row + r, column + c) for r in range(top, bottom, 32) for c in range(left, right)]
        view, stored = (
            f"t{n}[{top}:{bottom}, {left}:{right}]",
            f"x[:{bottom - top}, {left}:{right}]",
        )
        if choose.random() < 0.6:
            lines.append(f"nisa.dma_copy(dst={view}, src={stored})")
            owner.update(dict.fromkeys(cells, n))
            wrote.update((n, cell) for cell in cells)
        elif all((n, cell) in wrote for cell in cells):
            lines.append(f"nisa.dma_copy(dst={stored}, src={view})")
            expected |= any(owner[cell] != n for cell in cells)
    assert bool(found("\n".join(lines))) == expected
