import random

from neuron_kit.check.rules.coverage import Footprint, merged


def cells(areas):
    return {
        (row, column)
        for area in areas
        for row in range(8)
        for column in range(4)
        if area.rows << area.first_row >> row & area.columns >> column & 1
    }


def test_merging_keeps_the_bytes():
    draw = random.Random(0).randrange
    for _ in range(300):
        areas = [Footprint(draw(1, 4), draw(4), draw(1, 16)) for _ in range(draw(6))]
        assert cells(merged(areas)) == cells(areas)


def test_a_grid_of_tiles_merges_into_one_part():
    tiles = [Footprint(0b11, row, 0b11 << column) for row in (0, 2) for column in (0, 2)]
    assert merged(tiles) == [Footprint(0b1111, 0, 0b1111)]
