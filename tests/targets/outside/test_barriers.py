import pytest

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Buffer
from tilefuzz.targets.outside.accesses import Access
from tilefuzz.targets.outside.barriers import BarrierPlacer

A, B, SHARED = Buffer("A", I32, (4,)), Buffer("B", I32, (4,)), Buffer("S", I32, (4,), "shared")


def read(buffer):
    return [Access(buffer, writes=False)]


def write(buffer):
    return [Access(buffer, writes=True)]


@pytest.fixture
def placer():
    return BarrierPlacer(lambda buffer: buffer.scope == "param")


@pytest.mark.parametrize(
    ("first", "second", "races"),
    [
        (read(A), read(A), False),
        (read(A), write(A), True),
        (write(A), read(A), True),
        (write(A), write(A), True),
        (write(A), write(B), False),
        (write(SHARED), read(SHARED), False),
    ],
)
def test_two_accesses_to_a_buffer_that_can_race_need_a_barrier_if_either_writes(placer, first, second, races):
    assert not placer.needs_barrier(first)
    assert placer.needs_barrier(second) == races


def test_a_barrier_orders_all_that_came_before_it(placer):
    steps = [write(A), write(B), read(A), read(B)]
    assert [placer.needs_barrier(step) for step in steps] == [False, False, True, False]


def test_the_first_thread_races_with_the_others_but_not_with_itself(placer):
    assert not placer.needs_barrier(write(A), first_thread=True)
    assert not placer.needs_barrier(read(A), first_thread=True)
    assert placer.needs_barrier(read(A))


@pytest.mark.parametrize("after", [A, B])
def test_the_arms_of_a_branch_race_with_what_follows_but_not_with_each_other(placer, after):
    arms = placer.branches(write(A), read(A) + write(B))
    assert [placer.needs_barrier(arm) for arm in arms] == [False, False]
    assert placer.needs_barrier(read(after))


def test_a_barrier_in_a_loop_orders_its_trips_but_may_never_run(placer):
    assert not placer.needs_barrier(write(B))
    with placer.loop(carried=write(A)):
        assert placer.needs_barrier(write(A))
    assert placer.needs_barrier(read(B))
