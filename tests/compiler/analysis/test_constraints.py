import itertools
import random

from tilefuzz.compiler.analysis.constraints import Unknown, bounds, equal, feasible
from tilefuzz.transforms.affine import Affine
from tilefuzz.transforms.intervals import Interval


def unknown(low, high):
    return Unknown(Interval(low, high), 0).form


def test_an_even_number_is_never_odd():
    assert not feasible(equal(unknown(0, 99) * 2, unknown(0, 99) * 2 + 1))


def test_a_bound_on_a_tiled_index_is_exact():
    index = unknown(0, 3) * 4 + unknown(0, 3)
    assert bounds(index + 2, [index * -1 + 9]) == Interval(2, 11)


def value(form, point):
    return form.constant + sum(coefficient * point[atom] for atom, coefficient in form.terms.items())


def test_bounds_hold_every_solution_of_random_systems():
    rng, refuted = random.Random(0), 0
    for _ in range(300):
        unknowns = [Unknown(Interval(-2, 3), 0) for _ in range(3)]
        form, *facts = (
            Affine({atom: c for atom in unknowns if (c := rng.randint(-3, 3))}, rng.randint(-6, 6))
            for _ in range(5)
        )
        points = [
            dict(zip(unknowns, point, strict=True)) for point in itertools.product(range(-2, 4), repeat=3)
        ]
        values = [value(form, point) for point in points if all(value(fact, point) >= 0 for fact in facts)]
        found = bounds(form, facts)
        refuted += found is None
        assert not values or found.low <= min(values) <= max(values) <= found.high
    assert refuted > 30
