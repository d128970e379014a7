import random

import pytest
import tensor_layouts as reference

from tilefuzz.compiler.lowering.partitions import partition, raked_product, right_inverse
from tilefuzz.ir.layouts import Layout, Tiling, leaves, mode_sizes, ordered, size


def theirs(layout):
    return reference.Layout(layout.shape, layout.stride)


def table(layout):
    layout = theirs(layout) if isinstance(layout, Layout) else layout
    return [layout(k) for k in range(reference.size(layout))]


def numbering(draw, rank):
    shape = tuple(draw.choice((1, 2, 3, 4, (2, 2), (3, 2), (1, 2))) for _ in range(rank))
    return ordered(shape, draw.sample(range(9), len(leaves(shape))))


def tilings(seed):
    draw = random.Random(seed)
    for _ in range(12):
        threads, values = numbering(draw, 2), numbering(draw, 2)
        modes = zip(leaves(values.shape), leaves(values.stride), strict=True)
        fastest = max(extent for extent, stride in modes if stride == 1)
        yield draw, Tiling(draw.choice([n for n in (1, 2, 3, 4) if fastest % n == 0]), threads, values)


@pytest.mark.parametrize("seed", range(3))
def test_products_and_inverses_agree_with_an_independent_library(seed):
    for _, tiling in tilings(seed):
        product = raked_product(tiling.threads, tiling.values)
        assert table(product) == table(reference.raked_product(theirs(tiling.threads), theirs(tiling.values)))
        assert table(right_inverse(product)) == table(reference.right_inverse(theirs(product)))


@pytest.mark.parametrize("seed", range(3))
def test_partitions_agree_with_an_independent_library(seed):
    for draw, tiling in tilings(seed):
        product = reference.raked_product(theirs(tiling.threads), theirs(tiling.values))
        tile = tuple(mode_sizes(product.shape))
        view = Layout(tuple(extent * draw.choice((1, 2)) + draw.choice((0, 1)) for extent in tile), (100, 1))
        threads, values = size(tiling.threads.shape), size(tiling.values.shape)
        places = table(
            reference.compose(reference.right_inverse(product), reference.Layout((threads, values)))
        )
        divided = reference.zipped_divide(theirs(view), tile)
        within, tiles = (table(reference.mode(divided, mode)) for mode in (0, 1))
        starts, share = partition(tiling, view)
        assert share.shape[0][0] == tiling.atom
        offsets = table(share)
        for thread, start in enumerate(table(starts)):
            expected = [first + within[place] for first in tiles for place in places[thread::threads]]
            assert [start + offset for offset in offsets] == expected, (tiling, view)
