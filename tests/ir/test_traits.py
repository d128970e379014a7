"""What mypy cannot see of a new node: whether the parser reads it, and whether its traits are true."""

from dataclasses import dataclass
from typing import get_args, get_type_hints

import pytest

from tilefuzz.ir.expressions import Buffer, Expr
from tilefuzz.ir.fields import Node, child_fields
from tilefuzz.ir.layouts import Layout
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.statements import Alias, Body, Part, Stmt, View
from tilefuzz.ir.traits import accesses, body_fields, declarations, lasting_declarations
from tilefuzz.ir.walk import buffers_read, buffers_written, children, statements, walk

EVERY_NODE = parse("""
level = "lowered"
def kernel(A: i32[4], B: i32[4], C: i32[4], D: i32[4], E: i32[4], F: i32[4], G: i32[4], P: bool[4]):
    T = alloc(i32[4])
    V = alias(T, f32[4], 0)
    for t in threads(4):
        with block("b", where=t < 3):
            k = reduce(4, t)
            with init():
                x = extract(pack(-k, k + 1), 0)
            if P[k]:
                barrier()
            else:
                V[ramp(0, 1, 4)] = select(k > 0, f32(k), bitcast(f32, A[k]))
        copy(view(B, 0, ((1, 4),), ((1, 1),)), view(C, 0, ((1, 4),), ((1, 1),)), pred=view(P, 0, (4,), (1,)))
        tiled_copy(
            view(D, 0, (4,), (1,)), view(E, 0, (4,), (1,)), t,
            atom=1, threads=layout((4,), (1,)), values=layout((1,), (1,)),
        )
    transfer(strided(F, 0, (1,)), strided(G, 0, (1,)), (4,), masks=((1, 3),))
""")
EVERY_TILE_NODE = parse("""
def step(B: f32[4]):
    for t in threads(32):
        while abs(B[0]) > 0:
            if t == 0:
                continue
            s = shuffle(t, 0)
            break
def kernel(A: f32[4, 4], B: f32[4], C: f32[4, 4]):
    step(B)
    x = stack((flip(A[0, :]), sort(load(B[1:5]))), 0)
    y = take_along_axis(split(x, 2)[0], arange(4)[None, :], 1)
    store(C[:, :], dot(transpose(y), cumsum(y, 1)))
    old = atomic_add(B[:], sum(broadcast_to(reshape(y, (4,)), (2, 4)), 0))
""")
NODES = list(walk((EVERY_NODE.kernel, EVERY_TILE_NODE.kernel)))
STATEMENTS = list(statements(EVERY_NODE.kernel.body))


def names(symbols):
    return "".join(sorted(symbol.name for symbol in symbols))


def own_buffers(node):
    for child in children(node):
        if isinstance(child, Buffer):
            yield child
        elif isinstance(child, Part):
            yield from own_buffers(child)


def test_every_kind_of_node_parses_and_prints():
    assert {type(node) for node in NODES} == set(get_args(Node))
    assert parse(print_case(EVERY_TILE_NODE)) == EVERY_TILE_NODE
    assert parse(print_case(EVERY_NODE)) == EVERY_NODE


def test_every_field_that_holds_statements_is_declared_a_body():
    for stmt in STATEMENTS:
        annotations = get_type_hints(type(stmt))
        assert set(body_fields(stmt)) == {name for name in annotations if annotations[name] == Body}
    assert len(STATEMENTS) == sum(isinstance(node, Stmt) for node in walk(EVERY_NODE.kernel))


def test_every_buffer_that_a_node_holds_is_read_written_or_declared():
    for node in NODES:
        if isinstance(node, Stmt | Expr):
            declared = declarations(node) if isinstance(node, Stmt) else ()
            bases = [node.base] if isinstance(node, Alias) else []
            assert set(own_buffers(node)) <= {*accesses(node), *declared, *bases}


def test_reads_and_writes_are_summed_over_all_bodies():
    assert names(buffers_read(EVERY_NODE.kernel)) == "ABDFP"
    assert names(buffers_written(EVERY_NODE.kernel)) == "CEGV"
    assert names(buffers_read(EVERY_TILE_NODE.kernel)) == "AB"
    assert names(buffers_written(EVERY_TILE_NODE.kernel)) == "BC"


def test_loop_and_block_variables_do_not_outlast_their_statement():
    assert names(symbol for stmt in STATEMENTS for symbol in declarations(stmt)) == "TVktx"
    assert names(symbol for stmt in STATEMENTS for symbol in lasting_declarations(stmt)) == "TVx"


def test_a_field_is_a_child_by_its_type_and_not_by_its_name():
    @dataclass
    class New:
        extent: Expr
        layout: View | None
        lanes: tuple[Expr, ...]
        value: int
        body: Layout

    assert child_fields(New) == ("extent", "layout", "lanes")


@pytest.mark.parametrize("annotation", [Expr | int, list[Expr], tuple[Body, ...], object])
def test_a_field_that_a_walk_could_not_follow_is_refused(annotation):
    @dataclass
    class New:
        operand: annotation

    with pytest.raises(TypeError, match=r"New\.operand must hold either nodes or plain data"):
        child_fields(New)
