"""Which options a campaign draws for a case."""

from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import option_key
from tilefuzz.targets.tilelang.target import TileLangTarget


def drawn(signature, statement):
    options = TileLangTarget.options_for(parse(f"def kernel({signature}):\n    {statement}"))
    for key, values in options.items():
        assert set(values) <= set(TileLangTarget.drawn_options[option_key(key)])
    return {key: set(values) for key, values in options.items()}


def product(rows, columns, dtype="f16"):
    signature = f"A: {dtype}[{rows}, 32], B: {dtype}[32, {columns}], C: f32[{rows}, {columns}]"
    return drawn(signature, "C[:, :] = dot(A[:, :], B[:, :])")


def test_a_case_without_tiles_has_no_option_for_them():
    assert drawn("A: i32[1]", "A[0] = 1").keys().isdisjoint({"scope", "specialize", "gemm", "pipeline"})


def test_a_product_gets_only_thread_counts_whose_warps_cover_it():
    assert product(16, 16)["threads"] == {32, 64}
    assert product(48, 16)["threads"] == {32, 64, 96}
    assert product(64, 32)["threads"] == {32, 64, 128, 256}


def test_ampere_is_not_drawn_for_a_product_of_8_bit_floats():
    assert "sm_80" in product(16, 16)["arch"]
    assert "sm_80" not in product(16, 16, "e4m3")["arch"]


def test_a_product_gets_only_the_spellings_that_its_shape_and_types_allow():
    assert product(16, 16)["gemm.C"] == {"plain", "async", "groups", "emitter", "ptx"}
    assert product(16, 8)["gemm.C"] == {"plain"}
    assert product(16, 16, "e4m3")["gemm.C"] == {"plain"}


def test_a_statement_has_options_of_its_own():
    assert {"policy.C", "operands.C", "scope.C"} <= product(16, 16).keys()
    reduction = drawn("A: i32[4, 8], R: i32[4]", "R[:] = sum(A[:, :], axis=1)")
    assert "reducer.R" in reduction
    assert "policy.R" not in reduction
