from tilefuzz.ir.expressions import Const
from tilefuzz.ir.parser import parse
from tilefuzz.targets.outside.accesses import accesses, own_accesses


def statement(text):
    (stmt,) = parse(f"def kernel(A: i32[4], B: i32[4]):\n    {text}").kernel.body
    return stmt


def listed(found):
    return [(access.buffer.name, access.writes, access.indices) for access in found]


def test_a_store_writes_its_own_element_and_reads_only_through_the_nodes_inside_it():
    store = statement("B[1] = A[2]")
    assert listed(own_accesses(store)) == [("B", True, (Const(1),))]
    assert listed(accesses(store)) == [("B", True, (Const(1),)), ("A", False, (Const(2),))]


def test_a_copy_reads_and_writes_but_names_no_single_element():
    copy = statement("copy(view(A, 0, ((1, 2),), ((1, 1),)), view(B, 0, ((1, 2),), ((1, 1),)))")
    assert listed(accesses(copy)) == [("A", False, None), ("B", True, None)]
