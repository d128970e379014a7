from tilefuzz.ir.dtypes import I8, I32
from tilefuzz.ir.expressions import Const, Var
from tilefuzz.transforms.affine import Affine, affine_of, expr_of

X, Y = Var("x"), Var("y")


def test_like_terms_are_gathered_and_cancelled():
    assert affine_of((X + Y + 2) * 3 - 3 * Y - -X) == Affine({X: 4}, 6)


def test_what_is_not_linear_is_an_atom():
    assert affine_of(X * Y + X // 4 * 2) == Affine({X * Y: 1, X // 4: 2})


def test_what_is_added_is_written_first():
    assert expr_of(Affine({X: -1}, 7), I32) == 7 - X


def test_a_constant_wraps_into_the_type():
    assert expr_of(Affine({}, 200), I8) == Const(-56, I8)
