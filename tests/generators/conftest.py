"""One seeded sample of each family, shared by the tests."""

from functools import cache

import pytest

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate


@pytest.fixture(scope="session")
def sample():
    @cache
    def cases(family, count=300):
        return [generate(family, RandomChoices(f"{family} {seed}")) for seed in range(count)]

    return cases
