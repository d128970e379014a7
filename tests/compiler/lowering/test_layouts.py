import random

import pytest
import tensor_layouts

from tilefuzz.compiler.lowering.layouts import coalesced, offset_of
from tilefuzz.ir.expressions import Const
from tilefuzz.ir.layouts import Layout, leaves, size
from tilefuzz.transforms.folding import fold


def random_layout(draw, depth):
    if depth == 0 or draw.random() < 0.3:
        return Layout(draw.choice((1, 2, 2, 3)), draw.choice((0, 1, 2, 3, 4, 6, 12, -2)))
    parts = [random_layout(draw, depth - 1) for _ in range(draw.randint(1, 2))]
    return Layout(tuple(part.shape for part in parts), tuple(part.stride for part in parts))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_algebra_agrees_with_an_independent_library(depth):
    draw = random.Random(depth)
    for _ in range(40):
        layout = random_layout(draw, depth)
        reference = tensor_layouts.Layout(layout.shape, layout.stride)
        for k in range(size(layout.shape)):
            assert fold(offset_of(layout, Const(k))) == Const(reference(k)), layout
        ours, theirs = coalesced(layout), tensor_layouts.coalesce(reference)
        assert (leaves(ours.shape), leaves(ours.stride)) == (leaves(theirs.shape), leaves(theirs.stride))
