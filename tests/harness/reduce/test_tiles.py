from tilefuzz import parse
from tilefuzz.harness.reduce.structure import without_dead_code
from tilefuzz.harness.reduce.tiles import keep_one_output, shrink_tiles
from tilefuzz.ir.printer import print_case, print_kernel

PRODUCT = """
def kernel(A: f16[8, 8], B: f16[8, 4], C: f32[8, 4], Top: i32[4], n: i32):
    for m in grid(2):
        acc = alloc(f32[4, 4], "tile")
        acc[:, :] = 0.0
        for k in range(0, n, 4, stages=3):
            a = A[m * 4 : m * 4 + 4, k : k + 4]
            b = B[k : k + 4, :]
            acc[:, :] = dot(a, b, acc[:, :])
        C[m * 4 : m * 4 + 4, :] = acc[:, :]
        atomic_add(Top[:], amin(flip(i32(acc[:, :]), 1), axis=0))
inputs = {"A": cycle([1, -2, 3, 0, 2, 2, -1, 3, 1, 1, -3]), "n": 6}
"""


def test_a_product_shrinks_to_the_one_reduction_that_fails(in_process, write_case, faulty):
    (result,) = in_process("reduce", write_case(PRODUCT), *faulty("max-for-min"), "--json").json
    _, only = print_kernel(parse(result["text"]).kernel).splitlines()
    assert (result["minimal"], only) == (True, "    Out[:] = amin(In[:], axis=0)")


def test_one_output_keeps_all_that_feeds_it_and_nothing_else():
    stored, added = (print_kernel(case.kernel) for case in keep_one_output(parse(PRODUCT)))
    assert stored == "".join(print_kernel(parse(PRODUCT).kernel).splitlines(True)[:-1])
    assert ("C[m" in added, "dot(" in added, "atomic_add(" in added) == (False, True, True)


def test_a_reshape_follows_the_extent_that_shrinks():
    case = parse(
        "def kernel(A: i32[4, 32], B: i32[4]):\n x = A[:, :]\n B[:] = sum(reshape(x, (4, 2, 16)) + 1)"
    )
    assert "reshape(x, (4, 2, 8))" in print_case(list(shrink_tiles(case))[1])


def test_a_reshape_to_a_scalar_stays_as_it_is():
    case = parse("def kernel(A: i32[4], B: i32[1]):\n B[0] = reshape(amax(A[:])[None], ())")
    (shrunk,) = shrink_tiles(case)
    assert print_kernel(shrunk.kernel) == print_kernel(case.kernel).replace("i32[4]", "i32[2]")


def test_an_option_goes_with_the_buffer_that_it_is_for():
    text = 'def kernel(A: i32[4], B: i32[4]):\n {}\noptions = {{"t": {{"way.A": 1, "way.B": 2, "way": 3}}}}'
    case = without_dead_code(parse(text.format("B[:] = 0")), parse(text.format("B[:] = A[:]")))
    assert case.options == {"t": {"way.B": 2, "way": 3}}
