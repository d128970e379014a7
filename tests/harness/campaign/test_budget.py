from pathlib import Path

import pytest

from tests.harness.campaign.test_groups import BITS, BOTH, DIVISION, add, failure, grouped
from tilefuzz import Settings
from tilefuzz.harness.campaign.budget import Budget
from tilefuzz.harness.campaign.plan import Plan


def bucket_with(waiting):
    """A bucket whose one finding is a division."""
    groups = grouped([BOTH], lambda _: DIVISION)
    add(groups, failure(waiting))
    return groups.next_bucket()


def budget(**plan):
    return Budget(Plan(Settings(), (), Path("out"), **plan), jobs=1)


def test_samples_stop_at_a_twentieth_of_the_time_and_what_may_be_new_goes_on():
    timed = budget(seconds=600)
    timed.spend(6, is_sample=True)
    assert timed.allowance(bucket_with(BOTH), elapsed=100, is_urgent=False) == 0
    assert timed.allowance(bucket_with(BOTH), elapsed=130, is_urgent=False) == 20
    assert timed.allowance(bucket_with(BITS), elapsed=100, is_urgent=False) == 20


def test_other_reductions_take_no_time_from_samples():
    timed = budget(seconds=600)
    timed.spend(50, is_sample=False)
    assert timed.allowance(bucket_with(BOTH), elapsed=100, is_urgent=False) == 20


def test_a_run_with_no_time_limit_reduces_every_sample():
    untimed = budget(cases=100)
    untimed.spend(99, is_sample=True)
    assert untimed.allowance(bucket_with(BOTH), elapsed=100, is_urgent=False) == 60


@pytest.mark.parametrize(("waiting", "seconds"), [(BITS, 15), (BOTH, -5)])
def test_only_what_may_be_new_goes_past_the_end(waiting, seconds):
    assert budget(seconds=600).allowance(bucket_with(waiting), elapsed=605, is_urgent=True) == seconds
